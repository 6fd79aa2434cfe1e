//! Takes back a change that is not committed, and keeps it from being applied again by itself.

use anyhow::Result;
use jiff::Timestamp;

use crate::apply::journal::{Holds, Journal};
use crate::health::Finding;
use crate::profile::Context;
use crate::state::{Generation, History, HoldTerms};

/// A change whose failure may pass is tried again later.
pub fn terms_for(context: &Context, failure: &Finding) -> HoldTerms {
    HoldTerms {
        reason: context.report.redact(&failure.message),
        retry_from: failure.may_pass().then(Timestamp::now),
        ..HoldTerms::default()
    }
}

/// Undoes the journal, which leads from `restored` to `rejected`.
pub fn undo_and_hold(
    context: &Context,
    journal: &mut Journal,
    [rejected, restored]: [&Generation; 2],
    terms: Option<&HoldTerms>,
) -> Result<()> {
    let profile = &context.profile;
    let Some(terms) = terms else {
        return journal.undo_all(context);
    };
    // The holds come first, so that a crash during the undo does not lead to a retry. A full disk
    // must not block the undo.
    let held = Holds::with_rejection(profile, rejected, restored, terms)
        .and_then(|holds| holds.set(&profile.state));
    journal.undo_all(context).and(held)?;
    // The undo may have changed the file.
    History::update(&profile.state, |history| {
        history.file_when_held = Some(Holds::hash_of_file(profile))
    })
}

/// Undoes each staged change of another profile that cannot share a gateway with `restored`. The
/// caller holds the lock of the launching profile, which every apply in the gateway needs.
pub fn undo_partners(context: &Context, restored: &Generation, failure: &Finding) -> Result<()> {
    for other in context.profile.others_in_gateway() {
        let Ok(Some(mut journal)) = Journal::load(&other.state) else {
            continue;
        };
        let staged = Generation::current(&other.state)?;
        let base = Generation::load(&other.state, &journal.base)?;
        if staged.clash_with(restored).is_none() || base.clash_with(restored).is_some() {
            continue;
        }
        let partner = Context::new(other, context.report);
        undo_and_hold(
            &partner,
            &mut journal,
            [&staged, &base],
            Some(&terms_for(context, failure)),
        )?;
        let name = &partner.profile.home.profile;
        context.report.say(&format!(
            "The change that was staged in the profile {name} goes back too"
        ));
    }
    Ok(())
}
