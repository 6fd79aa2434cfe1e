//! What is wrong, in words for the user, with what a decision needs to know of it.

use serde::Serialize;

use crate::model::{Label, PartId, PartKind, explain};

/// One thing that is wrong. It is the `error` of a JSON answer.
#[derive(Clone, Debug, Default, PartialEq, Serialize)]
pub struct Failure {
    pub message: String,
    pub hint: Option<String>,
    /// It may pass by itself, as when a server is down.
    #[serde(skip)]
    pub is_transient: bool,
    /// It rests on timing, on an end of unknown cause, or on another plugin's failure. So the change
    /// gets another try, and its publisher is told only if that fails too.
    #[serde(skip)]
    pub is_circumstantial: bool,
    /// The plugin that is known to have ended the gateway, or to have hung it.
    #[serde(skip)]
    pub culprit: Option<Label>,
    /// What it is about, unless that is the gateway as a whole or the command itself.
    #[serde(skip)]
    pub subject: Option<ProblemSubject>,
    /// The error itself, without the versions and the output around it, for comparing two failures.
    #[serde(skip)]
    pub symptom: String,
}

/// What a failure is about.
#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub enum ProblemSubject {
    Plugin(Label),
    Agent(PartId),
}

impl From<&anyhow::Error> for Failure {
    fn from(error: &anyhow::Error) -> Self {
        let (message, hint) = explain(error);
        Self {
            symptom: message.clone(),
            message,
            hint,
            ..Self::default()
        }
    }
}

impl Failure {
    pub fn new(message: impl Into<String>, hint: impl Into<String>) -> Self {
        let message = message.into();
        Self {
            symptom: message.clone(),
            message,
            hint: Some(hint.into()),
            ..Self::default()
        }
    }

    pub fn without_hint(message: impl Into<String>) -> Self {
        Self {
            hint: None,
            ..Self::new(message, "")
        }
    }

    /// A failure that the previous generation shows too was not caused by the change. An outage
    /// words its errors differently from one try to the next.
    pub fn is_reproduced_by(&self, control: &Self) -> bool {
        let is_one_outage = self.is_transient && control.is_transient;
        self.subject == control.subject && (is_one_outage || self.symptom == control.symptom)
    }

    /// Whether the change that it has undone is tried again later.
    pub fn may_pass(&self) -> bool {
        self.is_transient || self.is_circumstantial
    }

    /// The plugin whose own failure it is.
    pub fn plugin(&self) -> Option<&Label> {
        match &self.subject {
            Some(ProblemSubject::Plugin(label)) => Some(label),
            _ => self.culprit.as_ref(),
        }
    }

    pub fn is_about_turn(&self) -> bool {
        matches!(&self.subject, Some(ProblemSubject::Agent(part)) if part.kind == PartKind::Turn)
    }
}
