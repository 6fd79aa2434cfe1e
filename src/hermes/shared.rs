//! One gateway that serves several profiles. It is always the default profile's.

use serde_json::Value;

use super::home::Home;
use super::{CONFIG_FILE, ENV_FILE, gateway};
use crate::edit::{Document, lookup};

/// The profiles that the default profile's gateway serves, itself first. Empty if it serves no
/// other.
pub fn profiles(home: &Home) -> Vec<Home> {
    let mut homes = home.with_siblings();
    if homes.len() == 1 {
        return Vec::new();
    }
    let default = homes[0].clone();
    let config = Document::peek(&home.root.join(CONFIG_FILE));
    let variable = Document::peek(&home.root.join(ENV_FILE))["GATEWAY_MULTIPLEX_PROFILES"]
        .as_str()
        .map(str::to_lowercase);
    let is_on = |word: String| match word.trim() {
        "1" | "true" | "yes" | "on" => Some(true),
        "0" | "false" | "no" | "off" => Some(false),
        _ => None,
    };
    let setting = variable.and_then(is_on).or_else(|| {
        lookup(&config, &["gateway", "multiplex_profiles"])
            .or(config.get("multiplex_profiles"))?
            .as_bool()
    });
    // Later versions serve every profile whatever the setting. Earlier ones may leave an old list
    // in their file.
    let listed = gateway::served_profiles(&default, setting.is_none());
    let is_served = |home: &Home| {
        let opts_out = || {
            lookup(
                &Document::peek(&home.dir.join(CONFIG_FILE)),
                &["gateway", "standalone"],
            ) == Some(&Value::Bool(true))
        };
        *home == default
            || ((setting == Some(true) || listed.contains(&home.profile)) && !opts_out())
    };
    homes.retain(is_served);
    if homes.len() > 1 { homes } else { Vec::new() }
}

/// The default profile, if its gateway serves this other one.
pub fn server_of(home: &Home) -> Option<Home> {
    let homes = if home.dir == home.root {
        Vec::new()
    } else {
        profiles(home)
    };
    homes.contains(home).then(|| homes[0].clone())
}
