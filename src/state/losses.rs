//! What damage has cost for good. `doctor` shows each loss for a month.

use std::path::PathBuf;

use anyhow::Result;
use jiff::{SignedDuration, Timestamp};
use serde::{Deserialize, Serialize};

use super::layout::State;
use crate::edit::versioned;

const SHOWN_FOR: SignedDuration = SignedDuration::from_hours(30 * 24);

/// One thing that damage has cost, and what the user can do about it.
#[derive(Serialize, Deserialize)]
pub struct Loss {
    pub at: Timestamp,
    pub what: String,
    pub fix: String,
}

#[derive(Default, Serialize, Deserialize)]
struct Losses {
    losses: Vec<Loss>,
}

impl Loss {
    pub fn recent(state: &State, now: Timestamp) -> Vec<Self> {
        let stored: Losses = versioned::read_disposable(&state.losses()).unwrap_or_default();
        stored
            .losses
            .into_iter()
            .filter(|loss| now.duration_since(loss.at) < SHOWN_FOR)
            .collect()
    }

    pub fn record(self, state: &State) -> Result<()> {
        let mut losses = Self::recent(state, self.at);
        losses.retain(|earlier| earlier.what != self.what);
        losses.push(self);
        versioned::write(&state.losses(), &Losses { losses })
    }
}

impl State {
    pub fn losses(&self) -> PathBuf {
        self.dir.join("losses.json")
    }
}
