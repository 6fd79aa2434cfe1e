//! Moves files and folders without losing one, and with their modes and their empty folders.

use std::io;
use std::path::{Path, PathBuf};

use super::files;

/// SQLite keeps part of a database in files with these endings, beside it.
const LOG_ENDINGS: [&str; 2] = ["-wal", "-journal"];
const INDEX_ENDING: &str = "-shm";

/// Moves `from` to `to`. Two folders are merged, and `on_clash` gets each other pair of the same name.
pub fn merge(
    from: &Path,
    to: &Path,
    on_clash: &dyn Fn(&Path, &Path) -> io::Result<()>,
) -> io::Result<()> {
    if !exists(from) {
        return Ok(());
    }
    if !exists(to) {
        fs_err::create_dir_all(to.with_file_name(""))?;
        return files::rename(from, to);
    }
    if !is_folder(from) || !is_folder(to) {
        return on_clash(from, to);
    }
    for child in files::list(from)? {
        merge(
            &child,
            &to.join(child.file_name().unwrap_or_default()),
            on_clash,
        )?;
    }
    copy_mode(from, to)?;
    // What `on_clash` has left keeps the folder.
    let _ = std::fs::remove_dir(from);
    Ok(())
}

/// What is at `to` already stays beside it, with a number added to its name.
pub fn move_keeping_both(from: &Path, to: &Path) -> io::Result<()> {
    merge(from, to, &|from, to| {
        let mut names = (1..).map(|number: u32| to.with_added_extension(number.to_string()));
        let free = names.find(|name| !exists(name));
        files::rename(to, free.expect("a folder has fewer files"))?;
        files::rename(from, to)
    })
}

/// True of a link that leads nowhere too.
pub fn exists(path: &Path) -> bool {
    path.symlink_metadata().is_ok()
}

/// False of a link to one.
pub fn is_folder(path: &Path) -> bool {
    path.symlink_metadata().is_ok_and(|found| found.is_dir())
}

pub fn copy_mode(from: &Path, to: &Path) -> io::Result<()> {
    let mode = fs_err::metadata(from)?.permissions();
    if fs_err::metadata(to)?.permissions() == mode {
        return Ok(());
    }
    match fs_err::set_permissions(to, mode) {
        // Only its owner may change it.
        Err(error) if error.kind() == io::ErrorKind::PermissionDenied => Ok(()),
        other => other,
    }
}

/// Removes `folder` and each one above it for as long as they are empty, up to `top`, which stays.
pub fn remove_empty(folder: &Path, top: &Path) {
    for folder in folder.ancestors().take_while(|it| *it != top) {
        let _ = std::fs::remove_dir(folder);
    }
}

/// The files that belong with this one, if it is a database.
pub fn companions(path: &Path) -> Vec<PathBuf> {
    let all = LOG_ENDINGS.into_iter().chain([INDEX_ENDING]);
    all.map(|ending| with_ending(path, ending))
        .filter(|it| exists(it))
        .collect()
}

/// Whether it belongs with a database beside it.
pub fn is_companion(path: &Path) -> bool {
    let name = files::name_of(path);
    let mut endings = LOG_ENDINGS.into_iter().chain([INDEX_ENDING]);
    let database = endings.find_map(|ending| name.strip_suffix(ending));
    let found = database.and_then(|name| path.with_file_name(name).symlink_metadata().ok());
    found.is_some_and(|it| it.is_file())
}

/// Whether the file is a database with changes that are only in its log so far.
pub fn has_logged_changes(path: &Path) -> bool {
    let has_content = |ending| {
        with_ending(path, ending)
            .metadata()
            .is_ok_and(|it| it.len() > 0)
    };
    LOG_ENDINGS.into_iter().any(has_content)
}

fn with_ending(path: &Path, ending: &str) -> PathBuf {
    let mut name = path.as_os_str().to_owned();
    name.push(ending);
    name.into()
}
