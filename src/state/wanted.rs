//! `hermesctl.toml` with its paths, files and variables read, and its secrets sealed.

use std::collections::{BTreeMap, BTreeSet};
use std::path::PathBuf;

use pep440_rs::Version;
use serde::{Deserialize, Serialize};
use serde_json::Value;

use super::hold::Hold;
use super::vault::Vault;
use crate::hermes::Entries;
use crate::model::{Label, PartKey, Secret, Sha256, may_be_secret};
use crate::package::{Pin, Pins, Recall, Recalls, Release};
use crate::spec::{PluginOptions, Source};

/// All that the file asks for.
#[derive(Clone, Default, PartialEq, Serialize, Deserialize)]
#[serde(default)]
pub struct Wanted {
    pub plugins: BTreeMap<Label, WantedPlugin>,
    pub config: Vec<(Vec<String>, Value)>,
    pub env: BTreeMap<String, Provided>,
    pub working_dir: Option<PathBuf>,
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

impl WantedPlugin {
    /// `None` unless it comes from a channel.
    pub fn release(&self) -> Option<&Release> {
        match &self.pin {
            Some(Pin::Release(release)) => Some(release),
            _ => None,
        }
    }

    /// Whether it comes from a repository elsewhere, as those that Hermes recalls do.
    pub fn is_published_folder(&self) -> bool {
        let Some(Pin::Folder(packed)) = &self.pin else {
            return false;
        };
        packed
            .repository()
            .is_some_and(|it| !it.is_on_this_machine())
    }

    /// Why Hermes's catalog has recalled it, unless the user has chosen to keep it.
    pub fn recall<'a>(&self, entries: &Entries, recalls: &'a Recalls) -> Option<&'a Recall> {
        if self.options.allows_recalled {
            return None;
        }
        let mut names: Vec<&str> = entries.keys().map(String::as_str).collect();
        let mut repository = None;
        if let Some(Pin::Folder(packed)) = &self.pin {
            names.extend(packed.catalog.as_deref());
            repository = packed.repository().map(|it| it.url.as_str());
        }
        recalls.find(&names, repository)
    }
}

impl Wanted {
    /// Puts back, as `serving` has it, each part that is held.
    pub fn work_around<'a>(&mut self, holds: impl Iterator<Item = &'a Hold>, serving: &Self) {
        fn restore<K: Ord + Clone, V: Clone>(
            ours: &mut BTreeMap<K, V>,
            serving: &BTreeMap<K, V>,
            key: &K,
        ) {
            match serving.get(key) {
                Some(value) => ours.insert(key.clone(), value.clone()),
                None => ours.remove(key),
            };
        }
        let parts = self.parts();
        for hold in holds.filter(|hold| hold.covers(&parts)) {
            let name = hold.part.name.as_str();
            match hold.part.kind.as_str() {
                "plugins" => restore(&mut self.plugins, &serving.plugins, &hold.part.name),
                "env" => restore(&mut self.env, &serving.env, &name.to_owned()),
                "config" => {
                    self.config.retain(|(key, _)| key.join(".") != name);
                    self.config.extend(
                        serving
                            .config
                            .iter()
                            .filter(|(key, _)| key.join(".") == name)
                            .cloned(),
                    );
                    self.config.sort_by(|a, b| a.0.cmp(&b.0));
                }
                _ => self.working_dir.clone_from(&serving.working_dir),
            }
        }
    }

    /// Each input and each value under `[env]`, with its name.
    pub fn values(&self) -> impl Iterator<Item = (&String, &Provided)> {
        self.plugins
            .values()
            .flat_map(|plugin| &plugin.inputs)
            .chain(&self.env)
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

    pub fn has_same_settings(&self, other: &Self) -> bool {
        self.config == other.config
            && self.env == other.env
            && self.working_dir == other.working_dir
    }

    /// The same, but with these plugins as `earlier` has them, or gone if it has not.
    pub fn with_plugins_of(&self, earlier: &Self, labels: &BTreeSet<Label>) -> Self {
        let mut wanted = self.clone();
        wanted.plugins.retain(|label, _| !labels.contains(label));
        for label in labels {
            wanted.plugins.extend(
                earlier
                    .plugins
                    .get(label)
                    .map(|it| (label.clone(), it.clone())),
            );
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

    /// A fingerprint for each part that can be held on its own.
    pub fn parts(&self) -> BTreeMap<PartKey, Sha256> {
        let mut parts = BTreeMap::new();
        for (label, plugin) in &self.plugins {
            // The pin is left out: a newer record that names the same bytes is no reason to try
            // them again.
            let mut fingerprint =
                Sha256::of_json(&(&plugin.source, &plugin.manifest, &plugin.inputs));
            if !plugin.options.is_empty() {
                fingerprint = Sha256::of_json(&(fingerprint, &plugin.options));
            }
            parts.insert(PartKey::plugin(label), fingerprint);
        }
        for (key, value) in &self.config {
            parts.insert(
                PartKey::new("config", &key.join(".")),
                Sha256::of_json(value),
            );
        }
        for (name, provided) in &self.env {
            parts.insert(PartKey::new("env", name), Sha256::of(&provided.value));
        }
        if let Some(folder) = &self.working_dir {
            parts.insert(
                PartKey::new("supervisor", "working-dir"),
                Sha256::of_json(folder),
            );
        }
        parts
    }
}
