//! Our loaders in a home, found by what they say and not by our records of them.

use std::collections::BTreeSet;
use std::path::PathBuf;

use crate::edit::text;
use crate::hermes::{GENERATED, Home};
use crate::os::files;
use crate::state::{Generation, State};

const FOLDERS: [&str; 3] = ["plugins/*", "plugins/model-providers/*", "hooks/hermesctl"];
const NAMES: [&str; 5] = [
    "__init__.py",
    "plugin.yaml",
    "cli.py",
    "handler.py",
    "HOOK.yaml",
];

/// Each one's path in the home, and its text.
pub fn generated_files(home: &Home) -> Vec<(PathBuf, String)> {
    let folders = FOLDERS
        .iter()
        .flat_map(|pattern| files::expand(&home.dir.join(pattern)));
    let paths = folders.flat_map(|folder| NAMES.map(|name| folder.join(name)));
    let read = |path: PathBuf| Some((home.relative(&path), text::read(&path).ok()??));
    paths
        .filter_map(read)
        .filter(|(_, text)| text.starts_with(GENERATED))
        .collect()
}

pub fn loader_names(home: &Home) -> BTreeSet<String> {
    let loaders = generated_files(home)
        .into_iter()
        .filter(|(path, _)| path.starts_with("plugins"));
    loaders
        .filter_map(|(path, _)| path.parent().map(files::name_of))
        .collect()
}

/// The loaders that have no generation to load from. Hermes copies them into a clone, and leaves
/// our state behind.
pub fn orphaned_plugins(home: &Home, current: &Generation) -> BTreeSet<String> {
    if current.is_empty() && !State::of(home).journal().exists() {
        loader_names(home)
    } else {
        BTreeSet::new()
    }
}
