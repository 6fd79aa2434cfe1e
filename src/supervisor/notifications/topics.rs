//! Decides what in an observation is worth a notification, and what shows that it is over. It does
//! no I/O.
//!
//! One cause makes one topic: while the gateway is down, or its config does not parse, nothing is
//! said of each plugin.

use std::collections::BTreeMap;

use super::message::EventKind;
use crate::health::{Finding, Health, PluginHealth, Subject, Survey, Symptom};
use crate::model::{ComponentId, ComponentKind, GatewayState, Label, Period};
use crate::spec::Remedy;
use crate::state::FROZE;
use crate::supervisor::observation::Observation;

/// A notification's event and subject. A topic has at most one incident at a time.
pub type Topic = (EventKind, Subject);

/// The checks themselves cannot be run.
pub const UNCHECKED: Topic = (EventKind::FailingCheck, Subject::Plugins);

/// What shows that the topic is over. `None` while that is not known.
pub fn recovery((event, subject): &Topic, observation: &Observation) -> Option<String> {
    let health = observation.health;
    let is_serving = is_serving(health);
    match subject {
        Subject::Plugins if *event == EventKind::FailingCheck => {
            Some("the checks run again".into())
        }
        Subject::Plugins => (is_serving && health.failed_way_back.is_none())
            .then(|| "the change that failed is gone".into()),
        Subject::Gateway => is_serving.then(|| "the gateway is running".into()),
        Subject::Part(part) => match part.label() {
            Some(label)
                if *event == EventKind::Quarantine
                    && observation.stability.quarantine.contains_key(label) =>
            {
                None
            }
            Some(label) => plugin_recovery(label, health),
            None => is_serving.then(|| format!("{part} is healthy")),
        },
        _ if !is_serving || health.harm_to(subject).is_some() => None,
        Subject::Turns => {
            let is_answered = health.turns.as_ref()?.was_last_answered();
            is_answered.then(|| "the last turn was answered".into())
        }
        Subject::OtherHooks => Some("no turn is held up".into()),
        Subject::Vital(_) => Some(format!("nothing is wrong with {subject}")),
        Subject::File => Some("all that it declares is in place, or held".into()),
        Subject::Hermes => Some("the update has finished".into()),
        Subject::Agent(id) => match health.agent.iter().find(|it| it.id == *id) {
            Some(component) => component.works().then(|| format!("{id} works")),
            None if is_surveyed(health, id.kind) => Some(format!("{id} is no longer in use")),
            None => None,
        },
    }
}

/// Each topic that holds, with its detail.
pub fn topics(observation: &Observation) -> BTreeMap<Topic, String> {
    let Observation {
        health, stability, ..
    } = observation;
    let mut found = BTreeMap::new();
    // Crashes that have failed a probation are told with its rollback.
    if stability.is_going_back() {
        return found;
    }
    if let Some(failure) = &health.failed_way_back {
        found.insert(
            (EventKind::RollbackFailed, Subject::Plugins),
            failure.message.clone(),
        );
    }
    if let Some(failure) = &health.crash_loop {
        found.insert(
            (EventKind::CrashLoop, Subject::Gateway),
            failure.message.clone(),
        );
    } else if has_just_frozen(observation) {
        found.insert(
            (EventKind::Hang, Subject::Gateway),
            "its event loop stopped, so it is replaced".into(),
        );
    } else if let Some(why) = gateway_trouble(observation) {
        found.insert((EventKind::FailingCheck, Subject::Gateway), why);
    }
    let is_config_broken = health.config().is_some_and(|it| !it.works());
    let can_judge = is_serving(health) && !is_config_broken;
    for (label, plugin) in &health.plugins {
        let error = plugin.status.error.clone().unwrap_or_default();
        if let Some(quarantine) = stability.quarantine.get(label) {
            let why = format!("with it the gateway kept crashing: it {}", quarantine.how);
            found.insert((EventKind::Quarantine, Subject::plugin(label)), why);
        } else if plugin.shows(Symptom::Recalled) {
            found.insert((EventKind::Recall, Subject::plugin(label)), error);
        } else if can_judge && is_failing(plugin) {
            let event = if plugin.shows(Symptom::Hangs) {
                EventKind::Hang
            } else {
                EventKind::FailingCheck
            };
            found.insert((event, Subject::plugin(label)), error);
        }
    }
    for finding in &health.parts {
        found.insert(
            (EventKind::FailingCheck, finding.subject.clone()),
            finding.message.clone(),
        );
    }
    for harm in &health.harms {
        found.insert(
            (event_of(harm), harm.subject.clone()),
            format!("{}\nWhat to do: {}", harm.message, harm.fix()),
        );
    }
    for component in &health.agent {
        let counts = component.id.kind == ComponentKind::Config || (can_judge && component.lost);
        if counts && let Some(complaint) = component.complaint() {
            found.insert(
                (
                    EventKind::FailingCheck,
                    Subject::Agent(component.id.clone()),
                ),
                complaint,
            );
        }
    }
    found
}

/// What has an event of its own is told at once.
fn event_of(harm: &Finding) -> EventKind {
    match harm.subject {
        Subject::Turns => EventKind::FailingTurns,
        Subject::OtherHooks => EventKind::Hang,
        _ if harm.remedy == Remedy::Restart => EventKind::Exhaustion,
        _ => EventKind::FailingCheck,
    }
}

/// `None` unless the plugin is healthy, or is no longer wanted.
pub fn plugin_recovery(label: &Label, health: &Health) -> Option<String> {
    match health.plugins.get(label) {
        None if health.harm_to(&Subject::File).is_some() => None,
        None => Some(format!("{label} is not installed")),
        Some(plugin) if plugin.status.healthy && is_serving(health) => {
            Some(format!("{label} {} is healthy", plugin.status.version))
        }
        Some(_) => None,
    }
}

pub fn is_serving(health: &Health) -> bool {
    health.is_up() && health.crash_loop.is_none() && health.survey != Survey::Pending
}

/// Whether the gateway has listed all parts of this kind.
fn is_surveyed(health: &Health, kind: ComponentKind) -> bool {
    health.survey == Survey::Done
        && health
            .agent
            .iter()
            .all(|it| it.id != ComponentId::only(kind))
}

/// A plugin that is left out during the search for a crash's cause has done nothing wrong yet.
fn is_failing(plugin: &PluginHealth) -> bool {
    plugin.finding.is_some() && !plugin.is_left_out()
}

/// A restart cures a freeze within seconds, so the checks may never see one.
fn has_just_frozen(observation: &Observation) -> bool {
    let stability = observation.stability;
    let last = stability.crashes_of(&observation.generation.id).last();
    last.is_some_and(|it| it.how == FROZE && stability.clock < it.at + Period::half_minute().0)
}

fn gateway_trouble(observation: &Observation) -> Option<String> {
    let health = observation.health;
    match health.state {
        GatewayState::Running => None,
        GatewayState::Stopped => observation.outage.map(str::to_owned),
        GatewayState::Stale => Some("it is frozen: its heartbeat has stopped".into()),
        GatewayState::Mismatch if observation.is_staged => None,
        GatewayState::Mismatch => health.mismatch.clone(),
        GatewayState::Unknown => health.unknown.clone(),
    }
}
