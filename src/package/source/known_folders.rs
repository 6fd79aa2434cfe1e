//! Remembers which archive each folder held, so that an apply with nothing to do reads no skill.

use std::collections::BTreeMap;
use std::fs::Metadata;
use std::io;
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
        let mut stamps = Vec::new();
        add_stamps(path, &path.metadata().ok()?, &mut stamps).ok()?;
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

/// Links are followed, and a circle of them ends in the system's error. Each file is looked up from its open
/// folder, which takes much less time than `walkdir`'s look by the whole path.
fn add_stamps(
    path: &Path,
    metadata: &Metadata,
    stamps: &mut Vec<(Stamp, PathBuf)>,
) -> io::Result<()> {
    if !metadata.is_dir() {
        stamps.push((metadata.into(), path.to_owned()));
        return Ok(());
    }
    add_stamps_below(path, stamps)
}

fn add_stamps_below(folder: &Path, stamps: &mut Vec<(Stamp, PathBuf)>) -> io::Result<()> {
    for entry in std::fs::read_dir(folder)? {
        let entry = entry?;
        let path = entry.path();
        let kind = entry.file_type()?;
        if is_left_out(&path) || path.ends_with(".venv") || path.ends_with("venv") {
            continue;
        } else if kind.is_dir() {
            add_stamps_below(&path, stamps)?;
        } else if kind.is_symlink() {
            if folder.canonicalize()?.starts_with(path.canonicalize()?) {
                return Err(io::Error::other("a link leads to a folder above it"));
            }
            add_stamps(&path, &path.metadata()?, stamps)?;
        } else {
            stamps.push((Stamp::from(&entry.metadata()?), path));
        }
    }
    Ok(())
}
