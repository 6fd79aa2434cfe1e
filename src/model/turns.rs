//! How the agent's real turns have ended.

use std::collections::BTreeMap;
use std::fmt;

use jiff::Timestamp;
use serde::{Deserialize, Serialize};

/// This many failed turns in a row are told.
const FAILURES_TO_TELL: u64 = 3;

/// The turns of one profile in the running gateway.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
pub struct TurnCounts {
    pub running: u64,
    pub answered: u64,
    pub failed_by_class: BTreeMap<FailureClass, u64>,
    /// It may go on from the gateway before, where a restart is no cure.
    pub failed_in_a_row: u64,
    pub last_failure: Option<TurnFailure>,
}

/// How one turn has failed. It has no word of the conversation, nor of the provider's answer.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct TurnFailure {
    pub class: FailureClass,
    pub at: Timestamp,
    /// Hermes's name for the reason, or the type of the exception.
    pub reason: Option<String>,
    /// The HTTP status of the provider's answer.
    pub status: Option<u32>,
}

/// What a turn has failed by.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
#[serde(rename_all = "lowercase")]
pub enum FailureClass {
    Credentials,
    Quota,
    Network,
    Context,
    Hook,
    Unknown,
}

impl TurnCounts {
    pub fn failed(&self) -> u64 {
        self.failed_by_class.values().sum()
    }

    pub fn was_last_answered(&self) -> bool {
        self.answered > 0 && self.failed_in_a_row == 0
    }

    /// The last failure, if enough have come in a row.
    pub fn lasting_failure(&self) -> Option<&TurnFailure> {
        if self.failed_in_a_row >= FAILURES_TO_TELL {
            self.last_failure.as_ref()
        } else {
            None
        }
    }

    /// What is wrong, if the last turn has failed.
    pub fn complaint(&self) -> Option<String> {
        let last = self.last_failure.as_ref()?;
        match self.failed_in_a_row {
            0 => None,
            1 => Some(format!("the last turn failed ({last})")),
            count => Some(format!("the last {count} turns failed ({last})")),
        }
    }
}

impl fmt::Display for TurnFailure {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(match self.class {
            FailureClass::Credentials => "credentials: the provider does not accept them",
            FailureClass::Quota => "quota: the provider's limit or your credit is used up",
            FailureClass::Network => "network: the provider is out of reach, or is down",
            FailureClass::Context => "context: the conversation is too long for the model",
            FailureClass::Hook => "hook: a plugin's code held it up or broke it",
            FailureClass::Unknown if self.reason.as_deref() == Some("model_not_found") => {
                "the provider has no model of that name"
            }
            FailureClass::Unknown => "unknown cause",
        })?;
        if let Some(status) = self.status {
            write!(f, "; HTTP {status}")?;
        }
        match self.reason.as_deref() {
            None | Some("unknown") => Ok(()),
            Some(reason) => write!(f, "; {}", reason.escape_debug()),
        }
    }
}

impl FailureClass {
    pub const ALL: [Self; 6] = [
        Self::Credentials,
        Self::Quota,
        Self::Network,
        Self::Context,
        Self::Hook,
        Self::Unknown,
    ];

    pub fn fix(self) -> &'static str {
        match self {
            Self::Credentials => "renew the key, or log in again with `hermes model`",
            Self::Quota => {
                "add credit, wait for the limit to lift, or choose another model with `hermes model`"
            }
            Self::Network => "check the provider's address and status, and this machine's network",
            Self::Context => {
                "begin a new chat with /new, or check model.context_length in config.yaml"
            }
            Self::Hook => "find the plugin with `hermesctl logs`, and remove it or roll it back",
            Self::Unknown => {
                "see the error with `hermesctl logs`, and check `model` in config.yaml; `hermesctl rollback` undoes your last change"
            }
        }
    }
}
