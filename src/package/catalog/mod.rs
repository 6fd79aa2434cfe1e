//! Hermes's catalog of reviewed plugins, and its list of recalled ones.
//!
//! Strangers write its text. So each field is checked, or made safe to print, as it is read.

mod copies;
mod entry;
mod pack;
mod reader;
mod recalls;

use std::collections::BTreeMap;

use anyhow::Result;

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
    pub entries: BTreeMap<String, CatalogEntry>,
    /// Why an entry that is there cannot be used, by its name.
    unusable: BTreeMap<String, String>,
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

    /// Whether it has the name at all, be that as recalled or in an entry that is spoilt.
    pub fn mentions(&self, name: &str) -> bool {
        self.entries.contains_key(name)
            || self.unusable.contains_key(name)
            || self.recalls.find(&[name], None).is_some()
    }

    pub fn entry(&self, name: &str) -> Result<&CatalogEntry> {
        if let Some(entry) = self.entries.get(name) {
            return Ok(entry);
        }
        if let Some(recall) = self.recalls.find(&[name], None) {
            return Err(recall.refusal(name));
        }
        self.ensure_known()?;
        let shown = name.escape_debug();
        if let Some(why) = self.unusable.get(name) {
            return Err(problem(
                format!("the catalog's entry for `{shown}` cannot be used: {why}"),
                "report it to the catalog's maintainers, or name the plugin's repository",
            ));
        }
        let hint = match suggest(name, self.entries.keys().map(String::as_str)) {
            Some(meant) => format!("did you mean `{meant}`? `hermesctl search WORDS` lists more"),
            None => "look for it with `hermesctl search WORDS`".into(),
        };
        Err(problem(format!("Hermes's catalog has no `{shown}`"), hint))
    }

    fn add(&mut self, item: &serde_json::Value) {
        match CatalogEntry::parse(item) {
            Ok(entry) => drop(self.entries.insert(entry.name.clone(), entry)),
            Err(why) => {
                let name = item["name"].as_str().unwrap_or_default();
                self.unusable.insert(name.to_owned(), why.to_owned());
            }
        }
    }
}
