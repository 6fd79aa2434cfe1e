//! The kinds of plugin. Hermes finds and turns on each kind in another way.

use std::collections::BTreeMap;
use std::path::{Path, PathBuf};

use serde::{Deserialize, Serialize};
use serde_json::{Map, Value, json};

use super::host::Host;
use super::{DISABLED_KEY, ENABLED_KEY};
use crate::edit::{Claim, Rule, lookup};

pub const PLUGIN_GROUP: &str = "hermes_agent.plugins";
pub const MEMORY_GROUP: &str = "hermes_agent.memory_providers";
/// Its names are `<plugin>.<capability>`.
pub const CAPABILITY_GROUP: &str = "hermes_agent.plugin_capabilities";
/// The keys of `plugin.yaml` that would have Hermes install packages by itself.
pub const DEPENDENCY_KEYS: [&str; 2] = ["pip_dependencies", "python_dependencies"];
pub const MEMORY_KEY: [&str; 2] = ["memory", "provider"];
const DISABLED_BY_UPDATE: &str = "disabled_by_update";

/// A wheel's plugins, by the names that Hermes knows them under.
pub type Entries = BTreeMap<String, Entry>;

/// One entry point of a wheel, which Hermes counts as one plugin.
#[derive(Clone, PartialEq, Serialize, Deserialize)]
pub struct Entry {
    /// `module` or `module:attribute`.
    pub target: String,
    pub kind: Kind,
    /// What its own `plugin.yaml` tells Hermes, for its loader to repeat.
    pub about: Map<String, Value>,
    /// Whether it has a `cli.py`, where Hermes looks for a memory provider's commands.
    pub has_commands: bool,
}

/// How Hermes finds a plugin and turns it on.
#[derive(Clone, Copy, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "lowercase")]
pub enum Kind {
    /// Listed in `plugins.enabled`, and loaded at the start. Platforms are of this kind.
    General,
    /// Chosen by `memory.provider`.
    Memory,
    /// Found under `plugins/model-providers`.
    Model,
}

impl Kind {
    /// By its `plugin.yaml`, or else by the calls in its module.
    pub fn of(about: &Map<String, Value>, code: &str) -> Self {
        match about.get("kind").and_then(Value::as_str).map(str::trim) {
            Some("exclusive" | "memory") => Self::Memory,
            Some("model-provider") => Self::Model,
            // That call raises anywhere but in the scan for memory providers.
            None | Some("standalone") if code.contains(".register_memory_provider(") => {
                Self::Memory
            }
            None if code.contains("register_provider(") && code.contains("ProviderProfile") => {
                Self::Model
            }
            _ => Self::General,
        }
    }

    /// Hermes's own guess about a folder, which its authors rely on. It would be wrong about some
    /// wheels.
    pub fn is_memory_folder(about: &Map<String, Value>, code: &str) -> bool {
        let head = &code[..code.floor_char_boundary(8192)];
        !about.contains_key("kind")
            && (head.contains("register_memory_provider") || head.contains("MemoryProvider"))
    }
}

/// A variable that a plugin's `plugin.yaml` asks for.
#[derive(Clone, Deserialize)]
pub struct Variable {
    pub name: String,
    #[serde(default)]
    pub description: String,
    #[serde(default, alias = "password")]
    pub secret: bool,
}

/// Whether Hermes could keep a variable of this name in `.env`, and a plugin would call one so.
pub fn is_variable_name(name: &str) -> bool {
    let is_allowed = |c: char| c.is_ascii_uppercase() || c.is_ascii_digit() || c == '_';
    name.starts_with(|c: char| c.is_ascii_uppercase()) && name.chars().all(is_allowed)
}

impl Entry {
    pub fn required_variables(&self) -> Vec<Variable> {
        self.variables_under("requires_env")
    }

    pub fn optional_variables(&self) -> Vec<Variable> {
        self.variables_under("optional_env")
    }

    /// Each item is a name, or a table that has one.
    fn variables_under(&self, key: &str) -> Vec<Variable> {
        let variable = |item: &Value| {
            let table = if item.is_string() {
                json!({ "name": item })
            } else {
                item.clone()
            };
            let only_name = || serde_json::from_value(json!({ "name": table["name"] }));
            serde_json::from_value::<Variable>(table.clone())
                .or_else(|_| only_name())
                .ok()
        };
        let items = self
            .about
            .get(key)
            .and_then(Value::as_array)
            .into_iter()
            .flatten();
        items
            .filter_map(variable)
            .filter(|variable| is_variable_name(&variable.name))
            .collect()
    }

    /// Whether its `plugin.yaml` calls it a chat platform.
    pub fn is_platform(&self) -> bool {
        self.about.get("kind").and_then(Value::as_str) == Some("platform")
    }

    /// Where its loader goes, from the home.
    pub fn folder(&self, name: &str) -> PathBuf {
        let plugins = Path::new("plugins");
        if self.kind == Kind::Model {
            plugins.join("model-providers").join(name)
        } else {
            plugins.join(name)
        }
    }

    /// Its loader's `plugin.yaml`. The kind is explicit, so that Hermes guesses none from the words
    /// in the loader.
    pub fn loader_manifest(&self, name: &str, package: &str, version: &str, host: &Host) -> String {
        let kind = match (self.kind, self.about.get("kind").and_then(Value::as_str)) {
            (Kind::Memory, _) => "exclusive",
            (Kind::Model, _) => "model-provider",
            (Kind::General, Some(own @ ("platform" | "backend"))) => own,
            (Kind::General, _) => "standalone",
        };
        let mut keys = json!({
            "name": name,
            "version": version,
            "description": format!("{package}, installed by hermesctl"),
            "kind": kind,
        });
        let is_ours = |key: &str| {
            ["name", "version", "kind", "dependencies"].contains(&key)
                || DEPENDENCY_KEYS.contains(&key)
                // A later Hermes with a limit would fail in its own commands over one that is too high.
                || (key == "manifest_version" && host.features.newest_manifest.is_none())
        };
        for (key, value) in self.about.iter().filter(|(key, _)| !is_ours(key)) {
            keys[key] = value.clone();
        }
        keys.as_object()
            .into_iter()
            .flatten()
            .map(|(key, value)| format!("{}: {value}\n", json!(key)))
            .collect()
    }

    /// What `config.yaml` must say for Hermes to use it.
    pub fn switches(&self, name: &str) -> Vec<Claim> {
        let on = match self.kind {
            Kind::General => Some(Claim::new(&ENABLED_KEY, Rule::Add(json!(name)))),
            Kind::Memory => Some(Claim::new(&MEMORY_KEY, Rule::Set(json!(name)))),
            Kind::Model => None,
        };
        let not_off = [
            Claim::new(&DISABLED_KEY, Rule::Remove(json!(name))),
            Claim::new(&["plugins", DISABLED_BY_UPDATE, name], Rule::Unset),
        ];
        on.into_iter().chain(not_off).collect()
    }

    /// Why this config does not turn it on.
    pub fn switched_off(&self, name: &str, config: &Value) -> Option<String> {
        let lists = |key| is_listed(name, config, key);
        let chosen = lookup(config, &MEMORY_KEY)
            .and_then(Value::as_str)
            .unwrap_or_default();
        Some(
            match (
                self.kind,
                lookup(config, &["plugins", DISABLED_BY_UPDATE, name]),
            ) {
                (_, Some(note))
                    if lists(&DISABLED_KEY)
                        || (self.kind == Kind::General && !lists(&ENABLED_KEY)) =>
                {
                    format!(
                        "an update of Hermes disabled `{name}`: {}",
                        note["reason"].as_str().unwrap_or("it gave no reason")
                    )
                }
                _ if lists(&DISABLED_KEY) => format!("`{name}` is listed in plugins.disabled"),
                (Kind::General, _) if !lists(&ENABLED_KEY) => {
                    format!("`{name}` is not listed in plugins.enabled")
                }
                (Kind::Memory, _) if chosen != name => {
                    format!("memory.provider is `{chosen}`, not `{name}`")
                }
                _ => return None,
            },
        )
    }
}

/// Whether the user, or an update of Hermes, has disabled it by name.
pub fn is_marked_off(name: &str, config: &Value) -> bool {
    is_listed(name, config, &DISABLED_KEY)
        || lookup(config, &["plugins", DISABLED_BY_UPDATE, name]).is_some()
}

fn is_listed(name: &str, config: &Value, key: &[&str]) -> bool {
    lookup(config, key)
        .and_then(Value::as_array)
        .is_some_and(|list| list.contains(&json!(name)))
}
