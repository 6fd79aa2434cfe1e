//! The undo record for what an apply changes before its first step: the remembered settings, and
//! the holds.

use anyhow::Result;
use serde::{Deserialize, Serialize};

use crate::edit::versioned;
use crate::model::GenerationId;
use crate::os::files;
use crate::state::{Generation, History, Hold, Remembered, State};

/// The settings and holds as they were before the apply that is at work.
#[derive(Serialize, Deserialize)]
pub struct Bookkeeping {
    /// The generation that was in place.
    generation: GenerationId,
    remembered: Remembered,
    holds: Vec<Hold>,
}

impl Bookkeeping {
    /// Writes `remembered`, and drops the `released` holds. The record reaches the disk
    /// first.
    pub fn change(state: &State, remembered: Remembered, released: Vec<Hold>) -> Result<()> {
        let before = Self {
            generation: Generation::current_id(state)?,
            remembered: state.remembered()?,
            holds: released,
        };
        if before.remembered == remembered && before.holds.is_empty() {
            return Ok(());
        }
        versioned::write(&state.bookkeeping(), &before)?;
        state.remember(|now| *now = remembered)?;
        History::update(state, |history| {
            history.holds.retain(|hold| !before.holds.contains(hold))
        })
    }

    pub fn commit(state: &State) -> Result<()> {
        Ok(files::remove(&state.bookkeeping())?)
    }

    /// Puts both back, unless the apply got as far as to leave another generation in place.
    pub fn undo(state: &State) -> Result<()> {
        let before = versioned::read_disposable::<Self>(&state.bookkeeping());
        if let Some(before) = before
            .filter(|before| Generation::current_id(state).is_ok_and(|id| id == before.generation))
        {
            if before.remembered == Remembered::default() {
                state.forget_remembered()?
            } else {
                state.remember(|now| *now = before.remembered)?
            }
            History::update(state, |history| {
                let newer = std::mem::replace(&mut history.holds, before.holds);
                history
                    .holds
                    .retain(|hold| newer.iter().all(|other| other.part != hold.part));
                history.holds.extend(newer);
            })?;
        }
        Self::commit(state)
    }
}
