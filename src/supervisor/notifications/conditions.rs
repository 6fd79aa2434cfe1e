//! Decides what is wrong in an observation, and what is known to be right. It does no I/O.
//!
//! One cause makes one condition: while the gateway is down, or its config does not parse, nothing
//! is said of each plugin.

use std::collections::BTreeMap;

use serde::{Deserialize, Serialize};

use super::message::EventKind;
use crate::health::{Health, PluginHealth, Survey};
use crate::model::{GatewayState, Label, PartId, PartKind};

use crate::supervisor::observation::Observation;

/// Something that can be wrong for a while. It has at most one incident at a time.
#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
#[serde(rename_all = "kebab-case")]
pub enum Condition {
    CrashLoop,
    Quarantine(Label),
    Recall(Label),
    PluginFails(Label),
    PartFails(PartId),
    GatewayFails,
    /// A change has failed its probation, and going back has failed too.
    WayBackFails,
    /// The checks themselves cannot be run.
    Unchecked,
}

impl Condition {
    pub fn event(&self) -> EventKind {
        match self {
            Self::CrashLoop => EventKind::CrashLoop,
            Self::Quarantine(_) => EventKind::Quarantine,
            Self::Recall(_) => EventKind::Recall,
            Self::WayBackFails => EventKind::RollbackFailed,
            _ => EventKind::FailingCheck,
        }
    }

    pub fn subject(&self) -> String {
        match self {
            Self::CrashLoop | Self::GatewayFails => "the gateway".into(),
            Self::Quarantine(label) | Self::Recall(label) | Self::PluginFails(label) => {
                label.to_string()
            }
            Self::PartFails(part) => part.to_string(),
            Self::Unchecked | Self::WayBackFails => "the plugins".into(),
        }
    }

    /// What shows that it is over. `None` while that is not known.
    pub fn recovery(&self, observation: &Observation) -> Option<String> {
        let health = observation.health;
        match self {
            Self::Unchecked => Some("the checks run again".into()),
            Self::WayBackFails => (health.failed_way_back.is_none() && is_serving(health))
                .then(|| "the change that failed is gone".into()),
            Self::CrashLoop | Self::GatewayFails => {
                is_serving(health).then(|| "the gateway is running".into())
            }
            Self::Quarantine(label) if observation.stability.quarantine.contains_key(label) => None,
            Self::Quarantine(label) | Self::Recall(label) | Self::PluginFails(label) => {
                plugin_recovery(label, health)
            }
            Self::PartFails(_) if !is_serving(health) => None,
            Self::PartFails(id) => match health.agent.iter().find(|part| part.id == *id) {
                Some(part) => part.works().then(|| format!("{id} works")),
                None if is_surveyed(health, id.kind) => Some(format!("{id} is no longer in use")),
                None => None,
            },
        }
    }
}

/// Each condition that holds, with its detail.
pub fn conditions(observation: &Observation) -> BTreeMap<Condition, String> {
    let Observation {
        health, stability, ..
    } = observation;
    let mut found = BTreeMap::new();
    // Crashes that have failed a probation are told with its rollback.
    if stability.is_going_back() {
        return found;
    }
    if let Some(failure) = &health.failed_way_back {
        found.insert(Condition::WayBackFails, failure.message.clone());
    }
    if let Some(failure) = &health.crash_loop {
        found.insert(Condition::CrashLoop, failure.message.clone());
    } else if let Some(why) = gateway_trouble(observation) {
        found.insert(Condition::GatewayFails, why);
    }
    let is_config_broken = health
        .agent
        .iter()
        .any(|part| part.id.kind == PartKind::Config && !part.works());
    let can_judge = is_serving(health) && !is_config_broken;
    for (label, plugin) in &health.plugins {
        let error = plugin.status.error.clone().unwrap_or_default();
        if let Some(quarantine) = stability.quarantine.get(label) {
            let why = format!("with it the gateway kept crashing: it {}", quarantine.how);
            found.insert(Condition::Quarantine(label.clone()), why);
        } else if plugin.is_recalled() {
            found.insert(Condition::Recall(label.clone()), error);
        } else if can_judge && is_failing(plugin) {
            found.insert(Condition::PluginFails(label.clone()), error);
        }
    }
    for part in &health.agent {
        let counts = part.id.kind == PartKind::Config || (can_judge && part.lost);
        if counts && let Some(complaint) = part.complaint() {
            found.insert(Condition::PartFails(part.id.clone()), complaint);
        }
    }
    found
}

/// `None` unless the plugin is healthy, or gone.
pub fn plugin_recovery(label: &Label, health: &Health) -> Option<String> {
    match health.plugins.get(label) {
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
fn is_surveyed(health: &Health, kind: PartKind) -> bool {
    health.survey == Survey::Done && health.agent.iter().all(|it| it.id != PartId::only(kind))
}

/// A plugin that is left out during the search for a crash's cause has done nothing wrong yet.
fn is_failing(plugin: &PluginHealth) -> bool {
    plugin.fault.is_some() && !plugin.is_left_out()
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
