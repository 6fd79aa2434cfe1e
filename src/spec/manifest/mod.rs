//! What a plugin needs, as data. The same types hold a manifest as written and, once its templates
//! are filled in, the plugin's part of a generation.

mod check;
mod effect;
mod format;
mod input;
mod reference;
mod template;
mod validate;

use std::path::Path;
use std::sync::{Arc, OnceLock};

use anyhow::{Context as _, Result};

pub use self::check::{Check, OnChange, Remedy, Test, Watch};
pub use self::effect::{Binary, Edit, Exclusive, RequiredProgram, SetupStep};
pub use self::format::{EntryPoint, Manifest};
pub use self::input::{Input, InputType};
pub use self::reference::{Field, Invocation};
pub use self::template::{Scope, as_text, fill_late};
use super::parse::parse_toml;
use crate::edit::{text, versioned};
use crate::model::{Hint, PackageName};

/// The name and the text of each file in `manifests/`.
pub const BUILT_IN: &[(&str, &str)] = &include!(concat!(env!("OUT_DIR"), "/manifests.rs"));
/// What each of them is for, in the same order.
pub const SUMMARIES: &[&str] = &include!(concat!(env!("OUT_DIR"), "/summaries.rs"));
/// Each of them as JSON, which is quicker to parse.
const AS_JSON: &[&str] = &include!(concat!(env!("OUT_DIR"), "/as_json.rs"));

impl Manifest {
    pub fn parse(text: &str, name: &str) -> Result<Self> {
        let manifest: Self = parse_toml(text, name)?;
        versioned::ensure_known(manifest.schema, Path::new(name))?;
        Ok(manifest)
    }

    /// An apply asks for each manifest several times, so the built-in ones are parsed once.
    pub fn shared(text: &str, name: &str) -> Result<Arc<Self>> {
        static PARSED: [OnceLock<Arc<Manifest>>; BUILT_IN.len()] =
            [const { OnceLock::new() }; BUILT_IN.len()];
        let Some(index) = BUILT_IN.iter().position(|(_, own)| *own == text) else {
            return Self::parse(text, name).map(Arc::new);
        };
        if let Some(parsed) = PARSED[index].get() {
            return Ok(parsed.clone());
        }
        let parsed = Arc::new(serde_json::from_str(AS_JSON[index])?);
        Ok(PARSED[index].get_or_init(|| parsed).clone())
    }

    /// Parses, and also finds what would otherwise fail only for some inputs.
    pub fn check(text: &str, name: &str) -> Result<Self> {
        let manifest = Self::parse(text, name)?;
        validate::validate(&manifest, text::without_bom(text), name)?;
        Ok(manifest)
    }

    /// The text of a manifest file, once it is known to be valid.
    pub fn read_text(path: &Path) -> Result<String> {
        let text = text::read(path)?
            .with_context(|| format!("there is no manifest at {}", path.display()))
            .hint("check the path")?;
        Self::check(&text, &path.display().to_string())?;
        Ok(text)
    }
}

pub fn built_in(name: &str) -> Option<&'static str> {
    BUILT_IN
        .iter()
        .find(|(known, _)| *known == name)
        .map(|(_, text)| *text)
}

/// The name and the text of the built-in manifest for a distribution.
pub fn built_in_for(package: &PackageName) -> Option<(&'static str, &'static str)> {
    let describes = |(name, text): &(&str, &str)| {
        Manifest::shared(text, name).is_ok_and(|manifest| manifest.package.name == *package)
    };
    BUILT_IN
        .iter()
        .copied()
        .filter(|(_, text)| text.contains(package.as_str()))
        .find(describes)
}

#[cfg(test)]
mod tests {
    #[test]
    fn the_built_in_manifests_pass_their_own_check() {
        for (name, text) in super::BUILT_IN {
            super::Manifest::check(text, name).unwrap();
            super::Manifest::shared(text, name).unwrap();
        }
    }
}
