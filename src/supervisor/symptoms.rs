//! Decides which of a profile's faults are symptoms, and which remedy each one asks for. It does
//! no I/O.

use std::collections::BTreeMap;
use std::time::Duration;

use super::remedies::{CheckSubject, Symptom};
use crate::health::{Baseline, Fault, FaultSource, Health, PluginHealth};
use crate::model::{Label, Tier};
use crate::spec::Remedy;

/// How often the monitor looks, and so the grace of a symptom that no manifest describes.
pub const LOOK_INTERVAL: Duration = Duration::from_secs(1);
/// A restart that no manifest asks for, and that has not helped, is in the end tried only this
/// often.
const RAREST_RESTART: Duration = Duration::from_secs(3600);

/// A gateway that loads none of our plugins reports only from its start-up hook, and Hermes runs that
/// some seconds after it says that it is ready.
const HOOK_GRACE: Duration = Duration::from_secs(15);

/// A staged generation waits for a start. If someone else's start has loaded it, it is to be proven
/// now.
pub fn symptoms(
    health: &Health,
    is_staged: bool,
    proven: Option<&Baseline>,
    longest_pause: Duration,
) -> BTreeMap<CheckSubject, Option<Symptom>> {
    let restart = |source, error: &str| Symptom {
        source,
        error: error.into(),
        grace: LOOK_INTERVAL,
        remedy: Remedy::Restart,
        longest_pause: RAREST_RESTART,
    };
    let is_absent =
        |it: &PluginHealth| it.is_turned_off() || it.is_left_out() || it.is_incompatible;
    let loads_no_plugin = health.plugins.values().all(is_absent);
    let of_gateway = match (&health.mismatch, is_staged) {
        (Some(why), false) if loads_no_plugin => Some(Symptom {
            grace: HOOK_GRACE,
            ..restart(FaultSource::Tier, why)
        }),
        (Some(why), false) => Some(restart(FaultSource::Tier, why)),
        (None, true) => Some(restart(
            FaultSource::Tier,
            "it runs a staged generation, which is still to be proven",
        )),
        _ => None,
    };
    let of_plugin = |label: &Label, fault: &Fault| {
        if fault.source == FaultSource::TurnedOff {
            return None;
        }
        let has_loaded = proven
            .and_then(|proven| proven.plugins.get(label))
            .is_some_and(|standing| standing.tier >= Some(Tier::Loaded));
        let has_failed_to_load =
            (fault.tier, fault.source, fault.is_final) == (Tier::Loaded, FaultSource::Tier, true);
        if has_failed_to_load && has_loaded {
            return Some(restart(fault.source, &fault.error));
        }
        let Fault {
            source,
            error,
            grace,
            remedy,
            ..
        } = fault.clone();
        (fault.tier == Tier::Live || fault.is_final).then_some(Symptom {
            source,
            error,
            grace,
            remedy,
            longest_pause,
        })
    };
    let mut symptoms = BTreeMap::from([(CheckSubject::Gateway, of_gateway)]);
    if !is_staged && health.mismatch.is_none() {
        for (label, plugin) in &health.plugins {
            let symptom = plugin
                .fault
                .as_ref()
                .and_then(|fault| of_plugin(label, fault));
            symptoms.insert(CheckSubject::Plugin(label.clone()), symptom);
        }
    }
    for part in &health.agent {
        let error = if part.lost { part.complaint() } else { None };
        let symptom = error.map(|error| Symptom {
            remedy: Remedy::Wait,
            ..restart(FaultSource::Tier, &error)
        });
        symptoms.insert(CheckSubject::Agent(part.id.clone()), symptom);
    }
    symptoms
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::health::{failing, live, report};

    #[test]
    fn a_gateway_that_loads_no_plugin_is_given_time_to_report() {
        let turned_off = failing(Fault {
            source: FaultSource::TurnedOff,
            ..Fault::certain(Tier::Installed, "gone", "")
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
            let found = symptoms(&health, false, None, Duration::MAX);
            assert_eq!(
                found[&CheckSubject::Gateway].as_ref().map(|it| it.grace),
                Some(expected)
            );
        }
    }
}
