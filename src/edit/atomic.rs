//! Replacing a file so that a reader, or a power cut, finds the old content or the new and nothing
//! between.

use std::io::{self, Seek, SeekFrom, Write};
use std::path::{Path, PathBuf};

use anyhow::{Context as _, Result, bail};

use crate::model::problem;
use crate::os::{fail, files, if_present, user_id};

const TEMPORARY_PREFIX: &str = ".hermesctl-tmp-";

/// Writes through symlinks and keeps the owner. The content is on the disk when this returns.
pub fn write(path: &Path, bytes: &[u8], mode: u32) -> Result<()> {
    write_if(path, bytes, mode, || true).map(drop)
}

/// Asks `still_holds` after the slow part, at the last moment before the file is replaced. False if
/// it says no.
pub fn write_if(
    path: &Path,
    bytes: &[u8],
    mode: u32,
    still_holds: impl FnOnce() -> bool,
) -> Result<bool> {
    replace(path, bytes, mode, true, still_holds)
}

/// For a file of our own, whose folder is made if need be.
pub fn write_private_if_different(path: &Path, text: &str) -> Result<()> {
    if std::fs::read(path).is_ok_and(|found| found == text.as_bytes()) {
        return Ok(());
    }
    files::create_private_dir(&path.with_file_name(""))?;
    write(path, text.as_bytes(), files::PRIVATE)
}

/// Like `write`, without waiting for the disk, for files that mean nothing after a reboot or can be made
/// again.
pub fn write_unsynced(path: &Path, bytes: &[u8], mode: u32) -> Result<()> {
    replace(path, bytes, mode, false, || true).map(drop)
}

fn replace(
    path: &Path,
    bytes: &[u8],
    mode: u32,
    sync: bool,
    still_holds: impl FnOnce() -> bool,
) -> Result<bool> {
    let target = real_path(path)?;
    let folder = target.parent().unwrap_or(Path::new("."));
    let prepare = || -> io::Result<tempfile::NamedTempFile> {
        let file = tempfile::Builder::new()
            .prefix(TEMPORARY_PREFIX)
            .tempfile_in(folder)?;
        if let Some(old) = if_present(target.metadata())? {
            files::copy_owner(&old, file.as_file())?;
        }
        files::set_mode(file.as_file(), mode)?;
        file.as_file().write_all(bytes)?;
        if sync {
            file.as_file().sync_all()?;
            fail::point("before rename", path);
        }
        Ok(file)
    };
    let attempt = || -> io::Result<bool> {
        let prepared = prepare();
        if !still_holds() {
            return Ok(false);
        }
        match prepared.and_then(|file| persist(file, &target)) {
            Err(error) if forbids_replacing(&error) && target.is_file() => {
                overwrite(&target, bytes, mode)?
            }
            other => other?,
        }
        if sync {
            files::sync_dir(folder)?;
            fail::point("after rename", path);
        }
        Ok(true)
    };
    attempt().with_context(|| format!("cannot write {}", path.display()))
}

/// The file is mounted on its own, or it or its folder is another user's. It may still be writable.
fn forbids_replacing(error: &io::Error) -> bool {
    use io::ErrorKind::{PermissionDenied, ReadOnlyFilesystem, ResourceBusy};
    cfg!(unix)
        && matches!(
            error.kind(),
            ResourceBusy | PermissionDenied | ReadOnlyFilesystem
        )
}

/// The file is never empty on the way, and a full disk stops it before any old byte is lost.
fn overwrite(path: &Path, bytes: &[u8], mode: u32) -> io::Result<()> {
    let mut file = fs_err::File::options().write(true).open(path)?;
    // Only its owner may, and some mounts have no modes.
    let _ = files::set_mode(file.file(), mode);
    let old_length = file.seek(SeekFrom::End(0))?;
    let growth = bytes.len().saturating_sub(old_length as usize);
    file.write_all(&b"\n".repeat(growth))
        .inspect_err(|_| drop(file.set_len(old_length)))?;
    file.rewind()?;
    file.write_all(bytes)?;
    file.set_len(bytes.len() as u64)?;
    file.sync_all()
}

/// Gives a temporary file its lasting name.
pub fn persist(file: tempfile::NamedTempFile, path: &Path) -> io::Result<()> {
    let temporary = file.into_temp_path().keep()?;
    files::rename(&temporary, path).inspect_err(|_| drop(files::remove(&temporary)))
}

/// Where the symlinks at `path` lead, even if nothing is there yet.
pub fn real_path(path: &Path) -> Result<PathBuf> {
    let mut real = path.to_owned();
    for _ in 0..40 {
        match std::fs::read_link(&real) {
            Ok(target) => real = real.parent().unwrap_or(Path::new("")).join(target),
            Err(_) => return Ok(real),
        }
    }
    bail!("the symlinks at {} form a loop", path.display())
}

/// Refuses a file that is marked read-only, though a rename, or root, could replace it anyway.
pub fn ensure_writable(path: &Path) -> Result<()> {
    let real = real_path(path)?;
    if real
        .metadata()
        .is_ok_and(|found| found.permissions().readonly() || !files::can_write(&real))
    {
        return Err(read_only(path, &real));
    }
    // A file in another user's folder is written in place.
    let is_in_anothers = real.is_file() && !real.parent().is_some_and(is_marked_read_only);
    if is_in_anothers {
        return Ok(());
    }
    ensure_folder_writable(&real)
}

/// False of another user's file, unless we are root.
pub fn can_set_mode(path: &Path) -> bool {
    let user = user_id();
    user == 0 || files::owner_of(path).is_none_or(|owner| owner == user)
}

fn is_marked_read_only(folder: &Path) -> bool {
    cfg!(unix)
        && folder
            .metadata()
            .is_ok_and(|found| found.permissions().readonly())
}

/// Refuses a path at which nothing can be created, renamed or removed.
pub fn ensure_folder_writable(path: &Path) -> Result<()> {
    let folder = path.ancestors().skip(1).find(|folder| folder.exists());
    folder
        .filter(|folder| is_marked_read_only(folder) || !files::can_write(folder))
        .map_or(Ok(()), |folder| Err(read_only(path, folder)))
}

fn read_only(path: &Path, blocked: &Path) -> anyhow::Error {
    let what = format!(
        "cannot change {}: {} is read-only",
        path.display(),
        blocked.display()
    );
    problem(
        what,
        "make it writable, or run hermesctl as the user who owns it",
    )
}

/// Removes what a killed write left in `folder`.
pub fn remove_leftovers(folder: &Path) {
    for path in files::children(folder)
        .iter()
        .filter(|path| files::name_of(path).starts_with(TEMPORARY_PREFIX))
    {
        let _ = std::fs::remove_file(path);
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::os::Stamp;

    #[test]
    fn a_file_is_replaced_whole_and_a_read_only_one_is_refused() {
        let folder = tempfile::tempdir().unwrap();
        let path = folder.path().join("config é.yaml");
        write(&path, b"old", files::PRIVATE).unwrap();
        let before = Stamp::of(&path);
        write(&path, b"newer", files::PRIVATE).unwrap();
        assert!(Stamp::of(&path) != before && std::fs::read(&path).unwrap() == b"newer");
        assert_eq!(files::children(folder.path()), std::slice::from_ref(&path));

        ensure_writable(&path).unwrap();
        let mut permissions = path.metadata().unwrap().permissions();
        permissions.set_readonly(true);
        std::fs::set_permissions(&path, permissions).unwrap();
        assert!(
            ensure_writable(&path)
                .unwrap_err()
                .to_string()
                .contains("read-only")
        );
    }
}
