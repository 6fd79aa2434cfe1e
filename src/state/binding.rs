//! Which home this state was written for, so that a copy can tell that it is one.

use std::collections::BTreeSet;
use std::path::{Path, PathBuf};

use anyhow::Result;
use serde::{Deserialize, Serialize};

use super::layout::State;
use crate::edit::versioned;
use crate::model::GenerationId;
use crate::os::FolderId;

/// The home that our state belongs to.
#[derive(Clone, PartialEq, Serialize, Deserialize)]
pub struct Binding {
    /// The home, with its links resolved.
    pub dir: PathBuf,
    id: FolderId,
    /// The home folder of the user who managed it.
    pub user_home: PathBuf,
    /// The generations that came with a copy, and that name paths of the original or outside it.
    #[serde(default)]
    pub inherited: BTreeSet<GenerationId>,
}

/// What the home is to the one that its state was written for.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Relation {
    /// It has the same path, even if it was restored from a backup.
    Same,
    /// The same folder under another name: it was renamed, or is mounted in a container.
    Moved,
    Copy,
}

impl Binding {
    pub fn of(home: &Path, user_home: &Path) -> Result<Self> {
        Ok(Self {
            dir: fs_err::canonicalize(home)?,
            id: FolderId::of(home)?,
            user_home: user_home
                .canonicalize()
                .unwrap_or_else(|_| user_home.to_owned()),
            inherited: BTreeSet::new(),
        })
    }

    /// `None` for state that the first release wrote.
    pub fn load(state: &State) -> Result<Option<Self>> {
        state.read_or_spare(&state.binding())
    }

    pub fn save(&self, state: &State) -> Result<()> {
        versioned::write(&state.binding(), self)
    }

    pub fn relation_to(&self, home: &Path) -> Relation {
        if home.canonicalize().is_ok_and(|dir| dir == self.dir) {
            Relation::Same
        } else if self.is_of_folder(home) {
            Relation::Moved
        } else {
            Relation::Copy
        }
    }

    fn is_of_folder(&self, home: &Path) -> bool {
        FolderId::of(home).is_ok_and(|id| id == self.id)
    }

    pub fn is_inherited(state: &State, generation: &GenerationId) -> bool {
        Self::load(state)
            .ok()
            .flatten()
            .is_some_and(|binding| binding.inherited.contains(generation))
    }

    /// Notes that this home's own file has led to the generation, which is therefore its own.
    pub fn claim(state: &State, generation: &GenerationId) -> Result<()> {
        let Some(mut binding) = Self::load(state)? else {
            return Ok(());
        };
        if binding.inherited.remove(generation) {
            binding.save(state)
        } else {
            Ok(())
        }
    }
}

impl State {
    pub fn binding(&self) -> PathBuf {
        self.dir.join("home.json")
    }

    /// The original's binding, if this is a copy in which no command has yet cut the ties to it.
    pub fn original(&self) -> Option<Binding> {
        let binding = Binding::load(self).ok()??;
        let home = self.home_dir();
        // The folder's identity is the quicker to learn, and nearly always settles it.
        let is_copy = !binding.is_of_folder(home) && binding.relation_to(home) == Relation::Copy;
        is_copy.then_some(binding)
    }

    pub fn is_copy(&self) -> bool {
        self.original().is_some()
    }
}

#[cfg(all(test, unix))]
mod tests {
    use super::*;

    #[test]
    fn a_renamed_home_is_told_from_a_copy() {
        let scratch = tempfile::tempdir().unwrap();
        let [home, renamed, other, link] =
            ["home", "renamed", "other", "link"].map(|name| scratch.path().join(name));
        std::fs::create_dir(&home).unwrap();
        std::fs::create_dir(&other).unwrap();
        std::os::unix::fs::symlink(&home, &link).unwrap();
        let binding = Binding::of(&home, scratch.path()).unwrap();
        assert_eq!(binding.relation_to(&link), Relation::Same);
        assert_eq!(binding.relation_to(&other), Relation::Copy);

        std::fs::rename(&home, &renamed).unwrap();
        assert_eq!(binding.relation_to(&renamed), Relation::Moved);
        std::fs::create_dir(&home).unwrap();
        assert_eq!(binding.relation_to(&home), Relation::Same);
    }
}
