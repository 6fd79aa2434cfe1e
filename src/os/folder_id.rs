//! What tells a folder from a copy of it, and stays the same when it is renamed.

use std::io;
use std::path::Path;
use std::time::UNIX_EPOCH;

use serde::{Deserialize, Serialize};

/// A folder's identity on its file system.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct FolderId {
    /// Windows gives none. The device's number is left out, since it may change from boot to boot.
    inode: Option<u64>,
    /// In nanoseconds since 1970, where the file system keeps it. Inodes are used again.
    born: Option<u64>,
}

impl FolderId {
    pub fn of(path: &Path) -> io::Result<Self> {
        let metadata = fs_err::metadata(path)?;
        #[cfg(unix)]
        let inode = Some(std::os::unix::fs::MetadataExt::ino(&metadata));
        #[cfg(windows)]
        let inode = None;
        let age = metadata
            .created()
            .ok()
            .and_then(|time| time.duration_since(UNIX_EPOCH).ok());
        Ok(Self {
            inode,
            born: age.map(|age| age.as_nanos() as u64),
        })
    }
}
