//! Finds the plugin that crashes the gateway by leaving plugins out, and keeps that one in quarantine.

use std::collections::BTreeSet;

use super::{Stabiliser, is_about};
use crate::model::{Backoff, Label, Period, Sha256};
use crate::state::{CRASH_LOOP, Crash, CrashCause, CulpritSearch, Quarantine};
use crate::supervisor::world::{CurrentGeneration, World};

/// The longest quarantine is this many times the first.
const LONGEST_FACTOR: u32 = 64;

impl Stabiliser {
    pub(super) fn should_search(&self, generation: &CurrentGeneration, world: &World) -> bool {
        let can_search = generation.plugins.is_empty()
            || (generation.can_leave_out && !world.settings.quarantine.0.is_zero());
        self.own_crashes().count() >= CRASH_LOOP && can_search
    }

    pub(super) fn leave_out_next(
        &mut self,
        crash: Crash,
        generation: &CurrentGeneration,
        world: &World,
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
            self.log.push(format!(
                "the gateway keeps crashing; starting it without {}",
                left_out.join(", ")
            ));
            self.record.search = Some(CulpritSearch {
                left_out,
                trial: self.trial(world),
            });
        } else if let Some(terms) = with_settings {
            self.blame(terms, BTreeSet::new(), false, world);
        } else {
            let line = format!(
                "Hermes itself fails, with none of our plugins in it, so they all come back: it {}",
                crash.how
            );
            self.log.push(line);
            self.record.quarantine.clear();
            self.record.hermes_fault = Some(crash);
            self.clear_blame(&BTreeSet::new());
        }
    }

    /// Draws the conclusion from a gateway that has outlived its trial.
    pub(super) fn end_trials(&mut self, generation: &CurrentGeneration, world: &World) {
        if self.started_without != self.record.left_out {
            return;
        }
        let served = self.served;
        let has_recovered =
            |_: &Label, it: &mut Quarantine| it.retry_at.is_none() && served >= it.trial;
        for (label, _) in self.record.quarantine.extract_if(.., has_recovered) {
            self.log.push(format!(
                "{label} no longer crashes the gateway, and is out of quarantine"
            ));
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
            self.blame(terms, [label.clone()].into(), true, world);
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
        self.log.push(format!(
            "the crashes stopped without {label}, which is now in quarantine"
        ));
        self.clear_blame(&[label.clone()].into());
    }

    /// Lets one plugin out of quarantine for a trial, when nothing else could explain a crash. The
    /// monitor then finds that the gateway lacks it, and has that restarted.
    pub(super) fn retry_one(&mut self) {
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
            self.log.push(format!("trying {label} again"));
        }
    }

    /// Puts back a plugin that was being tried again. False if the crash has nothing to do with
    /// one.
    pub(super) fn fail_retry(&mut self, crash: &Crash, world: &World) -> bool {
        let was_in = |(label, entry): &(&Label, &mut Quarantine)| {
            entry.retry_at.is_none() && !self.started_without.contains(*label)
        };
        let Some((label, quarantine)) = self.record.quarantine.iter_mut().find(was_in) else {
            return false;
        };
        quarantine.attempts += 1;
        let first = world.settings.quarantine.0;
        let backoff = Backoff {
            first,
            longest: first * LONGEST_FACTOR,
        };
        let pause = backoff.nth(quarantine.attempts);
        quarantine.retry_at = Some(crash.at + pause);
        quarantine.how.clone_from(&crash.how);
        self.log.push(format!(
            "{label} still crashes the gateway; it stays in quarantine for {}",
            Period(pause)
        ));
        true
    }

    /// This follows the generation even during an apply, so that a plugin's new version is never
    /// left out.
    pub(super) fn update_left_out(&mut self, world: &World) {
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
