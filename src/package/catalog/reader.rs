//! Gets the catalog from the best place that has it.

use std::path::{Path, PathBuf};
use std::time::Duration;

use anyhow::Result;

use super::Catalog;
use super::copies::{CatalogCopies, age_of};
use super::document::{self, MAX_SIZE};
use crate::edit::atomic;
use crate::model::{Sha256, printable_line};
use crate::package::source::Fetcher;
use crate::spec::Location;

const PUBLISHED_AT: &str = "https://hermes-agent.nousresearch.com/docs/api/plugin-catalog.json";
/// Hermes keeps its copy for as long.
const FRESH_FOR: Duration = Duration::from_secs(6 * 3600);
/// Other sources are waiting, so the catalog gets one attempt, which ends if it stalls for so long.
const STALL_LIMIT: Duration = Duration::from_secs(10);

/// How new the catalog has to be.
#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Freshness {
    /// Any copy on this machine will do.
    Local,
    Recent,
    Newest,
}

/// Reads the catalog for one command.
pub struct CatalogReader<'a> {
    pub copies: CatalogCopies,
    /// Where the user says that it is published.
    pub address: Option<Location>,
    pub fetcher: &'a Fetcher<'a>,
}

impl CatalogReader<'_> {
    /// It never fails: what went wrong is in the catalog's `trouble`.
    pub fn read(&self, freshness: Freshness) -> Catalog {
        let mut troubles = Vec::new();
        let (origin, copy) = self.best_copy(freshness, &mut troubles).unzip();
        troubles.dedup();
        Catalog {
            copy,
            origin,
            index_folder: self.copies.own_folder.with_file_name("catalog-indexes"),
            recalls: self.copies.recalls(),
            trouble: (!troubles.is_empty()).then(|| printable_line(&troubles.join("; "))),
        }
    }

    /// Where the copy came from, and where it lies.
    fn best_copy(
        &self,
        freshness: Freshness,
        troubles: &mut Vec<String>,
    ) -> Option<(String, PathBuf)> {
        let address = self.address();
        let is_local = matches!(address, Location::Path(_));
        let copies = self.copies_by_age();
        if freshness == Freshness::Recent && !is_local {
            let mut fresh = copies
                .iter()
                .filter(|(age, path)| *age < FRESH_FOR && !path.is_dir());
            if let Some(found) = fresh.find_map(|(_, path)| self.checked(path).ok()) {
                return Some(found);
            }
        }
        if is_local || freshness != Freshness::Local {
            match self.fetch(&address) {
                Ok(copy) => return Some((address.to_string(), copy)),
                Err(error) => troubles.push(format!("{address}: {}", shortly(&error))),
            }
        }
        for (_, path) in copies {
            match self.checked(&path) {
                Ok(found) => return Some(found),
                Err(error) => troubles.push(format!("{}: {error:#}", path.display())),
            }
        }
        None
    }

    fn address(&self) -> Location {
        let published = || Location::Url(PUBLISHED_AT.parse().expect("a valid address"));
        self.address.clone().unwrap_or_else(published)
    }

    fn own_copy(&self) -> PathBuf {
        let name = Sha256::of(self.address().to_string()).name();
        self.copies.own_folder.join(format!("{name}.json"))
    }

    /// The newest first. Hermes's are not copies of a catalog that the user has named.
    fn copies_by_age(&self) -> Vec<(Duration, PathBuf)> {
        let mut paths = vec![self.own_copy()];
        if self.address.is_none() {
            paths.extend(self.copies.of_hermes.clone());
            paths.extend(self.copies.checkout.clone());
        }
        let aged = paths
            .into_iter()
            .filter_map(|path| Some((age_of(&path)?, path)));
        let mut copies: Vec<_> = aged.collect();
        copies.sort();
        copies
    }

    fn checked(&self, path: &Path) -> Result<(String, PathBuf)> {
        if !path.is_dir() {
            self.copies.recall_list(path)?;
        }
        Ok((path.display().to_string(), path.to_owned()))
    }

    /// Brings our own copy up to date, and gives its path. What is no catalog does not replace it.
    fn fetch(&self, address: &Location) -> Result<PathBuf> {
        let folder = &self.copies.own_folder;
        fs_err::create_dir_all(folder)?;
        // The supervisor watches that folder, so the file enters it only when it is whole.
        let mut fetched = tempfile::NamedTempFile::new_in(folder.with_file_name(""))?;
        let sha256 = match address {
            Location::Path(path) => {
                self.copies.recall_list(path)?;
                Sha256::copy(fs_err::File::open(path)?, &mut fetched)?.0
            }
            Location::Url(url) => {
                self.fetcher
                    .read_once(url, MAX_SIZE, STALL_LIMIT, &mut fetched)?
            }
        };
        let copy = self.own_copy();
        let is_known = age_of(&copy).is_some_and(|age| age < FRESH_FOR)
            && Sha256::of_file(&copy).is_ok_and(|known| known == sha256);
        if !is_known {
            document::read(fetched.path(), None)?;
            atomic::persist(fetched, &copy)?;
        }
        Ok(copy)
    }
}

/// An HTTP client's error has many layers, of which the first and the last say enough.
fn shortly(error: &anyhow::Error) -> String {
    match error.chain().count() {
        1 => error.to_string(),
        _ => format!("{error}: {}", error.root_cause()),
    }
}
