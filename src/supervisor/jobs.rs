//! Work that the supervisor hands to a child `hermesctl`, one at a time. That keeps the supervisor
//! small.

use std::io::{BufRead, BufReader};
use std::process::{ExitStatus, Stdio};
use std::sync::mpsc::Sender;
use std::time::Duration;

use anyhow::Result;

use super::events::{DriverInput, Job, MonitorEvent};
use super::world::Moment;
use crate::hermes::GATEWAY_MARK;
use crate::lifecycle::apply_lock;
use crate::os::{ProcessId, Stamp, signals, wait_for};
use crate::profile::{Context, Profile};

/// The exit code of a job that could not reach a server.
pub const TRY_LATER: i32 = 75;
/// Tells a job which stamp the file had when it stood still. A file that has changed since may be
/// half saved.
pub const FILE_STAMP_VARIABLE: &str = "HERMESCTL_FILE_STAMP";
const DISMISSAL_LIMIT: Duration = Duration::from_secs(2);
const FIRST_PAUSE: Duration = Duration::from_secs(5);
const LONGEST_PAUSE: Duration = Duration::from_secs(900);

/// The job that is running, and those that wait.
#[derive(Default)]
pub struct JobQueue {
    running: Option<Job>,
    /// The process of the last one that was started.
    process: Option<ProcessId>,
    waiting: Vec<Job>,
    /// When to apply again, and the pause that leads there.
    retry: (Option<Moment>, Duration),
    /// Of `hermesctl.toml`, when it was last seen to stand still.
    pub file_stamp: Option<Stamp>,
}

impl JobQueue {
    pub fn add(&mut self, job: Job) {
        if !self.waiting.contains(&job) {
            self.waiting.push(job);
        }
    }

    /// For work that must come before any apply that is waiting.
    pub fn add_first(&mut self, job: Job) {
        self.waiting.insert(0, job);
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

    pub fn is_settling(&self) -> bool {
        self.running
            .as_ref()
            .or(self.waiting.first())
            .is_some_and(|job| matches!(job, Job::Settle { .. }))
    }

    pub fn is_idle(&self) -> bool {
        self.running.is_none() && self.waiting.is_empty()
    }

    pub fn finished(&mut self, status: Option<ExitStatus>, now: Moment) -> Option<Job> {
        if self.running == Some(Job::Apply) {
            let pause = (self.retry.1 * 2).clamp(FIRST_PAUSE, LONGEST_PAUSE);
            let is_transient = status.and_then(|status| status.code()) == Some(TRY_LATER);
            self.retry = if is_transient {
                (Some(now + pause), pause)
            } else {
                (None, Duration::ZERO)
            };
        }
        self.running.take()
    }

    pub fn start_next(&mut self, context: &Context, inputs: &Sender<DriverInput>, now: Moment) {
        if self.retry.0.take_if(|at| *at <= now).is_some() {
            self.add(Job::Apply);
        }
        if self.running.is_some() || self.waiting.is_empty() {
            return;
        }
        let job = *self.running.insert(self.waiting.remove(0));
        let mut command = context.profile.home.own_command(
            &context.profile.state.launch_env(&context.profile.env),
            "errand",
        );
        match job {
            Job::Apply => command.arg("apply"),
            Job::Follow => command.arg("follow"),
            Job::Settle { takeover } => {
                command.arg("settle").args(takeover.then_some("--takeover"))
            }
            Job::GoBack(probation) => command.args(["go-back", &probation.to_string()]),
            Job::ReleaseHolds(probation) => command.args(["release-holds", &probation.to_string()]),
        };
        command.envs(
            self.file_stamp
                .map(|stamp| (FILE_STAMP_VARIABLE, serde_json::json!(stamp).to_string())),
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
            let log = |line| drop(inputs.send(DriverInput::Called(MonitorEvent::Log(line))));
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

/// The error among a job's lines, with its causes, on one line.
fn error_in(lines: &[String]) -> String {
    let error = lines
        .iter()
        .skip_while(|line| !line.starts_with("error: "))
        .take_while(|line| !line.starts_with("hint: "));
    error
        .map(|line| line.trim_start_matches("error: ").trim())
        .collect::<Vec<_>>()
        .join(": ")
}
