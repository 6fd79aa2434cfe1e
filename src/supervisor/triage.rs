//! Decides which of a profile's findings the monitor treats, and with which remedy. It does no I/O.

use std::collections::BTreeMap;
use std::time::Duration;

use crate::health::{Baseline, Finding, Health, PluginHealth, Subject, Symptom, Vital};
use crate::model::Tier;
use crate::spec::Remedy;

/// How often the monitor looks, and so the grace of a finding that no manifest describes.
pub const LOOK_INTERVAL: Duration = Duration::from_secs(1);
/// A gateway that loads none of our plugins reports only from its start-up hook, and Hermes runs that
/// some seconds after it says that it is ready.
const HOOK_GRACE: Duration = Duration::from_secs(15);

/// Each subject that can be judged now, with `None` for one that needs no treatment.
pub fn triage(
    health: &Health,
    is_staged: bool,
    proven: Option<&Baseline>,
) -> BTreeMap<Subject, Option<Finding>> {
    let mut findings = BTreeMap::from([(Subject::Gateway, of_gateway(health, is_staged))]);
    if !is_staged && health.mismatch.is_none() {
        for (label, plugin) in &health.plugins {
            findings.insert(Subject::plugin(label), of_plugin(plugin, proven));
        }
    }
    for component in &health.agent {
        let complaint = if component.lost {
            component.complaint()
        } else {
            None
        };
        findings.insert(
            Subject::Agent(component.id.clone()),
            complaint.map(Finding::without_hint),
        );
    }
    for subject in Vital::ALL.map(Subject::Vital).into_iter().chain([
        Subject::Turns,
        Subject::OtherHooks,
        Subject::Hermes,
    ]) {
        let harm = health.harm_to(&subject).cloned();
        findings.insert(subject, harm);
    }
    findings
}

fn of_gateway(health: &Health, is_staged: bool) -> Option<Finding> {
    let is_absent =
        |it: &PluginHealth| it.is_turned_off() || it.is_left_out() || it.is_incompatible;
    let loads_no_plugin = health.plugins.values().all(is_absent);
    match (&health.mismatch, is_staged) {
        (Some(why), false) if loads_no_plugin => Some(restart_after(HOOK_GRACE, why)),
        (Some(why), false) => Some(restart_after(LOOK_INTERVAL, why)),
        // Someone else's start has loaded the staged generation.
        (None, true) => Some(restart_after(
            LOOK_INTERVAL,
            "it runs a staged generation, which is still to be proven",
        )),
        _ => None,
    }
}

fn of_plugin(plugin: &PluginHealth, proven: Option<&Baseline>) -> Option<Finding> {
    let finding = plugin.finding.as_ref()?;
    let standing = proven.and_then(|proven| proven.plugins.get(&plugin.label));
    let has_loaded_before = standing.is_some_and(|it| it.tier >= Some(Tier::Loaded));
    match (finding.symptom, finding.tier, finding.is_certain) {
        (Symptom::TurnedOff, ..) => None,
        (Symptom::Fails, Tier::Loaded, true) if has_loaded_before => {
            Some(restart_after(LOOK_INTERVAL, &finding.evidence))
        }
        (_, Tier::Live, _) | (.., true) => Some(finding.clone()),
        _ => None,
    }
}

fn restart_after(grace: Duration, evidence: &str) -> Finding {
    Finding {
        grace,
        remedy: Remedy::Restart,
        ..Finding::without_hint(evidence)
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::health::{failing, live, report};

    #[test]
    fn a_gateway_that_loads_no_plugin_is_given_time_to_report() {
        let turned_off = failing(Finding {
            symptom: Symptom::TurnedOff,
            ..Finding::certain(Tier::Installed, "gone", "")
        });
        for (plugin, expected) in [
            (None, HOOK_GRACE),
            (Some(turned_off), HOOK_GRACE),
            (Some(live(&[])), LOOK_INTERVAL),
        ] {
            let health = Health {
                mismatch: Some("no report".into()),
                ..report(plugin, vec![])
            };
            let found = triage(&health, false, None);
            assert_eq!(
                found[&Subject::Gateway].as_ref().map(|it| it.grace),
                Some(expected)
            );
        }
    }
}
