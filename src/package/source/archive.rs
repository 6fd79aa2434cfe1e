//! The files of a skill, or of an entry under `[files]`, as one value that its hash names.

use std::collections::BTreeMap;
use std::path::{Path, PathBuf};

use anyhow::{Context as _, Result, ensure};
use base64::prelude::{BASE64_STANDARD, Engine as _};
use serde::{Deserialize, Serialize};

use super::fetch::Fetcher;
use super::folder_files::{Files, MAX_SIZE};
use crate::model::{Sha256, problem};
use crate::os::files;
use crate::spec::Repository;

/// What an archive is called in the cache, and in a bundle.
pub const ARCHIVE_NAME: &str = "files.json";

/// Each file by its path with forward slashes. A lone file has the empty path.
#[derive(Clone, Default, PartialEq)]
pub struct Archive(pub BTreeMap<String, ArchivedFile>);

#[derive(Clone, PartialEq)]
pub struct ArchivedFile {
    pub bytes: Vec<u8>,
    pub is_executable: bool,
}

/// An archive as the lock has it.
#[derive(Clone, PartialEq, Serialize, Deserialize)]
pub struct LockedArchive {
    pub sha256: Sha256,
    /// The path that it was read from, as the file has it.
    pub path: Option<PathBuf>,
    pub git: Option<Repository>,
    pub commit: Option<String>,
}

impl Archive {
    pub fn of_file(bytes: Vec<u8>, is_executable: bool) -> Self {
        Self(
            [(
                String::new(),
                ArchivedFile {
                    bytes,
                    is_executable,
                },
            )]
            .into(),
        )
    }

    /// Reads a file or a folder. Also gives the files that are left out because they look secret.
    /// No link may lead out of `fence`.
    pub fn read(path: &Path, fence: Option<&Path>) -> Result<(Self, Vec<String>)> {
        if let Some(fence) = fence.filter(|_| path.exists()) {
            ensure!(
                path.canonicalize()?.starts_with(fence.canonicalize()?),
                "a link leads out of the repository"
            );
        }
        if path.is_file() {
            ensure!(
                fs_err::metadata(path)?.len() <= MAX_SIZE,
                "it is larger than the limit of {} MiB",
                MAX_SIZE >> 20
            );
            return Ok((
                Self(
                    ArchivedFile::at(path)?
                        .into_iter()
                        .map(|it| (String::new(), it))
                        .collect(),
                ),
                Vec::new(),
            ));
        }
        if !path.exists() && fence.is_none() {
            return Err(problem(
                format!("there is no {}", path.display()),
                "check the path",
            ));
        }
        let read = Files::read(path, fence, None)?;
        let archived = |(name, (bytes, is_executable))| {
            (
                name,
                ArchivedFile {
                    bytes,
                    is_executable,
                },
            )
        };
        Ok((
            Self(read.by_path.into_iter().map(archived).collect()),
            read.private,
        ))
    }

    /// The form is our own, so that no new version of a library changes a hash in a lock.
    fn encode(&self) -> Vec<u8> {
        let files = self.0.iter();
        let files: Vec<_> = files
            .map(|(name, it)| (name, it.is_executable, BASE64_STANDARD.encode(&it.bytes)))
            .collect();
        serde_json::to_vec(&files).expect("texts and flags can be written")
    }

    pub fn hash(&self) -> Sha256 {
        Sha256::of(self.encode())
    }

    /// Puts it into the cache, and gives its hash.
    pub fn keep(&self, fetcher: &Fetcher) -> Result<Sha256> {
        Ok(fetcher.keep(ARCHIVE_NAME, self.encode().as_slice())?.sha256)
    }

    /// A bundle may have brought it, so its paths are checked too.
    pub fn open(path: &Path) -> Result<Self> {
        let stored: Vec<(String, bool, String)> = serde_json::from_slice(&fs_err::read(path)?)
            .with_context(|| format!("{} is damaged", path.display()))?;
        let mut archive = Self::default();
        for (name, is_executable, text) in stored {
            let stays_inside = Path::new(&name)
                .components()
                .all(|it| matches!(it, std::path::Component::Normal(_)));
            ensure!(stays_inside, "the name `{name}` leaves its folder");
            let bytes = BASE64_STANDARD.decode(text)?;
            archive.0.insert(
                name,
                ArchivedFile {
                    bytes,
                    is_executable,
                },
            );
        }
        Ok(archive)
    }

    /// Whether the two have the same file under this name, or neither has one.
    pub fn agrees_with(&self, other: &Self, name: &str) -> bool {
        match (self.0.get(name), other.0.get(name)) {
            (Some(ours), Some(theirs)) => ours.is_same(theirs),
            (ours, theirs) => ours == theirs,
        }
    }

    /// Where the file of this name lies, if the archive is put at `top`.
    pub fn path_of(top: &Path, name: &str) -> PathBuf {
        if name.is_empty() {
            top.to_owned()
        } else {
            top.join(name)
        }
    }

    /// For a scratch folder or the user's sources, where no journal is needed.
    pub fn unpack(&self, top: &Path) -> Result<()> {
        self.0
            .iter()
            .try_for_each(|(name, file)| file.write(&Self::path_of(top, name), false))
    }
}

impl ArchivedFile {
    /// `None` if nothing is there.
    pub fn at(path: &Path) -> Result<Option<Self>> {
        let is_executable = files::mode_at(path).is_some_and(|mode| mode & 0o100 != 0);
        Ok(files::if_present(fs_err::read(path))?.map(|bytes| Self {
            bytes,
            is_executable,
        }))
    }

    /// Windows has no modes, so there only the bytes count.
    pub fn is_same(&self, other: &Self) -> bool {
        self.bytes == other.bytes && (cfg!(windows) || self.is_executable == other.is_executable)
    }

    pub fn write(&self, path: &Path, is_private: bool) -> Result<()> {
        let mode = if self.is_executable {
            files::EXECUTABLE
        } else {
            files::READABLE
        };
        let is_private = is_private || files::mode_at(path).is_some_and(|mode| mode & 0o077 == 0);
        fs_err::create_dir_all(path.parent().unwrap_or(path))?;
        crate::edit::atomic::write(
            path,
            &self.bytes,
            if is_private { mode & 0o700 } else { mode },
        )
    }
}
