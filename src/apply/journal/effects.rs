//! Runs a step, or undoes it. Doing either twice is harmless.

use std::path::{Path, PathBuf};

use anyhow::{Context as _, Result, ensure};
use serde_json::Value;

use super::plugin_data::{leftovers_of, replaced_data_of};
use super::step::{Snapshot, Step, is_in_aside_folder};
use super::{jobs, programs};
use crate::apply::found::FoundFile;
use crate::edit::{Document, Format, atomic, carry, differing_keys, take_back};
use crate::model::{Hint, Sha256, problem};
use crate::os::files;
use crate::package::Given;
use crate::profile::Context;
use crate::service::{Verb, managers};
use crate::spec::Location;
use crate::state::{Placed, tree};

const EDIT_ATTEMPTS: u32 = 5;

/// Gives a file's new tree, from the two sides of an edit and from what the file holds now.
type Merge = fn(&Value, &Value, &Value) -> Value;

pub fn run(step: &Step, context: &Context) -> Result<()> {
    let at = |path: &Path| context.profile.home.dir.join(path);
    match step {
        Step::Edit(it) => {
            let path = at(&it.path);
            if edit(&path, it.format, &it.before, &it.after, carry)? {
                return Ok(());
            }
            let what = format!("{} changed while hermesctl was at work", path.display());
            Err(problem(what, "run the command again"))
        }
        Step::Place {
            path,
            before,
            after,
        } => {
            for before in before.iter() {
                programs::keep(&context.profile.state, before, &at(path))?;
            }
            place(context, &at(path), after.as_ref())
        }
        Step::Tree(change) => change.run(context),
        Step::Files(change) => change.run(&context.profile),
        Step::Jobs { changes } => jobs::run(changes, &context.profile.home),
        Step::Folder { path, exists } => folder(&at(path), *exists),
        Step::Choices(choices) => choices.set(&context.profile.state),
        Step::Holds { after, .. } => after.set(&context.profile.state),
        Step::Move { from, to } => {
            if !move_to(context, from, to)? {
                let what = format!(
                    "{} stays where it is, because {} is taken",
                    at(from).display(),
                    at(to).display()
                );
                ensure!(is_in_aside_folder(from), what);
                context.report.warn(&what);
            }
            Ok(())
        }
        Step::Disown { service } => {
            context.profile.state.remember(|remembered| {
                remembered
                    .taken
                    .extend((!remembered.taken.contains(service)).then(|| service.clone()))
            })?;
            managers::act(&context.profile.env, service, Verb::Disable)
                .hint("disable it yourself, or leave out --takeover")
        }
        Step::Run(command) => command.run(context),
    }
}

/// A plain file that someone has changed since is theirs now, and stays.
pub fn undo(step: &Step, context: &Context) -> Result<()> {
    let at = |path: &Path| context.profile.home.dir.join(path);
    match step {
        Step::Edit(it) => {
            let merge: Merge = |after, before, now| take_back(before, after, now);
            edit(&at(&it.path), it.format, &it.after, &it.before, merge).map(drop)
        }
        Step::Place {
            path,
            before,
            after,
        } => {
            match (
                FoundFile::at(&context.profile.env, &at(path), after.as_ref()),
                after,
            ) {
                // The step was never reached, and what is there is not ours to remove.
                (FoundFile::File(found), Some(after))
                    if before.is_none() && !found.is_same(after) =>
                {
                    Ok(())
                }
                // Nor does this need room on the disk.
                (FoundFile::File(found), _)
                    if before.as_ref().is_some_and(|before| before.is_same(&found)) =>
                {
                    Ok(())
                }
                (FoundFile::Other, _) if before.is_none() => Ok(()),
                _ => place(context, &at(path), before.as_ref()),
            }
        }
        Step::Tree(change) => change.undo(context),
        Step::Files(change) => change.undo(&context.profile),
        Step::Jobs { changes } => jobs::undo(changes, &context.profile.home),
        Step::Folder { path, exists } => folder(&at(path), !exists),
        Step::Choices(choices) => choices.undo(&context.profile.state),
        Step::Holds { before, after } => before.put_back(after, &context.profile.state),
        Step::Move { from, to } => move_to(context, to, from).map(drop),
        Step::Disown { service } => {
            if let Err(error) = managers::act(&context.profile.env, service, Verb::Enable) {
                context.report.warn(&format!("{error:#}"));
            }
            context
                .profile
                .state
                .remember(|remembered| remembered.taken.retain(|taken| taken != service))
        }
        Step::Run(command) => command.undo(context),
    }
}

/// Paths start at the home. False if something is in the way.
fn move_to(context: &Context, from: &Path, to: &Path) -> Result<bool> {
    let home = &context.profile.home;
    if is_in_aside_folder(from) && home.dir.join(from).symlink_metadata().is_ok() {
        tree::hand_back(
            &home.dir.join(from),
            &home.dir.join(to),
            &leftovers_of(home, to),
            &replaced_data_of(home, to),
        )?;
    }
    let has_moved = rename(&home.dir.join(from), &home.dir.join(to))?;
    let in_aside_folders = from.ancestors().take_while(|it| is_in_aside_folder(it));
    for aside in in_aside_folders.filter_map(Path::parent) {
        let _ = std::fs::remove_dir(home.dir.join(aside));
    }
    Ok(has_moved)
}

fn rename(from: &Path, to: &Path) -> Result<bool> {
    if from.symlink_metadata().is_err() {
        return Ok(true);
    }
    // Our own folder may linger in the place, with strays in it. They join the folder that returns.
    let strays: Vec<_> = files::children(to)
        .into_iter()
        .filter(|child| !child.ends_with("__pycache__"))
        .collect();
    let joined = |stray: &PathBuf| from.join(files::name_of(stray));
    if is_in_aside_folder(from)
        && from.is_dir()
        && !to.is_symlink()
        && strays
            .iter()
            .all(|stray| joined(stray).symlink_metadata().is_err())
    {
        for stray in strays.iter() {
            files::rename(stray, joined(stray))?;
        }
        folder(to, false)?;
    }
    if to.symlink_metadata().is_ok() {
        return Ok(false);
    }
    fs_err::create_dir_all(to.parent().unwrap_or(to))?;
    files::rename(from, to)?;
    Ok(true)
}

/// Takes the file from `from` to `to`: byte for byte if nobody else has touched it, and otherwise
/// key by key. False if it was touched and has no keys to go by.
fn edit(
    path: &Path,
    format: Option<Format>,
    from: &Snapshot,
    to: &Snapshot,
    merge: Merge,
) -> Result<bool> {
    for _ in 0..EDIT_ATTEMPTS {
        let now = Snapshot::read(path)?;
        let Some(wanted) = edited(path, format, [from, to, &now], merge)? else {
            return Ok(false);
        };
        if wanted == now || write_over(&wanted, &now, path)? {
            return Ok(true);
        }
    }
    Err(problem(
        format!("another program keeps changing {}", path.display()),
        "try again when it has finished",
    ))
}

fn edited(
    path: &Path,
    format: Option<Format>,
    [from, to, now]: [&Snapshot; 3],
    merge: Merge,
) -> Result<Option<Snapshot>> {
    let text = match format {
        _ if now.text == from.text || now.text == to.text => to.text.clone(),
        None => return Ok(None),
        Some(format) => {
            let current =
                Document::read_for(path, format, || differing_keys(&from.text, &to.text))?;
            let from = current.parse_alike(from.text.clone())?;
            let to = current.parse_alike(to.text.clone())?;
            let merged = current.rewritten(&merge(&from.tree, &to.tree, &current.tree), &to);
            merged
                .with_context(|| format!("cannot edit {}", path.display()))?
                .text
        }
    };
    let mode = if now.mode == from.mode {
        to.mode.or(now.mode)
    } else {
        now.mode.or(to.mode)
    };
    Ok(Some(Snapshot {
        mode: text.as_ref().and(mode),
        text,
    }))
}

fn place(context: &Context, path: &Path, content: Option<&Placed>) -> Result<()> {
    let Some(content) = content else {
        return Ok(files::remove(path)?);
    };
    fs_err::create_dir_all(path.parent().unwrap_or(path))?;
    if path.is_symlink() || matches!(content, Placed::Link(_)) {
        files::remove(path)?;
    }
    match content {
        // The first release kept the text of a script that it replaced, and not its mode.
        Placed::Text(text) if text.starts_with("#!") => {
            atomic::write(path, text.as_bytes(), files::EXECUTABLE)
        }
        Placed::Text(text) => atomic::write(path, text.as_bytes(), files::READABLE),
        Placed::Link(target) => Ok(files::link(target, path)?),
        Placed::Program { sha256, source } => {
            let source = match source {
                Location::Path(source) => context.profile.home.dir.join(source),
                Location::Url(_) => match programs::kept(&context.profile.state, *sha256) {
                    Some(kept) => kept,
                    None => {
                        context
                            .fetcher(true, Given::default())
                            .fetch(source, Some(*sha256))?
                            .path
                    }
                },
            };
            let bytes = fs_err::read(&source)?;
            // It is hashed while it is on its way to the disk, and put in place only then.
            let is_placed = std::thread::scope(|scope| {
                let found = scope.spawn(|| Sha256::of(&bytes));
                atomic::write_if(path, &bytes, files::EXECUTABLE, || {
                    found.join().is_ok_and(|found| found == *sha256)
                })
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

/// False if the file is no longer `old`.
fn write_over(new: &Snapshot, old: &Snapshot, path: &Path) -> Result<bool> {
    let is_still_old = || Snapshot::read(path).is_ok_and(|now| now == *old);
    match &new.text {
        Some(text) => atomic::write_if(
            path,
            text.as_bytes(),
            new.mode.unwrap_or(files::PRIVATE),
            is_still_old,
        ),
        None => Ok(files::remove(&atomic::real_path(path)?).map(|()| true)?),
    }
}
