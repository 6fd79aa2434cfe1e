//! `plan` and `lock`: the first stages of an apply, on their own.

use std::path::PathBuf;

use anyhow::Result;

use crate::apply::restore::run_if_due;
use crate::apply::{
    Choice, Conflict, GatewayAction, Journal, PlannedChange, Rehearsed, TAKEOVER_HINT, Transaction,
    choose_hermes, diffs, ensure_one_version_each, lock_only, planned_changes, preview,
};
use crate::model::GenerationId;
use crate::package::Selection;
use crate::profile::{ApplyRequest, Context, Target};

/// What `apply` would do.
pub struct Preview {
    /// Whether it has anything to do.
    pub is_pending: bool,
    pub generation: GenerationId,
    pub gateway: GatewayAction,
    /// The profiles that a restart affects.
    pub profiles: Vec<String>,
    /// How Hermes has changed since the last apply.
    pub host_change: Option<String>,
    /// Set if it switches Hermes.
    pub rehearsed: Option<Rehearsed>,
    pub changes: Vec<PlannedChange>,
    pub diffs: Vec<String>,
    pub conflicts: Vec<Conflict>,
    pub warnings: Vec<String>,
}

/// The result of `lock`.
pub struct WrittenLock {
    pub path: PathBuf,
    pub has_changed: bool,
    /// The wheels that it gives this machine.
    pub selection: Selection,
}

pub fn show_plan(context: &Context, request: &ApplyRequest) -> Result<Preview> {
    let profile = &context.profile;
    let report = context.report;
    let host = context.unless_ours_to_install(context.find_host())?;
    run_if_due(context)?;
    if Journal::load(&profile.state)?.is_some_and(|journal| journal.is_interrupted()) {
        report
            .warn("an apply is at work, or died; this plan starts from the files as they are now");
    }
    let (proposal, rehearsed) = preview(context, host, Target::File(&profile.file()?), request)?;
    let generation = &proposal.desired.generation;
    ensure_one_version_each(profile, generation)?;

    let host_change = proposal
        .current()
        .host_change(&proposal.desired.host)
        .filter(|_| rehearsed.is_none());
    if let Some(line) = &host_change {
        report.say(line);
    }
    for (label, incompatible) in &generation.origin.incompatible {
        report.warn(&format!(
            "{label} {} is set aside: {}",
            incompatible.version, incompatible.reason
        ));
    }
    for warning in &proposal.plan.warnings {
        report.warn(warning);
    }
    for conflict in proposal
        .plan
        .conflicts
        .iter()
        .filter(|conflict| !conflict.is_allowed)
    {
        report.warn(&format!("{}; {TAKEOVER_HINT}", conflict.what));
    }
    Ok(Preview {
        is_pending: proposal.has_changes() || proposal.plan.gateway != GatewayAction::Keep,
        generation: generation.id.clone(),
        profiles: profile.gateway_profiles(),
        host_change,
        rehearsed,
        changes: planned_changes(profile, &proposal),
        diffs: diffs(profile, &proposal),
        gateway: proposal.plan.gateway,
        conflicts: proposal.plan.conflicts,
        warnings: proposal.plan.warnings,
    })
}

pub fn write_lock(context: &Context, request: &ApplyRequest) -> Result<WrittenLock> {
    let serving = context.unless_ours_to_install(context.find_host())?;
    let transaction = Transaction::begin(context)?;
    let Choice { host, file } =
        choose_hermes(context, &serving, &context.profile.file()?, request)?;
    let origin = lock_only(context, &host, &file, request)?;
    let has_changed = transaction.write_plain(&file.lock_path, origin.lock)?;
    Ok(WrittenLock {
        path: file.lock_path,
        has_changed,
        selection: origin.selection,
    })
}
