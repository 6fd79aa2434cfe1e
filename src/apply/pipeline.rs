//! The stages of an apply, in their order. `switch` comes before them, and chooses the Hermes.

use std::path::PathBuf;
use std::sync::Arc;
use std::time::{Duration, Instant};

use anyhow::{Result, ensure};

use super::describe::announce;
use super::desired::{Desired, Switch};
use super::execute::{self, ApplyReport};
use super::feedback;
use super::found_home::FoundHome;
use super::guards::{self, Unpack};
use super::journal::{Edit, Step};
use super::neighbours::VersionClash;
use super::notes::{show_notes, show_untried_model};
use super::observe::{Observed, Serving};
use super::plan::make_plan;
use super::proposal::Proposal;
use super::transaction::Transaction;
use crate::health::Assessor;
use crate::hermes::{CONFIG_FILE, Host};
use crate::lifecycle::Supervision;
use crate::model::{Activity, is_caused_by};
use crate::os::{Recent, Stamp, alongside, fail, wait_for};
use crate::package::Damage;
use crate::profile::{ApplyRequest, Context, Target};
use crate::state::{Generation, Outcome};

const STILLNESS: Duration = Duration::from_secs(1);

/// Works out what an apply would do. It changes nothing in the home.
pub fn propose(
    context: &Context,
    host: Host,
    switch: Option<&Switch>,
    target: Target,
    request: &ApplyRequest,
) -> Result<Proposal> {
    let profile = &context.profile;
    let _stage = Activity::unseen("Planning");
    let current = Arc::new(Generation::current(&profile.state)?);
    let serving_host = switch.map_or(&host, |it| &it.from).clone();
    let assessor = Assessor::new(profile, &serving_host, &current);
    let site_check = &context.site_check;
    let look_at_current = || {
        // The site is nearly always sound, so the gateway is read while its check still runs.
        let serving = Serving::read(profile, &assessor, &Damage::new());
        let damage = site_check.damage(&profile.state, &current);
        if damage.is_empty() {
            return (damage, serving);
        }
        let serving = Serving::read(profile, &assessor, &damage);
        (damage, serving)
    };
    // Looking at what runs now takes about as long as working out what is wanted.
    let (seen, resolved) = alongside(
        || Recent::new(look_at_current()),
        || {
            let mut desired = Desired::resolve(context, host, target, request, &current)?;
            desired.switch = switch.cloned();
            let found = FoundHome::read(profile, &desired, &assessor);
            anyhow::Ok((desired, found))
        },
    );
    let (desired, found) = resolved?;
    let (damage, serving) = seen.take(Instant::now()).unwrap_or_else(look_at_current);
    let observed = Observed::new(
        profile,
        &desired,
        current.clone(),
        damage,
        serving,
        found,
        &request.consent,
    )?;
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
    switch: Option<&Switch>,
    target: Target,
    request: &ApplyRequest,
) -> Result<Proposal> {
    let proposal = propose(context, host, switch, target, request)?;
    guards::verify(context, &proposal, Unpack::Discard)?;
    Ok(proposal)
}

/// Makes the home as `target` says. An error means that nothing was changed, unless it is an
/// `AfterChange`.
pub fn apply(
    transaction: &Transaction,
    host: Host,
    switch: Option<&Switch>,
    target: Target,
    request: &ApplyRequest,
) -> Result<ApplyReport> {
    let context = transaction.context;
    fail::point("propose", &context.profile.home.dir);
    let mut proposal = propose(context, host.clone(), switch, target, request)?;
    if !request.initiator.is_person() && proposal.restores_files() {
        wait_until_still(context, &proposal);
        proposal = propose(context, host, switch, target, request)?;
    }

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
    let before = execute::pointer_and_journal(&context.profile.state);
    let result = carry_out(context, &proposal, request);
    note_feedback(context, &proposal, request, &result);
    execute::tidy_up(context, &proposal, &before, result)
}

/// A folder that `hermes plugins remove` has half deleted looks damaged. So an automatic apply
/// restores files only once nobody is changing them.
fn wait_until_still(context: &Context, proposal: &Proposal) {
    let paths = proposal.plan.steps.iter().filter_map(Step::path);
    let paths: Vec<PathBuf> = paths.map(|it| context.profile.home.dir.join(it)).collect();
    let is_still = || {
        let before = Stamp::of_all(&paths);
        std::thread::sleep(STILLNESS);
        (Stamp::of_all(&paths) == before).then_some(())
    };
    wait_for(STILLNESS * 10, is_still);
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
) -> Result<ApplyReport> {
    // Nothing of the user's is touched until all of these have passed.
    guards::verify(context, proposal, Unpack::Keep)?;
    guards::scan_folders(context, proposal, request)?;
    guards::scan_skills(context, proposal, request)?;
    // A supervisor of another version may not be able to read what this one writes.
    if request.initiator.is_person() {
        Supervision::new(context).replace_other_supervisor()?;
    }
    execute::store_generation(context, proposal)?;
    guards::check_imports(context, proposal, request.timeout)?;

    let choices = execute::choices(context, proposal, request)?;
    let changes = announce(context, proposal);
    let ended = execute::run_and_prove(context, proposal, request, &choices)?;
    let report = execute::record(context, proposal, request, ended, changes)?;
    if request.initiator.is_person() {
        show_notes(context, proposal.current(), &report.generation);
        let edits_settings =
            Edit::of(&proposal.plan.steps, CONFIG_FILE).is_some_and(Edit::changes_text);
        if edits_settings && report.outcome == Outcome::Proven && !choices.after.proof.ask {
            show_untried_model(context, proposal.current(), &report.generation);
        }
    }
    Ok(report)
}
