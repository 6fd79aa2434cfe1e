//! The wheels that a plugin is made from. `DeclaredSource` in `plugin.rs` is what the file says,
//! and `kinds/plugins/sources.rs` resolves that to the `Source` here.

use std::fmt;
use std::path::{Path, PathBuf};

use anyhow::{Context as _, Result, bail};
use pep440_rs::{Version, VersionSpecifiers};
use serde::{Deserialize, Serialize};
use url::Url;

use crate::model::{PackageName, Sha256, problem};
use crate::os::{Environment, files};

/// Where a plugin's wheel comes from, once channels and folders have been looked at.
#[derive(Clone, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "lowercase")]
pub enum Source {
    Index {
        package: PackageName,
        version: VersionSpecifiers,
    },
    Wheel {
        location: Location,
        sha256: Option<Sha256>,
    },
    /// Known wheels of one version, and any dependencies that came with them.
    Pinned {
        package: PackageName,
        version: Version,
        wheels: Vec<Artifact>,
        carried: Vec<Artifact>,
    },
}

pub type Artifact = (Location, Option<Sha256>);

/// A file on this machine or on the web.
#[derive(Clone, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "lowercase")]
pub enum Location {
    Path(PathBuf),
    Url(Url),
}

impl Location {
    /// A relative path starts at `base`.
    pub fn parse(text: &str, env: &Environment, base: &Path) -> Result<Self> {
        if !text.contains("://") {
            return Ok(Self::Path(env.absolute_from(base, text)));
        }
        Self::from_url(Url::parse(text).context("not a valid URL")?)
    }

    pub fn from_url(url: Url) -> Result<Self> {
        match url.scheme() {
            "http" | "https" => Ok(Self::Url(url)),
            "file" => Ok(Self::Path(
                url.to_file_path()
                    .ok()
                    .with_context(|| format!("{url} is not a local file"))?,
            )),
            other => bail!("cannot fetch a `{other}:` address; use https, http or a local file"),
        }
    }

    /// `path` has forward slashes.
    pub fn join(&self, path: &str) -> Self {
        match self {
            Self::Path(folder) => Self::Path(
                path.split('/')
                    .fold(folder.clone(), |done, part| done.join(part)),
            ),
            Self::Url(url) => {
                let mut url = url.clone();
                url.path_segments_mut()
                    .expect("an HTTP address has a path")
                    .pop_if_empty()
                    .extend(path.split('/'));
                // S3 and the servers that copy it take a bare plus for a space.
                url.set_path(&url.path().replace('+', "%2B"));
                Self::Url(url)
            }
        }
    }

    /// With its login and query, if it has them.
    pub fn to_url(&self) -> Result<Url> {
        match self {
            Self::Path(path) => Url::from_file_path(path)
                .ok()
                .with_context(|| format!("{self} is not an absolute path")),
            Self::Url(url) => Ok(url.clone()),
        }
    }

    pub fn file_name(&self) -> String {
        match self {
            Self::Path(path) => files::name_of(path),
            Self::Url(url) => {
                let name = url.path().rsplit('/').next().unwrap_or_default();
                percent_encoding::percent_decode_str(name)
                    .decode_utf8_lossy()
                    .into_owned()
            }
        }
    }

    /// As it may be written in a lock: with no user name or password.
    pub fn without_login(&self) -> Self {
        let Self::Url(url) = self else {
            return self.clone();
        };
        let mut url = url.clone();
        let _ = (url.set_username(""), url.set_password(None));
        url.set_fragment(None);
        Self::Url(url)
    }

    pub fn has_secrets(&self) -> bool {
        let Self::Url(url) = self else { return false };
        !url.username().is_empty() || url.password().is_some() || url.query().is_some()
    }

    /// Without its query either, for an address that `hermesctl.toml` has in full.
    pub fn without_secrets(&self) -> Self {
        let mut bare = self.without_login();
        if let Self::Url(url) = &mut bare {
            url.set_query(None);
        }
        bare
    }
}

/// Leaves out the login and the query, which may be secret.
impl fmt::Display for Location {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::Path(path) => path.display().fmt(f),
            Self::Url(url) => write!(f, "{}{}", url.origin().ascii_serialization(), url.path()),
        }
    }
}

impl Source {
    pub fn package(&self) -> Result<PackageName> {
        match self {
            Self::Index { package, .. } | Self::Pinned { package, .. } => Ok(package.clone()),
            Self::Wheel { location, .. } => Ok(WheelName::parse(&location.file_name())?.package),
        }
    }
}

/// What a wheel's file name says: `package-version[-build]-python-abi-platform.whl`.
#[derive(Clone)]
pub struct WheelName {
    pub package: PackageName,
    pub version: Version,
    /// The Python, ABI and platform tags. Each may be several, joined by dots.
    pub tags: [String; 3],
}

impl WheelName {
    pub fn parse(name: &str) -> Result<Self> {
        let parse = || {
            if name.contains(['/', '\\']) {
                return None;
            }
            let parts: Vec<&str> = name.strip_suffix(".whl")?.split('-').collect();
            let ([package, version, python, abi, platform]
            | [package, version, _, python, abi, platform]) = parts[..]
            else {
                return None;
            };
            Some(Self {
                package: package.parse().ok()?,
                version: version.parse().ok()?,
                tags: [python, abi, platform].map(Into::into),
            })
        };
        let hint = match name.contains('*') {
            true => {
                "no file matches that pattern; build the wheel first, as with `uv build --wheel`"
            }
            false => "keep the name it was built with, such as acme_notes-1.0-py3-none-any.whl",
        };
        parse().ok_or_else(|| problem(format!("`{name}` is not the name of a wheel"), hint))
    }
}
