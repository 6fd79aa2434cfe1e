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
