//! Packs a plugin's folder as a wheel. From there on it is locked, verified, loaded and rolled back like any other.

use std::collections::BTreeMap;
use std::path::{Path, PathBuf};

use anyhow::{Context, Result, ensure};
use pep440_rs::Version;
use pep508_rs::{PackageName, Requirement, VersionOrUrl};
use serde::{Deserialize, Serialize};
use serde_json::Value;

use super::{Fetcher, WheelWriter, git};
use crate::edit::{Document, Format, text};
use crate::hermes::kinds::{DEPENDENCY_KEYS, MEMORY_GROUP, PLUGIN_GROUP};
use crate::hermes::{HERMES_PACKAGE, Kind};
use crate::model::{Sha256, problem};
use crate::os::{Environment, files};
use crate::spec::manifest::template::as_text;
use crate::spec::{Folder, Location, Repository, Source, parse_toml};

/// The package that the folders' modules lie in.
const NAMESPACE: &str = "hermesctl_plugins";
const MANIFESTS: [&str; 2] = ["plugin.yaml", "plugin.yml"];
const LEFT_OUT: [&str; 8] =
    [".git", ".env", ".DS_Store", "__pycache__", "node_modules", ".mypy_cache", ".pytest_cache", ".ruff_cache"];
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
    /// Names the wheel in the cache.
    wheel: Sha256,
}

impl Packed {
    /// Takes the commit of `locked` if there is one, and otherwise the one that the repository has now.
    pub fn from_git(
        repository: &Repository,
        locked: Option<&Self>,
        base: &Path,
        env: &Environment,
        fetcher: &Fetcher,
    ) -> Result<Self> {
        let rev = locked.and_then(|it| it.commit.as_deref()).or(repository.rev.as_deref()).unwrap_or("HEAD");
        let scratch = tempfile::tempdir()?;
        let commit = git::check_out(env, &repository.address(env, base), rev, scratch.path())?;
        let folder = scratch.path().join(repository.subdirectory.as_deref().unwrap_or_default());
        let files = Files::read(&folder, Some(scratch.path()))?;
        let packed = files.pack(Folder::Git(repository.without_login()), Some(commit), repository.name(), fetcher)?;
        if locked.is_some_and(|it| (it.content, &it.commit) != (packed.content, &packed.commit)) {
            let hint = "if you trust what the repository has now, run `hermesctl update`";
            return Err(problem(format!("the files of {rev} differ from their hash in the lock"), hint));
        }
        Ok(packed)
    }

    /// `named` is the path as the file has it.
    pub fn from_path(folder: &Path, named: &Path, locked: Option<&Self>, fetcher: &Fetcher) -> Result<Self> {
        let files = Files::read(folder, None)?;
        match locked.filter(|it| it.content == files.hash() && it.is_at_hand(fetcher)) {
            Some(same) => Ok(same.clone()),
            None => files.pack(Folder::Path(named.to_owned()), None, &files::name_of(folder), fetcher),
        }
    }

    pub fn is_at_hand(&self, fetcher: &Fetcher) -> bool {
        self.cached(fetcher).exists()
    }

    pub fn source(&self, fetcher: &Fetcher) -> Source {
        let wheels = vec![(Location::Path(self.cached(fetcher)), Some(self.wheel))];
        Source::Pinned { package: self.package.clone(), version: self.version.clone(), wheels, carried: Vec::new() }
    }

    fn cached(&self, fetcher: &Fetcher) -> PathBuf {
        fetcher.path_of(self.wheel, &file_name(&self.package, &self.version))
    }
}

fn file_name(package: &PackageName, version: &Version) -> String {
    format!("{}-{version}-py3-none-any.whl", package.as_dist_info_name())
}

/// Each file's content and whether it is executable, by its path with forward slashes.
#[derive(Default)]
struct Files {
    by_path: BTreeMap<String, (Vec<u8>, bool)>,
    size: u64,
}

impl Files {
    /// With a `fence`, no link may lead out of that: a stranger's repository must not get to copy the user's files.
    fn read(folder: &Path, fence: Option<&Path>) -> Result<Self> {
        if !folder.is_dir() {
            let name = fence.and_then(|top| folder.strip_prefix(top).ok()).unwrap_or(folder);
            return Err(problem(format!("there is no folder {}", name.display()), "check the path"));
        }
        let mut files = Self::default();
        files.add(folder, "", fence.map(Path::canonicalize).transpose()?.as_deref(), &mut Vec::new())?;
        Ok(files)
    }

    fn add(&mut self, path: &Path, name: &str, fence: Option<&Path>, above: &mut Vec<PathBuf>) -> Result<()> {
        let Ok(real) = path.canonicalize() else { return Ok(()) };
        ensure!(
            fence.is_none_or(|top| real.starts_with(top) && !real.starts_with(top.join(".git"))),
            "the link `{name}` leads out of the repository"
        );
        let found = fs_err::metadata(&real)?;
        if found.is_file() {
            self.size += found.len();
            ensure!(
                self.size <= MAX_SIZE && self.by_path.len() < MAX_FILES,
                "it has more than the limit of {MAX_FILES} files or {} MiB",
                MAX_SIZE >> 20
            );
            let is_executable = files::mode_of(&found).is_some_and(|mode| mode & 0o100 != 0);
            self.by_path.insert(name.to_owned(), (fs_err::read(real)?, is_executable));
        } else if !above.iter().any(|it| it.starts_with(&real)) && !real.join("pyvenv.cfg").exists() {
            above.push(real);
            for child in files::children(path).iter().filter(|it| !LEFT_OUT.iter().any(|name| it.ends_with(name))) {
                self.add(child, format!("{name}/{}", files::name_of(child)).trim_start_matches('/'), fence, above)?;
            }
            above.pop();
        }
        Ok(())
    }

    /// Modes are left out, since Windows has none.
    fn hash(&self) -> Sha256 {
        Sha256::of_json(&self.by_path.iter().map(|(name, (bytes, _))| (name, Sha256::of(bytes))).collect::<Vec<_>>())
    }

    fn text(&self, name: &str) -> Option<String> {
        self.by_path.get(name).map(|(bytes, _)| String::from_utf8_lossy(bytes).into_owned())
    }

    fn pack(self, from: Folder, commit: Option<String>, folder_name: &str, fetcher: &Fetcher) -> Result<Packed> {
        let manifest = MANIFESTS.iter().find_map(|name| self.text(name)).ok_or_else(|| self.no_manifest())?;
        let about = Document::parse(Format::Yaml, Some(manifest)).context("its plugin.yaml does not parse")?.tree;
        let code = self.text("__init__.py").ok_or_else(|| {
            problem("it has no __init__.py beside its plugin.yaml, so Hermes could not load it", "tell its author")
        })?;
        let name = about["name"].as_str().unwrap_or(folder_name);
        let package: Option<PackageName> = format!("folder-plugin-{name}").parse().ok();
        let package = package.filter(|_| name.starts_with(char::is_alphanumeric)).ok_or_else(|| {
            problem(
                format!("`{name}` cannot be a plugin's name"),
                "use ASCII letters, digits, dashes and underscores in plugin.yaml",
            )
        })?;
        let version = as_text(&about["version"]).parse().unwrap_or_else(|_| Version::new([0]));

        let mut wheel = WheelWriter::pure(package.as_ref(), &version.to_string(), self.headers(&about)?.into_iter());
        let is_memory = about.as_object().is_some_and(|about| Kind::is_memory_folder(about, &code));
        let (group, module) = (if is_memory { MEMORY_GROUP } else { PLUGIN_GROUP }, name.replace(['-', '.'], "_"));
        wheel.describe("entry_points.txt", format!("[{group}]\n{name} = {NAMESPACE}.{module}\n"));
        let content = self.hash();
        wheel.files.extend(self.by_path.into_iter().map(|(path, file)| (format!("{NAMESPACE}/{module}/{path}"), file)));
        let wheel = fetcher.keep(&file_name(&package, &version), wheel.finish()?.as_slice())?.sha256;
        Ok(Packed { from, commit, content, package, version, wheel })
    }

    fn no_manifest(&self) -> anyhow::Error {
        let folders =
            self.by_path.keys().filter_map(|path| path.rsplit_once('/')).filter(|(_, name)| MANIFESTS.contains(name));
        let hint = match folders.map(|(folder, _)| folder).take(10).collect::<Vec<_>>().join(", ") {
            none if none.is_empty() => {
                "if it is a Python project, install its wheel: nothing is built from source".into()
            }
            folders => format!("name the plugin's own folder, for Git with `subdirectory`: {folders}"),
        };
        problem("it has no plugin.yaml", hint)
    }

    /// What it needs, from the places where Hermes itself looks, as lines of a wheel's metadata.
    fn headers(&self, about: &Value) -> Result<Vec<String>> {
        let project: Value =
            parse_toml(text::without_bom(&self.text("pyproject.toml").unwrap_or_default()), "pyproject.toml")?;
        let lists = DEPENDENCY_KEYS.iter().map(|key| &about[key]).chain([&project["project"]["dependencies"]]);
        let mut needs: Vec<String> = lists.filter_map(Value::as_array).flatten().map(as_text).collect();
        needs.extend(about["requires_hermes"].as_str().map(str::trim).map(|range| {
            format!("{HERMES_PACKAGE}{}{range}", if range.starts_with(char::is_numeric) { ">=" } else { "" })
        }));
        let line = |need: &String| {
            let usable =
                need.parse::<Requirement>().ok().filter(|it| !matches!(it.version_or_url, Some(VersionOrUrl::Url(_))));
            let unusable = || {
                problem(format!("its dependency `{need}` is not a name with a range of versions"), "tell its author")
            };
            Ok(format!("Requires-Dist: {}", usable.ok_or_else(unusable)?))
        };
        let python = project["project"]["requires-python"]
            .as_str()
            .and_then(|it| it.parse::<pep440_rs::VersionSpecifiers>().ok());
        needs.iter().map(line).chain(python.map(|range| Ok(format!("Requires-Python: {range}")))).collect()
    }
}
