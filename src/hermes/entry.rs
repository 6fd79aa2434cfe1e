//! One plugin as Hermes counts them, and what `config.yaml` must say to turn it on.

use std::collections::BTreeMap;
use std::path::{Path, PathBuf};

use serde::{Deserialize, Serialize};
use serde_json::{Map, Value, json};

use super::capabilities::Capability;
use super::folder_layout::Parts;
use super::host::Host;
use super::kinds::Kind;
use super::{DISABLED_KEY, ENABLED_KEY};
use crate::edit::{Claim, Rule, lookup};

pub const PLUGIN_GROUP: &str = "hermes_agent.plugins";
pub const MEMORY_GROUP: &str = "hermes_agent.memory_providers";
/// Its names are `<plugin>.<capability>`.
pub const CAPABILITY_GROUP: &str = "hermes_agent.plugin_capabilities";
/// The keys of `plugin.yaml` that would have Hermes install packages by itself.
pub const DEPENDENCY_KEYS: [&str; 2] = ["pip_dependencies", "python_dependencies"];
const DISABLED_BY_UPDATE: &str = "disabled_by_update";

/// A wheel's plugins, by the names that Hermes knows them under.
pub type Entries = BTreeMap<String, Entry>;

/// One entry point of a wheel, or one plugin's folder in it.
#[derive(Clone, Default, PartialEq, Serialize, Deserialize)]
pub struct Entry {
    /// `module` or `module:attribute`.
    pub target: String,
    pub kind: Kind,
    /// What its own `plugin.yaml` tells Hermes, for its loader to repeat.
    pub about: Map<String, Value>,
    /// Whether it has a `cli.py`, where Hermes looks for a memory provider's commands.
    pub has_commands: bool,
    /// The provider that a general plugin can be as well.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub optional: Option<OptionalProvider>,
    #[serde(default, skip_serializing_if = "Parts::is_empty")]
    pub parts: Parts,
    /// Whether it has a `config_schema.py`, which gives a memory provider a settings page.
    #[serde(default, skip_serializing_if = "std::ops::Not::not")]
    pub has_settings_page: bool,
    /// Set for a folder, which lies in the home whole. An entry point gets a loader there.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub whole: Option<WholeFolder>,
}

/// A provider that a plugin offers, and works without.
#[derive(Clone, PartialEq, Serialize, Deserialize)]
pub struct OptionalProvider {
    pub kind: Kind,
    pub target: String,
}

/// What it takes to put a folder plugin in place. Paths start at its top.
#[derive(Clone, PartialEq, Serialize, Deserialize)]
pub struct WholeFolder {
    /// The subfolder that has the manifest, with a slash at its end, or nothing.
    pub inner: String,
    pub manifest: Option<String>,
    /// The Python files that Hermes runs by their paths, and not through an import.
    pub started: Vec<String>,
    /// Whether Hermes would install packages for it into its own environment.
    pub declares_packages: bool,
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
    pub fn new(target: String, kind: Kind, about: Map<String, Value>) -> Self {
        Self {
            target,
            kind,
            about,
            ..Self::default()
        }
    }

    /// The path of its package in the wheel, with forward slashes.
    pub fn source(&self) -> String {
        source_of(&self.target)
    }

    /// The name under which `plugins.entries` has its settings.
    pub fn key(&self, name: &str) -> String {
        match self.inner().strip_suffix('/') {
            Some(inner) => format!("{name}/{inner}"),
            None => self.declared_name(name).to_owned(),
        }
    }

    /// A folder's manifest may have a name that is not fit for a folder, such as one with spaces.
    fn declared_name<'a>(&'a self, name: &'a str) -> &'a str {
        let declared = self.whole.as_ref().and(self.about.get("name"));
        declared.and_then(Value::as_str).unwrap_or(name)
    }

    /// The Python that the dashboard imports for it, from its folder.
    pub fn dashboard_api(&self) -> Option<&String> {
        self.parts.dashboard.as_ref()?.api.as_ref()
    }

    pub fn inner(&self) -> &str {
        self.whole.as_ref().map_or("", |whole| &whole.inner)
    }

    /// Those that its `plugin.yaml` asks for.
    pub fn capabilities(&self) -> Vec<Capability> {
        let listed = self.about.get("capabilities").and_then(Value::as_array);
        let names = listed.into_iter().flatten().filter_map(Value::as_str);
        names.flat_map(str::parse).collect()
    }

    /// The kind of provider that Hermes is to find in its folder.
    pub fn provider_kind(&self) -> Kind {
        self.optional.as_ref().map_or(self.kind, |it| it.kind)
    }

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

    /// Where it or its loader goes, from the home.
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
            (Kind::Model, _) => "model-provider",
            (Kind::General, Some(own @ ("platform" | "backend"))) => own,
            (Kind::General | Kind::Files, _) => "standalone",
            _ => "exclusive",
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

    /// The names that `plugins.enabled` must have for it.
    pub fn enabled_names<'a>(&'a self, name: &'a str) -> Vec<&'a str> {
        let has_manifest =
            self.parts.is_portable || self.whole.as_ref().is_none_or(|it| it.manifest.is_some());
        let is_listed = matches!(self.kind, Kind::General | Kind::Files) && has_manifest;
        let dashboard = self.parts.dashboard.as_ref();
        let tab = dashboard.map(|it| it.name.as_deref().unwrap_or(name));
        let own = is_listed.then(|| self.declared_name(name));
        let mut names: Vec<_> = own.into_iter().chain(tab).collect();
        names.dedup();
        names
    }

    /// What `config.yaml` must say for Hermes to use it.
    pub fn switches(&self, name: &str) -> Vec<Claim> {
        let enabled = self.enabled_names(name).into_iter();
        let mut claims: Vec<_> = enabled
            .map(|name| Claim::new(&ENABLED_KEY, Rule::Add(json!(name))))
            .collect();
        if let Some(slot) = self.kind.slot() {
            claims.push(Claim::new(&slot.key, Rule::Set(json!(name))));
        }
        let removal = |name| Claim::new(&DISABLED_KEY, Rule::Remove(json!(name)));
        claims.extend(self.all_names(name).into_iter().map(removal));
        claims.push(Claim::new(
            &["plugins", DISABLED_BY_UPDATE, name],
            Rule::Unset,
        ));
        claims
    }

    /// What `config.yaml` must say for Hermes to use no copy of it.
    pub fn off_switches(&self, name: &str) -> Vec<Claim> {
        let names = self.all_names(name).into_iter();
        let mut claims: Vec<_> = names
            .map(|name| Claim::new(&ENABLED_KEY, Rule::Remove(json!(name))))
            .collect();
        claims.extend(
            self.kind
                .slot()
                .map(|slot| Claim::new(&slot.key, Rule::Unset)),
        );
        if self.kind == Kind::Model {
            claims.push(Claim::new(&DISABLED_KEY, Rule::Add(json!(name))));
        }
        claims
    }

    /// Any one of these in `plugins.disabled` turns it, or its tab, off.
    fn all_names(&self, name: &str) -> Vec<String> {
        let tab = self.parts.dashboard.iter().flat_map(|it| it.name.clone());
        let mut names = vec![name.to_owned()];
        for other in tab.chain([self.key(name), self.declared_name(name).to_owned()]) {
            if !names.contains(&other) {
                names.push(other);
            }
        }
        names
    }

    /// Why this config does not turn it on.
    pub fn switched_off(&self, name: &str, config: &Value) -> Option<String> {
        let mut names = self.all_names(name).into_iter();
        let disabled = names.find(|name| is_listed(name, config, &DISABLED_KEY));
        let mut enabled = self.enabled_names(name).into_iter();
        let unlisted = enabled.find(|name| !is_listed(name, config, &ENABLED_KEY));
        if let Some(note) = lookup(config, &["plugins", DISABLED_BY_UPDATE, name])
            && (disabled.is_some() || unlisted.is_some())
        {
            let reason = note["reason"].as_str().unwrap_or("it gave no reason");
            return Some(format!("an update of Hermes disabled `{name}`: {reason}"));
        }
        if let Some(disabled) = disabled {
            let disabled = disabled.escape_debug();
            return Some(format!("`{disabled}` is listed in plugins.disabled"));
        }
        if let Some(unlisted) = unlisted {
            let unlisted = unlisted.escape_debug();
            return Some(format!("`{unlisted}` is not listed in plugins.enabled"));
        }
        let key = self.kind.slot()?.key;
        let chosen = lookup(config, &key).and_then(Value::as_str);
        let chosen = chosen.unwrap_or_default();
        (chosen != name).then(|| format!("{} is `{chosen}`, not `{name}`", key.join(".")))
    }
}

/// The path in a wheel of the module that an entry point names, without its ending.
pub fn source_of(target: &str) -> String {
    let module = target.split(':').next().unwrap_or_default();
    module.replace('.', "/")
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
