//! The part of the state machine that deals with crashes: probation, crash loops, and the
//! quarantine of their cause. It does no I/O.

mod probations;
mod quarantine;

use std::collections::BTreeSet;
use std::time::Duration;

use super::world::{CurrentGeneration, World};
use crate::model::Label;
use crate::state::{CRASH_LOOP, Crash, CrashCause, ProbationProgress, Stability};

/// A trial lasts this many times as long as the longest-lived of the gateways that crashed.
const TRIAL_FACTOR: u32 = 3;
/// A trial lasts at least this long, however soon those gateways crashed.
const SHORTEST_TRIAL: Duration = Duration::from_secs(20);
/// How many probations that have ended are remembered, besides those of the generations in place.
const KEPT_PROBATIONS: usize = 8;

/// Counts crashes, and decides which plugins the next gateway goes without.
#[derive(Default)]
pub struct Stabiliser {
    pub record: Stability,
    /// The lines that the state machine is still to pass on.
    pub log: Vec<String>,
    /// What the running gateway was started without, and how long it has served.
    started_without: BTreeSet<Label>,
    served: Duration,
    going_back: BTreeSet<u64>,
}

impl Stabiliser {
    pub fn new(record: Stability) -> Self {
        Self {
            record,
            ..Self::default()
        }
    }

    pub fn gateway_started(&mut self) {
        self.started_without.clone_from(&self.record.left_out);
        self.served = Duration::ZERO;
    }

    /// `is_serving` says whether a ready gateway ran during that time.
    pub fn pass_time(&mut self, passed: Duration, is_serving: bool, world: &World) {
        self.record.clock += passed;
        self.forget_old_crashes(world);
        if let Some(generation) = world.committed_generation() {
            self.follow(generation);
            if is_serving {
                self.served += passed;
                self.advance_probations(passed, generation);
                self.end_trials(generation, world);
                self.confirm_blame();
                self.retry_one();
            }
        }
        self.update_left_out(world);
    }

    /// Counts an unasked end. One during an apply is that apply's to judge.
    pub fn crashed(&mut self, lifetime: Duration, how: String, cause: CrashCause, world: &World) {
        let Some(generation) = world.committed_generation() else {
            return;
        };
        let crash = Crash {
            at: self.record.clock,
            lifetime,
            how,
            cause,
        };
        self.record.restarts += 1;
        if crash.cause == CrashCause::Outside {
            self.record.crashes.push(crash);
        } else if !self.fail_retry(&crash, world) {
            self.record.crashes.push(crash.clone());
            self.look_for_cause(crash, generation, world);
        }

        self.update_left_out(world);
    }

    fn look_for_cause(&mut self, crash: Crash, generation: &CurrentGeneration, world: &World) {
        let culprit = match &crash.cause {
            CrashCause::Plugin(label) => Some(label),
            _ => None,
        };
        if let Some(fault) = &mut self.record.hermes_fault
            && culprit.is_none()
        {
            fault.at = crash.at;
        } else if self.record.is_going_back() {
            // The next gateway has a change fewer in it, and may do better.
        } else if self.record.search.is_some() {
            self.leave_out_next(crash, generation, world);
        } else if let Some(terms) = self.running_probation(generation, culprit) {
            let Some(progress) = self.progress(terms.id) else {
                return;
            };
            progress.crashes += 1;
            progress.has_unknown_crash |= crash.cause == CrashCause::Unknown;
            if !progress.has_crashed_too_often() {
                return;
            }
            match culprit {
                // Without the new Hermes, no plugin has to be left out.
                None if terms.has_hermes => self.blame(terms, BTreeSet::new(), false, world),
                Some(label) => self.blame(terms, [label.clone()].into(), true, world),
                None if terms.changed.len() <= 1 => {
                    self.blame(terms, terms.changed.clone(), false, world)
                }
                // Leaving them out one by one shows which of the changed plugins it is.
                None => self.leave_out_next(crash, generation, world),
            }
        } else if self.should_search(generation, world) {
            self.leave_out_next(crash, generation, world);
        }
    }

    /// A person asks for a fresh start. Crashes still count against a probation.
    pub fn forgive(&mut self) {
        let record = &mut self.record;
        record.crashes.clear();
        record.quarantine.clear();
        record.left_out.clear();
        record.search = None;
        record.hermes_fault = None;
    }

    /// The crashes from the one that made a crash loop on. Each doubles the pause before the next
    /// start. `None` outside a loop, and during a search, which goes on without pauses.
    pub fn crashes_in_loop(&self) -> Option<u32> {
        if self.record.search.is_some() {
            return None;
        }
        let excess = self.record.crashes.len().checked_sub(CRASH_LOOP)?;
        u32::try_from(excess + 1).ok()
    }

    fn forget_old_crashes(&mut self, world: &World) {
        let record = &mut self.record;
        let now = record.clock;
        let is_recent =
            |crash: &Crash| now.saturating_sub(crash.at) < world.settings.crash_window.0;
        record.crashes.retain(is_recent);
        record.hermes_fault.take_if(|crash| !is_recent(crash));
        let is_in_doubt = record.search.is_some() || !record.crashes.is_empty();
        let latest = record
            .blames
            .pop_if(|blame| blame.until <= now && !is_in_doubt);
        if let Some(blame) = latest {
            record.blames.clear();
            if let Some(progress) = self.progress(blame.probation) {
                progress.is_blame_confirmed = true;
            }
        }
    }

    /// Drops what was about another generation, or about a plugin as it was.
    fn follow(&mut self, generation: &CurrentGeneration) {
        let record = &mut self.record;
        if !is_about(record, generation) {
            record.generation = Some(generation.id.clone());
            record.served.clone_from(&generation.served);
            record.crashes.clear();
            record.search = None;
            record.quarantine.retain(|label, entry| {
                generation
                    .plugins
                    .contains(&(label.clone(), entry.fingerprint))
            });
        }
        let is_in_place = |id| generation.probations.iter().any(|terms| terms.id == id);
        let mut spare = record.probations.len().saturating_sub(KEPT_PROBATIONS);
        record.probations.retain(|progress| {
            let is_spare = spare > 0;
            spare = spare.saturating_sub(1);
            // The way back replaces the generation before its job has answered.
            is_in_place(progress.id)
                || self.going_back.contains(&progress.id)
                || (progress.is_over() && !is_spare)
        });
        for terms in &generation.probations {
            if record.progress_of(terms.id).is_none() {
                record.probations.push(ProbationProgress::new(terms.id));
            }
        }
    }

    /// The crashes that a plugin or Hermes may be behind.
    fn own_crashes(&self) -> impl Iterator<Item = &Crash> {
        self.record
            .crashes
            .iter()
            .filter(|crash| crash.cause != CrashCause::Outside)
    }

    fn last_crash(&self) -> String {
        self.own_crashes()
            .last()
            .map_or("ended".into(), |crash| crash.how.clone())
    }

    /// How long a gateway must serve for the crashes to count as stopped.
    fn trial(&self, world: &World) -> Duration {
        // The first gateway of a loop may have run for months before the trouble began.
        let lifetime = self
            .own_crashes()
            .skip(1)
            .map(|crash| crash.lifetime)
            .max()
            .unwrap_or_default();
        (lifetime * TRIAL_FACTOR)
            .min(world.settings.crash_window.0)
            .max(SHORTEST_TRIAL)
    }
}

fn is_about(record: &Stability, generation: &CurrentGeneration) -> bool {
    record.generation.as_ref() == Some(&generation.id) && record.served == generation.served
}
