//! Decides whether what the monitor sees fails a probation. It does no I/O.
//!
//! The change was proven, and minutes have passed since. So only the own failure of a
//! changed plugin or of a new Hermes counts. Anything else is told, and takes nothing back.

use std::collections::{BTreeMap, BTreeSet};
use std::time::Duration;

use super::world::Moment;
use crate::health::{
    Finding, FindingKey, Health, PluginHealth, Probation, Stopwatch, Subject, Symptom, Vital,
    regressions,
};
use crate::model::{FailureClass, Tier, TurnCounts};
use crate::spec::Remedy;
use crate::state::Hold;

/// A plugin that fails to load is tried again, so it takes this many gateways to judge it.
const LOADS_TO_JUDGE: usize = 3;

/// Remembers how long each finding has lasted during a probation.
#[derive(Default)]
pub struct ProbationJudge {
    stopwatch: Stopwatch,
    /// The pids of the gateways that have shown each finding.
    gateways: BTreeMap<FindingKey, BTreeSet<u32>>,
}

impl ProbationJudge {
    /// `health` is of a gateway that is up. `is_edited` says whether the user's settings have
    /// changed since the proof. Gives the finding that fails the probation.
    pub fn step(
        &mut self,
        probation: &Probation,
        health: &Health,
        is_edited: bool,
        now: Moment,
    ) -> Option<Finding> {
        let mut found = regressions(&probation.baseline, health, &probation.change);
        found.retain(|finding| {
            matches!(finding.symptom, Symptom::Calls | Symptom::Hangs) || !is_edited
        });
        // Any code fails where there are no descriptors or no room.
        let is_lacking = |vital| health.harm_to(&Subject::Vital(vital)).is_some();
        if [Vital::Descriptors, Vital::Heartbeat]
            .into_iter()
            .any(is_lacking)
        {
            found.clear();
        }
        let goes_on = |key: &FindingKey| found.iter().any(|finding| finding.key() == *key);
        self.stopwatch.begin_round(now);
        self.stopwatch.retain(goes_on);
        self.gateways.retain(|key, _| goes_on(key));
        if !is_edited && fails_turns_by_itself(probation, health) {
            return health.harm_to(&Subject::Turns).cloned();
        }
        found.into_iter().find(|finding| {
            let Some(label) = finding.plugin() else {
                return false;
            };
            let gateways = self.gateways.entry(finding.key()).or_default();
            gateways.extend(health.gateway.map(|gateway| gateway.pid));
            let lasted = self.stopwatch.see(finding.key());
            probation.change.changed.contains(label)
                && is_own_failure(finding, &health.plugins[label], gateways.len(), lasted)
        })
    }
}

/// Whether a new Hermes keeps failing real turns that the agent has answered before, with no key, quota,
/// network or plugin to explain it.
fn fails_turns_by_itself(probation: &Probation, health: &Health) -> bool {
    let failure = health.turns.as_ref().and_then(TurnCounts::lasting_failure);
    let is_machines = health
        .harms
        .iter()
        .any(|it| matches!(it.subject, Subject::Vital(_)));
    let has_answered_since = health.turns.as_ref().is_some_and(|it| it.answered > 0);
    probation.change.has_hermes
        && (probation.baseline.has_answered || has_answered_since)
        && failure.is_some_and(|it| it.class == FailureClass::Unknown)
        && !is_machines
}

/// The probations that took a plugin back for calls which raise in its earlier version too.
pub fn gone_back_in_vain<'a>(
    holds: &'a [Hold],
    health: &'a Health,
) -> impl Iterator<Item = u64> + 'a {
    holds.iter().filter_map(|hold| {
        let raising = health.plugins.get(hold.part.label()?)?.always_raising();
        let does_no_better = !hold.raised.is_empty() && hold.raised.is_subset(&raising);
        if does_no_better { hold.probation } else { None }
    })
}

/// False for what a server, the network or the user may be behind, and for what is too young to tell.
fn is_own_failure(
    finding: &Finding,
    plugin: &PluginHealth,
    gateways: usize,
    lasted: Duration,
) -> bool {
    let is_check = matches!(finding.symptom, Symptom::Check(_));
    // A server may be behind a check, and a manifest says `tell` of what only the user can mend.
    let is_excused_check =
        is_check && (finding.remedy == Remedy::Tell || !finding.patience().is_zero());
    if plugin.is_turned_off() {
        false
    } else if finding.tier <= Tier::Loaded {
        gateways >= LOADS_TO_JUDGE
    } else {
        !finding.is_transient && !is_excused_check && lasted >= finding.patience()
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::health::{baseline, called, change, failing, failing_at, live, report};
    use crate::model::GenerationId;
    use crate::os::ProcessId;

    const GRACE: Duration = Duration::from_secs(30);

    fn failing_check(remedy: Remedy) -> PluginHealth {
        failing(Finding {
            symptom: Symptom::Check(0),
            grace: GRACE,
            remedy,
            ..Finding::for_now(Tier::Live, "down")
        })
    }

    /// Looks every ten seconds, at a new gateway each minute. Gives the second at which the
    /// probation fails.
    fn verdict(plugin: PluginHealth, is_changed: bool, is_edited: bool) -> Option<u64> {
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
            judge.step(&probation, &health, is_edited, Duration::from_secs(second))?;
            Some(second)
        })
    }

    #[test]
    fn a_regression_fails_a_probation_only_once_nothing_else_explains_it() {
        let cases = [
            ("all is well", live(&[]), true, false, None),
            ("its hook always raises", called(3, 3), true, false, Some(0)),
            (
                "its hook always raises, after an edit by hand",
                called(3, 3),
                true,
                true,
                Some(0),
            ),
            (
                "it does not load",
                failing_at(Tier::Loaded),
                true,
                false,
                Some(120),
            ),
            (
                "an unchanged plugin does not load",
                failing_at(Tier::Loaded),
                false,
                false,
                None,
            ),
            (
                "an unchanged plugin's hook always raises",
                called(3, 3),
                false,
                false,
                None,
            ),
            (
                "the user has removed it",
                failing(Finding {
                    symptom: Symptom::TurnedOff,
                    ..Finding::certain(Tier::Installed, "gone", "")
                }),
                true,
                false,
                None,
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
                None,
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
