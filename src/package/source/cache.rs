//! Keeps the download cache bounded. All of a user's homes share it, so each lists there what it
//! needs.

use std::collections::BTreeSet;
use std::path::{Path, PathBuf};
use std::time::Duration;

use anyhow::Result;
use serde::{Deserialize, Serialize};

use crate::edit::versioned;
use crate::model::Sha256;
use crate::os::files;

/// A file that a home has just stopped using is often wanted again, as when a failed upgrade is
/// retried.
const KEPT_BATCHES: usize = 2;
/// For what no home has listed: `lock` and `plan` fetch files for an apply that may come days
/// later.
const UNLISTED_LIFE: Duration = Duration::from_secs(30 * 86_400);
/// These hold answers that can be worked out again.
const DERIVED: [&str; 4] = ["stubs", "hosts", "hashes", "catalog-indexes"];

#[derive(Default, PartialEq, Serialize, Deserialize)]
struct Listing {
    home: PathBuf,
    /// What its kept generations are made of.
    needed: BTreeSet<Sha256>,
    /// What it stopped needing at each of its last changes, the latest last.
    retired: Vec<BTreeSet<Sha256>>,
}

impl Listing {
    /// Gives the files that have dropped off the list.
    fn advance(&mut self, needed: BTreeSet<Sha256>, tried: BTreeSet<Sha256>) -> BTreeSet<Sha256> {
        let batch = &(&self.needed | &tried) - &needed;
        self.needed = needed;
        if !batch.is_empty() && self.retired.last() != Some(&batch) {
            self.retired.push(batch);
        }
        self.retired
            .drain(..self.retired.len().saturating_sub(KEPT_BATCHES))
            .flatten()
            .collect()
    }

    fn files(self) -> impl Iterator<Item = Sha256> {
        self.needed
            .into_iter()
            .chain(self.retired.into_iter().flatten())
    }
}

/// Where the file of this hash and name lies, if the cache has it.
pub fn path_of(cache: &Path, sha256: Sha256, name: &str) -> PathBuf {
    cache.join("wheels").join(sha256.to_string()).join(name)
}

/// `tried` are the files of the apply that has just ended, however it went.
pub fn prune(
    cache: &Path,
    home: &Path,
    needed: BTreeSet<Sha256>,
    tried: BTreeSet<Sha256>,
) -> Result<()> {
    let listings = cache.join("homes");
    let path = listings.join(Sha256::of(home.as_os_str().as_encoded_bytes()).name() + ".json");
    let mut own = Listing {
        home: home.to_owned(),
        ..versioned::read_disposable(&path).unwrap_or_default()
    };
    let dropped = own.advance(needed, tried);
    versioned::write_unsynced(&path, &own)?;

    let mut listed = BTreeSet::new();
    let is_listing = |path: &&std::path::PathBuf| path.extension() == Some("json".as_ref());
    for path in files::list(&listings)?.iter().filter(is_listing) {
        match versioned::read_unless_damaged::<Listing>(path)? {
            Some(listing) if !files::is_missing(&listing.home) => listed.extend(listing.files()),
            _ => files::remove(path)?,
        }
    }
    for path in files::list(&cache.join("wheels"))? {
        let sha256: Option<Sha256> = files::name_of(&path).parse().ok();
        let is_listed = sha256.is_some_and(|hash| listed.contains(&hash));
        if !is_listed && (sha256.is_some_and(|hash| dropped.contains(&hash)) || is_old(&path)) {
            remove(&path);
        }
    }
    let derived = DERIVED
        .iter()
        .flat_map(|name| files::children(&cache.join(name)));
    for path in derived.filter(|path| is_old(path)) {
        remove(&path);
    }
    Ok(())
}

fn is_old(path: &Path) -> bool {
    let written = path
        .symlink_metadata()
        .and_then(|metadata| metadata.modified());
    written.is_ok_and(|time| time.elapsed().is_ok_and(|age| age > UNLISTED_LIFE))
}

/// Another home's apply may be pruning too.
fn remove(path: &Path) {
    let _ = if path.is_dir() {
        std::fs::remove_dir_all(path)
    } else {
        std::fs::remove_file(path)
    };
}

#[cfg(all(test, unix))]
mod tests {
    use super::*;

    #[test]
    fn only_what_no_home_needs_is_removed() {
        let scratch = tempfile::tempdir().unwrap();
        let [cache, first, second] =
            ["cache", "first", "second"].map(|name| scratch.path().join(name));
        let hash = |number: u8| Sha256::of([number]);
        let folder = |number| cache.join("wheels").join(hash(number).to_string());
        for path in (0..10).map(folder).chain([first.clone(), second.clone()]) {
            std::fs::create_dir_all(path).unwrap();
        }
        for old in [0, 9] {
            std::fs::File::open(folder(old))
                .unwrap()
                .set_modified(std::time::UNIX_EPOCH)
                .unwrap();
        }

        prune(&cache, &second, [hash(0), hash(1)].into(), [].into()).unwrap();
        for number in 1..=6 {
            prune(&cache, &first, [hash(number)].into(), [hash(number)].into()).unwrap();
        }
        let left: Vec<u8> = (0..10).filter(|number| folder(*number).exists()).collect();
        assert_eq!(left, [0, 1, 4, 5, 6, 7, 8]);
    }
}
