//! The name of a part: one thing that `hermesctl.toml` declares, and that can be held or reverted
//! on its own.

use std::fmt;

use serde::{Deserialize, Serialize};

use super::names::Label;

/// A part's kind and name. It is stored and shown as the file has it, such as `plugins.notes` or
/// `env.NOTES_TOKEN`.
#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
#[serde(into = "String", try_from = "String")]
pub struct PartKey {
    /// The name of the kind's table.
    pub kind: String,
    pub name: Label,
}

impl PartKey {
    pub const PLUGINS: &str = "plugins";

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

impl fmt::Display for PartKey {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{}.{}", self.kind, self.name)
    }
}

impl From<PartKey> for String {
    fn from(key: PartKey) -> Self {
        key.to_string()
    }
}

impl TryFrom<String> for PartKey {
    type Error = String;

    fn try_from(text: String) -> Result<Self, String> {
        match text.split_once('.') {
            Some((kind, name)) => Ok(Self::new(kind, name)),
            None => Err(format!("`{text}` is not a part of hermesctl.toml")),
        }
    }
}
