//! The part of a tree's change that had to wait, since a process had the plugin loaded.

use std::path::{Path, PathBuf};

use anyhow::Result;

use super::decide::Found;
use super::inspect::look;
use super::record::Record;
use super::{OWN_FOLDER, REMOVED_MARK, Users, WAITING};
use crate::hermes::folder_layout::telltale_files;
use crate::model::Sha256;
use crate::os::{Stamp, files, moving};

/// The plugins' folders in this home that have such a part.
pub fn unfinished(home: &Path) -> Vec<PathBuf> {
    let patterns = ["plugins/*", "plugins/*/*"].map(|it| home.join(it).join(OWN_FOLDER));
    let own_folders = patterns.iter().flat_map(|pattern| files::expand(pattern));
    let mut folders: Vec<PathBuf> = own_folders
        .filter_map(|it| Some(it.parent()?.to_owned()))
        .collect();
    folders.retain(|it| {
        !it.is_symlink() && (it.join(REMOVED_MARK).exists() || it.join(WAITING).exists())
    });
    folders
}

/// Replaces the files that have been closed since. The data of a plugin that is gone moves to
/// `leftovers`, once nothing has it loaded.
pub fn finish(folder: &Path, leftovers: &Path, users: &Users) -> Result<()> {
    if folder.join(WAITING).exists() {
        replace_closed_files(folder, users)?;
    }
    if !folder.join(REMOVED_MARK).exists() {
        return Ok(());
    }
    if telltale_files().any(|name| folder.join(name).exists()) {
        // Another copy of the plugin has come there, and goes on with the data.
        remove_own_folder(folder, leftovers)
    } else if users.is_loaded {
        Ok(())
    } else {
        move_data_out(folder, leftovers)
    }
}

/// Brings the user's own `copy` back to a folder that still has the plugin's data. That data is the
/// newer, so a file of the copy with the same name goes to `replaced`.
pub fn hand_back(copy: &Path, folder: &Path, leftovers: &Path, replaced: &Path) -> Result<()> {
    if !folder.join(REMOVED_MARK).exists() {
        return Ok(());
    }
    if !moving::is_folder(copy) {
        return move_data_out(folder, leftovers);
    }
    let put_aside = |older: &Path| {
        files::create_private_dir(replaced)?;
        let name = older.strip_prefix(copy).unwrap_or(older);
        moving::move_keeping_both(older, &replaced.join(name))
    };
    // An older log must not come to lie beside a newer database.
    let mut logs = files::below(copy)?;
    logs.retain(|it| moving::is_companion(it));
    for log in logs {
        let place = folder.join(log.strip_prefix(copy)?);
        if moving::is_companion(&place) && !moving::exists(&place) {
            put_aside(&log)?;
        }
    }
    moving::merge(copy, folder, &|older, newer| {
        let is_same = older.is_file() && Sha256::of_file(older).ok() == Sha256::of_file(newer).ok();
        if is_same {
            files::remove(older)
        } else {
            put_aside(older)
        }
    })?;
    moving::remove_empty(copy, &copy.with_file_name("").with_file_name(""));
    remove_own_folder(folder, leftovers)
}

fn replace_closed_files(folder: &Path, users: &Users) -> Result<()> {
    let mut record = Record::read(folder)?;
    // A change that was cut short lists files that are not waiting. Its undo deals with them.
    if record.tree.is_none() && !folder.join(REMOVED_MARK).exists() {
        return Ok(());
    }
    for name in Vec::from_iter(record.incoming.keys().cloned()) {
        let path = folder.join(&name);
        let new = folder.join(WAITING).join(&name);
        match look(&path, &name, &record, users)? {
            Found::InUse(_) => continue,
            Found::Theirs => {}
            Found::Nothing | Found::Ours(_) => {
                moving::companions(&path)
                    .iter()
                    .try_for_each(|it| files::remove(it))?;
                if let Some(placed) = record.files.get_mut(&name) {
                    files::if_present(files::rename(new, &path))?;
                    placed.stamp = Stamp::of(&path);
                } else {
                    files::remove(&path)?;
                    moving::remove_empty(&path.with_file_name(""), folder);
                }
            }
        }
        record.incoming.remove(&name);
    }
    record.write(folder)?;
    if record.incoming.is_empty() {
        files::remove_folder(&folder.join(WAITING))?;
    }
    Ok(())
}

fn move_data_out(folder: &Path, leftovers: &Path) -> Result<()> {
    for child in data_in(folder)? {
        files::create_private_dir(leftovers)?;
        moving::move_keeping_both(&child, &leftovers.join(child.strip_prefix(folder)?))?;
    }
    files::remove_folder(folder)?;
    // A part of a wheel lies in its loader's folder, which could not be removed before.
    if !folder.with_file_name("").ends_with("plugins") {
        let _ = std::fs::remove_dir(folder.with_file_name(""));
    }
    Ok(())
}

fn remove_own_folder(folder: &Path, leftovers: &Path) -> Result<()> {
    let edits = Path::new(OWN_FOLDER).join("edits");
    if folder.join(&edits).exists() {
        files::create_private_dir(leftovers)?;
        moving::move_keeping_both(&folder.join(&edits), &leftovers.join(&edits))?;
    }
    Ok(files::remove_folder(&folder.join(OWN_FOLDER))?)
}

/// What others have written into a folder whose own files are gone, empty folders included.
pub(super) fn data_in(folder: &Path) -> Result<Vec<PathBuf>> {
    let mut found = files::list(folder)?;
    found.retain(|it| !it.ends_with(OWN_FOLDER) && !it.ends_with("__pycache__"));
    let own = ["edits", "original"].map(|name| folder.join(OWN_FOLDER).join(name));
    for path in own {
        if files::below(&path)?
            .iter()
            .any(|it| !files::is_bytecode(it))
        {
            found.push(path);
        }
    }
    Ok(found)
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_copy_that_returns_gets_the_newer_data_and_its_older_files_never_come_back() {
        let home = tempfile::tempdir().unwrap();
        let at = |name: &str| home.path().join(name);
        let before = [
            ("aside/notes/plugin.yaml", "copy"),
            ("aside/notes/data.db", "older"),
            ("aside/notes/data.db-wal", "older"),
            ("plugins/notes/data.db", "newer"),
            ("plugins/notes/.hermesctl/removed", ""),
        ];
        for (name, text) in before {
            std::fs::create_dir_all(at(name).with_file_name("")).unwrap();
            std::fs::write(at(name), text).unwrap();
        }
        hand_back(
            &at("aside/notes"),
            &at("plugins/notes"),
            &at("leftovers"),
            &at("replaced"),
        )
        .unwrap();
        let mut found = files::below(home.path()).unwrap();
        found.sort();
        let after = [
            "plugins/notes/data.db",
            "plugins/notes/plugin.yaml",
            "replaced/data.db",
            "replaced/data.db-wal",
        ];
        assert_eq!(found, after.map(at));
        assert_eq!(std::fs::read_to_string(at(after[0])).unwrap(), "newer");
    }
}
