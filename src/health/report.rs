//! The report on one generation in its gateway.

use std::collections::{BTreeMap, BTreeSet};

use super::finding::{Finding, Subject, Symptom};
use crate::model::{
    Calls, Component, ComponentKind, ComponentState, FailureClass, GatewayState, Item, ItemKind,
    Label, PartKey, PartState, PartStatus, PluginStatus, Sha256, Tier, TurnCounts,
};
use crate::os::ProcessId;
use crate::spec::Remedy;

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
    pub crash_loop: Option<Finding>,
    /// Set while the generation has failed its probation, and going back has failed too.
    pub failed_way_back: Option<Finding>,
    pub survey: Survey,
    pub plugins: BTreeMap<Label, PluginHealth>,
    /// What is wrong with the parts of every other kind.
    pub parts: Vec<Finding>,
    /// Those of them of which more is known than that they are installed.
    pub part_statuses: BTreeMap<PartKey, PartStatus>,
    /// Only the parts that something is known of.
    pub agent: Vec<Component>,
    /// `None` where they are not known.
    pub turns: Option<TurnCounts>,
    /// What harms the agent, and is no change's fault. It fails no proof.
    pub harms: Vec<Finding>,
}

impl Health {
    pub fn is_ok(&self) -> bool {
        self.is_proven() && self.harms.is_empty()
    }

    /// Whether the gateway runs the generation, and each part works in it.
    pub fn is_proven(&self) -> bool {
        self.is_up()
            && self.survey != Survey::Pending
            && self.crash_loop.is_none()
            && self.failed_way_back.is_none()
            && self.findings().is_empty()
    }

    /// Hermes's config, if anything is known of it.
    pub fn config(&self) -> Option<&Component> {
        self.agent
            .iter()
            .find(|it| it.id.kind == ComponentKind::Config)
    }

    /// For a harm that is about one part.
    pub fn add_harm(&mut self, harm: Finding) {
        if let Subject::Part(part) = &harm.subject {
            let status = PartStatus {
                state: PartState::Failing,
                detail: Some(harm.message.clone()),
            };
            self.part_statuses.insert(part.clone(), status);
        }
        self.harms.push(harm);
    }

    pub fn harm_to(&self, subject: &Subject) -> Option<&Finding> {
        self.harms.iter().find(|it| it.subject == *subject)
    }

    /// The components as they are shown. A model that is set up well does not work if its provider
    /// keeps refusing, though that is no change's fault.
    pub fn shown_agent(&self) -> Vec<Component> {
        let mut components = self.agent.clone();
        let failure = self.turns.as_ref().and_then(TurnCounts::lasting_failure);
        if let Some(failure) = failure
            && failure.class != FailureClass::Hook
            && let Some(model) = components
                .iter_mut()
                .find(|it| it.id.kind == ComponentKind::Model)
        {
            model.state = ComponentState::Failing;
            model.detail = Some(failure.to_string());
        }
        components
    }

    /// The components that do not work, and that no finding is about.
    pub fn components_to_warn_of(&self) -> impl Iterator<Item = &Component> {
        let is_declared = |it: &Component| {
            let subject = Subject::Agent(it.id.clone());
            self.parts.iter().any(|finding| finding.subject == subject)
        };
        self.agent
            .iter()
            .filter(move |it| !it.works() && !it.lost && !is_declared(it))
    }

    pub fn is_healthy(&self, label: &Label) -> bool {
        self.plugins.get(label).is_some_and(|it| it.status.healthy)
    }

    /// Whether a gateway is serving this generation.
    pub fn is_up(&self) -> bool {
        self.state == GatewayState::Running && self.is_ready
    }

    /// Each part that is not healthy, and each component of the agent that no longer works.
    pub fn findings(&self) -> Vec<Finding> {
        let plugins = self
            .plugins
            .values()
            .filter_map(|plugin| plugin.finding.clone());
        let lost = self.agent.iter().filter(|component| component.lost);
        plugins
            .chain(self.parts.iter().cloned())
            .chain(lost.map(Finding::from))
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
    pub label: Label,
    pub status: PluginStatus,
    pub finding: Option<Finding>,
    /// What is amiss without making it unhealthy.
    pub warnings: Vec<Finding>,
    /// The hash of its own wheel.
    pub wheel: Option<Sha256>,
    pub is_incompatible: bool,
    /// The hook or tool that its finding says hangs.
    pub hanging: Option<Item>,
}

impl PluginHealth {
    /// Whether there is evidence of failure, so that waiting is no use.
    pub fn has_failed(&self) -> bool {
        self.finding
            .as_ref()
            .is_some_and(|finding| finding.is_certain)
    }

    /// Whether the supervisor keeps it out of the gateway.
    pub fn is_left_out(&self) -> bool {
        self.shows(Symptom::LeftOut)
    }

    /// Whether the user has disabled or removed it with Hermes's own commands.
    pub fn is_turned_off(&self) -> bool {
        self.shows(Symptom::TurnedOff)
    }

    pub fn shows(&self, symptom: Symptom) -> bool {
        self.finding
            .as_ref()
            .is_some_and(|it| it.symptom == symptom)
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

    /// Its hooks and tools that have failed at each of several calls.
    pub fn always_raising(&self) -> BTreeSet<Item> {
        let raising = self.status.calls.iter().filter(|it| it.has_always_failed());
        raising.map(|it| it.item.clone()).collect()
    }

    /// Makes it unhealthy, at the tier below the finding's.
    pub fn fail(&mut self, finding: Finding) {
        self.status.tier = self.status.tier.min(finding.tier.below());
        self.status.healthy = false;
        self.status.unknown = finding.symptom == Symptom::Unknown;
        self.status.error = Some(finding.evidence.clone());
        self.status.hint = finding.hint.clone();
        self.status.detail = None;
        let is_waiting = !finding.is_certain && finding.remedy == Remedy::Wait;
        self.finding = Some(Finding {
            message: format!(
                "{} {} {}\n  {}",
                self.label,
                self.status.version,
                self.describe(finding.symptom),
                finding.evidence
            ),
            subject: Subject::plugin(&self.label),
            is_transient: finding.tier == Tier::Live && is_waiting,
            ..finding
        });
    }

    fn describe(&self, symptom: Symptom) -> &'static str {
        match (symptom, self.status.tier) {
            (Symptom::Unknown, _) => "cannot be proven",
            (Symptom::LeftOut, _) => "is left out of the gateway",
            (Symptom::TurnedOff, _) => "is not enabled",
            (Symptom::Slow, _) => "is loaded, but slow",
            (Symptom::Calls | Symptom::Hangs | Symptom::Schema, _) => {
                "is loaded, but does not work"
            }
            (Symptom::Loss, _) => "has lost something that worked",
            (_, None) if self.is_incompatible => "is set aside",
            (_, None) => "is not installed properly",
            (_, Some(Tier::Installed)) => "is not enabled",
            (_, Some(Tier::Enabled)) => "failed to load in the gateway",
            (_, Some(Tier::Loaded | Tier::Live)) => "is loaded, but not live",
        }
    }

    pub fn warn(&mut self, warning: Finding) {
        self.status.warnings.push(warning.message.clone());
        self.warnings.push(warning);
    }
}
