//! The part of the state machine that deals with crashes: probation, crash loops, and the
//! quarantine of their cause. It does no I/O.

use std::collections::BTreeSet;
use std::time::Duration;

use super::world::{CurrentGeneration, Effect, ProbationTerms, World};
use crate::model::{Label, Period, Sha256};
use crate::state::{
    Blame, CRASH_LOOP, Crash, CrashCause, CulpritSearch, ProbationProgress, ProbationResult,
    Quarantine, Setback, Stability,
};

/// A trial lasts this many times as long as the longest-lived of the gateways that crashed.
const TRIAL_FACTOR: u32 = 3;
/// A trial lasts at least this long, however soon those gateways crashed.
const SHORTEST_TRIAL: Duration = Duration::from_secs(20);
const MAX_DOUBLINGS: u32 = 6;
/// The pause after a way back that has failed doubles between these two.
const FIRST_SETBACK: Duration = Duration::from_secs(10);
const LONGEST_SETBACK: Duration = Duration::from_secs(6 * 3600);
/// How many probations that have ended are remembered, besides those of the generations in place.
const KEPT_PROBATIONS: usize = 8;

/// Counts crashes, and decides which plugins the next gateway goes without.
#[derive(Default)]
pub struct Stabiliser {
    pub record: Stability,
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
    pub fn pass_time(
        &mut self,
        passed: Duration,
        is_serving: bool,
        world: &World,
        effects: &mut Vec<Effect>,
    ) {
        self.record.clock += passed;
        self.forget_old_crashes(world);
        if let Some(generation) = world.committed_generation() {
            self.follow(generation);
            if is_serving {
                self.served += passed;
                self.advance_probations(passed, generation, effects);
                self.end_trials(generation, world, effects);
                self.confirm_blame(effects);
                self.retry_one(effects);
            }
            self.go_back_if_failed(generation, effects);
        }
        self.update_left_out(world);
    }

    /// Counts an unasked end. One during an apply is that apply's to judge.
    pub fn crashed(
        &mut self,
        lifetime: Duration,
        how: String,
        cause: CrashCause,
        world: &World,
        effects: &mut Vec<Effect>,
    ) {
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
        } else if !self.fail_retry(&crash, world, effects) {
            self.record.crashes.push(crash.clone());
            self.look_for_cause(crash, generation, world, effects);
        }
        self.go_back_if_failed(generation, effects);
        self.update_left_out(world);
    }

    fn look_for_cause(
        &mut self,
        crash: Crash,
        generation: &CurrentGeneration,
        world: &World,
        effects: &mut Vec<Effect>,
    ) {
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
            self.leave_out_next(crash, generation, world, effects);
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
                Some(label) => self.blame(terms, [label.clone()].into(), true, world, effects),
                None if terms.changed.len() <= 1 => {
                    self.blame(terms, terms.changed.clone(), false, world, effects)
                }
                // Leaving them out one by one shows which of the changed plugins it is.
                None => self.leave_out_next(crash, generation, world, effects),
            }
        } else if self.should_search(generation, world) {
            self.leave_out_next(crash, generation, world, effects);
        }
    }

    /// The monitor has found that a plugin on this probation is worse.
    pub fn found_worse(&mut self, id: u64, plugin: Label, reason: String) {
        if let Some(progress) = self.progress(id).filter(|it| it.result.is_none()) {
            progress.result = Some(ProbationResult::Failed {
                reason,
                blamed: Some([plugin].into()),
            });
        }
    }

    /// The attempt to go back has ended. After an `error` there will be another.
    pub fn went_back(&mut self, id: u64, error: Option<String>) {
        self.going_back.remove(&id);
        let now = self.record.clock;
        let Some(progress) = self.progress(id) else {
            return;
        };
        let last_pause = progress
            .setback
            .take()
            .map(|it| it.pause)
            .unwrap_or_default();
        let pause = (last_pause * 2).clamp(FIRST_SETBACK, LONGEST_SETBACK);
        match error {
            Some(_) if !progress.has_failed() => {}
            Some(error) => {
                progress.setback = Some(Setback {
                    error,
                    pause,
                    retry_at: now + pause,
                })
            }
            None => progress.result = Some(ProbationResult::Closed),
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

    /// The pause that a crash loop calls for before the next start. A search goes on without one.
    pub fn backoff(&self) -> Duration {
        let excess = match self.record.search {
            None => self.record.crashes.len().checked_sub(CRASH_LOOP),
            Some(_) => None,
        };
        excess.map_or(Duration::ZERO, |excess| {
            Duration::from_secs(2 << excess.min(20))
        })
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
            let has_ended = matches!(
                progress.result,
                Some(ProbationResult::Passed | ProbationResult::Closed)
            );
            let is_spare = spare > 0;
            spare = spare.saturating_sub(1);
            // The way back replaces the generation before its job has answered.
            is_in_place(progress.id)
                || self.going_back.contains(&progress.id)
                || (has_ended && !is_spare)
        });
        for terms in &generation.probations {
            if record.progress_of(terms.id).is_none() {
                record.probations.push(ProbationProgress::new(terms.id));
            }
        }
    }

    fn progress(&mut self, id: u64) -> Option<&mut ProbationProgress> {
        self.record.probations.iter_mut().find(|it| it.id == id)
    }

    /// The probation that a crash counts against: the one that changed its `culprit`, or with none
    /// known the latest, so that it costs no other change its place.
    fn running_probation<'g>(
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

    fn advance_probations(
        &mut self,
        passed: Duration,
        generation: &CurrentGeneration,
        effects: &mut Vec<Effect>,
    ) {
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
                effects.push(Effect::Log(format!(
                    "generation {} has passed its probation",
                    terms.generation.short()
                )));
            }
        }
    }

    /// Fails a probation for its crashes. With no `blamed` plugins, its settings are blamed.
    fn blame(
        &mut self,
        terms: &ProbationTerms,
        blamed: BTreeSet<Label>,
        is_confirmed: bool,
        world: &World,
        effects: &mut Vec<Effect>,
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
            return self.clear_blame(&blamed, effects);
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
    fn confirm_blame(&mut self, effects: &mut Vec<Effect>) {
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
                self.release(&blame, effects);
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

    fn go_back_if_failed(&mut self, generation: &CurrentGeneration, effects: &mut Vec<Effect>) {
        let now = self.record.clock;
        for terms in &generation.probations {
            let is_due = self.record.progress_of(terms.id).is_some_and(|progress| {
                progress.has_failed()
                    && progress
                        .setback
                        .as_ref()
                        .is_none_or(|it| now >= it.retry_at)
            });
            if is_due && self.going_back.insert(terms.id) {
                effects.push(Effect::GoBack(terms.id));
            }
        }
    }

    /// The crashes that failed an earlier probation have turned out to come from `culprits`, or
    /// from Hermes if there are none. If that probation's change had no part in them, it is let
    /// back in.
    fn clear_blame(&mut self, culprits: &BTreeSet<Label>, effects: &mut Vec<Effect>) {
        for blame in std::mem::take(&mut self.record.blames) {
            if blame.changed.is_disjoint(culprits) {
                self.release(&blame, effects);
            }
        }
    }

    fn release(&mut self, blame: &Blame, effects: &mut Vec<Effect>) {
        if let Some(progress) = self.progress(blame.probation) {
            progress.is_blame_confirmed = false;
            // A way back that has not been taken yet is no longer called for.
            if progress.has_failed() {
                *progress = ProbationProgress::new(progress.id);
            }
        }
        effects.push(Effect::Log(
            "the crashes have another cause than the change that was rolled back".into(),
        ));
        effects.push(Effect::ReleaseHolds(blame.probation));
    }

    fn should_search(&self, generation: &CurrentGeneration, world: &World) -> bool {
        let can_search = generation.plugins.is_empty()
            || (generation.can_leave_out && !world.settings.quarantine.0.is_zero());
        self.own_crashes().count() >= CRASH_LOOP && can_search
    }

    fn leave_out_next(
        &mut self,
        crash: Crash,
        generation: &CurrentGeneration,
        world: &World,
        effects: &mut Vec<Effect>,
    ) {
        let mut left_out = self
            .record
            .search
            .take()
            .map(|search| search.left_out)
            .unwrap_or_default();
        let is_suspect = |label: &&Label| {
            !left_out.contains(label) && !self.record.quarantine.contains_key(*label)
        };
        let mut suspects: Vec<&Label> = generation
            .plugins
            .iter()
            .map(|(label, _)| label)
            .filter(is_suspect)
            .collect();
        suspects.sort_by_key(|label| crash.cause != CrashCause::Plugin((*label).clone()));
        let with_settings = self
            .running_probation(generation, None)
            .filter(|terms| terms.has_settings);
        if let Some(&next) = suspects.first() {
            left_out.push(next.clone());
            effects.push(Effect::Log(format!(
                "the gateway keeps crashing; starting it without {}",
                left_out.join(", ")
            )));
            self.record.search = Some(CulpritSearch {
                left_out,
                trial: self.trial(world),
            });
        } else if let Some(terms) = with_settings {
            self.blame(terms, BTreeSet::new(), false, world, effects);
        } else {
            let line = format!(
                "Hermes itself fails, with none of our plugins in it, so they all come back: it {}",
                crash.how
            );
            effects.push(Effect::Log(line));
            self.record.quarantine.clear();
            self.record.hermes_fault = Some(crash);
            self.clear_blame(&BTreeSet::new(), effects);
        }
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

    /// Draws the conclusion from a gateway that has outlived its trial.
    fn end_trials(
        &mut self,
        generation: &CurrentGeneration,
        world: &World,
        effects: &mut Vec<Effect>,
    ) {
        if self.started_without != self.record.left_out {
            return;
        }
        let served = self.served;
        let has_recovered =
            |_: &Label, it: &mut Quarantine| it.retry_at.is_none() && served >= it.trial;
        for (label, _) in self.record.quarantine.extract_if(.., has_recovered) {
            effects.push(Effect::Log(format!(
                "{label} no longer crashes the gateway, and is out of quarantine"
            )));
        }
        let Some(CulpritSearch { left_out, trial }) =
            self.record.search.take_if(|search| served >= search.trial)
        else {
            return;
        };
        let Some((label, fingerprint)) = generation
            .plugins
            .iter()
            .find(|(label, _)| left_out.last() == Some(label))
        else {
            return;
        };
        let how = self.last_crash();
        if let Some(terms) = self.running_probation(generation, Some(label)) {
            self.blame(terms, [label.clone()].into(), true, world, effects);
        }
        for progress in self
            .record
            .probations
            .iter_mut()
            .filter(|it| it.result.is_none())
        {
            progress.crashes = 0;
            progress.has_unknown_crash = false;
        }
        let retry_at = Some(self.record.clock + world.settings.quarantine.0);
        self.record.quarantine.insert(
            label.clone(),
            Quarantine {
                fingerprint: *fingerprint,
                how,
                trial,
                attempts: 0,
                retry_at,
            },
        );
        self.record.crashes.clear();
        effects.push(Effect::Log(format!(
            "the crashes stopped without {label}, which is now in quarantine"
        )));
        self.clear_blame(&[label.clone()].into(), effects);
    }

    /// Lets one plugin out of quarantine for a trial, when nothing else could explain a crash. The
    /// monitor then finds that the gateway lacks it, and has that restarted.
    fn retry_one(&mut self, effects: &mut Vec<Effect>) {
        let is_on_probation = self.record.has_running_probation();
        let record = &mut self.record;
        if is_on_probation
            || record.search.is_some()
            || record
                .quarantine
                .values()
                .any(|entry| entry.retry_at.is_none())
        {
            return;
        }
        if let Some((label, due)) = record
            .quarantine
            .iter_mut()
            .find(|(_, entry)| entry.retry_at <= Some(record.clock))
        {
            due.retry_at = None;
            effects.push(Effect::Log(format!("trying {label} again")));
        }
    }

    /// Puts back a plugin that was being tried again. False if the crash has nothing to do with
    /// one.
    fn fail_retry(&mut self, crash: &Crash, world: &World, effects: &mut Vec<Effect>) -> bool {
        let was_in = |(label, entry): &(&Label, &mut Quarantine)| {
            entry.retry_at.is_none() && !self.started_without.contains(*label)
        };
        let Some((label, quarantine)) = self.record.quarantine.iter_mut().find(was_in) else {
            return false;
        };
        quarantine.attempts += 1;
        let pause = world.settings.quarantine.0 * (1 << quarantine.attempts.min(MAX_DOUBLINGS));
        quarantine.retry_at = Some(crash.at + pause);
        quarantine.how.clone_from(&crash.how);
        effects.push(Effect::Log(format!(
            "{label} still crashes the gateway; it stays in quarantine for {}",
            Period(pause)
        )));
        true
    }

    /// This follows the generation even during an apply, so that a plugin's new version is never
    /// left out.
    fn update_left_out(&mut self, world: &World) {
        let Some(generation) = &world.generation else {
            return;
        };
        let record = &self.record;
        let is_held = |(label, fingerprint): &&(Label, Sha256)| {
            record
                .quarantine
                .get(label)
                .is_some_and(|entry| entry.fingerprint == *fingerprint && entry.retry_at.is_some())
        };
        let quarantined = generation
            .plugins
            .iter()
            .filter(is_held)
            .map(|(label, _)| label);
        let is_same_generation = is_about(record, generation);
        let search = if is_same_generation {
            record.search.as_ref()
        } else {
            None
        };
        self.record.left_out = quarantined
            .chain(search.into_iter().flat_map(|search| &search.left_out))
            .cloned()
            .collect();
    }
}

fn is_about(record: &Stability, generation: &CurrentGeneration) -> bool {
    record.generation.as_ref() == Some(&generation.id) && record.served == generation.served
}
