//! A cheap stand-in for a file's content: if the stamp is the same, nobody wrote to the file.

use std::fs::Metadata;
use std::path::Path;

use serde::{Deserialize, Serialize};

/// Size, and the nanoseconds of the last write and of the last change to the inode.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct Stamp(u64, i64, i64);

impl Stamp {
    pub fn size(self) -> u64 {
        self.0
    }

    /// One for each path, in their order.
    pub fn of_all(paths: impl IntoIterator<Item = impl AsRef<Path>>) -> Vec<Option<Self>> {
        paths
            .into_iter()
            .map(|path| Self::of(path.as_ref()))
            .collect()
    }

    /// Follows symlinks. `None` if nothing is there.
    pub fn of(path: &Path) -> Option<Self> {
        std::fs::metadata(path)
            .ok()
            .map(|metadata| Self::from(&metadata))
    }

    /// `of` for many paths that start at `folder`. The system then finds the folder only once.
    #[cfg(unix)]
    #[allow(clippy::unnecessary_cast, reason = "the types differ between systems")]
    pub fn reader_in(folder: &Path) -> impl Fn(&Path) -> Option<Self> {
        use rustix::fs::{AtFlags, Mode, OFlags};
        let flags = OFlags::DIRECTORY | OFlags::CLOEXEC;
        let folder = rustix::fs::open(folder, flags, Mode::empty()).ok();
        move |path| {
            let found = rustix::fs::statat(folder.as_ref()?, path, AtFlags::empty()).ok()?;
            Some(Self(
                found.st_size as u64,
                nanos(found.st_mtime as i64, found.st_mtime_nsec as i64),
                nanos(found.st_ctime as i64, found.st_ctime_nsec as i64),
            ))
        }
    }

    #[cfg(windows)]
    pub fn reader_in(folder: &Path) -> impl Fn(&Path) -> Option<Self> {
        move |path| Self::of(&folder.join(path))
    }
}

#[cfg(unix)]
fn nanos(seconds: i64, nanos: i64) -> i64 {
    seconds.wrapping_mul(1_000_000_000).wrapping_add(nanos)
}

impl From<&Metadata> for Stamp {
    #[cfg(unix)]
    fn from(metadata: &Metadata) -> Self {
        use std::os::unix::fs::MetadataExt;
        let written = nanos(metadata.mtime(), metadata.mtime_nsec());
        Self(
            metadata.len(),
            written,
            nanos(metadata.ctime(), metadata.ctime_nsec()),
        )
    }

    #[cfg(windows)]
    fn from(metadata: &Metadata) -> Self {
        use std::os::windows::fs::MetadataExt;
        Self(
            metadata.len(),
            metadata.last_write_time() as i64,
            metadata.creation_time() as i64,
        )
    }
}
