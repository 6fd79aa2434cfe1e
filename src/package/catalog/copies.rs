//! The copies of the catalog on this machine: ours, Hermes's, and the one in Hermes's checkout.

use std::path::{Path, PathBuf};
use std::time::Duration;

use anyhow::{Result, anyhow};
use serde_json::Value;

use super::document;
use super::recalls::Recalls;
use crate::edit::{Document, derived};
use crate::hermes::{Home, Host};
use crate::os::{Environment, files};

const RECALLS_FRESH_FOR: Duration = Duration::from_secs(24 * 3600);
const RECALL_FILE: &str = "removed.yaml";

/// Where copies may lie.
pub struct CatalogCopies {
    /// The folder with a file for each address that we have fetched the catalog from.
    pub(super) own_folder: PathBuf,
    /// The folder that caches each copy's recall list, so that a copy is read only once.
    recall_folder: PathBuf,
    pub(super) of_hermes: Vec<PathBuf>,
    /// The catalog's folder in Hermes's checkout, with a file for each entry.
    pub(super) checkout: Option<PathBuf>,
}

impl CatalogCopies {
    pub fn of(env: &Environment, home: &Home, host: Option<&Host>) -> Self {
        let cached = |folder: &PathBuf| folder.join("cache").join("plugin-catalog.json");
        let mut of_hermes = Vec::from([&home.dir, &home.root].map(cached));
        of_hermes.dedup();
        let code = host.and_then(Host::code);
        Self {
            own_folder: env.cache_dir().join("catalog"),
            recall_folder: env.cache_dir().join("recalls"),
            of_hermes,
            checkout: code.map(|code| code.with_file_name("plugin-catalog")),
        }
    }

    /// A recall can come only with a change to one of these.
    pub fn watched_paths(&self) -> Vec<PathBuf> {
        let mut paths = vec![self.own_folder.clone()];
        paths.extend(self.of_hermes.clone());
        paths.extend(self.checkout.iter().map(|it| it.join(RECALL_FILE)));
        paths
    }

    /// A copy that cannot be read recalls nothing, as in Hermes. The next fetch replaces it.
    pub fn recalls(&self) -> Recalls {
        let mut recalls = Recalls::default();
        for path in self.documents() {
            recalls.add(&self.recall_list(&path).unwrap_or_default());
        }
        if let Some(folder) = &self.checkout {
            recalls.add(&Document::peek(&folder.join(RECALL_FILE))["removed"]);
        }
        recalls
    }

    /// Whether the supervisor should fetch the recall list again.
    pub fn is_due(&self) -> bool {
        let has_list = |path: &PathBuf| self.recall_list(path).is_ok_and(|it| it.is_array());
        let ages = self
            .documents()
            .into_iter()
            .filter(has_list)
            .filter_map(|path| age_of(&path));
        ages.min().is_none_or(|age| age > RECALLS_FRESH_FOR)
    }

    /// The `removed` of a published document. An error says why the file is not one.
    pub(super) fn recall_list(&self, path: &Path) -> Result<Value> {
        let read = || match document::read(path, None) {
            Err(error) if error.is::<std::io::Error>() => Err(std::io::Error::other(error)),
            result => Ok(result.map_err(|error| format!("{error:#}"))),
        };
        derived::from_file(path, &self.recall_folder, read)?.map_err(|why: String| anyhow!(why))
    }

    fn documents(&self) -> Vec<PathBuf> {
        [files::children(&self.own_folder), self.of_hermes.clone()].concat()
    }
}

/// A file from the future is as old as can be.
pub(super) fn age_of(path: &Path) -> Option<Duration> {
    let written = path.metadata().ok()?.modified().ok()?;
    Some(written.elapsed().unwrap_or(Duration::MAX))
}

/// Passes on each entry of a published document, or of a checkout's folder.
pub(super) fn each_entry(path: &Path, on_entry: &mut dyn FnMut(Value)) -> Result<()> {
    if !path.is_dir() {
        return document::read(path, Some(on_entry)).map(drop);
    }
    let mut paths = files::list(path)?;
    paths
        .retain(|it| it.extension().is_some_and(|end| end == "yaml") && !it.ends_with(RECALL_FILE));
    paths
        .iter()
        .map(|path| Document::peek(path))
        .for_each(on_entry);
    Ok(())
}
