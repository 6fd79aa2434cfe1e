//! What `config.yaml` and `.env` mean for plugins as a whole.

use std::collections::BTreeSet;

use anyhow::Result;
use serde_json::Value;

use super::entry::Entry;
use super::home::Home;
use super::host::Host;
use super::kinds::{Kind, MEMORY_KEY};
use super::shared::as_switch;
use super::{CONFIG_FILE, DISABLED_KEY, ENABLED_KEY};
use crate::edit::{Document, lookup};
use crate::model::problem;

/// The names in a list such as `plugins.enabled`.
pub fn listed<'a>(config: &'a Value, key: &[&str]) -> impl Iterator<Item = &'a str> + use<'a> {
    lookup(config, key)
        .and_then(Value::as_array)
        .into_iter()
        .flatten()
        .filter_map(Value::as_str)
}

/// Whether the config turns on the plugin that goes by these names. A model provider needs no
/// switch.
pub fn is_turned_on(config: &Value, names: &[String], is_model_provider: bool) -> bool {
    let is_its = |name: &str| names.iter().any(|known| known == name);
    let is_memory = lookup(config, &MEMORY_KEY)
        .and_then(Value::as_str)
        .is_some_and(is_its);
    let is_enabled = is_model_provider || is_memory || listed(config, &ENABLED_KEY).any(is_its);
    is_enabled && !listed(config, &DISABLED_KEY).any(is_its)
}

/// Why Hermes loads no general plugin at all, and what mends that. `variables` is the tree of
/// `.env`.
pub fn why_no_plugin_loads(
    config: &Value,
    variables: &Value,
) -> Option<(&'static str, &'static str)> {
    let mut enabled = lookup(config, &ENABLED_KEY)
        .and_then(Value::as_array)
        .into_iter()
        .flatten();
    if enabled.any(|item| item.is_array() || item.is_object()) {
        let why =
            "plugins.enabled has an item that is not a name, so Hermes loads no plugin at all";
        return Some((why, "take that item out of config.yaml"));
    }
    if as_switch(&variables["HERMES_SAFE_MODE"]) == Some(true) {
        return Some((
            "HERMES_SAFE_MODE is on, so Hermes loads no plugin at all",
            "take it out of .env",
        ));
    }
    None
}

/// What else changes when a name is added to `plugins.enabled`.
pub fn enabling_warning(config: &Value) -> Option<String> {
    const FIRST_VERSION_WITH_THE_KEY: u64 = 21;
    match lookup(config, &ENABLED_KEY) {
        Some(enabled) if !enabled.is_array() && !enabled.is_null() => Some(format!(
            "plugins.enabled is {enabled}, not a list, so Hermes loads no plugin; this repair also turns on any that \
             it names"
        )),
        None if config["_config_version"]
            .as_u64()
            .is_some_and(|version| version < FIRST_VERSION_WITH_THE_KEY) =>
        {
            Some(
                "this config is older than plugins.enabled; once that key exists, Hermes \
             loads only the plugins listed there"
                    .into(),
            )
        }
        _ => None,
    }
}

pub fn entry_point_warning(name: &str, entry: &Entry) -> Option<String> {
    let target = &entry.target;
    let names_function = entry.kind == Kind::General && target.contains(':');
    names_function.then(|| {
        format!(
            "the entry point `{name} = {target}` names a function: hermesctl loads it, but \
            Hermes alone would not"
        )
    })
}

/// Whether Hermes loads this profile's plugins in a process of their own.
pub fn isolates_plugins(home: &Home) -> bool {
    let config = Document::peek_below(&home.dir.join(CONFIG_FILE), "plugins");
    let mode = config["plugins"]["isolation"].as_str();
    mode.is_some_and(|mode| mode.trim().eq_ignore_ascii_case("host"))
}

/// The top-level keys that say which plugins are on.
pub fn plugin_switches() -> BTreeSet<String> {
    let slots = Kind::WITH_SLOTS.into_iter().filter_map(Kind::slot);
    let keys = slots.map(|slot| slot.key[0]).chain([ENABLED_KEY[0]]);
    keys.map(str::to_owned).collect()
}

/// Fails for a `config.yaml` that parses, and that this Hermes rejects all the same.
pub fn ensure_accepted(config: &Document, host: &Host) -> Result<()> {
    let duplicate = host
        .features
        .rejects_duplicate_keys
        .then(|| config.duplicate_key());
    let Some((key, line)) = duplicate.flatten() else {
        return Ok(());
    };
    Err(problem(
        format!(
            "config.yaml has the key `{}` twice (line {line}), so this Hermes rejects the whole file",
            key.escape_debug()
        ),
        "merge the two into one",
    ))
}
