//! Tiers 1 and 2, which need no gateway.

use std::collections::BTreeMap;
use std::path::{Path, PathBuf};

use serde_json::Value;

use super::{Fault, Subject, gateway_env};
use crate::edit::{Document, Format, lookup};
use crate::hermes::managed::Scope;
use crate::hermes::{CONFIG_FILE, ENABLED_KEY, ENV_FILE, Entry, Kind, rivals};
use crate::model::{Tier, explain};
use crate::os::Environment;
use crate::package::site::Damage;
use crate::state::{Placed, Plugin};

const APPLY: &str = "run `hermesctl apply`";

#[derive(Default)]
pub struct OnDisk {
    /// The first fault of each plugin that has one.
    pub faults: BTreeMap<String, Fault>,
}

impl OnDisk {
    pub fn inspect(subject: &Subject) -> Self {
        Self::given(subject, &subject.generation.damage(subject.state))
    }

    pub fn given(subject: &Subject, damage: &Damage) -> Self {
        let generation = subject.generation;
        if generation.content.site.is_none() {
            return Self::default();
        }
        let config =
            Document::read(&subject.home.dir.join(CONFIG_FILE), Format::Yaml).map_err(|error| explain(&error).0);
        let config =
            config.map(|own| Scope::of(&subject.state.launch_env(subject.env), CONFIG_FILE).laid_over(own.tree));
        let variables = Document::peek(&subject.home.dir.join(ENV_FILE));
        let folders = rivals::folders(subject.home, |path| generation.content.files.contains_key(path));
        let env = gateway_env(&subject.state.launch_env(subject.env), subject.home);
        let fault = |plugin: &Plugin| {
            not_installed(subject, plugin, damage).or_else(|| missing_program(plugin, &env)).or_else(|| match &config {
                Ok(config) => shadowed(subject, plugin, &folders).or_else(|| {
                    plugin.entries.iter().find_map(|(name, entry)| not_enabled(name, entry, config, &variables))
                }),
                Err(why) => Some(Fault::certain(
                    Tier::Enabled,
                    why,
                    "correct that line; until then Hermes ignores the whole file",
                )),
            })
        };
        let faults =
            generation.content.plugins.iter().filter_map(|(label, plugin)| Some((label.clone(), fault(plugin)?)));
        Self { faults: faults.collect() }
    }
}

fn not_installed(subject: &Subject, plugin: &Plugin, damage: &Damage) -> Option<Fault> {
    let (generation, host) = (subject.generation, subject.host);
    let selection = &generation.origin.selection;
    let other_python = || {
        (generation.content.abi != host.abi)
            .then(|| format!("installed for {}, but Hermes now runs on {}", generation.content.abi, host.abi))
    };
    let damaged = || plugin.wheels.keys().find_map(|package| Some(format!("{package}: {}", damage.get(package)?)));
    let unmet = || selection.needs.get(&plugin.package)?.iter().find_map(|need| need.unmet(selection, host));
    let loader_changed = || {
        let is_its = |path: &&PathBuf| plugin.entries.iter().any(|(name, entry)| path.starts_with(entry.folder(name)));
        let mut loaders = generation.content.files.iter().filter(|(path, _)| is_its(path));
        let found = |path: &Path| std::fs::read_to_string(subject.home.dir.join(path)).ok().map(Placed::Text);
        let (path, _) = loaders.find(|(path, it)| found(path).as_ref() != Some(&it.placed))?;
        Some(format!("{} is missing or was changed", path.display()))
    };
    other_python()
        .or_else(damaged)
        .or_else(unmet)
        .or_else(loader_changed)
        .map(|error| Fault::certain(Tier::Installed, error, APPLY))
}

fn not_enabled(name: &str, entry: &Entry, config: &Value, variables: &Value) -> Option<Fault> {
    let enabled = lookup(config, &ENABLED_KEY).and_then(Value::as_array).map_or(&[][..], Vec::as_slice);
    let is_on = |value: &str| ["1", "true", "yes", "on"].contains(&value.trim().to_lowercase().as_str());
    let (error, hint) = if let Some(why) = entry.switched_off(name, config) {
        (why, "`hermesctl apply` turns it on again")
    } else if entry.kind != Kind::General {
        return None;
    } else if enabled.iter().any(|item| item.is_array() || item.is_object()) {
        (
            "plugins.enabled has an item that is not a name, so Hermes loads no plugin at all".into(),
            "take that item out of config.yaml",
        )
    } else if variables["HERMES_SAFE_MODE"].as_str().is_some_and(is_on) {
        ("HERMES_SAFE_MODE is on, so Hermes loads no plugin at all".into(), "take it out of .env")
    } else {
        return None;
    };
    Some(Fault::certain(Tier::Enabled, error, hint))
}

fn shadowed(subject: &Subject, plugin: &Plugin, folders: &[(String, PathBuf)]) -> Option<Fault> {
    let by_package = rivals::packages(subject.host, &plugin.package, &plugin.entries).first().map(|package| {
        format!("{package} {}, installed in Hermes's own Python, shadows it", subject.host.packages[*package].version)
    });
    let by_folder = || {
        let (name, folder) = folders.iter().find(|(name, _)| plugin.entries.contains_key(name))?;
        Some(format!("the plugin in {} is also called `{name}`, and shadows it", folder.display()))
    };
    Some(Fault::certain(
        Tier::Enabled,
        by_package.or_else(by_folder)?,
        "`hermesctl apply --takeover` moves that copy aside",
    ))
}

/// `env` is the gateway's.
pub fn missing_program(plugin: &Plugin, env: &Environment) -> Option<Fault> {
    let missing = plugin.requires.iter().find(|it| it.any.iter().all(|program| env.which(program).is_none()))?;
    Some(Fault::certain(
        Tier::Installed,
        format!("the gateway cannot find the program `{}`", missing.any.join("` or `")),
        &missing.hint,
    ))
}
