//! Work that the supervisor hands to a child `hermesctl`, one at a time. That keeps the supervisor small.

use std::io::{BufRead, BufReader};
use std::process::{ExitStatus, Stdio};
use std::sync::mpsc::Sender;
use std::time::Duration;

use super::driver::Input;
use super::machine::Moment;
use super::monitor::Call;
use crate::apply::Workspace;
use crate::os::signals;

/// The exit code of an errand that could not reach a server.
pub const TRY_LATER: i32 = 75;
const FIRST_PAUSE: Duration = Duration::from_secs(5);
const LONGEST_PAUSE: Duration = Duration::from_secs(900);

#[derive(Clone, Copy, PartialEq)]
pub enum Errand {
    /// Undo an apply that died, and get the current generation running and proven.
    Settle { takeover: bool },
    /// Do as `hermesctl.toml` says.
    Apply,
    /// Ask the channels that are followed.
    Follow,
}

#[derive(Default)]
pub struct Errands {
    running: Option<Errand>,
    waiting: Vec<Errand>,
    /// When to apply again, and the pause that leads there.
    retry: (Option<Moment>, Duration),
}

impl Errands {
    pub fn add(&mut self, errand: Errand) {
        if !self.waiting.contains(&errand) {
            self.waiting.push(errand);
        }
    }

    pub fn is_settling(&self) -> bool {
        self.running.as_ref().or(self.waiting.first()).is_some_and(|errand| matches!(errand, Errand::Settle { .. }))
    }

    pub fn is_idle(&self) -> bool {
        self.running.is_none() && self.waiting.is_empty()
    }

    pub fn finished(&mut self, status: Option<ExitStatus>, now: Moment) {
        if self.running.take() == Some(Errand::Apply) {
            let pause = (self.retry.1 * 2).clamp(FIRST_PAUSE, LONGEST_PAUSE);
            let may_pass = status.and_then(|it| it.code()) == Some(TRY_LATER);
            self.retry = if may_pass { (Some(now + pause), pause) } else { (None, Duration::ZERO) };
        }
    }

    pub fn start_next(&mut self, workspace: &Workspace, inputs: &Sender<Input>, now: Moment) {
        if self.retry.0.take_if(|at| *at <= now).is_some() {
            self.add(Errand::Apply);
        }
        if self.running.is_some() || self.waiting.is_empty() {
            return;
        }
        let errand = *self.running.insert(self.waiting.remove(0));
        let mut command = workspace.home.own_command(&workspace.state.launch_env(&workspace.env), "errand");
        command.args(match errand {
            Errand::Apply => ["apply"].as_slice(),
            Errand::Follow => &["follow"],
            Errand::Settle { takeover: false } => &["settle"],
            Errand::Settle { takeover: true } => &["settle", "--takeover"],
        });
        signals::own_group(command.env_remove("_HERMES_GATEWAY").stdout(Stdio::null()).stderr(Stdio::piped()));
        let inputs = inputs.clone();
        std::thread::spawn(move || {
            let log = |line| drop(inputs.send(Input::Called(Call::Log(line))));
            let status = command.spawn().and_then(|mut child| {
                let lines = child.stderr.take().map(|it| BufReader::new(it).lines().map_while(Result::ok));
                lines.into_iter().flatten().for_each(log);
                child.wait()
            });
            if let Err(error) = &status {
                log(format!("cannot run {}: {error}", command.get_program().display()));
            }
            inputs.send(Input::ErrandDone(status.ok()))
        });
    }
}
