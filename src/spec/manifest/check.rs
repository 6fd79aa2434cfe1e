//! What proves a plugin live, and what it depends on at run time.

use schemars::JsonSchema;
use serde::{Deserialize, Serialize};
use serde_json::Value;

use super::reference::{Field, Invocation};
use super::template::Condition;
use crate::model::Period;

/// One `[[checks]]` table: a test, and what to do when it fails.
#[derive(Clone, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(deny_unknown_fields, rename_all = "kebab-case")]
pub struct Check {
    pub test: Test,
    /// Said when it fails.
    pub message: String,
    pub hint: Option<String>,
    /// Said when it passes.
    pub ok: Option<String>,
    /// How long it may fail before that counts.
    #[serde(default = "Period::half_minute")]
    pub grace: Period,
    #[serde(default)]
    pub remedy: Remedy,
    /// Better explanations of a failure. The one whose text the gateway logged last is used.
    #[serde(default)]
    pub causes: Vec<CheckCause>,
    /// Its failure is shown, but the plugin stays live.
    #[serde(default)]
    pub warning: bool,
    /// Too slow to repeat, so only `doctor` runs it.
    #[serde(default)]
    pub doctor_only: bool,
    #[serde(default, skip_serializing_if = "Condition::is_empty")]
    when: Condition,
}

/// What a check looks at.
#[derive(Clone, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(deny_unknown_fields, rename_all = "kebab-case")]
pub enum Test {
    /// The field has the value that it `equals`.
    Json(Field),
    /// The field is a time, since the gateway started and no older than `max`.
    Age {
        file: String,
        key: String,
        max: Period,
    },
    /// The field is the gateway's pid.
    Pid(Field),
    /// The kernel says that the gateway holds a lock on `path`, whose `{@field}`s come from `file`.
    Lock {
        path: String,
        file: Option<String>,
    },
    /// Hermes has this platform connected.
    Platform(String),
    /// The gateway has logged the `good` text, and none of the `bad` since.
    Log {
        good: Option<String>,
        #[serde(default)]
        bad: Vec<String>,
    },
    /// This entry point registered at least one hook.
    Hooks(String),
    /// A GET of this address succeeds.
    Http(String),
    Command(Invocation),
}

/// A known reason for a check to fail.
#[derive(Clone, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
pub struct CheckCause {
    pub log: String,
    pub message: String,
    pub hint: Option<String>,
    /// Waiting will not help.
    #[serde(default)]
    pub fatal: bool,
    pub remedy: Option<Remedy>,
}

/// What the supervisor does about a check that keeps failing.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(deny_unknown_fields, rename_all = "lowercase")]
pub enum Remedy {
    #[default]
    Wait,
    /// Only the user can mend it, so the failure counts at once.
    Tell,
    Restart,
    /// Drop a control file for the plugin. `{@now}` in its JSON is a unique number.
    Write {
        path: String,
        json: Value,
    },
}

/// Values in a file that a plugin reads at run time.
#[derive(Clone, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(deny_unknown_fields, rename_all = "kebab-case")]
pub struct Watch {
    /// A `*` in place of a folder's name stands for each folder there.
    pub file: String,
    /// By default, the whole file.
    #[serde(default)]
    pub keys: Vec<String>,
    pub on_change: OnChange,
    #[serde(default, skip_serializing_if = "Condition::is_empty")]
    when: Condition,
}

/// What follows when a watched value changes.
#[derive(Clone, Copy, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "lowercase")]
pub enum OnChange {
    Restart,
    /// The plugin follows the change by itself.
    Prove,
}

impl Check {
    /// The texts to listen for in the gateway's log records.
    pub fn log_texts(&self) -> impl Iterator<Item = &String> {
        let own = match &self.test {
            Test::Log { good, bad } => good.iter().chain(bad).collect(),
            _ => Vec::new(),
        };
        own.into_iter()
            .chain(self.causes.iter().map(|cause| &cause.log))
    }
}
