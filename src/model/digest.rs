//! Hashes, and the names made from them.

use std::fmt;
use std::io::{self, Read, Write};
use std::str::FromStr;

use anyhow::Result;
use derive_more::Display;
use ring::digest::{self, Algorithm, Digest, SHA256};
use serde::{Deserialize, Serialize};

/// A SHA-256 hash. It is stored and shown in hex.
#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize, Display)]
#[serde(try_from = "String", into = "String")]
#[display("{}", const_hex::encode(_0))]
pub struct Sha256([u8; 32]);

impl Sha256 {
    pub fn of(bytes: impl AsRef<[u8]>) -> Self {
        Self::from_digest(digest::digest(&SHA256, bytes.as_ref()))
    }

    pub fn of_json(value: &impl Serialize) -> Self {
        Self::of(serde_json::to_vec(value).expect("our types have string keys"))
    }

    /// Copies `from` into `to`, and gives the hash and the size of what passed.
    pub fn copy(from: impl Read, to: impl Write) -> io::Result<(Self, u64)> {
        copy_hashing(&SHA256, from, to).map(|(digest, size)| (Self::from_digest(digest), size))
    }

    fn from_digest(digest: Digest) -> Self {
        Self(digest.as_ref().try_into().expect("a SHA-256 has 32 bytes"))
    }

    pub fn of_file(path: &std::path::Path) -> io::Result<Self> {
        Ok(Self::copy(fs_err::File::open(path)?, io::sink())?.0)
    }

    pub fn as_bytes(&self) -> &[u8; 32] {
        &self.0
    }

    /// The first 24 hex digits, which name things on disk.
    pub fn name(&self) -> String {
        const_hex::encode(&self.0[..12])
    }
}

pub fn copy_hashing(
    algorithm: &'static Algorithm,
    mut from: impl Read,
    mut to: impl Write,
) -> io::Result<(Digest, u64)> {
    let mut hasher = digest::Context::new(algorithm);
    let mut buffer = [0; 32 * 1024];
    let mut size = 0;
    loop {
        match from.read(&mut buffer) {
            Ok(0) => return Ok((hasher.finish(), size)),
            Ok(count) => {
                hasher.update(&buffer[..count]);
                to.write_all(&buffer[..count])?;
                size += count as u64;
            }
            Err(error) if error.kind() == io::ErrorKind::Interrupted => {}
            Err(error) => return Err(error),
        }
    }
}

impl FromStr for Sha256 {
    type Err = String;

    fn from_str(text: &str) -> Result<Self, String> {
        let mut bytes = [0; 32];
        const_hex::decode_to_slice(text.strip_prefix("sha256:").unwrap_or(text), &mut bytes)
            .map_err(|_| format!("`{text}` is not a sha256, which is 64 hex digits"))?;
        Ok(Self(bytes))
    }
}

crate::model::stored_as_text!(Sha256);

impl fmt::Debug for Sha256 {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        fmt::Display::fmt(self, f)
    }
}

/// The first 24 hex digits of the hash of everything that a generation owns.
#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
#[serde(transparent)]
pub struct GenerationId(String);

impl GenerationId {
    pub fn fixed(name: &str) -> Self {
        Self(name.into())
    }

    pub fn of(content: &impl Serialize) -> Self {
        Self(Sha256::of_json(content).name())
    }

    pub fn as_str(&self) -> &str {
        &self.0
    }

    /// Enough digits for people.
    pub fn short(&self) -> &str {
        self.0.get(..8).unwrap_or(&self.0)
    }
}

crate::model::has_schema!(Sha256, { "type": "string", "description": "A SHA-256 hash, as 64 hexadecimal digits." });
