//! Work that the supervisor hands to a child `hermesctl`, one at a time. That keeps the supervisor
//! small.

use std::collections::BTreeMap;
use std::io::{BufRead, BufReader};
use std::path::Path;
use std::process::{ExitStatus, Stdio};
use std::sync::mpsc::Sender;
use std::time::Duration;

use anyhow::Result;

use super::events::{DriverInput, Job, MonitorEvent};
use super::world::Moment;
use crate::hermes::{GATEWAY_MARK, Home, shared};
use crate::lifecycle::apply_lock;
use crate::logs::is_gateway_output;
use crate::model::Backoff;
use crate::os::{ProcessId, Stamp, signals, wait_for};
use crate::profile::{Context, Profile};
use crate::state::State;

/// The exit code of a job that could not reach a server.
pub const TRY_LATER: i32 = 75;
const ROLLED_BACK: i32 = 4;
const LEFT_IN_PLACE: i32 = 5;
/// Tells a job which stamp the file had when it stood still. A file that has changed since may be
/// half saved.
pub const FILE_STAMP_VARIABLE: &str = "HERMESCTL_FILE_STAMP";
const DISMISSAL_LIMIT: Duration = Duration::from_secs(2);
/// The gateway is down during a refit. One that takes longer is left to the next automatic apply.
const REFIT_LIMIT: Duration = Duration::from_secs(45);
const RETRIES: Backoff = Backoff::seconds(5, 900);

/// The job that is running, and those that wait. Each has the name of its profile.
#[derive(Default)]
pub struct JobQueue {
    running: Option<(String, Job)>,
    /// The process of the last one that was started.
    process: Option<ProcessId>,
    started_at: Moment,
    waiting: Vec<(String, Job)>,
    /// For each profile's job that is to be repeated: when, and the pause that leads there.
    retries: BTreeMap<(String, Job), (Option<Moment>, Duration)>,
    /// Of each profile's `hermesctl.toml`, when it was last seen to stand still.
    pub file_stamps: BTreeMap<String, Option<Stamp>>,
}

impl JobQueue {
    pub fn add(&mut self, profile: &str, job: Job) {
        let entry = (profile.to_owned(), job);
        if !self.waiting.contains(&entry) {
            self.waiting.push(entry);
        }
    }

    /// For work that must come before any apply that is waiting.
    pub fn add_first(&mut self, profile: &str, job: Job) {
        self.waiting.insert(0, (profile.to_owned(), job));
    }

    /// The same, for work that needs every profile fitted to the new Hermes first.
    pub fn add_after_refits(&mut self, profile: &str, job: Job) {
        let refits = self
            .waiting
            .iter()
            .take_while(|(_, job)| *job == Job::Refit);
        self.waiting
            .insert(refits.count(), (profile.to_owned(), job));
    }

    pub fn kill_running(&self) {
        if let Some(process) = self.process {
            signals::kill_tree(process);
        }
    }

    /// Ends a job that has not got the apply lock yet. It would otherwise act after a `stop` or an
    /// `uninstall`.
    pub fn dismiss_waiter(&self, profile: &Profile) {
        let Some(process) = self.process.filter(|process| process.is_alive()) else {
            return;
        };
        if !apply_lock::is_held_by(profile, process) {
            signals::kill_tree(process);
            wait_for(DISMISSAL_LIMIT, || (!process.is_alive()).then_some(()));
        }
    }

    /// A job in a profile that has been deleted or renamed would make its folder again.
    pub fn drop_those_of_lost_profiles(&mut self, root: &Path) {
        let is_lost = |profile: &String| {
            let home = Home::named(root, profile);
            !home.dir.exists() || shared::is_deleted(&home)
        };
        self.waiting.retain(|(profile, _)| !is_lost(profile));
        self.retries.retain(|(profile, _), _| !is_lost(profile));
        if self
            .running
            .as_ref()
            .is_some_and(|(profile, _)| is_lost(profile))
        {
            self.kill_running();
        }
    }

    /// Makes way for refits. A job that is waiting for Hermes's updater goes back into the queue.
    pub fn postpone_waiter(&mut self, profile: &Profile) {
        if let Some((name, job)) = self.running.clone() {
            self.dismiss_waiter(profile);
            self.add(&name, job);
        }
    }

    /// Whether the next gateway has to wait for a job.
    pub fn is_settling(&self) -> bool {
        let next = self.running.as_ref().or(self.waiting.first());
        next.is_some_and(|(_, job)| matches!(job, Job::Settle { .. } | Job::Refit))
            || matches!(self.waiting.first(), Some((_, Job::Refit)))
    }

    pub fn is_idle(&self) -> bool {
        self.running.is_none() && self.waiting.is_empty()
    }

    pub fn finished(&mut self, status: Option<ExitStatus>, now: Moment) -> Option<(String, Job)> {
        let finished = self.running.take()?;
        let last_pause = self.retries.remove(&finished).map(|(_, pause)| pause);
        if is_repeated(finished.1, status.and_then(|status| status.code())) {
            let pause = RETRIES.after(last_pause);
            self.retries
                .insert(finished.clone(), (Some(now + pause), pause));
        }
        Some(finished)
    }

    /// The profiles whose journals are due for another try. Whether one still needs it is the
    /// caller's to see.
    pub fn take_due_settlings(&mut self, now: Moment) -> Vec<String> {
        let due = self.take_due(now, |job| matches!(job, Job::Settle { .. }));
        due.into_iter().map(|(profile, _)| profile).collect()
    }

    fn take_due(&mut self, now: Moment, is_wanted: fn(Job) -> bool) -> Vec<(String, Job)> {
        let mut due = Vec::new();
        for (entry, (at, _)) in &mut self.retries {
            if is_wanted(entry.1) && at.take_if(|at| *at <= now).is_some() {
                due.push(entry.clone());
            }
        }
        due
    }

    /// While Hermes is being updated, only a job that the next gateway waits for is started.
    pub fn start_next(
        &mut self,
        context: &Context,
        inputs: &Sender<DriverInput>,
        now: Moment,
        is_updating: bool,
    ) {
        if matches!(self.running, Some((_, Job::Refit))) && now - self.started_at >= REFIT_LIMIT {
            self.kill_running();
        }
        for (profile, job) in self.take_due(now, |job| !matches!(job, Job::Settle { .. })) {
            self.add(&profile, job);
        }
        if self.running.is_some() || self.waiting.is_empty() || (is_updating && !self.is_settling())
        {
            return;
        }
        let (profile, job) = self.running.insert(self.waiting.remove(0)).clone();
        self.started_at = now;
        let own = &context.profile;
        let home = Home::named(&own.home.root, &profile);
        let mut command = home.own_command(&State::of(&home).launch_env(&own.env), "errand");
        match job {
            Job::Apply => command.arg("apply"),
            Job::Follow => command.arg("follow"),
            Job::Refit => command.arg("refit"),
            Job::Review => command.arg("review"),
            Job::JoinServer => command.arg("join-server"),
            Job::Settle { takeover } => {
                command.arg("settle").args(takeover.then_some("--takeover"))
            }
            Job::GoBack(probation) => command.args(["go-back", &probation.to_string()]),
            Job::ReleaseHolds(probation) => command.args(["release-holds", &probation.to_string()]),
        };
        let file_stamp = self.file_stamps.get(&profile).copied().flatten();
        command.envs(
            file_stamp.map(|stamp| (FILE_STAMP_VARIABLE, serde_json::json!(stamp).to_string())),
        );
        signals::own_group(
            command
                .env_remove(GATEWAY_MARK)
                .stdout(Stdio::null())
                .stderr(Stdio::piped()),
        );
        let child = command.spawn();
        self.process = child
            .as_ref()
            .ok()
            .and_then(|child| ProcessId::of(child.id()));
        let inputs = inputs.clone();
        std::thread::spawn(move || {
            let log = |line| {
                drop(inputs.send(DriverInput::Called(
                    profile.clone(),
                    MonitorEvent::Log(line),
                )))
            };
            let mut printed = Vec::new();
            let status = child.and_then(|mut child| {
                let lines = child
                    .stderr
                    .take()
                    .map(|stderr| BufReader::new(stderr).lines().map_while(Result::ok));
                for line in lines.into_iter().flatten() {
                    printed.push(line.clone());
                    log(line);
                }
                child.wait()
            });
            if let Err(error) = &status {
                log(format!(
                    "cannot run {}: {error}",
                    command.get_program().display()
                ));
            }
            inputs.send(DriverInput::JobDone(status.ok(), error_in(&printed)))
        });
    }
}

/// Whether a job has done its work, by its exit `code`. That is `None` if a signal ended it.
pub fn has_succeeded(code: Option<i32>) -> bool {
    matches!(code, Some(0 | ROLLED_BACK))
}

/// The state machine repeats `Job::GoBack` by itself.
fn is_repeated(job: Job, code: Option<i32>) -> bool {
    match job {
        Job::Apply => code == Some(TRY_LATER),
        Job::Settle { .. } | Job::ReleaseHolds(_) => {
            !has_succeeded(code) && code != Some(LEFT_IN_PLACE)
        }
        _ => false,
    }
}

/// The error among a job's lines, with its causes, on one line.
pub fn error_in(lines: &[String]) -> String {
    let error = lines
        .iter()
        .skip_while(|line| !line.starts_with("error: "))
        .take_while(|line| !line.starts_with("hint: "))
        .filter(|line| !is_gateway_output(line));
    error
        .map(|line| line.trim_start_matches("error: ").trim())
        .collect::<Vec<_>>()
        .join(": ")
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_jobs_error_has_its_causes_and_none_of_the_gateways_output() {
        let lines = [
            "Going back",
            "error: it ended",
            "  | a chat",
            "    | more of it",
            "  no room",
            "hint: try again",
        ];
        assert_eq!(error_in(&lines.map(String::from)), "it ended: no room");
    }
}
