//! What Hermes's files say about one gateway that serves several profiles.

use serde_json::Value;

use super::home::{DEFAULT_PROFILE, Home};
use super::{CONFIG_FILE, ENV_FILE};
use crate::edit::{Document, lookup};

/// `hermes gateway stop` leaves this in a served profile.
pub const PARKED_FILE: &str = "gateway.parked";

/// `gateway.multiplex_profiles` of the default profile, if that is set.
pub fn setting(home: &Home) -> Option<bool> {
    let variables = Document::peek(&home.root.join(ENV_FILE));
    as_switch(&variables["GATEWAY_MULTIPLEX_PROFILES"]).or_else(|| {
        let config = Document::peek(&home.root.join(CONFIG_FILE));
        let key = ["gateway", "multiplex_profiles"];
        as_switch(lookup(&config, &key).or(config.get(key[1]))?)
    })
}

/// Whether this named profile has asked for a gateway of its own.
pub fn is_standalone(home: &Home) -> bool {
    let opts_out = || {
        let config = Document::peek(&home.dir.join(CONFIG_FILE));
        lookup(&config, &["gateway", "standalone"]).and_then(as_switch) == Some(true)
    };
    home.profile != DEFAULT_PROFILE && opts_out()
}

/// Whether the user has told the shared gateway to leave this profile out.
pub fn is_parked(home: &Home) -> bool {
    home.profile != DEFAULT_PROFILE && home.dir.join(PARKED_FILE).exists()
}

/// Whether Hermes is deleting this profile, or has. It leaves this mark before it begins.
pub fn is_deleted(home: &Home) -> bool {
    let marks = home.root.join("profiles").join(".deleted");
    home.profile != DEFAULT_PROFILE && marks.join(&home.profile).exists()
}

pub(super) fn as_switch(value: &Value) -> Option<bool> {
    let Some(word) = value.as_str() else {
        return value.as_bool();
    };
    match word.trim().to_lowercase().as_str() {
        "1" | "true" | "yes" | "on" => Some(true),
        "0" | "false" | "no" | "off" => Some(false),
        _ => None,
    }
}

/// Variables that a served profile sets, and that its plugins will not find in `os.environ`. The
/// gateway's environment has only the `.env` of the profile that launched it.
pub struct WithheldVariables {
    names: Vec<String>,
}

impl WithheldVariables {
    /// `own` and `launchers` are the trees of the two `.env` files.
    pub fn among(mut names: Vec<String>, own: &Value, launchers: &Value) -> Option<Self> {
        names.retain(|name| !own[name].is_null() && own[name] != launchers[name]);
        names.sort();
        names.dedup();
        (!names.is_empty()).then_some(Self { names })
    }

    pub fn problem(&self, launcher: &str) -> String {
        format!(
            "Hermes keeps this profile's .env out of the shared gateway's environment, so a plugin \
             that reads {} from os.environ gets the value of the profile {launcher}, or none",
            self.names.join(", ")
        )
    }

    pub fn way_out(launcher: &str) -> String {
        format!(
            "give this profile a gateway of its own, with `gateway.standalone: true` in its \
             config.yaml; or, if all profiles may share the value, set it in the .env of {launcher}"
        )
    }
}

/// Whether a shared gateway runs only one of this platform, with the default profile's settings.
pub fn is_single_listener(platform: &str) -> bool {
    matches!(platform, "webhook" | "api_server")
}
