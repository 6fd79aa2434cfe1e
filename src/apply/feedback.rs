//! Notes how a channel's release went, for the plugins that report to their publishers. The
//! supervisor sends the reports.

use std::io;

use anyhow::{Error, Result};

use super::request::{ApplyRequest, Refresh};
use crate::health::{Failure, Health, ProblemSubject};
use crate::hermes::HermesBroken;
use crate::model::{Label, is_caused_by};
use crate::os::interrupt;
use crate::package::{ErrorClass, ReleaseOutcome, Unavailable};
use crate::profile::Context;
use crate::state::{Feedback, Generation, Outcome, ReleaseResult, Wanted};

/// How an apply that was carried out has ended.
pub struct Ending<'a> {
    pub outcome: Outcome,
    pub failure: Option<&'a Failure>,
    pub health: &'a Health,
    pub before: &'a Wanted,
    pub tried: &'a Wanted,
    /// What is in place now.
    pub after: &'a Wanted,
}

pub fn note_ending(context: &Context, ending: &Ending) {
    if !interrupt::was_requested() {
        note(context, ending.tried, |label| ending.outcome_of(label));
    }
}

/// Only what the supervisor took from a channel counts, and only an error that the release may have
/// caused. One of the network, of the disk or of Hermes says nothing about it.
pub fn note_refusal(
    context: &Context,
    request: &ApplyRequest,
    tried: &Wanted,
    current: &Generation,
    error: &Error,
) {
    let has_other_cause = is_caused_by::<Unavailable>(error)
        || is_caused_by::<HermesBroken>(error)
        || is_caused_by::<io::Error>(error)
        || interrupt::was_requested();
    if request.refresh != Refresh::Followed || has_other_cause {
        return;
    }
    let before = &current.origin.wanted;
    let new_count = tried
        .plugins
        .keys()
        .filter(|it| differs(tried, before, it))
        .count();
    // Of two releases that came together, it is not known which was at fault.
    if new_count == 1 {
        let refused = ReleaseOutcome::Refused(ErrorClass::Install);
        note(context, tried, |label| {
            differs(tried, before, label).then_some(refused)
        });
    }
}

impl Ending<'_> {
    fn outcome_of(&self, label: &Label) -> Option<ReleaseOutcome> {
        let is_new = differs(self.tried, self.before, label);
        let is_undone = differs(self.tried, self.after, label);
        let is_healthy = self
            .health
            .plugins
            .get(label)
            .is_some_and(|it| it.status.healthy);
        match self.outcome {
            Outcome::Proven | Outcome::Unchanged if is_healthy => Some(ReleaseOutcome::Proven),
            Outcome::RolledBack | Outcome::RollbackFailed if is_undone => {
                self.blame(label).map(ReleaseOutcome::WentBack)
            }
            // It was set aside, since it does not fit this Hermes.
            Outcome::Proven if is_new => Some(ReleaseOutcome::Failed(ErrorClass::Install)),
            // What is left in place unproven was no worse than the release before.
            _ if is_new && !is_undone => Some(ReleaseOutcome::Taken),
            _ => None,
        }
    }

    /// `None` if another plugin that changed too is the one that failed.
    fn blame(&self, label: &Label) -> Option<ErrorClass> {
        let failure = self.failure?;
        match &failure.subject {
            Some(ProblemSubject::Plugin(other)) if other != label && self.has_changed(other) => {
                None
            }
            Some(ProblemSubject::Plugin(_)) if failure.is_transient => Some(ErrorClass::Check),
            Some(ProblemSubject::Plugin(_)) => Some(ErrorClass::Plugin),
            Some(ProblemSubject::Agent(_)) => Some(ErrorClass::Agent),
            None => Some(ErrorClass::Crash),
        }
    }

    fn has_changed(&self, label: &Label) -> bool {
        let tried = self.tried.plugins.get(label);
        tried != self.before.plugins.get(label) || tried != self.after.plugins.get(label)
    }
}

/// Whether `tried` has a release of this plugin that `other` has not.
fn differs(tried: &Wanted, other: &Wanted, label: &Label) -> bool {
    let release = tried.plugins.get(label).and_then(|it| it.release());
    release.is_some_and(|release| !other.has_release(label, &release.version))
}

/// A report is a courtesy, so a failure to note one fails no apply. A trial is no machine of the
/// fleet, and notes none.
fn note(context: &Context, tried: &Wanted, outcome_of: impl Fn(&Label) -> Option<ReleaseOutcome>) {
    if context.profile.is_trial {
        return;
    }
    if let Err(error) = add_results(context, tried, outcome_of) {
        context
            .report
            .warn(&format!("could not note how the release went: {error:#}"));
    }
}

fn add_results(
    context: &Context,
    tried: &Wanted,
    outcome_of: impl Fn(&Label) -> Option<ReleaseOutcome>,
) -> Result<()> {
    // A generation that was returned to may be from before the user opted out.
    let is_still_allowed = |label: &Label| {
        let file = context.profile.file().ok();
        file.is_some_and(|file| {
            file.spec
                .plugins
                .get(label)
                .is_some_and(|it| it.report == Some(true))
        })
    };
    Feedback::update(&context.profile.state, |feedback| {
        for (label, plugin) in &tried.plugins {
            if !plugin.reports || !is_still_allowed(label) {
                feedback.results.retain(|result| result.label != *label);
            } else if let Some(release) = plugin.release()
                && let Some(report_url) = &release.report_url
                && let Some(outcome) = outcome_of(label)
            {
                feedback.add(ReleaseResult {
                    label: label.clone(),
                    version: release.version.clone(),
                    report_url: report_url.clone(),
                    outcome,
                });
            }
        }
    })
}
