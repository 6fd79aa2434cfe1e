//! Reads the generation that is in place for the state machine, and stores what that has learnt of
//! its stability.

use std::path::PathBuf;
use std::time::Duration;

use anyhow::Result;

use super::world::CurrentGeneration;
use crate::edit::versioned;
use crate::health::Probation;
use crate::model::Label;
use crate::os::Stamp;
use crate::state::{Generation, History, Stability, State};

/// While only time passes, the record is written this often. So a kill of the supervisor loses no
/// more than this.
const SAVE_INTERVAL: Duration = Duration::from_secs(5);

/// Keeps the machine's view of the current generation up to date.
#[derive(Default)]
pub struct GenerationReader {
    stamps: Option<[Option<Stamp>; 3]>,
    /// At hand for a quick start.
    pub working_dir: Option<PathBuf>,
}

impl GenerationReader {
    /// Reads it again only if a file has changed, or could not be read the last time.
    pub fn refresh(&mut self, state: &State, known: &mut Option<CurrentGeneration>) {
        let stamps = Some(
            [state.pointer(), state.probation(), state.history()].map(|path| Stamp::of(&path)),
        );
        if std::mem::replace(&mut self.stamps, stamps) != stamps || known.is_none() {
            *known = self.read(state).ok();
        }
    }

    fn read(&mut self, state: &State) -> Result<CurrentGeneration> {
        let generation = Generation::current(state)?;
        self.working_dir.clone_from(&generation.content.working_dir);
        let labels = History::load(state)
            .unwrap_or_default()
            .by_last_change(&generation);
        let with_fingerprint = |label: Label| {
            let fingerprint = generation.content.plugins[&label].fingerprint();
            (label, fingerprint)
        };
        Ok(CurrentGeneration {
            plugins: labels.into_iter().map(with_fingerprint).collect(),
            can_leave_out: generation.is_observed(),
            probation: Probation::of(state, &generation.id)?
                .map(|probation| (probation.id, probation.change.changed)),
            id: generation.id,
        })
    }
}

/// The record as it is on disk.
pub struct StabilityFile {
    saved: Stability,
    stamp: Option<Stamp>,
}

impl StabilityFile {
    /// A file that cannot be read is written afresh.
    pub fn open(state: &State) -> (Self, Stability) {
        let loaded = Stability::load(state);
        let stamp = loaded
            .as_ref()
            .ok()
            .and_then(|_| Stamp::of(&state.stability()));
        let saved = loaded.unwrap_or_default();
        (
            Self {
                saved: saved.clone(),
                stamp,
            },
            saved,
        )
    }

    pub fn save(&mut self, state: &State, now: &Stability) {
        let path = state.stability();
        let mut timeless = Stability {
            clock: self.saved.clock,
            ..now.clone()
        };
        if let (Some(progress), Some(saved)) = (&mut timeless.probation, &self.saved.probation) {
            progress.watched = saved.watched;
        }
        let is_on_probation = now
            .probation
            .as_ref()
            .is_some_and(|progress| progress.result.is_none());
        let time_matters = is_on_probation || !now.crashes.is_empty() || !now.quarantine.is_empty();
        let is_due = time_matters && now.clock.saturating_sub(self.saved.clock) >= SAVE_INTERVAL;
        let has_changed = timeless != self.saved || Stamp::of(&path) != self.stamp;
        if (has_changed || is_due)
            && state.dir.is_dir()
            && versioned::write_unsynced(&path, now).is_ok()
        {
            self.saved = now.clone();
            self.stamp = Stamp::of(&path);
        }
    }
}
