//! Goes back from a generation that has failed its probation.

use anyhow::Result;
use jiff::Timestamp;

use super::{ApplyReport, Options, Proposal, Transaction, Workspace, note_file};
use crate::health::{ChangeScope, Failure, Probation, regressions};
use crate::hermes::Host;
use crate::state::{Generation, History, HistoryEvent, Outcome};

/// `reason` is the supervisor's. `None` if going back is of no use, or is no longer called for.
pub fn go_back(
    transaction: &Transaction,
    workspace: &Workspace,
    host: &Host,
    probation: &Probation,
    reason: Failure,
    options: &Options,
) -> Result<Option<ApplyReport>> {
    let state = &workspace.state;
    let failed = Generation::current(state)?;
    let base = Generation::load(state, &probation.base)?;
    if failed.id != probation.generation || state.journal().exists() || base.host_change(host).is_some() {
        return Ok(None);
    }
    let subject = workspace.subject(host, &failed);
    subject.ensure_hermes_starts()?;
    let still_shown = regressions(&probation.baseline, &subject.assess(), &probation.change);
    let shown =
        still_shown.into_iter().map(|problem| problem.failure).find(|it| it.is_transient == reason.is_transient);
    if reason.is_transient && shown.is_none() {
        return Ok(None);
    }

    // The holds are written first, so that an automatic apply after a crash here does not bring the change back.
    let message = workspace.report.redact(&reason.message);
    History::update(state, |history| {
        history.hold(&failed, &base, &message, reason.is_transient.then(Timestamp::now));
        history.holds.iter_mut().filter(|hold| hold.reason == message).for_each(|it| it.probation = Some(probation.id));
    })?;
    note_file(workspace)?;
    let switch_to = |generation: &Generation| {
        transaction.run_unrecorded(Proposal::for_generation(workspace, host.clone(), generation.clone())?, options)
    };
    let mut report = switch_to(&base).inspect_err(|_| drop(release_holds(workspace, probation.id)))?;

    let without = regressions(&probation.baseline, &report.health, &ChangeScope::default());
    let fails_without_it = shown.is_some_and(|first| without.iter().any(|second| first.is_same_as(&second.failure)));
    if report.generation.id != base.id || fails_without_it {
        workspace.report.say("The generation before it does no better, so no plugin is blamed");
        release_holds(workspace, probation.id)?;
        return if report.generation.id == base.id { switch_to(&failed).map(|_| None) } else { Ok(None) };
    }
    History::update(state, |history| {
        history.mark_disproven(&failed.id);
        history.events.push(HistoryEvent {
            at: Timestamp::now(),
            command: options.command.into(),
            outcome: Outcome::RolledBack,
            generation: failed.id.clone(),
            plugins: failed.versions(),
            changed: probation.change.changed.clone(),
            error: Some(message),
        });
    })?;
    report.outcome = Outcome::RolledBack;
    report.failure = Some(reason);
    Ok(Some(report))
}

/// Lets automatic applies bring back what this probation held.
pub fn release_holds(workspace: &Workspace, probation: u64) -> Result<()> {
    History::update(&workspace.state, |history| history.holds.retain(|hold| hold.probation != Some(probation)))
}
