//! Packs a plugin's folder as a wheel. From there on it is locked, verified and rolled back like
//! any other.

use std::collections::BTreeSet;
use std::path::{Path, PathBuf};

use anyhow::Result;
use pep440_rs::Version;
use pep508_rs::ExtraName;
use serde::{Deserialize, Serialize};
use serde_json::Value;

use super::checkout::{Checkout, FROM_ABOVE};
use super::fetch::Fetcher;
use super::{git, requirements};
use crate::hermes::{Kind, MEMORY_GROUP, PLUGIN_GROUP};
use crate::model::{PackageName, Sha256, problem};
use crate::os::{Environment, files};
use crate::package::wheel::{FOLDER_NAMESPACE, WheelWriter};
use crate::spec::{Folder, Location, Repository, Source, SpecFile, as_text};

const PACKAGE_PREFIX: &str = "folder-plugin-";

/// A folder as it was when it was packed.
#[derive(Clone, PartialEq, Serialize, Deserialize)]
pub struct Packed {
    #[serde(flatten)]
    pub from: Folder,
    pub commit: Option<String>,
    /// The entry of Hermes's catalog that named this commit.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub catalog: Option<String>,
    /// The hash of its files' names and contents.
    pub content: Sha256,
    /// The hash of the files beside its folder that it needs.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    shared: Option<Sha256>,
    pub package: PackageName,
    pub version: Version,
    /// The extras of its `pyproject.toml` whose dependencies the wheel has.
    #[serde(default, skip_serializing_if = "BTreeSet::is_empty")]
    pub extras: BTreeSet<ExtraName>,
    /// Kept apart from `content`, since Windows has no modes.
    executables: Sha256,
    /// Names the wheel in the cache.
    wheel: Sha256,
    /// The files that were left out as secret. Only the apply that has read the folder knows them.
    #[serde(skip)]
    pub private: PrivateNames,
}

/// The names of files that were left out as secret. They are not stored, so comparisons ignore
/// them.
#[derive(Clone, Default)]
pub struct PrivateNames(pub Vec<String>);

impl PartialEq for PrivateNames {
    fn eq(&self, _: &Self) -> bool {
        true
    }
}

/// Packs the folder of one plugin.
pub struct Packer<'a> {
    pub file: &'a SpecFile,
    pub env: &'a Environment,
    pub fetcher: &'a Fetcher<'a>,
    pub extras: &'a BTreeSet<ExtraName>,
    /// What the lock has for the same folder.
    pub locked: Option<&'a Packed>,
}

impl Packer<'_> {
    /// The locked wheel, if it can be used as it is.
    pub fn cached(&self) -> Option<Packed> {
        let is_usable =
            |it: &&Packed| it.extras == *self.extras && it.cached(self.fetcher).exists();
        self.locked.filter(is_usable).cloned()
    }

    /// Takes the locked commit if there is one, and otherwise the one that the repository has now.
    pub fn pack_repository(&self, repository: &Repository) -> Result<Packed> {
        let rev = self
            .locked
            .and_then(|packed| packed.commit.as_deref())
            .or(repository.rev.as_deref())
            .unwrap_or("HEAD");
        let scratch = files::scratch_dir()?;
        let address = repository.address(self.env, &self.file.folder);
        let commit = git::check_out(self.env, &address, rev, scratch.path())?;
        let mut folder = scratch.path().to_owned();
        folder.extend(&repository.subdirectory);
        let checkout = Checkout::read(&folder, Some(scratch.path()), None)?;
        let from = Folder::Git(repository.without_login());
        let packed = Packed {
            commit: Some(commit),
            ..self.pack(checkout, from, repository.name())?
        };
        if let Some(locked) = self.locked
            && (locked.content != packed.content || locked.commit != packed.commit)
        {
            let hint = "if you trust what the repository has now, run `hermesctl update`";
            return Err(problem(
                format!("the files of {rev} differ from their hash in the lock"),
                hint,
            ));
        }
        Ok(packed)
    }

    /// `named` is the path as the file has it.
    pub fn pack_path(&self, folder: &Path, named: &Path) -> Result<Packed> {
        let real = folder.canonicalize().unwrap_or_else(|_| folder.to_owned());
        let checkout = Checkout::read(&real, None, self.file.path.canonicalize().ok())?;
        let is_same = |packed: &Packed| {
            packed.content == checkout.own.hash()
                && packed.executables == checkout.own.executables()
                && packed.shared == shared_hash(&checkout)
        };
        if let Some(same) = self.cached().filter(is_same) {
            return Ok(same);
        }
        let from = Folder::Path(named.to_owned());
        self.pack(checkout, from, &files::name_of(folder))
    }

    /// `default_name` is for a plugin that gives itself none.
    fn pack(&self, checkout: Checkout, from: Folder, default_name: &str) -> Result<Packed> {
        let report = self.fetcher.report;
        let own = &checkout.own;
        let private = [
            &own.private[..],
            &checkout.shared.private,
            &checkout.imported.private,
        ]
        .concat();
        if !private.is_empty() {
            report.warn(&format!(
                "these look like secrets, and are left out: {}\n  if the plugin needs one, copy it into the plugin's folder in the home, where it stays",
                private.join(", ")
            ));
        }
        let layout = own.layout()?;
        let name = folder_name(layout.name().unwrap_or(default_name))?;
        let package: PackageName = format!("{PACKAGE_PREFIX}{name}").parse()?;
        let about = Value::Object(layout.about);
        let version = as_text(&about["version"]).parse();
        let version = version.unwrap_or_else(|_| Version::new([0]));

        // Hermes imports nothing from a `plugin.json` package.
        let pyproject = if layout.parts.is_portable {
            None
        } else {
            own.text(&format!("{}pyproject.toml", layout.inner))
        };
        let headers = requirements::headers(&about, pyproject, self.extras, report)?;
        let mut wheel =
            WheelWriter::pure(package.as_str(), &version.to_string(), headers.into_iter());
        let group = match layout.kinds.0 {
            Kind::Memory => MEMORY_GROUP,
            _ => PLUGIN_GROUP,
        };
        let module = name.replace(['-', '.'], "_");
        wheel.describe(
            "entry_points.txt",
            format!("[{group}]\n{name} = {FOLDER_NAMESPACE}.{module}\n"),
        );

        let content = own.hash();
        let executables = own.executables();
        let shared = shared_hash(&checkout);
        let top = format!("{FOLDER_NAMESPACE}/{module}");
        let own_top = if checkout.shared.by_path.is_empty() {
            top.clone()
        } else {
            format!("{top}/{}", checkout.folder_name)
        };
        for (path, file) in checkout.imported.by_path {
            wheel
                .files
                .insert(format!("{top}/{}{FROM_ABOVE}/{path}", layout.inner), file);
        }
        for (path, file) in checkout.shared.by_path {
            wheel.files.insert(format!("{top}/{path}"), file);
        }
        for (path, file) in checkout.own.with_examples_copied() {
            wheel.files.insert(format!("{own_top}/{path}"), file);
        }
        let wheel = self
            .fetcher
            .keep(&file_name(&package, &version), wheel.finish()?.as_slice())?;
        Ok(Packed {
            from,
            commit: None,
            catalog: None,
            content,
            shared,
            package,
            version,
            extras: self.extras.clone(),
            executables,
            wheel: wheel.sha256,
            private: PrivateNames(private),
        })
    }
}

impl Packed {
    /// The wheel may still differ, as it does where files have no modes.
    pub fn has_same_files(&self, other: &Self) -> bool {
        (&self.from, &self.commit, self.content) == (&other.from, &other.commit, other.content)
    }

    /// The name in its `plugin.yaml`, normalised. `None` for a package that is no folder's.
    pub fn plugin_name(package: &PackageName) -> Option<&str> {
        package.as_str().strip_prefix(PACKAGE_PREFIX)
    }

    /// A package's name as the user knows it.
    pub fn shown(package: &PackageName) -> &str {
        Self::plugin_name(package).unwrap_or(package.as_str())
    }

    pub fn repository(&self) -> Option<&Repository> {
        match &self.from {
            Folder::Git(repository) => Some(repository),
            Folder::Path(_) => None,
        }
    }

    pub fn source(&self, fetcher: &Fetcher) -> Source {
        let wheels = vec![(Location::Path(self.cached(fetcher)), Some(self.wheel))];
        Source::Pinned {
            package: self.package.clone(),
            version: self.version.clone(),
            wheels,
            carried: Vec::new(),
        }
    }

    fn cached(&self, fetcher: &Fetcher) -> PathBuf {
        fetcher.path_of(self.wheel, &file_name(&self.package, &self.version))
    }
}

fn shared_hash(checkout: &Checkout) -> Option<Sha256> {
    let mut both = [&checkout.shared, &checkout.imported].into_iter();
    both.find(|it| !it.by_path.is_empty()).map(|it| it.hash())
}

/// Hermes takes any name. Ours also names a package, so other characters become dashes.
fn folder_name(name: &str) -> Result<String> {
    let is_kept = |c: char| c.is_ascii_alphanumeric() || "-_.".contains(c);
    let words: Vec<&str> = name
        .split(|c| !is_kept(c))
        .filter(|it| !it.is_empty())
        .collect();
    let joined = words.join("-");
    let kept = joined.trim_matches(['-', '_', '.']);
    if kept.is_empty() || name.contains(['/', '\\']) || name.contains("..") {
        return Err(problem(
            format!("`{}` cannot be a plugin's name", name.escape_debug()),
            "use ASCII letters, digits, dashes and underscores in plugin.yaml",
        ));
    }
    Ok(kept.to_owned())
}

fn file_name(package: &PackageName, version: &Version) -> String {
    format!("{}-{version}-py3-none-any.whl", package.with_underscores())
}
