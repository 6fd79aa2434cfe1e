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
}

impl From<&Metadata> for Stamp {
    #[cfg(unix)]
    fn from(metadata: &Metadata) -> Self {
        use std::os::unix::fs::MetadataExt;
        let nanos =
            |seconds: i64, nanos: i64| seconds.wrapping_mul(1_000_000_000).wrapping_add(nanos);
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
