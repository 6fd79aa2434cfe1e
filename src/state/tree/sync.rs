//! Makes a folder hold a tree, or none. It can be cut short and run again, toward any tree.

use std::collections::{BTreeMap, BTreeSet};
use std::path::{Path, PathBuf};

use anyhow::{Result, ensure};
use rayon::prelude::*;

use super::decide::{Action, Found, action, is_code};
use super::inspect::{begins_with, is_tree, shebang};
use super::record::{PlacedFile, Record};
use super::{ORIGINALS, OWN_FOLDER, STARTER_MARK, Tree, WHEEL_MARK};
use crate::edit::atomic;
use crate::model::Sha256;
use crate::os::{Stamp, fail, files};
use crate::package::{LIB_FOLDER, site};

/// One file that the tree is to have.
struct WantedFile {
    sha256: Sha256,
    is_executable: bool,
    content: Content,
}

enum Content {
    CopyOf(PathBuf),
    Bytes(Vec<u8>),
}

type WantedFiles = BTreeMap<String, WantedFile>;

/// Takes back what `uproot` left in `leftovers`. Gives a warning for each of the user's files that
/// the change concerns.
pub fn plant(folder: &Path, site: &Path, tree: &Tree, leftovers: &Path) -> Result<Vec<String>> {
    let wheel = tree.wheel.to_string();
    let wanted = wanted_files(site, tree)?;
    if !is_tree(folder) {
        move_missing(leftovers, folder)?;
    }
    let mut record = begin_change(folder, &wanted)?;
    rescue_code_from_starters(folder, tree)?;
    let warnings = change(folder, &mut record, &wanted)?;

    atomic::write(&folder.join(WHEEL_MARK), wheel.as_bytes(), files::READABLE)?;
    let mark = PlacedFile {
        sha256: Sha256::of(&wheel),
        is_executable: false,
        stamp: Stamp::of(&folder.join(WHEEL_MARK)),
    };
    record.files.insert(WHEEL_MARK.into(), mark);
    record.tree = Some(tree.fingerprint());
    record.write(folder)?;
    Ok(warnings)
}

/// Deletes our files, and moves the rest to `leftovers`. False if there was no rest.
pub fn uproot(folder: &Path, leftovers: &Path) -> Result<bool> {
    if !is_tree(folder) {
        return Ok(false);
    }
    let none = WantedFiles::new();
    change(folder, &mut begin_change(folder, &none)?, &none)?;
    // The record goes last, so that the folder is known as ours until it is empty.
    let mut rest = files::below(folder)?;
    rest.retain(|path| *path != Record::path(folder) && !files::is_bytecode(path));
    for path in &rest {
        let kept = leftovers.join(path.strip_prefix(folder)?);
        files::create_private_dir(&kept.with_file_name(""))?;
        move_to(path, &kept)?;
    }
    fs_err::remove_dir_all(folder)?;
    Ok(!rest.is_empty())
}

fn wanted_files(site: &Path, tree: &Tree) -> Result<WantedFiles> {
    let source = site.join(LIB_FOLDER).join(&tree.source);
    let mut wanted = WantedFiles::new();
    for (path, locked) in site::locked_files(site, &tree.source)? {
        // Such files come with a folder that was copied from another home.
        if Path::new(&path).starts_with(OWN_FOLDER) {
            continue;
        }
        let original = WantedFile {
            sha256: locked.sha256,
            is_executable: locked.is_executable,
            content: Content::CopyOf(source.join(&path)),
        };
        let Some(text) = tree.stand_ins.get(&path) else {
            wanted.insert(path, original);
            continue;
        };
        wanted.insert(format!("{ORIGINALS}/{path}"), original);
        let mut bytes = Vec::new();
        if locked.is_executable && text.starts_with(STARTER_MARK) {
            bytes.extend(shebang(&fs_err::read(source.join(&path))?));
        }
        bytes.extend(text.as_bytes());
        let stand_in = WantedFile {
            sha256: Sha256::of(&bytes),
            is_executable: locked.is_executable,
            content: Content::Bytes(bytes),
        };
        wanted.insert(path, stand_in);
    }
    Ok(wanted)
}

/// From here on, running processes take the plugin's code from their own site.
fn begin_change(folder: &Path, wanted: &WantedFiles) -> Result<Record> {
    let mut record = Record::read(folder)?;
    record.tree = None;
    record.files.remove(WHEEL_MARK);
    for (path, file) in wanted {
        let incoming = record.incoming.entry(path.clone()).or_default();
        incoming.insert(file.sha256);
    }
    record.write(folder)?;
    files::remove(&folder.join(WHEEL_MARK))?;
    Ok(record)
}

/// Whoever writes the plugin's code over a starter means to edit the file that it starts.
fn rescue_code_from_starters(folder: &Path, tree: &Tree) -> Result<()> {
    for (name, text) in &tree.stand_ins {
        let path = folder.join(name);
        let original = folder.join(ORIGINALS).join(name);
        let has_content = path.metadata().is_ok_and(|found| found.len() > 0);
        if text.starts_with(STARTER_MARK)
            && has_content
            && original.exists()
            && !begins_with(&path, STARTER_MARK)
        {
            files::rename(path, original)?;
        }
    }
    Ok(())
}

fn change(folder: &Path, record: &mut Record, wanted: &WantedFiles) -> Result<Vec<String>> {
    remove_temporary_files(folder, record);
    let known = record.files.keys().chain(record.incoming.keys());
    let unwanted: BTreeSet<&String> = known.filter(|it| !wanted.contains_key(*it)).collect();
    // These go first, since a file may take the place of a folder.
    let mut warnings = Vec::new();
    for path in unwanted {
        warnings.extend(change_file(folder, path, record, None)?);
        // The user's own file had to make way for the one that has just gone.
        let displaced = edit_path(folder, path, None);
        if displaced.exists() && files::is_missing(&folder.join(path)) {
            move_to(&displaced, &folder.join(path))?;
        }
    }
    let changed = wanted
        .par_iter()
        .map(|(path, file)| change_file(folder, path, record, Some(file)));
    warnings.extend(changed.collect::<Result<Vec<_>>>()?.into_iter().flatten());
    fail::point("after files", folder);

    let placed = |(name, file): (&String, &WantedFile)| {
        let path = folder.join(name);
        let is_ours = Sha256::of_file(&path).is_ok_and(|found| found == file.sha256);
        let placed = PlacedFile {
            sha256: file.sha256,
            is_executable: file.is_executable,
            stamp: is_ours.then(|| Stamp::of(&path)).flatten(),
        };
        (name.clone(), placed)
    };
    record.files = wanted.iter().map(placed).collect();
    record.incoming.clear();
    Ok(warnings)
}

/// What a killed change left would keep its folder from being removed, or pass for the user's file.
fn remove_temporary_files(folder: &Path, record: &Record) {
    let known = record.files.keys().chain(record.incoming.keys());
    let mut parents: BTreeSet<PathBuf> = known
        .map(|name| folder.join(name).with_file_name(""))
        .collect();
    parents.insert(folder.join(OWN_FOLDER));
    for parent in parents {
        atomic::remove_leftovers(&parent);
    }
}

fn change_file(
    folder: &Path,
    name: &str,
    record: &Record,
    wanted: Option<&WantedFile>,
) -> Result<Option<String>> {
    let path = folder.join(name);
    let placed = record.files.get(name).map(|file| file.sha256);
    let mut parents = path.ancestors().skip(1).take_while(|it| *it != folder);
    if let Some(link) = parents.find(|parent| parent.is_symlink()) {
        let is_new = wanted.is_some_and(|file| Some(file.sha256) != placed);
        let what = format!("{} is a link, so {name} was not written", link.display());
        return Ok(is_new.then_some(what));
    }
    let found = look(&path, name, record)?;
    let mut warning = None;
    match action(name, found, placed, wanted.map(|file| file.sha256)) {
        Action::Keep => {
            if wanted.is_some_and(|file| file.is_executable) && !path.is_symlink() {
                files::set_mode(&fs_err::File::open(&path)?.into(), files::EXECUTABLE)?;
            }
            return Ok(None);
        }
        Action::KeepTheirs => {
            let what = "stays as it was changed here, though this version has another";
            return Ok(Some(format!("{} {what}", path.display())));
        }
        Action::PutAway => {
            let kept = edit_path(folder, name, placed);
            move_to(&path, &kept)?;
            warning = Some(format!(
                "{} was edited, and this version replaces it; the edit is kept as {}",
                path.display(),
                kept.strip_prefix(folder)?.display()
            ));
        }
        Action::Replace => {}
    }
    // Python would take bytecode for current if the size and the second are the same.
    let _ = std::fs::remove_dir_all(path.with_file_name("__pycache__"));
    match wanted {
        Some(file) => write(folder, name, file)?,
        None => remove(folder, &path)?,
    }
    Ok(warning)
}

fn look(path: &Path, name: &str, record: &Record) -> Result<Found> {
    let Some(found) = files::if_present(fs_err::symlink_metadata(path))? else {
        return Ok(Found::Nothing);
    };
    if !found.is_file() {
        return Ok(Found::Theirs);
    }
    let content = Sha256::of_file(path)?;
    // Code with nothing in it is what a failed disk leaves.
    let is_ours = record.is_ours(name, content) || (found.len() == 0 && is_code(name));
    Ok(if is_ours {
        Found::Ours(content)
    } else {
        Found::Theirs
    })
}

/// An edit that was put away returns with the version of the file that it was made to.
fn write(folder: &Path, name: &str, file: &WantedFile) -> Result<()> {
    let path = folder.join(name);
    fs_err::create_dir_all(path.with_file_name(""))?;
    let edit = edit_path(folder, name, Some(file.sha256));
    if edit.exists() {
        return Ok(files::rename(edit, path)?);
    }
    let bytes = match &file.content {
        Content::Bytes(bytes) => bytes.clone(),
        Content::CopyOf(source) => fs_err::read(source)?,
    };
    ensure!(
        Sha256::of(&bytes) == file.sha256,
        "the locked copy of {name} differs from its hash"
    );
    let mode = if file.is_executable {
        files::EXECUTABLE
    } else {
        files::READABLE
    };
    atomic::write(&path, &bytes, mode)
}

/// Also removes the folders that this leaves empty.
fn remove(folder: &Path, path: &Path) -> Result<()> {
    files::remove(path)?;
    for parent in path.ancestors().skip(1).take_while(|it| *it != folder) {
        let _ = std::fs::remove_dir(parent);
    }
    Ok(())
}

fn edit_path(folder: &Path, name: &str, made_to: Option<Sha256>) -> PathBuf {
    let version = made_to.map_or("added".into(), |hash| hash.name());
    folder
        .join(OWN_FOLDER)
        .join("edits")
        .join(version)
        .join(name)
}

/// Moves each file that `to` lacks, and removes the folders that this empties.
fn move_missing(from: &Path, to: &Path) -> Result<()> {
    for path in files::below(from)? {
        let target = to.join(path.strip_prefix(from)?);
        if files::is_missing(&target) {
            move_to(&path, &target)?;
            for parent in path.ancestors().skip(1) {
                if std::fs::remove_dir(parent).is_err() {
                    break;
                }
            }
        }
    }
    Ok(())
}

/// A file that is at `to` already stays beside it, with a number added to its name.
fn move_to(from: &Path, to: &Path) -> Result<()> {
    fs_err::create_dir_all(to.with_file_name(""))?;
    if to.symlink_metadata().is_ok() {
        let mut names = (1..).map(|number: u32| to.with_added_extension(number.to_string()));
        let free = names.find(|name| name.symlink_metadata().is_err());
        files::rename(to, free.expect("a folder has fewer files"))?;
    }
    Ok(files::rename(from, to)?)
}

#[cfg(test)]
mod tests {
    use super::*;

    /// Each list is the files of one version. A name is a file in one version, and a folder in another.
    const VERSIONS: [&[&str]; 4] = [&["a"], &["a/b"], &["a/b/c", "a/d"], &["e"]];

    fn files_of(version: &[&str]) -> WantedFiles {
        let file = |name: &&str| {
            let wanted = WantedFile {
                sha256: Sha256::of(name),
                is_executable: false,
                content: Content::Bytes(name.as_bytes().into()),
            };
            (name.to_string(), wanted)
        };
        version.iter().map(file).collect()
    }

    fn change_to(folder: &Path, version: &[&str]) -> Vec<String> {
        let wanted = files_of(version);
        let mut record = begin_change(folder, &wanted).unwrap();
        let warnings = change(folder, &mut record, &wanted).unwrap();
        record.write(folder).unwrap();
        warnings
    }

    /// Leaves what a kill after that many steps of a change would. False if it has fewer steps.
    fn cut_short(folder: &Path, from: &[&str], to: &[&str], steps: usize) -> bool {
        begin_change(folder, &files_of(to)).unwrap();
        let mut all: Vec<Box<dyn FnOnce()>> = Vec::new();
        let parents = |name: &str| {
            let inner = Path::new(name).ancestors().skip(1);
            let inner = inner.filter(|parent| parent.file_name().is_some());
            Vec::from_iter(inner.map(|parent| folder.join(parent)))
        };
        for name in from {
            all.push(Box::new(move || files::remove(&folder.join(name)).unwrap()));
            for parent in parents(name) {
                all.push(Box::new(|| drop(std::fs::remove_dir(parent))));
            }
        }
        for name in to {
            for parent in parents(name).into_iter().rev() {
                all.push(Box::new(|| std::fs::create_dir_all(parent).unwrap()));
            }
            let write = move || std::fs::write(folder.join(name), name).unwrap();
            all.push(Box::new(write));
        }
        let has_so_many = steps <= all.len();
        all.into_iter().take(steps).for_each(|step| step());
        has_so_many
    }

    /// The files and the empty folders, besides our record.
    fn leaves(folder: &Path) -> BTreeSet<PathBuf> {
        let mut children = files::children(folder);
        children.retain(|child| !child.ends_with(OWN_FOLDER));
        if children.is_empty() {
            return BTreeSet::from([folder.to_owned()]);
        }
        children.iter().flat_map(|child| leaves(child)).collect()
    }

    #[test]
    fn a_change_that_is_cut_short_at_any_step_can_be_undone_or_finished() {
        let pairs = VERSIONS
            .iter()
            .flat_map(|from| VERSIONS.map(|to| (*from, to)));
        for (from, to) in pairs.filter(|(from, to)| from != to) {
            for last in [from, to] {
                for steps in 0.. {
                    let folder = tempfile::tempdir().unwrap();
                    let folder = folder.path();
                    change_to(folder, from);
                    if !cut_short(folder, from, to, steps) {
                        break;
                    }
                    let case = format!("{steps} steps from {from:?} to {to:?}, then {last:?}");
                    assert_eq!(change_to(folder, last), [""; 0], "{case}");
                    let expected = last.iter().map(|name| folder.join(name)).collect();
                    assert_eq!(leaves(folder), expected, "{case}");
                    assert!(expected.iter().all(|path| path.is_file()), "{case}");
                }
            }
        }
    }
}
