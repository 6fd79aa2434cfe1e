//! Brings a plugin's settings and data along from the copy of it that was in use before.

use std::path::{Path, PathBuf};

use anyhow::Result;
use serde::{Deserialize, Serialize};

use super::record::Record;
use super::{ORIGINALS, OWN_FOLDER};
use crate::hermes::folder_layout::is_code;
use crate::model::Sha256;
use crate::os::{files, moving};
use crate::package::{LIB_FOLDER, site};

/// What is in these belongs to a version of the plugin, or to a tool.
const NOT_DATA: [&str; 9] = [
    ".git",
    ".hermesctl",
    ".hermes-catalog.json",
    ".venv",
    "venv",
    "dashboard",
    "desktop",
    "locales",
    "skills",
];

/// Where a plugin ran before it had a tree. Paths start at the home.
#[derive(Clone, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "lowercase")]
pub enum EarlierCopy {
    /// The first release ran a folder from `source` in this site.
    Site { site: PathBuf, source: String },
    /// A folder that was installed by hand, and has been moved aside.
    Folder(PathBuf),
}

impl EarlierCopy {
    /// Links are made where they can be, since the old gateway may still be writing to the files.
    pub fn hand_over(&self, home: &Path, folder: &Path) -> Result<()> {
        let (from, names) = match self {
            Self::Site { site, source } => written_in_site(&home.join(site), source)?,
            Self::Folder(path) => written_by_hand(&home.join(path), folder)?,
        };
        let record = Record::read(folder)?;
        for name in names {
            let source = from.join(&name);
            let target = folder.join(&name);
            if moving::is_folder(&source) {
                fs_err::create_dir_all(&target)?;
                moving::copy_mode(&source, &target)?;
                continue;
            }
            // Such a file has come back from an earlier stay of the tree, and is the newer one.
            if Sha256::of_file(&target).is_ok_and(|found| !record.is_ours(&name, found)) {
                continue;
            }
            fs_err::create_dir_all(target.with_file_name(""))?;
            files::remove(&target)?;
            if fs_err::hard_link(&source, &target).is_err() {
                fs_err::copy(source, target)?;
            }
        }
        Ok(())
    }
}

fn written_in_site(site: &Path, source: &str) -> Result<(PathBuf, Vec<String>)> {
    let from = site.join(LIB_FOLDER).join(source);
    if files::is_missing(&from) {
        return Ok((from, Vec::new()));
    }
    let locked = site::locked_files(site, source)?;
    let mut names = names_below(&from)?;
    names.retain(|name| {
        locked.get(name).is_none_or(|file| {
            !is_code(name) && Sha256::of_file(&from.join(name)).is_ok_and(|it| it != file.sha256)
        })
    });
    Ok((from, names))
}

/// There is no record of that copy's version. If its code differs from the tree's, a file that the
/// tree has too is taken for an older one, unless it is a database or the copy of an `.example`.
fn written_by_hand(from: &Path, folder: &Path) -> Result<(PathBuf, Vec<String>)> {
    if files::is_missing(from) {
        return Ok((from.to_owned(), Vec::new()));
    }
    let ours = Record::read(folder)?.files;
    let differs = |name: &str| {
        let placed = ours.get(&format!("{ORIGINALS}/{name}")).or(ours.get(name));
        placed.is_some_and(|placed| Sha256::of_file(&from.join(name)).ok() != Some(placed.sha256))
    };
    let mut code = ours
        .keys()
        .filter(|name| is_code(name) && !name.starts_with(OWN_FOLDER));
    let is_same_version = !code.any(|name| differs(name));
    let mut names = names_below(from)?;
    names.extend(data_folders(from, folder));
    names.retain(|name| {
        let top = name.split('/').next().unwrap_or_default();
        let is_theirs = !ours.contains_key(name)
            || ours.contains_key(&format!("{name}.example"))
            || is_database(&from.join(name))
            || (is_same_version && differs(name));
        is_theirs && !NOT_DATA.contains(&top) && (top == "node_modules" || !is_code(name))
    });
    Ok((from.to_owned(), names))
}

/// The folders of the earlier copy that hold no code and that the tree lacks, the empty ones too.
fn data_folders(from: &Path, folder: &Path) -> Vec<String> {
    let paths = walkdir::WalkDir::new(from)
        .into_iter()
        .flatten()
        .map(walkdir::DirEntry::into_path)
        .filter(|it| moving::is_folder(it));
    let has_code = |path: &Path| {
        files::below(path).is_ok_and(|all| all.iter().any(|it| is_code(&it.to_string_lossy())))
    };
    let relative = paths
        .filter(|path| !has_code(path))
        .filter_map(|path| Some(path.strip_prefix(from).ok()?.to_owned()));
    let wanted = relative.filter(|it| !files::is_bytecode(it) && !folder.join(it).exists());
    wanted
        .map(|it| it.to_string_lossy().replace('\\', "/"))
        .collect()
}

fn is_database(path: &Path) -> bool {
    let mut head = [0; 16];
    let read = std::fs::File::open(path)
        .and_then(|mut file| std::io::Read::read_exact(&mut file, &mut head));
    read.is_ok() && head == *b"SQLite format 3\0"
}

fn names_below(folder: &Path) -> Result<Vec<String>> {
    let mut names = Vec::new();
    for path in files::below(folder)? {
        let relative = path.strip_prefix(folder)?;
        if !files::is_bytecode(relative) {
            let parts: Vec<_> = relative.iter().map(|it| it.to_string_lossy()).collect();
            names.push(parts.join("/"));
        }
    }
    Ok(names)
}
