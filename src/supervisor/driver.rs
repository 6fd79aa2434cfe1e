//! Feeds the state machine with events and observations, and carries out its effects.

use std::collections::VecDeque;
use std::process::{ExitStatus, Stdio};
use std::sync::mpsc::{self, Sender};
use std::time::{Duration, Instant};

use anyhow::Result;
use jiff::{Timestamp, ZonedDateTime};

use super::machine::{Effect, Event, Machine, World};
use super::monitor::{Call, Monitor};
use super::spawn::spawn;
use crate::activation::watched;
use crate::apply::{Journal, Workspace};
use crate::control::{Ending, Lease, Request, SupervisorRecord, pending_requests};
use crate::hermes::gateway;
use crate::logs::{DailyLog, Stream};
use crate::model::problem;
use crate::os::signals::{self, Signal};
use crate::os::{FileLock, ProcessId};
use crate::spec::manifest::OnChange;
use crate::state::Generation;

/// Without signals there is no doorbell, so Windows looks at its mailbox more often.
const TICK: Duration = Duration::from_millis(if cfg!(windows) { 200 } else { 1000 });

#[derive(Clone, Copy)]
pub struct Mode {
    pub until_stdin_closes: bool,
}

enum Input {
    Wake,
    Quit,
    Exited(Option<ExitStatus>),
    Settled,
    Called(Call),
}

struct Driver<'a> {
    workspace: &'a Workspace<'a>,
    inputs: Sender<Input>,
    machine: Machine,
    epoch: Instant,
    record: SupervisorRecord,
    published: Option<SupervisorRecord>,
    /// The gateway itself, which is not our child when a wrapper script lies between.
    gateway: Option<ProcessId>,
    is_settling: bool,
    is_done: bool,
}

pub fn run(workspace: &Workspace, mode: Mode) -> Result<()> {
    let state = &workspace.state;
    let Some(_lock) = FileLock::try_take(&state.run("supervisor.lock"))? else {
        let pid = SupervisorRecord::live(state).map(|it| format!(" (pid {})", it.process.pid)).unwrap_or_default();
        return Err(problem(
            format!("a supervisor is already running for this home{pid}"),
            "stop it first with `hermesctl stop`",
        ));
    };
    pending_requests(state).into_iter().try_for_each(|(stale, _)| fs_err::remove_file(stale))?;
    let (inputs, receiver) = mpsc::channel();
    let sender = inputs.clone();
    signals::listen(move |signal| drop(sender.send(if signal == Signal::Wake { Input::Wake } else { Input::Quit })))?;
    if mode.until_stdin_closes {
        let sender = inputs.clone();
        std::thread::spawn(move || {
            (std::io::copy(&mut std::io::stdin(), &mut std::io::sink()), sender.send(Input::Quit))
        });
    }
    let record = SupervisorRecord {
        process: ProcessId::current(),
        child: None,
        launches: 0,
        last_ending: None,
        note: None,
        watched: None,
    };
    let (machine, epoch) = (Machine::default(), Instant::now());
    let mut driver = Driver {
        workspace,
        inputs,
        machine,
        epoch,
        record,
        published: None,
        gateway: None,
        is_settling: false,
        is_done: false,
    };
    driver.log(&format!("supervisor {} started (pid {})", env!("CARGO_PKG_VERSION"), std::process::id()));
    driver.settle_journal();
    driver.handle(Input::Wake);
    std::thread::scope(|scope| {
        let (_running, stopped) = mpsc::channel::<()>();
        let inputs = driver.inputs.clone();
        scope.spawn(move || {
            let mut monitor = Monitor::default();
            while stopped.recv_timeout(Duration::from_secs(5)) == Err(mpsc::RecvTimeoutError::Timeout) {
                let calls = monitor.look(workspace, Duration::from_secs(60), epoch.elapsed()).unwrap_or_default();
                calls.into_iter().for_each(|call| drop(inputs.send(Input::Called(call))));
            }
        });
        while !driver.is_done {
            let now = driver.epoch.elapsed();
            let pause = driver.machine.deadline(now).map_or(TICK, |at| at.saturating_sub(now).min(TICK));
            driver.handle(receiver.recv_timeout(pause).unwrap_or(Input::Wake));
        }
    });
    driver.log("supervisor stopped");
    Ok(())
}

impl Driver<'_> {
    fn handle(&mut self, input: Input) {
        let event = match input {
            Input::Wake => Event::Tick,
            Input::Quit => Event::Asked(Request::Quit),
            Input::Exited(status) => self.exited(status),
            Input::Called(Call::Restart) => Event::Asked(Request::Restart),
            Input::Called(Call::Log(line)) => return self.log(&line),
            Input::Settled => {
                self.is_settling = false;
                Event::Tick
            }
        };
        self.feed(event);
        for (path, request) in pending_requests(&self.workspace.state) {
            request.into_iter().for_each(|request| self.feed(Event::Asked(request)));
            let _ = std::fs::remove_file(path);
        }
    }

    fn feed(&mut self, event: Event) {
        let mut events = VecDeque::from([event]);
        while let Some(event) = events.pop_front() {
            let world = self.observe(event);
            for effect in self.machine.step(event, &world, self.epoch.elapsed()) {
                events.extend(self.act(effect));
            }
        }
        self.record.note = self.machine.note();
        if self.published.as_ref() != Some(&self.record) && self.record.publish(&self.workspace.state).is_ok() {
            self.published = Some(self.record.clone());
        }
    }

    fn observe(&mut self, event: Event) -> World {
        let Workspace { home, state, .. } = self.workspace;
        let found = gateway::find(home);
        let ours = found.filter(|found| self.record.started(*found));
        self.gateway = ours.or(self.gateway);
        // The gateway behind a wrapper that has just been killed is ours, and is about to be gone.
        let other = found.filter(|found| Some(*found) != self.gateway);
        World {
            is_leased: self.is_settling || Lease::is_held(state),
            other,
            is_ours_ready: ours.is_some_and(|ours| gateway::is_ready(home, ours)),
            stop_allowance: if matches!(event, Event::Asked(_)) {
                gateway::stop_allowance(home)
            } else {
                Duration::ZERO
            },
        }
    }

    fn act(&mut self, effect: Effect) -> Option<Event> {
        match effect {
            Effect::Spawn => return Some(self.spawn()),
            Effect::Stop(child) => {
                let process = self.gateway.unwrap_or(child);
                let _ = gateway::announce_stop(&self.workspace.home, process, Timestamp::now());
                signals::send(process, Signal::Stop);
                self.log(&format!("stopping the gateway (pid {})", process.pid));
            }
            Effect::Kill(child) => signals::kill_tree(child),
            Effect::Log(line) => self.log(&line),
            Effect::Exit => self.is_done = true,
        }
        None
    }

    fn spawn(&mut self) -> Event {
        self.record.launches += 1;
        self.gateway = None;
        let inputs = self.inputs.clone();
        let watched =
            Generation::current(&self.workspace.state).map(|it| watched(&it, OnChange::Restart)).unwrap_or_default();
        match spawn(self.workspace, move |status| drop(inputs.send(Input::Exited(status)))) {
            Ok(child) => {
                (self.record.child, self.record.watched) = (Some(child), Some((child, watched)));
                self.log(&format!("started the gateway (pid {})", child.pid));
                Event::Spawned(child)
            }
            Err(error) => self.ended(format!("could not be started ({error:#})"), false),
        }
    }

    fn exited(&mut self, status: Option<ExitStatus>) -> Event {
        let process = self.gateway.or(self.record.child.take());
        let said = process.and_then(|process| gateway::state_of(&self.workspace.home, process)).unwrap_or_default();
        let code = status.and_then(|status| status.code());
        let how = match (code, status) {
            (Some(code), _) => format!("exited with code {code}"),
            (None, Some(status)) => format!("was ended by {status}"),
            (None, None) => "ended".into(),
        };
        let reason = said.exit_reason.as_ref().map(|reason| format!(" ({reason})")).unwrap_or_default();
        self.ended(how + &reason, said.meant_to_end() && code != Some(gateway::RESTART_EXIT))
    }

    fn ended(&mut self, how: String, on_purpose: bool) -> Event {
        self.log(&format!("the gateway {how}"));
        self.record.last_ending =
            Some(Ending { launch: self.record.launches, how: self.workspace.report.redact(&how) });
        Event::Ended { on_purpose }
    }

    /// A staged or interrupted apply is finished by `start`, which proves it or goes back, before anything runs.
    fn settle_journal(&mut self) {
        let Workspace { env, home, state, .. } = self.workspace;
        if Lease::is_held(state) || !Journal::load(state).is_ok_and(|journal| journal.is_some()) {
            return;
        }
        self.is_settling = true;
        self.feed(Event::Tick);
        let (mut command, inputs) = (home.own_command(env, "start"), self.inputs.clone());
        std::thread::spawn(move || (command.stdout(Stdio::null()).status(), inputs.send(Input::Settled)));
    }

    fn log(&self, line: &str) {
        let line = self.workspace.report.redact(line);
        self.workspace.report.say(&line);
        let _ = DailyLog::new(&self.workspace.state.logs(), Stream::Supervisor).append(&ZonedDateTime::now(), &line);
    }
}
