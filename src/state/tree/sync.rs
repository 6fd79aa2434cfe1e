//! Makes a folder hold a tree, or none. It can be cut short and run again, toward any tree.

use std::collections::{BTreeMap, BTreeSet};
use std::path::{Path, PathBuf};

use anyhow::{Result, ensure};
use rayon::prelude::*;

use super::decide::{Action, action};
use super::inspect::{begins_with, is_tree, look, shebang};
use super::later::data_in;
use super::record::{PlacedFile, Record};
use super::{ORIGINALS, OWN_FOLDER, REMOVED_MARK, STARTER_MARK, Tree, Users, WAITING, WHEEL_MARK};
use crate::edit::atomic;
use crate::model::Sha256;
use crate::os::{Stamp, fail, files, moving};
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

/// What has become of one file.
enum Outcome {
    Done,
    Warning(String),
    /// It is in use, and still has this content.
    Waits(Sha256),
}

type WantedFiles = BTreeMap<String, WantedFile>;

/// What a folder is to hold, and what the change has to take care of.
pub struct Planting<'a> {
    pub site: &'a Path,
    pub tree: &'a Tree,
    /// Where the plugin's data has waited since it was removed.
    pub leftovers: &'a Path,
    /// Files that an earlier version placed, and that are the user's own from now on.
    pub private: &'a [String],
    pub users: &'a Users,
}

/// Gives a warning for each of the user's files that the change concerns.
pub fn plant(folder: &Path, planting: &Planting) -> Result<Vec<String>> {
    let Planting {
        site, tree, users, ..
    } = *planting;
    let wheel = tree.wheel.to_string();
    let wanted = wanted_files(site, tree)?;
    if !is_tree(folder) {
        take_back_leftovers(planting.leftovers, folder)?;
    }
    let mut record = begin_change(folder, &wanted)?;
    files::remove(&folder.join(REMOVED_MARK))?;
    for name in planting.private {
        if record.files.remove(name).is_some() {
            files::make_private(&folder.join(name))?;
        }
    }
    let mut warnings = rescue_code_from_starters(folder, tree, &record)?;
    warnings.extend(change(folder, &mut record, &wanted, users)?);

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

/// Deletes our files. True if others' are left: they stay until `finish` moves them.
pub fn uproot(folder: &Path, users: &Users) -> Result<bool> {
    if !is_tree(folder) {
        return Ok(false);
    }
    let none = WantedFiles::new();
    let mut record = begin_change(folder, &none)?;
    change(folder, &mut record, &none, users)?;
    let data = data_in(folder)?;
    if data.is_empty() {
        fs_err::remove_dir_all(folder)?;
        return Ok(false);
    }
    record.write(folder)?;
    atomic::write(&folder.join(REMOVED_MARK), b"", files::READABLE)?;
    Ok(true)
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
    files::remove_folder(&folder.join(WAITING))?;
    Ok(record)
}

/// Whoever writes the plugin's code over a starter means to edit the file that it starts.
/// An earlier edit of that file is kept too.
fn rescue_code_from_starters(folder: &Path, tree: &Tree, record: &Record) -> Result<Vec<String>> {
    let mut warnings = Vec::new();
    for (name, text) in &tree.stand_ins {
        let path = folder.join(name);
        let original = folder.join(ORIGINALS).join(name);
        let has_content = path.metadata().is_ok_and(|found| found.len() > 0);
        if text.starts_with(STARTER_MARK)
            && has_content
            && original.exists()
            && !begins_with(&path, STARTER_MARK)
        {
            let started = format!("{ORIGINALS}/{name}");
            let content = Sha256::of_file(&path)?;
            if record.is_ours(&started, content) {
                // It is only the locked file again, as after a copy of the source over the folder.
                files::remove(&path)?;
                continue;
            }
            let earlier = Sha256::of_file(&original)?;
            if !record.is_ours(&started, earlier) && earlier != content {
                let kept = folder.join(OWN_FOLDER).join("edits/replaced").join(name);
                moving::move_keeping_both(&original, &kept)?;
                warnings.push(format!("{} was written over, and takes the place of your earlier edit, which is kept as {}", path.display(), kept.strip_prefix(folder)?.display()));
            }
            files::rename(path, original)?;
        }
    }
    Ok(warnings)
}

fn change(
    folder: &Path,
    record: &mut Record,
    wanted: &WantedFiles,
    users: &Users,
) -> Result<Vec<String>> {
    remove_temporary_files(folder, record);
    let known = record.files.keys().chain(record.incoming.keys());
    let unwanted: BTreeSet<&String> = known.filter(|it| !wanted.contains_key(*it)).collect();
    // These go first, since a file may take the place of a folder.
    let mut outcomes = Vec::new();
    for path in unwanted {
        outcomes.push((
            path.clone(),
            change_file(folder, path, record, None, users)?,
        ));
        // The user's own file had to make way for the one that has just gone, or for its folder.
        for name in with_parents(path) {
            let displaced = edit_path(folder, name, None);
            if displaced.is_file() && !moving::exists(&folder.join(name)) {
                moving::move_keeping_both(&displaced, &folder.join(name))?;
            }
        }
    }
    let mut warnings = make_room_for_folders(folder, record, wanted)?;
    let changed = wanted.par_iter().map(|(path, file)| {
        Ok((
            path.clone(),
            change_file(folder, path, record, Some(file), users)?,
        ))
    });
    outcomes.extend(changed.collect::<Result<Vec<_>>>()?);
    fail::point("after files", folder);
    record.incoming.clear();
    for (name, outcome) in outcomes {
        match outcome {
            Outcome::Done => {}
            Outcome::Warning(warning) => warnings.push(warning),
            Outcome::Waits(content) => drop(record.incoming.insert(name, [content].into())),
        }
    }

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
    Ok(warnings)
}

/// `a/b/c`, `a/b` and `a`.
fn with_parents(name: &str) -> impl Iterator<Item = &str> {
    std::iter::successors(Some(name), |name| Some(name.rsplit_once('/')?.0))
}

/// Puts away each file of someone else's that stands where the new version has a folder.
fn make_room_for_folders(
    folder: &Path,
    record: &Record,
    wanted: &WantedFiles,
) -> Result<Vec<String>> {
    let parents: BTreeSet<&str> = wanted
        .keys()
        .flat_map(|it| with_parents(it).skip(1))
        .collect();
    let mut warnings = Vec::new();
    for name in parents {
        let is_in_the_way = folder
            .join(name)
            .symlink_metadata()
            .is_ok_and(|it| it.is_file());
        let is_behind_link = with_parents(name).any(|it| folder.join(it).is_symlink());
        if is_in_the_way && !is_behind_link {
            warnings.push(put_away(folder, name, record)?);
        }
    }
    Ok(warnings)
}

/// Gives the warning.
fn put_away(folder: &Path, name: &str, record: &Record) -> Result<String> {
    let path = folder.join(name);
    let kept = edit_path(folder, name, record.files.get(name).map(|file| file.sha256));
    moving::move_keeping_both(&path, &kept)?;
    Ok(format!(
        "{} was edited, and this version replaces it; the edit is kept as {}",
        path.display(),
        kept.strip_prefix(folder)?.display()
    ))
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
    users: &Users,
) -> Result<Outcome> {
    let path = folder.join(name);
    let placed = record.files.get(name).map(|file| file.sha256);
    let mut parents = path.ancestors().skip(1).take_while(|it| *it != folder);
    if let Some(link) = parents.find(|parent| parent.is_symlink()) {
        let is_new = wanted.is_some_and(|file| Some(file.sha256) != placed);
        let what = format!("{} is a link, so {name} was not written", link.display());
        return Ok(if is_new {
            Outcome::Warning(what)
        } else {
            Outcome::Done
        });
    }
    let found = look(&path, name, record, users)?;
    let mut outcome = Outcome::Done;
    match action(name, found, placed, wanted.map(|file| file.sha256)) {
        Action::Keep => {
            if wanted.is_some_and(|file| file.is_executable) && !path.is_symlink() {
                files::set_mode(&fs_err::File::open(&path)?.into(), files::EXECUTABLE)?;
            }
            return Ok(Outcome::Done);
        }
        Action::Wait => {
            fs_err::create_dir_all(folder.join(WAITING))?;
            if let Some(file) = wanted {
                write_to(&folder.join(WAITING).join(name), name, file, false)?;
            }
            return Ok(Outcome::Waits(Sha256::of_file(&path)?));
        }
        Action::KeepTheirs => {
            let what = "stays as it was changed here, though this version has another";
            return Ok(Outcome::Warning(format!("{} {what}", path.display())));
        }
        Action::PutAway => outcome = Outcome::Warning(put_away(folder, name, record)?),
        Action::Replace => {}
    }
    // Python would take bytecode for current if the size and the second are the same.
    let _ = std::fs::remove_dir_all(path.with_file_name("__pycache__"));
    match wanted {
        Some(file) => write(folder, name, file)?,
        None => {
            files::remove(&path)?;
            moving::remove_empty(&path.with_file_name(""), folder);
        }
    }
    Ok(outcome)
}

/// An edit that was put away returns with the version of the file that it was made to.
fn write(folder: &Path, name: &str, file: &WantedFile) -> Result<()> {
    let path = folder.join(name);
    fs_err::create_dir_all(path.with_file_name(""))?;
    let edit = edit_path(folder, name, Some(file.sha256));
    if edit.exists() {
        return Ok(files::rename(edit, path)?);
    }
    let mode = files::mode_at(&path);
    write_to(
        &path,
        name,
        file,
        mode.is_some_and(|mode| mode & 0o077 == 0),
    )
}

/// With `is_private`, the file that it replaces was for its owner alone, and so is the new one.
fn write_to(path: &Path, name: &str, file: &WantedFile, is_private: bool) -> Result<()> {
    fs_err::create_dir_all(path.with_file_name(""))?;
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
    atomic::write(path, &bytes, if is_private { mode & !0o077 } else { mode })
}

fn edit_path(folder: &Path, name: &str, made_to: Option<Sha256>) -> PathBuf {
    let version = made_to.map_or("added".into(), |hash| hash.name());
    folder
        .join(OWN_FOLDER)
        .join("edits")
        .join(version)
        .join(name)
}

/// A file that the folder has too stays in `leftovers`, unless the folder's is empty. A plugin makes
/// such a one when its data is taken from under it.
fn take_back_leftovers(leftovers: &Path, folder: &Path) -> Result<()> {
    for child in files::list(leftovers)? {
        moving::merge(
            &child,
            &folder.join(child.strip_prefix(leftovers)?),
            &|kept, found| {
                let is_empty = found
                    .symlink_metadata()
                    .is_ok_and(|it| it.is_file() && it.len() == 0);
                if is_empty && kept.is_file() {
                    files::rename(kept, found)
                } else {
                    Ok(())
                }
            },
        )?;
    }
    for folder in leftovers.ancestors() {
        if std::fs::remove_dir(folder).is_err() {
            break;
        }
    }
    Ok(())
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
        let warnings = change(folder, &mut record, &wanted, &Users::default()).unwrap();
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
