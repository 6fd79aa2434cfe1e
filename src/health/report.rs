//! The report on one generation in its gateway.

use std::collections::{BTreeMap, BTreeSet};
use std::time::Duration;

use super::failure::{Failure, ProblemSubject};
use super::fault::{Fault, FaultSource};
use crate::model::{
    AgentPart, Calls, GatewayState, Item, ItemKind, Label, PartKind, PluginStatus, Sha256, Tier,
};
use crate::os::ProcessId;

/// One report on a generation in its gateway. It is plain data, so that decisions about it can be
/// pure.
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
    /// Set while the generation has failed its probation, and going back has failed too.
    pub failed_way_back: Option<Failure>,
    pub survey: Survey,
    pub plugins: BTreeMap<Label, PluginHealth>,
    /// Only the parts that something is known of.
    pub agent: Vec<AgentPart>,
}

impl Health {
    pub fn is_ok(&self) -> bool {
        self.is_up()
            && self.survey != Survey::Pending
            && self.crash_loop.is_none()
            && self.failed_way_back.is_none()
            && self.problems().is_empty()
    }

    /// Whether a gateway is serving this generation.
    pub fn is_up(&self) -> bool {
        self.state == GatewayState::Running && self.is_ready
    }

    /// Each plugin that is not healthy, and each part of the agent that no longer works.
    pub fn problems(&self) -> Vec<Problem> {
        let plugins = self
            .plugins
            .iter()
            .filter_map(|(label, plugin)| Problem::of_plugin(label, plugin));
        plugins
            .chain(
                self.agent
                    .iter()
                    .filter(|part| part.lost)
                    .map(Problem::of_part),
            )
            .collect()
    }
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

/// The report on one plugin.
#[derive(Clone)]
pub struct PluginHealth {
    pub status: PluginStatus,
    pub fault: Option<Fault>,
    pub warnings: Vec<Warning>,
    /// The hash of its own wheel.
    pub wheel: Option<Sha256>,
    pub is_incompatible: bool,
}

impl PluginHealth {
    /// Whether there is evidence of failure, so that waiting is no use.
    pub fn has_failed(&self) -> bool {
        self.fault.as_ref().is_some_and(|fault| fault.is_final)
    }

    /// Whether the supervisor keeps it out of the gateway.
    pub fn is_left_out(&self) -> bool {
        self.fault
            .as_ref()
            .is_some_and(|fault| fault.source == FaultSource::LeftOut)
    }

    /// Whether the user has disabled or removed it with Hermes's own commands.
    pub fn is_turned_off(&self) -> bool {
        self.fault
            .as_ref()
            .is_some_and(|fault| fault.source == FaultSource::TurnedOff)
    }

    /// Whether a hook or a tool of its has returned, or the agent uses it as a platform or a provider.
    pub(super) fn works_in_part(&self) -> bool {
        let mut items = self.status.provides.iter().flat_map(|provides| &provides.0);
        // The use of these is not counted, so they are taken to work.
        let is_in_use = |item: &Item| {
            matches!(
                item.kind,
                ItemKind::Platform | ItemKind::Provider | ItemKind::Command
            )
        };
        self.status.calls.iter().any(Calls::has_worked) || items.any(is_in_use)
    }

    /// Its hooks and tools that have raised at each of several calls.
    pub fn always_raising(&self) -> BTreeSet<Item> {
        let raising = self.status.calls.iter().filter(|it| it.has_always_raised());
        raising.map(|it| it.item.clone()).collect()
    }

    /// Whether Hermes's catalog has recalled it.
    pub fn is_recalled(&self) -> bool {
        self.fault.as_ref().is_some_and(|it| it.is_recall)
    }

    /// Makes it unhealthy, at the tier below the fault's.
    pub(super) fn fail(&mut self, fault: Fault) {
        self.status.tier = self.status.tier.min(fault.tier.below());
        self.status.healthy = false;
        self.status.unknown = fault.source == FaultSource::Unknown;
        self.status.error = Some(fault.error.clone());
        self.status.hint = fault.hint.clone();
        self.status.detail = None;
        self.fault = Some(fault);
    }

    pub(super) fn warn(&mut self, message: impl Into<String>, fix: impl Into<String>) {
        let warning = Warning {
            message: message.into(),
            fix: fix.into(),
        };
        self.status.warnings.push(warning.message.clone());
        self.warnings.push(warning);
    }
}

/// Something that is amiss without making a plugin unhealthy.
#[derive(Clone)]
pub struct Warning {
    pub message: String,
    pub fix: String,
}

/// How long a part of the agent that depends on a server may take to connect.
const CONNECTING_GRACE: Duration = Duration::from_secs(30);

/// A failure of a plugin or of a part of the agent, which counts once it has lasted for its grace.
#[derive(Clone, Debug, PartialEq)]
pub struct Problem {
    pub subject: ProblemSubject,
    pub source: FaultSource,
    /// Zero where there is evidence.
    pub grace: Duration,
    pub failure: Failure,
}

impl Problem {
    /// `None` if the plugin is healthy.
    pub fn of_plugin(label: &Label, plugin: &PluginHealth) -> Option<Self> {
        let fault = plugin.fault.as_ref()?;
        let what = match (fault.source, plugin.status.tier) {
            (FaultSource::Unknown, _) => "cannot be proven",
            (FaultSource::LeftOut, _) => "is left out of the gateway",
            (FaultSource::TurnedOff, _) => "is not enabled",
            (FaultSource::Calls, _) => "is loaded, but does not work",
            (FaultSource::Loss, _) => "has lost something that worked",
            (_, None) if plugin.is_incompatible => "is set aside",
            (_, None) => "is not installed properly",
            (_, Some(Tier::Installed)) => "is not enabled",
            (_, Some(Tier::Enabled)) => "failed to load in the gateway",
            (_, Some(Tier::Loaded | Tier::Live)) => "is loaded, but not live",
        };
        let subject = ProblemSubject::Plugin(label.to_owned());
        let failure = Failure {
            message: format!(
                "{label} {} {what}\n  {}",
                plugin.status.version, fault.error
            ),
            hint: fault.hint.clone(),
            is_transient: fault.is_transient(),
            subject: Some(subject.clone()),
            symptom: fault.error.clone(),
            ..Failure::default()
        };
        let grace = if fault.is_final {
            Duration::ZERO
        } else {
            fault.grace
        };
        Some(Self {
            subject,
            source: fault.source,
            grace,
            failure,
        })
    }

    pub fn of_part(part: &AgentPart) -> Self {
        let subject = ProblemSubject::Agent(part.id.clone());
        let failure = Failure {
            is_transient: part.is_transient,
            subject: Some(subject.clone()),
            symptom: part.detail.clone().unwrap_or_default(),
            ..Failure::new(part.complaint().unwrap_or_default(), part.fix())
        };
        let may_connect =
            part.is_transient && matches!(part.id.kind, PartKind::Platform | PartKind::Mcp);
        let grace = if may_connect {
            CONNECTING_GRACE
        } else {
            Duration::ZERO
        };
        Self {
            subject,
            source: FaultSource::Tier,
            grace,
            failure,
        }
    }

    /// What tells it from other problems while its wording varies.
    pub fn key(&self) -> (ProblemSubject, FaultSource) {
        (self.subject.clone(), self.source)
    }
}
