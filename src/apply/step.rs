//! The closed set of changes that an apply makes. A step holds both sides, so it is its own undo record, and
//! doing or undoing it twice is harmless.

use std::path::{Path, PathBuf};

use anyhow::{Context as _, Result, ensure};
use serde::{Deserialize, Serialize};

use super::observe::FoundFile;
use super::{Workspace, programs};
use crate::edit::{Document, Format, atomic, carry, text};
use crate::health::invoke;
use crate::model::{Hint, Service, Sha256, problem};
use crate::os::files;
use crate::service::{self, Verb};
use crate::spec::Location;
use crate::spec::manifest::Invocation;
use crate::state::Placed;

const EDIT_ATTEMPTS: u32 = 5;

/// Paths in the home are relative to it.
#[derive(Clone, Serialize, Deserialize)]
#[serde(tag = "step", rename_all = "kebab-case")]
pub enum Step {
    /// Changes a text file. With a `format`, others' changes to the file are merged.
    Edit { path: PathBuf, format: Option<Format>, before: Snapshot, after: Snapshot },
    /// Puts one of our files in place, or removes it.
    Place { path: PathBuf, before: Option<Placed>, after: Option<Placed> },
    /// Creates a folder, or removes it if it is empty.
    Folder { path: PathBuf, exists: bool },
    /// Renames a file or a folder, to or from the shelf where other copies of a plugin are kept.
    Move { from: PathBuf, to: PathBuf },
    /// Keeps another service from starting the gateway.
    Disown { service: Service },
    /// Runs a manifest's command, or takes its effect back.
    Run {
        name: String,
        python: PathBuf,
        site: PathBuf,
        action: Box<StepCommand>,
        undo: Option<Box<StepCommand>>,
        hint: Option<String>,
        #[serde(default)]
        may_fail: bool,
    },
}

#[derive(Clone, Serialize, Deserialize)]
#[serde(rename_all = "lowercase")]
pub enum StepCommand {
    Invoke(Invocation),
    /// Deletes a file, and its folder if that is then empty.
    Delete(PathBuf),
}

#[derive(Clone, Default, PartialEq, Serialize, Deserialize)]
pub struct Snapshot {
    /// `None` for no file.
    pub text: Option<String>,
    pub mode: Option<u32>,
}

impl Snapshot {
    pub fn read(path: &Path) -> Result<Self> {
        Ok(Self { text: text::read(path)?, mode: path.metadata().ok().as_ref().and_then(files::mode_of) })
    }

    /// False if the file is no longer `old`.
    fn write_over(&self, old: &Self, path: &Path) -> Result<bool> {
        let is_still_old = || Self::read(path).is_ok_and(|now| now == *old);
        match &self.text {
            Some(text) => atomic::write_if(path, text.as_bytes(), self.mode.unwrap_or(files::PRIVATE), is_still_old),
            None => Ok(files::remove(&atomic::real_path(path)?).map(|()| true)?),
        }
    }
}

impl Step {
    /// Replaces the text of a file, if it differs. A new file gets `mode`.
    pub fn replace(path: PathBuf, before: &Snapshot, text: Option<String>, mode: u32) -> Option<Self> {
        let after = Snapshot { mode: text.as_ref().and(before.mode.or(Some(mode))), text };
        (after.text != before.text).then(|| Self::Edit { path, format: None, before: before.clone(), after })
    }

    /// The path that it changes.
    pub fn path(&self) -> Option<&Path> {
        match self {
            Self::Edit { path, .. }
            | Self::Place { path, .. }
            | Self::Folder { path, .. }
            | Self::Move { from: path, .. } => Some(path),
            Self::Run { .. } | Self::Disown { .. } => None,
        }
    }

    pub fn run(&self, workspace: &Workspace) -> Result<()> {
        let at = |path: &Path| workspace.home.dir.join(path);
        match self {
            Self::Edit { path, format, before, after } => match edit(&at(path), *format, before, after)? {
                true => Ok(()),
                false => Err(problem(
                    format!("{} changed while hermesctl was at work", at(path).display()),
                    "run the command again",
                )),
            },
            Self::Place { path, before, after } => {
                before.iter().try_for_each(|before| programs::keep(&workspace.state, before, &at(path)))?;
                place(workspace, &at(path), after.as_ref())
            }
            Self::Folder { path, exists } => folder(&at(path), *exists),
            Self::Move { from, to } => {
                if !rename(&at(from), &at(to))? {
                    let what =
                        format!("{} stays where it is, because {} is taken", at(from).display(), at(to).display());
                    ensure!(is_in_aside_folder(from), what);
                    workspace.report.warn(&what);
                }
                Ok(())
            }
            Self::Disown { service } => {
                workspace
                    .state
                    .remember(|it| it.taken.extend((!it.taken.contains(service)).then(|| service.clone())))?;
                service::act(&workspace.env, service, Verb::Disable)
                    .hint("disable it yourself, or leave out --takeover")
            }
            Self::Run { name, python, site, action, may_fail: true, .. } => {
                if let Err(error) = act(workspace, action, python, site) {
                    workspace.report.warn(&format!("could not {name}: {error:#}"));
                }
                Ok(())
            }
            Self::Run { name, python, site, action, hint, .. } => act(workspace, action, python, site)
                .with_context(|| format!("cannot {name}"))
                .hint(hint.as_deref().unwrap_or("remove the cause and try again")),
        }
    }

    /// A plain file that someone has changed since is theirs now, and stays.
    pub fn undo(&self, workspace: &Workspace) -> Result<()> {
        let at = |path: &Path| workspace.home.dir.join(path);
        match self {
            Self::Edit { path, format, before, after } => edit(&at(path), *format, after, before).map(drop),
            Self::Place { path, before, after } => {
                match (FoundFile::at(&workspace.env, &at(path), after.as_ref()), after) {
                    // The step was never reached, and what is there is not ours to remove.
                    (FoundFile::File(found), Some(after)) if before.is_none() && !found.is_same(after) => Ok(()),
                    // Nor does this need room on the disk.
                    (FoundFile::File(found), _) if before.as_ref().is_some_and(|before| before.is_same(&found)) => {
                        Ok(())
                    }
                    (FoundFile::Other, _) if before.is_none() => Ok(()),
                    _ => place(workspace, &at(path), before.as_ref()),
                }
            }
            Self::Folder { path, exists } => folder(&at(path), !exists),
            Self::Move { from, to } => rename(&at(to), &at(from)).map(drop),
            Self::Disown { service } => {
                if let Err(error) = service::act(&workspace.env, service, Verb::Enable) {
                    workspace.report.warn(&format!("{error:#}"));
                }
                workspace.state.remember(|it| it.taken.retain(|taken| taken != service))
            }
            // A plugin's own undo must not be able to block the way back for good.
            Self::Run { name, python, site, undo, .. } => {
                if let Some(Err(error)) = undo.as_ref().map(|undo| act(workspace, undo, python, site)) {
                    workspace.report.warn(&format!("could not undo the step to {name}: {error:#}"));
                }
                Ok(())
            }
        }
    }
}

fn act(workspace: &Workspace, action: &StepCommand, python: &Path, site: &Path) -> Result<()> {
    match action {
        StepCommand::Invoke(command) => invoke(command, &workspace.env, &workspace.home, python, site),
        StepCommand::Delete(path) => {
            files::remove(path)?;
            let _ = path.parent().map(std::fs::remove_dir);
            Ok(())
        }
    }
}

pub fn is_in_aside_folder(path: &Path) -> bool {
    path.parent().is_some_and(|shelf| files::name_of(shelf).ends_with("aside"))
}

/// False if something is in the way.
fn rename(from: &Path, to: &Path) -> Result<bool> {
    if from.symlink_metadata().is_err() {
        return Ok(true);
    }
    // Our own folder may linger in the place, with strays in it. They join the folder that returns.
    let strays: Vec<_> = files::children(to).into_iter().filter(|it| !it.ends_with("__pycache__")).collect();
    let joined = |stray: &PathBuf| from.join(files::name_of(stray));
    if is_in_aside_folder(from)
        && from.is_dir()
        && !to.is_symlink()
        && strays.iter().all(|stray| joined(stray).symlink_metadata().is_err())
    {
        strays.iter().try_for_each(|stray| fs_err::rename(stray, joined(stray)))?;
        folder(to, false)?;
    }
    if to.symlink_metadata().is_ok() {
        return Ok(false);
    }
    fs_err::create_dir_all(to.parent().unwrap_or(to))?;
    fs_err::rename(from, to)?;
    let _ = from.parent().filter(|_| is_in_aside_folder(from)).map(std::fs::remove_dir);
    Ok(true)
}

/// Takes the file from `from` to `to`: byte for byte if nobody else has touched it, and otherwise key by key.
/// False if it was touched and has no keys to go by.
fn edit(path: &Path, format: Option<Format>, from: &Snapshot, to: &Snapshot) -> Result<bool> {
    for _ in 0..EDIT_ATTEMPTS {
        let now = Snapshot::read(path)?;
        let Some(wanted) = edited(path, format, from, to, &now)? else { return Ok(false) };
        if wanted == now || wanted.write_over(&now, path)? {
            return Ok(true);
        }
    }
    Err(problem(format!("another program keeps changing {}", path.display()), "try again when it has finished"))
}

fn edited(
    path: &Path,
    format: Option<Format>,
    from: &Snapshot,
    to: &Snapshot,
    now: &Snapshot,
) -> Result<Option<Snapshot>> {
    let text = match format {
        _ if now.text == from.text || now.text == to.text => to.text.clone(),
        None => return Ok(None),
        Some(format) => {
            let current = Document::read(path, format)?;
            let [from, to] = [from, to].map(|snapshot| Document::parse(format, snapshot.text.clone()));
            let (from, to) = (from?, to?);
            let merged = current.rewritten(&carry(&from.tree, &to.tree, &current.tree), &to);
            merged.with_context(|| format!("cannot edit {}", path.display()))?.text
        }
    };
    let mode = if now.mode == from.mode { to.mode.or(now.mode) } else { now.mode.or(to.mode) };
    Ok(Some(Snapshot { mode: text.as_ref().and(mode), text }))
}

fn place(workspace: &Workspace, path: &Path, content: Option<&Placed>) -> Result<()> {
    let Some(content) = content else { return Ok(files::remove(path)?) };
    fs_err::create_dir_all(path.parent().unwrap_or(path))?;
    if path.is_symlink() || matches!(content, Placed::Link(_)) {
        files::remove(path)?;
    }
    match content {
        // The first release kept the text of a script that it replaced, and not its mode.
        Placed::Text(text) if text.starts_with("#!") => atomic::write(path, text.as_bytes(), files::EXECUTABLE),
        Placed::Text(text) => atomic::write(path, text.as_bytes(), files::READABLE),
        Placed::Link(target) => Ok(files::link(target, path)?),
        Placed::Program { sha256, source } => {
            let source = match source {
                Location::Path(source) => workspace.home.dir.join(source),
                Location::Url(_) => match programs::kept(&workspace.state, *sha256) {
                    Some(kept) => kept,
                    None => workspace.fetcher(true, Vec::new()).fetch(source, Some(*sha256))?.path,
                },
            };
            let bytes = fs_err::read(&source)?;
            // It is hashed while it is on its way to the disk, and put in place only then.
            let is_placed = std::thread::scope(|scope| {
                let found = scope.spawn(|| Sha256::of(&bytes));
                atomic::write_if(path, &bytes, files::EXECUTABLE, || found.join().is_ok_and(|it| it == *sha256))
            })?;
            ensure!(is_placed, "{} does not have its sha256", source.display());
            Ok(())
        }
    }
}

fn folder(path: &Path, exists: bool) -> Result<()> {
    if exists {
        return Ok(fs_err::create_dir_all(path)?);
    }
    // Python leaves its bytecode beside our loaders, and a killed write its temporary file.
    let _ = std::fs::remove_dir_all(path.join("__pycache__"));
    atomic::remove_leftovers(path);
    let _ = std::fs::remove_dir(path);
    Ok(())
}
