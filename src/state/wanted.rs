//! `hermesctl.toml` with its paths, files and variables read, and its secrets sealed.

use std::collections::BTreeMap;
use std::path::PathBuf;

use serde::{Deserialize, Serialize};
use serde_json::Value;

use super::Hold;
use crate::model::Sha256;
use crate::package::{Pin, Pins};
use crate::spec::Source;

#[derive(Clone, Default, PartialEq, Serialize, Deserialize)]
#[serde(default)]
pub struct Wanted {
    pub plugins: BTreeMap<String, WantedPlugin>,
    pub config: Vec<(Vec<String>, Value)>,
    pub env: BTreeMap<String, Provided>,
    pub working_dir: Option<PathBuf>,
}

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
}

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

impl Wanted {
    /// Puts back, as `serving` has it, each part that is held.
    pub fn work_around<'a>(&mut self, holds: impl Iterator<Item = &'a Hold>, serving: &Self) {
        fn restore<T: Clone>(ours: &mut BTreeMap<String, T>, serving: &BTreeMap<String, T>, name: &str) {
            ours.remove(name);
            ours.extend(serving.get(name).map(|value| (name.to_owned(), value.clone())));
        }
        let parts = self.parts();
        for hold in holds.filter(|hold| parts.get(&hold.part) == hold.fingerprint.as_ref()) {
            match hold.part.split_once('.').unwrap_or_default() {
                ("plugins", label) => restore(&mut self.plugins, &serving.plugins, label),
                ("env", name) => restore(&mut self.env, &serving.env, name),
                ("config", name) => {
                    self.config.retain(|(key, _)| key.join(".") != name);
                    self.config.extend(serving.config.iter().filter(|(key, _)| key.join(".") == name).cloned());
                    self.config.sort_by(|a, b| a.0.cmp(&b.0));
                }
                _ => self.working_dir.clone_from(&serving.working_dir),
            }
        }
    }

    /// The same, but with the releases that `offered` has for the plugins that are followed.
    pub fn following(&self, mut offered: Self) -> Self {
        let mut wanted = self.clone();
        for (label, plugin) in wanted.plugins.iter_mut().filter(|(_, plugin)| plugin.follows) {
            if let Some(newer) = offered.plugins.remove(label).filter(|newer| newer.follows) {
                *plugin = newer;
            }
        }
        wanted
    }

    pub fn pins(&self) -> Pins {
        self.plugins.iter().filter_map(|(label, plugin)| Some((label.clone(), plugin.pin.clone()?))).collect()
    }

    /// A fingerprint for each part that can be held on its own, named as in the file.
    pub fn parts(&self) -> BTreeMap<String, Sha256> {
        // A newer record that names the same bytes is no reason to try them again.
        let fingerprint = |plugin: &WantedPlugin| Sha256::of_json(&(&plugin.source, &plugin.manifest, &plugin.inputs));
        let plugins = self.plugins.iter().map(|(label, plugin)| (format!("plugins.{label}"), fingerprint(plugin)));
        let config =
            self.config.iter().map(|(key, value)| (format!("config.{}", key.join(".")), Sha256::of_json(value)));
        let env = self.env.iter().map(|(name, provided)| (format!("env.{name}"), Sha256::of(&provided.value)));
        let working_dir =
            self.working_dir.iter().map(|dir| ("supervisor.working-dir".to_owned(), Sha256::of_json(dir)));
        plugins.chain(config).chain(env).chain(working_dir).collect()
    }
}
