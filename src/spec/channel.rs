//! A release channel, as a client names it, and the keys that it trusts.

use std::path::Path;

use anyhow::{Context as _, Result};
use derive_more::Display;
use pep440_rs::Version;
use schemars::JsonSchema;
use serde::Deserialize;

use super::source::Location;
use crate::edit::text;
use crate::model::{Hint, PackageName, problem};
use crate::os::Environment;

pub const STABLE_TRACK: &str = "latest";
pub const PRE_RELEASE_TRACK: &str = "beta";

/// A publisher's store, one track in it, and the keys that sign it.
#[derive(Clone)]
pub struct Channel {
    pub base: Location,
    /// The store's identity, if the address ends in `#store=ID`.
    pub store: Option<String>,
    pub track: String,
    pub keys: Vec<PublicKey>,
    /// The distribution that it must serve, where that is known.
    pub package: Option<PackageName>,
    /// A version to stay on, whatever the channel says.
    pub version: Option<Version>,
    /// Whether the supervisor follows it.
    pub follows: bool,
}

/// A minisign public key.
#[derive(Clone, Display)]
#[display("{}", _0.to_base64())]
pub struct PublicKey(pub minisign::PublicKey);

/// The value of `public-key`: one key, or a list.
#[derive(Clone, Deserialize, JsonSchema)]
#[serde(untagged, expecting = "expected a key, or a list of keys")]
pub enum KeyTexts {
    One(String),
    Several(Vec<String>),
}

impl Channel {
    /// Relative paths, of the store or of a key, start at `folder`.
    pub fn new(
        address: &str,
        track: Option<&str>,
        keys: &[String],
        env: &Environment,
        folder: &Path,
    ) -> Result<Self> {
        if keys.is_empty() {
            return Err(problem(
                "a channel needs a `public-key`",
                "ask its publisher for one; nothing unsigned is installed",
            ));
        }
        let (base, store) = address
            .split_once("#store=")
            .map_or((address, None), |(base, id)| (base, Some(id.to_owned())));
        Ok(Self {
            base: Location::parse(base.trim_end_matches('/'), env, folder)?,
            store,
            track: track_name(track.unwrap_or(STABLE_TRACK)).map_err(anyhow::Error::msg)?,
            keys: PublicKey::parse_all(keys, env, folder)?,
            package: None,
            version: None,
            follows: false,
        })
    }
}

/// A track's name is also a file's, beside the folders of the versions.
pub fn track_name(text: &str) -> Result<String, String> {
    let is_word = text.starts_with(|c: char| c.is_ascii_lowercase())
        && text.chars().all(|c| c.is_ascii_lowercase() || c == '-');
    if is_word && text != "builds" {
        Ok(text.to_owned())
    } else {
        Err(format!(
            "`{text}` is not a channel's name, which is lower-case letters and dashes, \
             such as latest"
        ))
    }
}

impl PublicKey {
    /// Each is a key's one line of base64, the text of a `.pub` file, or that file's path.
    pub fn parse_all(texts: &[String], env: &Environment, folder: &Path) -> Result<Vec<Self>> {
        let decode = |text: &str| {
            let line = text::without_bom(text).trim().lines().last()?.trim();
            // A secret key begins alike, and is longer.
            minisign::PublicKey::from_base64(line)
                .ok()
                .filter(|key| key.to_base64() == line)
                .map(Self)
        };
        let parse = |text: &String| {
            let key = decode(text)
                .or_else(|| decode(&text::read(&env.absolute_from(folder, text)).ok()??));
            key.context("a public key is neither a minisign public key nor a file that holds one")
        };
        texts
            .iter()
            .map(parse)
            .collect::<Result<_>>()
            .hint("give the line in KEY.pub that begins with RW, or that file's path")
    }
}

impl PartialEq for PublicKey {
    fn eq(&self, other: &Self) -> bool {
        self.0.to_bytes() == other.0.to_bytes()
    }
}

impl KeyTexts {
    pub fn all(&self) -> &[String] {
        match self {
            Self::One(key) => std::slice::from_ref(key),
            Self::Several(keys) => keys,
        }
    }
}
