//! Remembers which archive each folder held, so that an apply with nothing to do reads no skill.

use std::collections::{BTreeMap, HashMap};
use std::path::{Path, PathBuf};

use rayon::prelude::*;
use serde::{Deserialize, Serialize};

use super::folder_files::is_left_out;
use crate::edit::versioned;
use crate::model::Sha256;
use crate::os::{Environment, Stamp};

/// The archive that was found under each stamp.
#[derive(Default, PartialEq, Serialize, Deserialize)]
struct Known {
    archives: BTreeMap<Sha256, Sha256>,
    listings: HashMap<PathBuf, Listing>,
}

/// All that is below one path.
#[derive(Clone, PartialEq, Serialize, Deserialize)]
struct Listing {
    /// The files and the folders, from that path.
    names: Vec<PathBuf>,
    /// Of the path and all of those.
    stamp: Sha256,
}

impl Listing {
    fn of(top: &Path) -> Option<Self> {
        let list = || {
            let names =
                walk(top).map(|it| Some(it.ok()?.path().strip_prefix(top).ok()?.to_owned()));
            names.collect::<Option<Vec<_>>>()
        };
        let names = list()?;
        let stamp = stamp_of(top, &names)?;
        // A file that came between the listing and the stamp would never be noticed.
        (list()? == names).then_some(Self { names, stamp })
    }

    /// A folder's stamp changes when it gains or loses a name, so nothing needs listing again. On Windows, not
    /// every file system does that.
    fn is_current(&self, top: &Path) -> bool {
        cfg!(unix) && stamp_of(top, &self.names) == Some(self.stamp)
    }
}

fn walk(top: &Path) -> impl Iterator<Item = walkdir::Result<walkdir::DirEntry>> {
    let is_wanted = |it: &walkdir::DirEntry| {
        !(is_left_out(it.path()) || it.file_name() == ".venv" || it.file_name() == "venv")
    };
    let walk = walkdir::WalkDir::new(top).follow_links(true).min_depth(1);
    walk.sort_by_file_name().into_iter().filter_entry(is_wanted)
}

/// The locks, swap files and backups of Emacs and Vim.
fn is_editors_own(name: &str) -> bool {
    let is_swap_file =
        name.starts_with('.') && [".swp", ".swo", ".swx"].iter().any(|it| name.ends_with(it));
    is_swap_file || name.starts_with(".#") || name.ends_with(['~', '#'])
}

fn stamp_of(top: &Path, names: &[PathBuf]) -> Option<Sha256> {
    let below = names
        .iter()
        .map(PathBuf::as_path)
        .map(Stamp::reader_in(top));
    let stamps: Vec<Stamp> = below.chain([Stamp::of(top)]).collect::<Option<_>>()?;
    Some(Sha256::of(serde_json::to_vec(&(top, names, stamps)).ok()?))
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

    /// One for each path. It changes with any file at or below that, and is `None` if one of them cannot be looked at.
    pub fn stamps_of(&mut self, tops: &[PathBuf]) -> Vec<Option<Sha256>> {
        let listing_of = |top: &PathBuf| {
            let earlier = self
                .earlier
                .listings
                .get(top)
                .filter(|it| it.is_current(top));
            earlier.cloned().or_else(|| Listing::of(top))
        };
        let listings: Vec<_> = tops.par_iter().map(listing_of).collect();
        let mut stamps = Vec::new();
        for (top, listing) in tops.iter().zip(listings) {
            stamps.push(listing.as_ref().map(|it| it.stamp));
            self.now
                .listings
                .extend(listing.map(|it| (top.clone(), it)));
        }
        stamps
    }

    /// Unlike the others, it stays the same when a cache or an editor's own file comes and goes.
    pub fn stamp_of_files(top: &Path) -> Sha256 {
        let is_source = |it: &walkdir::DirEntry| {
            it.file_type().is_file() && !is_editors_own(&it.file_name().to_string_lossy())
        };
        let stamped = |it: walkdir::DirEntry| {
            (
                it.path().to_string_lossy().into_owned(),
                Stamp::of(it.path()),
            )
        };
        // A link that leads nowhere is no file of the plugin's.
        let stamps = walk(top).flatten().filter(is_source).map(stamped);
        Sha256::of_json(&Vec::from_iter(stamps))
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

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_listing_is_outdated_by_a_file_that_comes_changes_or_goes() {
        let scratch = tempfile::tempdir().unwrap();
        let [folder, file] = ["deep", "deep/notes.md"].map(|it| scratch.path().join(it));
        std::fs::create_dir(&folder).unwrap();
        for text in [Some("new"), Some("longer"), None] {
            // The clock of a file system is coarse.
            #[cfg(unix)]
            std::fs::File::open(&folder)
                .unwrap()
                .set_modified(std::time::UNIX_EPOCH)
                .unwrap();
            let listing = Listing::of(scratch.path()).unwrap();
            assert_eq!(listing.is_current(scratch.path()), cfg!(unix));
            match text {
                Some(text) => std::fs::write(&file, text).unwrap(),
                None => std::fs::remove_file(&file).unwrap(),
            }
            assert!(!listing.is_current(scratch.path()), "{text:?}");
        }
    }

    #[cfg(unix)]
    #[test]
    fn a_save_shows_among_an_editors_own_files_and_those_do_not() {
        let scratch = tempfile::tempdir().unwrap();
        let top = scratch.path();
        let empty = KnownFolders::stamp_of_files(top);
        std::os::unix::fs::symlink("me@host.42", top.join(".#tools.py")).unwrap();
        for name in [".tools.py.swp", "tools.py~", "#tools.py#"] {
            std::fs::write(top.join(name), "").unwrap();
        }
        assert_eq!(KnownFolders::stamp_of_files(top), empty);
        std::fs::write(top.join("tools.py"), "").unwrap();
        assert_ne!(KnownFolders::stamp_of_files(top), empty);
    }
}
