//! Decides when a failing check gets its remedy. It does no I/O.

use std::collections::BTreeMap;
use std::fmt;
use std::time::Duration;

use super::world::Moment;
use crate::health::FaultSource;
use crate::model::{Backoff, Label, PartId};
use crate::spec::Remedy;

const FIRST_PAUSE: Duration = Duration::from_secs(5);

/// What a failing check is about.
#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub enum CheckSubject {
    Gateway,
    Plugin(Label),
    Agent(PartId),
}

impl fmt::Display for CheckSubject {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::Gateway => f.write_str("the gateway"),
            Self::Plugin(label) => label.fmt(f),
            Self::Agent(part) => part.fmt(f),
        }
    }
}

/// One failure, as the checks report it.
#[derive(Clone, Debug)]
pub struct Symptom {
    /// While this stays the same it is the same failure, though its wording may vary.
    pub source: FaultSource,
    pub error: String,
    pub grace: Duration,
    pub remedy: Remedy,
    /// The pause between remedies doubles up to this.
    pub longest_pause: Duration,
}

/// What the monitor is to do about a symptom.
#[derive(Debug, PartialEq)]
pub enum Treatment {
    Log(String),
    Apply(Remedy),
}

struct Case {
    kind: Option<(FaultSource, Remedy)>,
    since: Moment,
    /// The last remedy, and the pause that must follow it.
    last_remedy: Option<(Moment, Duration)>,
}

/// The failing checks, and when each last got its remedy.
#[derive(Default)]
pub struct Remedies {
    cases: BTreeMap<CheckSubject, Case>,
}

impl Remedies {
    /// `symptoms` has an entry for every subject, with `None` for a healthy one.
    pub fn step(
        &mut self,
        symptoms: BTreeMap<CheckSubject, Option<Symptom>>,
        now: Moment,
    ) -> Vec<Treatment> {
        self.cases
            .retain(|subject, _| symptoms.contains_key(subject));
        let mut treatments = Vec::new();
        for (subject, symptom) in symptoms {
            let Some(Symptom {
                source,
                error,
                grace,
                remedy,
                longest_pause,
            }) = symptom
            else {
                treatments.extend(
                    self.cases
                        .remove(&subject)
                        .map(|_| Treatment::Log(format!("{subject} is healthy again"))),
                );
                continue;
            };
            let case = self.cases.entry(subject.clone()).or_insert(Case {
                kind: None,
                since: now,
                last_remedy: None,
            });
            let kind = Some((source, remedy.clone()));
            if case.kind != kind {
                treatments.push(Treatment::Log(format!("{subject}: {error}")));
                case.kind = kind;
                case.since = now;
            }
            let is_due = now - case.since >= grace
                && case.last_remedy.is_none_or(|(at, pause)| now - at >= pause);
            if is_due && !matches!(remedy, Remedy::Wait | Remedy::Tell) {
                let backoff = Backoff {
                    first: FIRST_PAUSE,
                    longest: longest_pause,
                };
                let pause = backoff.after(case.last_remedy.map(|(_, pause)| pause));
                case.last_remedy = Some((now, pause));
                case.since = now;
                let what = if remedy == Remedy::Restart {
                    "restarting the gateway"
                } else {
                    "asking the plugin to recover"
                };
                treatments.extend([
                    Treatment::Log(format!("{subject}: {what}")),
                    Treatment::Apply(remedy),
                ]);
            }
        }
        treatments
    }

    /// Something that the plugins follow has changed, so each gets its whole grace again.
    pub fn begin_again(&mut self, now: Moment) {
        for case in self.cases.values_mut() {
            case.since = now;
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn remedies_wait_for_the_grace_and_back_off_to_the_limit_though_the_message_varies() {
        let mut remedies = Remedies::default();
        let mut is_treated = |second: &u64| {
            let symptom = Symptom {
                source: FaultSource::Check(0),
                error: format!("down at {second}"),
                grace: Duration::from_secs(3),
                remedy: Remedy::Restart,
                longest_pause: Duration::from_secs(60),
            };
            let symptoms = BTreeMap::from([(CheckSubject::Plugin("notes".into()), Some(symptom))]);
            remedies
                .step(symptoms, Duration::from_secs(*second))
                .contains(&Treatment::Apply(Remedy::Restart))
        };
        assert_eq!(
            (0..200).filter(&mut is_treated).collect::<Vec<_>>(),
            [3, 8, 18, 38, 78, 138, 198]
        );
    }
}
