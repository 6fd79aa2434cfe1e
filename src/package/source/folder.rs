//! Packs a plugin's folder as a wheel. From there on it is locked, verified, loaded and rolled back
//! like any other.

use std::collections::BTreeMap;
use std::ffi::OsStr;
use std::io::ErrorKind;
use std::path::{Path, PathBuf};

use anyhow::{Context as _, Result, ensure};
use pep440_rs::Version;
use serde::{Deserialize, Serialize};

use super::fetch::Fetcher;
use super::{git, private_files, requirements};
use crate::edit::{Document, Format};
use crate::hermes::{Kind, MEMORY_GROUP, PLUGIN_GROUP};
use crate::model::{PackageName, Sha256, problem};
use crate::os::{Environment, files};
use crate::package::wheel::WheelWriter;
use crate::spec::{Folder, Location, Repository, Source, SpecFile, as_text};

/// The package that the folders' modules lie in.
const NAMESPACE: &str = "hermesctl_plugins";
const PACKAGE_PREFIX: &str = "folder-plugin-";
const PLUGIN_YAML_NAMES: [&str; 2] = ["plugin.yaml", "plugin.yml"];
const LEFT_OUT: [&str; 8] = [
    ".git",
    ".env",
    ".DS_Store",
    "__pycache__",
    "node_modules",
    ".mypy_cache",
    ".pytest_cache",
    ".ruff_cache",
];
/// Our own files may lie in a checkout. The lock holds the checkout's hash, so it cannot be part of
/// it.
const OUR_PREFIXES: [&str; 4] = [
    "pylock.",
    "hermesctl.toml",
    "hermesctl-bundle.zip",
    ".hermesctl-",
];
const MAX_FILES: usize = 20_000;
const MAX_SIZE: u64 = 256 << 20;

/// A folder as it was when it was packed.
#[derive(Clone, PartialEq, Serialize, Deserialize)]
pub struct Packed {
    #[serde(flatten)]
    pub from: Folder,
    pub commit: Option<String>,
    /// The hash of its files' names and contents.
    pub content: Sha256,
    pub package: PackageName,
    pub version: Version,
    /// Kept apart from `content`, since Windows has no modes.
    executables: Sha256,
    /// Names the wheel in the cache.
    wheel: Sha256,
}

impl Packed {
    /// Takes the commit of `locked` if there is one, and otherwise the one that the repository has
    /// now.
    pub fn from_git(
        repository: &Repository,
        locked: Option<&Self>,
        base: &Path,
        env: &Environment,
        fetcher: &Fetcher,
    ) -> Result<Self> {
        let rev = locked
            .and_then(|packed| packed.commit.as_deref())
            .or(repository.rev.as_deref())
            .unwrap_or("HEAD");
        let scratch = files::scratch_dir()?;
        let commit = git::check_out(env, &repository.address(env, base), rev, scratch.path())?;
        let folder = scratch
            .path()
            .join(repository.subdirectory.as_deref().unwrap_or_default());
        let files = Files::read(&folder, Some(scratch.path()), None)?;
        let packed = files.pack(
            Folder::Git(repository.without_login()),
            Some(commit),
            repository.name(),
            fetcher,
        )?;
        if locked
            .is_some_and(|other| (other.content, &other.commit) != (packed.content, &packed.commit))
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
    pub fn from_path(
        folder: &Path,
        named: &Path,
        file: &SpecFile,
        locked: Option<&Self>,
        fetcher: &Fetcher,
    ) -> Result<Self> {
        let files = Files::read(folder, None, file.path.canonicalize().ok())?;
        let is_same = |packed: &&Self| {
            (packed.content, packed.executables) == (files.hash(), files.executables())
        };
        match locked.filter(|packed| is_same(packed) && packed.is_cached(fetcher)) {
            Some(same) => Ok(same.clone()),
            None => files.pack(
                Folder::Path(named.to_owned()),
                None,
                &files::name_of(folder),
                fetcher,
            ),
        }
    }

    /// The wheel may still differ, as it does where files have no modes.
    pub fn has_same_files(&self, other: &Self) -> bool {
        (&self.from, &self.commit, self.content) == (&other.from, &other.commit, other.content)
    }

    /// The name in its `plugin.yaml`, normalised.
    pub fn plugin_name(package: &PackageName) -> Option<&str> {
        package.as_str().strip_prefix(PACKAGE_PREFIX)
    }

    pub fn is_cached(&self, fetcher: &Fetcher) -> bool {
        self.cached(fetcher).exists()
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

pub fn is_left_out(path: &Path) -> bool {
    let name = files::name_of(path);
    LEFT_OUT.contains(&name.as_str()) || OUR_PREFIXES.iter().any(|prefix| name.starts_with(prefix))
}

/// Follows links, and passes over caches and virtual environments. Ignore files do not count, since
/// a plugin may need what its build has made. A link to a folder above is passed over too, unless
/// it has to be refused.
fn walk(folder: &Path, is_fenced: bool) -> ignore::Walk {
    let root = folder.canonicalize().unwrap_or_default();
    let is_wanted = move |entry: &ignore::DirEntry| {
        let path = entry.path();
        let leads_above = !is_fenced
            && entry.path_is_symlink()
            && path.canonicalize().is_ok_and(|real| root.starts_with(real));
        !is_left_out(path) && !path.join("pyvenv.cfg").exists() && !leads_above
    };
    let mut builder = ignore::WalkBuilder::new(folder);
    builder
        .standard_filters(false)
        .follow_links(true)
        .sort_by_file_name(OsStr::cmp)
        .filter_entry(is_wanted);
    builder.build()
}

fn file_name(package: &PackageName, version: &Version) -> String {
    format!("{}-{version}-py3-none-any.whl", package.with_underscores())
}

/// Each file's content and whether it is executable, by its path with forward slashes.
#[derive(Default)]
struct Files {
    by_path: BTreeMap<String, (Vec<u8>, bool)>,
    size: u64,
    /// The real path of the file that declares it.
    declaration: Option<PathBuf>,
    /// The files that are left out because they hold its author's secrets.
    private: Vec<String>,
}

impl Files {
    /// With a `fence`, no link may lead out of that: a stranger's repository must not get to copy
    /// the user's files.
    fn read(folder: &Path, fence: Option<&Path>, declaration: Option<PathBuf>) -> Result<Self> {
        if !folder.is_dir() {
            let name = fence
                .and_then(|top| folder.strip_prefix(top).ok())
                .unwrap_or(folder);
            return Err(problem(
                format!("there is no folder {}", name.display()),
                "check the path",
            ));
        }
        let mut files = Self {
            declaration,
            ..Self::default()
        };
        let fence = fence.map(Path::canonicalize).transpose()?;
        for entry in walk(folder, fence.is_some()) {
            let path = match entry {
                Ok(entry) => entry.into_path(),
                Err(error)
                    if error
                        .io_error()
                        .is_some_and(|cause| cause.kind() == ErrorKind::PermissionDenied) =>
                {
                    return Err(error.into());
                }
                // A link may lead nowhere, or round in a circle.
                Err(_) => continue,
            };
            let parts: Vec<_> = path
                .strip_prefix(folder)?
                .iter()
                .map(OsStr::to_string_lossy)
                .collect();
            files.add(&path, parts.join("/"), fence.as_deref())?;
        }
        Ok(files)
    }

    fn add(&mut self, path: &Path, name: String, fence: Option<&Path>) -> Result<()> {
        let real = fs_err::canonicalize(path)?;
        let is_inside_fence =
            fence.is_none_or(|top| real.starts_with(top) && !real.starts_with(top.join(".git")));
        ensure!(
            is_inside_fence,
            "the link `{name}` leads out of the repository"
        );
        let found = fs_err::metadata(&real)?;
        if !found.is_file() || self.declaration.as_ref() == Some(&real) {
            return Ok(());
        }
        // What a repository has committed is public.
        if fence.is_none() && private_files::is_private(path) {
            self.private.push(name);
            return Ok(());
        }
        self.size += found.len();
        ensure!(
            self.size <= MAX_SIZE && self.by_path.len() < MAX_FILES,
            "it has more than the limit of {MAX_FILES} files or {} MiB",
            MAX_SIZE >> 20
        );
        let is_executable = files::mode_of(&found).is_some_and(|mode| mode & 0o100 != 0);
        self.by_path
            .insert(name, (fs_err::read(real)?, is_executable));
        Ok(())
    }

    fn hash(&self) -> Sha256 {
        Sha256::of_json(
            &self
                .by_path
                .iter()
                .map(|(name, (bytes, _))| (name, Sha256::of(bytes)))
                .collect::<Vec<_>>(),
        )
    }

    fn executables(&self) -> Sha256 {
        Sha256::of_json(
            &self
                .by_path
                .iter()
                .filter(|(_, file)| file.1)
                .map(|(name, _)| name)
                .collect::<Vec<_>>(),
        )
    }

    /// Hermes's installer turns `config.yaml.example` into `config.yaml`, and plugins count on
    /// that.
    fn with_examples_copied(mut self) -> BTreeMap<String, (Vec<u8>, bool)> {
        let examples = self.by_path.iter().filter(|(name, _)| !name.contains('/'));
        let copies = examples.filter_map(|(name, file)| {
            Some((name.strip_suffix(".example")?.to_owned(), file.clone()))
        });
        for (name, file) in copies
            .filter(|(name, _)| !name.is_empty())
            .collect::<Vec<_>>()
        {
            self.by_path.entry(name).or_insert(file);
        }
        self.by_path
    }

    fn text(&self, name: &str) -> Option<String> {
        self.by_path
            .get(name)
            .map(|(bytes, _)| String::from_utf8_lossy(bytes).into_owned())
    }

    fn pack(
        self,
        from: Folder,
        commit: Option<String>,
        folder_name: &str,
        fetcher: &Fetcher,
    ) -> Result<Packed> {
        if !self.private.is_empty() {
            let names = self.private.join(", ");
            fetcher.report.warn(&format!(
                "these look like secrets that Git ignores, and are left out: {names}"
            ));
        }
        let manifest = PLUGIN_YAML_NAMES
            .iter()
            .find_map(|name| self.text(name))
            .ok_or_else(|| self.no_manifest())?;
        let about = Document::parse(Format::Yaml, Some(manifest))
            .context("its plugin.yaml does not parse")?
            .tree;
        let code = self.text("__init__.py").ok_or_else(|| {
            problem(
                "it has no __init__.py beside its plugin.yaml, so Hermes could not load it",
                "tell its author",
            )
        })?;
        let name = about["name"].as_str().unwrap_or(folder_name);
        let package = match format!("{PACKAGE_PREFIX}{name}").parse::<PackageName>() {
            Ok(package) if name.starts_with(char::is_alphanumeric) => package,
            _ => {
                let hint = "use ASCII letters, digits, dashes and underscores in plugin.yaml";
                return Err(problem(format!("`{name}` cannot be a plugin's name"), hint));
            }
        };
        let version = as_text(&about["version"])
            .parse()
            .unwrap_or_else(|_| Version::new([0]));

        let mut wheel = WheelWriter::pure(
            package.as_str(),
            &version.to_string(),
            requirements::headers(&about, self.text("pyproject.toml"), fetcher.report)?.into_iter(),
        );
        let is_memory = about
            .as_object()
            .is_some_and(|about| Kind::is_memory_folder(about, &code));
        let group = if is_memory {
            MEMORY_GROUP
        } else {
            PLUGIN_GROUP
        };
        let module = name.replace(['-', '.'], "_");
        wheel.describe(
            "entry_points.txt",
            format!("[{group}]\n{name} = {NAMESPACE}.{module}\n"),
        );
        let content = self.hash();
        let executables = self.executables();
        wheel.files.extend(
            self.with_examples_copied()
                .into_iter()
                .map(|(path, file)| (format!("{NAMESPACE}/{module}/{path}"), file)),
        );
        let wheel = fetcher
            .keep(&file_name(&package, &version), wheel.finish()?.as_slice())?
            .sha256;
        Ok(Packed {
            from,
            commit,
            content,
            package,
            version,
            executables,
            wheel,
        })
    }

    fn no_manifest(&self) -> anyhow::Error {
        let folders = self
            .by_path
            .keys()
            .filter_map(|path| path.rsplit_once('/'))
            .filter(|(_, name)| PLUGIN_YAML_NAMES.contains(name));
        let hint = match folders
            .map(|(folder, _)| folder)
            .take(10)
            .collect::<Vec<_>>()
            .join(", ")
        {
            none if none.is_empty() => {
                "if it is a Python project, install its wheel: nothing is built from source".into()
            }
            folders => {
                format!("name the plugin's own folder, for Git with `subdirectory`: {folders}")
            }
        };
        problem("it has no plugin.yaml", hint)
    }
}
