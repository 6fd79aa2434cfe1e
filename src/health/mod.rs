//! What "healthy" means: how far each plugin is proven, what it gives the agent, whether the agent works, and whether
//! all that is worse than it was.

mod agent;
mod assess;
mod baseline;
mod checks;
mod compare;
mod failure;
mod fault;
mod heartbeat;
mod hermes_files;
mod invoke;
mod observed;
mod on_disk;
mod probation;
mod question;
mod receipt;
#[cfg(test)]
pub mod samples;
mod usage;
mod watch;

use std::collections::BTreeMap;

pub use self::assess::Assessor;
pub use self::baseline::Baseline;
pub use self::compare::{ChangeScope, Difference, differences, regressions, unproven};
pub use self::failure::{Failure, Problem, ProblemSubject};
pub use self::fault::{Fault, FaultSource};
pub use self::heartbeat::{Heartbeat, stop_signal_was_planned};
pub use self::invoke::{gateway_env, invoke};
pub use self::on_disk::{OnDisk, missing_program, program_hash};
pub use self::probation::Probation;
pub use self::receipt::{Author, EntryState, Receipt};
pub use self::watch::{first_change, watched};
use crate::model::{AgentPart, GatewayState, PluginStatus, Sha256};
use crate::os::ProcessId;

/// One report on a generation in its gateway. It is plain data, so that decisions about it can be pure.
#[derive(Clone)]
pub struct Health {
    pub state: GatewayState,
    pub gateway: Option<ProcessId>,
    pub is_ready: bool,
    /// Why the gateway cannot show that it runs this generation on today's host.
    pub mismatch: Option<String>,
    /// What could not be read, where that leaves the gateway's state unknown.
    pub unknown: Option<String>,
    pub crash_loop: Option<Failure>,
    pub survey: Survey,
    pub plugins: BTreeMap<String, PluginHealth>,
    /// Only the parts that something is known of.
    pub agent: Vec<AgentPart>,
}

/// Whether the gateway has said what the plugins provide and how the agent is.
#[derive(Clone, Debug, PartialEq)]
pub enum Survey {
    Done,
    /// It will, in a moment.
    Pending,
    /// It cannot: there is no gateway, or it has no observer of ours.
    Absent,
    /// The observer failed, for this reason.
    Failed(String),
}

#[derive(Clone)]
pub struct PluginHealth {
    pub status: PluginStatus,
    pub fault: Option<Fault>,
    pub warnings: Vec<Warning>,
    /// The hash of its own wheel.
    pub wheel: Option<Sha256>,
    pub is_incompatible: bool,
}

/// Something that is amiss without making a plugin unhealthy.
#[derive(Clone)]
pub struct Warning {
    pub message: String,
    pub fix: String,
}

impl Health {
    pub fn is_ok(&self) -> bool {
        self.is_up() && self.survey != Survey::Pending && self.crash_loop.is_none() && self.problems().is_empty()
    }

    /// Whether a gateway is serving this generation.
    pub fn is_up(&self) -> bool {
        self.state == GatewayState::Running && self.is_ready
    }

    /// Each plugin that is not healthy, and each part of the agent that no longer works.
    pub fn problems(&self) -> Vec<Problem> {
        let plugins = self.plugins.iter().filter_map(|(label, plugin)| Problem::of_plugin(label, plugin));
        plugins.chain(self.agent.iter().filter(|part| part.lost).map(Problem::of_part)).collect()
    }
}

impl PluginHealth {
    /// Whether there is evidence of failure, so that waiting is no use.
    pub fn has_failed(&self) -> bool {
        self.fault.as_ref().is_some_and(|fault| fault.is_final)
    }

    /// Whether the supervisor keeps it out of the gateway.
    pub fn is_left_out(&self) -> bool {
        self.fault.as_ref().is_some_and(|fault| fault.source == FaultSource::LeftOut)
    }

    /// Makes it unhealthy, at the tier below the fault's.
    fn fail(&mut self, fault: Fault) {
        self.status.tier = self.status.tier.min(fault.tier.below());
        self.status.healthy = false;
        self.status.unknown = fault.source == FaultSource::Unknown;
        self.status.error = Some(fault.error.clone());
        self.status.hint = fault.hint.clone();
        self.status.detail = None;
        self.fault = Some(fault);
    }

    fn warn(&mut self, message: impl Into<String>, fix: impl Into<String>) {
        let warning = Warning { message: message.into(), fix: fix.into() };
        self.status.warnings.push(warning.message.clone());
        self.warnings.push(warning);
    }
}
