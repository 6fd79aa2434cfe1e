//! `try --soak`: a probation that the command waits for.

use std::time::Duration;

use anyhow::{Context as _, Result};

use super::probation::{FailedProbation, go_back};
use crate::apply::{ApplyReport, Transaction};
use crate::health::{Assessor, Finding, Probation};
use crate::model::Period;
use crate::os::wait_for;
use crate::profile::{ApplyRequest, Context};
use crate::state::{Outcome, ProbationResult, Stability, SupervisorRecord};

/// Gives `proven` back as it is now if the generation lasts, and otherwise the report of going
/// back.
///
/// It is stricter than the supervisor in two ways, since a gate is short and has no outages to ride
/// out: one crash fails it, and so does a plugin that was healthy at the proof and is not at the
/// end.
pub fn soak(
    context: &Context,
    proven: ApplyReport,
    length: Period,
    limit: Period,
) -> Result<ApplyReport> {
    let state = &context.profile.state;
    let terms = Probation::of(state, &proven.generation.id)?
        .context("the generation is not on probation")?;
    let bar = context.report.begin(&format!("Soaking for {length}"), None);
    let ended = wait_for(length.0.saturating_add(limit.0), || {
        std::thread::sleep(Duration::from_millis(200));
        if SupervisorRecord::live(state).is_none() {
            return Some(Err("the supervisor ended".to_owned()));
        }
        let stability = Stability::load(state).ok()?;
        match (
            &stability.progress_of(terms.id)?.result,
            stability.crashes.last(),
        ) {
            (Some(ProbationResult::Failed { reason, .. }), _) => Some(Err(reason.clone())),
            (_, Some(crash)) => Some(Err(format!(
                "after {}, the gateway {}",
                Period::seconds(crash.lifetime.as_secs()),
                crash.how
            ))),
            (Some(_), None) => Some(Ok(())),
            (None, None) => None,
        }
    });
    drop(bar);
    let host = context.profile.host()?;
    let health = Assessor::new(&context.profile, &host, &proven.generation).assess();
    let earlier = proven.health.findings();
    let is_new = |finding: &Finding| earlier.iter().all(|it| it.key() != finding.key());
    let newly_failing = health.findings().into_iter().find(is_new);
    let why = match (ended, newly_failing) {
        (Some(Ok(())), None) => {
            context
                .report
                .say(&format!("It has kept working for {length}"));
            return Ok(ApplyReport { health, ..proven });
        }
        (Some(Err(why)), _) => why,
        (Some(Ok(())), Some(finding)) => finding.message,
        (None, _) => "the gateway did not keep running".into(),
    };
    let failure = Finding::without_hint(format!("it failed its soak: {why}"));
    let request = ApplyRequest {
        timeout: limit.0,
        ..ApplyRequest::new("probation")
    };
    let case = FailedProbation {
        probation: &terms,
        failure: failure.clone(),
        blamed: None,
        has_crashed: false,
        awaits_control: false,
    };
    let gone_back = go_back(&Transaction::begin(context)?, &host, &case, request)?;
    Ok(gone_back.unwrap_or(ApplyReport {
        outcome: Outcome::LeftInPlace,
        failure: Some(failure),
        health,
        ..proven
    }))
}
