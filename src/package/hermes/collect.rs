//! Deletes the pinned versions of Hermes that nothing needs any more.

use std::collections::BTreeSet;
use std::path::{Path, PathBuf};

use anyhow::Result;

use super::python::downloaded_pythons;
use crate::hermes::pinned::{MARKER, take_back_environments};
use crate::hermes::{Home, Pinned};
use crate::os::{Environment, FileLock, ProcessId, files};

/// Keeps the folders in `needed`, those that a process runs from, and any that is being built.
pub fn collect_hermes(env: &Environment, home: &Home, needed: &BTreeSet<PathBuf>) -> Result<()> {
    let all = Pinned::folder_for_all(env, home);
    for folder in files::list(&all)? {
        if !folder.is_dir() || needed.contains(&folder) || is_running(&folder) {
            continue;
        }
        let lock_path = folder.with_added_extension("lock");
        let Some(_lock) = FileLock::try_take(&lock_path)? else {
            continue;
        };
        // The marker goes first, so that a kill leaves nothing that looks whole.
        files::remove(&folder.join(MARKER))?;
        take_back_environments(&folder, home)?;
        files::remove_folder(&folder)?;
        files::remove(&lock_path)?;
    }
    if needed.is_empty() && all.is_dir() && !files::list(&all)?.iter().any(|it| it.is_dir()) {
        files::remove_folder(&all)?;
        // This fails, rightly, while another root has a pinned Hermes.
        if std::fs::remove_dir(all.with_file_name("")).is_ok() {
            files::remove_folder(&downloaded_pythons(env))?;
            let _ = std::fs::remove_dir(env.data_dir());
        }
    }
    Ok(())
}

fn is_running(folder: &Path) -> bool {
    let runs_from_it = |process: &ProcessId| {
        let words = process.command_line();
        words
            .iter()
            .take(2)
            .any(|word| Path::new(word).starts_with(folder))
    };
    ProcessId::all().iter().any(runs_from_it)
}
