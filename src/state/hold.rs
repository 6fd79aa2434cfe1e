//! A part of `hermesctl.toml` that was rejected, and that automatic applies work around.

use std::collections::{BTreeMap, BTreeSet};
use std::fmt;

use jiff::Timestamp;
use serde::{Deserialize, Serialize};

use crate::model::{GenerationId, Item, Label, Sha256};

/// One rejected part of `hermesctl.toml`.
#[derive(Clone, PartialEq, Serialize, Deserialize)]
pub struct Hold {
    pub part: HoldPart,
    /// The rejected value. `None` if it was the part's removal that was rejected.
    pub fingerprint: Option<Sha256>,
    /// The rejected version, for a plugin.
    pub version: Option<String>,
    pub reason: String,
    /// When to try again by itself, if its cause may pass.
    pub retry_at: Option<Timestamp>,
    pub(super) attempts: u32,
    /// The probation that placed it.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub probation: Option<u64>,
    /// The generation that was rejected.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub generation: Option<GenerationId>,
    /// The plugin's hooks and tools that it went back for, and that had worked before. If they raise
    /// in the earlier version too, the hold ends.
    #[serde(default, skip_serializing_if = "BTreeSet::is_empty")]
    pub raised: BTreeSet<Item>,
}

/// Why a change is held, and for how long.
#[derive(Default)]
pub struct HoldTerms {
    pub reason: String,
    /// Set if the hold lapses by itself. The pause from then doubles each time.
    pub retry_from: Option<Timestamp>,
    pub probation: Option<u64>,
    /// Set if no other part is held, though others changed too.
    pub only: Option<Label>,
    pub raised: BTreeSet<Item>,
}

/// A part of the file that can be held on its own. It is stored and shown as the file names it,
/// such as `plugins.notes` or `env.NOTES_TOKEN`.
#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
#[serde(into = "String", try_from = "String")]
pub enum HoldPart {
    /// A key of `config.yaml`, with dots between its levels.
    Config(String),
    Variable(String),
    Plugin(Label),
    WorkingDir,
}

impl HoldPart {
    pub fn label(&self) -> Option<&Label> {
        match self {
            Self::Plugin(label) => Some(label),
            _ => None,
        }
    }
}

impl fmt::Display for HoldPart {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::Config(key) => write!(f, "config.{key}"),
            Self::Variable(name) => write!(f, "env.{name}"),
            Self::Plugin(label) => write!(f, "plugins.{label}"),
            Self::WorkingDir => f.write_str("supervisor.working-dir"),
        }
    }
}

impl From<HoldPart> for String {
    fn from(part: HoldPart) -> Self {
        part.to_string()
    }
}

impl TryFrom<String> for HoldPart {
    type Error = String;

    fn try_from(text: String) -> Result<Self, String> {
        match text.split_once('.') {
            Some(("config", key)) => Ok(Self::Config(key.into())),
            Some(("env", name)) => Ok(Self::Variable(name.into())),
            Some(("plugins", label)) => Ok(Self::Plugin(label.into())),
            Some(("supervisor", "working-dir")) => Ok(Self::WorkingDir),
            _ => Err(format!("`{text}` is not a part of hermesctl.toml")),
        }
    }
}

impl Hold {
    /// Whether `parts` has this part just as it was rejected.
    pub fn covers(&self, parts: &BTreeMap<HoldPart, Sha256>) -> bool {
        parts.get(&self.part) == self.fingerprint.as_ref()
    }

    pub fn is_in_force(&self, now: Timestamp) -> bool {
        self.retry_at.is_none_or(|at| now < at)
    }
}
