//! The copies of the catalog on this machine: ours, Hermes's, and the one in Hermes's checkout.

use std::io::Read;
use std::path::{Path, PathBuf};
use std::time::Duration;

use anyhow::{Context as _, Result, ensure};
use serde::Deserialize;
use serde_json::Value;

use super::recalls::Recalls;
use crate::edit::{Document, text};
use crate::hermes::{Home, Host};
use crate::os::{Environment, files};

/// Hermes has the same limit.
pub const MAX_SIZE: u64 = 2 << 20;
/// Hermes writes what it has fetched again, with more spaces and escapes.
const MAX_COPY_SIZE: u64 = 2 * MAX_SIZE;
const RECALLS_FRESH_FOR: Duration = Duration::from_secs(24 * 3600);
const RECALL_FILE: &str = "removed.yaml";

/// Where copies may lie.
pub struct CatalogCopies {
    /// It has a file for each address that we have fetched the catalog from.
    pub(super) own_folder: PathBuf,
    pub(super) of_hermes: Vec<PathBuf>,
    /// It has a file for each entry.
    pub(super) checkout: Option<PathBuf>,
}

/// The published document.
#[derive(Deserialize)]
pub(super) struct Published {
    pub entries: Vec<Value>,
}

#[derive(Deserialize)]
struct OnlyRecalls {
    removed: Value,
}

impl CatalogCopies {
    pub fn of(env: &Environment, home: &Home, host: Option<&Host>) -> Self {
        let cached = |folder: &PathBuf| folder.join("cache").join("plugin-catalog.json");
        let mut of_hermes = Vec::from([&home.dir, &home.root].map(cached));
        of_hermes.dedup();
        let code = host.and_then(Host::code);
        Self {
            own_folder: env.cache_dir().join("catalog"),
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
            let listed = read_copy(&path).and_then(|bytes| parse::<OnlyRecalls>(&bytes));
            if let Ok(listed) = listed {
                recalls.add(&listed.removed);
            }
        }
        if let Some(folder) = &self.checkout {
            recalls.add(&Document::peek(&folder.join(RECALL_FILE))["removed"]);
        }
        recalls
    }

    /// Whether the supervisor should fetch the recall list again.
    pub fn is_due(&self) -> bool {
        let ages = self
            .documents()
            .into_iter()
            .filter_map(|path| age_of(&path));
        ages.min().is_none_or(|age| age > RECALLS_FRESH_FOR)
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

/// The entries of a published document, or of a checkout's folder.
pub(super) fn entries_in(path: &Path) -> Result<Vec<Value>> {
    if !path.is_dir() {
        return Ok(parse::<Published>(&read_copy(path)?)?.entries);
    }
    let mut paths = files::list(path)?;
    paths
        .retain(|it| it.extension().is_some_and(|end| end == "yaml") && !it.ends_with(RECALL_FILE));
    Ok(paths.iter().map(|path| Document::peek(path)).collect())
}

pub(super) fn read_copy(path: &Path) -> Result<Vec<u8>> {
    let mut bytes = Vec::new();
    let file = std::fs::File::open(path)?;
    file.take(MAX_COPY_SIZE + 1).read_to_end(&mut bytes)?;
    ensure!(
        bytes.len() as u64 <= MAX_COPY_SIZE,
        "it is larger than the limit of {} MiB",
        MAX_COPY_SIZE >> 20
    );
    Ok(bytes)
}

pub(super) fn parse<T: serde::de::DeserializeOwned>(bytes: &[u8]) -> Result<T> {
    let text = std::str::from_utf8(bytes).context("it is not UTF-8")?;
    serde_json::from_str(text::without_bom(text)).context("it is not a catalog")
}
