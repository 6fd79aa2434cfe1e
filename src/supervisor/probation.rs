//! Decides whether what the monitor sees fails a probation. It does no I/O.
//!
//! Minutes have passed since the proof, so a regression counts only if nothing but the change can
//! well explain it.

use std::collections::{BTreeMap, BTreeSet};
use std::time::Duration;

use super::world::Moment;
use crate::health::{
    Failure, FaultSource, Health, Probation, Problem, ProblemSubject, regressions,
};
use crate::model::Tier;
use crate::spec::Remedy;

/// A plugin that fails to load is tried again, so it takes this many gateways to judge it.
const LOADS_TO_JUDGE: usize = 3;
/// What may be an outage gets this long beyond its grace. Then the earlier generation gets to show
/// whether it is one.
const OUTAGE_PATIENCE: Duration = Duration::from_secs(60);

/// Remembers how long each problem has lasted during a probation.
#[derive(Default)]
pub struct ProbationJudge {
    probation: u64,
    cases: BTreeMap<(ProblemSubject, FaultSource), Case>,
}

struct Case {
    since: Moment,
    /// The pids of the gateways that have shown it.
    gateways: BTreeSet<u32>,
}

impl ProbationJudge {
    /// `health` is of a gateway that is up. `is_edited` says whether the user's settings have
    /// changed since the proof.
    pub fn step(
        &mut self,
        probation: &Probation,
        health: &Health,
        is_edited: bool,
        now: Moment,
    ) -> Option<Failure> {
        if std::mem::replace(&mut self.probation, probation.id) != probation.id {
            self.cases.clear();
        }
        let mut found = regressions(&probation.baseline, health, &probation.change);
        found.retain(|problem| problem.source == FaultSource::Calls || !is_edited);
        self.cases
            .retain(|key, _| found.iter().any(|problem| problem.key() == *key));
        found.into_iter().find_map(|problem| {
            let case = self.cases.entry(problem.key()).or_insert(Case {
                since: now,
                gateways: BTreeSet::new(),
            });
            case.gateways
                .extend(health.gateway.map(|gateway| gateway.pid));
            let is_transient = counts(&problem, case, probation, health, now)?;
            Some(Failure {
                is_transient,
                ..problem.failure
            })
        })
    }
}

/// `None` if it does not count, or not yet. Otherwise, whether it may be an outage after all.
fn counts(
    problem: &Problem,
    case: &Case,
    probation: &Probation,
    health: &Health,
    now: Moment,
) -> Option<bool> {
    let lasted = now.saturating_sub(case.since);
    let (fault, is_changed) = match &problem.subject {
        ProblemSubject::Plugin(label) => (
            health.plugins[label].fault.as_ref(),
            probation.change.changed.contains(label),
        ),
        ProblemSubject::Agent(_) => (None, false),
    };
    let is_check = matches!(problem.source, FaultSource::Check(_));
    match fault {
        Some(fault) if fault.tier <= Tier::Loaded => {
            (case.gateways.len() >= LOADS_TO_JUDGE).then_some(false)
        }
        // Its manifest says that only the user can mend it.
        Some(fault) if is_check && fault.remedy == Remedy::Tell => None,
        _ if problem.failure.is_transient || (is_check && !problem.grace.is_zero()) => {
            (is_changed && lasted >= problem.grace.saturating_add(OUTAGE_PATIENCE)).then_some(true)
        }
        _ => (lasted >= problem.grace).then_some(false),
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::health::{
        Fault, PluginHealth, baseline, called, change, failing, failing_at, live, report,
    };
    use crate::model::GenerationId;
    use crate::os::ProcessId;

    const GRACE: Duration = Duration::from_secs(30);

    fn failing_check(remedy: Remedy) -> PluginHealth {
        failing(Fault {
            source: FaultSource::Check(0),
            grace: GRACE,
            remedy,
            ..Fault::for_now(Tier::Live, "down")
        })
    }

    /// Looks every ten seconds, at a new gateway each minute. Gives the second at which the
    /// probation fails, and whether that may be an outage.
    fn verdict(plugin: PluginHealth, is_changed: bool, is_edited: bool) -> Option<(u64, bool)> {
        let probation = Probation {
            id: 1,
            generation: GenerationId::of(&"after"),
            base: GenerationId::of(&"before"),
            baseline: baseline(&report(Some(live(&[])), vec![])),
            change: change(is_changed),
            settings: None,
        };
        let mut judge = ProbationJudge::default();
        let mut health = report(Some(plugin), vec![]);
        (0..600).step_by(10).find_map(|second: u64| {
            health.gateway = Some(ProcessId {
                pid: second as u32 / 60,
                start: 0,
                boot: 0,
            });
            let failure =
                judge.step(&probation, &health, is_edited, Duration::from_secs(second))?;
            Some((second, failure.is_transient))
        })
    }

    #[test]
    fn a_regression_fails_a_probation_only_once_nothing_else_explains_it() {
        let cases = [
            ("all is well", live(&[]), true, false, None),
            (
                "its tool always raises",
                called(3, 3),
                true,
                false,
                Some((0, false)),
            ),
            (
                "its tool always raises, after an edit by hand",
                called(3, 3),
                true,
                true,
                Some((0, false)),
            ),
            (
                "it does not load",
                failing_at(Tier::Loaded),
                true,
                false,
                Some((120, false)),
            ),
            (
                "it does not load, after an edit by hand",
                failing_at(Tier::Loaded),
                true,
                true,
                None,
            ),
            (
                "its server is down",
                failing_check(Remedy::Wait),
                true,
                false,
                Some((90, true)),
            ),
            (
                "an unchanged plugin's server is down",
                failing_check(Remedy::Wait),
                false,
                false,
                None,
            ),
            (
                "only the user can mend it",
                failing_check(Remedy::Tell),
                true,
                false,
                None,
            ),
        ];
        for (name, plugin, is_changed, is_edited, expected) in cases {
            assert_eq!(verdict(plugin, is_changed, is_edited), expected, "{name}");
        }
    }
}
