//! Reads the generation that is in place for the state machine, and stores what that has learnt of
//! its stability.

use std::cmp::Reverse;
use std::collections::BTreeMap;
use std::path::PathBuf;
use std::time::Duration;

use anyhow::Result;
use jiff::Timestamp;

use super::world::{CurrentGeneration, ProbationTerms};
use crate::edit::versioned;
use crate::health::Probation;
use crate::model::{Label, Sha256};
use crate::os::Stamp;
use crate::profile::Profile;
use crate::state::{Generation, History, Stability, State, migrate, runtime};

/// While only time passes, the record is written this often. So a kill of the supervisor loses no
/// more than this.
const SAVE_INTERVAL: Duration = Duration::from_secs(5);

/// Keeps the machine's view of the current generations up to date.
#[derive(Default)]
pub struct GenerationReader {
    stamps: Vec<Option<Stamp>>,
    /// At hand for a quick start.
    pub working_dir: Option<PathBuf>,
}

/// One profile's share of that view.
struct Share {
    generation: Generation,
    changed_at: Option<Timestamp>,
    can_leave_out: bool,
    plugins: Vec<(Label, Sha256)>,
    /// The latest first.
    probations: Vec<ProbationTerms>,
}

impl GenerationReader {
    /// Reads them again only if a file has changed, or could not be read the last time.
    pub fn refresh(
        &mut self,
        own: &Profile,
        served: &[Profile],
        known: &mut Option<CurrentGeneration>,
    ) {
        let files_of = |Profile { state, .. }: &Profile| {
            [
                state.pointer(),
                state.probation(),
                state.history(),
                state.remembered_path(),
            ]
        };
        let stamps = Stamp::of_all(std::iter::once(own).chain(served).flat_map(files_of));
        if self.stamps != stamps || known.is_none() {
            self.stamps = stamps;
            *known = self.read(own, served).ok();
        }
    }

    /// A served profile that cannot be read is left out, so that the others are still watched.
    fn read(&mut self, own: &Profile, served: &[Profile]) -> Result<CurrentGeneration> {
        let mut shares = vec![Share::read(own, Label::clone)?];
        let id = shares[0].generation.id.clone();
        let mut served_ids = BTreeMap::new();
        for profile in served {
            let name = &profile.home.profile;
            if let Ok(share) = Share::read(profile, |label| Stability::served_label(name, label)) {
                served_ids.insert(name.clone(), share.generation.id.clone());
                shares.push(share);
            }
        }
        // A process has one working folder. The first profile that asks for one gets it.
        let mut contents = shares.iter().map(|share| &share.generation.content);
        self.working_dir = contents.find_map(|content| content.working_dir.clone());
        shares.sort_by_key(|share| Reverse(share.changed_at));
        Ok(CurrentGeneration {
            id,
            served: served_ids,
            can_leave_out: shares.iter().all(|share| share.can_leave_out),

            probations: shares.iter().flat_map(|it| it.probations.clone()).collect(),
            plugins: shares.into_iter().flat_map(|share| share.plugins).collect(),
        })
    }
}

impl Share {
    fn read(profile: &Profile, rename: impl Fn(&Label) -> Label) -> Result<Self> {
        let state = &profile.state;
        let generation = Generation::current(state)?;
        let history = History::load(state).unwrap_or_default();
        let with_fingerprint = |label: &Label| {
            (
                rename(label),
                generation.content.plugins[label].fingerprint(),
            )
        };
        let terms_of = |probation: Probation| ProbationTerms {
            id: probation.id,
            profile: profile.home.profile.clone(),
            generation: probation.generation,
            changed: probation.change.changed.iter().map(&rename).collect(),
            has_settings: probation.change.has_settings,
            has_hermes: probation.change.has_hermes,
            length: state.settings().probation.0,
        };
        let last_change = history.events.iter().rfind(|it| !it.changed.is_empty());
        let link =
            std::fs::read_to_string(runtime::link_path(state, &generation.id)).unwrap_or_default();
        Ok(Self {
            can_leave_out: migrate::can_leave_plugins_out(&link),
            changed_at: last_change.map(|event| event.at),
            plugins: history
                .by_last_change(&generation)
                .iter()
                .map(with_fingerprint)
                .collect(),
            probations: Probation::in_force(state, &generation.id)?
                .into_iter()
                .rev()
                .map(terms_of)
                .collect(),
            generation,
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
        for (progress, saved) in timeless.probations.iter_mut().zip(&self.saved.probations) {
            progress.watched = saved.watched;
        }
        let time_matters = now.has_running_probation()
            || !now.crashes.is_empty()
            || !now.quarantine.is_empty()
            || now.probations.iter().any(|it| it.has_failed());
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
