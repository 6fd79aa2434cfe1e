//! The terms of a new generation's probation. An apply sets them, and the supervisor watches by
//! them.

use std::collections::BTreeSet;

use anyhow::Result;
use serde::{Deserialize, Serialize};

use super::baseline::Baseline;
use super::compare::ChangeScope;
use crate::edit::{Document, Format, versioned};
use crate::hermes::{CONFIG_FILE, ENV_FILE, Home, drop_own_writes};
use crate::model::{GenerationId, Sha256};
use crate::state::{Stability, State};

/// Changes that follow each other quickly are each on probation, but only so many are remembered.
const KEPT: usize = 4;

/// What a new generation is compared with while it is watched, and where a rollback would lead.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct Probation {
    /// Tells this probation from another of the same generation.
    pub id: u64,
    pub generation: GenerationId,
    /// The generation to go back to, and how that was doing.
    pub base: GenerationId,
    pub baseline: Baseline,
    pub change: ChangeScope,
    /// Of `config.yaml` and `.env` at the proof. What fails after an edit by hand is not the
    /// change's doing.
    pub settings: Option<Sha256>,
}

/// The latest last.
#[derive(Default, Serialize, Deserialize)]
struct Probations {
    probations: Vec<Probation>,
}

impl Probation {
    /// The terms that `generation` is, or last was, watched by.
    pub fn of(state: &State, generation: &GenerationId) -> Result<Option<Self>> {
        Ok(Self::all(state)?
            .into_iter()
            .rfind(|probation| probation.generation == *generation))
    }

    /// The probations of `generation` and of the changes that led to it, the latest last. A plugin
    /// that has changed again is watched only by the later one.
    pub fn in_force(state: &State, generation: &GenerationId) -> Result<Vec<Self>> {
        let mut probations = Self::leading_to(state, generation)?;
        let mut changed_later = BTreeSet::new();
        for probation in probations.iter_mut().rev() {
            let changed = &mut probation.change.changed;
            *changed = &*changed - &changed_later;
            changed_later.extend(changed.iter().cloned());
        }
        Ok(probations)
    }

    fn leading_to(state: &State, generation: &GenerationId) -> Result<Vec<Self>> {
        let mut probations = Self::all(state)?;
        let last = probations
            .iter()
            .rposition(|it| it.generation == *generation);
        probations.truncate(last.map_or(0, |at| at + 1));
        Ok(probations)
    }

    /// Has the probations of `left` go on in `now`, with a fresh one for `remaining` in place of this
    /// one. The caller holds the apply lock.
    pub fn go_on_with(
        &self,
        state: &State,
        home: &Home,
        remaining: ChangeScope,
        left: &GenerationId,
        now: &GenerationId,
    ) -> Result<()> {
        let mut probations = Self::leading_to(state, left)?;
        for probation in probations.iter_mut().filter(|it| it.id == self.id) {
            probation.id = Self::new_id()?;
            probation.change = remaining.clone();
        }
        let settings = Self::settings_of(home);
        for probation in &mut probations {
            probation.settings = settings;
        }
        if let Some(last) = probations.last_mut() {
            last.generation = now.clone();
        }
        versioned::write(&state.probation(), &Probations { probations })
    }

    pub fn new_id() -> Result<u64> {
        Ok(getrandom::u32()?.into())
    }

    pub fn all(state: &State) -> Result<Vec<Self>> {
        Ok(versioned::read::<Probations>(&state.probation())?
            .unwrap_or_default()
            .probations)
    }

    /// The caller holds the apply lock.
    pub fn begin(self, state: &State) -> Result<()> {
        let stability = Stability::load(state).unwrap_or_default();
        let mut probations = Self::all(state).unwrap_or_default();
        let base = probations
            .iter()
            .rposition(|earlier| earlier.generation == self.base);
        probations.truncate(base.map_or(0, |at| at + 1));
        let first_running = probations.iter().position(|it| !it.is_over(&stability));
        probations.drain(..first_running.unwrap_or(probations.len()));
        for (label, standing) in &self.baseline.plugins {
            let mut earlier = probations.iter_mut().map(|it| &mut it.change);
            if let Some(change) = earlier.rfind(|it| it.changed.contains(label)) {
                let returned = change.returned.entry(label.clone()).or_default();
                returned.extend(standing.returned.iter().cloned());
            }
        }
        // What this change has written is no edit by hand.
        for earlier in &mut probations {
            earlier.settings = self.settings;
        }
        probations.push(self);
        probations.drain(..probations.len().saturating_sub(KEPT));
        versioned::write(&state.probation(), &Probations { probations })
    }

    /// Takes `generation` off probation. The caller holds the apply lock.
    pub fn end(state: &State, generation: &GenerationId) -> Result<()> {
        let mut probations = Self::all(state).unwrap_or_default();
        let count = probations.len();
        probations.retain(|probation| probation.generation != *generation);
        if probations.len() == count {
            Ok(())
        } else {
            versioned::write(&state.probation(), &Probations { probations })
        }
    }

    pub fn is_over(&self, stability: &Stability) -> bool {
        stability
            .progress_of(self.id)
            .is_some_and(|it| it.is_over())
    }

    /// `None` if either file cannot be read. Comments, the order of keys and what Hermes writes by
    /// itself do not count.
    pub fn settings_of(home: &Home) -> Option<Sha256> {
        let tree = |name| {
            let path = home.dir.join(name);
            let no_keys = || Some(BTreeSet::new());
            let mut tree = Document::read_for(&path, Format::of(&path), no_keys)
                .ok()?
                .tree;
            drop_own_writes(&mut tree);
            tree.sort_all_objects();
            Some(tree)
        };
        // One hash of both files whole gives away no single secret.
        Some(Sha256::of_json(&(tree(CONFIG_FILE)?, tree(ENV_FILE)?)))
    }
}
