//! The closed set of changes that an apply makes. A step holds both sides, so it is its own undo
//! record, and doing or undoing it twice is harmless.

use std::path::{Path, PathBuf};

use anyhow::Result;
use serde::{Deserialize, Serialize};
use serde_json::Value;

use super::archives::FilesChange;
use super::bookkeeping::{Choices, Holds};
use super::commands::Run;
use super::jobs::JobChange;
use super::trees::TreeChange;
use crate::edit::{Document, Format, text};
use crate::hermes::cron::JOBS_FILE;
use crate::model::Service;
use crate::os::files;
use crate::state::Placed;

/// Paths in the home are relative to it.
#[derive(Clone, Serialize, Deserialize)]
#[serde(tag = "step", rename_all = "kebab-case")]
pub enum Step {
    Edit(Edit),
    /// Puts one of our files in place, or removes it.
    Place {
        path: PathBuf,
        before: Option<Placed>,
        after: Option<Placed>,
    },
    Tree(TreeChange),
    Files(FilesChange),
    Jobs {
        changes: Vec<JobChange>,
    },
    /// Creates a folder, or removes it if it is empty.
    Folder {
        path: PathBuf,
        exists: bool,
    },
    /// Renames a file or a folder, to or from the folder where other copies of a plugin are kept.
    Move {
        from: PathBuf,
        to: PathBuf,
    },
    /// Remembers what the command has chosen.
    Choices(Box<Choices>),
    /// Holds the parts that a revert takes back.
    Holds {
        before: Holds,
        after: Holds,
    },
    /// Keeps another service from starting the gateway.
    Disown {
        service: Service,
    },
    Run(Run),
}

/// A change to a text file. With a `format`, others' changes to the file are merged.
#[derive(Clone, Serialize, Deserialize)]
pub struct Edit {
    pub path: PathBuf,
    pub format: Option<Format>,
    pub before: Snapshot,
    pub after: Snapshot,
}

/// A text file at one moment.
#[derive(Clone, Default, PartialEq, Serialize, Deserialize)]
pub struct Snapshot {
    /// `None` for no file.
    pub text: Option<String>,
    pub mode: Option<u32>,
}

impl Snapshot {
    pub fn read(path: &Path) -> Result<Self> {
        Ok(Self {
            text: text::read_own(path)?,
            mode: files::mode_at(path),
        })
    }
}

impl Edit {
    /// The last edit of this file among `steps`.
    pub fn of(steps: &[Step], path: impl AsRef<Path>) -> Option<&Self> {
        steps.iter().rev().find_map(|step| match step {
            Step::Edit(edit) if edit.path == path.as_ref() => Some(edit),
            _ => None,
        })
    }

    pub fn changes_text(&self) -> bool {
        self.before.text != self.after.text
    }

    /// The file's tree before and after.
    pub fn trees(&self) -> [Value; 2] {
        let format = self.format.unwrap_or(Format::Text);
        Document::trees_to_compare(format, [&self.before.text, &self.after.text])
    }
}

impl Step {
    /// Replaces the text of a file, if it differs. A new file gets `mode`.
    pub fn replace(
        path: PathBuf,
        before: &Snapshot,
        text: Option<String>,
        mode: u32,
    ) -> Option<Self> {
        let after = Snapshot {
            mode: text.as_ref().and(before.mode.or(Some(mode))),
            text,
        };
        (after.text != before.text).then(|| {
            Self::Edit(Edit {
                path,
                format: None,
                before: before.clone(),
                after,
            })
        })
    }

    /// The path that it changes.
    pub fn path(&self) -> Option<&Path> {
        match self {
            Self::Edit(Edit { path, .. })
            | Self::Place { path, .. }
            | Self::Tree(TreeChange { path, .. })
            | Self::Files(FilesChange { path, .. })
            | Self::Folder { path, .. }
            | Self::Move { from: path, .. } => Some(path),
            Self::Jobs { .. } => Some(Path::new(JOBS_FILE)),
            Self::Run(_) | Self::Disown { .. } | Self::Choices(_) | Self::Holds { .. } => None,
        }
    }
}

pub fn is_in_aside_folder(path: &Path) -> bool {
    path.parent()
        .is_some_and(|aside_folder| files::name_of(aside_folder).ends_with("aside"))
}
