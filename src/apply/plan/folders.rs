//! Plans the folders that our files need.

use std::path::{Path, PathBuf};

use super::planner::Planner;
use crate::apply::journal::Step;
use crate::state::Ledger;

/// The steps that make the folders that `writing` needs, and those that remove ours once nothing
/// needs them.
pub fn folder_steps<'s>(
    planner: &Planner,
    ledger: &mut Ledger,
    writing: impl Iterator<Item = &'s Path> + Clone,
) -> (Vec<Step>, Vec<Step>) {
    let is_needed = |folder: &&PathBuf| {
        ledger
            .files
            .keys()
            .chain(ledger.documents.keys())
            .chain(&ledger.trees)
            .any(|path| path.starts_with(folder))
    };
    let missing = planner
        .observed
        .found
        .missing_folders
        .iter()
        .filter(is_needed);
    let made: Vec<&PathBuf> = missing
        .filter(|folder| writing.clone().any(|path| path.starts_with(folder)))
        .collect();
    let (kept, spare): (Vec<_>, Vec<_>) = planner
        .observed
        .found
        .ledger
        .folders
        .iter()
        .partition(is_needed);
    let step = |exists| {
        move |path: &&PathBuf| Step::Folder {
            path: path.to_path_buf(),
            exists,
        }
    };
    ledger.folders = kept
        .iter()
        .chain(&made)
        .map(|path| path.to_path_buf())
        .collect();
    (
        made.iter().map(step(true)).collect(),
        spare.iter().rev().map(step(false)).collect(),
    )
}
