//! The second copies of our essential files, and how a reader falls back on them.

use std::path::{Path, PathBuf};

use anyhow::Result;
use serde::de::DeserializeOwned;

use super::layout::State;
use crate::edit::versioned;
use crate::os::files;

impl State {
    pub fn spares(&self) -> PathBuf {
        self.private_dir().join("spare")
    }

    /// Where the second copy of one of our files is kept.
    pub fn spare_of(&self, path: &Path) -> PathBuf {
        let generation = path
            .parent()
            .filter(|folder| folder.starts_with(self.generations()));
        let prefix = generation
            .map(|folder| files::name_of(folder) + "-")
            .unwrap_or_default();
        self.spares().join(prefix + &files::name_of(path))
    }

    /// Whether an unfinished apply may rightly have removed the file.
    pub fn is_in_journal(&self, path: &Path) -> bool {
        (path == self.pointer() || path == self.ledger()) && self.journal().exists()
    }

    /// A file may be deleted at any moment, even just after a command has mended our state. Its
    /// spare copy then stands in, or the command would take it for empty and save that over both.
    pub fn read_essential<T: DeserializeOwned>(&self, path: &Path) -> Result<Option<T>> {
        match versioned::read(path)? {
            None if !self.is_in_journal(path) => {
                versioned::read_unless_damaged(&self.spare_of(path))
            }
            found => Ok(found),
        }
    }

    /// The spare copy stands in for a damaged file too. This is for what must work even before a
    /// command has mended the file, such as starting and stopping the gateway.
    pub(super) fn read_or_spare<T: DeserializeOwned>(&self, path: &Path) -> Result<Option<T>> {
        match versioned::read_unless_damaged(path)? {
            None => versioned::read_unless_damaged(&self.spare_of(path)),
            found => Ok(found),
        }
    }
}
