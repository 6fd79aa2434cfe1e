//! The jobs that the supervisor starts, each as a process of its own. Whatever they print goes to
//! its log.

use std::time::Duration;

use anyhow::Result;

use super::auto_apply::{Trigger, auto_apply};
use super::probation::{FailedProbation, go_back, release_holds};
use crate::apply::{ApplyReport, ApplyRequest, RestartPolicy, Target, Transaction, apply};
use crate::health::{Baseline, Failure, Probation};
use crate::hermes::{HermesBroken, Host, gateway};
use crate::lifecycle::{Supervision, replace_older_supervisor};
use crate::model::is_caused_by;
use crate::package::Unavailable;
use crate::profile::Context;
use crate::state::{Generation, Outcome, ProbationResult, RunsUnder, Stability, SupervisorRecord};

/// The gateway waits for a settling, which therefore must not wait long for a suspended command.
const SETTLE_LOCK_LIMIT: Duration = Duration::from_secs(10);

/// What a job's process is to do.
#[derive(Clone, Copy)]
pub enum JobOrder {
    AutoApply(Trigger),
    /// Prove the staged generation, or go back.
    Settle {
        takeover: bool,
    },
    /// Prove everything on a Hermes that has changed, and record what that has cost.
    Review,
    /// Go back from the generation that failed this probation.
    GoBack {
        probation: u64,
    },
    ReleaseHolds {
        probation: u64,
    },
    /// Replace a supervisor that runs another version of this program.
    ReplaceSupervisor,
    /// Leave this profile to the supervisor of the gateway that now serves it.
    JoinServer,
}

/// `None` if the job has changed nothing that is worth telling.
pub fn run_job(context: &Context, order: JobOrder) -> Result<Option<ApplyReport>> {
    let state = &context.profile.state;
    let is_awaited_by_gateway = matches!(
        order,
        JobOrder::Settle { .. } | JobOrder::AutoApply(Trigger::Update)
    );
    if !is_awaited_by_gateway {
        context.stand_back_for_updates();
    }
    let host = context.profile.host()?;
    let transaction = if is_awaited_by_gateway {
        Transaction::begin_within(context, SETTLE_LOCK_LIMIT)?
    } else {
        Transaction::begin(context)?
    };
    let gateway_state = &context.profile.gateway_profile().state;
    let supervisor = SupervisorRecord::live(gateway_state).or(SupervisorRecord::live(state));
    // A served profile's `uninstall` leaves the supervisor running.
    let is_uninstalled = context.profile.server.is_some() && !context.profile.is_managed();
    if supervisor.is_none_or(|record| record.is_quitting) || is_uninstalled {
        return Ok(None);
    }
    let had_autostart = state.settings().autostart;
    let report = match order {
        JobOrder::AutoApply(trigger) => auto_apply(&transaction, host, trigger)?,
        JobOrder::Settle { takeover } => Some(settle(&transaction, host, takeover)?),
        JobOrder::Review => review(&transaction, host)?,
        JobOrder::GoBack { probation } => {
            return go_back_after_probation(&transaction, &host, probation);
        }
        JobOrder::ReleaseHolds { probation } => {
            return release_holds(state, probation).map(|()| None);
        }
        JobOrder::JoinServer => return join_server(context).map(|()| None),
        JobOrder::ReplaceSupervisor => {
            return Supervision::own(context)
                .replace_supervisor()
                .map(|()| None);
        }
    };
    let Some(report) = report else {
        return Ok(None);
    };
    Supervision::new(context).share_choices()?;
    if state.settings().autostart != had_autostart {
        follow_autostart_setting(context)?;
    }
    replace_older_supervisor(context)?;
    Ok((report.outcome != Outcome::Unchanged).then_some(report))
}

/// Whether a job that failed in this way may succeed later, with no change by anyone.
pub fn is_worth_retrying(error: &anyhow::Error) -> bool {
    is_caused_by::<Unavailable>(error) || is_caused_by::<HermesBroken>(error)
}

fn settle(transaction: &Transaction, host: Host, takeover: bool) -> Result<ApplyReport> {
    let mut request = ApplyRequest::automatic("start");
    request.consent.takeover = takeover;
    apply(
        transaction,
        host,
        Target::Running(RestartPolicy::OnOwnMismatch),
        &request,
    )
}

/// `None` if another apply has proven the plugins on this Hermes meanwhile.
fn review(transaction: &Transaction, host: Host) -> Result<Option<ApplyReport>> {
    let context = transaction.context;
    let proven = Baseline::stored(&context.profile.state)?;
    let Some(change) = proven.and_then(|proven| proven.host_change(&host)) else {
        return Ok(None);
    };
    // A gateway that has been stopped since stays stopped, and is reviewed when it next runs.
    if gateway::find(context.profile.gateway_home()).is_none() {
        return Ok(None);
    }
    context.report.say(&change);
    let request = ApplyRequest {
        proves_again: true,
        ..ApplyRequest::automatic("hermes-update")
    };
    let target = Target::Running(RestartPolicy::OnOwnMismatch);
    apply(transaction, host, target, &request).map(Some)
}

fn go_back_after_probation(
    transaction: &Transaction,
    host: &Host,
    id: u64,
) -> Result<Option<ApplyReport>> {
    let state = &transaction.context.profile.state;
    let probations = Probation::in_force(state, &Generation::current_id(state)?)?;
    let probation = probations.iter().find(|probation| probation.id == id);
    let stability = Stability::load(state)?;
    let (Some(probation), Some(progress)) = (probation, stability.progress_of(id)) else {
        return Ok(None);
    };
    let Some(ProbationResult::Failed { reason, blamed }) = progress.result.clone() else {
        return Ok(None);
    };
    let has_crashed = progress.has_crashed_too_often();
    let case = FailedProbation {
        probation,
        failure: Failure {
            is_circumstantial: has_crashed && progress.has_unknown_crash,
            ..Failure::new(reason, "see `hermesctl logs`")
        },
        blamed,
        has_crashed,
        awaits_control: has_crashed && !progress.is_blame_confirmed,
    };
    go_back(
        transaction,
        host,
        &case,
        ApplyRequest::automatic("probation"),
    )
}

/// A supervisor in the foreground is left to whoever runs it.
fn follow_autostart_setting(context: &Context) -> Result<()> {
    let record = SupervisorRecord::live(&context.profile.gateway_profile().state);
    if record.is_some_and(|record| record.runs_under != RunsUnder::Foreground) {
        let supervision = Supervision::new(context);
        supervision.sync_autostart()?;
        supervision.ensure_supervisor()?;
    }
    Ok(())
}

/// The shared supervisor comes first, since ending this profile's own may end this job with it.
fn join_server(context: &Context) -> Result<()> {
    let Some(server) = &context.profile.server else {
        return Ok(());
    };
    context.report.warn(&format!(
        "the gateway of the profile {} now serves this one, so its supervisor takes over",
        server.home.profile
    ));
    let supervision = Supervision::new(context);
    supervision.share_choices()?;
    supervision.sync_autostart()?;
    supervision.ensure_supervisor()?;
    supervision.retire_own_supervisor()
}
