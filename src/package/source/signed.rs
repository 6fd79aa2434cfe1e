//! The signed files of a release store, and their verification. Publishers and clients share these.

use std::collections::BTreeMap;
use std::io::Cursor;
use std::path::Path;

use anyhow::{Context as _, Result, ensure};
use jiff::Timestamp;
use minisign::SignatureBox;
use pep440_rs::Version;
use serde::de::DeserializeOwned;
use serde::{Deserialize, Serialize};
use url::Url;

use crate::edit::{text, versioned};
use crate::model::{PackageName, Sha256, problem};
use crate::spec::PublicKey;

pub const SUMS_FILE: &str = "SHA256SUMS";
pub const SEAL_FILE: &str = "SHA256SUMS.minisig";
pub const MANIFEST_FILE: &str = "manifest.toml";
pub const DEPENDENCY_FOLDER: &str = "dependencies/";

/// Where a channel points. It is one line of JSON with its signature below, so that one write
/// commits both.
#[derive(Clone, PartialEq, Serialize, Deserialize)]
pub struct ChannelRecord {
    pub distribution: PackageName,
    pub store: String,
    pub channel: String,
    #[serde(flatten)]
    pub release: ReleasePointer,
    /// Where it pointed before, the latest first, less what was rolled back.
    pub previous: Vec<ReleasePointer>,
    /// The version that this record rolled back from.
    pub withdrawn: Option<Version>,
    /// Where clients that opt in put their reports.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub report_url: Option<Url>,
    /// Whether the stable channel overtook this one. It then goes wherever that one goes, until a
    /// release is published to it.
    #[serde(default, skip_serializing_if = "std::ops::Not::not")]
    pub is_overtaken: bool,
    pub sequence: u64,
    pub at: Timestamp,
}

/// Names one release in a store.
#[derive(Clone, PartialEq, Serialize, Deserialize)]
pub struct ReleasePointer {
    pub version: Version,
    pub folder: String,
    /// The hash of the folder's `SHA256SUMS`.
    pub sums: Sha256,
}

/// The trusted comment in the signature of `SHA256SUMS`: what is particular to this store's copy of
/// a release.
#[derive(PartialEq, Serialize, Deserialize)]
pub struct Seal {
    pub distribution: PackageName,
    pub store: String,
    pub version: Version,
    pub folder: String,
    pub installers: BTreeMap<String, Sha256>,
}

/// `SHA256SUMS`, by path with forward slashes.
#[derive(Clone, Default, PartialEq, Serialize, Deserialize)]
#[serde(transparent)]
pub struct Sums(pub BTreeMap<String, Sha256>);

pub fn version_folder(version: &Version) -> String {
    format!("v{version}")
}

impl ChannelRecord {
    pub fn file_name(channel: &str) -> String {
        format!("{channel}.record")
    }

    pub fn open(bytes: &[u8], channel: &str, keys: &[PublicKey]) -> Result<Self> {
        let record: Self = open_line(bytes, &Self::file_name(channel), keys)?;
        ensure!(
            record.channel == channel,
            "it was signed for the channel `{}`",
            record.channel
        );
        ensure_inside(&record.release.folder)?;
        Ok(record)
    }

    /// Reads a record without checking its signature. Use the result only for display.
    pub fn unverified(bytes: &[u8], channel: &str) -> Result<Self> {
        versioned::parse(first_line(bytes), Path::new(&Self::file_name(channel)))
    }
}

impl Seal {
    pub fn open(sums: &[u8], signature: &[u8], keys: &[PublicKey]) -> Result<Self> {
        versioned::parse(
            verify(sums, signature, keys)?.as_bytes(),
            Path::new(SEAL_FILE),
        )
    }
}

impl Sums {
    pub fn parse(bytes: &[u8]) -> Result<Self> {
        let row = |(index, line): (usize, &str)| {
            let malformed = || format!("line {} is not a sha256 and a file's name", index + 1);
            let (hash, name) = line.trim().split_once(' ').with_context(malformed)?;
            let name = name.trim_start_matches([' ', '*']).trim_start_matches("./");
            ensure_inside(name)?;
            Ok((name.to_owned(), hash.parse().ok().with_context(malformed)?))
        };
        let lines = text::without_bom(str::from_utf8(bytes)?)
            .lines()
            .enumerate();
        lines
            .filter(|(_, line)| !line.trim().is_empty())
            .map(row)
            .collect::<Result<_>>()
            .map(Self)
    }

    pub fn render(&self) -> String {
        self.0
            .iter()
            .map(|(name, hash)| format!("{hash}  {name}\n"))
            .collect()
    }
}

/// Reads one line of JSON that has its signature below it. `name` is only for messages.
pub(super) fn open_line<T: DeserializeOwned>(
    bytes: &[u8],
    name: &str,
    keys: &[PublicKey],
) -> Result<T> {
    let line_end = bytes.iter().position(|byte| *byte == b'\n');
    let (line, signature) = bytes.split_at(line_end.map_or(0, |at| at + 1));
    verify(line, signature, keys)?;
    versioned::parse(line, Path::new(name))
}

pub(super) fn first_line(bytes: &[u8]) -> &[u8] {
    &bytes[..memchr::memchr(b'\n', bytes).unwrap_or(bytes.len())]
}

/// Gives the signature's trusted comment.
fn verify(bytes: &[u8], signature: &[u8], keys: &[PublicKey]) -> Result<String> {
    let bad = || {
        problem(
            "it has a bad signature: it was changed after it was signed",
            "tell its publisher",
        )
    };
    let signature = str::from_utf8(signature)
        .ok()
        .and_then(|text| SignatureBox::from_string(text).ok())
        .ok_or_else(bad)?;
    let key = keys
        .iter()
        .find(|key| key.0.keynum() == signature.keynum())
        .ok_or_else(|| {
            let hint = "if the publisher has changed keys, trust that one too: in `public-key`, or \
             in `keys` in release.toml";
            problem("its signature is by a key that is not trusted", hint)
        })?;
    minisign::verify(&key.0, &signature, Cursor::new(bytes), true, false, false)
        .map_err(|_| bad())?;
    signature.trusted_comment().map_err(|_| bad())
}

pub(super) fn ensure_inside(path: &str) -> Result<()> {
    let is_name =
        |part: &str| !matches!(part, "" | "." | "..") && !part.contains(['\\', ':', '\0']);
    ensure!(
        path.split('/').all(is_name),
        "the path `{path}` leaves its folder"
    );
    Ok(())
}
