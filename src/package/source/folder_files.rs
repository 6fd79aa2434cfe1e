//! Reads a plugin's folder into memory, without its caches and its author's secrets.

use std::collections::{BTreeMap, BTreeSet, HashMap};
use std::ffi::OsStr;
use std::io::ErrorKind;
use std::path::{Path, PathBuf};

use anyhow::{Result, ensure};

use super::private_files;
use crate::hermes::folder_layout::{FolderFiles, Layout, telltale_files};
use crate::model::{Sha256, problem};
use crate::os::files;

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
/// Links to folders that have more such links multiply the paths, even with no file among them.
const MAX_VISITS: usize = 200;
pub const MAX_SIZE: u64 = 256 << 20;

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

/// Each file's content and whether it is executable, by its path with forward slashes.
#[derive(Default)]
pub struct Files {
    pub by_path: BTreeMap<String, (Vec<u8>, bool)>,
    size: u64,
    /// Whether others may read the plugin's own code.
    is_shared: bool,
    /// The real path of the file that declares it.
    declaration: Option<PathBuf>,
    /// The files that are left out because they hold its author's secrets.
    pub private: Vec<String>,
}

impl Files {
    /// With a `fence`, no link may lead out of that: a stranger's repository must not get to copy
    /// the user's files.
    pub fn read(folder: &Path, fence: Option<&Path>, declaration: Option<PathBuf>) -> Result<Self> {
        if !folder.is_dir() {
            let name = fence
                .and_then(|top| folder.strip_prefix(top).ok())
                .unwrap_or(folder);
            return Err(problem(
                format!("there is no folder {}", name.display()),
                "check the path",
            ));
        }
        let mut code = telltale_files().map(|name| folder.join(name));
        let mut files = Self {
            is_shared: code.any(|it| it.exists() && !private_files::is_owners_only(&it)),
            declaration,
            ..Self::default()
        };
        files.add_all(folder, folder, fence)?;
        Ok(files)
    }

    /// Adds the file or the folder at `path`, under its name from `top`.
    pub fn add_all(&mut self, path: &Path, top: &Path, fence: Option<&Path>) -> Result<()> {
        let fence = fence.map(Path::canonicalize).transpose()?;
        let mut visits: HashMap<PathBuf, usize> = HashMap::new();
        for entry in walk(path, fence.is_some()) {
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
            if path.is_dir() {
                let count = visits.entry(fs_err::canonicalize(&path)?).or_default();
                *count += 1;
                if *count > MAX_VISITS {
                    let what = format!(
                        "links lead to one folder in more than {MAX_VISITS} ways, as at {}",
                        path.display()
                    );
                    return Err(problem(what, "take those links out of the plugin's folder"));
                }
            }
            let parts: Vec<_> = path
                .strip_prefix(top)?
                .iter()
                .map(OsStr::to_string_lossy)
                .collect();
            self.add(&path, parts.join("/"), fence.as_deref())?;
        }
        Ok(())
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
        if fence.is_none() && private_files::is_private(path, self.is_shared) {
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

    pub fn hash(&self) -> Sha256 {
        let files = self.by_path.iter();
        let hashes = files.map(|(name, (bytes, _))| (name, Sha256::of(bytes)));
        Sha256::of_json(&Vec::from_iter(hashes))
    }

    pub fn executables(&self) -> Sha256 {
        let executables = self.by_path.iter().filter(|(_, file)| file.1);
        let names = executables.map(|(name, _)| name);
        Sha256::of_json(&Vec::from_iter(names))
    }

    /// Hermes's installer turns `config.yaml.example` into `config.yaml`, and plugins count on
    /// that.
    pub fn with_examples_copied(mut self) -> BTreeMap<String, (Vec<u8>, bool)> {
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

    pub fn text(&self, name: &str) -> Option<String> {
        self.by_path
            .get(name)
            .map(|(bytes, _)| String::from_utf8_lossy(bytes).into_owned())
    }

    pub fn paths(&self) -> BTreeSet<String> {
        self.by_path.keys().cloned().collect()
    }

    pub fn layout(&self) -> Result<Layout> {
        Layout::read(&mut Listing {
            files: self,
            paths: self.paths(),
        })
    }
}

struct Listing<'a> {
    files: &'a Files,
    paths: BTreeSet<String>,
}

impl FolderFiles for Listing<'_> {
    fn paths(&self) -> &BTreeSet<String> {
        &self.paths
    }

    fn text(&mut self, path: &str) -> Result<Option<String>> {
        Ok(self.files.text(path))
    }
}
