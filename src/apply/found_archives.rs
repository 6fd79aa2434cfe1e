//! What lies where a skill, or an entry under `[files]`, is or is to be.

use std::collections::{BTreeMap, BTreeSet};
use std::path::{Path, PathBuf};

use anyhow::Result;

use crate::model::Sha256;
use crate::os::files;
use crate::package::{Archive, ArchivedFile, KnownFolders};
use crate::profile::Profile;
use crate::state::{Content, Ledger};

/// The three sides of one path.
#[derive(Clone, Default)]
pub struct FoundArchive {
    pub wanted: Archive,
    /// What we last put there.
    pub written: Archive,
    /// The files that are there now, under the names that either of the two has.
    pub now: Archive,
    /// Whether there is a link, or a file in the place of a folder, or the reverse. Nothing is written through that.
    pub is_odd: bool,
}

impl FoundArchive {
    /// It leaves out each path that holds what we put there, and is to go on holding it.
    pub fn all(
        profile: &Profile,
        wanted: &Content,
        ledger: &Ledger,
    ) -> Result<BTreeMap<PathBuf, Self>> {
        let mut hashes: BTreeMap<&PathBuf, [Option<Sha256>; 2]> = BTreeMap::new();
        for (path, record) in &ledger.archives {
            hashes.insert(path, [None, Some(record.written)]);
        }
        for placed in wanted.archives.values() {
            if placed.is_seed && !files::is_missing(&profile.home.dir.join(&placed.path)) {
                hashes.remove(&placed.path);
            } else if ledger
                .archives
                .get(&placed.path)
                .is_some_and(|it| it.is_taken_out)
            {
                hashes.insert(&placed.path, [Some(placed.sha256), None]);
            } else {
                hashes.entry(&placed.path).or_default()[0] = Some(placed.sha256);
            }
        }
        if hashes.is_empty() {
            return Ok(BTreeMap::new());
        }
        let tops: Vec<PathBuf> = hashes
            .keys()
            .map(|path| profile.home.dir.join(path))
            .collect();
        let mut known = KnownFolders::load(&profile.env, &profile.home.dir, "placed");
        let stamps = known.stamps_of(&tops);
        let mut all = BTreeMap::new();
        for (((path, [wanted, written]), top), stamp) in hashes.into_iter().zip(tops).zip(stamps) {
            let unchanged = wanted.filter(|_| wanted == written);
            if unchanged.is_none() || known.get(stamp) != unchanged {
                let found = Self::read(profile, &top, wanted, written)?;
                if unchanged.is_none() || !found.holds(&found.wanted) {
                    all.insert(path.clone(), found);
                    continue;
                }
            }
            unchanged.into_iter().for_each(|it| known.insert(stamp, it));
        }
        known.save();
        Ok(all)
    }

    pub fn read(
        profile: &Profile,
        top: &Path,
        wanted: Option<Sha256>,
        written: Option<Sha256>,
    ) -> Result<Self> {
        let mut found = Self {
            wanted: wanted
                .map(|it| profile.archive(it))
                .transpose()?
                .unwrap_or_default(),
            // If that is lost, each file that differs counts as someone's edit, and so is kept.
            written: written
                .and_then(|it| profile.archive(it).ok())
                .unwrap_or_default(),
            ..Self::default()
        };
        for name in found.names() {
            let path = Archive::path_of(top, &name);
            let mut inside = path.ancestors().take_while(|it| it.starts_with(top));
            let is_misplaced = path.is_dir() || inside.clone().skip(1).any(Path::is_file);
            found.is_odd |= is_misplaced || inside.any(Path::is_symlink);
            if !is_misplaced && let Some(file) = ArchivedFile::at(&path)? {
                found.now.0.insert(name, file);
            }
        }
        Ok(found)
    }

    pub fn names(&self) -> BTreeSet<String> {
        self.wanted
            .0
            .keys()
            .chain(self.written.0.keys())
            .cloned()
            .collect()
    }

    /// Whether each file of `archive` is there.
    pub fn holds(&self, archive: &Archive) -> bool {
        archive
            .0
            .keys()
            .all(|name| self.now.agrees_with(archive, name))
    }
}
