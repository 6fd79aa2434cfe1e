//! What a plugin needs, as data. The same types hold a manifest as written and, once its templates are filled
//! in, the plugin's part of a generation.

mod check;
mod effect;
mod input;
pub mod template;
mod validate;

use std::collections::BTreeMap;
use std::path::Path;
use std::sync::{Arc, OnceLock};

use anyhow::Result;
use pep440_rs::Version;
use pep508_rs::PackageName;
use serde::{Deserialize, Serialize};

pub use self::check::{Check, Field, OnChange, Remedy, Test, Watch};
pub use self::effect::{Binary, Edit, Exclusive, Invocation, RequiredProgram, SetupStep};
use self::effect::{Link, ManifestFile};
pub use self::input::{Input, InputType};
use self::template::Condition;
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
    #[serde(default)]
    pub inputs: BTreeMap<String, Input>,
    #[serde(default)]
    pub values: Vec<NamedValue>,
    #[serde(default)]
    pub config: Vec<Edit>,
    #[serde(default)]
    pub env: Vec<Edit>,
    #[serde(default)]
    pub json: Vec<Edit>,
    #[serde(default)]
    pub files: Vec<ManifestFile>,
    #[serde(default)]
    pub binaries: Vec<Binary>,
    #[serde(default)]
    pub links: Vec<Link>,
    #[serde(default)]
    pub exclusive: Vec<Exclusive>,
    #[serde(default)]
    pub requires: Vec<RequiredProgram>,
    #[serde(default)]
    pub steps: Vec<SetupStep>,
    #[serde(default)]
    pub watch: Vec<Watch>,
    #[serde(default)]
    pub checks: Vec<Check>,
}

#[derive(Deserialize)]
#[serde(deny_unknown_fields, rename_all = "kebab-case")]
pub struct Package {
    pub name: PackageName,
    pub min_hermes: Option<Version>,
    /// The entry points to enable; by default, all that the wheel has.
    pub entry_points: Option<Vec<EntryPoint>>,
    /// Modules that the plugin runs as `sys.executable -m`.
    #[serde(default)]
    pub child_modules: Vec<String>,
    /// Folders of its own log files.
    #[serde(default)]
    pub logs: Vec<String>,
}

#[derive(Deserialize)]
#[serde(untagged, deny_unknown_fields, expecting = "expected a name, or { name = \"...\", when = \"...\" }")]
pub enum EntryPoint {
    Always(String),
    Conditional { name: String, when: Condition },
}

/// A name for templates. Of several with one name, the first whose condition holds counts.
#[derive(Serialize, Deserialize)]
#[serde(deny_unknown_fields)]
pub struct NamedValue {
    pub name: String,
    pub value: String,
    #[serde(default)]
    when: Condition,
}

impl Manifest {
    pub fn parse(text: &str, name: &str) -> Result<Self> {
        let manifest: Self = parse_toml(text, name)?;
        versioned::ensure_known(manifest.schema, Path::new(name))?;
        Ok(manifest)
    }

    /// An apply asks for each manifest several times, so the built-in ones are parsed once.
    pub fn shared(text: &str, name: &str) -> Result<Arc<Self>> {
        static PARSED: [OnceLock<Arc<Manifest>>; BUILT_IN.len()] = [const { OnceLock::new() }; BUILT_IN.len()];
        let slot = BUILT_IN.iter().zip(&PARSED).find(|((_, own), _)| *own == text).map(|(_, slot)| slot);
        if let Some(parsed) = slot.and_then(OnceLock::get) {
            return Ok(parsed.clone());
        }
        let parsed = Arc::new(Self::parse(text, name)?);
        Ok(slot.map_or(&parsed, |slot| slot.get_or_init(|| parsed.clone())).clone())
    }

    /// Parses, and also finds what would otherwise fail only for some inputs.
    pub fn check(text: &str, name: &str) -> Result<Self> {
        let manifest = Self::parse(text, name)?;
        validate::validate(&manifest, text::without_bom(text), name)?;
        Ok(manifest)
    }

    /// The text of a manifest file, once it is known to be valid.
    pub fn read_text(path: &Path) -> Result<String> {
        let missing = || problem(format!("there is no manifest at {}", path.display()), "check the path");
        let text = text::read(path)?.ok_or_else(missing)?;
        Self::check(&text, &path.display().to_string())?;
        Ok(text)
    }
}

pub fn built_in(name: &str) -> Option<&'static str> {
    BUILT_IN.iter().find(|(known, _)| *known == name).map(|(_, text)| *text)
}

/// The name and the text of the built-in manifest for a distribution.
pub fn built_in_for(package: &PackageName) -> Option<(&'static str, &'static str)> {
    let describes =
        |(name, text): &(&str, &str)| Manifest::shared(text, name).is_ok_and(|it| it.package.name == *package);
    BUILT_IN.iter().copied().filter(|(_, text)| text.contains(package.as_ref())).find(describes)
}

#[cfg(test)]
mod tests {
    #[test]
    fn the_built_in_manifests_pass_their_own_check() {
        for (name, text) in super::BUILT_IN {
            super::Manifest::check(text, name).unwrap();
        }
    }
}
