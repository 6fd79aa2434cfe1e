//! Finds what harms the agent and points at no part. That is told, and takes nothing back.

use super::assessor::Assessor;
use super::finding::{Finding, Subject, Symptom, Vital};
use super::heartbeat::Heartbeat;
use super::observed::{ObserverReport, VitalsReport, at_place};
use super::report::Health;
use super::snapshot::GatewaySnapshot;
use super::vitals::Vitals;
use crate::hermes::{Updater, has_unfinished_update};
use crate::model::{Period, TurnCounts, printable_line};
use crate::os::{files, resources};

impl Assessor<'_> {
    /// `health` has the findings about the parts already.
    pub fn harms(&self, gateway: &GatewaySnapshot, health: &Health) -> Vec<Finding> {
        let mut harms = Vec::from_iter(self.unfinished_update());
        let Some(process) = gateway.process else {
            return harms;
        };
        let observed = gateway.observed();
        let no_past = VitalsReport::default();
        let vitals = Vitals {
            descriptors: resources::descriptors(process),
            memory: resources::memory(process),
            past: observed.map_or(&no_past, |it| &it.vitals),
            stale_after: gateway.stale_after,
        };
        harms.extend(health.turns.as_ref().and_then(failing_turns));
        if !health.plugins.values().any(|it| it.shows(Symptom::Hangs)) {
            harms.extend(observed.and_then(|it| hung_turn(it, &vitals)));
        }
        harms.extend(vitals.findings());
        let has_descriptors = !vitals.descriptors.is_some_and(|it| it.is_near_limit());
        if has_descriptors && health.is_up() && observed.is_some_and(|it| it.is_started) {
            harms.extend(self.lost_heartbeat());
        }
        harms
    }

    /// The runtime deletes a beat that it cannot renew, so that it is not taken for frozen.
    fn lost_heartbeat(&self) -> Option<Finding> {
        if !Heartbeat::is_missing(self.state) {
            return None;
        }
        let folder = self.state.run("");
        let (why, hint) = if files::can_fill(&folder) && !files::has_room(&folder) {
            (
                ": the disk is full",
                "free some space, since chats cannot be saved either",
            )
        } else {
            (
                "",
                "see that the home's disk has room, and that the gateway may write there",
            )
        };
        let what = format!("the gateway can no longer write its heartbeat{why}");
        Some(Finding::harm(Subject::Vital(Vital::Heartbeat), what, hint))
    }

    fn unfinished_update(&self) -> Option<Finding> {
        let has_stopped =
            has_unfinished_update(self.home, self.host) && Updater::find(self.home).is_none();
        has_stopped.then(|| {
            Finding::harm(
                Subject::Hermes,
                "an update of Hermes has stopped half-way",
                "run `hermes update` again",
            )
        })
    }
}

fn failing_turns(counts: &TurnCounts) -> Option<Finding> {
    let fix = counts.lasting_failure()?.class.fix();
    let hint =
        format!("{fix}; an answered turn ends this, as that of `hermesctl doctor --ask` does");
    Some(Finding::harm(Subject::Turns, counts.complaint()?, hint))
}

fn hung_turn(observed: &ObserverReport, vitals: &Vitals) -> Option<Finding> {
    let turn = observed
        .hung_turns(vitals.stale_after)
        .max_by_key(|it| it.seconds)?;
    let what = format!(
        "{} hangs: it has held up a turn for {}{}",
        printable_line(&turn.name),
        Period::seconds(turn.seconds),
        at_place(turn.place.as_ref())
    );
    let hint = "`hermesctl restart` frees the turn; if this comes back, disable the plugin that has that file";
    Some(Finding::harm(Subject::OtherHooks, what, hint))
}
