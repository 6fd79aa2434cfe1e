//! Notes how a channel's release went, for the plugins that report to their publishers. The
//! supervisor sends the reports.

use std::io;

use anyhow::Error;

use crate::health::{Finding, Health, Subject};
use crate::hermes::HermesBroken;
use crate::model::{Label, is_caused_by};
use crate::os::interrupt;
use crate::package::{ErrorClass, ReleaseOutcome, Unavailable};
use crate::profile::{ApplyRequest, Context, Refresh};
use crate::state::{Generation, History, Outcome, ReleaseResult, Wanted};

/// How an apply that was carried out has ended.
pub struct Ending<'a> {
    pub outcome: Outcome,
    pub failure: Option<&'a Finding>,
    pub health: &'a Health,
    pub before: &'a Wanted,
    pub tried: &'a Wanted,
    /// What is in place now.
    pub after: &'a Wanted,
    /// Whether the change had more than one part, any of which may have caused a failure.
    pub has_several_parts: bool,
    /// Whether the same change has been rejected before.
    pub is_repeated: bool,
    /// The probation whose blame must be confirmed before a publisher is told.
    pub awaits: Option<u64>,
}

pub fn note_ending(context: &Context, ending: &Ending) {
    if !interrupt::was_requested() {
        note(context, ending.tried, ending.awaits, |label| {
            ending.outcome_of(label)
        });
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
        note(context, tried, None, |label| {
            differs(tried, before, label).then_some(refused)
        });
    }
}

impl Ending<'_> {
    fn outcome_of(&self, label: &Label) -> Option<ReleaseOutcome> {
        let is_new = differs(self.tried, self.before, label);
        let is_undone = differs(self.tried, self.after, label);
        let is_healthy = self.health.is_healthy(label);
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

    /// `None` unless the evidence points at this plugin's release.
    fn blame(&self, label: &Label) -> Option<ErrorClass> {
        let failure = self.failure?;
        let is_only_suspect = match failure.plugin() {
            Some(plugin) if self.has_changed(plugin) => plugin == label,
            _ => !self.has_several_parts && self.outcome == Outcome::RolledBack,
        };
        let is_firm = !failure.is_circumstantial || self.is_repeated;
        let class = match &failure.subject {
            _ if failure.is_outage_of_gateway() => ErrorClass::Crash,
            Subject::Agent(_) => ErrorClass::Agent,
            _ if failure.is_transient => ErrorClass::Check,
            _ => ErrorClass::Plugin,
        };
        (is_only_suspect && is_firm).then_some(class)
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
fn note(
    context: &Context,
    tried: &Wanted,
    awaits: Option<u64>,
    outcome_of: impl Fn(&Label) -> Option<ReleaseOutcome>,
) {
    if context.profile.is_trial {
        return;
    }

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
    let noted = History::update(&context.profile.state, |history| {
        for (label, plugin) in &tried.plugins {
            if !plugin.reports || !is_still_allowed(label) {
                history.results.retain(|result| result.label != *label);
            } else if let Some(release) = plugin.release()
                && let Some(report_url) = &release.report_url
                && let Some(outcome) = outcome_of(label)
            {
                let has_gone_back = matches!(outcome, ReleaseOutcome::WentBack(_));
                history.add_result(ReleaseResult {
                    label: label.clone(),
                    version: release.version.clone(),
                    report_url: report_url.clone(),
                    outcome,
                    awaits: if has_gone_back { awaits } else { None },
                });
            }
        }
    });
    if let Err(error) = noted {
        let what = format!("could not note how the release went: {error:#}");
        context.report.warn(&what);
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::health::report;
    use crate::spec::Source;
    use crate::state::WantedPlugin;

    #[test]
    fn a_publisher_is_told_only_of_what_points_at_its_release() {
        let plugin = WantedPlugin {
            is_disabled: false,
            source: Source::Index {
                package: "notes".parse().unwrap(),
                version: Default::default(),
            },
            manifest: None,
            inputs: Default::default(),
            pin: None,
            follows: true,
            reports: true,
            options: Default::default(),
        };
        let tried = Wanted {
            plugins: ["notes", "tidy"]
                .map(|label| (label.into(), plugin.clone()))
                .into(),
            ..Wanted::default()
        };
        let of_gateway = || Finding::without_hint("no");
        let of = |label: &str| Finding {
            subject: Subject::plugin(label),
            ..of_gateway()
        };

        let timed_out = || Finding {
            is_circumstantial: true,
            ..of_gateway()
        };
        // The failure, the outcome, whether more changed, whether it failed before, and the blame.
        let cases = [
            (
                of("notes"),
                Outcome::RolledBack,
                true,
                false,
                Some(ErrorClass::Plugin),
            ),
            (of("tidy"), Outcome::RolledBack, true, false, None),
            (of("unchanged"), Outcome::RolledBack, true, false, None),
            (of_gateway(), Outcome::RolledBack, true, false, None),
            (
                of_gateway(),
                Outcome::RolledBack,
                false,
                false,
                Some(ErrorClass::Crash),
            ),
            (of_gateway(), Outcome::RollbackFailed, false, false, None),
            (timed_out(), Outcome::RolledBack, false, false, None),
            (
                timed_out(),
                Outcome::RolledBack,
                false,
                true,
                Some(ErrorClass::Crash),
            ),
        ];
        for (failure, outcome, has_several_parts, is_repeated, blame) in cases {
            let ending = Ending {
                outcome,
                failure: Some(&failure),
                health: &report(None, vec![]),
                before: &Wanted::default(),
                tried: &tried,
                after: &Wanted::default(),
                has_several_parts,
                is_repeated,
                awaits: None,
            };
            assert_eq!(
                ending.blame(&"notes".into()),
                blame,
                "{failure:?} {outcome:?}"
            );
        }
    }
}
