//! Modes, owners and links, where the system has them.

use std::fs::{File, Metadata};
use std::io;
use std::path::{Path, PathBuf};
use std::time::{Duration, Instant};

pub const PRIVATE: u32 = 0o600;
pub const READABLE: u32 = 0o644;
pub const EXECUTABLE: u32 = 0o755;
const DISCARDED: &str = ".hermesctl-old-";
const HOLD_LIMIT: Duration = Duration::from_secs(5);

/// Turns "not found" into `None`.
pub fn if_present<T>(result: io::Result<T>) -> io::Result<Option<T>> {
    match result {
        Err(error)
            if matches!(
                error.kind(),
                io::ErrorKind::NotFound | io::ErrorKind::NotADirectory
            ) =>
        {
            Ok(None)
        }
        other => other.map(Some),
    }
}

/// Whether nothing is there for certain. A path that cannot be examined is not missing.
pub fn is_missing(path: &Path) -> bool {
    matches!(if_present(path.metadata()), Ok(None))
}

/// Whether the two lead to one file or folder, by links or by mounts.
pub fn is_same_file(first: &Path, second: &Path) -> bool {
    #[cfg(unix)]
    let identity = |path: &Path| {
        use std::os::unix::fs::MetadataExt;
        path.metadata().ok().map(|it| (it.dev(), it.ino()))
    };
    #[cfg(windows)]
    let identity = |path: &Path| path.canonicalize().ok();
    identity(first).is_some_and(|it| Some(it) == identity(second))
}

/// Removes a file or a link, if there is one.
pub fn remove(path: &Path) -> io::Result<()> {
    if_present(fs_err::remove_file(path)).map(drop)
}

/// On Windows, a virus scanner or a reader that has the file open blocks this for a moment.
pub fn rename(from: impl AsRef<Path>, to: impl AsRef<Path>) -> io::Result<()> {
    let moved = match while_held(|| std::fs::rename(&from, &to)) {
        Err(error) if error.kind() == io::ErrorKind::CrossesDevices => {
            super::across_mounts::move_by_copying(from.as_ref(), to.as_ref())
        }
        other => other,
    };
    moved.map_err(|error| {
        let [from, to] = [from.as_ref(), to.as_ref()].map(Path::display);
        io::Error::new(error.kind(), format!("cannot move {from} to {to}: {error}"))
    })
}

/// Deletes a folder whole, or leaves nothing under its name. On Windows, a library that a process
/// has loaded cannot be deleted, so the folder is renamed first, and what stays is tried again at
/// the next call for one of its siblings.
pub fn remove_folder(path: &Path) -> io::Result<()> {
    if !cfg!(windows) {
        return if_present(fs_err::remove_dir_all(path)).map(drop);
    }
    let moved = if_present(rename(path, discarded_name(path)));
    remove_discarded(&path.with_file_name(""));
    moved.map(drop)
}

/// Frees the path of a program that may be running, which Windows lets be renamed but not replaced.
/// Gives its new path.
pub fn discard_program(path: &Path) -> io::Result<PathBuf> {
    remove_discarded(&path.with_file_name(""));
    let discarded = discarded_name(path);
    rename(path, &discarded).map(|()| discarded)
}

pub fn is_discarded(path: &Path) -> bool {
    name_of(path).starts_with(DISCARDED)
}

fn discarded_name(path: &Path) -> PathBuf {
    let time = jiff::Timestamp::now().as_nanosecond();
    path.with_file_name(format!("{DISCARDED}{time}"))
}

fn remove_discarded(folder: &Path) {
    for path in children(folder) {
        if is_discarded(&path) {
            let _ = std::fs::remove_file(&path).or_else(|_| std::fs::remove_dir_all(&path));
        }
    }
}

/// Repeats an action for as long as Windows says that another process may be in its way.
pub fn while_held(mut action: impl FnMut() -> io::Result<()>) -> io::Result<()> {
    const ACCESS_DENIED: i32 = 5;
    const SHARING_VIOLATION: i32 = 32;
    const FOLDER_NOT_EMPTY: i32 = 145;
    let start = Instant::now();
    loop {
        let result = action();
        let code = result.as_ref().err().and_then(io::Error::raw_os_error);
        let is_held = matches!(
            code,
            Some(ACCESS_DENIED | SHARING_VIOLATION | FOLDER_NOT_EMPTY)
        );
        if !(cfg!(windows) && is_held) || start.elapsed() > HOLD_LIMIT {
            return result;
        }
        std::thread::sleep(Duration::from_millis(20));
    }
}

/// The children whose names end in `.json`.
pub fn json_files(folder: &Path) -> impl Iterator<Item = PathBuf> + use<> {
    let children = children(folder).into_iter();
    children.filter(|path| path.extension() == Some("json".as_ref()))
}

/// The paths in a folder, sorted. A folder that cannot be read has none.
pub fn children(folder: &Path) -> Vec<PathBuf> {
    let mut paths: Vec<_> = std::fs::read_dir(folder)
        .into_iter()
        .flatten()
        .flatten()
        .map(|item| item.path())
        .collect();
    paths.sort();
    paths
}

/// The paths in a folder, sorted, for callers to whom a folder that cannot be read is not an empty
/// one.
pub fn list(folder: &Path) -> io::Result<Vec<PathBuf>> {
    let entries = if_present(fs_err::read_dir(folder))?.into_iter().flatten();
    let mut paths = entries
        .map(|entry| Ok(entry?.path()))
        .collect::<io::Result<Vec<_>>>()?;
    paths.sort();
    Ok(paths)
}

/// The existing paths that `pattern` stands for, where a whole part that is `*` stands for any
/// name.
pub fn expand(pattern: &Path) -> Vec<PathBuf> {
    let mut paths = vec![PathBuf::new()];
    for part in pattern {
        paths = if part == "*" {
            paths.iter().flat_map(|path| children(path)).collect()
        } else {
            paths.iter().map(|path| path.join(part)).collect()
        };
    }
    // A path that cannot be looked at may well exist.
    paths.into_iter().filter(|path| !is_missing(path)).collect()
}

/// All that is no folder, at any depth. Links are not followed.
pub fn below(folder: &Path) -> io::Result<Vec<PathBuf>> {
    if !folder.is_dir() {
        return Ok(Vec::new());
    }
    let mut found = Vec::new();
    for entry in walkdir::WalkDir::new(folder)
        .min_depth(1)
        .sort_by_file_name()
    {
        match entry.map_err(io::Error::from) {
            Ok(entry) if entry.file_type().is_dir() => {}
            entry => found.extend(if_present(entry)?.map(walkdir::DirEntry::into_path)),
        }
    }
    Ok(found)
}

pub fn is_bytecode(path: &Path) -> bool {
    path.iter().any(|part| part == "__pycache__")
}

pub fn name_of(path: &Path) -> String {
    path.file_name()
        .unwrap_or_default()
        .to_string_lossy()
        .into_owned()
}

/// Creates the folder and any missing parents, for this user alone.
pub fn create_private_dir(path: &Path) -> io::Result<()> {
    let builder = &mut std::fs::DirBuilder::new();
    #[cfg(unix)]
    std::os::unix::fs::DirBuilderExt::mode(builder, 0o700);
    let created = builder.recursive(true).create(path);
    created.map_err(|error| {
        io::Error::new(
            error.kind(),
            format!("cannot create {}: {error}", path.display()),
        )
    })
}

/// Takes away what other users may do with a file or a folder, if it is there.
pub fn make_private(path: &Path) -> io::Result<()> {
    let mode = if_present(fs_err::metadata(path))?
        .as_ref()
        .and_then(mode_of);
    match mode {
        Some(mode) if mode & 0o077 != 0 => set_mode(&File::open(path)?, mode & !0o077),
        _ => Ok(()),
    }
}

/// Whether a small file can be written in the folder now.
pub fn has_room(folder: &Path) -> bool {
    let written =
        tempfile::tempfile_in(folder).and_then(|mut file| io::Write::write_all(&mut file, b"room"));
    written.is_ok()
}

/// Refuses before a large write that would fill the disk. `purpose` names what needs the room.
pub fn ensure_room(folder: &Path, bytes: u64, purpose: &str) -> anyhow::Result<()> {
    let Some(free) = free_space(folder).filter(|free| *free < bytes) else {
        return Ok(());
    };
    let [free, needed] = [free, bytes].map(indicatif::HumanBytes);
    Err(crate::model::problem(
        format!(
            "{purpose} needs {needed} on the disk of {}, which has {free} free",
            folder.display()
        ),
        "free some space there, and try again",
    ))
}

/// Whether the folder can be written to, or made.
pub fn can_fill(folder: &Path) -> bool {
    folder
        .ancestors()
        .find(|ancestor| ancestor.exists())
        .is_some_and(can_write)
}

/// True too where files have no modes.
pub fn is_executable(metadata: &Metadata) -> bool {
    mode_of(metadata).is_none_or(|mode| mode & 0o100 != 0)
}

/// A temporary folder that other users can neither read nor write, whatever the umask.
pub fn scratch_dir() -> io::Result<tempfile::TempDir> {
    scratch_dir_named("hermesctl-")
}

pub fn scratch_dir_named(prefix: &str) -> io::Result<tempfile::TempDir> {
    scratch_dir_in(&tempfile::env::temp_dir(), prefix)
}

pub fn scratch_dir_in(parent: &Path, prefix: &str) -> io::Result<tempfile::TempDir> {
    let mut builder = tempfile::Builder::new();
    #[cfg(unix)]
    builder.permissions(std::os::unix::fs::PermissionsExt::from_mode(0o700));
    builder.prefix(prefix).tempdir_in(parent)
}

/// The permissions of what is at `path`. `None` if nothing is, and on Windows.
pub fn mode_at(path: &Path) -> Option<u32> {
    mode_of(&path.metadata().ok()?)
}

pub use system::*;

#[cfg(unix)]
mod system {
    use std::os::unix::fs::{MetadataExt, PermissionsExt};

    use super::*;

    pub fn owner_of(path: &Path) -> Option<u32> {
        path.metadata().ok().map(|metadata| metadata.uid())
    }

    pub fn mode_of(metadata: &Metadata) -> Option<u32> {
        Some(metadata.mode() & 0o7777)
    }

    pub fn set_mode(file: &File, mode: u32) -> io::Result<()> {
        file.set_permissions(PermissionsExt::from_mode(mode))
    }

    pub fn copy_owner(from: &Metadata, to: &File) -> io::Result<()> {
        let now = to.metadata()?;
        if (now.uid(), now.gid()) == (from.uid(), from.gid()) {
            return Ok(());
        }
        std::os::unix::fs::fchown(to, Some(from.uid()), Some(from.gid()))
    }

    pub fn link(target: &Path, path: &Path) -> io::Result<()> {
        fs_err::os::unix::fs::symlink(target, path)
    }

    pub fn can_write(path: &Path) -> bool {
        rustix::fs::access(path, rustix::fs::Access::WRITE_OK).is_ok()
    }

    /// The bytes that this user can still write on the disk that has, or would have, `path`.
    pub fn free_space(path: &Path) -> Option<u64> {
        let disk = path
            .ancestors()
            .find_map(|it| rustix::fs::statvfs(it).ok())?;
        Some(disk.f_bavail * disk.f_frsize)
    }

    /// Waits until all that was written is on the disk.
    pub fn sync_all() {
        rustix::fs::sync();
    }

    pub fn sync_dir(path: &Path) -> io::Result<()> {
        File::open(path)?.sync_all()
    }
}

/// A user's folders on Windows are private through their inherited access lists.
#[cfg(windows)]
mod system {
    use super::*;

    pub fn owner_of(_: &Path) -> Option<u32> {
        None
    }

    pub fn mode_of(_: &Metadata) -> Option<u32> {
        None
    }

    pub fn set_mode(_: &File, _: u32) -> io::Result<()> {
        Ok(())
    }

    pub fn copy_owner(_: &Metadata, _: &File) -> io::Result<()> {
        Ok(())
    }

    pub fn link(target: &Path, path: &Path) -> io::Result<()> {
        fs_err::os::windows::fs::symlink_file(target, path)
    }

    pub fn can_write(path: &Path) -> bool {
        path.metadata()
            .is_ok_and(|metadata| metadata.is_dir() || !metadata.permissions().readonly())
    }

    pub fn free_space(_: &Path) -> Option<u64> {
        None
    }

    pub fn sync_all() {}

    pub fn sync_dir(_: &Path) -> io::Result<()> {
        Ok(())
    }
}
