//! The two names that a plugin has: its label in `hermesctl.toml`, and the name of its Python
//! distribution.

use std::borrow::Borrow;
use std::str::FromStr;

use derive_more::{Deref, Display, From};
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

/// What the user calls a plugin: the `notes` of `[plugins.notes]`.
#[derive(
    Clone,
    Debug,
    Default,
    PartialEq,
    Eq,
    PartialOrd,
    Ord,
    Hash,
    Serialize,
    Deserialize,
    JsonSchema,
    Deref,
    Display,
    From,
)]
#[serde(transparent)]
#[from(&str, String)]
#[deref(forward)]
pub struct Label(String);

/// The name of a Python distribution, normalised as PEP 503 says, so that `Acme_Notes` is
/// `acme-notes`.
#[derive(
    Clone,
    Debug,
    PartialEq,
    Eq,
    PartialOrd,
    Ord,
    Hash,
    Serialize,
    Deserialize,
    JsonSchema,
    Display,
    From,
)]
#[serde(transparent)]
#[display("{}", self.as_str())]
pub struct PackageName(#[schemars(with = "String")] pep508_rs::PackageName);

impl Label {
    pub fn as_str(&self) -> &str {
        &self.0
    }
}

impl Borrow<str> for Label {
    fn borrow(&self) -> &str {
        self.as_str()
    }
}

impl PackageName {
    pub fn as_str(&self) -> &str {
        self.0.as_ref()
    }

    /// The name as it is written in the names of wheels and of `.dist-info` folders.
    pub fn with_underscores(&self) -> String {
        self.0.as_dist_info_name().into_owned()
    }
}

/// The empty name, for a record that is about no package in particular.
impl Default for PackageName {
    fn default() -> Self {
        "".parse().expect("the empty name parses")
    }
}

impl FromStr for PackageName {
    type Err = pep508_rs::InvalidNameError;

    fn from_str(text: &str) -> Result<Self, Self::Err> {
        text.parse().map(Self)
    }
}

impl std::ops::Deref for PackageName {
    type Target = str;

    fn deref(&self) -> &str {
        self.as_str()
    }
}

impl Borrow<str> for PackageName {
    fn borrow(&self) -> &str {
        self.as_str()
    }
}
