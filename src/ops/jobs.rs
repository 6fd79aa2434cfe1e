//! The jobs that the supervisor starts, each as a process of its own. Whatever they print goes to
//! its log.

use std::time::Duration;

use anyhow::Result;

use super::auto_apply::auto_apply;
use super::probation::{FailedProbation, go_back, release_holds};
use crate::apply::{ApplyReport, Transaction, apply};
use crate::health::{Baseline, Finding, Probation};
use crate::hermes::{HermesBroken, Host, gateway};
use crate::lifecycle::Supervision;
use crate::model::{Reporter, explain, find_cause, is_caused_by, problem};
use crate::package::Unavailable;
use crate::profile::{ApplyRequest, Context, RestartPolicy, Target};
use crate::state::{Generation, Outcome, ProbationResult, RunsUnder, Stability, SupervisorRecord};
use crate::supervisor::webhook::{Deferred, Rejected};
use crate::supervisor::{Job, JobOrder, JobResult};

/// The gateway waits for a settling, which therefore must not wait long for a suspended command.
const SETTLE_LOCK_LIMIT: Duration = Duration::from_secs(10);

/// `order` is `None` if it cannot be read, as when a supervisor of another version has given it.
/// Gives no report if the job has changed nothing that is worth telling.
pub fn run_job(context: &Context, order: Option<JobOrder>) -> Result<Option<ApplyReport>> {
    let job = order.as_ref().map(|order| &order.job);
    if let Some(Job::Send(parcel)) = job {
        return parcel.send_once(&context.profile).map(|()| None);
    }
    let is_awaited_by_gateway = matches!(job, Some(Job::Settle { .. } | Job::Refit));
    if !is_awaited_by_gateway {
        context.stand_back_for_updates();
    }
    let host = context.unless_ours_to_install(context.profile.host())?;
    let transaction = if is_awaited_by_gateway {
        Transaction::begin_within(context, SETTLE_LOCK_LIMIT)?
    } else {
        Transaction::begin(context)?
    };
    let profile = &context.profile;
    let supervisor = SupervisorRecord::live(&profile.gateway_profile().state)
        .or(SupervisorRecord::live(&profile.state));
    // A served profile's `uninstall` leaves the supervisor running.
    let is_uninstalled = profile.server.is_some() && !profile.is_managed();
    if supervisor.is_none_or(|record| record.is_quitting) || is_uninstalled {
        return Ok(None);
    }

    let report = order
        .as_ref()
        .map(|order| carry_out(&transaction, host, order));
    let is_replaced = Supervision::new(context).replace_other_supervisor()?;
    match report {
        Some(report) => Ok(report?.filter(|it| it.outcome != Outcome::Unchanged)),
        None if is_replaced => Ok(None),
        None => Err(problem(
            "this hermesctl does not know the job",
            "run `hermesctl start`",
        )),
    }
}

pub fn result_of(ran: &Result<Option<ApplyReport>>, report: &dyn Reporter) -> JobResult {
    let summarise = |message: &str| JobResult::summarise(&report.redact(message));
    let error = match ran {
        Ok(Some(ApplyReport {
            outcome: Outcome::RollbackFailed,
            failure: Some(failure),
            ..
        })) => {
            return JobResult::Failed(summarise(&failure.message));
        }
        Ok(_) => return JobResult::Done,
        Err(error) => error,
    };
    let line = summarise(&explain(error).0);
    if is_caused_by::<Rejected>(error) {
        JobResult::Rejected(line)
    } else if let Some(deferred) = find_cause::<Deferred>(error) {
        JobResult::Deferred(line, deferred.pause)
    } else if is_caused_by::<Unavailable>(error) || is_caused_by::<HermesBroken>(error) {
        JobResult::Unavailable(line)
    } else {
        JobResult::Failed(line)
    }
}

fn carry_out(
    transaction: &Transaction,
    host: Host,
    order: &JobOrder,
) -> Result<Option<ApplyReport>> {
    let context = transaction.context;
    let state = &context.profile.state;
    let had_autostart = state.settings().autostart;
    let report = match order.job {
        Job::Apply | Job::Follow | Job::Refit => auto_apply(transaction, host, order)?,
        Job::Settle { takeover } => Some(settle(transaction, host, takeover)?),
        Job::Review => review(transaction, host)?,
        Job::GoBack(probation) => return go_back_after_probation(transaction, &host, probation),
        Job::ReleaseHolds(probation) => {
            return release_holds(transaction, probation).map(|()| None);
        }
        Job::JoinServer => return join_server(context).map(|()| None),
        Job::Send(_) | Job::ReplaceSupervisor => None,
    };
    if report.is_some() {
        Supervision::new(context).share_choices()?;
        if state.settings().autostart != had_autostart {
            follow_autostart_setting(context)?;
        }
    }
    Ok(report)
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
        failure: Finding {
            is_circumstantial: progress.has_unknown_crash,
            ..Finding::new(reason, "see `hermesctl logs`")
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
