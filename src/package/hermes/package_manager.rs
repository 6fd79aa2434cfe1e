//! Sets a checkout up for Hermes's own package manager, which then builds it as it does for Hermes's
//! installer.

use std::collections::BTreeSet;
use std::path::{Path, PathBuf};

use anyhow::{Context as _, Result};
use pep508_rs::ExtraName;
use serde_json::{Map, Value, json};

use super::installer::HermesInstaller;
use crate::edit::{Document, text};
use crate::hermes::environment::share_downloads;
use crate::hermes::{CONFIG_FILE, Home, Pinned};
use crate::os::files;

/// The extra that Hermes's installer takes.
pub const USUAL_EXTRA: &str = "all";
const STAMP: &str = "install-stamp.json";
/// In a folder of tools, it records each of them.
const FACTS: &str = "facts.json";

pub fn has_package_manager(checkout: &Path) -> bool {
    lock_of_tools(checkout).exists()
}

fn lock_of_tools(checkout: &Path) -> PathBuf {
    checkout.join("pm").join("lock.json")
}

/// A folder of tools records one version of each. So every pinned Hermes has its own, and the user's
/// stays as it is.
fn tools_of(folder: &Path) -> PathBuf {
    folder.join("tools")
}

/// The usual extra, those that the file names, and those that the Hermes in use has.
pub fn extras_for(
    checkout: &Path,
    named: &BTreeSet<ExtraName>,
    installer: &HermesInstaller,
) -> Result<Vec<String>> {
    let project = text::read(&checkout.join("pyproject.toml"))?;
    let project = project.context("the repository has no pyproject.toml, so it is not Hermes's")?;
    let project: Value =
        toml::from_str(&project).context("Hermes's pyproject.toml does not parse")?;
    let table = project["project"]["optional-dependencies"].as_object();
    let offered: BTreeSet<ExtraName> = table
        .into_iter()
        .flat_map(Map::keys)
        .flat_map(|it| it.parse())
        .collect();
    for unknown in named.difference(&offered) {
        installer
            .fetcher
            .report
            .warn(&format!("this Hermes has no extra `{unknown}`"));
    }
    let mut wanted = named.clone();
    wanted.insert(USUAL_EXTRA.parse()?);
    wanted.extend(installer.serving.chosen_extras());
    Ok(wanted
        .intersection(&offered)
        .map(ToString::to_string)
        .collect())
}

pub fn prepare(installer: &HermesInstaller, pin: &Pinned) -> Result<()> {
    let HermesInstaller { env, home, .. } = *installer;
    // It makes launchers only for a checkout that updates itself.
    write_stamp(pin, None, "self")?;
    let others = files::children(&Pinned::folder_for_all(env, home));
    let sources = others.iter().chain([&home.root]).map(|it| tools_of(it));
    take_over_tools(pin, sources)?;
    let of_hermes = home.root.join("cache").join("uv");
    let downloads = if of_hermes.is_dir() {
        of_hermes
    } else {
        env.cache_dir().join("hermes-downloads")
    };
    share_downloads(&pin.own_home(), &downloads)?;
    show_plugins(home, &pin.own_home())
}

/// Tells Hermes its version, and that it may not update itself.
pub fn stamp_as_ours(pin: &Pinned) -> Result<()> {
    write_stamp(pin, Some("hermesctl"), "external")
}

fn write_stamp(pin: &Pinned, distribution: Option<&str>, updates: &str) -> Result<()> {
    let stamp = json!({
        "schemaVersion": 2,
        "source": "git",
        "commit": pin.commit,
        "baseVersion": pin.version,
        "displayVersion": pin.version,
        "dirty": false,
        "distribution": distribution,
        "updateMechanism": updates,
        "runtimeDir": tools_of(&pin.folder),
    });
    Ok(fs_err::write(
        pin.checkout().join(STAMP),
        stamp.to_string(),
    )?)
}

/// Such as `3.14`.
pub fn python_version(pin: &Pinned) -> Result<String> {
    let lock = Document::tree_of(&lock_of_tools(&pin.checkout()))?;
    let version = lock["packages"]["python"]["version"].as_str();
    let version = version.context("Hermes's pm/lock.json names no Python")?;
    Ok(Vec::from_iter(version.split('.').take(2)).join("."))
}

/// `None` unless it has been taken over from another Hermes.
pub fn own_python(pin: &Pinned) -> Option<PathBuf> {
    let tools = tools_of(&pin.folder);
    let facts = Document::peek(&tools.join(FACTS));
    let entry = tools.join(facts["packages"]["python"]["entry"].as_str()?);
    Some(entry.join("bin").join("python3")).filter(|it| it.is_file())
}

/// Spares the download of each tool that one of `sources` has at the locked version. The package
/// manager still checks it against its hash.
fn take_over_tools(pin: &Pinned, sources: impl Iterator<Item = PathBuf>) -> Result<()> {
    let locked = Document::tree_of(&lock_of_tools(&pin.checkout()))?;
    let tools = tools_of(&pin.folder);
    fs_err::create_dir_all(&tools)?;
    let mut taken = Map::new();
    for source in sources.filter(|it| *it != tools) {
        let facts = Document::peek(&source.join(FACTS));
        for (name, fact) in facts["packages"].as_object().into_iter().flatten() {
            let is_wanted =
                !taken.contains_key(name) && fact["version"] == locked["packages"][name]["version"];
            if is_wanted
                && let Some(entry) = fact["entry"].as_str()
                && source.join(entry).is_dir()
            {
                link_files(&source.join(entry), &tools.join(entry))?;
                taken.insert(name.clone(), fact.clone());
            }
        }
    }
    Ok(fs_err::write(
        tools.join(FACTS),
        json!({ "schema": 1, "packages": taken }).to_string(),
    )?)
}

/// Copies a folder. On one disk, the two share their files.
fn link_files(from: &Path, to: &Path) -> Result<()> {
    for entry in walkdir::WalkDir::new(from) {
        let entry = entry?;
        let copy = to.join(entry.path().strip_prefix(from)?);
        if entry.file_type().is_dir() {
            fs_err::create_dir_all(copy)?;
        } else if entry.path_is_symlink() {
            files::link(&fs_err::read_link(entry.path())?, &copy)?;
        } else if std::fs::hard_link(entry.path(), &copy).is_err() {
            fs_err::copy(entry.path(), copy)?;
        }
    }
    Ok(())
}

/// The package manager also installs what the plugins of each profile depend on. So the root that it
/// builds in gets those plugins and the lists of them, and no other setting.
fn show_plugins(real: &Home, own: &Home) -> Result<()> {
    for profile in real.with_siblings() {
        let plugins = profile.dir.join("plugins");
        if !plugins.is_dir() {
            continue;
        }
        let config = Document::peek(&profile.dir.join(CONFIG_FILE));
        let lists = json!({
            "plugins": { "enabled": config["plugins"]["enabled"], "disabled": config["plugins"]["disabled"] },
            "memory": { "provider": config["memory"]["provider"] },
        });
        let folder = Home::named(&own.root, &profile.profile).dir;
        fs_err::create_dir_all(&folder)?;
        fs_err::write(folder.join(CONFIG_FILE), lists.to_string())?;
        files::link(&plugins, &folder.join("plugins"))?;
    }
    Ok(())
}
