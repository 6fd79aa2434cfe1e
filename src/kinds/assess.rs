//! Reads how a generation is doing in its gateway, and has each kind add its findings to the report.

use std::time::Duration;

use super::KINDS;
use super::kind::Evidence;
use crate::health::{
    Assessor, Baseline, Finding, GatewaySnapshot, Health, Heartbeat, OnDisk, Probation, Survey,
    components,
};
use crate::model::{GatewayState, explain};
use crate::os::wait_for;
use crate::package::Flaw;
use crate::state::{CRASH_LOOP, ProbationResult, Stability};

/// How long a command that only looks waits for a survey that is under way.
const SURVEY_PATIENCE: Duration = Duration::from_secs(5);

impl Assessor<'_> {
    pub fn assess(&self) -> Health {
        self.assess_patiently(&OnDisk::inspect(self))
    }

    /// Waits a moment if the gateway is in the middle of its survey.
    pub fn assess_patiently(&self, on_disk: &OnDisk) -> Health {
        let settled = wait_for(SURVEY_PATIENCE, || {
            let snapshot = self.snapshot_gateway();
            (!snapshot.is_ready || self.survey(&snapshot) != Survey::Pending).then_some(snapshot)
        });
        self.assess_snapshot(settled.unwrap_or_else(|| self.snapshot_gateway()), on_disk)
    }

    /// For callers that ask again and again, and know that the files have not changed.
    pub fn assess_gateway(&self, on_disk: &OnDisk) -> Health {
        self.assess_snapshot(self.snapshot_gateway(), on_disk)
    }

    fn assess_snapshot(&self, mut snapshot: GatewaySnapshot, on_disk: &OnDisk) -> Health {
        let stability = Stability::load(self.state);
        let proven = Baseline::stored(self.state);
        let unreadable = [stability.as_ref().err(), proven.as_ref().err()]
            .into_iter()
            .flatten()
            .next();
        let unknown = snapshot
            .unknown
            .clone()
            .or(unreadable.map(|error| explain(error).0));
        let stability = stability.unwrap_or_default();
        let proven = proven.unwrap_or_default();
        let unknown = match &on_disk.own_flaw {
            Some(Flaw::Unreadable(why)) => unknown.or(Some(why.clone())),
            Some(Flaw::Damaged(why)) => {
                snapshot.mismatch = snapshot.process.map(|_| why.clone());
                unknown
            }
            None => unknown,
        };

        let mut health = Health {
            state: if unknown.is_some() {
                GatewayState::Unknown
            } else {
                self.gateway_state(&snapshot)
            },
            gateway: snapshot.process,
            is_ready: snapshot.is_ready,
            crash_loop: self.crash_loop(&stability),
            failed_way_back: self.failed_way_back(&stability),
            survey: self.survey(&snapshot),
            mismatch: snapshot.mismatch.clone(),
            unknown,
            plugins: Default::default(),
            parts: Vec::new(),
            part_statuses: Default::default(),
            agent: components(&snapshot, on_disk, proven.as_ref()),
            turns: snapshot.observed().and_then(|it| it.turn_counts.clone()),
            harms: Vec::new(),
        };
        let evidence = Evidence {
            assessor: self,
            gateway: &snapshot,
            on_disk,
            stability: &stability,
            proven: proven.as_ref(),
        };
        for kind in KINDS {
            kind.assess(&evidence, &mut health);
        }
        let harms = self.harms(&snapshot, &health);
        health.harms.splice(..0, harms);
        health
    }

    fn gateway_state(&self, snapshot: &GatewaySnapshot) -> GatewayState {
        let Some(process) = snapshot.process else {
            return GatewayState::Stopped;
        };
        let silence = Heartbeat::of(self.state, process).map(|beat| beat.silence());
        if silence.is_some_and(|silence| silence >= snapshot.stale_after) {
            GatewayState::Stale
        } else if snapshot.mismatch.is_some() && (snapshot.is_ready || snapshot.receipt.is_some()) {
            GatewayState::Mismatch
        } else {
            GatewayState::Running
        }
    }

    fn survey(&self, snapshot: &GatewaySnapshot) -> Survey {
        let is_observed = |receipt| self.has_observer(receipt);
        if !snapshot.receipt.as_ref().is_some_and(is_observed) || snapshot.mismatch.is_some() {
            return Survey::Absent;
        }
        match snapshot
            .observed()
            .and_then(|observed| observed.survey.as_ref())
        {
            Some(survey) if survey.is_current(self.home) && survey.covers(self.generation) => {
                survey.failure.clone().map_or(Survey::Done, Survey::Failed)
            }
            _ => Survey::Pending,
        }
    }

    fn failed_way_back(&self, stability: &Stability) -> Option<Finding> {
        let (probation, reason, setback) = stability.probations.iter().find_map(|it| {
            let Some(ProbationResult::Failed { reason, .. }) = &it.result else {
                return None;
            };
            Some((it.id, reason, it.setback.as_ref()?))
        })?;
        // The record also has the probations of the gateway's other profiles.
        let own = Probation::in_force(self.state, &self.generation.id).ok()?;
        own.iter().any(|it| it.id == probation).then(|| Finding::new(
        format!("{reason}\nGoing back has failed, and is tried again: {}", setback.error),
        "remove that cause, or choose another version with `hermesctl install` or `hermesctl rollback`",
    ))
    }

    fn crash_loop(&self, stability: &Stability) -> Option<Finding> {
        let crashes = stability.crashes_of(&self.generation.id);
        if crashes.len() < CRASH_LOOP {
            return None;
        }
        let last = crashes.last()?;
        let window = self.state.settings().crash_window;
        let what = format!(
            "the gateway is in a crash loop: it has ended unasked {} times within {window}",
            crashes.len()
        );
        Some(match (&stability.hermes_fault, &stability.search) {
            (Some(crash), _) => Finding::new(
                format!(
                    "{what}\n  Hermes itself fails, with none of hermesctl's plugins in it: it {}",
                    crash.how
                ),
                "see `hermesctl logs`, and check Hermes, its config and the plugins \
                 that hermesctl does not manage",
            ),
            (None, Some(_)) => Finding::new(
                format!("{what}, and last {}", last.how),
                "wait: the supervisor is leaving plugins out to find the cause",
            ),
            (None, None) => Finding::new(
                format!("{what}, and last {}", last.how),
                "find the cause with `hermesctl logs`, then run `hermesctl restart`",
            ),
        })
    }
}
