//! The powers that Hermes gives a plugin only with the user's consent.

use std::collections::BTreeMap;
use std::str::FromStr;

use derive_more::Display;
use serde::{Deserialize, Serialize};
use serde_json::{Value, json};

use crate::edit::{Claim, Rule, lookup};

const GRANTED_KEY: &str = "granted_capabilities";

/// For a Hermes that keeps no list: each one's name, its switch, and what it allows.
const BEFORE_THE_LIST: [(&str, &[&str], &str); 7] = [
    (
        "tools.override",
        &["allow_tool_override"],
        "put its own tools in place of Hermes's, and so see and change all that they do",
    ),
    (
        "llm.provider_override",
        &["llm", "allow_provider_override"],
        "call other model providers, with your credentials",
    ),
    (
        "llm.model_override",
        &["llm", "allow_model_override"],
        "pick the model for its calls, at your cost",
    ),
    (
        "llm.agent_id_override",
        &["llm", "allow_agent_id_override"],
        "make model calls in another agent's name",
    ),
    (
        "llm.profile_override",
        &["llm", "allow_profile_override"],
        "make model calls with another login",
    ),
    (
        "llm.task_override",
        &["llm", "allow_task_override"],
        "use the models that are set for Hermes's own side tasks",
    ),
    (
        "gateway.platform_actions",
        &["allow_platform_actions"],
        "act as your bot in chats, such as by reacting or renaming threads",
    ),
];

/// The name of a capability. Which ones there are depends on the Hermes at hand.
#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize, Display)]
#[serde(try_from = "String", into = "String")]
pub struct Capability(String);

/// The capabilities of one Hermes.
#[derive(Clone, Serialize, Deserialize)]
#[serde(from = "Option<BTreeMap<Capability, Terms>>")]
pub struct Capabilities(BTreeMap<Capability, Terms>);

#[derive(Clone, Serialize, Deserialize)]
struct Terms {
    /// The key in a plugin's settings that grants it too. A later capability has none.
    switch: Vec<String>,
    description: String,
}

impl Default for Capabilities {
    fn default() -> Self {
        let entry = |(name, switch, allows): (&str, &[&str], &str)| {
            let terms = Terms {
                switch: switch.iter().map(ToString::to_string).collect(),
                description: format!("it may {allows}"),
            };
            (Capability(name.into()), terms)
        };
        Self(BEFORE_THE_LIST.map(entry).into())
    }
}

impl From<Option<BTreeMap<Capability, Terms>>> for Capabilities {
    fn from(listed: Option<BTreeMap<Capability, Terms>>) -> Self {
        listed.map(Self).unwrap_or_default()
    }
}

impl Capabilities {
    pub fn has(&self, capability: &Capability) -> bool {
        self.0.contains_key(capability)
    }

    pub fn names(&self) -> Vec<String> {
        self.0.keys().map(ToString::to_string).collect()
    }

    pub fn describe(&self, capability: &Capability) -> &str {
        self.0.get(capability).map_or("", |it| &it.description)
    }

    /// What Hermes's own prompt writes for a yes. `plugin` is Hermes's key for the plugin.
    pub fn grant(&self, capability: &Capability, plugin: &str) -> Vec<Claim> {
        let listed = Claim::new(&key(plugin, &[GRANTED_KEY]), Rule::Add(json!(capability)));
        let switch = self.switch(capability, plugin);
        let switched = switch.map(|key| Claim::new(&key, Rule::Set(json!(true))));
        [listed].into_iter().chain(switched).collect()
    }

    pub fn is_granted(&self, capability: &Capability, plugin: &str, config: &Value) -> bool {
        let listed = lookup(config, &key(plugin, &[GRANTED_KEY])).and_then(Value::as_array);
        let switch = self.switch(capability, plugin);
        listed.is_some_and(|list| list.contains(&json!(capability)))
            || switch.is_some_and(|key| lookup(config, &key) == Some(&json!(true)))
    }

    fn switch<'a>(&'a self, capability: &Capability, plugin: &'a str) -> Option<Vec<&'a str>> {
        let switch = &self.0.get(capability)?.switch;
        let below: Vec<&str> = switch.iter().map(String::as_str).collect();
        (!below.is_empty()).then(|| key(plugin, &below))
    }
}

/// Whether a key of a plugin's settings holds consent.
pub fn is_consent_key(key: &str) -> bool {
    key.starts_with("allow_") || [GRANTED_KEY, "capabilities_consent"].contains(&key)
}

fn key<'a>(plugin: &'a str, below: &[&'a str]) -> Vec<&'a str> {
    [&["plugins", "entries", plugin], below].concat()
}

impl FromStr for Capability {
    type Err = String;

    fn from_str(text: &str) -> Result<Self, String> {
        let name = text.trim();
        let is_allowed = |c: char| c.is_ascii_alphanumeric() || "._-:".contains(c);
        if name.is_empty() || !name.chars().all(is_allowed) {
            return Err(format!(
                "`{}` is not a capability, such as tools.override",
                text.escape_debug()
            ));
        }
        Ok(Self(name.to_owned()))
    }
}

crate::model::stored_as_text!(Capability);

crate::model::has_schema!(Capability, { "type": "string", "examples": Capabilities::default().names() });
