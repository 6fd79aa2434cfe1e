//! Whether a folder holds its tree.

use std::fs::Metadata;
use std::path::Path;

use anyhow::Result;

use super::decide::Found;
use super::record::{PlacedFile, Record};
use super::{REMOVED_MARK, STARTER_MARK, Tree, Users};
use crate::hermes::GENERATED;
use crate::hermes::folder_layout::{is_code, telltale_files};
use crate::model::Sha256;
use crate::os::{Stamp, files, moving};
use crate::package::Flaw;

/// What lies where a tree is or is wanted.
#[derive(Clone, PartialEq)]
pub enum FoundTree {
    /// No plugin but a loader of ours, though there may be files that one has left.
    Nothing,
    /// A plugin that someone else put there.
    Foreign,
    /// Ours, with all that is wanted there.
    Whole,
    /// Ours, with files missing or of another version.
    Different,
    /// With the error.
    Unreadable(String),
}

impl FoundTree {
    /// `inner` is the subfolder that has the plugin's manifest.
    pub fn at(folder: &Path, wanted: Option<&Tree>, inner: &str) -> Self {
        if is_tree(folder) {
            return match wanted.map(|tree| flaw(folder, "", tree)) {
                Some(None) => Self::Whole,
                Some(Some(Flaw::Unreadable(why))) => Self::Unreadable(why),
                _ => Self::Different,
            };
        }
        let is_foreign = |name| {
            let paths = [folder.join(name), folder.join(inner).join(name)];
            let is_ours = |path| begins_with(path, GENERATED) || begins_with(path, STARTER_MARK);
            paths.iter().any(|path| path.exists() && !is_ours(path))
        };
        let has_plugin_below = || {
            let manifests = files::expand(&folder.join("*").join("plugin.yaml"));
            !manifests.is_empty() || folder.join(".git").exists()
        };
        if folder.is_symlink()
            || folder.is_file()
            || telltale_files().any(is_foreign)
            || has_plugin_below()
        {
            Self::Foreign
        } else {
            Self::Nothing
        }
    }

    pub fn is_ours(&self) -> bool {
        matches!(self, Self::Whole | Self::Different)
    }
}

/// A link to a tree is none: the tree is another home's.
pub fn is_tree(folder: &Path) -> bool {
    !folder.is_symlink()
        && !files::is_missing(&Record::path(folder))
        && !folder.join(REMOVED_MARK).exists()
}

/// The first thing that the folder lacks. A file that someone has changed is no flaw.
pub fn flaw(folder: &Path, shown: &str, tree: &Tree) -> Option<Flaw> {
    let record = match Record::read(folder) {
        Ok(record) if record.tree == Some(tree.fingerprint()) => record,
        Ok(_) => return Some(Flaw::Damaged(format!("{shown} does not hold its files"))),
        Err(error) => return Some(Flaw::Unreadable(format!("{error:#}"))),
    };
    record.files.iter().find_map(|(name, placed)| {
        let path = folder.join(name);
        let starter = tree.stand_ins.get(name);
        let is_starter = starter.is_some_and(|text| text.starts_with(STARTER_MARK));
        let is_sound = |found: &Metadata| {
            // A backup brings a program back without its mode.
            let has_its_mode = files::is_executable(found) || !placed.is_executable;
            let is_emptied = found.len() == 0 && placed.sha256 != Sha256::of("") && is_code(name);
            let still_starts = || !is_starter || begins_with(&path, STARTER_MARK);
            Ok(is_untouched(placed, found) || (has_its_mode && !is_emptied && still_starts()))
        };
        Flaw::of(&path, &format!("{shown}/{name}"), is_sound)
    })
}

/// The files of code that differ from the locked ones.
pub fn edited_code(folder: &Path) -> Vec<String> {
    let is_edited = |(name, placed): &(String, PlacedFile)| {
        let path = folder.join(name);
        is_code(name)
            && path.metadata().is_ok_and(|it| !is_untouched(placed, &it))
            && Sha256::of_file(&path).is_ok_and(|found| found != placed.sha256)
    };
    let files = Record::read(folder).into_iter().flat_map(|it| it.files);
    files.filter(is_edited).map(|(name, _)| name).collect()
}

/// What lies at `path`, which is `name` in its tree.
pub(super) fn look(path: &Path, name: &str, record: &Record, users: &Users) -> Result<Found> {
    let Some(found) = files::if_present(fs_err::symlink_metadata(path))? else {
        return Ok(Found::Nothing);
    };
    if !found.is_file() {
        return Ok(Found::Theirs);
    }
    let content = Sha256::of_file(path)?;
    // Code with nothing in it is what a failed disk leaves.
    let is_ours = record.is_ours(name, content) || (found.len() == 0 && is_code(name));
    Ok(if !is_ours || moving::has_logged_changes(path) {
        Found::Theirs
    } else if !is_code(name) && users.have_open(path) {
        Found::InUse(content)
    } else {
        Found::Ours(content)
    })
}

fn is_untouched(placed: &PlacedFile, found: &Metadata) -> bool {
    placed.stamp == Some(Stamp::from(found))
}

/// A shebang may come first.
pub(super) fn begins_with(path: &Path, mark: &str) -> bool {
    let has_mark = |bytes: Vec<u8>| bytes[shebang(&bytes).len()..].starts_with(mark.as_bytes());
    std::fs::read(path).is_ok_and(has_mark)
}

/// The line that makes a file a program, or nothing.
pub(super) fn shebang(bytes: &[u8]) -> &[u8] {
    let first = bytes.split_inclusive(|byte| *byte == b'\n').next();
    let is_shebang = |line: &&[u8]| line.starts_with(b"#!") && line.ends_with(b"\n");
    first.filter(is_shebang).unwrap_or_default()
}
