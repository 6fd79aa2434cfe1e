//! `release.toml`: what a plugin's author would otherwise repeat in flags.

use std::collections::BTreeMap;
use std::path::{Path, PathBuf};

use anyhow::{Context as _, Result};
use schemars::JsonSchema;
use serde::Deserialize;
use url::Url;

use super::build::BuildInput;
use super::platform::TargetPlatform;
use super::rollout_plan::RolloutPlan;
use crate::edit::{text, versioned};
use crate::model::{Period, Sha256, Tier, problem};
use crate::os::Environment;
use crate::spec::{Location, PublicKey, parse_toml};

pub const FILE_NAME: &str = "release.toml";

/// The parsed `release.toml`.
#[derive(Default, Deserialize, JsonSchema)]
#[serde(default, deny_unknown_fields, rename_all = "kebab-case")]
pub struct ReleaseFile {
    schema: u32,
    keys: Vec<String>,
    pub manifest: Option<PathBuf>,
    pub dependencies: Option<PathBuf>,
    /// Files that look like secrets and are none, by their paths in the wheel.
    pub public_files: Vec<String>,
    pub stores: BTreeMap<String, StoreSpec>,
    pub binaries: Binaries,
    pub hermesctl: Binaries,
    pub gate: Gate,
    pub rollout: Option<RolloutPlan>,
    /// Where its relative paths start.
    #[serde(skip)]
    pub folder: PathBuf,
}

/// One named store in it.
#[derive(Clone, Default, Deserialize, JsonSchema)]
#[serde(default, deny_unknown_fields, rename_all = "kebab-case")]
pub struct StoreSpec {
    pub location: String,
    /// Where clients reach it.
    pub url: Option<String>,
    pub endpoint: Option<String>,
    pub region: Option<String>,
    pub virtual_hosted: Option<bool>,
    /// Whether the endpoint is a domain of your own that stands for this one bucket.
    pub custom_domain: bool,
    /// Whether clients need a login, so that nothing is fetched as a stranger.
    pub private: bool,
    /// The public keys that this store's clients trust, in place of the file's `keys`.
    pub keys: Vec<String>,
    pub conditional_writes: Option<bool>,
    /// What the names of its variables begin with, in place of `AWS`.
    pub credentials: Option<String>,
    pub branch_builds: Option<bool>,
    /// Where clients that opt in put their reports.
    #[schemars(with = "Option<String>")]
    pub report_url: Option<Url>,
    /// The folder or s3://bucket/prefix in which those land, where the address does not show it.
    pub reports: Option<String>,
}

/// A binary for each platform.
#[derive(Default, Deserialize, JsonSchema)]
#[serde(default, deny_unknown_fields)]
pub struct Binaries {
    pub name: Option<String>,
    pub version: Option<String>,
    platforms: BTreeMap<TargetPlatform, Pinned>,
}

#[derive(Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
struct Pinned {
    /// A path or an address, in which `{version}` is filled in.
    from: String,
    sha256: Option<Sha256>,
}

/// What `try --release` demands of a build.
#[derive(Default, Deserialize, JsonSchema)]
#[serde(default, deny_unknown_fields)]
pub struct Gate {
    pub tier: Option<Tier>,
    /// How long the gateway is watched after the proof.
    pub soak: Option<Period>,
    /// The tools that are called afterwards, each as `--call` takes it.
    pub calls: Vec<String>,
    /// The plugin's inputs. HERMESCTL_GATE_INPUTS adds the secret ones.
    pub inputs: BTreeMap<String, serde_json::Value>,
}

impl ReleaseFile {
    /// The named file, which must exist; or else the one in the working folder, which need not.
    pub fn find(env: &Environment, named: Option<&Path>) -> Result<Self> {
        let path = env.absolute(named.unwrap_or(Path::new(FILE_NAME)));
        let text = text::read(&path)?;
        if text.is_none() && named.is_some() {
            return Err(problem(
                format!("there is no {}", path.display()),
                "`hermesctl release init` writes one",
            ));
        }
        let file: Self = parse_toml(&text.unwrap_or_default(), &path.display().to_string())?;
        versioned::ensure_known(file.schema, &path)?;
        if let Some(plan) = &file.rollout {
            plan.validate()
                .with_context(|| path.display().to_string())?;
        }
        Ok(Self {
            folder: path.with_file_name(""),
            ..file
        })
    }

    /// Those of the store with this name, or else the file's.
    pub fn keys(&self, store: Option<&str>, env: &Environment) -> Result<Vec<PublicKey>> {
        let own = store.and_then(|name| Some(&self.stores.get(name)?.keys));
        let keys = own.filter(|keys| !keys.is_empty()).unwrap_or(&self.keys);
        PublicKey::parse_all(keys, env, &self.folder)
            .with_context(|| format!("`keys` in {FILE_NAME} cannot be used"))
    }

    pub fn inputs(
        &self,
        binaries: &Binaries,
        env: &Environment,
    ) -> Result<BTreeMap<TargetPlatform, BuildInput>> {
        let input = |(platform, pinned): (&TargetPlatform, &Pinned)| {
            let from = pinned
                .from
                .replace("{version}", binaries.version.as_deref().unwrap_or_default());
            Ok((
                *platform,
                BuildInput {
                    location: Location::parse(&from, env, &self.folder)?,
                    sha256: pinned.sha256,
                },
            ))
        };
        binaries.platforms.iter().map(input).collect()
    }
}
