//! Who holds a lock on a file. The text in a lock file outlives its holder, so only the kernel is
//! believed.

use std::path::Path;

/// What the kernel says about a lock on a file.
#[derive(Clone, Debug, PartialEq)]
pub enum Holder {
    Nobody,
    Pid(u32),
    /// It is held, and this system does not say by whom.
    #[cfg(not(target_os = "linux"))]
    Someone,
}

/// Never takes the lock, not even for an instant: its owner may try only once.
#[cfg(target_os = "linux")]
pub fn holder_of(path: &Path, likely: u32) -> Holder {
    use std::fs::{read_dir, read_to_string};
    use std::os::unix::fs::MetadataExt;
    let Ok(file) = path.metadata() else {
        return Holder::Nobody;
    };
    let inode = format!(":{}", file.ino());
    let device = format!(
        "{:02x}:{:02x}{inode}",
        rustix::fs::major(file.dev()),
        rustix::fs::minor(file.dev())
    );
    let descriptors = |pid: u32| {
        let all = read_dir(format!("/proc/{pid}/fd"))
            .into_iter()
            .flatten()
            .flatten();
        all.filter(|descriptor| {
            descriptor
                .path()
                .metadata()
                .is_ok_and(|found| (found.dev(), found.ino()) == (file.dev(), file.ino()))
        })
    };
    let in_table = |table: String| {
        table.lines().find_map(|row| {
            match row
                .trim_start_matches("lock:")
                .split_whitespace()
                .collect::<Vec<_>>()[..]
            {
                // On btrfs and overlays the device here differs from the one in `stat`, so look
                // among the holder's files.
                [_, "FLOCK" | "POSIX", _, "WRITE", pid, id, ..] if id.ends_with(&inode) => pid
                    .parse()
                    .ok()
                    .filter(|pid| id == device || descriptors(*pid).next().is_some()),
                _ => None,
            }
        })
    };
    // The table of all locks keeps its reader waiting for milliseconds. One process's own does not.
    let own = descriptors(likely)
        .map(|descriptor| format!("/proc/{likely}/fdinfo/{}", descriptor.file_name().display()));
    let holder = own
        .chain(["/proc/locks".into()])
        .flat_map(read_to_string)
        .find_map(in_table);
    holder.map_or(Holder::Nobody, Holder::Pid)
}

/// There is no table of locks to read here, so it tries for a shared lock, and asks `lsof` who has
/// the file open.
#[cfg(not(target_os = "linux"))]
pub fn holder_of(path: &Path, _likely: u32) -> Holder {
    if std::fs::File::open(path)
        .ok()
        .is_none_or(|file| file.try_lock_shared().is_ok())
    {
        return Holder::Nobody;
    }
    if cfg!(windows) {
        return Holder::Someone;
    }
    let mut lsof = std::process::Command::new("/usr/sbin/lsof");
    let listed = super::command::run(lsof.arg("-t").arg(path), std::time::Duration::from_secs(5));
    match listed
        .map(|ran| {
            ran.stdout
                .lines()
                .flat_map(str::parse)
                .collect::<Vec<u32>>()
        })
        .as_deref()
    {
        Ok([pid]) => Holder::Pid(*pid),
        _ => Holder::Someone,
    }
}

/// Whether the process holds this lock, and not one of the same name in another folder. It is quick
/// enough to poll. `None` if that cannot be told.
#[cfg(target_os = "linux")]
pub fn is_locked_by(path: &Path, pid: u32) -> Option<bool> {
    let name = super::files::name_of(path);
    let descriptors = std::fs::read_dir(format!("/proc/{pid}/fd")).ok()?;
    let targets = descriptors
        .flatten()
        .filter_map(|descriptor| descriptor.path().read_link().ok());
    // The kernel marks a file that someone has deleted or replaced.
    let is_such_a_lock = |target: &std::path::PathBuf| {
        super::files::name_of(target).trim_end_matches(" (deleted)") == name
    };
    let theirs = targets
        .filter(is_such_a_lock)
        .filter_map(|target| super::FolderId::of(target.parent()?).ok());
    let ours = super::FolderId::of(path.parent()?).ok()?;
    let mut answer = None;
    for folder in theirs {
        if folder == ours {
            return Some(true);
        }
        answer = Some(false);
    }
    answer
}

/// Here a free lock is the only evidence.
#[cfg(not(target_os = "linux"))]
pub fn is_locked_by(path: &Path, _pid: u32) -> Option<bool> {
    let file = std::fs::File::open(path).ok()?;
    Some(file.try_lock_shared().is_err())
}

/// Another process, with this `argument`, that has the lock file open, or the file that lay there
/// until it was deleted. Only Linux tells.
pub fn holder_even_if_deleted(path: &Path, argument: &str) -> Option<super::ProcessId> {
    if !cfg!(target_os = "linux") {
        return None;
    }
    let existing = path.ancestors().find(|ancestor| ancestor.exists())?;
    let real = existing
        .canonicalize()
        .ok()?
        .join(path.strip_prefix(existing).ok()?);
    let is_it = |target: std::path::PathBuf| {
        Path::new(target.to_string_lossy().trim_end_matches(" (deleted)")) == real
    };
    super::ProcessId::all()
        .into_iter()
        .filter(|process| process.pid != std::process::id())
        .find(|process| {
            // Looking at every file of every process would be slow.
            let is_candidate = process.command_line().iter().any(|word| word == argument);
            is_candidate && process.open_files().into_iter().any(is_it)
        })
}

/// Whether anyone holds the lock, in any container. It takes a shared lock for an instant, as
/// Hermes's own commands do. An owner that tries just then fails, so this is not for polling.
pub fn is_held(path: &Path) -> bool {
    let is_refused = |file: std::fs::File| {
        matches!(
            file.try_lock_shared(),
            Err(std::fs::TryLockError::WouldBlock)
        )
    };
    std::fs::File::open(path).is_ok_and(is_refused)
}

/// Whether the lock's holder is in another PID namespace, as in another container.
pub fn is_held_elsewhere(path: &Path) -> bool {
    if !cfg!(target_os = "linux") || !is_held(path) {
        return false;
    }
    // A process has one pid for each namespace from ours down to its own.
    let is_nested = |pid: u32| {
        let status = std::fs::read_to_string(format!("/proc/{pid}/status")).unwrap_or_default();
        let pids = status.lines().find_map(|line| line.strip_prefix("NSpid:"));
        pids.is_some_and(|pids| pids.split_whitespace().count() > 1)
    };
    let is_here = match holder_of(path, std::process::id()) {
        Holder::Pid(pid) if super::ProcessId::of(pid).is_some() => !is_nested(pid),
        // A child may have inherited the lock from a holder that has ended.
        _ => {
            (super::ProcessId::all().into_iter()).any(|it| is_locked_by(path, it.pid) == Some(true))
        }
    };
    // The holder may have let go while we looked for it.
    !is_here && is_held(path)
}
