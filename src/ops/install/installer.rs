//! What differs when a publisher's installer runs `install`. Its user may never have heard of us.

use crate::apply::ApplyReport;
use crate::model::Label;
use crate::profile::{ApplyRequest, Context, Mode};
use crate::service::{self, Ownership};
use crate::spec::SpecFile;
use crate::state::Outcome;

/// With no terminal on which to ask about such a gateway, the plugin waits for its next start.
pub fn spare_gateway_run_by_hand(context: &Context, request: &mut ApplyRequest) {
    let profile = context.profile.gateway_profile();
    if request.consent.takeover || !request.mode.touches_gateway() || context.report.can_ask() {
        return;
    }
    if let Some((process, Ownership::Manual { displaced: false })) =
        service::find_gateway(&profile.env, &profile.home)
    {
        request.mode = Mode::Stage;
        context.report.warn(&format!(
            "the gateway (pid {}) was started by hand, so it is left running without this change\n  \
             restart it, or run this again with --takeover",
            process.pid
        ));
    }
}

pub fn followed(labels: &[Label], file: &SpecFile) -> Vec<Label> {
    let follows = |label: &&Label| file.spec.plugins[*label].follow == Some(true);
    labels.iter().filter(follows).cloned().collect()
}

pub fn tell_of_following(context: &Context, report: &ApplyReport, followed: &[Label]) {
    if report.outcome == Outcome::RolledBack {
        return;
    }
    for label in followed {
        context.report.say(&format!(
            "Automatic updates are on: hermesctl will install each new release of {label}, and go \
             back if it fails.\nTo turn them off, run this again with --no-follow."
        ));
    }
}
