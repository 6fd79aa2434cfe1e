//! Goes back from a generation that has failed its probation.

use anyhow::Result;
use jiff::Timestamp;

use super::partners::stage_ways_back;
use crate::apply::{ApplyReport, ApplyRequest, Target, Transaction, apply, feedback, note_file};
use crate::health::{Assessor, ChangeScope, Failure, Probation, regressions};
use crate::hermes::Host;
use crate::state::{Generation, History, HistoryEvent, Outcome, Stability, State};

/// `reason` is the supervisor's. `None` if going back is of no use, or is no longer called for.
pub fn go_back(
    transaction: &Transaction,
    host: &Host,
    probation: &Probation,
    reason: Failure,
    request: ApplyRequest,
) -> Result<Option<ApplyReport>> {
    let context = transaction.context;
    let state = &context.profile.state;
    let failed = Generation::current(state)?;
    let base = Generation::load(state, &probation.base)?;
    if failed.id != probation.generation
        || state.journal().exists()
        || base.host_change(host).is_some()
    {
        return Ok(None);
    }
    let assessor = Assessor::new(&context.profile, host, &failed);
    assessor.ensure_hermes_starts()?;
    let problems = regressions(&probation.baseline, &assessor.assess(), &probation.change);
    let mut failures = problems.into_iter().map(|problem| problem.failure);
    let still_shown = failures.find(|failure| failure.is_transient == reason.is_transient);
    if reason.is_transient && still_shown.is_none() {
        return Ok(None);
    }
    // Between two crashes no plugin is loaded, and that says nothing about the cause.
    let cause = match &still_shown {
        Some(shown) if !has_failed_by_crashes(state, probation)? => shown,
        _ => &reason,
    };

    // The holds are written first, so that an automatic apply after a crash here does not bring the
    // change back.
    let message = context.report.redact(&reason.message);
    History::update(state, |history| {
        history.hold(
            &failed,
            &base,
            &message,
            reason.is_transient.then(Timestamp::now),
        );
        for hold in history
            .holds
            .iter_mut()
            .filter(|hold| hold.reason == message)
        {
            hold.probation = Some(probation.id);
        }
    })?;
    note_file(&context.profile)?;
    let request = ApplyRequest {
        adds_event: false,
        is_urgent: true,
        ..request
    };
    let switch_to = |generation: &Generation| {
        apply(
            transaction,
            host.clone(),
            Target::Stored(generation),
            &request,
        )
    };
    let staged = stage_ways_back(transaction, host, &base, probation.id, &message);
    let mut report = staged.and_then(|()| switch_to(&base)).inspect_err(|_| {
        let _ = release_holds(state, probation.id);
    })?;

    let has_gone_back = report.generation.id == base.id;
    let remaining = regressions(&probation.baseline, &report.health, &ChangeScope::default());
    let fails_without_it = still_shown.as_ref().is_some_and(|first| {
        remaining
            .iter()
            .any(|second| first.is_same_as(&second.failure))
    });
    if !has_gone_back || fails_without_it {
        context
            .report
            .say("The generation before it does no better, so no plugin is blamed");
        release_holds(state, probation.id)?;
        if has_gone_back {
            switch_to(&failed)?;
        }
        return Ok(None);
    }
    History::update(state, |history| {
        history.mark_disproven(&failed.id);
        history.events.push(HistoryEvent {
            at: Timestamp::now(),
            command: request.command.into(),
            outcome: Outcome::RolledBack,
            generation: failed.id.clone(),
            plugins: failed.versions(),
            changed: probation.change.changed.clone(),
            error: Some(message),
            hermes: Some(host.version().to_owned()),
            lost: Vec::new(),
        });
    })?;
    feedback::note_ending(
        context,
        &feedback::Ending {
            outcome: Outcome::RolledBack,
            failure: Some(cause),
            health: &report.health,
            before: &base.origin.wanted,
            tried: &failed.origin.wanted,
            after: &base.origin.wanted,
        },
    );
    report.outcome = Outcome::RolledBack;
    report.failure = Some(reason);
    Ok(Some(report))
}

fn has_failed_by_crashes(state: &State, probation: &Probation) -> Result<bool> {
    let stability = Stability::load(state)?;
    let progress = stability.progress_of(probation.id);
    Ok(progress.is_some_and(|progress| progress.has_crashed_too_often()))
}

/// Lets automatic applies bring back what this probation held.
pub fn release_holds(state: &State, probation: u64) -> Result<()> {
    History::update(state, |history| {
        history
            .holds
            .retain(|hold| hold.probation != Some(probation))
    })
}
