//! The closed set of changes that an apply makes. A step holds both sides, so it is its own undo record, and
//! doing or undoing it twice is harmless.

use std::path::{Path, PathBuf};

use anyhow::{Context, Result};
use serde::{Deserialize, Serialize};

use crate::edit::{Document, Format, atomic, carry, text};
use crate::model::problem;
use crate::os::files;
use crate::state::Placed;

/// Paths in the home are relative to it.
#[derive(Clone, Serialize, Deserialize)]
#[serde(tag = "step", rename_all = "kebab-case")]
pub enum Step {
    /// Changes a text file. With a `format`, others' changes to the file are merged.
    Edit { path: PathBuf, format: Option<Format>, before: Snapshot, after: Snapshot },
    /// Puts one of our files in place, or removes it.
    Place { path: PathBuf, before: Option<Placed>, after: Option<Placed> },
    /// Creates a folder, or removes it if it is empty.
    Folder { path: PathBuf, exists: bool },
}

#[derive(Clone, Default, PartialEq, Serialize, Deserialize)]
pub struct Snapshot {
    /// `None` for no file.
    pub text: Option<String>,
    pub mode: Option<u32>,
}

impl Snapshot {
    pub fn read(path: &Path) -> Result<Self> {
        Ok(Self { text: text::read(path)?, mode: path.metadata().ok().as_ref().and_then(files::mode_of) })
    }

    fn write(&self, path: &Path) -> Result<()> {
        match &self.text {
            Some(text) => atomic::write(path, text.as_bytes(), self.mode.unwrap_or(files::PRIVATE)),
            None => Ok(files::remove(&atomic::real_path(path)?)?),
        }
    }
}

impl Step {
    /// Replaces the text of a file, if it differs. A new file gets `mode`.
    pub fn replace(path: PathBuf, before: &Snapshot, text: Option<String>, mode: u32) -> Option<Self> {
        let after = Snapshot { mode: text.as_ref().and(before.mode.or(Some(mode))), text };
        (after.text != before.text).then(|| Self::Edit { path, format: None, before: before.clone(), after })
    }

    pub fn path(&self) -> &Path {
        let (Self::Edit { path, .. } | Self::Place { path, .. } | Self::Folder { path, .. }) = self;
        path
    }

    pub fn run(&self, home: &Path) -> Result<()> {
        let path = home.join(self.path());
        match self {
            Self::Edit { format, before, after, .. } => match edit(&path, *format, before, after)? {
                true => Ok(()),
                false => Err(problem(
                    format!("{} changed while hermesctl was at work", path.display()),
                    "run the command again",
                )),
            },
            Self::Place { after, .. } => place(&path, after.as_ref()),
            Self::Folder { exists, .. } => folder(&path, *exists),
        }
    }

    /// A plain file that someone has changed since is theirs now, and stays.
    pub fn undo(&self, home: &Path) -> Result<()> {
        let path = home.join(self.path());
        match self {
            Self::Edit { format, before, after, .. } => edit(&path, *format, after, before).map(drop),
            Self::Place { before, .. } => place(&path, before.as_ref()),
            Self::Folder { exists, .. } => folder(&path, !exists),
        }
    }
}

/// Takes the file from `from` to `to`: byte for byte if nobody else has touched it, and otherwise key by key.
/// False if it was touched and has no keys to go by.
fn edit(path: &Path, format: Option<Format>, from: &Snapshot, to: &Snapshot) -> Result<bool> {
    let now = Snapshot::read(path)?;
    let text = match format {
        _ if now.text == from.text || now.text == to.text => to.text.clone(),
        None => return Ok(false),
        Some(format) => {
            let current = Document::read(path, format)?;
            let [from, to] = [from, to].map(|snapshot| Document::parse(format, snapshot.text.clone()));
            let (from, to) = (from?, to?);
            let merged = current.rewritten(&carry(&from.tree, &to.tree, &current.tree), &to);
            merged.with_context(|| format!("cannot edit {}", path.display()))?.text
        }
    };
    let mode = if now.mode == from.mode { to.mode.or(now.mode) } else { now.mode.or(to.mode) };
    let wanted = Snapshot { mode: text.as_ref().and(mode), text };
    if wanted != now {
        wanted.write(path)?;
    }
    Ok(true)
}

fn place(path: &Path, content: Option<&Placed>) -> Result<()> {
    match content {
        Some(Placed::Text(text)) => {
            fs_err::create_dir_all(path.parent().unwrap_or(path))?;
            atomic::write(path, text.as_bytes(), files::READABLE)
        }
        None => Ok(files::remove(path)?),
    }
}

fn folder(path: &Path, exists: bool) -> Result<()> {
    if exists {
        return Ok(fs_err::create_dir_all(path)?);
    }
    // Python leaves its bytecode beside our loaders, and a killed write its temporary file.
    let _ = std::fs::remove_dir_all(path.join("__pycache__"));
    atomic::remove_leftovers(path);
    let _ = std::fs::remove_dir(path);
    Ok(())
}
