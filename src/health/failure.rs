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

    /// Whether `other` shows that this one has another cause than the change. One outage has many
    /// wordings.
    pub fn is_same_as(&self, other: &Self) -> bool {
        (self.is_transient && other.is_transient)
            || (self.subject == other.subject && self.symptom == other.symptom)
    }

    pub fn is_about_turn(&self) -> bool {
        matches!(&self.subject, Some(ProblemSubject::Agent(part)) if part.kind == PartKind::Turn)
    }
}
