//! Exclusive locks that the kernel frees when their holder dies.

use std::fs::{File, TryLockError};
use std::path::Path;

use anyhow::{Context as _, Result};

use super::stamp::Stamp;

/// A lock that is held until this value is dropped.
pub struct FileLock {
    held: File,
}

impl FileLock {
    /// `None` if another process holds it.
    pub fn try_take(path: &Path) -> Result<Option<Self>> {
        let file = open(path)?;
        match file.try_lock() {
            Ok(()) => {
                let lock = Self { held: file };
                Ok(lock.is_at(path).then_some(lock))
            }
            Err(TryLockError::WouldBlock) => Ok(None),
            Err(TryLockError::Error(error)) => {
                Err(error).with_context(|| format!("cannot lock {}", path.display()))
            }
        }
    }

    /// Calls `on_wait` first if it has to wait.
    pub fn take(path: &Path, on_wait: impl FnOnce()) -> Result<Self> {
        let mut on_wait = Some(on_wait);
        loop {
            let file = open(path)?;
            if file.try_lock().is_err() {
                if let Some(announce) = on_wait.take() {
                    announce();
                }
                file.lock()
                    .with_context(|| format!("cannot lock {}", path.display()))?;
            }
            let lock = Self { held: file };
            if lock.is_at(path) {
                return Ok(lock);
            }
        }
    }

    /// A child that has this as its input holds the lock too, even if this process is killed.
    pub fn for_child(&self) -> Result<File> {
        Ok(self.held.try_clone()?)
    }

    /// False once the file has been deleted or replaced. A lock on such a file keeps nobody out.
    pub fn is_at(&self, path: &Path) -> bool {
        let held = self
            .held
            .metadata()
            .ok()
            .map(|metadata| Stamp::from(&metadata));
        held.is_some() && held == Stamp::of(path)
    }
}

fn open(path: &Path) -> Result<File> {
    super::files::create_private_dir(path.parent().context("a lock needs a folder")?)?;
    let mut options = fs_err::File::options();
    // Hermes trusts a lock that we share with it only if that is private.
    #[cfg(unix)]
    fs_err::os::unix::fs::OpenOptionsExt::mode(&mut options, super::files::PRIVATE);
    options.create(true).truncate(false).read(true).write(true);
    Ok(options.open(path)?.into())
}
