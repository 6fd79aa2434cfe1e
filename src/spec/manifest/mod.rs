//! What a plugin needs, as data.

use std::path::Path;

use anyhow::Result;
use pep440_rs::Version;
use pep508_rs::PackageName;
use serde::Deserialize;

use super::parse_toml;
use crate::edit::{text, versioned};
use crate::model::problem;

/// The name and the text of each file in `manifests/`.
pub const BUILT_IN: &[(&str, &str)] = &include!(concat!(env!("OUT_DIR"), "/manifests.rs"));

#[derive(Deserialize)]
#[serde(deny_unknown_fields)]
pub struct Manifest {
    #[serde(default)]
    schema: u32,
    pub package: Package,
}

#[derive(Deserialize)]
#[serde(deny_unknown_fields, rename_all = "kebab-case")]
pub struct Package {
    pub name: PackageName,
    pub min_hermes: Option<Version>,
    /// The entry points to enable; by default, all that the wheel has.
    pub entry_points: Option<Vec<String>>,
}

impl Manifest {
    pub fn parse(text: &str, name: &str) -> Result<Self> {
        let manifest: Self = parse_toml(text, name)?;
        versioned::ensure_known(manifest.schema, Path::new(name))?;
        Ok(manifest)
    }

    /// The text of a manifest file, once it is known to be valid.
    pub fn read_text(path: &Path) -> Result<String> {
        let missing = || problem(format!("there is no manifest at {}", path.display()), "check the path");
        let text = text::read(path)?.ok_or_else(missing)?;
        Self::parse(&text, &path.display().to_string())?;
        Ok(text)
    }
}

pub fn built_in(name: &str) -> Option<&'static str> {
    BUILT_IN.iter().find(|(known, _)| *known == name).map(|(_, text)| *text)
}

/// The name and the text of the built-in manifest for a distribution.
pub fn built_in_for(package: &PackageName) -> Option<(&'static str, &'static str)> {
    let describes =
        |(name, text): &(&str, &str)| Manifest::parse(text, name).is_ok_and(|it| it.package.name == *package);
    BUILT_IN.iter().copied().filter(|(_, text)| text.contains(package.as_ref())).find(describes)
}
