//! The folders in a home that Hermes loads plugins from.

use std::path::{Path, PathBuf};

use super::home::Home;
use crate::edit::{Document, text};
use crate::os::files;
use crate::state::GENERATED;

/// A plugin that lies in the home as a folder.
pub struct PluginFolder {
    pub path: PathBuf,
    /// The `name` in its `plugin.yaml`.
    pub declared_name: String,
    pub is_model_provider: bool,
}

/// Every plugin folder but our own loaders.
pub fn hand_installed_folders(home: &Home) -> Vec<PluginFolder> {
    let plugins = home.dir.join("plugins");
    let mut found = Vec::new();
    for (parent, is_model_provider) in [(plugins.join("model-providers"), true), (plugins, false)] {
        for path in files::children(&parent) {
            if let Some(declared_name) = declared_name(&path) {
                found.push(PluginFolder { path, declared_name, is_model_provider });
            }
        }
    }
    found
}

/// `None` if the folder has no manifest, or one that we wrote.
fn declared_name(folder: &Path) -> Option<String> {
    let manifest =
        ["plugin.yaml", "plugin.yml"].into_iter().map(|name| folder.join(name)).find(|path| path.exists())?;
    if text::read(&manifest).ok()??.starts_with(GENERATED) {
        return None;
    }
    Some(Document::peek(&manifest)["name"].as_str().unwrap_or_default().to_owned())
}
