//! Finds an archive by its hash: among our own copies, or in the cache.

use std::iter;
use std::path::PathBuf;

use anyhow::Result;

use super::data::Profile;
use crate::model::{Sha256, problem};
use crate::package::{ARCHIVE_NAME, Archive, cache};

impl Profile {
    fn places_of_archive(&self, sha256: Sha256) -> impl Iterator<Item = PathBuf> {
        let in_cache = move || cache::path_of(&self.env.cache_dir(), sha256, ARCHIVE_NAME);
        iter::once(self.state.kept_file(sha256)).chain(iter::once_with(in_cache))
    }

    /// It does not look into the file.
    pub fn has_archive(&self, sha256: Sha256) -> bool {
        self.places_of_archive(sha256).any(|it| it.exists())
    }

    /// A copy that has its hash. A damaged one is deleted, so that the next apply makes it again.
    pub fn archive_path(&self, sha256: Sha256) -> Result<PathBuf> {
        for path in self.places_of_archive(sha256) {
            match crate::os::files::if_present(Sha256::of_file(&path))? {
                Some(found) if found == sha256 => return Ok(path),
                Some(_) => fs_err::remove_file(path)?,
                None => {}
            }
        }
        Err(problem(
            format!(
                "the stored copy {} of a skill or a file is lost",
                sha256.name()
            ),
            "run `hermesctl apply`, which reads it again from its source",
        ))
    }

    pub fn archive(&self, sha256: Sha256) -> Result<Archive> {
        Archive::open(&self.archive_path(sha256)?)
    }
}
