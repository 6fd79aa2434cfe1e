//! What we have changed outside our own folder, and what was there before.

use std::collections::{BTreeMap, BTreeSet};
use std::path::PathBuf;

use serde::{Deserialize, Serialize};

use super::Placed;
use crate::edit::Format;

#[derive(Clone, Default, PartialEq, Serialize, Deserialize)]
#[serde(default)]
pub struct Ledger {
    pub documents: BTreeMap<PathBuf, DocumentRecord>,
    pub files: BTreeMap<PathBuf, FileRecord>,
    pub aside: Vec<Aside>,
    /// Files that manifests' steps made for us.
    pub created: BTreeSet<PathBuf>,
    /// Folders that we made, to be removed when they are empty again.
    pub folders: BTreeSet<PathBuf>,
}

/// Whatever differs between `written` and the file today is someone else's doing, and belongs in `base` too.
#[derive(Clone, PartialEq, Serialize, Deserialize)]
pub struct DocumentRecord {
    pub format: Format,
    /// The file as it would be without us. `None` if it would not exist.
    pub base: Option<String>,
    pub base_mode: Option<u32>,
    pub written: Option<String>,
}

#[derive(Clone, PartialEq, Serialize, Deserialize)]
pub struct FileRecord {
    pub placed: Placed,
    /// What was there before us.
    pub prior: Option<Placed>,
}

/// Something of another installer's that we moved out of a plugin's way. It returns when the plugin goes.
#[derive(Clone, PartialEq, Serialize, Deserialize)]
pub struct Aside {
    /// The plugin's distribution.
    pub package: String,
    pub from: PathBuf,
    pub to: PathBuf,
}
