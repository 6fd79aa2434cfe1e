//! Other copies of a plugin, which Hermes would load in place of ours.

use std::collections::BTreeSet;
use std::path::{Component, Path, PathBuf};

use serde_json::Value;

use super::config::listed;
use super::entry::{Entries, Entry};
use super::folder_layout::{DASHBOARD_MANIFEST, MANIFEST_NAMES, PORTABLE_MANIFEST};
use super::home::Home;
use super::host::{Host, HostPackage};
use super::kinds::MEMORY_KEY;
use super::{CONFIG_FILE, ENABLED_KEY};
use crate::edit::{Document, lookup};
use crate::model::PackageName;
use crate::os::files;

/// The packages in Hermes's own Python that are `package`, or offer one of its entry points.
pub fn packages<'a>(
    host: &'a Host,
    package: &PackageName,
    entries: &Entries,
) -> Vec<&'a PackageName> {
    let offers_an_entry = |installed: &HostPackage| {
        installed
            .plugins
            .iter()
            .any(|name| entries.contains_key(name))
    };
    let shadowing = host
        .packages
        .iter()
        .filter(|(name, installed)| *name == package || offers_an_entry(installed));
    shadowing.map(|(name, _)| name).collect()
}

/// The other profiles that have turned on a plugin of this package, and have no copy of their own
/// to fall back on.
pub fn users(home: &Home, host: &Host, package: &str) -> Vec<String> {
    let relies_on_it = |other: &Home| {
        let config = Document::peek(&other.dir.join(CONFIG_FILE));
        let memory = lookup(&config, &MEMORY_KEY).and_then(Value::as_str);
        let turned_on: Vec<&str> = listed(&config, &ENABLED_KEY).chain(memory).collect();
        let has_own = |name: &str| other.dir.join("plugins").join(name).exists();
        host.packages[package]
            .plugins
            .iter()
            .any(|name| turned_on.contains(&name.as_str()) && !has_own(name))
    };
    let others = home
        .with_siblings()
        .into_iter()
        .filter(|other| other != home);
    others
        .filter(relies_on_it)
        .map(|other| other.profile)
        .collect()
}

/// A folder in `plugins`, and the names that it gives itself.
pub struct NamedFolder {
    /// From the home.
    pub path: PathBuf,
    plugin: Option<String>,
    dashboard: Option<String>,
}

impl NamedFolder {
    /// Hermes reads folders in order. For a plugin the last wins, and for a dashboard tab the first.
    pub fn shadows(&self, name: &str, entry: &Entry) -> bool {
        let own_name = files::name_of(&self.path);
        let tab = entry.parts.dashboard.as_ref();
        let tab = tab.map(|it| it.name.as_deref().unwrap_or(name));
        let takes_plugin = self.plugin.as_deref() == Some(name) && own_name.as_str() >= name;
        let takes_tab = tab.is_some() && self.dashboard.as_deref() == tab && *own_name < *name;
        self.path != entry.folder(name) && (takes_plugin || takes_tab)
    }
}

/// Every folder that `is_ours` does not pick out by its path from the home.
pub fn folders(home: &Home, is_ours: impl Fn(&Path) -> bool) -> Vec<NamedFolder> {
    let name_in = |path: PathBuf| Some(Document::peek(&path)["name"].as_str()?.to_owned());
    let named = |folder: PathBuf| {
        let mut manifests = MANIFEST_NAMES.into_iter().chain([PORTABLE_MANIFEST]);
        NamedFolder {
            plugin: manifests.find_map(|name| name_in(folder.join(name))),
            dashboard: name_in(folder.join(DASHBOARD_MANIFEST)),
            path: home.relative(&folder),
        }
    };
    let mut folders = files::children(&home.dir.join("plugins"));
    folders.retain(|folder| !is_ours(&home.relative(folder)));
    folders.into_iter().map(named).collect()
}

/// The fewest files and folders that hold all of an installed package and nothing of any other.
/// Empty if its installer left no record.
pub fn paths_of(host: &Host, package: &str) -> Vec<PathBuf> {
    let folder = &host.packages[package].folder;
    let is_its = |path: &PathBuf| {
        let name = files::name_of(path);
        let stem = name
            .strip_suffix(".dist-info")
            .and_then(|stem| stem.rsplit_once('-'));
        stem.is_some_and(|(name, _)| name.to_lowercase().replace(['_', '.'], "-") == package)
    };
    let record = files::children(folder)
        .into_iter()
        .find(is_its)
        .and_then(|folder| std::fs::read(folder.join("RECORD")).ok())
        .unwrap_or_default();
    let mut rows = csv::ReaderBuilder::new()
        .has_headers(false)
        .flexible(true)
        .from_reader(record.as_slice());
    let owned: BTreeSet<PathBuf> = rows
        .records()
        .flatten()
        .filter_map(|row| Some(normalise(&folder.join(row.get(0)?))))
        .collect();
    let widest = |file: &PathBuf| {
        let mut above: Vec<&Path> = file
            .ancestors()
            .take_while(|ancestor| ancestor.starts_with(folder) && ancestor != folder)
            .collect();
        above.retain(|ancestor| !ancestor.ends_with("__pycache__"));
        above
            .into_iter()
            .rfind(|ancestor| is_wholly_owned(ancestor, &owned))
            .unwrap_or(file)
            .to_owned()
    };
    let mut paths: Vec<PathBuf> = Vec::new();
    for file in owned
        .iter()
        .filter(|file| file.is_file() || file.is_symlink())
    {
        if !paths.iter().any(|path| file.starts_with(path)) {
            paths.push(widest(file));
        }
    }
    paths
}

fn is_wholly_owned(path: &Path, owned: &BTreeSet<PathBuf>) -> bool {
    let is_metadata = path
        .extension()
        .is_some_and(|extension| extension == "dist-info");
    if path.is_dir() {
        is_metadata
            || path.ends_with("__pycache__")
            || files::children(path)
                .iter()
                .all(|child| is_wholly_owned(child, owned))
    } else {
        owned.contains(path)
    }
}

/// Scripts are recorded as `../../../bin/name`.
fn normalise(path: &Path) -> PathBuf {
    path.components().fold(PathBuf::new(), |mut done, part| {
        match part {
            Component::ParentDir => drop(done.pop()),
            _ => done.push(part),
        }
        done
    })
}
