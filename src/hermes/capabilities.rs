//! The powers that Hermes gives a plugin only with the user's consent.

use std::str::FromStr;

use derive_more::Display;
use serde::{Deserialize, Serialize};
use serde_json::{Value, json};

use crate::edit::{Claim, Rule, lookup};

const GRANTED_KEY: &str = "granted_capabilities";

/// Each one's name, the switch in a plugin's settings that enforces it, and what it allows.
const KNOWN: [(&str, &[&str], &str); 7] = [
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

/// One of the capabilities that Hermes knows.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize, Display)]
#[serde(try_from = "String", into = "String")]
#[display("{}", KNOWN[*_0].0)]
pub struct Capability(usize);

impl Capability {
    pub fn names() -> [&'static str; 7] {
        KNOWN.map(|(name, ..)| name)
    }

    /// Words that follow "it may".
    pub fn allows(self) -> &'static str {
        KNOWN[self.0].2
    }

    /// What Hermes's own prompt writes for a yes. `plugin` is Hermes's key for the plugin.
    pub fn grant(self, plugin: &str) -> [Claim; 2] {
        [
            Claim::new(&key(plugin, &[GRANTED_KEY]), Rule::Add(json!(self))),
            Claim::new(&key(plugin, KNOWN[self.0].1), Rule::Set(json!(true))),
        ]
    }

    pub fn is_granted(self, plugin: &str, config: &Value) -> bool {
        let listed = lookup(config, &key(plugin, &[GRANTED_KEY])).and_then(Value::as_array);
        listed.is_some_and(|list| list.contains(&json!(self)))
            || lookup(config, &key(plugin, KNOWN[self.0].1)) == Some(&json!(true))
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
        let names = Self::names();
        let index = names.iter().position(|name| *name == text.trim());
        index.map(Self).ok_or_else(|| {
            format!(
                "`{}` is not a capability; Hermes has {}",
                text.escape_debug(),
                names.join(", ")
            )
        })
    }
}

crate::model::stored_as_text!(Capability);

crate::model::has_schema!(Capability, { "enum": Self::names() });
