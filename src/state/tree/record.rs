//! Which files in a tree are ours.

use std::collections::{BTreeMap, BTreeSet};
use std::path::{Path, PathBuf};

use anyhow::Result;
use serde::{Deserialize, Serialize};

use super::OWN_FOLDER;
use crate::edit::versioned;
use crate::model::Sha256;
use crate::os::Stamp;

/// It lies in the tree, so it stays true of a folder that is copied or restored.
#[derive(Default, Serialize, Deserialize)]
#[serde(default)]
pub struct Record {
    /// The fingerprint of the tree. `None` while the folder is being changed.
    pub tree: Option<Sha256>,
    pub files: BTreeMap<String, PlacedFile>,
    /// What a change that has not ended may have written, and the files that wait to be replaced.
    pub incoming: BTreeMap<String, BTreeSet<Sha256>>,
}

/// A file as we placed it, whatever has become of it since.
#[derive(Serialize, Deserialize)]
pub struct PlacedFile {
    pub sha256: Sha256,
    pub is_executable: bool,
    /// `None` if it had been edited already.
    pub stamp: Option<Stamp>,
}

impl Record {
    pub fn path(folder: &Path) -> PathBuf {
        folder.join(OWN_FOLDER).join("files.json")
    }

    /// A record that is damaged says that no file is ours.
    pub fn read(folder: &Path) -> Result<Self> {
        Ok(versioned::read_unless_damaged(&Self::path(folder))?.unwrap_or_default())
    }

    pub fn write(&self, folder: &Path) -> Result<()> {
        fs_err::create_dir_all(folder.join(OWN_FOLDER))?;
        versioned::write(&Self::path(folder), self)
    }

    pub fn is_ours(&self, path: &str, content: Sha256) -> bool {
        let was_incoming = |hashes: &BTreeSet<Sha256>| hashes.contains(&content);
        self.files.get(path).is_some_and(|it| it.sha256 == content)
            || self.incoming.get(path).is_some_and(was_incoming)
    }
}
