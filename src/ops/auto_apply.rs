//! Decides whether the supervisor's automatic apply goes ahead.
//!
//! The supervisor's monitor sees `hermesctl.toml` change, or a channel fall due, and starts a job
//! that ends up here. From here on it is an ordinary apply whose initiator is the supervisor. That
//! makes it work around holds (`apply_holds` in `apply/desired/mod.rs`), and leave alone a stopped
//! gateway (`mode_of` in `apply/plan/mod.rs`) and a value edited by hand.

use anyhow::Result;

use super::partners::follow_together;
use crate::apply::{ApplyReport, Transaction, apply, asked_by_file, remember_who_to_tell};
use crate::edit::text;
use crate::health::Finding;
use crate::hermes::Host;
use crate::os::Stamp;
use crate::package::Freshness;
use crate::profile::{ApplyRequest, Mode, Refresh, Target};
use crate::state::{Generation, History, Outcome};
use crate::supervisor::{Job, JobOrder};

/// `None` if there is to be no apply.
pub fn auto_apply(
    transaction: &Transaction,
    host: Host,
    order: &JobOrder,
) -> Result<Option<ApplyReport>> {
    let context = transaction.context;
    try_to_apply(transaction, host, order).inspect_err(|_| {
        // The apply's own error is the one to report.
        if transaction.has_its_home()
            && let Ok(file) = context.profile.file()
        {
            let _ = remember_who_to_tell(context, &file);
        }
    })
}

fn try_to_apply(
    transaction: &Transaction,
    host: Host,
    order: &JobOrder,
) -> Result<Option<ApplyReport>> {
    let context = transaction.context;
    let profile = &context.profile;
    if profile.has_borrowed_choices() {
        return Ok(None);
    }
    let file = profile.file()?;
    let content = file.text.as_deref().unwrap_or_default();
    // An editor that saves in place leaves the file empty for a moment.
    let is_blank = text::without_bom(content).trim().is_empty();
    // If the file was saved again after it stood still, the supervisor asks again.
    let is_still = order
        .file_stamp
        .is_none_or(|stamp| Stamp::of(&profile.file_path) == Some(stamp));
    let follows = order.job == Job::Follow;
    let is_wanted = follows || file.spec.supervisor.applies_by_itself(&profile.env);
    if !is_still || is_blank || !is_wanted {
        return Ok(None);
    }

    if follows {
        let wanted = Generation::current(&profile.state)?.origin.wanted;
        let mut has_news = wanted.plugins.values().any(|plugin| plugin.follows);
        if has_news {
            // A copy of a home has no id yet.
            profile.gateway_profile().state.ensure_home_id()?;
        }
        if wanted.has_published_folder() && context.catalog_copies(None).is_due() {
            has_news |= context.catalog(&file, Freshness::Newest)?.trouble.is_none();
        }
        if !has_news {
            return Ok(None);
        }
    }

    let asked = asked_by_file(context, &host, &file)?;
    History::update(&profile.state, |history| {
        history.drop_answered_holds(content, &asked)
    })?;
    let request = match order.job {
        Job::Refit => ApplyRequest {
            mode: Mode::Stage,
            ..ApplyRequest::automatic("auto-apply")
        },
        Job::Follow => ApplyRequest {
            refresh: Refresh::Followed,
            ..ApplyRequest::automatic("follow")
        },
        _ => ApplyRequest::automatic("auto-apply"),
    };
    let attempt = || match order.job {
        Job::Follow => follow_together(transaction, &host, &file, &request),
        _ => apply(transaction, host.clone(), Target::File(&file), &request),
    };
    // The parts that only came together with a failing plugin are not held, and get their own turn.
    let mut report = attempt()?;
    for _ in &file.spec.plugins {
        let blames_plugin = report.failure.as_ref().and_then(Finding::plugin).is_some();
        if report.outcome != Outcome::RolledBack || !blames_plugin {
            break;
        }
        let next = attempt()?;
        if next.outcome == Outcome::Unchanged {
            break;
        }
        report = next;
    }
    Ok(Some(report))
}
