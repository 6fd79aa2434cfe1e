//! `try --soak`: a probation that the command waits for.

use std::time::Duration;

use anyhow::{Context as _, Result};

use super::apply::ProofFlags;
use crate::apply::{ApplyReport, Transaction, Workspace, probation};
use crate::control::SupervisorRecord;
use crate::health::{Failure, Probation};
use crate::model::Period;
use crate::os::wait_for;
use crate::state::{Outcome, ProbationResult, Stability};

/// Gives `proven` back as it is now if the generation lasts, and otherwise the report of going back.
///
/// It is stricter than the supervisor in two ways, since a gate is short and has no outages to ride out: one crash
/// fails it, and so does a plugin that was healthy at the proof and is not at the end.
pub fn soak(workspace: &Workspace, proven: ApplyReport, length: Period, limit: Period) -> Result<ApplyReport> {
    let state = &workspace.state;
    let terms = Probation::of(state, &proven.generation.id)?.context("the generation is not on probation")?;
    let bar = workspace.report.begin(&format!("Soaking for {length}"), None);
    let ended = wait_for(length.0.saturating_add(limit.0), || {
        std::thread::sleep(Duration::from_millis(200));
        if SupervisorRecord::live(state).is_none() {
            return Some(Err("the supervisor ended".to_owned()));
        }
        let stability = Stability::load(state).ok()?;
        match (&stability.progress_of(terms.id)?.result, stability.crashes.last()) {
            (Some(ProbationResult::Failed { reason, .. }), _) => Some(Err(reason.clone())),
            (_, Some(crash)) => {
                Some(Err(format!("after {}, the gateway {}", Period::seconds(crash.lifetime.as_secs()), crash.how)))
            }
            (Some(_), None) => Some(Ok(())),
            (None, None) => None,
        }
    });
    drop(bar);
    let host = workspace.host()?;
    let health = workspace.subject(&host, &proven.generation).assess();
    let was_well = |key: &_| proven.health.problems().iter().all(|earlier| earlier.key() != *key);
    let newly_failing = health.problems().into_iter().find(|problem| was_well(&problem.key()));
    let why = match (ended, newly_failing) {
        (Some(Ok(())), None) => {
            workspace.report.say(&format!("It has lasted for {length}"));
            return Ok(ApplyReport { health, ..proven });
        }
        (Some(Err(why)), _) => why,
        (Some(Ok(())), Some(problem)) => problem.failure.message,
        (None, _) => "the gateway did not keep running".into(),
    };
    let failure = Failure { hint: None, ..Failure::new(format!("it failed its soak: {why}"), "") };
    let options = ProofFlags { timeout: limit, ..ProofFlags::default() }.options("probation");
    let gone_back =
        probation::go_back(&Transaction::begin(workspace)?, workspace, &host, &terms, failure.clone(), &options)?;
    Ok(gone_back.unwrap_or(ApplyReport { outcome: Outcome::LeftInPlace, failure: Some(failure), health, ..proven }))
}
