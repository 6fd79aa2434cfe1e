//! What we have changed outside our own folder, and what was there before.

use std::collections::{BTreeMap, BTreeSet};
use std::ops::Range;
use std::path::{Path, PathBuf};

use serde::de::IgnoredAny;
use serde::{Deserialize, Serialize};

use super::generation::Placed;
use super::layout::State;
use crate::edit::{Format, versioned};
use crate::hermes::cron::ScheduledJob;
use crate::hermes::folder_layout::ENTRY_MODULE;
use crate::model::{Label, PackageName, PartKey, Sha256};

/// The record that lets `remove` and `uninstall` give every file back as it was.
#[derive(Clone, Default, PartialEq, Serialize, Deserialize)]
#[serde(default)]
pub struct Ledger {
    pub documents: BTreeMap<PathBuf, DocumentRecord>,
    pub files: BTreeMap<PathBuf, FileRecord>,
    pub aside: Vec<MovedAside>,
    /// Files that manifests' steps made for us.
    pub created: BTreeSet<PathBuf>,
    /// Folders that we made, to be removed when they are empty again.
    pub folders: BTreeSet<PathBuf>,
    /// The plugins' own folders that we have put in place.
    #[serde(skip_serializing_if = "BTreeSet::is_empty")]
    pub trees: BTreeSet<PathBuf>,
    #[serde(skip_serializing_if = "BTreeMap::is_empty")]
    pub archives: BTreeMap<PathBuf, ArchiveRecord>,
    #[serde(skip_serializing_if = "BTreeMap::is_empty")]
    pub jobs: BTreeMap<Label, JobRecord>,
    /// The hashes of the claims whose secrets someone had rotated by the time that we replaced them.
    #[serde(skip_serializing_if = "BTreeSet::is_empty")]
    pub rotated: BTreeSet<Sha256>,
}

/// The files that we have put at one path.
#[derive(Clone, PartialEq, Serialize, Deserialize)]
pub struct ArchiveRecord {
    pub part: PartKey,
    pub written: Sha256,
    /// The files that the user had already, just as we first wanted them.
    #[serde(default, skip_serializing_if = "BTreeSet::is_empty")]
    pub adopted: BTreeSet<String>,
    /// Whether our version has changed under an edit that stayed, so that each has something that the other lacks.
    #[serde(default, skip_serializing_if = "std::ops::Not::not")]
    pub has_diverged: bool,
    /// Whether the files have been taken out again. The record then only remembers which were the user's own.
    #[serde(default, skip_serializing_if = "std::ops::Not::not")]
    pub is_taken_out: bool,
}

/// A job that we have put into Hermes's scheduler, or have taken over there.
#[derive(Clone, PartialEq, Serialize, Deserialize)]
pub struct JobRecord {
    pub id: String,
    pub written: ScheduledJob,
    pub prior: Option<ScheduledJob>,
    /// As in `ArchiveRecord`.
    #[serde(default, skip_serializing_if = "std::ops::Not::not")]
    pub has_diverged: bool,
}

/// Whatever differs between `written` and the file today is someone else's doing, and belongs in
/// `base` too.
#[derive(Clone, PartialEq, Serialize, Deserialize)]
pub struct DocumentRecord {
    pub format: Format,
    /// The file as it would be without us. `None` if it would not exist.
    pub base: Option<String>,
    pub base_mode: Option<u32>,
    pub written: Option<String>,
    /// Set if the two texts hold only the entries in which they differ, as they do for an `.env`
    /// file and for a long `config.yaml`.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub excerpt: Option<Excerpt>,
}

/// What it takes to get the whole of `base` back, for as long as the file is as we wrote it.
#[derive(Clone, PartialEq, Serialize, Deserialize)]
pub struct Excerpt {
    /// Of the whole file as it was written.
    pub written: Sha256,
    /// The byte ranges of that text, in order, and what `base` has in their place.
    pub splices: Vec<(Range<usize>, String)>,
}

impl Ledger {
    pub fn load(state: &State) -> anyhow::Result<Self> {
        Ok(state.read_essential(&state.ledger())?.unwrap_or_default())
    }

    /// The id that each declared job has in Hermes.
    pub fn job_ids(state: &State) -> anyhow::Result<BTreeMap<Label, String>> {
        #[derive(Default, Deserialize)]
        #[serde(default)]
        struct OnlyIds {
            jobs: BTreeMap<Label, Id>,
        }
        #[derive(Deserialize)]
        struct Id {
            id: String,
        }
        let ledger: OnlyIds = state.read_essential(&state.ledger())?.unwrap_or_default();
        Ok(ledger
            .jobs
            .into_iter()
            .map(|(label, it)| (label, it.id))
            .collect())
    }

    pub fn reaches_outside_home(state: &State) -> bool {
        #[derive(Default, Deserialize)]
        #[serde(default)]
        struct OnlyPaths {
            documents: BTreeMap<PathBuf, IgnoredAny>,
            files: BTreeMap<PathBuf, IgnoredAny>,
        }
        let owned: OnlyPaths = versioned::read_disposable(&state.ledger()).unwrap_or_default();
        let mut paths = owned.documents.keys().chain(owned.files.keys());
        paths.any(|path| path.is_absolute())
    }

    pub fn has_plugin_in(&self, folder: &Path) -> bool {
        self.trees.contains(folder) || self.files.contains_key(&folder.join(ENTRY_MODULE))
    }

    /// Forgets all that lies outside the home. Paths inside it are relative.
    pub fn keep_inside_home(&mut self) {
        self.documents.retain(|path, _| path.is_relative());
        self.files.retain(|path, _| path.is_relative());
        self.aside.retain(|aside| aside.from.is_relative());
        self.created.retain(|path| path.is_relative());
        self.folders.retain(|path| path.is_relative());
    }
}

/// A whole file that we placed, and what it replaced.
#[derive(Clone, PartialEq, Serialize, Deserialize)]
pub struct FileRecord {
    pub placed: Placed,
    /// What was there before us.
    pub prior: Option<Placed>,
}

/// Something of someone else's that we moved out of the way.
#[derive(Clone, PartialEq, Serialize, Deserialize)]
pub struct MovedAside {
    /// It returns when this plugin goes, or with none when our file at `from` does.
    pub package: Option<PackageName>,
    pub from: PathBuf,
    pub to: PathBuf,
}
