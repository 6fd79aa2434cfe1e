//! Decides when a finding gets its remedy. It does no I/O.

use std::collections::BTreeMap;
use std::time::Duration;

use super::world::Moment;
use crate::health::{Finding, Stopwatch, Subject, Symptom};
use crate::model::Backoff;
use crate::spec::Remedy;

const FIRST_PAUSE: Duration = Duration::from_secs(5);
/// A restart that no manifest asks for, and that has not helped, is in the end tried only this often.
const RAREST_RESTART: Duration = Duration::from_secs(3600);

/// What the monitor is to do about a finding.
#[derive(Debug, PartialEq)]
pub enum Treatment {
    Log(String),
    Apply(Remedy),
}

/// The subjects that are failing, and when each last got its remedy.
#[derive(Default)]
pub struct Remedies {
    stopwatch: Stopwatch<Subject>,
    cases: BTreeMap<Subject, Case>,
}

#[derive(Default)]
struct Case {
    last_seen: Option<(Symptom, Remedy)>,
    /// When the last remedy was applied, and the pause that must follow it.
    last_remedy: Option<(Moment, Duration)>,
}

impl Remedies {
    /// `findings` has an entry for every subject, with `None` for a healthy one. The pause between
    /// the remedies that a manifest asks for doubles up to `longest_pause`.
    pub fn step(
        &mut self,
        findings: BTreeMap<Subject, Option<Finding>>,
        longest_pause: Duration,
        now: Moment,
    ) -> Vec<Treatment> {
        self.stopwatch.begin_round(now);
        self.cases
            .retain(|subject, _| findings.contains_key(subject));
        let mut treatments = Vec::new();
        for (subject, finding) in findings {
            match finding {
                Some(finding) => {
                    treatments.extend(self.treat(subject, finding, longest_pause, now))
                }
                None => treatments.extend(self.discharge(subject, now)),
            }
        }
        treatments
    }

    /// A leak is gone for a while after each restart, so its backoff outlasts that.
    fn discharge(&mut self, subject: Subject, now: Moment) -> Option<Treatment> {
        let case = self.cases.remove(&subject)?;
        let is_recent = case
            .last_remedy
            .is_some_and(|(at, _)| now - at < RAREST_RESTART * 2);
        if is_recent && matches!(subject, Subject::Vital(_)) {
            self.cases.insert(
                subject.clone(),
                Case {
                    last_seen: None,
                    last_remedy: case.last_remedy,
                },
            );
        }
        let line = match subject {
            Subject::Turns | Subject::OtherHooks | Subject::Vital(_) => {
                format!("{subject}: nothing is wrong now")
            }
            _ => format!("{subject} is healthy again"),
        };
        case.last_seen.map(|_| Treatment::Log(line))
    }

    fn treat(
        &mut self,
        subject: Subject,
        finding: Finding,
        longest_pause: Duration,
        now: Moment,
    ) -> Vec<Treatment> {
        let Finding {
            symptom,
            remedy,
            evidence,
            grace,
            ..
        } = finding;
        let mut treatments = Vec::new();
        let case = self.cases.entry(subject.clone()).or_default();
        let seen = Some((symptom, remedy.clone()));
        if case.last_seen != seen {
            case.last_seen = seen;
            self.stopwatch.retain(|other| *other != subject);
            treatments.push(Treatment::Log(format!("{subject}: {evidence}")));
        }

        let has_lasted = self.stopwatch.see(subject.clone()) >= grace;
        let is_pausing = case.last_remedy.is_some_and(|(at, pause)| now - at < pause);
        if !has_lasted || is_pausing || matches!(remedy, Remedy::Wait | Remedy::Tell) {
            return treatments;
        }
        let longest = if symptom == Symptom::Fails {
            RAREST_RESTART
        } else {
            longest_pause
        };
        let backoff = Backoff {
            first: FIRST_PAUSE,
            longest,
        };
        case.last_remedy = Some((now, backoff.after(case.last_remedy.map(|(_, pause)| pause))));
        // The remedy gets the whole grace to take effect.
        self.stopwatch.retain(|other| *other != subject);
        self.stopwatch.see(subject.clone());
        let what = match remedy {
            Remedy::Restart => "restarting the gateway",
            _ => "asking the plugin to recover",
        };
        treatments.push(Treatment::Log(format!("{subject}: {what}")));
        treatments.push(Treatment::Apply(remedy));
        treatments
    }

    /// Something that the plugins follow has changed, so each gets its whole grace again.
    pub fn begin_again(&mut self) {
        self.stopwatch.clear();
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn remedies_wait_for_the_grace_and_back_off_to_the_limit_though_the_message_varies() {
        let mut remedies = Remedies::default();
        let mut is_treated = |second: &u64| {
            let finding = Finding {
                symptom: Symptom::Check(0),
                grace: Duration::from_secs(3),
                remedy: Remedy::Restart,
                ..Finding::without_hint(format!("down at {second}"))
            };
            let findings = BTreeMap::from([(Subject::plugin("notes"), Some(finding))]);
            remedies
                .step(
                    findings,
                    Duration::from_secs(60),
                    Duration::from_secs(*second),
                )
                .contains(&Treatment::Apply(Remedy::Restart))
        };
        assert_eq!(
            (0..200).filter(&mut is_treated).collect::<Vec<_>>(),
            [3, 8, 18, 38, 78, 138, 198]
        );
    }

    #[test]
    fn restarts_for_a_leak_back_off_though_each_cures_it_for_a_while() {
        let mut remedies = Remedies::default();
        let subject = Subject::Vital(crate::health::Vital::Descriptors);
        let leak = Finding {
            remedy: Remedy::Restart,
            grace: Duration::ZERO,
            ..Finding::harm(subject.clone(), "full", "")
        };
        let mut restarts = vec![0];
        for second in 1..200 {
            let has_leaked = second >= restarts.last().unwrap() + 10;
            let findings = BTreeMap::from([(subject.clone(), has_leaked.then(|| leak.clone()))]);
            let treatments = remedies.step(
                findings,
                Duration::from_secs(60),
                Duration::from_secs(second),
            );
            if treatments.contains(&Treatment::Apply(Remedy::Restart)) {
                restarts.push(second);
            }
        }
        assert_eq!(restarts, [0, 10, 20, 30, 50, 90, 170]);
    }
}
