//! Reads the files of a skill, or of an entry under `[files]`, into an archive.

use std::cell::OnceCell;
use std::collections::{BTreeMap, HashMap, HashSet};
use std::ffi::{OsStr, OsString};
use std::path::{Path, PathBuf};

use anyhow::{Context as _, Result};

use super::reader::SpecReader;
use crate::model::{PartKey, Sha256, problem, with_hint};
use crate::os::files;
use crate::package::{
    Archive, Fetcher, Given, KnownFolders, Lock, LockedArchive, Unavailable, git,
};
use crate::spec::{Folder, Repository};

/// Where the files of one part come from.
pub enum ArchiveSource {
    Text(String),
    /// Its path may also name a lone file.
    Folder(Folder),
}

/// Reads the sources of one kind's parts.
pub struct ArchiveReader<'a> {
    reader: &'a SpecReader<'a>,
    fetcher: Fetcher<'a>,
    known: KnownFolders,
    stamps: HashMap<PathBuf, Option<Sha256>>,
    /// The names of the archives that the home has. One listing is quicker than a look for each.
    stored: HashSet<OsString>,
    locked: OnceCell<BTreeMap<PartKey, LockedArchive>>,
}

impl ArchiveSource {
    /// From the keys that `[skills]` and `[files]` share. `None` if they name no source.
    pub fn of(
        path: Option<&Path>,
        git: Option<&str>,
        rev: Option<&str>,
        subdirectory: Option<&str>,
    ) -> Result<Option<Self>> {
        match (path, git) {
            (Some(_), Some(_)) => Err(problem(
                "it has more than one source",
                "keep `path` or `git`",
            )),
            (_, None) if rev.is_some() || subdirectory.is_some() => Err(problem(
                "`rev` and `subdirectory` need `git`",
                "add the repository's address, or remove them",
            )),
            (_, Some(url)) => Ok(Some(Self::Folder(Folder::Git(Repository::new(
                url,
                rev,
                subdirectory,
            )?)))),
            (path, None) => Ok(path.map(|it| Self::Folder(Folder::Path(it.to_owned())))),
        }
    }
}

impl<'a> ArchiveReader<'a> {
    /// `paths` are all that it will be asked for, as the file has them.
    pub fn new(reader: &'a SpecReader<'a>, kind: &str, paths: Vec<&PathBuf>) -> Self {
        let profile = &reader.context.profile;
        let full: Vec<PathBuf> = paths
            .iter()
            .map(|it| reader.file.resolve(&profile.env, it))
            .collect();
        let mut known = KnownFolders::load(&profile.env, &profile.home.dir, kind);
        let stamps = known.stamps_of(&full);
        let stored = std::fs::read_dir(profile.state.kept_files())
            .into_iter()
            .flatten();
        Self {
            stored: stored.flatten().map(|it| it.file_name()).collect(),
            fetcher: reader.context.fetcher(true, Given::default()),
            known,
            stamps: full.into_iter().zip(stamps).collect(),
            locked: OnceCell::new(),
            reader,
        }
    }

    /// `check` refuses files that do not suit the part. It is spared those that the part has now.
    pub fn read(
        &mut self,
        part: &PartKey,
        source: &ArchiveSource,
        check: impl Fn(&Archive) -> Result<()>,
    ) -> Result<LockedArchive> {
        let unsourced = |sha256| LockedArchive {
            sha256,
            path: None,
            git: None,
            commit: None,
        };
        let archive = match source {
            ArchiveSource::Text(text) => unsourced(self.keep(&Archive::of_file(
                text.clone().into_bytes(),
                text.starts_with("#!"),
            ))?),
            ArchiveSource::Folder(Folder::Path(path)) => LockedArchive {
                path: Some(path.clone()),
                ..unsourced(self.read_path(part, path)?)
            },
            ArchiveSource::Folder(Folder::Git(repository)) => {
                self.read_repository(part, repository)?
            }
        };
        let earlier = self
            .reader
            .earlier
            .parts
            .get(part)
            .and_then(|it| it.archive.as_ref());
        if earlier != Some(&archive) {
            check(&self.reader.context.profile.archive(archive.sha256)?)?;
        }
        Ok(archive)
    }

    /// Whether the source is the very thing that lies at `target` in the home, so that nothing is to be copied.
    pub fn is_in_place(&self, source: &ArchiveSource, target: &Path) -> bool {
        let profile = &self.reader.context.profile;
        let ArchiveSource::Folder(Folder::Path(path)) = source else {
            return false;
        };
        let [source, target] = [
            self.reader.file.resolve(&profile.env, path),
            profile.home.dir.join(target),
        ];
        source == target || files::is_same_file(&source, &target)
    }

    pub fn finish(self) {
        self.known.save();
    }

    fn has(&self, sha256: Sha256) -> bool {
        self.stored.contains(OsStr::new(&sha256.name()))
            || self.reader.context.profile.has_archive(sha256)
    }

    fn keep(&self, archive: &Archive) -> Result<Sha256> {
        let sha256 = archive.hash();
        if self.reader.context.profile.has_archive(sha256) {
            Ok(sha256)
        } else {
            archive.keep(&self.fetcher)
        }
    }

    /// A lock that cannot be read is reported when it is needed.
    fn locked(&self, part: &PartKey) -> Option<&LockedArchive> {
        let file = self.reader.file;
        let read = || Lock::parse(&file.lock_text().ok()??, &file.lock_path).ok();
        self.locked
            .get_or_init(|| read().unwrap_or_default().archives)
            .get(part)
    }

    fn read_path(&mut self, part: &PartKey, named: &Path) -> Result<Sha256> {
        let context = self.reader.context;
        let path = self.reader.file.resolve(&context.profile.env, named);
        let stamp = self.stamps.get(&path).copied().flatten();
        let known = if stamp.is_none() && files::is_missing(&path) {
            // The files came in a bundle, or are gone since.
            self.locked(part)
                .filter(|it| it.path.as_deref() == Some(named))
                .map(|it| it.sha256)
        } else {
            self.known.get(stamp)
        };
        let sha256 = match known.filter(|it| self.has(*it)) {
            Some(sha256) => sha256,
            None => {
                let (archive, private) = Archive::read(&path, None)?;
                if !private.is_empty() {
                    context.report.warn(&format!(
                        "these files of {part} look like secrets, and are left out: {}",
                        private.join(", ")
                    ));
                }
                self.keep(&archive)?
            }
        };
        self.known.insert(stamp, sha256);
        Ok(sha256)
    }

    fn read_repository(&self, part: &PartKey, repository: &Repository) -> Result<LockedArchive> {
        let SpecReader {
            context,
            request,
            file,
            ..
        } = *self.reader;
        let shown = repository.without_login();
        let locked = self
            .locked(part)
            .filter(|it| it.git.as_ref() == Some(&shown) && !request.refresh.covers(&part.name));
        match locked {
            Some(locked) if context.profile.has_archive(locked.sha256) => return Ok(locked.clone()),
            Some(_) => {}
            None => request.ensure_may_pin(&part.name)?,
        }
        if request.offline {
            return Err(with_hint(
                Unavailable(format!("{} has to be fetched", shown.url)).into(),
                "run once without --offline",
            ));
        }
        let _bar = context
            .report
            .begin(&format!("Fetching {}", shown.url), None);
        let rev = locked
            .and_then(|it| it.commit.as_deref())
            .or(repository.rev.as_deref());
        let scratch = files::scratch_dir()?;
        let address = repository.address(&context.package_env, &file.folder);
        let commit = git::check_out(
            &context.package_env,
            &address,
            rev.unwrap_or("HEAD"),
            scratch.path(),
        )
        .with_context(|| format!("cannot fetch {}", shown.url))?;
        let inside = Archive::path_of(
            scratch.path(),
            repository.subdirectory.as_deref().unwrap_or_default(),
        );
        let sha256 = self.keep(&Archive::read(&inside, Some(scratch.path()))?.0)?;
        // Windows has no modes, and the commit vouches for the bytes.
        if cfg!(unix) && locked.is_some_and(|it| it.sha256 != sha256) {
            return Err(problem(
                format!("the files of {commit} differ from their hash in the lock"),
                "if you trust what the repository has now, run `hermesctl update`",
            ));
        }
        Ok(LockedArchive {
            sha256,
            path: None,
            git: Some(shown),
            commit: Some(commit),
        })
    }
}
