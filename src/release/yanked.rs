//! The versions that a store's publishers must not bring back. Clients do not read the list.

use std::collections::BTreeMap;

use anyhow::Result;
use jiff::Timestamp;
use pep440_rs::Version;
use serde::{Deserialize, Serialize};

use super::object::{Object, WriteCondition};
use super::store::Store;
use crate::edit::versioned;
use crate::model::{printable_line, problem};

const FILE_NAME: &str = "yanked.json";

/// The list of yanked versions. It is not signed, since all it can do is make a publisher refuse a
/// version.
#[derive(Default, Serialize, Deserialize)]
pub struct Yanked {
    pub versions: BTreeMap<Version, Yank>,
}

/// When and why one version was yanked.
#[derive(Serialize, Deserialize)]
pub struct Yank {
    pub at: Timestamp,
    pub reason: Option<String>,
}

impl Yanked {
    pub(super) fn read(store: &Store) -> Result<(Self, Option<Object>)> {
        let object = store.get(FILE_NAME)?;
        let parsed = object
            .as_ref()
            .map(|it| versioned::parse(&it.bytes, FILE_NAME.as_ref()));
        Ok((parsed.transpose()?.unwrap_or_default(), object))
    }

    pub(super) fn update(store: &Store, change: impl FnOnce(&mut Self)) -> Result<()> {
        let (mut yanked, object) = Self::read(store)?;
        change(&mut yanked);
        let text = versioned::render(&yanked)?;
        let if_unchanged = WriteCondition::Still(object.as_ref());
        if !store.put(FILE_NAME, text.as_bytes(), if_unchanged)? {
            let what = format!("{FILE_NAME} in {store} was changed meanwhile");
            return Err(problem(what, "run the same command again"));
        }
        Ok(())
    }

    pub fn has(&self, version: &Version) -> bool {
        self.versions.contains_key(version)
    }

    pub fn refuse(&self, version: &Version, store: &Store) -> Result<()> {
        let Some(yank) = self.versions.get(version) else {
            return Ok(());
        };
        let reason = yank
            .reason
            .as_deref()
            .map(|it| format!(": {}", printable_line(it)));
        Err(problem(
            format!(
                "{version} was yanked from {store}{}",
                reason.unwrap_or_default()
            ),
            "release a corrected version; or, if the yank was a mistake, run `hermesctl release yank --undo`",
        ))
    }
}
