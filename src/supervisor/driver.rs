//! Feeds the state machine with events and observations, and carries out its effects.

use std::collections::{BTreeMap, VecDeque};
use std::process::ExitStatus;
use std::sync::mpsc::{Receiver, Sender};
use std::time::{Duration, Instant};

use jiff::{Timestamp, ZonedDateTime};

use super::events::{DriverInput, Job, MonitorEvent};
use super::generation_reader::{GenerationReader, StabilityFile};
use super::home_guard::{HomeGuard, HomeStatus};
use super::jobs::{JobQueue, TRY_LATER};
use super::machine::Machine;
use super::spawn::spawn;
use super::world::{Effect, End, Event, World};
use crate::apply::{Journal, restore};
use crate::health::{Heartbeat, Receipt, stop_signal_was_planned, watched};
use crate::hermes::{EndCause, gateway, service_name, shared};
use crate::lifecycle::{Autostart, Lease, SupervisorRequest, pending_requests};
use crate::logs::Stream;
use crate::model::{Manager, Service, Sha256};
use crate::os::{ProcessId, Signal, Stamp, signals};
use crate::profile::{Context, Profile};
use crate::service::{self, Ownership, Verb, managers};
use crate::spec::OnChange;
use crate::state::{CRASH_LOOP, Ending, Generation, Idle, RunsUnder, SupervisorRecord};

/// Without signals there is no doorbell, so Windows looks at its mailbox more often.
const TICK: Duration = Duration::from_millis(if cfg!(windows) { 200 } else { 1000 });
/// The end of our own child needs no polling.
const SERVING_TICK: Duration = TICK.saturating_mul(2);
/// The end of a gateway that is not our child can only be polled for.
const STOPPING_TICK: Duration = Duration::from_millis(25);
/// Looking for another service runs a program, except under systemd.
const SERVICE_INTERVAL: Duration = Duration::from_secs(if cfg!(target_os = "linux") { 2 } else { 30 });

const LOG_DELAY: Duration = Duration::from_millis(200);
const LONGEST_LAST_WORDS: usize = 300;

/// The supervisor's main loop.
pub struct Driver<'a> {
    context: &'a Context<'a>,
    guard: HomeGuard,
    inputs: Sender<DriverInput>,
    machine: Machine,
    epoch: Instant,
    record: SupervisorRecord,
    /// The record as it was last written, and the stamp of its file then.
    published: Option<(SupervisorRecord, Option<Stamp>)>,
    world: World,
    settings_stamp: Option<Stamp>,
    /// The gateway itself, which is not the tracked process when a wrapper script lies between.
    inner: Option<ProcessId>,
    has_child: bool,
    /// Only for picking lines from the log.
    tracked_since: Option<Timestamp>,
    /// The launch that the tracked gateway came from.
    launch: u64,
    service: Option<Service>,
    service_seen: Option<Instant>,
    /// The service that owned the last gateway, and the process that was its parent.
    last_owner: Option<(Service, Option<ProcessId>)>,
    jobs: JobQueue,
    settled_journal: Option<Stamp>,
    /// Lines wait until the gateway has been seen to, since redacting them reads files.
    unlogged: Vec<(ZonedDateTime, String)>,
    generation_reader: GenerationReader,
    stability_file: StabilityFile,
    /// The last supervisor died while it was replacing the gateway.
    resumes_restart: bool,
    is_done: bool,
}

impl<'a> Driver<'a> {
    pub fn new(context: &'a Context<'a>, guard: HomeGuard, runs_under: RunsUnder, inputs: Sender<DriverInput>) -> Self {
        let last = SupervisorRecord::last(&context.profile.state);
        if let Some(dead) = last.as_ref().and_then(|last| last.child).filter(|child| !child.is_alive()) {
            gateway::sweep_helpers(&context.profile.home, dead);
        }
        let (stability_file, stability) = StabilityFile::open(&context.profile.state);
        Self {
            context,
            guard,
            inputs,
            machine: Machine::new(stability, last.as_ref().is_some_and(|last| last.is_spawning)),
            resumes_restart: last.as_ref().is_some_and(|last| last.is_replacing),
            stability_file,
            epoch: Instant::now(),
            record: SupervisorRecord::succeeding(last, runs_under, Stamp::of(&context.profile.env.executable)),
            published: None,
            world: World::default(),
            settings_stamp: None,
            inner: None,
            has_child: false,
            tracked_since: None,
            launch: 0,
            service: None,
            service_seen: None,
            last_owner: None,
            jobs: JobQueue::default(),
            settled_journal: None,
            unlogged: Vec::new(),
            generation_reader: GenerationReader::default(),
            is_done: false,
        }
    }

    pub fn run(mut self, receiver: &Receiver<DriverInput>) {
        self.log(&format!("supervisor {} started (pid {})", env!("CARGO_PKG_VERSION"), std::process::id()));
        if self.record.child.is_some_and(|child| self.resumes_restart || self.is_starting_another_generation(child)) {
            self.feed(Event::Restart { takeover: false });
        }
        self.handle(DriverInput::Wake);
        while !self.is_done {
            let tick = match self.has_child {
                false if self.machine.is_stopping() => STOPPING_TICK,
                true if self.world.is_ready => SERVING_TICK,
                _ => TICK,
            };
            let now = self.epoch.elapsed();
            let pause = self.machine.deadline(now).map_or(tick, |at| at.saturating_sub(now).min(tick));
            self.handle(receiver.recv_timeout(pause).unwrap_or(DriverInput::Wake));
        }
        if self.machine.is_quitting() {
            self.jobs.dismiss_waiter(&self.context.profile);
        }
        self.log("supervisor stopped");
        self.flush_log();
    }

    /// Any command undoes an apply that died, but not every command then restarts the gateway.
    fn is_stuck_in_an_undone_generation(&self) -> bool {
        let is_left_to_us = !self.world.is_ready && !self.world.is_leased && !self.machine.is_stopping();
        is_left_to_us
            && !self.context.profile.state.journal().exists()
            && self.record.child.is_some_and(|child| child.is_alive() && self.is_starting_another_generation(child))
    }

    /// Such a gateway may hang in a plugin that has been rolled back since.
    fn is_starting_another_generation(&self, child: ProcessId) -> bool {
        let Profile { home, state, .. } = &self.context.profile;
        let is_its = |receipt: &Receipt| receipt.author.process().is_some_and(|author| author.descends_from(child));
        let is_other = |receipt: &Receipt| Generation::current_id(state).is_ok_and(|id| id != receipt.generation);
        let is_ready = gateway::find(home).is_some_and(|process| gateway::is_ready(home, process));
        !is_ready
            && Receipt::all(state).iter().any(|(_, receipt)| receipt.is_gateway && is_its(receipt) && is_other(receipt))
    }

    /// Ends this process if the home is no longer ours, without writing another byte there.
    fn ensure_home_is_ours(&mut self) {
        let standing = self.guard.settle();
        if standing == HomeStatus::Gone {
            // A gateway that was asked to stop would make its home again as it did so.
            if let Some(child) = self.record.child {
                signals::kill_tree(child);
            }
            self.jobs.kill_running();
            let has_successor = self.context.profile.state.autostart().exists();
            if !has_successor && let Err(error) = Autostart::of(&self.context.profile).abandon() {
                self.context.report.warn(&format!("{error:#}"));
            }
            self.context.report.say("The home is gone, so the supervisor ends");
        }
        if standing != HomeStatus::Held {
            std::process::exit(0);
        }
    }

    fn handle(&mut self, input: DriverInput) {
        if !matches!(input, DriverInput::Exited(_)) {
            self.ensure_home_is_ours();
        }
        let mut event = Event::Tick;
        match input {
            DriverInput::Wake => {}
            DriverInput::Quit => event = Event::Quit,
            DriverInput::Exited(status) => event = self.ended(status),
            DriverInput::JobDone(status, error) => event = self.job_done(status, &error),
            DriverInput::Called(MonitorEvent::Event(reported)) => event = reported,
            DriverInput::Called(MonitorEvent::Trouble(trouble)) => self.note_trouble("checks", trouble),
            DriverInput::Called(MonitorEvent::Settled(stamp)) => self.jobs.settled_file = stamp,
            DriverInput::Called(MonitorEvent::Log(line)) => self.log(&line),
            DriverInput::Called(MonitorEvent::Job(job)) => {
                // What kept the gateway from starting may be what has changed.
                if job == Job::Apply && self.machine.has_given_up() {
                    event = Event::Start;
                }
                self.jobs.add(job);
            }
            // What the monitor saw is out of date if the gateway has been touched since.
            DriverInput::Called(MonitorEvent::Restart)
                if self.world.is_ready && self.jobs.is_idle() && !Lease::is_held(&self.context.profile.state) =>
            {
                event = Event::Restart { takeover: false };
            }
            DriverInput::Called(MonitorEvent::Restart) => {}
        }
        self.feed(event);
        if self.is_stuck_in_an_undone_generation() {
            self.feed(Event::Restart { takeover: false });
        }
        let mut renews = false;
        for (path, request) in pending_requests(&self.context.profile.state) {
            match request {
                Some(SupervisorRequest::Start) => self.feed(Event::Start),
                Some(SupervisorRequest::Restart { takeover }) => self.feed(Event::Restart { takeover }),
                Some(SupervisorRequest::Settle { takeover }) => self.jobs.add(Job::Settle { takeover }),
                Some(SupervisorRequest::Forgive) => self.feed(Event::Forgive),
                Some(SupervisorRequest::Quit) => self.feed(Event::Quit),
                Some(SupervisorRequest::Leave) => self.is_done = true,
                Some(SupervisorRequest::Renew) => renews = true,
                None => {}
            }
            let _ = std::fs::remove_file(path);
        }
        self.flush_log();
        if renews {
            let error = signals::run_again(&self.context.profile.env.executable);
            self.log(&format!("cannot become the new hermesctl: {error}"));
        }
        if !self.is_done && self.record.runs_under != RunsUnder::Trial {
            self.jobs.start_next(self.context, &self.inputs, self.epoch.elapsed());
        }
    }

    fn job_done(&mut self, status: Option<ExitStatus>, error: &str) -> Event {
        let state = &self.context.profile.state;
        match self.jobs.finished(status, self.epoch.elapsed()) {
            Some(Job::GoBack(probation)) => return Event::WentBack(probation),
            Some(Job::ReleaseHolds(_)) => self.jobs.add(Job::Apply),
            Some(Job::Follow) => {
                let is_refused = matches!(status.and_then(|status| status.code()), Some(1 | TRY_LATER));
                self.note_trouble(
                    "following",
                    is_refused.then(|| format!("a followed channel is not being followed: {error}")),
                );
            }
            // A journal that it had to leave staged has had its try.
            Some(Job::Settle { .. })
                if Journal::load(state).is_ok_and(|other| other.is_some_and(|journal| !journal.needs_settling())) =>
            {
                self.settled_journal = Stamp::of(&state.journal());
            }
            _ => {}
        }
        Event::Tick
    }

    fn note_trouble(&mut self, subject: &str, trouble: Option<String>) {
        match trouble {
            Some(text) => self.record.troubles.insert(subject.into(), self.context.profile.redactor().hide_all(&text)),
            None => self.record.troubles.remove(subject),
        };
    }

    fn feed(&mut self, event: Event) {
        // The machine learns of a gateway that has come or gone before it decides anything.
        let mut events = VecDeque::from([event]);
        if !matches!(events[0], Event::Ended { .. }) {
            if let Some(noticed) = self.notice() {
                events.push_front(noticed);
            }
        }
        while let Some(event) = events.pop_front() {
            let is_ending = matches!(event, Event::Ended { .. });
            self.observe(&event);
            for effect in self.machine.step(event, &self.world, self.epoch.elapsed()) {
                // A gateway that replaced the last one may be up already.
                let rival = (effect == Effect::Spawn && is_ending).then(|| self.notice()).flatten();
                if let Some(answer) = rival.or_else(|| self.act(effect)) {
                    events.push_front(answer);
                }
            }
        }
        self.publish();
    }

    fn notice(&mut self) -> Option<Event> {
        let Profile { env, home, .. } = &self.context.profile;
        if let Some((process, _)) = self.machine.gateway() {
            return (!self.has_child && !process.is_alive()).then(|| self.ended(None));
        }
        // A child of the last supervisor may not have written its pid yet.
        let child = self.record.child.filter(|child| child.is_alive());
        let process = child.or_else(|| gateway::find(home).filter(|found| Some(*found) != self.inner))?;
        let owner = if child.is_some() {
            Ownership::Ours
        } else {
            service::ownership(&self.context.profile.state.launch_env(env), home, process)
        };
        if self.record.watched.as_ref().is_none_or(|(known, _)| *known != process) {
            self.record.watched = Some((process, self.watched()));
        }
        self.inner = None;
        self.launch = self.record.launches;
        self.last_owner = None;
        self.tracked_since = Some(process.started_at());
        Some(Event::Found(process, owner))
    }

    fn observe(&mut self, event: &Event) {
        let Profile { env, home, state, .. } = &self.context.profile;
        let stamp = Stamp::of(&state.remembered_path());
        if self.settings_stamp != stamp
            && let Ok(remembered) = state.remembered()
        {
            self.settings_stamp = stamp;
            self.world.settings = remembered.settings;
        }
        self.world.is_staged = state.journal().exists();
        self.generation_reader.refresh(state, &mut self.world.generation);
        let tracked = if matches!(event, Event::Ended { .. }) { None } else { self.machine.gateway() };
        if let Some((process, owner)) = tracked {
            self.inner = self.inner.or_else(|| gateway::find(home).filter(|found| found.descends_from(process)));
            if let Ownership::Service(service) = owner {
                self.last_owner =
                    Some((service.clone(), process.parent().or(self.last_owner.take().and_then(|(_, parent)| parent))));
            }
        }
        let inner = tracked.and(self.inner);
        self.world.beat = inner.and_then(|inner| Heartbeat::of(state, inner)).map(|beat| beat.count);
        // Our hook beats only in a gateway that has started, which tells even where Hermes's state file does not.
        let has_started = self.world.is_ready || self.world.beat.is_some();
        self.world.is_ready = inner.is_some_and(|inner| has_started || gateway::is_ready(home, inner));

        if !matches!(event, Event::Tick | Event::Spawned(_))
            || self.service_seen.is_none_or(|at| at.elapsed() >= SERVICE_INTERVAL)
        {
            self.service = service::enabled_service(&state.launch_env(env), home);
            self.service_seen = Some(Instant::now());
        }
        // An owner that cannot be asked whether it will start the next gateway is presumed to, while it lives.
        let is_asked = matches!(event, Event::Start | Event::Restart { .. });
        self.last_owner.take_if(|(owner, parent)| {
            let can_be_asked = owner.name == service_name(home, owner.manager);
            let is_taken = || state.remembered().is_ok_and(|remembered| remembered.taken.contains(owner));
            tracked.is_none() && ((is_asked && can_be_asked) || !parent.is_some_and(ProcessId::is_alive) || is_taken())
        });
        self.world.service_needs_prompting =
            self.service.as_ref().is_some_and(|service| service.manager == Manager::Tasks);
        let is_served = || shared::server_of(home).is_some();
        self.world.has_service =
            self.service.is_some() || (tracked.is_none() && (self.last_owner.is_some() || is_served()));
        if !matches!(event, Event::Tick | Event::Ended { .. }) || self.world.stop_allowance.is_zero() {
            self.world.stop_allowance = gateway::stop_allowance(home);
        }
        let is_held = Lease::is_held(state);
        if !is_held {
            self.settle_journal(tracked.is_some());
        }
        self.world.is_leased = is_held || self.jobs.is_settling();
    }

    /// An apply that died is undone at once. A staged one is proven or reverted before any gateway starts with it.
    /// Each journal gets one try, so that one which cannot be settled does not keep the gateway down.
    fn settle_journal(&mut self, has_gateway: bool) {
        let state = &self.context.profile.state;
        let stamp = Stamp::of(&self.context.profile.state.journal());
        let is_about_to_start = !has_gateway && self.machine.wants_gateway() && !self.world.has_service;
        let is_due =
            || Journal::load(state).ok().flatten().is_some_and(|journal| journal.needs_settling() || is_about_to_start);
        if stamp.is_some() && stamp != self.settled_journal && self.record.runs_under != RunsUnder::Trial && is_due() {
            self.settled_journal = stamp;
            self.jobs.add(Job::Settle { takeover: false });
        }
    }

    fn act(&mut self, effect: Effect) -> Option<Event> {
        match effect {
            Effect::Spawn => return Some(self.spawn()),
            Effect::Stop(tracked) => {
                // A successor must know that this stop is no wish of the user's.
                self.publish();
                let process = self.inner.unwrap_or(tracked);
                let _ = gateway::announce_stop(&self.context.profile.home, process, Timestamp::now());
                signals::send(process, Signal::Stop);
                self.log(&format!("stopping the gateway (pid {})", process.pid));
            }
            Effect::Kill(tracked) => signals::kill_tree(tracked),
            Effect::Delegate(verb) => self.delegate(verb),
            Effect::GoBack(probation) => self.jobs.add_first(Job::GoBack(probation)),
            Effect::ReleaseHolds(probation) => self.jobs.add(Job::ReleaseHolds(probation)),
            Effect::Log(line) => self.log(&line),
            Effect::Exit => self.is_done = true,
        }
        None
    }

    fn spawn(&mut self) -> Event {
        if let Err(error) = restore::run_if_due(self.context) {
            self.log(&format!("cannot mend our files: {error:#}"));
        }
        self.record.launches += 1;
        self.inner = None;
        self.launch = self.record.launches;
        self.tracked_since = Some(Timestamp::now());
        self.record.is_spawning = true;
        self.publish();
        let inputs = self.inputs.clone();
        let on_exit = move |status| drop(inputs.send(DriverInput::Exited(status)));
        let spawned = spawn(&self.context.profile, self.generation_reader.working_dir.clone(), on_exit);
        self.record.is_spawning = false;
        match spawned {
            Ok(child) => {
                self.record.child = Some(child);
                self.publish();
                // Python is still far from reading any of them.
                let watched = self.watched();
                self.record.watched = Some((child, watched));
                self.has_child = true;
                self.publish();
                self.log(&format!("started the gateway (pid {})", child.pid));
                Event::Spawned(child)
            }
            Err(error) => {
                self.record_ending(format!("could not be started ({error:#})"), false);
                Event::Ended { end: End::Harmless, was_ready: false }
            }
        }
    }

    fn delegate(&mut self, verb: Verb) {
        let Profile { env, home, state, .. } = &self.context.profile;
        let (process, service) = match self.machine.gateway() {
            Some((process, Ownership::Service(service))) => (Some(process), Some(service.clone())),
            _ => (None, self.service.clone().or(self.last_owner.clone().map(|(owner, _)| owner))),
        };
        let Some(service) = service else { return };
        self.log(&format!("asking {service} to {} the gateway", format!("{verb:?}").to_lowercase()));
        self.flush_log();
        self.stability_file.save(state, self.machine.stability());
        self.record.launches += u64::from(verb == Verb::Restart);
        // An owner that takes no commands may be starting one with the old generation. That has no pid file yet.
        if let (None, Some((Service { manager: Manager::Other, .. }, Some(parent)))) = (process, &self.last_owner) {
            let starting = Receipt::all(state)
                .into_iter()
                .filter(|(_, receipt)| receipt.is_gateway)
                .filter_map(|(_, receipt)| receipt.author.process());
            for other in starting.filter(|process| process.descends_from(*parent)) {
                signals::kill_tree(other);
            }
        }
        if let Err(error) = managers::act_on_gateway(&state.launch_env(env), home, &service, process, verb) {
            self.launch = self.record.launches;
            self.last_owner = None;
            self.record_ending(format!("could not be started ({error:#})"), false);
        }
    }

    fn ended(&mut self, status: Option<ExitStatus>) -> Event {
        if !self.machine.is_stopping() {
            self.guard.stand_back_for_hermes();
        }
        self.ensure_home_is_ours();
        let Profile { home, state, .. } = &self.context.profile;
        let tracked = self.machine.gateway().map(|(process, owner)| (process, *owner == Ownership::Ours));
        let is_ours = tracked.is_some_and(|(_, is_ours)| is_ours);
        // The end of our own child sweeps its group. An adopted one's is swept here.
        if let Some((adopted, _)) = tracked
            && is_ours
            && !self.has_child
        {
            signals::sweep_group(adopted);
        }
        let process = self.inner.or(tracked.map(|(process, _)| process));
        self.record.child = None;
        self.has_child = false;
        let said = process.and_then(|process| gateway::state_of(home, process)).unwrap_or_default();
        let code = status.and_then(|status| status.code());
        let how = match (code, status) {
            (Some(code), _) => format!("exited with code {code}"),
            (None, Some(status)) => format!("was ended by {status}"),
            (None, None) => "ended".into(),
        };
        let how = how + &said.exit_reason.as_ref().map(|reason| format!(" ({reason})")).unwrap_or_default();
        let cause = said.end_cause(code, process.and_then(|process| stop_signal_was_planned(state, process)));
        let end = match cause {
            EndCause::Stopped | EndCause::Misconfigured => End::OnPurpose,
            // That is how its own service manager restarts it.
            EndCause::Signalled if !is_ours => End::Harmless,
            EndCause::Restart => End::Harmless,
            EndCause::Signalled | EndCause::Crashed => {
                End::Crash(self.context.report.redact(&how) + &self.last_words())
            }
        };
        self.record_ending(how, cause == EndCause::Stopped && !self.machine.is_stopping());
        Event::Ended { end, was_ready: said.is_running() }
    }

    /// The end of the gateway's output. It is read only in a crash loop, since that takes time.
    fn last_words(&self) -> String {
        let is_loop = self.machine.stability().crashes.len() + 1 >= CRASH_LOOP && !self.machine.is_stopping();
        if !is_loop {
            return String::new();
        }
        let Some(since) = self.tracked_since else { return String::new() };
        // Another process writes the log, and may be a moment behind.
        std::thread::sleep(LOG_DELAY);
        let lines = self.context.profile.log(Stream::Gateway).lines_since(since, &ZonedDateTime::now());
        let line = lines.last().map(|line| line.trim().chars().take(LONGEST_LAST_WORDS).collect::<String>());
        line.map(|line| format!("; its last output was: {line}")).unwrap_or_default()
    }

    fn record_ending(&mut self, how: String, was_stopped: bool) {
        self.log(&format!("the gateway {how}"));
        let how = self.context.report.redact(&how);
        self.record.last_ending = Some(Ending { launch: self.launch, how, was_stopped });
    }

    fn watched(&self) -> BTreeMap<String, Sha256> {
        Generation::current(&self.context.profile.state)
            .map(|generation| watched(&generation, OnChange::Restart))
            .unwrap_or_default()
    }

    fn publish(&mut self) {
        let gateway = self.machine.gateway();
        let displacer = gateway.filter(|(_, owner)| **owner == Ownership::Manual { displaced: true });
        self.record.displaced_by = displacer.map(|(process, _)| process);
        self.record.is_quitting = self.machine.is_quitting();
        self.record.is_replacing = self.machine.is_stopping() && !self.machine.is_quitting();
        self.stability_file.save(&self.context.profile.state, self.machine.stability());
        if let Some((_, Ownership::Service(service))) = gateway {
            self.record.last_service = Some(service.clone());
        }
        self.record.idle = match gateway {
            None if self.machine.has_given_up() => Some(Idle::GivenUp),
            None if !self.machine.wants_gateway() => Some(Idle::Resting),
            None if self.record.child.is_none() => Some(Idle::Waiting),
            _ => None,
        };
        // Restoring a backup writes an old record over ours.
        let stamp = || Stamp::of(&SupervisorRecord::path(&self.context.profile.state));
        let is_published =
            self.published.as_ref().is_some_and(|(record, then)| *record == self.record && *then == stamp());
        if !is_published && self.record.publish(&self.context.profile.state).is_ok() {
            self.published = Some((self.record.clone(), stamp()));
        }
    }

    fn log(&mut self, line: &str) {
        self.unlogged.push((ZonedDateTime::now(), line.to_owned()));
    }

    fn flush_log(&mut self) {
        if self.unlogged.is_empty() {
            return;
        }
        self.context.report.conceal(self.context.profile.known_secrets());
        let log = self.context.profile.log(Stream::Supervisor);
        for (at, line) in self.unlogged.drain(..) {
            self.context.report.say(&line);
            let _ = log.append(&at, &line);
        }
    }
}
