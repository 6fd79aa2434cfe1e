//! Moves a file or a folder to another mount, which no rename can do.

use std::io;
use std::path::Path;

#[cfg(unix)]
use fs_err::os::unix::fs::symlink;
#[cfg(windows)]
use fs_err::os::windows::fs::symlink_file as symlink;

const STAGING_PREFIX: &str = ".hermesctl-tmp-";

/// As with a rename, neither path ever shows a part of it. A kill may leave it whole in both.
pub(super) fn move_by_copying(from: &Path, to: &Path) -> io::Result<()> {
    let staging_beside = |path: &Path| {
        let mut builder = tempfile::Builder::new();
        builder
            .prefix(STAGING_PREFIX)
            .tempdir_in(path.with_file_name(""))
    };
    let arriving = staging_beside(to)?;
    let leaving = staging_beside(from)?;
    // Hermes looks for plugins two levels deep, and would find one directly in these folders.
    let [copy, original] = [&arriving, &leaving].map(|it| it.path().join("moving").join("item"));
    for path in [&copy, &original] {
        std::fs::create_dir(path.with_file_name(""))?;
    }
    copy_all(from, &copy)?;
    std::fs::rename(&copy, to)?;
    sync_folder(&to.with_file_name(""))?;
    std::fs::rename(from, &original).inspect_err(|_| drop(std::fs::rename(to, &copy)))
}

/// With modes, times, links and empty folders. A socket or a pipe has no content to move.
fn copy_all(from: &Path, to: &Path) -> io::Result<()> {
    let found = fs_err::symlink_metadata(from)?;
    if found.is_symlink() {
        return symlink(fs_err::read_link(from)?, to);
    }
    if found.is_dir() {
        fs_err::create_dir(to)?;
        for child in fs_err::read_dir(from)? {
            let name = child?.file_name();
            copy_all(&from.join(&name), &to.join(&name))?;
        }
        sync_folder(to)?;
    } else if found.is_file() {
        let mut copy = std::fs::File::create_new(to)?;
        io::copy(&mut fs_err::File::open(from)?, &mut copy)?;
        copy.set_modified(found.modified()?)?;
        copy.sync_all()?;
    } else {
        return Ok(());
    }
    fs_err::set_permissions(to, found.permissions())
}

/// Windows cannot open a folder as a file.
fn sync_folder(path: &Path) -> io::Result<()> {
    if cfg!(unix) {
        std::fs::File::open(path)?.sync_all()?;
    }
    Ok(())
}

/// Whether no rename can lead from one of these folders to the other. Only Linux is asked.
#[cfg(target_os = "linux")]
pub fn are_on_two_mounts(first: &Path, second: &Path) -> bool {
    use rustix::fs::{AtFlags, CWD, StatxFlags, statx};
    let mount = |path: &Path| {
        let existing = path.ancestors().find(|it| it.exists())?;
        let found = statx(CWD, existing, AtFlags::empty(), StatxFlags::MNT_ID).ok()?;
        Some((found.stx_mnt_id, found.stx_dev_major, found.stx_dev_minor))
    };
    mount(first) != mount(second)
}

#[cfg(not(target_os = "linux"))]
pub fn are_on_two_mounts(_: &Path, _: &Path) -> bool {
    false
}
