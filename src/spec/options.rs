//! What a plugin's table says besides its source and its inputs.

use std::collections::BTreeSet;
use std::str::FromStr;

use derive_more::Display;
use pep508_rs::{ExtraName, Requirement, VersionOrUrl};
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use crate::hermes::Capability;
use crate::model::PackageName;

/// What the user adds to a plugin, and what they allow it.
#[derive(Clone, Default, PartialEq, Serialize, Deserialize)]
#[serde(default)]
pub struct PluginOptions {
    /// Dependencies that it forgot to declare.
    pub with: Vec<Dependency>,
    pub extras: BTreeSet<ExtraName>,
    /// The dependencies that are built from their source distributions.
    pub build: BTreeSet<PackageName>,
    pub capabilities: BTreeSet<Capability>,
    pub allows_recalled: bool,
    #[serde(skip_serializing_if = "std::ops::Not::not")]
    pub allows_dangerous: bool,
}

/// A package on an index, with any extras and a range of versions.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, JsonSchema, Display)]
#[serde(try_from = "String", into = "String")]
pub struct Dependency(pub Requirement);

impl PluginOptions {
    pub fn is_empty(&self) -> bool {
        *self == Self::default()
    }
}

impl FromStr for Dependency {
    type Err = String;

    fn from_str(text: &str) -> Result<Self, String> {
        let is_on_index =
            |it: &Requirement| !matches!(it.version_or_url, Some(VersionOrUrl::Url(_)));
        text.parse()
            .ok()
            .filter(is_on_index)
            .map(Self)
            .ok_or_else(|| {
                format!(
                    "`{}` is not a package such as \"aiohttp\" or \"aiohttp>=3.9\"",
                    text.escape_debug()
                )
            })
    }
}

crate::model::stored_as_text!(Dependency);
