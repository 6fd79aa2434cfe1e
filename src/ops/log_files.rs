//! Which files `logs` reads: ours, the plugins' and Hermes's.

use std::path::{Path, PathBuf};

use crate::kinds::declared_parts;
use crate::model::suggest;
use crate::os::files;
use crate::profile::Profile;
use crate::state::Generation;

/// Each log file, with a name for where it comes from. A served profile has those of the shared
/// gateway and its supervisor too.
pub fn log_files(profile: &Profile) -> Vec<(String, PathBuf)> {
    let mut sources = Vec::new();
    for owner in std::iter::once(profile).chain(profile.server.as_deref()) {
        for (path, _) in owner.state.log_policy().files() {
            sources.push((name_up_to('-', &path), path));
        }
    }
    let plugins = Generation::current(&profile.state).map(|generation| generation.content.plugins);
    for (label, plugin) in plugins.unwrap_or_default() {
        for path in plugin.logs.iter().flat_map(|folder| logs_in(folder)) {
            sources.push((label.to_string(), path));
        }
    }
    for path in logs_in(&profile.home.dir.join("logs")) {
        if sources.iter().all(|(_, known)| *known != path) {
            sources.push((format!("hermes/{}", name_up_to('.', &path)), path));
        }
    }
    sources
}

/// Hermes logs a job under its own name for it, and a plugin under that of its entry point.
pub fn name_in_logs(profile: &Profile, name: String) -> String {
    let content = Generation::current(&profile.state)
        .map(|it| it.content)
        .unwrap_or_default();
    let entries = content
        .plugins
        .get(name.as_str())
        .into_iter()
        .flat_map(|it| it.entries.keys());
    let job = content.jobs.get(name.as_str()).map(|it| &it.name);
    let mut others = entries.filter(|it| name.contains(*it)).chain(job);
    others.next().cloned().unwrap_or(name.clone())
}

/// Advice for a name that no part has.
pub fn advice_on_name(profile: &Profile, name: &str) -> Option<String> {
    let parts = declared_parts(&profile.file().ok()?).ok()?;
    match suggest(name, parts.iter().map(|it| it.name.as_str())) {
        Some(meant) if meant == name => None,
        Some(meant) => Some(format!("Did you mean `{meant}`?")),
        None => Some("`hermesctl list` has no such name; --keyword searches for any text.".into()),
    }
}

fn logs_in(folder: &Path) -> Vec<PathBuf> {
    let mut paths = files::children(folder);
    paths.retain(|path| files::name_of(path).contains(".log"));
    paths
}

fn name_up_to(end: char, path: &Path) -> String {
    files::name_of(path)
        .split(end)
        .next()
        .unwrap_or_default()
        .to_owned()
}
