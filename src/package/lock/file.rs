//! The lock file, in PEP 751 form.

use std::collections::{BTreeMap, BTreeSet};
use std::path::{Path, PathBuf};

use anyhow::{Context as _, Result, ensure};
use jiff::Timestamp;
use pep440_rs::Version;
use pep508_rs::{ExtraName, MarkerTree};
use serde::{Deserialize, Serialize};
use serde_json::json;
use url::Url;

use crate::edit::versioned;
use crate::hermes::Host;
use crate::model::{PackageName, PartKey, Sha256};
use crate::package::source::{LockedArchive, Packed, Pin, Pins};
use crate::spec::{Folder, Location, parse_toml};

/// The exact version and the hashes of every package.
#[derive(Clone, Default, PartialEq)]
pub struct Lock {
    /// Whether it was resolved for every platform.
    pub universal: bool,
    /// The plugins' own packages, in a universal lock.
    pub plugins: BTreeSet<PackageName>,
    pub requires_python: Option<String>,
    pub packages: Vec<Locked>,
    pub pins: Pins,
    pub hermes: Option<LockedHermes>,
    /// The files of each skill, and of each entry under `[files]`.
    pub archives: BTreeMap<PartKey, LockedArchive>,
}

/// What `[hermes]` stood for when its source was last asked.
#[derive(Clone, Default, PartialEq, Serialize, Deserialize)]
#[serde(default)]
pub struct LockedHermes {
    pub version: String,
    pub git: Option<String>,
    pub rev: Option<String>,
    pub commit: Option<String>,
    #[serde(skip_serializing_if = "BTreeSet::is_empty")]
    pub extras: BTreeSet<ExtraName>,
    pub package: Option<PackageName>,
    /// For one from the package index: a whole lock of its own, with Hermes and its dependencies.
    pub environment: Option<toml::Table>,
}

/// One package in the lock.
#[derive(Clone, PartialEq)]
pub struct Locked {
    pub name: PackageName,
    pub version: Version,
    pub marker: MarkerTree,
    /// Named by its path or URL, or pinned, rather than found in an index.
    pub is_direct: bool,
    pub wheels: Vec<(Location, Option<Sha256>)>,
    /// The source distribution that we have built its wheel from.
    pub sdist: Option<(Location, Option<Sha256>)>,
    /// When each file reached its index, by the file's name, where the index says.
    pub upload_times: BTreeMap<String, Timestamp>,
}

#[derive(Serialize, Deserialize)]
#[serde(rename_all = "kebab-case")]
struct File {
    lock_version: String,
    #[serde(default)]
    created_by: String,
    requires_python: Option<String>,
    #[serde(default)]
    packages: Vec<Package>,
    #[serde(default)]
    tool: Tools,
}

#[derive(Default, Serialize, Deserialize)]
#[serde(default)]
struct Tools {
    hermesctl: Extras,
}

#[derive(Default, Serialize, Deserialize)]
#[serde(default)]
struct Extras {
    schema: u32,
    universal: bool,
    #[serde(skip_serializing_if = "BTreeSet::is_empty")]
    plugins: BTreeSet<PackageName>,
    #[serde(skip_serializing_if = "Pins::is_empty")]
    pins: Pins,
    hermes: Option<LockedHermes>,
    #[serde(skip_serializing_if = "BTreeMap::is_empty")]
    archives: BTreeMap<PartKey, LockedArchive>,
}

#[derive(Default, Serialize, Deserialize)]
struct Package {
    name: PackageName,
    version: Option<Version>,
    marker: Option<String>,
    archive: Option<Artifact>,
    sdist: Option<Artifact>,
    /// `vcs` and `directory` are written for other tools. We read the pin instead.
    #[serde(skip_deserializing)]
    vcs: Option<serde_json::Value>,
    #[serde(skip_deserializing)]
    directory: Option<serde_json::Value>,
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    wheels: Vec<Artifact>,
}

#[derive(Serialize, Deserialize)]
#[serde(rename_all = "kebab-case")]
struct Artifact {
    url: Option<Url>,
    path: Option<PathBuf>,
    upload_time: Option<toml::value::Datetime>,
    #[serde(default)]
    hashes: BTreeMap<String, String>,
}

impl Locked {
    /// A version from an index, with no files.
    pub fn bare(name: PackageName, version: Version) -> Self {
        Self {
            name,
            version,
            marker: MarkerTree::default(),
            is_direct: false,
            wheels: Vec::new(),
            sdist: None,
            upload_times: BTreeMap::new(),
        }
    }

    /// Whether the package's environment marker holds on this host.
    pub fn applies_to(&self, host: &Host) -> bool {
        self.marker.evaluate(&host.markers, &[])
    }
}

impl Lock {
    /// With no text, it is empty.
    pub fn parse_or_empty(text: Option<&str>, path: &Path) -> Result<Self> {
        text.map_or(Ok(Self::default()), |text| Self::parse(text, path))
    }

    /// The Hermes that the text locks. Most locks have none, and are then not parsed.
    pub fn hermes_in(text: Option<&str>, path: &Path) -> Result<Option<LockedHermes>> {
        let text = text.filter(|text| text.contains("tool.hermesctl.hermes"));
        Ok(Self::parse_or_empty(text, path)?.hermes)
    }

    /// The text with this Hermes in it, or with none. A lock with nothing in it has no text.
    pub fn text_with_hermes(
        text: Option<String>,
        hermes: Option<LockedHermes>,
        path: &Path,
    ) -> Result<Option<String>> {
        if Self::hermes_in(text.as_deref(), path)? == hermes {
            return Ok(text);
        }
        let lock = Self {
            hermes,
            ..Self::parse_or_empty(text.as_deref(), path)?
        };
        lock.render_unless_empty(path)
    }

    /// The text with these archives in it, in place of those that it has.
    pub fn text_with_archives(
        text: Option<String>,
        archives: BTreeMap<PartKey, LockedArchive>,
        path: &Path,
    ) -> Result<Option<String>> {
        if archives.is_empty()
            && !text
                .as_ref()
                .is_some_and(|it| it.contains("tool.hermesctl.archives"))
        {
            return Ok(text);
        }
        let lock = Self::parse_or_empty(text.as_deref(), path)?;
        if lock.archives == archives {
            return Ok(text);
        }
        Self { archives, ..lock }.render_unless_empty(path)
    }

    fn render_unless_empty(&self, path: &Path) -> Result<Option<String>> {
        let has_anything =
            self.hermes.is_some() || !self.packages.is_empty() || !self.archives.is_empty();
        has_anything.then(|| self.render(path)).transpose()
    }

    /// Adds these entries, in place of any that have their names.
    pub fn replace(&mut self, entries: Vec<Locked>) {
        self.packages
            .retain(|old| entries.iter().all(|new| new.name != old.name));
        self.packages.extend(entries);
        self.packages.sort_by(|a, b| a.name.cmp(&b.name));
    }

    pub fn wheels_mut(&mut self) -> impl Iterator<Item = &mut (Location, Option<Sha256>)> {
        self.packages.iter_mut().flat_map(|it| &mut it.wheels)
    }

    /// `path` is where the text lies, which is where its relative paths start.
    pub fn parse(text: &str, path: &Path) -> Result<Self> {
        let file: File = parse_toml(text, &path.display().to_string())?;
        versioned::ensure_known(file.tool.hermesctl.schema, path)?;
        ensure!(
            file.lock_version.starts_with("1."),
            "{} has lock-version {}",
            path.display(),
            file.lock_version
        );
        let folder = path.parent().unwrap_or(path);
        let extras = file.tool.hermesctl;
        let pins = extras.pins;
        let read = |mut package: Package| {
            let name = package.name.clone();
            package.version = package
                .version
                .or_else(|| Some(packed(&pins, &name)?.version.clone()));
            package
                .into_locked(folder)
                .with_context(|| format!("{}: the entry for {name} is not usable", path.display()))
        };
        let mut packages: Vec<Locked> =
            file.packages.into_iter().map(read).collect::<Result<_>>()?;
        for locked in packages.iter_mut() {
            locked.is_direct |= pins.values().any(|pin| *pin.package() == locked.name);
        }
        Ok(Self {
            universal: extras.universal,
            plugins: extras.plugins,
            requires_python: file.requires_python,
            packages,
            pins,
            hermes: extras.hermes,
            archives: extras.archives,
        })
    }

    pub fn render(&self, path: &Path) -> Result<String> {
        let folder = path.parent().unwrap_or(path);
        let package = |locked: &Locked| {
            if let Some(packed) = packed(&self.pins, &locked.name) {
                return Package::of_folder(packed);
            }
            let mut wheels: Vec<_> = locked
                .wheels
                .iter()
                .map(|wheel| Artifact::new(wheel, locked, folder))
                .collect();
            Package {
                name: locked.name.clone(),
                version: Some(locked.version.clone()),
                marker: locked.marker.try_to_string(),
                archive: wheels.pop_if(|_| {
                    locked.is_direct && self.pins.values().all(|pin| *pin.package() != locked.name)
                }),
                sdist: locked
                    .sdist
                    .as_ref()
                    .map(|it| Artifact::new(it, locked, folder)),
                wheels,
                ..Package::default()
            }
        };
        let file = File {
            lock_version: "1.0".into(),
            created_by: "hermesctl".into(),
            requires_python: self.requires_python.clone(),
            packages: self.packages.iter().map(package).collect(),
            tool: Tools {
                hermesctl: Extras {
                    schema: versioned::SCHEMA,
                    universal: self.universal,
                    plugins: self.plugins.clone(),
                    pins: self.pins.clone(),
                    hermes: self.hermes.clone(),
                    archives: self.archives.clone(),
                },
            },
        };
        Ok(format!(
            "# Written by hermesctl. Change it with `hermesctl update` or `hermesctl lock`.\n{}",
            toml::to_string(&file)?
        ))
    }
}

fn packed<'a>(pins: &'a Pins, package: &PackageName) -> Option<&'a Packed> {
    pins.values().find_map(|pin| match pin {
        Pin::Folder(packed) if packed.package == *package => Some(packed),
        _ => None,
    })
}

impl Package {
    /// Its wheel lies only in this machine's cache, so the lock names the folder.
    fn of_folder(packed: &Packed) -> Self {
        let (vcs, directory) = match &packed.from {
            Folder::Git(it) => {
                let place = if it.url.contains(':') { "url" } else { "path" };
                let mut vcs = json!({
                    "type": "git",
                    place: it.url,
                    "requested-revision": it.rev,
                    "commit-id": packed.commit,
                    "subdirectory": it.subdirectory,
                });
                if let Some(keys) = vcs.as_object_mut() {
                    keys.retain(|_, value| !value.is_null());
                }
                (Some(vcs), None)
            }
            Folder::Path(path) => (None, Some(json!({ "path": path.to_string_lossy() }))),
        };
        Self {
            name: packed.package.clone(),
            vcs,
            directory,
            ..Self::default()
        }
    }

    fn into_locked(self, folder: &Path) -> Result<Locked> {
        let mut upload_times = BTreeMap::new();
        let mut wheel = |artifact: Artifact| {
            let location = match (artifact.path, artifact.url) {
                (Some(path), _) => Location::Path(folder.join(path)),
                (None, url) => {
                    Location::from_url(url.context("a wheel has neither a url nor a path")?)?
                }
            };
            let sha256 = artifact
                .hashes
                .get("sha256")
                .map(|hash| hash.parse())
                .transpose()
                .map_err(anyhow::Error::msg)?;
            let uploaded = artifact
                .upload_time
                .and_then(|it| it.to_string().parse().ok());
            upload_times.extend(uploaded.map(|time| (location.file_name(), time)));
            anyhow::Ok((location, sha256))
        };
        Ok(Locked {
            name: self.name,
            version: self.version.context("it has no version")?,
            marker: self
                .marker
                .map(|marker| marker.parse())
                .transpose()?
                .unwrap_or_default(),
            is_direct: self.archive.is_some(),
            sdist: self.sdist.map(&mut wheel).transpose()?,
            wheels: self
                .archive
                .into_iter()
                .chain(self.wheels)
                .map(wheel)
                .collect::<Result<_>>()?,
            upload_times,
        })
    }
}

impl Artifact {
    fn new(
        (location, sha256): &(Location, Option<Sha256>),
        locked: &Locked,
        folder: &Path,
    ) -> Self {
        let uploaded = locked.upload_times.get(&location.file_name());
        let hashes = sha256
            .iter()
            .map(|hash| ("sha256".to_owned(), hash.to_string()))
            .collect();
        let (url, path) = match location.without_login() {
            Location::Url(url) => (Some(url), None),
            // A wheel that `hermesctl.toml` names by a relative path moves with that file, and so
            // with the lock.
            Location::Path(path) => (
                None,
                Some(path.strip_prefix(folder).unwrap_or(&path).into()),
            ),
        };
        Self {
            url,
            path,
            upload_time: uploaded.and_then(|it| it.to_string().parse().ok()),
            hashes,
        }
    }
}
