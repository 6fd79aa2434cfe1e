//! A small model of the world around the state machine: the gateway, the jobs and the monitor. It
//! asserts the invariants at each effect. `properties` drives it at random, and `scenarios` by script.

mod properties;
mod scenarios;

use std::collections::BTreeSet;
use std::time::Duration;

use super::jobs::{Job, JobResult, Task};
use super::machine::Machine;
use super::world::{CurrentGeneration, Effect, End, Event, ProbationTerms, World};
use crate::model::{GenerationId, Label, Manager, Service, Sha256};
use crate::os::ProcessId;
use crate::service::{Ownership, Verb};
use crate::state::{CRASH_LOOP, CrashCause, ProbationResult, Stability};

/// The generation in place has these, the one that changed last first.
const PLUGINS: [&str; 3] = ["notes", "relay", "tidy"];
const PROBATION: u64 = 7;
/// How many seconds a gateway lasts with a plugin that crashes it.
const FUSE: u64 = 12;

#[derive(Clone, Copy, Debug)]
enum Happening {
    Wait(u64),
    /// The whole machine sleeps for an hour.
    Sleep,
    Crash,
    Freeze,
    StopOnPurpose,
    StartByHand,
    StartsFail(bool),
    StartsHang(bool),
    IgnoresStop(bool),
    Lease(bool),
    ServiceEnabled(bool),
    AskStart,
    AskRestart(bool),
    SupervisorKilled,
    /// Whether this one of the plugins crashes the gateway.
    Crashes(usize, bool),
    HermesCrashes(bool),
    /// A new generation is proven, and is put on probation.
    Upgrade,
    Forgive,
    /// Whether the gateway is in a turn.
    Busy(bool),
    /// Whether Hermes has a graceful restart of its own.
    CanDrain(bool),
    Hurry,
    /// Whether crashes come from outside, as kills do.
    KilledFromOutside(bool),
    /// The monitor finds that the plugin on probation is worse.
    FoundWorse,
    /// The monitor or a command asks for this one of `ASKED_JOBS`.
    AskJob(usize),
    /// From now on jobs take so many seconds, and end with this one of `job_results`.
    JobsEnd(u64, usize),
}

const ASKED_JOBS: [Job; 5] = [
    Job::Apply,
    Job::Follow,
    Job::Refit,
    Job::Review,
    Job::Settle { takeover: false },
];

fn job_results() -> [JobResult; 4] {
    [
        JobResult::Done,
        JobResult::Unavailable("no network".into()),
        JobResult::Failed("the disk is full".into()),
        JobResult::Killed,
    ]
}

struct RunningJob {
    job: Job,
    ends_at: u64,
    result: JobResult,
}

#[derive(Clone, Debug)]
struct Process {
    id: ProcessId,
    owner: Ownership,
    age: u64,
    beats: u64,
    /// When the machine first saw it ready.
    ready_since: Option<u64>,
    is_frozen: bool,
    hangs: bool,
    ends_on_purpose: bool,
    is_draining: bool,
    left_out: BTreeSet<Label>,
}

#[derive(Default)]
struct Simulation {
    machine: Machine,
    now: u64,
    /// Hermes's own lock lets only one run.
    process: Option<Process>,
    pids: u32,
    world: World,
    starts_fail: bool,
    starts_hang: bool,
    ignores_stop: bool,
    service_starts_at: Option<u64>,
    has_consent: bool,
    /// When each gateway was spawned, since the last request.
    spawns: Vec<u64>,
    stops: usize,
    /// The plugins that crash the gateway, and the one that does so only in the generation on
    /// probation.
    crashers: BTreeSet<&'static str>,
    upgrade_crashes: bool,
    hermes_crashes: bool,
    upgrades: u64,
    /// The jobs that were started, apart from those that were asked for.
    jobs: Vec<Job>,
    running_job: Option<RunningJob>,
    job_seconds: u64,
    job_result: usize,
    /// The probations whose changes are held, and those that were ever found to be blameless.
    held: BTreeSet<u64>,
    acquitted: BTreeSet<u64>,
    /// The crashes and freezes that nothing outside explains: all of them, and those since the upgrade.
    own_crashes: usize,
    own_crashes_at_upgrade: usize,
    was_found_worse: bool,
    /// When a restart was last asked for, unless it was hurried since.
    waits_since: Option<u64>,
    /// What the driver makes of the next crashes.
    crash_cause: CrashCause,
    /// How many of the next attempts to go back fail.
    failing_ways_back: u32,
}

fn generation(number: u64, probation: Option<u64>) -> CurrentGeneration {
    let fingerprint =
        |label: &str| Sha256::of_json(&(label, if label == PLUGINS[0] { number } else { 0 }));
    CurrentGeneration {
        id: GenerationId::of(&number),
        plugins: PLUGINS
            .map(|label| (label.into(), fingerprint(label)))
            .to_vec(),

        can_leave_out: true,
        served: Default::default(),
        probations: Vec::from_iter(probation.map(|id| terms(id, PLUGINS[0]))),
    }
}

fn terms(id: u64, changed: &str) -> ProbationTerms {
    ProbationTerms {
        id,
        profile: "default".into(),
        generation: GenerationId::of(&id),
        changed: [changed.into()].into(),
        has_hermes: false,
        has_settings: false,
        length: Duration::from_secs(600),
    }
}

fn service() -> Ownership {
    Ownership::Service(Service {
        manager: Manager::SystemdUser,
        name: "hermes".into(),
    })
}

impl Simulation {
    fn new() -> Self {
        let mut simulation = Self {
            crash_cause: CrashCause::Inside,
            ..Self::default()
        };
        simulation.world.stop_allowance = Duration::from_secs(20);
        simulation.world.profile = "default".into();
        simulation.world.generation = Some(generation(0, None));
        simulation.feed(Event::Tick);
        simulation
    }

    fn stability(&self) -> &Stability {
        self.machine.stability()
    }

    fn feed(&mut self, event: Event) {
        let known = self.process.as_ref().filter(|process| {
            self.machine
                .gateway()
                .is_some_and(|(id, _)| id == process.id)
        });
        let ready = known.filter(|process| process.age >= 2 && !process.hangs);
        let world = World {
            is_ready: ready.is_some(),
            beat: ready.map(|process| process.beats),
            ..self.world.clone()
        };
        let is_asked =
            matches!(event, Event::Start | Event::Restart { .. }) || self.machine.is_stopping();
        let effects = self
            .machine
            .step(event, &world, Duration::from_secs(self.now));
        self.acquitted.extend(&self.machine.stability().acquitted);
        for effect in effects {
            let touches_gateway = !matches!(
                effect,
                Effect::Log(_) | Effect::StartJob(_) | Effect::KillJob
            );
            let is_held_up = self.world.is_leased
                || self
                    .running_job
                    .as_ref()
                    .is_some_and(|it| matches!(it.job, Job::Settle { .. } | Job::Refit));
            assert!(
                is_asked || !is_held_up || !touches_gateway,
                "acted under a lease: {effect:?}"
            );
            self.act(effect);
        }
        let has_evidence = self.own_crashes >= CRASH_LOOP;
        assert!(
            has_evidence || self.stability().left_out.is_empty(),
            "left a plugin out without evidence"
        );
    }

    /// Only a change goes back, and only on evidence that is its own.
    fn assert_way_back_is_called_for(&self, probation: u64) {
        let progress = self.stability().progress_of(probation);
        let mut in_place = self.world.generation.iter().flat_map(|it| &it.probations);
        let terms = in_place.find(|terms| terms.id == probation);
        let result = progress.and_then(|it| it.result.as_ref());
        if let (Some(terms), Some(ProbationResult::Failed { blamed, .. })) = (terms, result) {
            assert!(
                blamed
                    .as_ref()
                    .is_some_and(|it| it.is_subset(&terms.changed)),
                "blamed what did not change"
            );
            let crashes = self.own_crashes - self.own_crashes_at_upgrade;
            assert!(
                crashes >= CRASH_LOOP || self.was_found_worse || self.world.frozen_by.is_some(),
                "went back without evidence"
            );
        }
    }

    /// A gateway that still answers finishes its turn, for as long as a restart may wait.
    fn assert_no_turn_is_cut_off(&self) {
        let patience = self.world.settings.turn_timeout.0.as_secs();
        let is_waiting = self
            .waits_since
            .is_some_and(|since| self.now - since < patience);
        assert!(
            self.world.turns == 0 || !is_waiting || !self.was_serving_when_asked(),
            "cut off a turn"
        );
    }

    fn was_serving_when_asked(&self) -> bool {
        let has_served = |it: &Process| {
            self.waits_since
                .is_some_and(|since| it.ready_since.is_some_and(|at| at <= since))
        };
        self.healthy().is_some() && self.process.as_ref().is_some_and(has_served)
    }

    fn start_job(&mut self, Task { job, .. }: Task) {
        assert!(self.running_job.is_none(), "one job at a time");
        let mut result = job_results()[self.job_result].clone();
        if let Job::GoBack(probation) = job {
            self.assert_way_back_is_called_for(probation);
            if let Some(rest) = self.failing_ways_back.checked_sub(1) {
                self.failing_ways_back = rest;
                result = JobResult::Failed("the disk is full".into());
            }
        }
        if !ASKED_JOBS.contains(&job) {
            self.jobs.push(job.clone());
        }
        self.running_job = Some(RunningJob {
            job,
            ends_at: self.now + self.job_seconds,
            result,
        });
    }

    fn end_job_if_due(&mut self) {
        let Some(RunningJob { job, result, .. }) =
            self.running_job.take_if(|it| it.ends_at <= self.now)
        else {
            return;
        };
        let has_failed = |id| {
            self.stability()
                .progress_of(id)
                .is_some_and(|it| it.has_failed())
        };
        match job {
            _ if result != JobResult::Done => {}
            Job::GoBack(probation) if has_failed(probation) => {
                self.held.insert(probation);
                self.acquitted.remove(&probation);
                self.world.generation = Some(generation(0, None));
                self.happen(Happening::AskRestart(false));
            }
            Job::ReleaseHolds(probation) => drop(self.held.remove(&probation)),
            _ => {}
        }
        self.feed(Event::JobEnded(result));
    }

    fn going_back(&self) -> Option<u64> {
        match self.running_job.as_ref()?.job {
            Job::GoBack(probation) => Some(probation),
            _ => None,
        }
    }

    fn act(&mut self, effect: Effect) {
        if let Effect::Drain(id) | Effect::Stop(id) | Effect::Kill(id) = effect {
            let process = self
                .process
                .as_ref()
                .filter(|process| process.id == id)
                .expect("no signal without identity");
            let is_ours = matches!(
                self.machine.gateway(),
                Some((_, Ownership::Ours | Ownership::Manual { displaced: true }))
            );
            assert!(
                process.owner != service() && (is_ours || self.has_consent),
                "signalled a gateway that is not ours"
            );
        }
        match effect {
            Effect::Spawn => {
                assert!(
                    self.process.is_none() && !self.world.has_service,
                    "at most one gateway, and no second supervisor"
                );
                self.spawns.push(self.now);
                let recent = self.spawns.iter().filter(|at| self.now - **at < 60).count();
                assert!(recent <= 8 + 2 * PLUGINS.len(), "restarts are bounded");
                let id = self.start(Ownership::Ours);
                self.feed(Event::Spawned(id));
            }
            Effect::Stop(_) | Effect::Delegate(Verb::Stop | Verb::Restart) => {
                let is_stuck = self
                    .process
                    .as_ref()
                    .is_some_and(|it| it.is_frozen || it.hangs);
                self.own_crashes += usize::from(is_stuck && self.world.hindrance.is_none());
                self.assert_no_turn_is_cut_off();
                self.stops += 1;
                self.service_starts_at =
                    (effect == Effect::Delegate(Verb::Restart)).then_some(self.now + 1);
                if let Some(process) = &mut self.process {
                    process.ends_on_purpose = !self.ignores_stop;
                }
            }
            Effect::Drain(_) => self.process.as_mut().unwrap().is_draining = true,
            Effect::Kill(_) | Effect::Delegate(_) => self.end(false),
            Effect::StartJob(task) => self.start_job(task),
            Effect::KillJob => {
                if let Some(job) = &mut self.running_job {
                    job.ends_at = self.now;
                    job.result = JobResult::Killed;
                }
            }
            Effect::Log(_) | Effect::Exit => {}
        }
    }

    fn start(&mut self, owner: Ownership) -> ProcessId {
        // Pids repeat, and only the start time tells the processes apart.
        self.pids += 1;
        let id = ProcessId {
            pid: 100 + self.pids % 3,
            start: self.pids.into(),
            boot: 0,
        };
        self.process = Some(Process {
            id,
            owner,
            age: 0,
            beats: 0,
            ready_since: None,
            is_frozen: false,
            hangs: self.starts_hang,
            ends_on_purpose: false,
            is_draining: false,
            left_out: self.stability().left_out.clone(),
        });
        id
    }

    fn end(&mut self, on_purpose: bool) {
        if let Some(process) = self.process.take() {
            if process.owner == service() && !on_purpose && self.world.has_service {
                self.service_starts_at = Some(self.now + 5);
            }
            self.own_crashes += usize::from(!on_purpose && self.crash_cause != CrashCause::Outside);
            let end = if on_purpose {
                End::OnPurpose
            } else {
                End::Crash("exited with code 1".into(), self.crash_cause.clone())
            };
            self.feed(Event::Ended {
                end,
                was_ready: false,
            });
        }
    }

    fn appear(&mut self, owner: Ownership) {
        let id = self.start(owner.clone());
        self.has_consent = false;
        self.feed(Event::Found(id, owner));
    }

    fn is_on_probation(&self) -> bool {
        self.world
            .generation
            .as_ref()
            .is_some_and(|generation| !generation.probations.is_empty())
    }

    fn is_doomed(&self, process: &Process) -> bool {
        let upgraded = (self.upgrade_crashes && self.is_on_probation()).then_some(&PLUGINS[0]);
        let has_crasher = self
            .crashers
            .iter()
            .chain(upgraded)
            .any(|label| !process.left_out.contains(*label));
        process.age >= FUSE && (has_crasher || self.hermes_crashes)
    }

    /// Does the work of the jobs, and of the monitor, which restarts a gateway that lacks a plugin.
    fn help(&mut self) {
        let is_lacking = |process: &Process| {
            !process.left_out.is_subset(&self.stability().left_out) && self.healthy().is_some()
        };
        let is_ours = self
            .process
            .as_ref()
            .is_some_and(|process| !matches!(process.owner, Ownership::Manual { .. }));
        if self.world.is_leased {
            return;
        }
        if is_ours && self.process.as_ref().is_some_and(is_lacking) && !self.machine.is_stopping() {
            self.happen(Happening::AskRestart(false));
        }
        self.end_job_if_due();
    }

    fn quarantined(&self) -> Vec<&str> {
        self.stability()
            .quarantine
            .keys()
            .map(Label::as_str)
            .collect()
    }

    fn wait(&mut self, seconds: u64) {
        for _ in 0..seconds {
            self.now += 1;
            self.help();
            let is_doomed = self
                .process
                .as_ref()
                .is_some_and(|process| self.is_doomed(process));
            match &mut self.process {
                Some(process) if process.is_frozen => {}
                Some(process) if process.ends_on_purpose => self.end(true),
                Some(process)
                    if process.is_draining
                        && self.world.turns == 0
                        && !self.world.has_hung_turn =>
                {
                    self.process = None;
                    self.feed(Event::Ended {
                        end: End::Harmless,
                        was_ready: true,
                    });
                }
                Some(process) if is_doomed || (self.starts_fail && process.age == 0) => {
                    self.end(false)
                }
                Some(process) => (process.age, process.beats) = (process.age + 1, process.age / 5),
                None if self
                    .service_starts_at
                    .take_if(|at| *at <= self.now)
                    .is_some() =>
                {
                    self.appear(service())
                }
                None => {}
            }
            self.feed(Event::Tick);
            if let Some(process) = self.process.as_mut().filter(|it| it.age >= 2) {
                process.ready_since.get_or_insert(self.now);
            }
        }
    }

    fn happen(&mut self, happening: Happening) {
        match happening {
            Happening::Wait(seconds) => self.wait(seconds),
            Happening::Sleep => self.now += 3600,
            Happening::Crash => self.end(false),
            Happening::Freeze => self
                .process
                .iter_mut()
                .filter(|process| process.age > 2 && !process.hangs)
                .for_each(|process| process.is_frozen = true),
            Happening::StopOnPurpose => self.end(true),
            Happening::StartByHand if self.process.is_none() => {
                self.appear(Ownership::Manual { displaced: false })
            }
            Happening::StartByHand => {}
            Happening::StartsFail(on) => self.starts_fail = on,
            Happening::StartsHang(on) => self.starts_hang = on,
            Happening::IgnoresStop(on) => self.ignores_stop = on,
            Happening::Lease(on) => self.world.is_leased = on,
            Happening::ServiceEnabled(on) => self.world.has_service = on,
            Happening::AskStart | Happening::AskRestart(_) => {
                let takeover = matches!(happening, Happening::AskRestart(true));
                self.has_consent = self.has_consent || takeover;
                self.spawns = Vec::new();
                let is_restart = matches!(happening, Happening::AskRestart(_));
                self.waits_since = (is_restart && !self.machine.is_stopping()).then_some(self.now);
                self.feed(if let Happening::AskStart = happening {
                    Event::Start
                } else {
                    Event::Restart {
                        takeover,
                        patience: self.world.settings.turn_timeout.0,
                    }
                });
            }
            Happening::Crashes(index, true) => drop(self.crashers.insert(PLUGINS[index])),
            Happening::Crashes(index, false) => drop(self.crashers.remove(PLUGINS[index])),
            Happening::HermesCrashes(on) => self.hermes_crashes = on,
            Happening::Upgrade if self.going_back().is_some() => {}
            Happening::Upgrade => {
                self.world.generation = Some(generation(
                    self.upgrades + 1,
                    Some(PROBATION + self.upgrades),
                ));
                self.upgrades += 1;
                self.own_crashes_at_upgrade = self.own_crashes;
                self.was_found_worse = false;
                self.happen(Happening::AskRestart(false));
            }
            Happening::Forgive => {
                self.feed(Event::Forgive);
                self.happen(Happening::AskRestart(false));
            }
            Happening::Busy(on) => self.world.turns = on.into(),
            Happening::CanDrain(on) => {
                self.world.drain_limit = Duration::from_secs(if on { 1800 } else { 0 })
            }
            Happening::Hurry => {
                self.waits_since = None;
                self.feed(Event::Hurry)
            }
            Happening::KilledFromOutside(true) => self.crash_cause = CrashCause::Outside,
            Happening::KilledFromOutside(false) => self.crash_cause = CrashCause::Inside,
            Happening::FoundWorse => {
                self.was_found_worse = true;
                self.feed(Event::Worse {
                    probation: PROBATION + self.upgrades.saturating_sub(1),
                    plugin: Some(PLUGINS[0].into()),
                    reason: "it raises".into(),
                });
            }
            Happening::AskJob(index) => {
                self.machine
                    .jobs
                    .add(Task::new("default", ASKED_JOBS[index].clone()));
                self.feed(Event::Tick);
            }
            Happening::JobsEnd(seconds, result) => {
                self.job_seconds = seconds;
                self.job_result = result;
            }
            Happening::SupervisorKilled => {
                self.machine = Machine::new(self.stability().clone(), false);
                self.spawns.clear();
                self.running_job = None;
                self.feed(self.process.clone().map_or(Event::Tick, |process| {
                    Event::Found(process.id, process.owner)
                }));
            }
        }
    }

    fn healthy(&self) -> Option<ProcessId> {
        self.process
            .as_ref()
            .filter(|process| {
                process.age >= 2 && !process.is_frozen && !process.hangs && !process.ends_on_purpose
            })
            .map(|process| process.id)
    }
}
