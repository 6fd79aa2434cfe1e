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
        if self.released.is_empty() {
            return Ok(());
        }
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

    /// Undoes the change from these holds to `after`. Those that were placed since stay.
    pub fn put_back(&self, after: &Self, state: &State) -> Result<()> {
        History::update(state, |history| {
            let mut later = std::mem::replace(&mut history.holds, self.0.clone());
            later.retain(|hold| !after.0.contains(hold) && !self.0.contains(hold));
            if later.is_empty() {
                history.file_when_held = self.1;
            }
            history.holds.extend(later);
        })
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn undoing_a_revert_keeps_the_holds_that_were_placed_since() {
        let holds = |parts: &[&str]| {
            let hold = |part| serde_json::json!({ "part": part, "reason": "", "attempts": 0 });
            Holds(
                serde_json::from_value(parts.iter().map(hold).collect()).unwrap(),
                None,
            )
        };
        let scratch = tempfile::tempdir().unwrap();
        let state = State {
            dir: scratch.path().into(),
        };
        holds(&["env.reverted", "env.later"]).set(&state).unwrap();
        holds(&["env.earlier"])
            .put_back(&holds(&["env.reverted"]), &state)
            .unwrap();
        assert!(Holds::of(&state).unwrap().0 == holds(&["env.earlier", "env.later"]).0);
    }
}
