//! `init --from`: brings a `hermesctl.toml` and all that it names into a home.

use std::collections::BTreeSet;
use std::path::{Path, PathBuf};

use anyhow::{Context as _, Result};

use super::capture::ensure_no_file;
use crate::edit::atomic;
use crate::model::problem;
use crate::os::{Environment, files};
use crate::package::git;
use crate::profile::Context;
use crate::spec::{Repository, SpecFile, set_pin};
use crate::state::FILE_NAME;

/// The folder in the home that gets the copy, or the clone.
const SOURCE_FOLDER: &str = "source";

/// The agent's description in the home. It goes again unless it is kept.
pub struct Fetched {
    pub file_path: PathBuf,
    folder: Option<PathBuf>,
}

impl Fetched {
    /// `source` is a folder, a file or a repository.
    pub fn from(context: &Context, source: &str) -> Result<Self> {
        let profile = &context.profile;
        ensure_no_file(profile)?;
        let folder = profile.home.dir.join(SOURCE_FOLDER);
        if !files::is_missing(&folder) {
            return Err(problem(
                format!("{} is in the way", profile.env.show(&folder)),
                "move it away; or name the file in it with `hermesctl apply -f`",
            ));
        }
        let local = profile.env.absolute(source);
        let is_bare_repository = local.join("HEAD").is_file() && local.join("objects").is_dir();
        let repository = match Repository::from_argument(source) {
            _ if is_bare_repository => Some(Repository::new(&local.to_string_lossy(), None, None)?),
            _ if local.exists() => None,
            Some(repository) => Some(repository?),
            None => {
                return Err(problem(
                    format!("there is no {}", local.display()),
                    "name a folder, or the address of a repository",
                ));
            }
        };
        files::create_private_dir(&folder)?;
        let mut fetched = Self {
            file_path: PathBuf::new(),
            folder: Some(folder.clone()),
        };
        fetched.file_path = match repository {
            Some(repository) => {
                let _bar = context.report.begin(
                    &format!("Fetching {}", repository.without_login().url),
                    None,
                );
                git::clone(&profile.env, &repository, &folder)?;
                file_in(
                    &folder.join(repository.subdirectory.as_deref().unwrap_or_default()),
                    source,
                )?
            }
            None => copy_with_sources(&profile.env, &file_in(&local, source)?, &folder)?,
        };
        Ok(fetched)
    }

    /// On a machine with no Hermes, pins the one that the file has for that case.
    pub fn pin_fallback(&self, context: &Context) -> Result<()> {
        let file = context.profile.file()?;
        let hermes = &file.spec.hermes;
        let Some(fallback) = hermes
            .fallback
            .as_deref()
            .filter(|_| !hermes.has_pin() && context.profile.launcher().is_err())
        else {
            return Ok(());
        };
        context
            .report
            .say("This machine has no Hermes, so the one that the agent had is pinned");
        let pinned = file.edited(|text| set_pin(text, fallback))?;
        let mode = files::mode_at(&file.path).unwrap_or(files::READABLE);
        atomic::write(&file.path, pinned.text.unwrap_or_default().as_bytes(), mode)
    }

    pub fn keep(mut self) {
        self.folder = None;
    }
}

impl Drop for Fetched {
    fn drop(&mut self) {
        if let Some(folder) = &self.folder {
            let _ = files::remove_folder(folder);
            // This fails, rightly, unless the home was made only for it.
            let _ = std::fs::remove_dir(folder.with_file_name(""));
        }
    }
}

/// Dotfiles often have the home's files one or two folders down.
fn file_in(place: &Path, shown: &str) -> Result<PathBuf> {
    if place.is_file() {
        return Ok(place.to_owned());
    }
    let candidates = ["", ".hermes", "hermes", "hermes/.hermes", SOURCE_FOLDER]
        .map(|it| place.join(it).join(FILE_NAME));
    candidates.into_iter().find(|it| it.is_file()).ok_or_else(|| {
        let shown = shown.rsplit('@').next().unwrap_or(shown);
        problem(format!("{shown} has no {FILE_NAME}"), "run `hermesctl init` where the agent is; in a repository, name its folder as ADDRESS#FOLDER")
    })
}

/// Copies only what the file names, since it may lie in a home with all its chats. Gives the copy of the file.
fn copy_with_sources(env: &Environment, path: &Path, into: &Path) -> Result<PathBuf> {
    let path = &dunce::canonicalize(path)?;
    let mut paths = BTreeSet::new();
    add_named_paths(env, path, &mut paths)?;
    let top = path
        .ancestors()
        .skip(1)
        .find(|top| paths.iter().all(|it| it.starts_with(top)));
    let top = top.context("the file names paths on several drives")?;
    for named in paths.iter().filter(|it| it.exists()) {
        for entry in walkdir::WalkDir::new(named)
            .follow_links(true)
            .into_iter()
            .filter_entry(|it| !it.path().join("pyvenv.cfg").exists())
        {
            let from = entry?.into_path();
            let to = into.join(from.strip_prefix(top)?);
            if from.is_dir() {
                fs_err::create_dir_all(to)?;
            } else if from.is_file() && !to.exists() {
                fs_err::create_dir_all(to.with_file_name(""))?;
                // The source may be read-only, and the copy is to be edited.
                atomic::write_unsynced(
                    &to,
                    &fs_err::read(&from)?,
                    files::mode_at(&from).unwrap_or(files::READABLE) | files::PRIVATE,
                )?;
            }
        }
    }
    Ok(into.join(path.strip_prefix(top)?))
}

fn add_named_paths(env: &Environment, path: &Path, paths: &mut BTreeSet<PathBuf>) -> Result<()> {
    let file = SpecFile::read(path)?;
    let named = file
        .layers
        .relative_paths()?
        .into_iter()
        .map(|it| file.folder.join(it));
    let own = [path.to_owned(), file.lock_path.clone()];
    paths.extend(own.into_iter().chain(named).map(|it| without_dots(&it)));
    for profile in file
        .spec
        .profiles
        .values()
        .filter(|it| it.file.is_relative() && !it.file.starts_with("~"))
    {
        let other = SpecFile::read(&without_dots(&file.resolve(env, &profile.file)))?;
        if other.spec.profiles.is_empty() {
            add_named_paths(env, &other.path, paths)?;
        }
    }
    Ok(())
}

fn without_dots(path: &Path) -> PathBuf {
    let mut plain = PathBuf::new();
    for part in path.components() {
        match part {
            std::path::Component::ParentDir => drop(plain.pop()),
            _ => plain.push(part),
        }
    }
    plain
}
