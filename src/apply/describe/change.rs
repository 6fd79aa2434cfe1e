//! One line of a plan, and how it is shown.

use serde::Serialize;

use crate::model::Label;

#[derive(Serialize)]
pub struct PlannedChange {
    pub action: ChangeKind,
    /// A package, or a path.
    pub subject: String,
    pub detail: String,
    /// The included file that asks for it.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub from: Option<String>,
    /// What the user calls a package.
    #[serde(skip)]
    pub(super) label: Option<Label>,
}

impl PlannedChange {
    pub(super) fn new(
        action: ChangeKind,
        subject: impl Into<String>,
        detail: impl Into<String>,
    ) -> Self {
        Self {
            action,
            subject: subject.into(),
            detail: detail.into(),
            from: None,
            label: None,
        }
    }
}

/// What a line of a plan does to its subject.
#[derive(Clone, Copy, PartialEq, Serialize, derive_more::Display)]
#[serde(rename_all = "lowercase")]
pub enum ChangeKind {
    #[display("+")]
    Add,
    #[display("~")]
    Change,
    #[display("-")]
    Remove,
    #[display(">")]
    Run,
}

impl ChangeKind {
    pub(super) fn between<T>(before: &Option<T>, after: &Option<T>) -> Self {
        match (before, after) {
            (None, _) => Self::Add,
            (_, None) => Self::Remove,
            _ => Self::Change,
        }
    }
}

impl std::fmt::Display for PlannedChange {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        // A version belongs beside its package; other details line up.
        let width = if self.detail.starts_with(|c: char| c.is_ascii_digit()) {
            0
        } else {
            13
        };
        let line = format!(
            "  {} {:<width$} {}",
            self.action,
            self.label.as_deref().unwrap_or(&self.subject),
            self.detail
        );
        f.write_str(line.trim_end())?;
        self.from
            .iter()
            .try_for_each(|file| write!(f, "  (from {file})"))
    }
}
