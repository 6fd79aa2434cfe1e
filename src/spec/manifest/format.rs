//! The top level of a manifest.

use std::collections::BTreeMap;

use pep440_rs::Version;
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use super::check::{Check, Watch};
use super::effect::{Binary, Edit, Exclusive, Link, ManifestFile, RequiredProgram, SetupStep};
use super::input::Input;
use super::template::Condition;
use crate::model::PackageName;

/// What a plugin needs, and what proves it live. `docs/manifests.md` describes the format.
#[derive(Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
pub struct Manifest {
    #[serde(default)]
    pub(super) schema: u32,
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

/// `[package]`: the distribution that a manifest describes.
#[derive(Deserialize, JsonSchema)]
#[serde(deny_unknown_fields, rename_all = "kebab-case")]
pub struct Package {
    pub name: PackageName,
    #[schemars(with = "Option<String>")]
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

/// An entry point to turn on, always or under a condition.
#[derive(Deserialize, JsonSchema)]
#[serde(
    untagged,
    deny_unknown_fields,
    expecting = "expected a name, or { name = \"...\", when = \"...\" }"
)]
pub enum EntryPoint {
    Always(String),
    Conditional { name: String, when: Condition },
}

/// A name for templates. Of several with one name, the first whose condition holds counts.
#[derive(Serialize, Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
pub struct NamedValue {
    pub name: String,
    pub value: String,
    #[serde(default)]
    when: Condition,
}
