//! Polls another program's file without getting in that program's way.
//!
//! Windows does not let a file be replaced while anyone has it open, and Hermes before 0.22 then
//! drops what it was writing. Listing the folder opens no file. So there, a file is opened only
//! when its entry in the listing has changed.

use std::collections::BTreeMap;
use std::io;
use std::path::{Path, PathBuf};
use std::sync::Mutex;
use std::time::SystemTime;

/// When a file was last written, and its size.
type Listed = (SystemTime, u64);

static LAST_READ: Mutex<BTreeMap<PathBuf, (Listed, Vec<u8>)>> = Mutex::new(BTreeMap::new());

/// For a file that is always replaced whole. A listing may lag behind a write in place.
pub fn read_sparingly(path: &Path) -> io::Result<Vec<u8>> {
    let Some(now) = cfg!(windows).then(|| listed(path)).flatten() else {
        return fs_err::read(path);
    };
    let mut last_read = LAST_READ.lock().expect("no holder panics");
    if let Some((_, bytes)) = last_read.get(path).filter(|(then, _)| *then == now) {
        return Ok(bytes.clone());
    }
    let bytes = fs_err::read(path)?;
    last_read.insert(path.to_owned(), (now, bytes.clone()));
    Ok(bytes)
}

fn listed(path: &Path) -> Option<Listed> {
    let mut entries = std::fs::read_dir(path.parent()?).ok()?.flatten();
    let entry = entries.find(|entry| Some(&*entry.file_name()) == path.file_name())?;
    let metadata = entry.metadata().ok()?;
    Some((metadata.modified().ok()?, metadata.len()))
}
