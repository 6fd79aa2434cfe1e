//! Whether each declared job is in the scheduler, runs on time, and works.

use jiff::{SignedDuration, Timestamp};
use serde_json::Value;

use crate::health::{Finding, Health, JobRuns, Subject, Symptom};
use crate::hermes::cron::{JobsFile, ScheduledJob};
use crate::kinds::kind::Evidence;
use crate::model::{PartKey, PartState, explain, printable_line};
use crate::os::files;
use crate::state::Ledger;

/// The scheduler looks once a minute.
const LATENESS: SignedDuration = SignedDuration::from_mins(5);
/// One failure may be a passing outage.
const FAILURES_TO_TELL: u32 = 2;
const CORRECT: &str = "correct it in hermesctl.toml";
const RESTORE: &str =
    "`hermesctl apply` restores it; `hermesctl capture` makes hermesctl.toml agree";

pub fn jobs(evidence: &Evidence, health: &mut Health) {
    let assessor = evidence.assessor;
    let jobs = &assessor.generation.content.jobs;
    if jobs.is_empty() {
        return;
    }
    let found =
        JobsFile::read(assessor.home).and_then(|file| Ok((file, Ledger::job_ids(assessor.state)?)));
    let runs = evidence.gateway.observed().map(|it| &it.job_runs);
    let started = health
        .gateway
        .filter(|_| health.is_up())
        .map(|it| it.started_at());
    for (label, job) in jobs {
        let part = PartKey::new(PartKey::CRON, label);
        let script = job.script.as_ref().filter(|_| job.enabled);
        let script = script.map(|it| {
            assessor
                .env
                .absolute_from(&assessor.home.dir.join("scripts"), it)
        });
        let trouble = match &found {
            _ if script.is_some_and(|it| files::is_missing(&it)) => Some((
                "cannot run: its script is not in the home's `scripts`".into(),
                "declare the script under [files]",
            )),
            Err(error) => Some((
                format!("cannot be checked: {}", explain(error).0),
                "make that file readable",
            )),
            Ok((file, ids)) => {
                let id = ids.get(label).map_or("", String::as_str);
                trouble_of(
                    job,
                    file.record(id),
                    runs.and_then(|it| it.get(id)),
                    started,
                    Timestamp::now(),
                )
            }
        };
        match trouble {
            Some((what, hint)) => health.add_harm(Finding {
                symptom: if found.is_err() {
                    Symptom::Unknown
                } else {
                    Symptom::Fails
                },
                ..Finding::harm(Subject::Part(part), format!("the job {label} {what}"), hint)
            }),
            None if !job.enabled => drop(health.part_statuses.insert(part, PartState::Off.into())),
            None => {
                evidence.add_surveyed(part.clone(), CORRECT, health);
                add_lack(part, health);
            }
        }
    }
}

/// A job that names an unknown skill or platform still runs, so that is told and not acted on.
fn add_lack(part: PartKey, health: &mut Health) {
    let status = health.part_statuses.get(&part);
    let live = status.filter(|it| it.state == PartState::Live);
    if let Some(lack) = live.and_then(|it| it.detail.as_deref()) {
        let what = format!("the job {} {}", part.name, printable_line(lack));
        let hint = format!(
            "{CORRECT}, or bring back what it names; `hermesctl enable NAME` turns a skill on again"
        );
        health.add_harm(Finding::harm(Subject::Part(part), what, hint));
    }
}

/// What is wrong, and what to do. `started` is when the gateway began to serve, if it does.
fn trouble_of(
    declared: &ScheduledJob,
    record: Option<&Value>,
    runs: Option<&JobRuns>,
    started: Option<Timestamp>,
    now: Timestamp,
) -> Option<(String, &'static str)> {
    if !declared.enabled {
        return None;
    }
    let Some(record) = record else {
        return Some(("has been removed from Hermes's scheduler".into(), RESTORE));
    };
    if record["enabled"] == false {
        return Some(("has been paused".into(), RESTORE));
    }
    let error = ["last_error", "last_delivery_error"]
        .iter()
        .find_map(|key| record[key].as_str());
    if let Some(JobRuns {
        failed_in_a_row: count @ FAILURES_TO_TELL..,
    }) = runs
        && let Some(error) = error
    {
        let why: String = printable_line(error).chars().take(200).collect();
        return Some((
            format!("has failed {count} times in a row: {why}"),
            "see `hermes cron list` and `hermesctl logs`; a run that works ends this",
        ));
    }
    let due: Timestamp = record["next_run_at"].as_str()?.parse().ok()?;
    (now.duration_since(due.max(started?)) > LATENESS).then(|| {
        (
            format!("was due at {due:.0}, and has not run"),
            "see `hermes cron status`, or run `hermesctl restart`",
        )
    })
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::*;

    #[test]
    fn a_job_is_in_trouble_only_when_it_does_not_do_its_work() {
        let at = |minute: i64| Timestamp::from_second(minute * 60).unwrap();
        let due = json!({ "next_run_at": "1970-01-01T01:10:00+01:00" });
        let failed = json!({ "last_error": "boom" });
        // The record, its failures, the minute at which the gateway started, the minute now, and the trouble.
        let cases = [
            (Some(&due), 0, Some(0), 14, ""),
            (Some(&due), 0, Some(0), 16, "was due at"),
            (Some(&due), 0, Some(14), 16, ""),
            (Some(&due), 0, None, 99, ""),
            (Some(&failed), 1, Some(0), 1, ""),
            (
                Some(&failed),
                2,
                Some(0),
                1,
                "has failed 2 times in a row: boom",
            ),
            (
                Some(&json!({ "last_delivery_error": "no chat" })),
                3,
                Some(0),
                1,
                "has failed 3",
            ),
            (Some(&due), 2, Some(0), 1, ""),
            (
                Some(&json!({ "enabled": false })),
                0,
                Some(0),
                1,
                "has been paused",
            ),
            (None, 0, Some(0), 1, "has been removed"),
        ];
        let job = ScheduledJob {
            enabled: true,
            ..ScheduledJob::default()
        };
        for (record, failed_in_a_row, started, now, expected) in cases {
            let found = trouble_of(
                &job,
                record,
                Some(&JobRuns { failed_in_a_row }),
                started.map(at),
                at(now),
            );
            let found = found.unwrap_or_default().0;
            assert!(
                found.starts_with(expected) && found.is_empty() == expected.is_empty(),
                "{record:?}: {found}"
            );
        }
        assert_eq!(
            trouble_of(&ScheduledJob::default(), None, None, None, at(0)),
            None
        );
    }
}
