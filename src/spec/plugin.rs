//! `[plugins.<label>]` in `hermesctl.toml`.

use std::collections::{BTreeMap, BTreeSet};
use std::path::{Path, PathBuf};

use anyhow::{Context as _, Result, ensure};
use pep440_rs::{Operator, Version, VersionSpecifiers};
use pep508_rs::ExtraName;
use schemars::JsonSchema;
use serde::Deserialize;

use super::channel::{Channel, KeyTexts};
use super::folder::{Folder, Repository};
use super::manifest::{self, Manifest};
use super::options::{Dependency, PluginOptions};
use super::source::{Location, Source};
use super::value::ValueSpec;
use crate::hermes::Capability;
use crate::model::{Hint, PackageName, Sha256, problem};
use crate::os::Environment;

/// One plugin's table, as it was written.
#[derive(Clone, Default, Deserialize, JsonSchema)]
#[serde(default, deny_unknown_fields, rename_all = "kebab-case")]
pub struct PluginSpec {
    /// The distribution, where the label is not its name.
    pub package: Option<PackageName>,
    /// One version, or a range such as `>=1.2,<2`.
    version: Option<VersionSpec>,
    /// The path or the address of a wheel.
    pub wheel: Option<String>,
    /// The hash that the wheel must have.
    sha256: Option<Sha256>,
    /// The address of a publisher's store.
    pub channel: Option<String>,
    /// The store's track.
    track: Option<String>,
    /// The keys that sign its releases.
    pub public_key: Option<KeyTexts>,
    /// Whether the supervisor follows the channel.
    pub follow: Option<bool>,
    /// Whether the channel's publisher is told how each release went.
    pub report: Option<bool>,
    /// The address of a repository.
    pub git: Option<String>,
    /// A branch, a tag or a commit.
    rev: Option<String>,
    /// The plugin's folder in the repository.
    subdirectory: Option<String>,
    /// The plugin's folder on this machine.
    pub path: Option<PathBuf>,
    /// The name of an entry in Hermes's catalog.
    pub catalog: Option<String>,
    /// The path of its manifest.
    pub manifest: Option<PathBuf>,
    /// Packages that it needs and does not declare.
    with: Vec<Dependency>,
    /// The extras to install it with.
    #[schemars(with = "Vec<String>")]
    extras: BTreeSet<ExtraName>,
    /// Dependencies to build from their source.
    build: BTreeSet<PackageName>,
    /// What it is allowed beyond the default.
    capabilities: BTreeSet<Capability>,
    /// Whether it stays though Hermes's catalog has recalled it.
    allow_recalled: bool,
    /// Whether it may run though Hermes's security scan calls it dangerous.
    allow_dangerous: bool,
    /// With `false`, it stays locked and is not loaded.
    pub enabled: Option<bool>,
    /// The inputs that were typed or given by flag, and that a new machine has to be given too.
    pub secrets: BTreeSet<String>,
    /// Its manifest's inputs, or else the variables that it asks for.
    pub inputs: BTreeMap<String, ValueSpec>,
}

/// Where the file says that a plugin comes from.
pub enum DeclaredSource {
    Fixed(Source),
    /// It has to be asked which wheel that is today.
    Channel(Channel),
    /// It has to be packed as a wheel.
    Folder(Folder),
    /// Hermes's catalog has to be asked for the repository and the commit of this entry.
    Catalog(String),
}

/// A bare version means exactly that one.
#[derive(Clone, Deserialize, JsonSchema)]
#[serde(try_from = "String")]
struct VersionSpec(#[schemars(with = "String")] VersionSpecifiers);

impl TryFrom<String> for VersionSpec {
    type Error = String;

    fn try_from(text: String) -> Result<Self, String> {
        let exactly = if text.trim().starts_with(|c: char| c.is_ascii_alphanumeric()) {
            "=="
        } else {
            ""
        };
        let parsed = format!("{exactly}{text}").parse().map(Self);
        parsed.map_err(|_| {
            format!("`{text}` is not a version such as \"1.2.0\" or a range such as \">=1.2,<2\"")
        })
    }
}

impl VersionSpec {
    fn exact(&self) -> Result<Version> {
        match &self.0[..] {
            [only] if *only.operator() == Operator::Equal => Ok(only.version().clone()),
            _ => Err(problem(
                "with a `channel`, `version` must be exactly one version",
                "remove it to follow the channel",
            )),
        }
    }
}

impl DeclaredSource {
    /// `None` where only fetching it would tell.
    pub fn package(&self) -> Option<PackageName> {
        match self {
            Self::Fixed(source) => source.package().ok(),
            Self::Channel(channel) => channel.package.clone(),
            Self::Folder(_) | Self::Catalog(_) => None,
        }
    }
}

impl PluginSpec {
    /// The keys that say where a plugin comes from.
    pub const SOURCE_KEYS: [&str; 14] = [
        "package",
        "version",
        "wheel",
        "sha256",
        "channel",
        "track",
        "public-key",
        "follow",
        "report",
        "git",
        "rev",
        "subdirectory",
        "path",
        "catalog",
    ];

    /// With no source of its own, `label` names a built-in manifest or else a distribution.
    /// Relative paths start at `folder`.
    pub fn source(&self, label: &str, folder: &Path, env: &Environment) -> Result<DeclaredSource> {
        self.ensure_one_source()?;
        if let Some(wheel) = &self.wheel {
            let location = Location::parse(wheel, env, folder)?;
            return Ok(DeclaredSource::Fixed(Source::Wheel {
                location,
                sha256: self.sha256,
            }));
        }
        if let Some(url) = &self.git {
            let repository =
                Repository::new(url, self.rev.as_deref(), self.subdirectory.as_deref())?;
            return Ok(DeclaredSource::Folder(Folder::Git(repository)));
        }
        if let Some(path) = &self.path {
            return Ok(DeclaredSource::Folder(Folder::Path(path.clone())));
        }
        if let Some(name) = &self.catalog {
            return Ok(DeclaredSource::Catalog(name.clone()));
        }
        if let Some(address) = &self.channel {
            let keys = self.public_key.as_ref().map_or(&[][..], KeyTexts::all);
            return Ok(DeclaredSource::Channel(Channel {
                package: self.package.clone(),
                version: self.version.as_ref().map(VersionSpec::exact).transpose()?,
                follows: self.follow == Some(true),
                ..Channel::new(address, self.track.as_deref(), keys, env, folder)?
            }));
        }
        let package = match (
            &self.package,
            self.own_manifest(folder, env)?
                .as_deref()
                .or(manifest::built_in(label)),
        ) {
            (Some(package), _) => package.clone(),
            (None, Some(text)) => Manifest::shared(text, label)?.package.name.clone(),
            (None, None) => label
                .parse()
                .ok()
                .context("that is not a distribution's name")
                .hint(
                    "say where it comes from, with `package`, `wheel`, `git`, `path` or `catalog`",
                )?,
        };
        ensure!(
            !package.as_str().is_empty(),
            "the name of its package is empty"
        );
        let version = self
            .version
            .clone()
            .map_or_else(VersionSpecifiers::empty, |spec| spec.0);
        Ok(DeclaredSource::Fixed(Source::Index { package, version }))
    }

    /// Whether it has a source that the lock must pin.
    pub fn moves(&self) -> bool {
        self.channel.is_some() || self.is_folder()
    }

    pub fn is_folder(&self) -> bool {
        self.git.is_some() || self.path.is_some() || self.catalog.is_some()
    }

    pub fn options(&self) -> PluginOptions {
        PluginOptions {
            with: self.with.clone(),
            extras: self.extras.clone(),
            build: self.build.clone(),
            capabilities: self.capabilities.clone(),
            allows_recalled: self.allow_recalled,
            allows_dangerous: self.allow_dangerous,
        }
    }

    /// The key that keeps `update` from moving it, as it would be written.
    pub fn pinning_key(&self) -> Option<String> {
        match (&self.version, &self.rev) {
            (Some(version), _) => Some(format!("version = \"{}\"", version.0)),
            (_, Some(rev)) => Some(format!("rev = {rev:?}")),
            _ => None,
        }
    }

    pub fn without_pin(&self) -> Self {
        Self {
            version: None,
            rev: None,
            ..self.clone()
        }
    }

    /// Whether both name one folder, at whichever commit.
    pub fn is_same_folder(&self, other: &Self) -> bool {
        (&self.git, &self.subdirectory, &self.path, &self.catalog)
            == (&other.git, &other.subdirectory, &other.path, &other.catalog)
    }

    /// Its source as it was written, which may be an address with a login.
    pub fn address(&self) -> Option<&str> {
        self.wheel
            .as_deref()
            .or(self.channel.as_deref())
            .or(self.git.as_deref())
    }

    pub fn own_manifest(&self, folder: &Path, env: &Environment) -> Result<Option<String>> {
        self.manifest
            .as_ref()
            .map(|path| Manifest::read_text(&env.absolute_from(folder, path)))
            .transpose()
    }

    fn ensure_one_source(&self) -> Result<()> {
        let names_package = self.package.is_some() || self.version.is_some();
        let has_channel_keys = self.track.is_some()
            || self.public_key.is_some()
            || self.follow.is_some()
            || self.report.is_some();
        let sources = [
            self.wheel.is_some(),
            self.channel.is_some(),
            self.git.is_some(),
            self.path.is_some(),
            self.catalog.is_some(),
        ];
        let (what, hint) = if sources.iter().filter(|is_given| **is_given).count() > 1 {
            (
                "it has more than one source",
                "keep one of `wheel`, `channel`, `git`, `path` and `catalog`",
            )
        } else if self.is_folder() && names_package {
            (
                "a folder says its own name and version",
                "remove `package` and `version`; `rev` picks a commit",
            )
        } else if (self.rev.is_some() || self.subdirectory.is_some()) && self.git.is_none() {
            (
                "`rev` and `subdirectory` need `git`",
                "add the repository's address, or remove them",
            )
        } else if self.wheel.is_some() && names_package {
            (
                "`wheel` already says which package and version",
                "remove `package` and `version`",
            )
        } else if self.sha256.is_some() && self.wheel.is_none() {
            (
                "`sha256` needs a `wheel`",
                "remove it: the lock holds the hashes of packages",
            )
        } else if has_channel_keys && self.channel.is_none() {
            (
                "`track`, `public-key`, `follow` and `report` need a `channel`",
                "add the channel's address, or remove them",
            )
        } else {
            return Ok(());
        };
        Err(problem(what, hint))
    }
}
