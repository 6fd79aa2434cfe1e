//! `hermesctl.toml` with its paths, files and variables read, and its secrets sealed.

use std::collections::{BTreeMap, BTreeSet};
use std::sync::Arc;

use anyhow::Result;
use pep440_rs::Version;
use serde::de::DeserializeOwned;
use serde::{Deserialize, Serialize};
use serde_json::Value;

use super::hold::Hold;
use super::vault::Vault;
use crate::hermes::Entries;
use crate::model::{Label, PartKey, Secret, Sha256, may_be_secret};
use crate::package::{LockedArchive, Packed, Pin, Pins, Recall, Recalls, Release};
use crate::spec::{Manifest, PluginOptions, Source};

/// All that the file asks for.
#[derive(Clone, Default, PartialEq, Serialize, Deserialize)]
#[serde(default)]
pub struct Wanted {
    pub plugins: BTreeMap<Label, WantedPlugin>,
    /// The parts of every other kind.
    pub parts: BTreeMap<PartKey, Part>,
}

/// One part as its kind has read it. Only that kind knows the type of its value.
#[derive(Clone, PartialEq, Serialize, Deserialize)]
pub struct Part {
    #[serde(default, skip_serializing_if = "Value::is_null")]
    pub value: Value,
    /// The values that may be secret, or that were given only once, by their names.
    #[serde(default, skip_serializing_if = "BTreeMap::is_empty")]
    pub given: BTreeMap<String, Provided>,
    /// A hold on the part lasts for as long as this stays the same.
    pub fingerprint: Sha256,
    /// Whether Hermes reads it each time that it needs it, so that a change takes no restart.
    #[serde(default, skip_serializing_if = "std::ops::Not::not")]
    pub is_read_as_needed: bool,
    /// Its files, as the lock has them.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub archive: Option<LockedArchive>,
}

/// One plugin that the file asks for.
#[derive(Clone, PartialEq, Serialize, Deserialize)]
pub struct WantedPlugin {
    pub source: Source,
    pub manifest: Option<String>,
    #[serde(default)]
    pub inputs: BTreeMap<String, Provided>,
    pub pin: Option<Pin>,
    /// Whether the supervisor follows its channel.
    #[serde(default)]
    pub follows: bool,
    /// Whether the channel's publisher is told how each release went.
    #[serde(default, skip_serializing_if = "std::ops::Not::not")]
    pub reports: bool,
    #[serde(default, skip_serializing_if = "PluginOptions::is_empty")]
    pub options: PluginOptions,
    /// Whether it is only locked, and left out of the generation.
    #[serde(default, skip_serializing_if = "std::ops::Not::not")]
    pub is_disabled: bool,
}

/// The value of an input or a variable, and where it came from.
#[derive(Clone, PartialEq, Serialize, Deserialize)]
pub struct Provided {
    /// The text, or the vault's token for it.
    pub value: String,
    /// The variable that it came from, which a later apply may not have.
    pub variable: Option<String>,
    /// It is in no file, so it stays in force until another is given.
    #[serde(default)]
    pub is_kept: bool,
    /// The hash of the command that printed it.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub command: Option<Sha256>,
}

impl Part {
    pub fn of(value: &impl Serialize) -> Result<Self> {
        Ok(Self {
            value: serde_json::to_value(value)?,
            given: BTreeMap::new(),
            fingerprint: Sha256::of_json(value),
            is_read_as_needed: false,
            archive: None,
        })
    }

    pub fn read_as_needed(value: &impl Serialize) -> Result<Self> {
        Ok(Self {
            is_read_as_needed: true,
            ..Self::of(value)?
        })
    }

    /// A part that is nothing but one value.
    pub fn given(name: &str, provided: Provided) -> Self {
        Self {
            value: Value::Null,
            fingerprint: Sha256::of(&provided.value),
            given: [(name.to_owned(), provided)].into(),
            is_read_as_needed: false,
            archive: None,
        }
    }

    pub fn parse<T: DeserializeOwned>(&self) -> Result<T> {
        Ok(serde_json::from_value(self.value.clone())?)
    }
}

impl WantedPlugin {
    /// `None` unless it comes from a channel.
    pub fn release(&self) -> Option<&Release> {
        match &self.pin {
            Some(Pin::Release(release)) => Some(release),
            _ => None,
        }
    }

    /// The names of its secret inputs that no file gives.
    pub fn typed_secrets(&self) -> BTreeSet<String> {
        let typed = self
            .inputs
            .iter()
            .filter(|(_, it)| it.is_kept && Vault::has_token(&it.value));
        typed.map(|(name, _)| name.clone()).collect()
    }

    /// `None` unless it is a folder.
    pub fn packed(&self) -> Option<&Packed> {
        match &self.pin {
            Some(Pin::Folder(packed)) => Some(packed),
            _ => None,
        }
    }

    /// `label` is only for messages.
    pub fn parsed_manifest(&self, label: &str) -> Result<Option<Arc<Manifest>>> {
        let text = self.manifest.as_ref();
        text.map(|text| Manifest::shared(text, label)).transpose()
    }

    /// Whether it comes from a repository elsewhere, as those that Hermes recalls do.
    pub fn is_published_folder(&self) -> bool {
        let repository = self.packed().and_then(Packed::repository);
        repository.is_some_and(|it| !it.is_on_this_machine())
    }

    /// Why Hermes's catalog has recalled it, unless the user has chosen to keep it.
    pub fn recall<'a>(&self, entries: &Entries, recalls: &'a Recalls) -> Option<&'a Recall> {
        if self.options.allows_recalled {
            return None;
        }
        let mut names: Vec<&str> = entries.keys().map(String::as_str).collect();
        let mut repository = None;
        if let Some(packed) = self.packed() {
            names.extend(packed.catalog.as_deref());
            repository = packed.repository().map(|it| it.url.as_str());
        }
        recalls.find(&names, repository)
    }
}

impl Wanted {
    /// The parts of one kind, by their names.
    pub fn parts_of<'a>(&'a self, kind: &'a str) -> impl Iterator<Item = (&'a Label, &'a Part)> {
        let of_kind = self.parts.iter().filter(move |(key, _)| key.kind == kind);
        of_kind.map(|(key, part)| (&key.name, part))
    }

    /// The same, with each part that is held put back as `serving` has it.
    pub fn without_held(&self, holds: &[Hold], serving: &Self) -> Self {
        let asked = self.fingerprints();
        let held = holds.iter().filter(|hold| hold.covers(&asked));
        self.with_parts_of(serving, &held.map(|hold| hold.part.clone()).collect())
    }

    /// Each input of a plugin and each given value of another part, with its name.
    pub fn values(&self) -> impl Iterator<Item = (&String, &Provided)> {
        self.plugins
            .values()
            .flat_map(|plugin| &plugin.inputs)
            .chain(self.parts.values().flat_map(|part| &part.given))
    }

    /// The values that may be secret, though nothing has declared them so.
    pub fn unsealed_secrets(&self) -> Vec<Secret> {
        let is_secret = |(name, it): &(&String, &Provided)| {
            !Vault::has_token(&it.value) && may_be_secret(name, &it.value)
        };
        self.values()
            .filter(is_secret)
            .map(|(_, it)| Secret::new(&it.value))
            .collect()
    }

    /// The parts, other than plugins, that a gateway reads as it starts.
    pub fn settings(&self) -> impl Iterator<Item = (&PartKey, &Part)> {
        self.parts
            .iter()
            .filter(|(_, part)| !part.is_read_as_needed)
    }

    pub fn has_same_settings(&self, other: &Self) -> bool {
        self.settings().eq(other.settings())
    }

    /// The settings that only one of the two has, or that differ.
    pub fn differing_settings(&self, other: &Self) -> BTreeSet<PartKey> {
        let keys = self
            .settings()
            .chain(other.settings())
            .map(|(key, _)| key.clone());
        &keys.collect() & &self.differing_parts(other)
    }

    pub fn archives(&self) -> BTreeMap<PartKey, LockedArchive> {
        let parts = self.parts.iter();
        parts
            .filter_map(|(key, part)| Some((key.clone(), part.archive.clone()?)))
            .collect()
    }

    /// The parts that only one of the two has, or whose fingerprints differ.
    pub fn differing_parts(&self, other: &Self) -> BTreeSet<PartKey> {
        let [ours, theirs] = [self, other].map(Self::fingerprints);
        let keys = ours.keys().chain(theirs.keys());
        keys.filter(|key| ours.get(key) != theirs.get(key))
            .cloned()
            .collect()
    }

    /// The same, but with these parts as `earlier` has them, or gone if it has not.
    pub fn with_parts_of(&self, earlier: &Self, keys: &BTreeSet<PartKey>) -> Self {
        let mut wanted = self.clone();
        for key in keys {
            match key.label() {
                Some(label) => copy_entry(&earlier.plugins, &mut wanted.plugins, label),
                None => copy_entry(&earlier.parts, &mut wanted.parts, key),
            }
        }
        wanted
    }

    /// The same, but with the releases that `offered` has for the plugins that are followed.
    pub fn following(&self, mut offered: Self) -> Self {
        let mut wanted = self.clone();
        for (label, plugin) in wanted
            .plugins
            .iter_mut()
            .filter(|(_, plugin)| plugin.follows)
        {
            if let Some(newer) = offered.plugins.remove(label).filter(|newer| newer.follows) {
                *plugin = newer;
            }
        }
        wanted
    }

    /// What the same file asks for once `serving` is back. An input that is in no file, such as a
    /// key that was typed at a prompt, is then the one that `serving` has, or is gone.
    pub fn as_read_after_return_to(&self, serving: &Self) -> Self {
        let mut wanted = self.clone();
        for (label, plugin) in &mut wanted.plugins {
            let kept: Vec<_> = plugin
                .inputs
                .extract_if(.., |_, provided| provided.is_kept)
                .collect();
            for (name, _) in kept {
                let earlier = serving
                    .plugins
                    .get(label)
                    .and_then(|serving_plugin| serving_plugin.inputs.get(&name));
                if let Some(earlier) = earlier {
                    plugin.inputs.insert(name, earlier.clone());
                }
            }
        }
        wanted
    }

    pub fn has_published_folder(&self) -> bool {
        self.plugins.values().any(WantedPlugin::is_published_folder)
    }

    /// Whether this plugin comes from a channel, at this version.
    pub fn has_release(&self, label: &Label, version: &Version) -> bool {
        let release = self.plugins.get(label).and_then(WantedPlugin::release);
        release.is_some_and(|release| release.version == *version)
    }

    pub fn pins(&self) -> Pins {
        self.plugins
            .iter()
            .filter_map(|(label, plugin)| Some((label.clone(), plugin.pin.clone()?)))
            .collect()
    }

    /// The fingerprint of each part, the plugins too.
    pub fn fingerprints(&self) -> BTreeMap<PartKey, Sha256> {
        let mut parts = BTreeMap::new();
        for (label, plugin) in &self.plugins {
            // The pin is left out: a newer record that names the same bytes is no reason to try
            // them again.
            let mut fingerprint =
                Sha256::of_json(&(&plugin.source, &plugin.manifest, &plugin.inputs));
            if !plugin.options.is_empty() {
                fingerprint = Sha256::of_json(&(fingerprint, &plugin.options));
            }
            if plugin.is_disabled {
                fingerprint = Sha256::of_json(&(fingerprint, "disabled"));
            }
            parts.insert(PartKey::plugin(label), fingerprint);
        }
        for (key, part) in &self.parts {
            parts.insert(key.clone(), part.fingerprint);
        }
        parts
    }
}

fn copy_entry<K: Ord + Clone, V: Clone>(from: &BTreeMap<K, V>, to: &mut BTreeMap<K, V>, key: &K) {
    match from.get(key) {
        Some(value) => to.insert(key.clone(), value.clone()),
        None => to.remove(key),
    };
}
