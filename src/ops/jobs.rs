//! The jobs that the supervisor starts, each as a process of its own. Whatever they print goes to
//! its log.

use std::time::Duration;

use anyhow::Result;

use super::auto_apply::{Trigger, auto_apply};
use super::probation::{go_back, release_holds};
use crate::apply::{ApplyReport, ApplyRequest, RestartPolicy, Target, Transaction, apply};
use crate::health::{Failure, Probation};
use crate::hermes::{HermesBroken, Host};
use crate::lifecycle::{Supervision, replace_older_supervisor};
use crate::model::is_caused_by;
use crate::package::Unavailable;
use crate::profile::Context;
use crate::state::{Outcome, ProbationResult, RunsUnder, Stability, SupervisorRecord};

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
    /// Go back from the generation that failed this probation.
    GoBack {
        probation: u64,
    },
    ReleaseHolds {
        probation: u64,
    },
    /// Replace a supervisor that runs another version of this program.
    ReplaceSupervisor,
}

/// `None` if the job has changed nothing that is worth telling.
pub fn run_job(context: &Context, order: JobOrder) -> Result<Option<ApplyReport>> {
    let state = &context.profile.state;
    let host = context.profile.host()?;
    let transaction = match order {
        JobOrder::Settle { .. } => Transaction::begin_within(context, SETTLE_LOCK_LIMIT)?,
        _ => Transaction::begin(context)?,
    };
    if SupervisorRecord::live(state).is_none_or(|record| record.is_quitting) {
        return Ok(None);
    }
    let had_autostart = state.settings().autostart;
    let report = match order {
        JobOrder::AutoApply(trigger) => auto_apply(&transaction, host, trigger)?,
        JobOrder::Settle { takeover } => Some(settle(&transaction, host, takeover)?),
        JobOrder::GoBack { probation } => {
            return go_back_after_probation(&transaction, &host, probation);
        }
        JobOrder::ReleaseHolds { probation } => {
            return release_holds(state, probation).map(|()| None);
        }
        JobOrder::ReplaceSupervisor => {
            return Supervision::new(context)
                .replace_supervisor()
                .map(|()| None);
        }
    };
    let Some(report) = report else {
        return Ok(None);
    };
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

fn go_back_after_probation(
    transaction: &Transaction,
    host: &Host,
    id: u64,
) -> Result<Option<ApplyReport>> {
    let state = &transaction.context.profile.state;
    let probation = Probation::all(state)?
        .into_iter()
        .find(|probation| probation.id == id);
    let result = Stability::load(state)?
        .progress_of(id)
        .and_then(|progress| progress.result.clone());
    let (
        Some(probation),
        Some(ProbationResult::Failed {
            reason,
            is_transient,
        }),
    ) = (probation, result)
    else {
        return Ok(None);
    };
    let reason = Failure {
        is_transient,
        ..Failure::new(reason, "see `hermesctl logs`")
    };
    go_back(
        transaction,
        host,
        &probation,
        reason,
        ApplyRequest::automatic("probation"),
    )
}

/// A supervisor in the foreground is left to whoever runs it.
fn follow_autostart_setting(context: &Context) -> Result<()> {
    let record = SupervisorRecord::live(&context.profile.state);
    if record.is_some_and(|record| record.runs_under != RunsUnder::Foreground) {
        let supervision = Supervision::new(context);
        supervision.sync_autostart()?;
        supervision.ensure_supervisor()?;
    }
    Ok(())
}
