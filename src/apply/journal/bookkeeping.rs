//! The steps that change our own books: the remembered choices, and the holds.

use anyhow::Result;
use serde::{Deserialize, Serialize};

use crate::edit::text;
use crate::model::Sha256;
use crate::profile::Profile;
use crate::state::{Generation, History, Hold, HoldTerms, Remembered, State};

/// What a command has chosen: the launcher and the settings, and which holds are over.
#[derive(Clone, Serialize, Deserialize)]
pub struct Choices {
    pub before: Remembered,
    pub after: Remembered,
    pub released: Vec<Hold>,
}

/// All of the holds at one moment, with the hash that `hermesctl.toml` had when they were placed.
#[derive(Clone, Serialize, Deserialize)]
pub struct Holds(Vec<Hold>, Option<Sha256>);

impl Choices {
    pub fn changes_anything(&self) -> bool {
        self.before != self.after || !self.released.is_empty()
    }

    pub fn set(&self, state: &State) -> Result<()> {
        state.remember(|now| now.clone_from(&self.after))?;
        History::update(state, |history| {
            history.holds.retain(|hold| !self.released.contains(hold))
        })
    }

    pub fn undo(&self, state: &State) -> Result<()> {
        if self.before == Remembered::default() {
            state.forget_remembered()?
        } else {
            state.remember(|now| now.clone_from(&self.before))?
        }
        History::update(state, |history| {
            let newer = std::mem::replace(&mut history.holds, self.released.clone());
            history
                .holds
                .retain(|hold| newer.iter().all(|other| other.part != hold.part));
            history.holds.extend(newer);
        })
    }
}

impl Holds {
    pub fn of(state: &State) -> Result<Self> {
        let history = History::load(state)?;
        Ok(Self(history.holds, history.file_when_held))
    }

    /// Today's holds, and one on each part in which `rejected` differs from `restored`.
    pub fn with_rejection(
        profile: &Profile,
        rejected: &Generation,
        restored: &Generation,
        terms: &HoldTerms,
    ) -> Result<Self> {
        let mut history = History::load(&profile.state)?;
        history.hold(rejected, restored, terms);
        Ok(Self(history.holds, Some(Self::hash_of_file(profile))))
    }

    /// A later edit is told from the file as it stands by this hash.
    pub fn hash_of_file(profile: &Profile) -> Sha256 {
        Sha256::of(
            text::read(&profile.file_path)
                .ok()
                .flatten()
                .unwrap_or_default(),
        )
    }

    pub fn set(&self, state: &State) -> Result<()> {
        History::update(state, |history| {
            history.holds.clone_from(&self.0);
            history.file_when_held = self.1;
        })
    }
}
