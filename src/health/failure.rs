//! What is wrong, in words for the user, with what a decision needs to know of it.

use std::time::Duration;

use serde::Serialize;

use super::{FaultSource, PluginHealth};
use crate::model::{AgentPart, PartId, PartKind, Tier, explain};

/// How long a part of the agent that depends on a server may take to connect.
const CONNECTING_GRACE: Duration = Duration::from_secs(30);

#[derive(Clone, Debug, Default, PartialEq, Serialize)]
pub struct Failure {
    pub message: String,
    pub hint: Option<String>,
    /// It may pass by itself, as when a server is down.
    #[serde(skip)]
    pub is_transient: bool,
    /// What it is about, unless that is the gateway as a whole or the command itself.
    #[serde(skip)]
    pub subject: Option<ProblemSubject>,
    /// The error itself, without the versions and the output around it, for comparing two failures.
    #[serde(skip)]
    pub symptom: String,
}

#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub enum ProblemSubject {
    Plugin(String),
    Agent(PartId),
}

/// A failure of a plugin or of a part of the agent, which counts once it has lasted for its grace.
#[derive(Clone, Debug, PartialEq)]
pub struct Problem {
    pub subject: ProblemSubject,
    pub source: FaultSource,
    /// Zero where there is evidence.
    pub grace: Duration,
    pub failure: Failure,
}

impl From<&anyhow::Error> for Failure {
    fn from(error: &anyhow::Error) -> Self {
        let (message, hint) = explain(error);
        Self { symptom: message.clone(), message, hint, ..Self::default() }
    }
}

impl Failure {
    pub fn new(message: impl Into<String>, hint: impl Into<String>) -> Self {
        let message = message.into();
        Self { symptom: message.clone(), message, hint: Some(hint.into()), ..Self::default() }
    }

    /// Whether `other` shows that this one has another cause than the change. One outage has many wordings.
    pub fn is_same_as(&self, other: &Self) -> bool {
        (self.is_transient && other.is_transient) || (self.subject == other.subject && self.symptom == other.symptom)
    }

    pub fn is_about_turn(&self) -> bool {
        matches!(&self.subject, Some(ProblemSubject::Agent(part)) if part.kind == PartKind::Turn)
    }
}

impl Problem {
    /// `None` if the plugin is healthy.
    pub fn of_plugin(label: &str, plugin: &PluginHealth) -> Option<Self> {
        let fault = plugin.fault.as_ref()?;
        let what = match (fault.source, plugin.status.tier) {
            (FaultSource::Unknown, _) => "cannot be proven",
            (FaultSource::LeftOut, _) => "is left out of the gateway",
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
            message: format!("{label} {} {what}\n  {}", plugin.status.version, fault.error),
            hint: fault.hint.clone(),
            is_transient: fault.is_transient(),
            subject: Some(subject.clone()),
            symptom: fault.error.clone(),
        };
        let grace = if fault.is_final { Duration::ZERO } else { fault.grace };
        Some(Self { subject, source: fault.source, grace, failure })
    }

    pub fn of_part(part: &AgentPart) -> Self {
        let subject = ProblemSubject::Agent(part.id.clone());
        let failure = Failure {
            is_transient: part.is_transient,
            subject: Some(subject.clone()),
            symptom: part.detail.clone().unwrap_or_default(),
            ..Failure::new(part.complaint().unwrap_or_default(), part.fix())
        };
        let may_connect = part.is_transient && matches!(part.id.kind, PartKind::Platform | PartKind::Mcp);
        let grace = if may_connect { CONNECTING_GRACE } else { Duration::ZERO };
        Self { subject, source: FaultSource::Tier, grace, failure }
    }

    /// What tells it from other problems while its wording varies.
    pub fn key(&self) -> (ProblemSubject, FaultSource) {
        (self.subject.clone(), self.source)
    }
}
