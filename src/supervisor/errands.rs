//! Work that the supervisor hands to a child `hermesctl`, one at a time. That keeps the supervisor small.

use std::io::{BufRead, BufReader};
use std::process::Stdio;
use std::sync::mpsc::Sender;

use super::driver::Input;
use super::monitor::Call;
use crate::apply::Workspace;
use crate::os::signals;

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

    pub fn finished(&mut self) {
        self.running = None;
    }

    pub fn start_next(&mut self, workspace: &Workspace, inputs: &Sender<Input>) {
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
            match command.spawn() {
                Ok(mut child) => {
                    child
                        .stderr
                        .take()
                        .into_iter()
                        .flat_map(|it| BufReader::new(it).lines().map_while(Result::ok))
                        .for_each(log);
                    let _ = child.wait();
                }
                Err(error) => log(format!("cannot run {}: {error}", command.get_program().display())),
            }
            inputs.send(Input::ErrandDone)
        });
    }
}
