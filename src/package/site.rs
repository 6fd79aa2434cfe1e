//! A site is one set of wheels unpacked together, in a folder named by their hashes.

use std::collections::{BTreeMap, HashMap, HashSet};
use std::fs::Metadata;
use std::io;
use std::path::Path;

use anyhow::{Context as _, Result};
use rayon::prelude::*;
use serde::de::IgnoredAny;
use serde::{Deserialize, Serialize};

use super::lock::Selection;
use super::source::Fetcher;
use super::wheel::is_cached_bytecode;
use super::wheel::{
    BIN_FOLDER, FOLDER_NAMESPACE, LIB_FOLDER, SiteFile, Unpacking, Wheel, Written, blame, scripts,
};
use crate::edit::versioned;
use crate::hermes::ScriptPython;
use crate::hermes::folder_layout::is_code;
use crate::model::{PackageName, Reporter, Sha256};
use crate::os::{Stamp, files, moving};

const INDEX: &str = "index.json";

#[derive(Default, Serialize, Deserialize)]
pub(super) struct Index {
    pub packages: BTreeMap<PackageName, Vec<SiteFile>>,
    /// A backup loses their modes. The first release listed none.
    #[serde(default)]
    pub executables: HashSet<String>,
}

impl Index {
    pub fn of(folder: &Path) -> Option<Self> {
        versioned::read_disposable(&folder.join(INDEX))
    }

    pub fn write(&self, folder: &Path) -> Result<()> {
        versioned::write_unsynced(&folder.join(INDEX), self)
    }
}

/// Whether a plugin may use this file of its wheel for its settings or its data.
pub(super) fn may_be_data(name: &str, executables: &HashSet<String>) -> bool {
    let is_fixed = |part: &str| {
        part.ends_with(".dist-info")
            || part.contains(".so.")
            || [FOLDER_NAMESPACE, "dashboard", "desktop", "locales"].contains(&part)
    };
    name.starts_with(&format!("{LIB_FOLDER}/"))
        && !is_code(name)
        && !executables.contains(name)
        && !name.split('/').any(is_fixed)
}

fn is_program(name: &str, executables: &HashSet<String>) -> bool {
    name.starts_with(&format!("{BIN_FOLDER}/")) || executables.contains(name)
}

/// Whether the package is a plugin that runs from the site, and so may write there.
fn runs_from_site(selection: &Selection, package: &PackageName) -> bool {
    let entries = selection.wheels.get(package).map(|wheel| &wheel.plugins);
    entries.is_some_and(|it| !it.is_empty() && it.values().all(|entry| entry.whole.is_none()))
}

/// `None` for no wheels at all.
pub fn name(selection: &Selection, python: &ScriptPython) -> Option<String> {
    let hashes: Vec<Sha256> = selection
        .wheels
        .values()
        .map(|wheel| wheel.sha256)
        .collect();
    if hashes.is_empty() {
        return None;
    }
    let content = Sha256::of_json(&(hashes, scripts::identity(python)));
    // The first release ran folders from their site. What they wrote there must outlive the move.
    let mut entries = selection.wheels.values().flat_map(|it| it.plugins.values());
    if entries.any(|entry| entry.whole.is_some()) {
        return Some(Sha256::of_json(&(content, "folders")).name());
    }
    Some(content.name())
}

/// A file as its wheel has it.
pub struct LockedFile {
    pub sha256: Sha256,
    pub is_executable: bool,
}

/// The files below `source` in the site's library, by their paths from there.
pub fn locked_files(folder: &Path, source: &str) -> Result<BTreeMap<String, LockedFile>> {
    let index: Index = versioned::read(&folder.join(INDEX))?
        .with_context(|| format!("{} is missing", folder.display()))?;
    let prefix = format!("{LIB_FOLDER}/{source}/");
    let mut files = BTreeMap::new();
    for SiteFile(name, sha256, _) in index.packages.values().flatten() {
        if let Some(path) = name.strip_prefix(&prefix) {
            let file = LockedFile {
                sha256: sha256.parse().map_err(anyhow::Error::msg)?,
                is_executable: index.executables.contains(name),
            };
            files.insert(path.to_owned(), file);
        }
    }
    Ok(files)
}

/// Verifies every wheel and, given a `folder`, unpacks them into it. The folder appears whole or
/// not at all.
pub fn build(
    selection: &Selection,
    python: &ScriptPython,
    fetcher: &Fetcher,
    folder: Option<&Path>,
    report: &dyn Reporter,
) -> Result<()> {
    let wanted: Vec<_> = selection
        .wheels
        .values()
        .map(|wheel| (wheel.location.clone(), Some(wheel.sha256)))
        .collect();
    let prepare = |path: &Path| {
        let wheel = Wheel::open(path)?;
        blame(&wheel.file_name.clone(), Unpacking::new(wheel, python))
    };
    let mut jobs = fetcher
        .fetch_all(&wanted)?
        .par_iter()
        .map(|fetched| prepare(&fetched.path))
        .collect::<Result<Vec<_>>>()?;
    resolve_clashes(selection, &mut jobs, report);
    let parent = folder
        .map(|folder| folder.parent().context("a site needs a folder"))
        .transpose()?;
    let staging = parent
        .map(|parent| files::create_private_dir(parent).and_then(|()| tempfile::tempdir_in(parent)))
        .transpose()?;
    let target = staging.as_ref().map(|staging| staging.path());
    let mut jobs: Vec<_> = selection.wheels.iter().zip(jobs).collect();
    // The largest first, so that no core is left alone with it at the end.
    jobs.sort_by_cached_key(|(_, job)| std::cmp::Reverse(job.size()));
    let unpacked = jobs
        .into_iter()
        .par_bridge()
        .map(|((package, wheel), job)| match job.run(target) {
            Err(error) if is_our_disk(&error) => Err(error),
            result => Ok((package.clone(), blame(&wheel.location.file_name(), result)?)),
        });
    let mut index = Index::default();
    for (package, written) in unpacked.collect::<Result<Vec<(PackageName, Written)>>>()? {
        index.packages.insert(package, written.files);
        index.executables.extend(written.executables);
    }
    if let (Some(staging), Some(folder)) = (staging, folder) {
        // Nothing here is synced: after a power cut the index shows what was lost, and the wheels
        // rebuild it.
        if folder.is_dir() {
            return mend(folder, staging.path(), &index, selection);
        }
        index.write(staging.path())?;
        files::rename(staging.path(), folder)?;
    }
    Ok(())
}

/// Replaces a damaged site's files by the `fresh` ones. The plugins' data stays where it is, since
/// they may be running.
fn mend(folder: &Path, fresh: &Path, index: &Index, selection: &Selection) -> Result<()> {
    for (package, files) in &index.packages {
        for SiteFile(name, ..) in files {
            let path = folder.join(name);
            let has_content = path.metadata().is_ok_and(|it| it.is_file() && it.len() > 0);
            if has_content
                && runs_from_site(selection, package)
                && may_be_data(name, &index.executables)
            {
                continue;
            }
            if moving::is_folder(&path) {
                files::remove_folder(&path)?;
            }
            fs_err::create_dir_all(path.with_file_name(""))?;
            // Python would take bytecode for current if the size and the second are the same.
            let _ = std::fs::remove_dir_all(path.with_file_name("__pycache__"));
            if cfg!(windows) && path.exists() {
                files::discard_program(&path)?;
            }
            files::rename(fresh.join(name), path)?;
        }
    }
    index.write(folder)
}

fn is_our_disk(error: &anyhow::Error) -> bool {
    use std::io::ErrorKind::{PermissionDenied, QuotaExceeded, ReadOnlyFilesystem, StorageFull};
    let kind = error
        .downcast_ref::<std::io::Error>()
        .map(std::io::Error::kind);
    matches!(
        kind,
        Some(StorageFull | QuotaExceeded | ReadOnlyFilesystem | PermissionDenied)
    )
}

/// Where wheels supply the same path the first by name wins, so that the result does not depend on
/// timing.
fn resolve_clashes(selection: &Selection, jobs: &mut [Unpacking], report: &dyn Reporter) {
    let mut first = HashMap::new();
    for (package, job) in selection.wheels.keys().zip(jobs) {
        for item in &mut job.items {
            let (winner, content) = *first
                .entry(item.path.as_str())
                .or_insert((package, &item.content));
            item.is_displaced = winner != package;
            if *content != item.content && item.path.ends_with(".py") {
                report.warn(&format!(
                    "{winner} and {package} both supply {}; the one from {winner} is used",
                    item.path
                ));
            }
        }
    }
}

/// Why a file does not count as installed.
#[derive(Clone)]
pub enum Flaw {
    /// It is missing or was changed, and can be put back.
    Damaged(String),
    /// It may be sound. Nothing is replaced because of it.
    Unreadable(String),
}

/// The first flaw of each package that has one.
pub type Damage = BTreeMap<PackageName, Flaw>;

impl Flaw {
    /// Of the file at `path`. `is_sound` is asked only if a file is there.
    pub fn of(
        path: &Path,
        shown: &str,
        is_sound: impl FnOnce(&Metadata) -> io::Result<bool>,
    ) -> Option<Self> {
        let check = |found: Metadata| Ok(found.is_file() && is_sound(&found)?);
        match files::if_present(std::fs::metadata(path).and_then(check)) {
            Ok(Some(true)) => None,
            Ok(Some(false)) => Some(Self::Damaged(format!("{shown} was changed"))),
            Ok(None) => Some(Self::Damaged(format!("{shown} is missing"))),
            Err(error) => Some(Self::Unreadable(format!("{shown} cannot be read: {error}"))),
        }
    }
}

/// Whether every file has the stamp that it was unpacked with. It reads none of them.
pub fn is_untouched(folder: &Path) -> bool {
    #[derive(Deserialize)]
    struct Stamps<'a> {
        #[serde(borrow)]
        packages: BTreeMap<&'a str, Vec<(&'a str, IgnoredAny, Stamp)>>,
    }
    let text = std::fs::read_to_string(folder.join(INDEX)).unwrap_or_default();
    let stamp_of = Stamp::reader_in(folder);
    serde_json::from_str(&text).is_ok_and(|index: Stamps| {
        let mut files = index.packages.values().flatten();
        files.all(|(name, _, stamp)| stamp_of(name.as_ref()) == Some(*stamp))
    })
}

/// Only files whose stamp changed are read.
pub fn damage(folder: &Path, selection: &Selection) -> Damage {
    let all = |flaw: Flaw| {
        selection
            .wheels
            .keys()
            .map(|package| (package.clone(), flaw.clone()))
            .collect()
    };
    let path = folder.join(INDEX);
    let index = match files::if_present(fs_err::read(&path)) {
        Ok(bytes) => bytes.and_then(|bytes| versioned::parse::<Index>(&bytes, &path).ok()),
        Err(error) => return all(Flaw::Unreadable(error.to_string())),
    };
    let Some(index) = index else {
        return all(Flaw::Damaged("its files are missing".into()));
    };
    let stamp_of = Stamp::reader_in(folder);
    let flaw = |package, SiteFile(name, sha256, stamp): &SiteFile| {
        if stamp_of(name.as_ref()) == Some(*stamp) || is_cached_bytecode(name) {
            return None;
        }
        let path = folder.join(name);
        let is_sound = |found: &Metadata| {
            let has_its_mode =
                || files::is_executable(found) || !is_program(name, &index.executables);
            let is_data = || {
                found.len() > 0
                    && runs_from_site(selection, package)
                    && may_be_data(name, &index.executables)
            };
            Ok(is_data() || (has_its_mode() && Sha256::of_file(&path)?.to_string() == *sha256))
        };
        Flaw::of(&path, name.strip_prefix("lib/").unwrap_or(name), is_sound)
    };
    index
        .packages
        .iter()
        .filter_map(|(package, files)| {
            Some((
                package.clone(),
                files.iter().find_map(|file| flaw(package, file))?,
            ))
        })
        .collect()
}

/// Gives a copied site its modes back, and notes its files' new stamps, or every check would have
/// to read them all.
pub fn restamp(folder: &Path) {
    let Some(mut index) = Index::of(folder) else {
        return;
    };
    for SiteFile(name, sha256, stamp) in index.packages.values_mut().flatten() {
        let path = folder.join(&name);
        if is_program(name, &index.executables) {
            let _ = std::fs::File::open(&path)
                .and_then(|file| files::set_mode(&file, files::EXECUTABLE));
        }
        let found = Stamp::of(&path);
        if Sha256::of_file(&path).is_ok_and(|hash| hash.to_string() == *sha256) {
            *stamp = found.unwrap_or(*stamp);
        }
    }
    let _ = index.write(folder);
}
