//! Has each route's first parcel sent by a child `hermesctl`, and never waits for one. So a
//! recipient that hangs holds up nothing but its own messages, and TLS stays out of the supervisor.

use std::collections::BTreeMap;
use std::sync::mpsc::{self, Receiver};
use std::time::Duration;

use crate::model::{Backoff, Sha256};
use crate::os::{ProcessId, signals};
use crate::profile::Profile;
use crate::supervisor::jobs::{Job, JobOrder, JobResult, start_job};
use crate::supervisor::parcel::Parcel;
use crate::supervisor::world::Moment;

/// A child has limits of its own, and this is for one that is stuck all the same.
const CHILD_LIMIT: Duration = Duration::from_secs(300);
const RETRIES: Backoff = Backoff::seconds(2, 600);

/// The attempts that are under way, and the routes that must wait for their next.
#[derive(Default)]
pub struct Courier {
    attempts: Vec<Attempt>,
    failures: BTreeMap<Sha256, RouteFailure>,
}

struct Attempt {
    parcel: Parcel,
    process: Option<ProcessId>,
    result: Receiver<JobResult>,
    started_at: Moment,
}

struct RouteFailure {
    why: String,
    at: Moment,
    pause: Duration,
}

impl Courier {
    /// Takes what is done with out of `queue`, starts what is due, and gives lines for the log.
    pub fn step(&mut self, profile: &Profile, queue: &mut Vec<Parcel>, now: Moment) -> Vec<String> {
        let mut lines = Vec::new();
        for attempt in std::mem::take(&mut self.attempts) {
            let Some(result) = attempt.result(now) else {
                self.attempts.push(attempt);
                continue;
            };
            let parcel = attempt.parcel;
            match (&result, result.error()) {
                (_, None) => lines.push(format!("sent {}", parcel.content)),
                (JobResult::Rejected(_), Some(error)) => {
                    lines.push(format!("gave up {}: {error}", parcel.content))
                }
                (_, Some(error)) => {
                    lines.extend(self.note_failure(&parcel, &result, error, now));
                    continue;
                }
            }
            self.failures.remove(&parcel.route);
            queue.retain(|other| *other != parcel);
        }
        self.failures
            .retain(|route, _| queue.iter().any(|it| it.route == *route));
        for parcel in queue.iter() {
            if self.is_free(parcel.route, now) {
                self.attempts.push(Attempt::start(profile, parcel, now));
            }
        }
        lines
    }

    /// Why parcels are waiting, for each route whose last attempt has failed.
    pub fn troubles(&self) -> Vec<String> {
        self.failures.values().map(|it| it.why.clone()).collect()
    }

    fn is_free(&self, route: Sha256, now: Moment) -> bool {
        let is_pausing = self
            .failures
            .get(&route)
            .is_some_and(|it| now < it.at + it.pause);
        !is_pausing && self.attempts.iter().all(|it| it.parcel.route != route)
    }

    /// Gives a line for the log, unless the route failed in the same way the last time.
    fn note_failure(
        &mut self,
        parcel: &Parcel,
        result: &JobResult,
        error: &str,
        now: Moment,
    ) -> Option<String> {
        let why = format!("{} waits to be sent: {error}", parcel.content);
        let last = self.failures.remove(&parcel.route);
        let usual = RETRIES.after(last.as_ref().map(|it| it.pause));
        let pause = match result {
            JobResult::Deferred(_, asked) => usual.max(*asked),
            _ => usual,
        };
        let is_news = last.is_none_or(|last| last.why != why);
        self.failures.insert(
            parcel.route,
            RouteFailure {
                why: why.clone(),
                at: now,
                pause,
            },
        );
        is_news.then_some(why)
    }
}

impl Attempt {
    fn start(profile: &Profile, parcel: &Parcel, now: Moment) -> Self {
        let order = JobOrder {
            job: Job::Send(Box::new(parcel.clone())),
            file_stamp: None,
        };
        let (sender, result) = mpsc::channel();
        let on_end = move |result| drop(sender.send(result));
        Self {
            parcel: parcel.clone(),
            process: start_job(&profile.env, &profile.home, order, drop, on_end),
            result,
            started_at: now,
        }
    }

    /// `None` while the child runs.
    fn result(&self, now: Moment) -> Option<JobResult> {
        if let Some(process) = self.process
            && now - self.started_at >= CHILD_LIMIT
        {
            signals::kill_tree(process);
        }
        self.result.try_recv().ok()
    }
}
