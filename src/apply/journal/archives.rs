//! The step that changes the files of one skill, or of one entry under `[files]`.

use std::path::{Path, PathBuf};

use anyhow::Result;
use serde::{Deserialize, Serialize};

use crate::model::{PartKey, Sha256, problem};
use crate::os::files;
use crate::package::{Archive, ArchivedFile};
use crate::profile::Profile;

/// Takes the named files from what one archive has to what another has. With no archive there is no file.
#[derive(Clone, Serialize, Deserialize)]
pub struct FilesChange {
    pub part: PartKey,
    pub path: PathBuf,
    pub names: Vec<String>,
    pub before: Option<Sha256>,
    pub after: Option<Sha256>,
}

impl FilesChange {
    /// `None` if there are no `names`.
    pub fn of(
        part: &PartKey,
        path: &Path,
        names: Vec<String>,
        before: Option<Sha256>,
        after: Option<Sha256>,
    ) -> Option<Self> {
        (!names.is_empty()).then(|| Self {
            part: part.clone(),
            path: path.to_owned(),
            names,
            before,
            after,
        })
    }

    pub fn run(&self, profile: &Profile) -> Result<()> {
        match self.swap(profile, self.before, self.after)?.first() {
            Some(path) => Err(problem(
                format!("{} changed while hermesctl was at work", path.display()),
                "run the command again",
            )),
            None => Ok(()),
        }
    }

    /// A file that someone has changed since is theirs, and stays.
    pub fn undo(&self, profile: &Profile) -> Result<()> {
        self.swap(profile, self.after, self.before).map(drop)
    }

    /// Gives the files that were neither as `from` nor as `to` has them.
    fn swap(
        &self,
        profile: &Profile,
        from: Option<Sha256>,
        to: Option<Sha256>,
    ) -> Result<Vec<PathBuf>> {
        let open =
            |hash: Option<Sha256>| hash.map_or(Ok(Archive::default()), |it| profile.archive(it));
        let (from, to) = (open(from)?, open(to)?);
        let top = profile.home.dir.join(&self.path);
        let mut others = Vec::new();
        for name in &self.names {
            let path = Archive::path_of(&top, name);
            // A step that was never reached may find what an earlier one was to move away.
            let is_odd = path.is_dir()
                || path
                    .ancestors()
                    .take_while(|it| it.starts_with(&top))
                    .any(|it| it.is_symlink() || (it != path && it.is_file()));
            if is_odd {
                others.push(path);
                continue;
            }
            let now = Archive(
                ArchivedFile::at(&path)?
                    .map(|it| (name.clone(), it))
                    .into_iter()
                    .collect(),
            );
            match to.0.get(name) {
                _ if now.agrees_with(&to, name) => {}
                _ if !now.agrees_with(&from, name) => others.push(path),
                // A skill may be mounted into a container that runs as another user.
                Some(file) => file.write(&path, self.part.kind != PartKey::SKILLS)?,
                None => remove_with_folders(&path, &profile.home.dir)?,
            }
        }
        Ok(others)
    }
}

/// The folders that it leaves empty go too, apart from those right in the home.
fn remove_with_folders(path: &Path, home: &Path) -> Result<()> {
    files::remove(path)?;
    for folder in path
        .ancestors()
        .skip(1)
        .take_while(|it| *it != home && it.parent() != Some(home))
    {
        if files::children(folder) == [folder.join("__pycache__")] {
            let _ = std::fs::remove_dir_all(folder.join("__pycache__"));
        }
        let _ = std::fs::remove_dir(folder);
    }
    Ok(())
}
