//! Decides which reports a publisher is still owed. It does no I/O.

use serde::{Deserialize, Serialize};

use super::notifications::is_serving;
use super::observation::Observation;
use crate::package::{ErrorClass, ReleaseOutcome};
use crate::state::{Feedback, ReleaseResult};

/// What has been reported of one release.
#[derive(Clone, PartialEq, Serialize, Deserialize)]
pub struct Reported {
    /// What the last apply had made of it then.
    pub result: ReleaseResult,
    pub sent: ReleaseOutcome,
}

/// What each publisher should know now. An entry that differs from its earlier one is to be sent.
pub fn bring_up_to_date(
    earlier: &[Reported],
    feedback: &Feedback,
    observation: &Observation,
) -> Vec<Reported> {
    let latest = |result: &ReleaseResult| {
        let last_sent = earlier
            .iter()
            .find(|it| it.result == *result)
            .map(|it| it.sent);
        Reported {
            result: result.clone(),
            sent: since_proof(result, observation)
                .or(last_sent)
                .unwrap_or(result.outcome),
        }
    };
    let is_confirmed = |probation| {
        let progress = observation.stability.progress_of(probation);
        progress.is_some_and(|progress| progress.is_blame_confirmed)
    };
    let is_due = |result: &&ReleaseResult| {
        result.awaits.is_none_or(is_confirmed) || earlier.iter().any(|it| it.result == **result)
    };
    feedback.results.iter().filter(is_due).map(latest).collect()
}

/// What has become of a release that was proven, and is still in place.
fn since_proof(result: &ReleaseResult, observation: &Observation) -> Option<ReleaseOutcome> {
    let ReleaseResult {
        label,
        version,
        outcome,
        ..
    } = result;
    let wanted = &observation.generation.origin.wanted;
    if *outcome != ReleaseOutcome::Proven || !wanted.has_release(label, version) {
        return None;
    }
    if observation.stability.quarantine.contains_key(label) {
        return Some(ReleaseOutcome::Failed(ErrorClass::Crash));
    }
    let health = observation.health;
    let is_healthy = health.is_healthy(label);
    let has_passed = is_healthy && is_serving(health) && !observation.is_on_probation;
    has_passed.then_some(ReleaseOutcome::Passed)
}
