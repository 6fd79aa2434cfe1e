//! The name of a part: one thing that `hermesctl.toml` declares, and that can be held or reverted
//! on its own.

use std::str::FromStr;

use derive_more::Display;
use serde::{Deserialize, Serialize};

use super::names::Label;

/// A part's kind and name. It is stored and shown as the file has it, such as `plugins.notes` or
/// `env.NOTES_TOKEN`.
#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize, Display)]
#[serde(into = "String", try_from = "String")]
#[display("{kind}.{name}")]
pub struct PartKey {
    /// The name of the kind's table.
    pub kind: String,
    pub name: Label,
}

impl PartKey {
    pub const PLUGINS: &str = "plugins";

    pub const SKILLS: &str = "skills";
    pub const FILES: &str = "files";
    pub const CRON: &str = "cron";
    pub const CONFIG: &str = "config";
    pub const ENV: &str = "env";
    /// The table of a pinned Hermes, and the name by which commands take it.
    pub const HERMES: &str = "hermes";

    pub fn hermes() -> Self {
        Self::new(Self::HERMES, "version")
    }

    pub fn new(kind: &str, name: &str) -> Self {
        Self {
            kind: kind.into(),
            name: name.into(),
        }
    }

    pub fn plugin(label: &str) -> Self {
        Self::new(Self::PLUGINS, label)
    }

    /// `None` unless the part is a plugin.
    pub fn label(&self) -> Option<&Label> {
        (self.kind == Self::PLUGINS).then_some(&self.name)
    }
}

crate::model::stored_as_text!(PartKey);

impl FromStr for PartKey {
    type Err = String;

    fn from_str(text: &str) -> Result<Self, String> {
        match text.split_once('.') {
            Some((kind, name)) => Ok(Self::new(kind, name)),
            None => Err(format!("`{text}` is not a part of hermesctl.toml")),
        }
    }
}

/// How a part that is no plugin is doing.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize, Display)]
#[serde(rename_all = "lowercase")]
pub enum PartState {
    /// It is on the disk, and no gateway has said more.
    #[display("installed")]
    Installed,
    /// The gateway has it: a skill reaches the model, and a job is in the scheduler.
    #[display("live")]
    Live,
    /// The file or Hermes's settings turn it off.
    #[display("off")]
    Off,
    #[display("failing")]
    Failing,
}

/// A part's state, and the reason for it.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct PartStatus {
    pub state: PartState,
    pub detail: Option<String>,
}

impl From<PartState> for PartStatus {
    fn from(state: PartState) -> Self {
        Self {
            state,
            detail: None,
        }
    }
}
