//! Passes and fails probations, and keeps a blame open until a control has confirmed it.

use std::collections::BTreeSet;
use std::time::Duration;

use super::Stabiliser;
use crate::model::{Backoff, Label};
use crate::state::{Blame, CRASH_LOOP, ProbationProgress, ProbationResult, Setback};
use crate::supervisor::world::{CurrentGeneration, ProbationTerms, World};

/// The pauses after a way back that has failed.
const SETBACKS: Backoff = Backoff::seconds(10, 6 * 3600);

impl Stabiliser {
    /// The monitor has found that a plugin on this probation, or Hermes, is worse.
    pub fn found_worse(&mut self, id: u64, plugin: Option<Label>, reason: String) {
        if let Some(progress) = self.progress(id).filter(|it| it.result.is_none()) {
            progress.result = Some(ProbationResult::Failed {
                reason,
                blamed: Some(plugin.into_iter().collect()),
            });
        }
    }

    /// A hook that hangs on the event loop is replaced with its gateway, before the monitor can judge it.
    pub fn blame_frozen_hook(&mut self, world: &World) {
        let (Some((label, hook)), Some(generation)) =
            (&world.frozen_by, world.committed_generation())
        else {
            return;
        };
        if let Some(terms) = self.running_probation(generation, Some(label)) {
            let reason = format!("on probation, {hook} of {label} hung, and froze the gateway");
            self.found_worse(terms.id, Some(label.clone()), reason);
        }
    }

    /// The attempt to go back has ended. After an `error` there will be another.
    pub fn went_back(&mut self, id: u64, error: Option<&str>) {
        self.going_back.remove(&id);
        let now = self.record.clock;
        let Some(progress) = self.progress(id) else {
            return;
        };
        let pause = SETBACKS.after(progress.setback.take().map(|it| it.pause));
        match error {
            Some(_) if !progress.has_failed() => {}
            Some(error) => {
                progress.setback = Some(Setback {
                    error: error.to_owned(),
                    pause,
                    retry_at: now + pause,
                })
            }
            None => progress.result = Some(ProbationResult::Closed),
        }
    }

    pub(super) fn progress(&mut self, id: u64) -> Option<&mut ProbationProgress> {
        self.record.probations.iter_mut().find(|it| it.id == id)
    }

    /// The probation that a crash counts against: the one that changed its `culprit`, or with none
    /// known the latest, so that it costs no other change its place.
    pub(super) fn running_probation<'g>(
        &self,
        generation: &'g CurrentGeneration,
        culprit: Option<&Label>,
    ) -> Option<&'g ProbationTerms> {
        let watched = |terms: &'g ProbationTerms| {
            let progress = self.record.progress_of(terms.id)?;
            progress
                .result
                .is_none()
                .then_some((progress.watched, terms))
        };
        let is_suspect = |terms: &&ProbationTerms| match culprit {
            Some(label) => terms.changed.contains(label),
            None => !terms.changed.is_empty() || terms.has_settings,
        };
        let running = generation
            .probations
            .iter()
            .filter(is_suspect)
            .filter_map(watched);
        running
            .min_by_key(|(watched, _)| *watched)
            .map(|(_, terms)| terms)
    }

    pub(super) fn advance_probations(&mut self, passed: Duration, generation: &CurrentGeneration) {
        // A gateway that goes without a plugin proves nothing about it.
        if self.record.search.is_some() {
            return;
        }
        for terms in &generation.probations {
            let Some(progress) = self.progress(terms.id).filter(|it| it.result.is_none()) else {
                continue;
            };
            progress.watched += passed;
            if progress.watched >= terms.length {
                progress.result = Some(ProbationResult::Passed);
                self.log.push(format!(
                    "generation {} has passed its probation",
                    terms.generation.short()
                ));
            }
        }
    }

    /// Fails a probation for its crashes. With no `blamed` plugins, its settings are blamed.
    pub(super) fn blame(
        &mut self,
        terms: &ProbationTerms,
        blamed: BTreeSet<Label>,
        is_confirmed: bool,
        world: &World,
    ) {
        let reason = format!(
            "on probation, the gateway ended unasked {CRASH_LOOP} times, and last {}",
            self.last_crash()
        );
        let trial = self.trial(world);
        let Some(progress) = self.progress(terms.id) else {
            return;
        };
        progress.crashes = progress.crashes.max(CRASH_LOOP);
        progress.is_blame_confirmed = is_confirmed;
        progress.result = Some(ProbationResult::Failed {
            reason,
            blamed: Some(blamed.clone()),
        });
        // A confirmed blame stands, whatever else may crash the gateway afterwards.
        if is_confirmed {
            return self.clear_blame(&blamed);
        }
        self.record.blames.push(Blame {
            probation: terms.id,
            changed: blamed,
            until: self.record.clock + world.settings.crash_window.0,
            trial,
        });
    }

    /// A gateway that outlives its trial without the blamed change is the control that did better.
    /// The changes that went back before it, and in vain, are let back in.
    pub(super) fn confirm_blame(&mut self) {
        let Some(latest) = self.record.blames.last() else {
            return;
        };
        let has_outlived = self.served >= latest.trial && self.started_without.is_empty();
        let Some(progress) = self.progress(latest.probation) else {
            return;
        };
        if !has_outlived || progress.result != Some(ProbationResult::Closed) {
            return;
        }
        progress.is_blame_confirmed = true;
        for blame in std::mem::take(&mut self.record.blames) {
            let progress = self.record.progress_of(blame.probation);
            if progress.is_some_and(|it| it.is_blame_confirmed) {
                self.record.blames.push(blame);
            } else {
                self.release(&blame);
            }
        }
    }

    /// The failed probations for which a job is to go back now.
    pub fn take_due_ways_back<'w>(&mut self, world: &'w World) -> Vec<&'w ProbationTerms> {
        let mut due = Vec::new();
        for terms in world
            .committed_generation()
            .iter()
            .flat_map(|it| &it.probations)
        {
            let Some(progress) = self.record.progress_of(terms.id) else {
                continue;
            };
            let is_pausing = progress
                .setback
                .as_ref()
                .is_some_and(|it| self.record.clock < it.retry_at);
            if progress.has_failed() && !is_pausing && self.going_back.insert(terms.id) {
                due.push(terms);
            }
        }
        due
    }

    /// The crashes that failed an earlier probation have turned out to come from `culprits`, or
    /// from Hermes if there are none. If that probation's change had no part in them, it is let
    /// back in.
    pub(super) fn clear_blame(&mut self, culprits: &BTreeSet<Label>) {
        for blame in std::mem::take(&mut self.record.blames) {
            if blame.changed.is_disjoint(culprits) {
                self.release(&blame);
            }
        }
    }

    fn release(&mut self, blame: &Blame) {
        if let Some(progress) = self.progress(blame.probation) {
            progress.is_blame_confirmed = false;
            // A way back that has not been taken yet is no longer called for.
            if progress.has_failed() {
                *progress = ProbationProgress::new(progress.id);
            }
        }
        self.log
            .push("the crashes have another cause than the change that was rolled back".into());
        self.record.acquitted.insert(blame.probation);
    }
}
