//! Decides when an incident begins and when it is over, so that each is told once. It does no I/O.

use std::collections::BTreeMap;
use std::time::Duration;

use jiff::Timestamp;
use serde::{Deserialize, Serialize};

use super::message::{EventKind, Notice};
use super::topics::{Topic, UNCHECKED, is_serving, plugin_recovery, recovery, topics};
use crate::health::{Stopwatch, Subject};
use crate::model::{GenerationId, PartKey};
use crate::state::{HistoryEvent, Outcome};
use crate::supervisor::observation::Observation;

/// How far back the history is told when it is not known what has been.
const RECENT: Duration = Duration::from_secs(600);

/// The incidents that have been told, and are not over.
#[derive(Clone, Default, PartialEq, Serialize, Deserialize)]
#[serde(default)]
pub struct Incidents {
    open: Vec<Incident>,
    /// The time of the last event in the history that has been dealt with.
    last_event: Option<Timestamp>,
}

#[derive(Clone, PartialEq, Serialize, Deserialize)]
struct Incident {
    cause: Cause,
    since: Timestamp,
}

#[derive(Clone, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
#[serde(rename_all = "lowercase")]
enum Cause {
    Topic(Topic),
    /// It lasts for as long as any of these parts is held.
    Rollback {
        subject: String,
        generation: GenerationId,
        held: Vec<PartKey>,
    },
}

/// How long each topic has been seen to hold, and each open incident to be over. Time in which
/// that was not known counts for neither.
#[derive(Default)]
pub struct Streaks {
    clock: Duration,
    bad: Stopwatch<Topic>,
    good: Stopwatch<Cause>,
}

/// The times of one step.
#[derive(Clone, Copy)]
pub struct Timing {
    pub now: Timestamp,
    /// Since the step before.
    pub elapsed: Duration,
    /// How long a check must fail, and a recovery must last.
    pub patience: Duration,
}

impl Incidents {
    /// `seen` is an error if the checks could not be run.
    pub fn step(
        &mut self,
        seen: Result<&Observation, &str>,
        streaks: &mut Streaks,
        timing: Timing,
    ) -> Vec<Notice> {
        streaks.clock += timing.elapsed;
        streaks.bad.begin_round(streaks.clock);
        streaks.good.begin_round(streaks.clock);
        let holding = match seen {
            Ok(observation) => topics(observation),
            Err(why) => BTreeMap::from([(UNCHECKED, why.to_owned())]),
        };
        let mut notices = Vec::new();
        match seen {
            Ok(observation) => {
                streaks
                    .bad
                    .retain(|it| holding.contains_key(it) || recovery(it, observation).is_none());
                notices.extend(self.open_rollbacks(observation, timing.now));
                notices.extend(self.close(observation, &holding, streaks, timing));
            }
            Err(_) => streaks.good.clear(),
        }
        for (topic, detail) in holding {
            let needs_patience = topic.0 == EventKind::FailingCheck;
            let has_lasted = streaks.bad.see(topic.clone()) >= timing.patience;
            let cause = Cause::Topic(topic);
            if (has_lasted || !needs_patience) && self.open.iter().all(|it| it.cause != cause) {
                let incident = Incident {
                    cause,
                    since: timing.now,
                };
                notices.push(incident.notice(detail, false));
                self.open.push(incident);
            }
        }
        notices
    }

    fn close(
        &mut self,
        observation: &Observation,
        holding: &BTreeMap<Topic, String>,
        streaks: &mut Streaks,
        timing: Timing,
    ) -> Vec<Notice> {
        let mut notices = Vec::new();
        self.open.retain(|incident| {
            let shown_by = match &incident.cause {
                Cause::Topic(topic) if holding.contains_key(topic) => None,
                Cause::Topic(topic) => recovery(topic, observation),
                Cause::Rollback { held, .. } => rollback_recovery(held, observation),
            };
            let Some(detail) = shown_by else {
                streaks.good.retain(|cause| *cause != incident.cause);
                return true;
            };
            if streaks.good.see(incident.cause.clone()) < timing.patience {
                return true;
            }
            notices.push(incident.notice(detail, true));
            false
        });
        streaks
            .good
            .retain(|cause| self.open.iter().any(|it| it.cause == *cause));
        notices
    }

    fn open_rollbacks(&mut self, observation: &Observation, now: Timestamp) -> Vec<Notice> {
        let events = &observation.history.events;
        let first_new = match events.iter().rposition(|it| Some(it.at) == self.last_event) {
            Some(last) => last + 1,
            None => events.partition_point(|it| it.at + RECENT < now),
        };
        self.last_event = events.last().map(|event| event.at);
        let went_back = events[first_new..]
            .iter()
            .filter(|it| it.outcome.went_back());
        went_back
            .filter_map(|event| self.open_rollback(event, observation))
            .collect()
    }

    /// `None` if the same change has been tried again, and has failed again. A change that left
    /// nothing held, such as a failed `install`, is over as soon as it is told.
    fn open_rollback(&mut self, event: &HistoryEvent, observation: &Observation) -> Option<Notice> {
        let is_same_change = |it: &Incident| matches!(&it.cause, Cause::Rollback { generation, .. } if *generation == event.generation);
        if self.open.iter().any(is_same_change) {
            return None;
        }
        let holds = observation.history.holds.iter();
        let held: Vec<PartKey> = holds
            .filter(|hold| hold.generation.as_ref() == Some(&event.generation))
            .map(|hold| hold.part.clone())
            .collect();
        let is_lasting = !held.is_empty();
        // A later change to the same parts takes the place of the earlier one.
        self.open.retain(
            |it| !matches!(&it.cause, Cause::Rollback { held: earlier, .. } if *earlier == held),
        );
        let incident = Incident {
            cause: Cause::Rollback {
                subject: rollback_subject(event),
                generation: event.generation.clone(),
                held,
            },
            since: event.at,
        };
        let notice = incident.notice(rollback_detail(event), false);
        if is_lasting {
            self.open.push(incident);
        }
        Some(notice)
    }
}

impl Incident {
    fn notice(&self, detail: String, is_recovery: bool) -> Notice {
        let (event, subject) = match &self.cause {
            Cause::Topic((event, subject)) => (*event, subject.to_string()),
            Cause::Rollback { subject, .. } => (EventKind::Rollback, subject.clone()),
        };
        Notice {
            event,
            subject,
            is_recovery,
            since: self.since,
            detail,
        }
    }
}

fn rollback_subject(event: &HistoryEvent) -> String {
    let labels: Vec<&str> = event.changed.iter().map(|label| label.as_str()).collect();
    if event.hermes_before.is_some() {
        "Hermes".into()
    } else if labels.is_empty() {
        "the setup".into()
    } else {
        labels.join(", ")
    }
}

fn rollback_detail(event: &HistoryEvent) -> String {
    let mut lines = Vec::new();
    if event.outcome == Outcome::RollbackFailed {
        lines.push("The way back failed too.".to_owned());
    }
    if let (Some(_), Some(tried)) = (&event.hermes_before, &event.hermes) {
        lines.push(format!("Tried Hermes {tried}."));
    }
    for label in &event.changed {
        lines.extend(
            event
                .plugins
                .get(label)
                .map(|version| format!("Tried {label} {version}.")),
        );
    }
    lines.extend(event.error.clone());
    lines.join("\n")
}

fn rollback_recovery(held: &[PartKey], observation: &Observation) -> Option<String> {
    let Observation {
        health, history, ..
    } = observation;
    let is_unapplied = health.harm_to(&Subject::File).is_some();
    if !is_serving(health)
        || is_unapplied
        || history.holds.iter().any(|hold| held.contains(&hold.part))
    {
        return None;
    }
    let labels = held.iter().filter_map(PartKey::label);
    let lines: Option<Vec<String>> = labels.map(|label| plugin_recovery(label, health)).collect();
    Some(lines?.join("\n"))
}
