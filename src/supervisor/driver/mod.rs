//! Feeds the state machine with events and observations, and carries out its effects.

mod effects;
mod ending;
mod jobs;
mod observe;

use std::collections::{BTreeMap, VecDeque};

use std::sync::mpsc::{Receiver, Sender};
use std::time::{Duration, Instant};

use jiff::{Timestamp, ZonedDateTime};

use super::events::{DriverInput, MonitorEvent};
use super::generation_reader::{GenerationReader, StabilityFile};
use super::home_guard::{HomeGuard, HomeStatus};
use super::jobs::{Job, Task};
use super::listen::Pulse;
use super::machine::Machine;
use super::roster::Roster;
use super::world::{Effect, Event, World};
use crate::health::watched;
use crate::hermes::clients::StartClaim;
use crate::hermes::gateway;
use crate::lifecycle::{Autostart, Lease, SupervisorRequest, pending_requests};
use crate::logs::{Echo, Stream};
use crate::model::{Service, Sha256};
use crate::os::{Environment, HindranceWatch, ProcessId, Stamp, signals};
use crate::profile::{Context, Profile};
use crate::service::Ownership;
use crate::spec::OnChange;
use crate::state::{Generation, Idle, RunsUnder, SupervisorRecord};

/// Without signals there is no doorbell, so Windows looks at its mailbox more often.
const TICK: Duration = Duration::from_millis(if cfg!(windows) { 200 } else { 1000 });
/// The end of our own child needs no polling.
const SERVING_TICK: Duration = TICK.saturating_mul(2);
/// The end of a gateway that is not our child can only be polled for.
const STOPPING_TICK: Duration = Duration::from_millis(25);
/// So can the end of a turn.
const TURNS_TICK: Duration = Duration::from_millis(250);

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
    /// The variables that were remembered with those settings.
    launch_env: Environment,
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
    hindrance_watch: HindranceWatch,
    /// The process of the last job that was started.
    job_process: Option<ProcessId>,
    /// Of each profile's `hermesctl.toml`, when it was last seen to stand still.
    file_stamps: BTreeMap<String, Option<Stamp>>,
    roster: Roster,
    /// For each profile, the stamp of the last journal that has had its try.
    settled_journals: BTreeMap<String, Option<Stamp>>,
    /// Lines wait until the gateway has been seen to, since redacting them reads files.
    unlogged: Vec<(ZonedDateTime, String)>,
    /// Set if the log also goes to standard output.
    echo: Option<Echo>,
    generation_reader: GenerationReader,
    stability_file: StabilityFile,
    served_stability_files: BTreeMap<String, StabilityFile>,
    /// Whether another profile's gateway serves this supervisor's own.
    is_served: bool,
    /// The last supervisor died while it was replacing the gateway.
    resumes_restart: bool,
    /// Held between two gateways.
    start_claim: Option<StartClaim>,
    is_done: bool,
}

impl<'a> Driver<'a> {
    pub fn new(
        context: &'a Context<'a>,
        guard: HomeGuard,
        runs_under: RunsUnder,
        echo: Option<Echo>,
        inputs: Sender<DriverInput>,
    ) -> Self {
        let last = SupervisorRecord::last(&context.profile.state);
        if let Some(dead) = last
            .as_ref()
            .and_then(|last| last.child)
            .filter(|child| !child.is_alive())
        {
            gateway::sweep_helpers(&context.profile.home, dead);
        }
        let (stability_file, stability) = StabilityFile::open(&context.profile.state);
        Self {
            context,
            guard,
            inputs,
            machine: Machine::new(
                stability,
                last.as_ref().is_some_and(|last| last.is_spawning),
            ),
            resumes_restart: last.as_ref().is_some_and(|last| last.is_replacing),
            stability_file,
            epoch: Instant::now(),
            record: SupervisorRecord::succeeding(last, runs_under, context.profile.env.build()),
            published: None,
            world: World {
                profile: context.profile.home.profile.clone(),
                ..World::default()
            },
            settings_stamp: None,
            launch_env: context.profile.env.clone(),
            inner: None,
            has_child: false,
            tracked_since: None,
            launch: 0,
            service: None,
            service_seen: None,
            last_owner: None,
            hindrance_watch: HindranceWatch::default(),
            job_process: None,
            file_stamps: BTreeMap::new(),
            roster: Roster::default(),
            settled_journals: BTreeMap::new(),
            served_stability_files: BTreeMap::new(),
            is_served: false,
            unlogged: Vec::new(),
            echo,
            generation_reader: GenerationReader::default(),
            start_claim: None,
            is_done: false,
        }
    }

    pub fn run(mut self, receiver: &Receiver<DriverInput>, pulse: &Pulse) {
        self.log(&format!(
            "supervisor {} started (pid {})",
            env!("CARGO_PKG_VERSION"),
            std::process::id()
        ));
        self.roster.refresh(&self.context.profile);
        self.world.settings = self.context.profile.state.settings();
        if self
            .record
            .child
            .is_some_and(|child| self.resumes_restart || self.is_starting_another_generation(child))
        {
            self.feed(self.planned_restart());
        }
        self.handle(DriverInput::Wake);
        while !self.is_done {
            pulse.beat();
            let tick = match self.has_child {
                _ if self.machine.is_waiting_for_turns() => TURNS_TICK,
                false if self.machine.is_stopping() => STOPPING_TICK,
                true if self.world.is_ready => SERVING_TICK,
                _ => TICK,
            };
            let now = self.epoch.elapsed();
            let pause = self
                .machine
                .deadline(now)
                .map_or(tick, |at| at.saturating_sub(now).min(tick));
            self.handle(receiver.recv_timeout(pause).unwrap_or(DriverInput::Wake));
        }
        if self.machine.is_quitting() {
            self.dismiss_waiting_job();
        }
        self.log("supervisor stopped");
        self.flush_log();
    }

    /// Ends this process if the home is no longer ours, without writing another byte there.
    fn ensure_home_is_ours(&mut self) {
        let standing = self.guard.wait_until_known();
        if standing == HomeStatus::Gone {
            // A gateway that was asked to stop would make its home again as it did so.
            if let Some(child) = self.record.child {
                signals::kill_tree(child);
            }
            self.kill_job();
            let has_successor = self.context.profile.state.autostart().exists();
            if !has_successor && let Err(error) = Autostart::of(&self.context.profile).abandon() {
                self.context.report.warn(&format!("{error:#}"));
            }
            self.context
                .report
                .say("The home is gone, so the supervisor ends");
        }
        if standing != HomeStatus::Held {
            std::process::exit(0);
        }
    }

    fn handle(&mut self, input: DriverInput) {
        if !matches!(input, DriverInput::Exited(_)) {
            self.ensure_home_is_ours();
        }
        self.roster.refresh(&self.context.profile);
        self.drop_jobs_of_lost_profiles();
        let event = match input {
            DriverInput::Wake => Event::Tick,
            DriverInput::Quit => Event::Quit,
            DriverInput::Exited(status) => self.ended(status),
            DriverInput::JobEnded(result) => {
                self.note_job_result(&result);
                Event::JobEnded(result)
            }
            DriverInput::Called(profile, call) => self.called(&profile, call),
        };
        self.feed(event);
        if self.is_stuck_in_an_undone_generation() {
            self.feed(self.planned_restart());
        }
        let mut renews = false;
        for (path, request) in pending_requests(&self.context.profile.state) {
            match request {
                Some(SupervisorRequest::Restart { takeover, patience }) => {
                    self.feed(Event::Restart { takeover, patience })
                }
                Some(SupervisorRequest::Hurry) => self.feed(Event::Hurry),
                Some(SupervisorRequest::CancelRestart) => self.feed(Event::CancelRestart),
                Some(SupervisorRequest::Settle { takeover }) => {
                    let staged = self.profiles().filter(|it| it.state.journal().exists());
                    for name in names_of(staged) {
                        self.machine
                            .jobs
                            .add(Task::new(&name, Job::Settle { takeover }));
                    }
                    self.feed(Event::Tick);
                }
                Some(SupervisorRequest::Forgive) => self.feed(Event::Forgive),
                Some(SupervisorRequest::Quit) => self.feed(Event::Quit),
                Some(SupervisorRequest::Leave) => self.is_done = true,
                Some(SupervisorRequest::Renew) => renews = true,
                Some(SupervisorRequest::Status(question)) => {
                    let own = self.context.profile.clone();
                    std::thread::spawn(move || question.answer(&own));
                }
                None => {}
            }
            let _ = std::fs::remove_file(path);
        }
        self.flush_log();
        if renews {
            self.start_claim = None;
            let error = signals::run_again(&self.context.profile.env.executable);
            self.log(&format!("cannot become the new hermesctl: {error}"));
        }
    }

    fn planned_restart(&self) -> Event {
        Event::Restart {
            takeover: false,
            patience: self.world.settings.turn_timeout.0,
        }
    }

    /// The supervisor's own profile, and then those that its gateway serves.
    fn profiles(&self) -> impl Iterator<Item = &Profile> {
        std::iter::once(&self.context.profile).chain(&self.roster.served)
    }

    /// `None` for the supervisor's own profile.
    fn as_served<'n>(&self, profile: &'n str) -> Option<&'n str> {
        (profile != self.context.profile.home.profile).then_some(profile)
    }

    fn called(&mut self, profile: &str, call: MonitorEvent) -> Event {
        match call {
            MonitorEvent::Event(reported) => return reported,
            MonitorEvent::Trouble(subject, trouble) => {
                self.note_trouble(profile, &subject, trouble)
            }
            MonitorEvent::FileStill(stamp) => {
                self.file_stamps.insert(profile.to_owned(), stamp);
            }
            MonitorEvent::Log(line) => match self.as_served(profile) {
                Some(served) => self.log(&format!("[{served}] {line}")),
                None => self.log(&line),
            },
            MonitorEvent::Job(job) => {
                // What kept the gateway from starting may be what has changed.
                let is_worth_starting = job == Job::Apply && self.machine.has_given_up();
                self.machine.jobs.add(Task::new(profile, job));
                if is_worth_starting {
                    return Event::Start;
                }
            }
            // What the monitor saw is out of date if the gateway has been touched since.
            MonitorEvent::Restart => {
                let is_untouched = self.world.is_ready && !self.machine.is_stopping();
                let is_leased = Lease::is_held(&self.context.profile.state);
                if is_untouched && self.machine.jobs.is_idle() && !is_leased {
                    return self.planned_restart();
                }
            }
        }
        Event::Tick
    }

    fn note_trouble(&mut self, profile: &str, subject: &str, trouble: Option<String>) {
        let key = SupervisorRecord::trouble_key(self.as_served(profile), subject);
        let own = &self.context.profile;
        match trouble {
            Some(text) => self
                .record
                .troubles
                .insert(key, own.gateway_redactor().hide_all(&text)),
            None => self.record.troubles.remove(&key),
        };
    }

    fn save_stability(&mut self) {
        let stability = self.machine.stability();
        self.stability_file
            .save(&self.context.profile.state, stability);
        for Profile { home, state, .. } in &self.roster.served {
            let file = self.served_stability_files.entry(home.profile.clone());
            let file = file.or_insert_with(|| StabilityFile::open(state).0);
            file.save(state, &stability.part_of(&home.profile));
        }
    }

    fn feed(&mut self, event: Event) {
        // The machine learns of a gateway that has come or gone before it decides anything.
        let mut events = VecDeque::from([event]);
        if !matches!(events[0], Event::Ended { .. })
            && let Some(noticed) = self.notice()
        {
            events.push_front(noticed);
        }
        while let Some(event) = events.pop_front() {
            let is_ending = matches!(event, Event::Ended { .. });
            self.observe(&event);
            let effects = self.machine.step(event, &self.world, self.epoch.elapsed());
            self.hold_back_clients();
            for effect in effects {
                // A gateway that replaced the last one may be up already.
                let rival = (effect == Effect::Spawn && is_ending)
                    .then(|| self.notice())
                    .flatten();
                if let Some(answer) = rival.or_else(|| self.act(effect)) {
                    events.push_front(answer);
                }
            }
        }
        self.publish();
    }

    /// Only between two gateways, since the claim also holds back the root's other profiles.
    fn hold_back_clients(&mut self) {
        let profile = &self.context.profile;
        if !self.machine.is_between_gateways() || self.world.has_service {
            self.start_claim = None;
        } else if self.start_claim.is_none()
            && let Ok(host) = profile.remembered_host()
        {
            self.start_claim = StartClaim::take(&profile.home, &host.features, Timestamp::now());
        }
    }

    fn watched(&self) -> BTreeMap<String, Sha256> {
        let generations = self
            .profiles()
            .filter_map(|it| Generation::current(&it.state).ok());
        generations
            .flat_map(|it| watched(&it, OnChange::Restart))
            .collect()
    }

    fn publish(&mut self) {
        self.save_stability();
        let gateway = self.machine.gateway();
        let displacer =
            gateway.filter(|(_, owner)| **owner == Ownership::Manual { displaced: true });
        self.record.displaced_by = displacer.map(|(process, _)| process);
        self.record.is_quitting = self.machine.is_quitting();
        self.record.is_replacing = self.machine.is_stopping() && !self.machine.is_quitting();
        self.record.awaited_turns = if self.machine.is_waiting_for_turns() {
            self.world.turns
        } else {
            0
        };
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
        let is_published = self
            .published
            .as_ref()
            .is_some_and(|(record, then)| *record == self.record && *then == stamp());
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
        self.context
            .report
            .conceal(self.context.profile.known_secrets());
        self.context
            .report
            .conceal(self.context.profile.secrets_of_siblings());
        let log = self.context.profile.log(Stream::Supervisor);
        for (at, line) in self.unlogged.drain(..) {
            if self.echo.is_none() {
                self.context.report.say(&line);
            }
            let _ = log.append_and_echo(&at, &line, self.echo.as_ref());
        }
    }
}

fn names_of<'p>(profiles: impl Iterator<Item = &'p Profile>) -> Vec<String> {
    profiles.map(|it| it.home.profile.clone()).collect()
}
