//! One apply, from what the user wants to a gateway that has proven it.
//!
//! | Stage | Where | What it does |
//! |---|---|---|
//! | Desire | `desired` | Reads the file, resolves and locks, and composes the generation that is wanted |
//! | Observe | `observe` | Reads the home and the gateway as they are |
//! | Plan | `plan` | A pure function from those two to a list of steps |
//! | Guard | `guards` | Asks for consent, and refuses what would only fail halfway |
//! | Execute | `execute` | Runs the steps under the `journal`, restarts, proves, and commits or goes back |
//!
//! A [`Transaction`] holds the home's lock around all of it.

mod conflict;
mod describe;
mod desired;
mod execute;
pub mod feedback;
mod found;
mod guards;
mod journal;
mod notes;
mod observe;
mod plan;
mod proposal;
mod request;
pub mod restore;
mod transaction;

use anyhow::{Result, ensure};

pub use self::conflict::{Conflict, TAKEOVER_HINT, foreseen_conflicts};
use self::describe::announce;
pub use self::describe::{PlannedChange, diffs, planned_changes};
use self::desired::Desired;
pub use self::desired::{
    artifacts_of, asked_by_file, lock_only, mixed_generation, plugin_sources, unknown_input,
};
use self::execute::Checkpoint;
pub use self::execute::{ApplyReport, keep_strays, note_file, undo_partners};
use self::guards::Unpack;
pub use self::guards::{Dangerous, VersionClash, ensure_one_version_each};
pub use self::journal::{DataChange, Journal, finish_data_changes, keep_data_in_step};
use self::notes::show_notes;
use self::observe::Observed;
pub use self::plan::GatewayAction;
use self::plan::make_plan;
use self::proposal::Proposal;
pub use self::request::{ApplyRequest, Consent, Mode, Refresh, RestartPolicy, Target};
pub use self::restore::{
    CloneSource, adopt_clone, forget_outside_paths, orphaned_plugins, run_if_due,
};
pub use self::transaction::Transaction;
use crate::hermes::Host;
use crate::model::is_caused_by;
use crate::os::alongside;
use crate::package::Damage;
use crate::profile::Context;
use crate::state::{Generation, Outcome};

/// Works out what an apply would do. It changes nothing in the home.
pub fn propose(
    context: &Context,
    host: Host,
    target: Target,
    request: &ApplyRequest,
) -> Result<Proposal> {
    let profile = &context.profile;
    let current = Generation::current(&profile.state)?;
    let observe = |desired: &Desired, damage| {
        Observed::read(profile, desired, current.clone(), damage, &request.consent)
    };
    // Looking at each of the site's files takes as long as all the rest, and seldom finds anything.
    // So the rest goes ahead, and looks again if it was wrong to.
    let (damage, resolved) = alongside(
        || current.damage(&profile.state),
        || {
            let desired = Desired::resolve(context, host, target, request, &current)?;
            let observed = observe(&desired, Damage::new());
            anyhow::Ok((desired, observed))
        },
    );
    let (desired, observed) = resolved?;
    let observed = if damage.is_empty() {
        observed?
    } else {
        observe(&desired, damage)?
    };
    let plan = make_plan(
        &profile.home,
        &desired,
        &observed,
        request,
        &request.consent,
    )?;
    tracing::trace!(
        "generation {} takes {} steps",
        desired.generation.id.short(),
        plan.steps.len()
    );
    Ok(Proposal {
        desired,
        observed,
        plan,
    })
}

/// Proposes, and makes every check that can be made without keeping anything.
pub fn preview(
    context: &Context,
    host: Host,
    target: Target,
    request: &ApplyRequest,
) -> Result<Proposal> {
    let proposal = propose(context, host, target, request)?;
    guards::verify(context, &proposal, Unpack::Discard)?;
    Ok(proposal)
}

/// Makes the home as `target` says. An error means that nothing was changed, unless it is an
/// `AfterChange`.
pub fn apply(
    transaction: &Transaction,
    host: Host,
    target: Target,
    request: &ApplyRequest,
) -> Result<ApplyReport> {
    let context = transaction.context;
    let mut proposal = propose(context, host, target, request)?;

    let consent = guards::obtain_consent(context.report, &proposal.plan, &request.consent)?;
    if consent != request.consent {
        proposal.plan = make_plan(
            &context.profile.home,
            &proposal.desired,
            &proposal.observed,
            request,
            &consent,
        )?;
    }
    guards::ensure_restart_is_possible(&context.profile, &proposal)?;

    // A plan for a home that is gone would make all of it again.
    ensure!(
        request.initiator.is_person() || transaction.has_its_home(),
        "the home is gone"
    );
    let checkpoint = Checkpoint::take(&context.profile.state)?;
    let result = carry_out(context, &proposal, request, &checkpoint);
    note_feedback(context, &proposal, request, &result);
    execute::tidy_up(context, &proposal, &checkpoint, result)
}

fn note_feedback(
    context: &Context,
    proposal: &Proposal,
    request: &ApplyRequest,
    result: &Result<ApplyReport>,
) {
    let tried = &proposal.desired.generation.origin.wanted;
    match result {
        // Its proof will tell. Until then another profile of the gateway may know more.
        Ok(report) if report.outcome == Outcome::Staged && !request.initiator.is_person() => {}
        Ok(report) => feedback::note_ending(
            context,
            &feedback::Ending {
                outcome: report.outcome,
                failure: report.failure.as_ref(),
                health: &report.health,
                before: &proposal.current().origin.wanted,
                tried,
                after: &report.generation.origin.wanted,
                has_several_parts: proposal.has_several_parts(),
                is_repeated: proposal.observed.was_rejected,
                awaits: None,
            },
        ),
        // The profiles of one gateway move together, and that apply is still to come.
        Err(error) if is_caused_by::<VersionClash>(error) => {}
        Err(error) => feedback::note_refusal(context, request, tried, proposal.current(), error),
    }
}

fn carry_out(
    context: &Context,
    proposal: &Proposal,
    request: &ApplyRequest,
    checkpoint: &Checkpoint,
) -> Result<ApplyReport> {
    // Nothing of the user's is touched until all of these have passed.
    guards::verify(context, proposal, Unpack::Keep)?;
    guards::scan_folders(context, proposal, request)?;
    execute::store_generation(context, proposal)?;
    guards::check_imports(context, proposal, request.timeout)?;

    execute::remember_choices(context, proposal, request)?;
    let changes = announce(context, proposal);
    let ended = execute::run_and_prove(context, proposal, request, checkpoint)?;
    let report = execute::record(context, proposal, request, ended, changes)?;
    if request.initiator.is_person() {
        show_notes(context, proposal.current(), &report.generation);
    }
    Ok(report)
}
