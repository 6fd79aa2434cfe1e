//! Our loaders in a home, found by what they say and not by our records of them.

use std::collections::BTreeSet;
use std::path::{Path, PathBuf};

use crate::edit::text;
use crate::hermes::{GENERATED, Home};
use crate::os::files;
use crate::state::{Generation, State, tree};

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
    let loaders = loaders.filter_map(|(path, _)| path.parent().map(files::name_of));
    let whole_folders = trees(home).into_iter().filter(|path| !is_part(path));
    loaders
        .chain(whole_folders.map(|path| files::name_of(&path)))
        .collect()
}

/// The plugins' own folders that we have put in place, by their paths in the home.
pub fn trees(home: &Home) -> Vec<PathBuf> {
    let folders = ["plugins/*", "plugins/*/*"]
        .into_iter()
        .flat_map(|pattern| files::expand(&home.dir.join(pattern)));
    let trees = folders.filter(|folder| tree::is_tree(folder));
    trees.map(|folder| home.relative(&folder)).collect()
}

/// Whether a tree is only a part of a wheel, beside its loader.
fn is_part(tree: &Path) -> bool {
    let parent = tree.with_file_name("");
    !parent.ends_with("plugins") && !parent.ends_with("model-providers")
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
