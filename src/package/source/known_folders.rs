//! Remembers which archive each folder held, so that an apply with nothing to do reads no skill.

use std::collections::BTreeMap;
use std::path::{Path, PathBuf};

use serde::{Deserialize, Serialize};

use super::folder_files::is_left_out;
use crate::edit::versioned;
use crate::model::Sha256;
use crate::os::{Environment, Stamp};

/// The archive that was found under each stamp.
#[derive(Default, PartialEq, Serialize, Deserialize)]
struct Known {
    archives: BTreeMap<Sha256, Sha256>,
}

/// What was known at the last look, and what this one finds. Without it, folders are only read more often.
pub struct KnownFolders {
    path: PathBuf,
    earlier: Known,
    now: Known,
}

impl KnownFolders {
    /// `purpose` keeps the looks at one home apart.
    pub fn load(env: &Environment, home: &Path, purpose: &str) -> Self {
        let name = Sha256::of_json(&(home.to_string_lossy(), purpose)).name();
        let path = env.cache_dir().join("hashes").join(name);
        Self {
            earlier: versioned::read_disposable(&path).unwrap_or_default(),
            now: Known::default(),
            path,
        }
    }

    /// It changes with any file at or below `path`. `None` if one of them cannot be looked at.
    pub fn stamp_of(path: &Path) -> Option<Sha256> {
        let is_wanted = |it: &walkdir::DirEntry| {
            it.depth() == 0
                || !(is_left_out(it.path())
                    || it.file_name() == ".venv"
                    || it.file_name() == "venv")
        };
        let mut stamps = Vec::new();
        for entry in walkdir::WalkDir::new(path)
            .follow_links(true)
            .into_iter()
            .filter_entry(is_wanted)
        {
            let entry = entry.ok()?;
            if !entry.file_type().is_dir() {
                stamps.push((Stamp::from(&entry.metadata().ok()?), entry.into_path()));
            }
        }
        Some(Sha256::of(serde_json::to_vec(&(path, stamps)).ok()?))
    }

    pub fn get(&self, stamp: Option<Sha256>) -> Option<Sha256> {
        self.earlier.archives.get(&stamp?).copied()
    }

    pub fn insert(&mut self, stamp: Option<Sha256>, archive: Sha256) {
        self.now
            .archives
            .extend(stamp.map(|stamp| (stamp, archive)));
    }

    pub fn save(&self) {
        if self.now != self.earlier {
            let _ = versioned::write_unsynced(&self.path, &self.now);
        }
    }
}
