//! Another copy of a plugin, which Hermes would load in place of ours.

use std::path::Path;

use serde::Serialize;

use crate::hermes::Host;
use crate::model::{Label, PackageName};
use crate::profile::Profile;
use crate::state::tree::FoundTree;

pub fn folder_conflict(folder: &Path, label: &Label) -> String {
    format!(
        "{} holds a copy of {label} that hermesctl did not put there",
        folder.display()
    )
}

pub fn package_conflict(host: &Host, package: &PackageName, label: &Label) -> String {
    format!(
        "{package} {} is installed in Hermes's own Python, and shadows {label}",
        host.packages[package].version
    )
}

/// The conflicts that show from the declared names alone, before any wheel has been fetched.
pub fn foreseen_conflicts(profile: &Profile, host: &Host) -> Vec<String> {
    let Ok(file) = profile.file() else {
        return Vec::new();
    };
    let mut conflicts = Vec::new();
    for (label, plugin) in &file.spec.plugins {
        let package = plugin
            .source(label, &file.folder, &profile.env)
            .ok()
            .and_then(|source| source.package());
        if let Some(package) = package
            && host.packages.contains_key(&package)
        {
            conflicts.push(package_conflict(host, &package, label));
        }
        let folder = profile.home.dir.join("plugins").join(label.as_str());
        if FoundTree::at(&folder, None, "") == FoundTree::Foreign {
            conflicts.push(folder_conflict(&folder, label));
        }
    }
    conflicts
}

pub const TAKEOVER_HINT: &str =
    "add --takeover to move that aside; `hermesctl remove` puts it back";

/// A copy that the plan moves aside. In JSON it is its description.
#[derive(Serialize)]
#[serde(transparent)]
pub struct Conflict {
    pub what: String,
    /// Whether the user has agreed to the move.
    #[serde(skip)]
    pub is_allowed: bool,
}
