//! Our own JSON files. Each carries its format's version as `schema`, and is private.

use std::path::{Path, PathBuf};

use anyhow::{Context as _, Result};
use serde::de::DeserializeOwned;
use serde::{Deserialize, Serialize};

use super::atomic;
use crate::model::{Hint, is_caused_by, problem};
use crate::os::{files, if_present};

pub const SCHEMA: u32 = 1;
pub const MEND_HINT: &str = "run `hermesctl doctor`, which mends our files or says what is lost";

#[derive(Serialize)]
struct Envelope<'a, T> {
    schema: u32,
    #[serde(flatten)]
    content: &'a T,
}

#[derive(Deserialize)]
struct Header {
    schema: u32,
}

/// The file can be read, and does not hold what we wrote.
#[derive(Debug, thiserror::Error)]
#[error("{} is damaged", .path.display())]
pub struct Damaged {
    path: PathBuf,
    source: serde_json::Error,
}

impl Damaged {
    fn new(path: &Path, source: serde_json::Error) -> Self {
        let path = path.to_owned();
        Self { path, source }
    }

    /// For a file that parses, and differs from its hash.
    pub fn altered(path: &Path) -> Self {
        Self::new(path, serde::de::Error::custom("it differs from its hash"))
    }
}

pub fn read<T: DeserializeOwned>(path: &Path) -> Result<Option<T>> {
    let Some(bytes) = if_present(fs_err::read(path))? else {
        return Ok(None);
    };
    parse(&bytes, path).hint(MEND_HINT)
}

/// For a file that can be made again: one that is damaged counts as absent, and one that cannot be
/// read does not.
pub fn read_unless_damaged<T: DeserializeOwned>(path: &Path) -> Result<Option<T>> {
    match read(path) {
        Err(error) if is_caused_by::<Damaged>(&error) => Ok(None),
        other => other,
    }
}

/// `path` is only for messages.
pub fn parse<T: DeserializeOwned>(bytes: &[u8], path: &Path) -> Result<T> {
    let damaged = |source| Damaged::new(path, source);
    // What we wrote starts with its format, and need not be read twice.
    if !bytes.starts_with(format!("{{\"schema\":{SCHEMA},").as_bytes()) {
        let header: Header = serde_json::from_slice(bytes).map_err(damaged)?;
        ensure_known(header.schema, path)?;
    }
    Ok(serde_json::from_slice(bytes).map_err(damaged)?)
}

/// Like `parse`, for JSON that has been read already. The format is not checked.
pub fn from_value<T: DeserializeOwned>(value: serde_json::Value, path: &Path) -> Result<T> {
    serde_json::from_value(value)
        .map_err(|source| Damaged::new(path, source))
        .hint(MEND_HINT)
}

pub fn ensure_known(schema: u32, path: &Path) -> Result<()> {
    if schema > SCHEMA {
        let what = format!(
            "{} has format {schema}, and this hermesctl reads up to {SCHEMA}",
            path.display()
        );
        return Err(problem(what, "upgrade hermesctl"));
    }
    Ok(())
}

pub fn render<T: Serialize>(content: &T) -> Result<String> {
    Ok(serde_json::to_string(&Envelope {
        schema: SCHEMA,
        content,
    })? + "\n")
}

/// The JSON that `render` has put its format into.
pub fn content_of(rendered: &[u8]) -> Vec<u8> {
    let head = format!("{{\"schema\":{SCHEMA},");
    let fields = rendered.strip_prefix(head.as_bytes()).unwrap_or(rendered);
    [b"{", fields.trim_ascii_end()].concat()
}

pub fn write<T: Serialize>(path: &Path, content: &T) -> Result<()> {
    create_parent(path)?;
    atomic::write(path, render(content)?.as_bytes(), files::PRIVATE)
}

/// For files that mean nothing after a reboot, or can be made again.
pub fn write_unsynced<T: Serialize>(path: &Path, content: &T) -> Result<()> {
    create_parent(path)?;
    atomic::write_unsynced(path, render(content)?.as_bytes(), files::PRIVATE)
}

/// The counterpart of `write_unsynced`: a file that cannot be read counts as absent.
pub fn read_disposable<T: DeserializeOwned>(path: &Path) -> Option<T> {
    read(path).ok().flatten()
}

fn create_parent(path: &Path) -> Result<()> {
    Ok(files::create_private_dir(
        path.parent().context("a file needs a folder")?,
    )?)
}
