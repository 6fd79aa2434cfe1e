//! Remembers what was worked out from a large file, for as long as that file stays the same.

use std::io;
use std::path::Path;

use serde::de::DeserializeOwned;
use serde::{Deserialize, Serialize};

use super::versioned;
use crate::model::Sha256;
use crate::os::Stamp;

#[derive(Serialize, Deserialize)]
struct Known<T> {
    stamp: Stamp,
    value: T,
}

/// `cache` is the folder for values of this kind. Without it, `work_out` only runs more often.
pub fn from_file<T: Serialize + DeserializeOwned>(
    path: &Path,
    cache: &Path,
    work_out: impl FnOnce() -> io::Result<T>,
) -> io::Result<T> {
    let entry = cache.join(Sha256::of(path.as_os_str().as_encoded_bytes()).name());
    let stamp = Stamp::from(&fs_err::metadata(path)?);
    if let Some(known) = versioned::read_disposable::<Known<T>>(&entry)
        && known.stamp == stamp
    {
        return Ok(known.value);
    }
    let known = Known {
        stamp,
        value: work_out()?,
    };
    let _ = versioned::write_unsynced(&entry, &known);
    Ok(known.value)
}
