//! `[hermes]`: which Hermes and which profile the file is for.

use std::collections::BTreeSet;
use std::path::PathBuf;

use anyhow::{Context as _, Result};
use pep440_rs::{Operator, Version, VersionSpecifier, VersionSpecifiers};
use pep508_rs::ExtraName;
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use super::folder::Repository;
use crate::hermes::HERMES_PACKAGE;
use crate::model::{Hint, PackageName, problem};

const UPSTREAM: &str = "https://github.com/NousResearch/hermes-agent.git";
/// From this version on, Hermes is published only as Git tags.
const FIRST_ONLY_IN_GIT: [u64; 2] = [0, 20];

/// The table as it is written.
#[derive(Clone, Default, Deserialize, JsonSchema)]
#[serde(default, deny_unknown_fields, rename_all = "kebab-case")]
pub struct HermesSpec {
    /// The `hermes` command of your own install.
    pub launcher: Option<PathBuf>,
    pub profile: Option<String>,
    /// The version that hermesctl installs, or a range that `update` follows.
    pub version: Option<String>,
    /// Takes it from the package index, under this name.
    pub package: Option<String>,
    /// Takes it from this repository.
    pub git: Option<String>,
    /// A commit or a branch, in place of the version's tag.
    pub rev: Option<String>,
    pub extras: Vec<String>,
    /// The version of Hermes that may delete chats or memories.
    pub allow_data_loss: Option<String>,
    /// The version of Hermes to take though there is no way back from it.
    pub allow_one_way: Option<String>,
    /// The pin that `init --from` takes on a machine that has no Hermes.
    pub fallback: Option<Box<HermesSpec>>,
}

/// The Hermes that the file pins.
#[derive(Clone, PartialEq, Serialize, Deserialize)]
pub struct HermesPin {
    pub version: VersionSpecifiers,
    pub source: HermesSource,
    pub extras: BTreeSet<ExtraName>,
}

/// Where a pinned Hermes comes from.
#[derive(Clone, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "lowercase")]
pub enum HermesSource {
    Index(PackageName),
    Git(Repository),
}

impl HermesSpec {
    pub fn has_pin(&self) -> bool {
        self.version.is_some() || self.rev.is_some()
    }

    /// `None` if the user's own Hermes is used.
    pub fn pin(&self) -> Result<Option<HermesPin>> {
        if !self.has_pin() {
            if self.package.is_some() || self.git.is_some() || !self.extras.is_empty() {
                return Err(problem(
                    "`package`, `git` and `extras` under [hermes] need a `version`",
                    "add one, or take them out",
                ));
            }
            return Ok(None);
        }
        let version = self.version.as_deref().map(version_range);
        let version = version.transpose()?.unwrap_or_default();
        let extra = |name: &String| {
            name.parse()
                .with_context(|| format!("`{name}` under [hermes] is not the name of an extra"))
        };
        Ok(Some(HermesPin {
            source: self.source(&version)?,
            version,
            extras: self.extras.iter().map(extra).collect::<Result<_>>()?,
        }))
    }

    fn source(&self, version: &VersionSpecifiers) -> Result<HermesSource> {
        let names_git = self.git.is_some() || self.rev.is_some();
        Ok(match &self.package {
            Some(_) if names_git => {
                return Err(problem(
                    "[hermes] names both a `package` and a repository",
                    "keep `package`, or keep `git` and `rev`",
                ));
            }
            Some(name) => HermesSource::Index(
                name.parse()
                    .with_context(|| format!("`{name}` under [hermes] is not a package's name"))?,
            ),
            None if !names_git && version.iter().any(ends_before_git) => {
                HermesSource::Index(HERMES_PACKAGE.parse()?)
            }
            None => {
                let url = self.git.as_deref().unwrap_or(UPSTREAM);
                HermesSource::Git(Repository::new(url, self.rev.as_deref(), None)?)
            }
        })
    }
}

impl HermesSource {
    /// The range of the versions that are not only in Git.
    pub fn versions_on_index() -> String {
        format!("<{}", Version::new(FIRST_ONLY_IN_GIT))
    }
}

impl HermesPin {
    /// `None` for a range.
    pub fn exact_version(&self) -> Option<&Version> {
        let exact = self
            .version
            .iter()
            .find(|it| *it.operator() == Operator::Equal);
        exact.map(VersionSpecifier::version)
    }

    /// As it may be stored or shown.
    pub fn without_login(&self) -> Self {
        let mut pin = self.clone();
        if let HermesSource::Git(repository) = &mut pin.source {
            *repository = repository.without_login();
        }
        pin
    }
}

/// A bare version stands for that one alone.
fn version_range(text: &str) -> Result<VersionSpecifiers> {
    let text = text.trim();
    let range = match text {
        "*" => String::new(),
        _ if text.is_empty() || text.starts_with(char::is_alphanumeric) => format!("=={text}"),
        _ => text.to_owned(),
    };
    range
        .parse()
        .ok()
        .with_context(|| format!("`{text}` is not a version of Hermes"))
        .hint("give one such as 0.19.0, or a range such as 0.22.* or >=0.22")
}

/// Whether it rules out every version that only Git has.
fn ends_before_git(bound: &VersionSpecifier) -> bool {
    let first = Version::new(FIRST_ONLY_IN_GIT);
    let version = bound.version();
    match bound.operator() {
        Operator::Equal | Operator::LessThanEqual => *version < first,
        Operator::EqualStar => *version < first && version.release().len() > 1,
        Operator::TildeEqual => *version < first && version.release().len() > 2,
        Operator::LessThan => *version <= first,
        _ => false,
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn pin(table: &str) -> Result<Option<HermesPin>> {
        toml::from_str::<HermesSpec>(table).unwrap().pin()
    }

    #[test]
    fn the_version_chooses_the_source_unless_the_file_does() {
        let cases = [
            ("version = '0.19.0'", true),
            ("version = 'v0.14'", true),
            ("version = '0.19.*'", true),
            ("version = '>=0.14,<0.20'", true),
            ("version = '~=0.19.0'", true),
            ("version = '~=0.19'", false),
            ("version = '0.*'", false),
            ("version = '>=0.19'", false),
            ("version = '*'", false),
            ("version = '0.22.2'", false),
            ("version = '0.19.0'\ngit = '../hermes'", false),
            ("rev = 'abc1234'", false),
            ("version = '0.22.2'\npackage = 'mine'", true),
        ];
        for (table, is_index) in cases {
            let source = pin(table).unwrap().unwrap().source;
            assert_eq!(
                matches!(source, HermesSource::Index(_)),
                is_index,
                "{table}"
            );
        }
    }

    #[test]
    fn a_mistake_is_named() {
        let cases = [
            ("version = 'latest'", "not a version"),
            ("version = ''", "not a version"),
            ("git = 'x'", "need a `version`"),
            ("version = '1'\npackage = 'a'\nrev = 'b'", "both"),
            (
                "version = '1'\nextras = ['a b']",
                "not the name of an extra",
            ),
            ("rev = '--upload-pack=x'", "not a branch"),
        ];
        for (table, expected) in cases {
            let error = format!("{:#}", pin(table).err().unwrap());
            assert!(error.contains(expected), "{table}: {error}");
        }
    }
}
