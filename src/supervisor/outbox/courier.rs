//! Has each route's first parcel sent by a child `hermesctl`, and never waits for one. So a
//! recipient that hangs holds up nothing but its own messages, and TLS stays out of the supervisor.

use std::collections::BTreeMap;
use std::io::Read;
use std::process::{Child, Stdio};
use std::time::Duration;

use anyhow::Result;

use super::parcel::{PARCEL_VARIABLE, Parcel};
use crate::model::{Backoff, Sha256};
use crate::os::signals;
use crate::profile::Profile;
use crate::supervisor::jobs::error_in;
use crate::supervisor::world::Moment;

/// The exit code of a child whose parcel must not be tried again.
pub const REJECTED: i32 = 65;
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
    child: Child,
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
        for mut attempt in std::mem::take(&mut self.attempts) {
            let Some((code, error)) = attempt.ending(now) else {
                self.attempts.push(attempt);
                continue;
            };
            let parcel = attempt.parcel;
            match code {
                Some(0) => lines.push(format!("sent {}", parcel.content)),
                Some(REJECTED) => lines.push(format!("gave up {}: {error}", parcel.content)),
                _ => {
                    lines.extend(self.note_failure(&parcel, error, now));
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
                match spawn(profile, parcel) {
                    Ok(child) => self.attempts.push(Attempt {
                        parcel: parcel.clone(),
                        child,
                        started_at: now,
                    }),
                    Err(error) => {
                        lines.extend(self.note_failure(parcel, format!("{error:#}"), now))
                    }
                }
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
    fn note_failure(&mut self, parcel: &Parcel, error: String, now: Moment) -> Option<String> {
        let why = format!("{} waits to be sent: {error}", parcel.content);
        let last = self.failures.remove(&parcel.route);
        let pause = RETRIES.after(last.as_ref().map(|it| it.pause));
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
    /// The child's exit code and its error. `None` while it runs.
    fn ending(&mut self, now: Moment) -> Option<(Option<i32>, String)> {
        if now - self.started_at >= CHILD_LIMIT {
            let _ = self.child.kill();
        }
        let status = match self.child.try_wait() {
            Ok(status) => status?,
            Err(error) => return Some((None, error.to_string())),
        };
        let mut printed = String::new();
        if let Some(stderr) = &mut self.child.stderr {
            let _ = stderr.read_to_string(&mut printed);
        }
        let lines: Vec<String> = printed.lines().map(str::to_owned).collect();
        let error = match error_in(&lines) {
            error if error.is_empty() => format!("hermesctl ended with {status}"),
            error => error,
        };
        Some((status.code(), error))
    }
}

fn spawn(profile: &Profile, parcel: &Parcel) -> Result<Child> {
    let mut command = profile.home.own_command(&profile.env, "errand");
    command
        .arg("send")
        .env(PARCEL_VARIABLE, serde_json::to_string(parcel)?)
        .stdout(Stdio::null())
        .stderr(Stdio::piped());
    Ok(signals::own_group(&mut command).spawn()?)
}
