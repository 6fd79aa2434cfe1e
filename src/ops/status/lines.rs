//! The sentences about the gateway, the plugins and the agent that `status` and `doctor` share.

use super::Summary;
use crate::health::{Health, PluginHealth, Survey, running_turns};
use crate::model::{Component, ComponentKind, GatewayState, Provides, TurnCounts};
use crate::os::ProcessId;
use crate::service::Ownership;
use crate::state::Idle;

pub const UNSUPERVISED: &str = "not running, so nothing is checked, restarted or applied by itself";

const START: &str = "run `hermesctl start`";
const WAIT: &str = "wait a moment; if it stays so, see `hermesctl logs`";

/// How the gateway is.
pub struct GatewayLine {
    /// It follows the word "Gateway".
    pub state: String,
    /// What to do. `None` if all is well.
    pub remedy: Option<&'static str>,
}

impl GatewayLine {
    pub fn of(summary: &Summary) -> Self {
        if let Some(why) = &summary.health.unknown {
            return Self::amiss(
                format!("in an unknown state: {why}"),
                "make that file readable, or delete it",
            );
        }
        match summary.health.gateway {
            Some(gateway) => Self::of_running(summary, gateway),
            None => Self::of_stopped(summary),
        }
    }

    fn amiss(state: impl Into<String>, remedy: &'static str) -> Self {
        Self {
            state: state.into(),
            remedy: Some(remedy),
        }
    }

    fn of_stopped(summary: &Summary) -> Self {
        if summary.profile.is_parked() {
            return Self::amiss(
                "stopped for this profile, which is parked",
                "run `hermes gateway start` in this profile",
            );
        }
        let Some(supervisor) = &summary.supervisor else {
            if summary.generation.is_empty() {
                return Self::amiss(
                    "stopped",
                    "`hermesctl init` takes in the agent that you have; `hermesctl install PLUGIN` adds a plugin and starts it",
                );
            }
            return Self::amiss("stopped", START);
        };
        let ending = supervisor
            .last_ending
            .as_ref()
            .map(|ending| format!(": it {}", ending.how))
            .unwrap_or_default();
        match supervisor.idle {
            None => Self::amiss("being started", WAIT),
            Some(Idle::Waiting) => Self::amiss(
                format!("stopped{ending}"),
                "wait for its next start, or run `hermesctl start`",
            ),
            Some(Idle::Resting) => Self::amiss(format!("stopped on purpose{ending}"), START),
            Some(Idle::GivenUp) => Self::amiss(
                format!("cannot start, and is no longer being tried{ending}"),
                "find the cause with `hermesctl logs`, then run `hermesctl start`",
            ),
        }
    }

    fn of_running(summary: &Summary, gateway: ProcessId) -> Self {
        let health = summary.health;
        let owner = match (&summary.owner, &summary.supervisor) {
            (Some(Ownership::Service(service)), _) => format!("run by {service}"),
            (Some(Ownership::Ours), Some(record)) => {
                format!("supervised by hermesctl (pid {})", record.process.pid)
            }
            (Some(Ownership::Ours), None) => "without its supervisor".into(),
            (Some(Ownership::Client), _) => "started by a client of Hermes".into(),
            _ => "started by hand".into(),
        };
        let whose = summary
            .profile
            .server
            .as_ref()
            .map(|server| format!(" in the profile {}", server.home.profile))
            .unwrap_or_default();
        let which = format!("(pid {}){whose}, {owner}", gateway.pid);
        let awaited_turns = summary.supervisor.as_ref().map_or(0, |it| it.awaited_turns);
        match (health.state, &health.mismatch) {
            _ if awaited_turns > 0 => Self::amiss(
                format!(
                    "running {which}, and restarts after {}",
                    running_turns(awaited_turns)
                ),
                "wait, or run `hermesctl restart --now`",
            ),
            (GatewayState::Stale, _) => Self::amiss(
                format!("frozen {which}: its heartbeat has stopped"),
                "run `hermesctl restart`",
            ),
            (GatewayState::Mismatch, Some(why)) => Self::amiss(
                format!("running {which}, but {why}"),
                "run `hermesctl apply`",
            ),
            _ if !health.is_ready => {
                Self::amiss(format!("running {which}, but not ready yet"), WAIT)
            }
            _ if health.survey == Survey::Pending => Self::amiss(
                format!("running {which}, but has not reported on its plugins yet"),
                WAIT,
            ),
            _ => Self {
                state: format!("running {which}"),
                remedy: None,
            },
        }
    }
}

pub fn provides_line(plugin: &PluginHealth) -> String {
    match plugin.status.provides.as_ref().map(Provides::lines) {
        None => "provides: not known, since the gateway has not said".into(),
        Some(lines) if lines.is_empty() => "provides nothing that Hermes lists".into(),
        Some(lines) => format!("provides {}", lines.join("; ")),
    }
}

/// Only a turn shows that the model works.
pub fn working_line(part: &Component, health: &Health) -> String {
    let is_answered = health
        .turns
        .as_ref()
        .is_some_and(TurnCounts::was_last_answered);
    let is_proven = match part.id.kind {
        ComponentKind::Model => is_answered,
        ComponentKind::Tool => false,
        _ => true,
    };
    let state = if is_proven { "works" } else { "is set up" };
    match &part.detail {
        Some(detail) => format!("{} {state}: {detail}", part.id),
        None => format!("{} {state}", part.id),
    }
}

/// It follows the word "Turns". `None` where no observer could have counted them.
pub fn turns_line(health: &Health) -> Option<String> {
    let Some(turns) = &health.turns else {
        let why = "not known, since the gateway does not count them; if `hermesctl apply` does not mend that, upgrade hermesctl";
        return (health.survey == Survey::Done).then(|| why.into());
    };
    let answered = turns.answered;
    let failed = turns.failed();
    let mut line = match answered + failed {
        0 => "none has ended since the gateway started".to_owned(),
        _ => format!("{answered} answered and {failed} failed since the gateway started"),
    };
    if turns.running > 0 {
        line += &format!(", and {} running now", turns.running);
    }
    // Enough failures in a row are a finding of their own.
    if turns.lasting_failure().is_none()
        && let Some(complaint) = turns.complaint()
    {
        line += &format!("; {complaint}");
    }
    Some(line)
}
