//! Carries a plan out, and records how it went.
//!
//! `execution` runs the steps, `activation` reloads or restarts the gateway, `prove` waits for the
//! proof, and `decision` says whether to commit or to go back.

mod activation;
mod bystanders;
mod decision;
mod execution;
mod first_baseline;
mod garbage;
mod prove;
mod undo;

use anyhow::Result;
use jiff::Timestamp;

pub use self::garbage::{collect_pinned, keep_strays};
pub use self::undo::{terms_for, undo_partners};

use self::activation::Execution;
use self::execution::Ended;
use super::describe::{PlannedChange, summary_of};
use super::desired::Desired;
use super::journal::{Choices, finish_data_changes, programs};
use super::plan::GatewayAction;
use super::proposal::Proposal;
use crate::edit::versioned;
use crate::health::{Assessor, Baseline, Difference, Finding, Health, differences, losses};
use crate::hermes::Host;
use crate::lifecycle::Supervision;
use crate::model::after_change;
use crate::os::files;
use crate::package::Flaw;
use crate::profile::{ApplyRequest, Context, Mode, ToRemember};
use crate::spec::ListenAddress;
use crate::state::{
    Binding, Generation, History, HistoryEvent, Hold, Outcome, Remembered, State, runtime,
};

/// What an apply has done.
pub struct ApplyReport {
    pub outcome: Outcome,
    pub changes: Vec<PlannedChange>,
    pub gateway: GatewayAction,
    pub failure: Option<Finding>,
    /// The generation that is now in place.
    pub generation: Generation,
    pub health: Health,
    /// What the plugins have gained and lost.
    pub differences: Vec<Difference>,
    /// What no longer works, if this is the first proof since Hermes changed.
    pub update_losses: Vec<String>,
    /// Whether a gateway was running when the command began.
    pub had_gateway: bool,
}

/// These two files show whether an apply has changed anything.
pub fn pointer_and_journal(state: &State) -> [Option<Vec<u8>>; 2] {
    [state.pointer(), state.journal()].map(|path| std::fs::read(path).ok())
}

/// Puts the generation and its secrets into our own folder, where nothing uses them yet.
pub fn store_generation(context: &Context, proposal: &Proposal) -> Result<()> {
    let state = &context.profile.state;
    let desired = &proposal.desired;
    files::create_private_dir(&state.private_dir())?;
    if let Some(seen) = &desired.seen {
        versioned::write(&state.seen_records(), seen)?;
    }
    let plugins = &desired.generation.origin.wanted.plugins;
    if plugins.values().any(|plugin| plugin.release().is_some()) {
        context.profile.gateway_profile().state.ensure_home_id()?;
    }
    let is_new = desired.generation != *proposal.current();
    if is_new || proposal.plan.gateway != GatewayAction::Keep || proposal.observed.needs_code {
        // A hold leaves out a value that was rejected, and its secret must not be stored either.
        desired
            .vault
            .save_for(state, &desired.generation.token_holders())?;
        desired.generation.store(state)?;
    }
    if !proposal.plan.is_idle {
        runtime::store(state)?;
        programs::keep_archives(&context.profile, &desired.generation)?;
    }
    // A generation that is returned to keeps the runtime that it was proven with.
    let id = &desired.generation.id;
    let is_another = *id != proposal.current().id;
    let is_damaged = || matches!(runtime::flaw(state, id), Some(Flaw::Damaged(_)));
    if (is_another && !desired.is_return())
        || ((is_another || proposal.observed.needs_code) && is_damaged())
    {
        runtime::link_to_own(state, id)?;
    }
    Ok(())
}

/// The launcher and the settings to remember. A person also releases the holds on what they ask for.
pub fn choices(context: &Context, proposal: &Proposal, request: &ApplyRequest) -> Result<Choices> {
    let Proposal { desired, plan, .. } = proposal;
    let state = &context.profile.state;
    let is_explicit = desired.settings.is_some() && request.initiator.is_person();
    let takes_effect =
        plan.has_writes || (plan.gateway != GatewayAction::Keep && plan.mode.touches_gateway());
    let choices = ToRemember {
        // Another Hermes may stand in while the chosen one is being rebuilt. Only a person makes
        // that last.
        host: request.initiator.is_person().then_some(&desired.host),
        variables: is_explicit && takes_effect,
        settings: desired.settings.clone(),
        recipients: desired.recipients.clone(),
    };

    let before = state.remembered()?;
    let remembered = choices.merged(&context.profile, before.clone())?;
    if is_explicit {
        warn_of_choices(context, &remembered, &desired.host);
    }
    let released = if is_explicit {
        release_holds(context, desired, request)?
    } else {
        Vec::new()
    };
    if desired.settings.is_some() {
        Binding::claim(state, &desired.generation.id)?;
    }
    Ok(Choices {
        before,
        after: remembered,
        released,
    })
}

fn warn_of_choices(context: &Context, remembered: &Remembered, host: &Host) {
    let exposure = remembered.settings.listen.and_then(ListenAddress::exposure);
    let exposure = exposure.map(|it| format!("{it}\n  {}", ListenAddress::ADVICE));
    let obstacles = remembered
        .recipients
        .iter()
        .filter_map(|it| it.obstacle(host));
    for warning in context.new_warnings("choices", exposure.into_iter().chain(obstacles).collect())
    {
        context.report.warn(&warning);
    }
}

/// The holds that a person's command ends. It names each one that stays.
fn release_holds(
    context: &Context,
    desired: &Desired,
    request: &ApplyRequest,
) -> Result<Vec<Hold>> {
    let holds = History::load(&context.profile.state)?.holds.into_iter();
    let is_over =
        |hold: &Hold| request.overrides_hold_on(&hold.part) || !hold.covers(&desired.asked);
    let (released, kept): (Vec<_>, Vec<_>) = holds.partition(is_over);
    for Hold { part, reason, .. } in kept {
        let reason = reason.lines().next().unwrap_or_default();
        context.report.say(&format!(
            "{part} stays held until `hermesctl apply`: {reason}"
        ));
    }
    Ok(released)
}

pub fn run_and_prove(
    context: &Context,
    proposal: &Proposal,
    request: &ApplyRequest,
    choices: &Choices,
) -> Result<Ended> {
    let plan = &proposal.plan;
    let touches_gateway = plan.mode.touches_gateway();

    let execution = Execution {
        context,
        proposal,
        request,
        mode: plan.mode,
        choices,
    };
    if plan.is_idle && (proposal.observed.health.is_proven() || !touches_gateway) {
        // With no other step to undo, the choices need no journal.
        choices.set(&context.profile.state)?;
        if touches_gateway {
            let supervised = Supervision::new(context).supervise(request.initiator);
            supervised.inspect_err(|_| drop(choices.undo(&context.profile.state)))?;
        }
        return Ok(Ended::with(Outcome::Unchanged, None));
    }
    if plan.hands_over {
        execution.hand_over()
    } else {
        execution.run()
    }
}

/// Looks at the result, and adds it to the history.
pub fn record(
    context: &Context,
    proposal: &Proposal,
    request: &ApplyRequest,
    ended: Ended,
    changes: Vec<PlannedChange>,
) -> Result<ApplyReport> {
    let Proposal {
        desired,
        observed,
        plan,
    } = proposal;
    let profile = &context.profile;
    let is_unchanged = ended.outcome == Outcome::Unchanged;
    let mut generation = desired.generation.clone();
    let mut host = desired.host.clone();
    let mut health = observed.health.clone();
    if !is_unchanged {
        generation = Generation::current(&profile.state)?;
        host = profile.host().unwrap_or(host);
        health = Assessor::new(profile, &host, &generation).assess();
    }
    // The report from before a change of Hermes is kept until a proof has been compared with it.
    let before_update = Baseline::stored(&profile.state)
        .unwrap_or_default()
        .filter(|baseline| baseline.host_change(&desired.host).is_some());
    let is_proof = !is_unchanged && plan.mode == Mode::Prove;
    let is_settled = health.is_up() && !profile.state.journal().exists();
    let stores_baseline = is_settled && (is_proof || before_update.is_none());
    let update_losses = match before_update {
        Some(baseline) if stores_baseline => losses(&baseline, &health),
        _ => Vec::new(),
    };
    let compared = ended
        .compared
        .map(|(baseline, scope)| differences(&baseline, &health, &scope));
    let report = ApplyReport {
        outcome: ended.outcome,
        changes,
        gateway: match plan.gateway {
            _ if !plan.mode.touches_gateway() => GatewayAction::Keep,
            GatewayAction::Reload if health.gateway != observed.health.gateway => {
                GatewayAction::Restart("a reload was not enough".into())
            }
            _ => plan.gateway.clone(),
        },
        failure: ended.failure,
        generation,
        health,
        differences: compared.unwrap_or_default(),
        update_losses,
        had_gateway: observed.health.gateway.is_some(),
    };
    // What is done is done, and the exit code must say so.
    let stored = if stores_baseline {
        Baseline::store(&profile.state, &report.generation.id, &report.health, &host)
    } else {
        Ok(())
    };
    if let Err(error) = stored.and_then(|()| add_to_history(context, proposal, request, &report)) {
        context
            .report
            .warn(&format!("could not add this to the history: {error:#}"));
    }
    Ok(report)
}

/// Who has made a change, for the history.
pub fn author(context: &Context, request: &ApplyRequest) -> String {
    let profile = &context.profile;
    let user = ["SUDO_USER", "USER", "USERNAME"]
        .iter()
        .find_map(|it| profile.env.get(it));
    match request.initiator.is_person() {
        false => "supervisor",
        true if profile.is_inside_gateway() => "agent",
        true => user.unwrap_or("user"),
    }
    .to_owned()
}

fn add_to_history(
    context: &Context,
    proposal: &Proposal,
    request: &ApplyRequest,
    report: &ApplyReport,
) -> Result<()> {
    let state = &context.profile.state;
    let tried = &proposal.desired.generation;
    let is_committed = !state.journal().exists();
    let is_unchanged = report.outcome == Outcome::Unchanged;
    let is_serving =
        report.outcome == Outcome::Proven || (is_unchanged && report.health.is_proven());
    History::update(state, |history| {
        if is_serving && is_committed && history.proven.last() != Some(&tried.id) {
            history.mark_proven(&tried.id);
        }
        if is_serving && !request.initiator.is_person() {
            history
                .holds
                .retain(|hold| hold.is_in_force(Timestamp::now()));
        }
        if request.adds_event && !is_unchanged {
            let lost = report.update_losses.iter();
            history.events.push(HistoryEvent {
                at: Timestamp::now(),
                command: request.command.into(),
                changes: summary_of(&proposal.observed.base, tried),
                by: Some(author(context, request)),
                outcome: report.outcome,
                generation: tried.id.clone(),
                plugins: tried.versions(),
                changed: proposal.plan.changed.clone(),
                error: report
                    .failure
                    .as_ref()
                    .map(|failure| context.report.redact(&failure.message)),
                hermes: Some(proposal.desired.host.version().to_owned()),
                hermes_before: proposal
                    .desired
                    .switch
                    .as_ref()
                    .map(|it| it.from.version().to_owned()),
                lost: lost.map(|loss| context.report.redact(loss)).collect(),
            });
        }
    })
}

/// Runs however the apply ended. It marks an error that came after a change, so that it is not
/// taken for a refusal.
pub fn tidy_up(
    context: &Context,
    proposal: &Proposal,
    before: &[Option<Vec<u8>>; 2],
    result: Result<ApplyReport>,
) -> Result<ApplyReport> {
    let state = &context.profile.state;
    let warn_on_error = |what: &str, done: Result<()>| {
        if let Err(error) = done {
            context.report.warn(&format!("could not {what}: {error:#}"));
        }
    };
    let has_changed = pointer_and_journal(state) != *before;
    warn_on_error(
        "move the plugins' data",
        finish_data_changes(&context.profile),
    );
    if !proposal.plan.is_idle {
        warn_on_error(
            "tidy up",
            garbage::collect(
                context,
                &proposal.desired.generation,
                &proposal.desired.host,
            ),
        );
    }
    if has_changed {
        result.map_err(after_change)
    } else {
        result
    }
}
