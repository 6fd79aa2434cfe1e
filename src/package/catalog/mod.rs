//! Hermes's catalog of reviewed plugins, and its list of recalled ones.
//!
//! Strangers write its text. So each field is checked, or made safe to print, as it is read.

mod copies;
mod document;
mod entry;
mod index;
mod pack;
mod reader;
mod recalls;

use std::collections::BTreeMap;
use std::path::PathBuf;

use anyhow::{Context as _, Result};

pub use self::copies::CatalogCopies;
pub use self::entry::CatalogEntry;
pub use self::pack::{Pack, PackSource};
pub use self::reader::{CatalogReader, Freshness};
pub use self::recalls::{Recall, Recalled, Recalls};
use super::source::Unavailable;
use crate::model::{problem, suggest, with_hint};

/// The catalog, as far as it could be had.
#[derive(Default)]
pub struct Catalog {
    /// The file or the folder that has the entries. They are read from there at each need.
    copy: Option<PathBuf>,
    /// The folder for copies in the form that is quick to search.
    index_folder: PathBuf,
    pub recalls: Recalls,
    /// Where the entries came from. `None` if there is no copy at all.
    pub origin: Option<String>,
    /// Why the published catalog or a better copy could not be used.
    pub trouble: Option<String>,
}

impl Catalog {
    /// An error if there is no copy at all.
    pub fn ensure_known(&self) -> Result<()> {
        if self.origin.is_some() {
            return Ok(());
        }
        let why = self
            .trouble
            .as_deref()
            .unwrap_or("there is no copy of it here");
        Err(with_hint(
            Unavailable(format!("cannot read Hermes's catalog: {why}")).into(),
            "try again with the network, or name the plugin's repository; `catalog` under [index] \
             names another place for it",
        ))
    }

    /// The usable entries that `is_wanted` picks, by name. It may be spared those that lack one of the `words`.
    pub fn entries(
        &self,
        words: &[String],
        mut is_wanted: impl FnMut(&CatalogEntry) -> bool,
    ) -> Result<BTreeMap<String, CatalogEntry>> {
        let mut entries = BTreeMap::new();
        self.each_entry(words, |item| {
            if let Ok(entry) = CatalogEntry::parse(&item)
                && is_wanted(&entry)
            {
                entries.insert(entry.name.clone(), entry);
            }
        })?;
        Ok(entries)
    }

    /// Whether it has the name at all, be that as recalled or in an entry that is spoilt.
    pub fn mentions(&self, name: &str) -> Result<bool> {
        Ok(self.recalls.find(&[name], None).is_some() || self.find(name)?.is_some())
    }

    pub fn entry(&self, name: &str) -> Result<CatalogEntry> {
        let found = self.find(name)?;
        if let Some(Ok(entry)) = found {
            return Ok(entry);
        }
        if let Some(recall) = self.recalls.find(&[name], None) {
            return Err(recall.refusal(name));
        }
        self.ensure_known()?;
        let shown = name.escape_debug();
        if let Some(Err(why)) = found {
            return Err(problem(
                format!("the catalog's entry for `{shown}` cannot be used: {why}"),
                "report it to the catalog's maintainers, or name the plugin's repository",
            ));
        }
        let alike = self.entries(&[], |it| suggest(name, [it.name.as_str()]).is_some())?;
        let hint = match suggest(name, alike.keys().map(String::as_str)) {
            Some(meant) => format!("did you mean `{meant}`? `hermesctl search WORDS` lists more"),
            None => "look for it with `hermesctl search WORDS`".into(),
        };
        Err(problem(format!("Hermes's catalog has no `{shown}`"), hint))
    }

    /// The last usable entry of this name, or else why one cannot be used.
    fn find(&self, name: &str) -> Result<Option<Result<CatalogEntry, &'static str>>> {
        let mut found = None;
        self.each_entry(&[name.to_owned()], |item| {
            if item["name"].as_str().map(str::trim) == Some(name) {
                let entry = CatalogEntry::parse(&item);
                if entry.is_ok() || found.is_none() {
                    found = Some(entry);
                }
            }
        })?;
        Ok(found)
    }

    fn each_entry(
        &self,
        words: &[String],
        mut on_entry: impl FnMut(serde_json::Value),
    ) -> Result<()> {
        let Some(copy) = &self.copy else {
            return Ok(());
        };
        // Without an index, the search is only slower.
        if !copy.is_dir()
            && let Ok(index) = index::of(copy, &self.index_folder)
        {
            return index::each_entry(index, words, &mut on_entry);
        }
        copies::each_entry(copy, &mut on_entry)
            .with_context(|| format!("cannot read Hermes's catalog in {}", copy.display()))
    }
}
