//! Drives the state machine through seeded random events, in a small model of the world, and holds
//! its invariants.

use std::collections::BTreeSet;
use std::time::Duration;

use proptest::collection::vec;
use proptest::prelude::*;
use proptest::sample::select;
use proptest::test_runner::{Config, RngSeed};

use super::machine::Machine;
use super::world::{CurrentGeneration, Effect, End, Event, ProbationTerms, World};
use crate::model::{GenerationId, Label, Manager, Service, Sha256};
use crate::os::{Hindrance, ProcessId};
use crate::service::{Ownership, Verb};
use crate::state::{CrashCause, ProbationResult};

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
}

#[derive(Clone, Debug)]
struct Process {
    id: ProcessId,
    owner: Ownership,
    age: u64,
    beats: u64,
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
    /// The effects that other processes carry out, and those of them that are still to be.
    jobs: Vec<Effect>,
    going_back: Option<u64>,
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
        simulation.world.generation = Some(generation(0, None));
        simulation.feed(Event::Tick);
        simulation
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
        for effect in self
            .machine
            .step(event, &world, Duration::from_secs(self.now))
        {
            assert!(
                is_asked || !self.world.is_leased || matches!(effect, Effect::Log(_)),
                "acted under a lease: {effect:?}"
            );
            self.act(effect);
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
                self.stops += 1;
                self.service_starts_at =
                    (effect == Effect::Delegate(Verb::Restart)).then_some(self.now + 1);
                if let Some(process) = &mut self.process {
                    process.ends_on_purpose = !self.ignores_stop;
                }
            }
            Effect::Drain(_) => self.process.as_mut().unwrap().is_draining = true,
            Effect::Kill(_) | Effect::Delegate(_) => self.end(false),
            Effect::GoBack(probation) => {
                assert_eq!(
                    self.going_back.replace(probation),
                    None,
                    "it goes back only once"
                );
                self.jobs.push(effect);
            }
            Effect::ReleaseHolds(_) => self.jobs.push(effect),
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
            is_frozen: false,
            hangs: self.starts_hang,
            ends_on_purpose: false,
            is_draining: false,
            left_out: self.machine.stability().left_out.clone(),
        });
        id
    }

    fn end(&mut self, on_purpose: bool) {
        if let Some(process) = self.process.take() {
            if process.owner == service() && !on_purpose && self.world.has_service {
                self.service_starts_at = Some(self.now + 5);
            }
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

    /// What the job that goes back does, and the monitor, which restarts a gateway that lacks a
    /// plugin.
    fn help(&mut self) {
        let is_lacking = |process: &Process| {
            !process
                .left_out
                .is_subset(&self.machine.stability().left_out)
                && self.healthy().is_some()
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
        if let Some(probation) = self.going_back.take() {
            if let Some(rest) = self.failing_ways_back.checked_sub(1) {
                self.failing_ways_back = rest;
                return self.feed(Event::WentBack(probation, Some("the disk is full".into())));
            }
            self.world.generation = Some(generation(0, None));
            self.happen(Happening::AskRestart(false));
            self.feed(Event::WentBack(probation, None));
        }
    }

    fn quarantined(&self) -> Vec<&str> {
        self.machine
            .stability()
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
                Some(process) if process.is_draining && self.world.turns == 0 => {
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
            Happening::Upgrade if self.going_back.is_some() => {}
            Happening::Upgrade => {
                self.world.generation = Some(generation(
                    self.upgrades + 1,
                    Some(PROBATION + self.upgrades),
                ));
                self.upgrades += 1;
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
            Happening::Hurry => self.feed(Event::Hurry),
            Happening::SupervisorKilled => {
                self.machine = Machine::new(self.machine.stability().clone(), false);
                self.spawns.clear();
                self.going_back = None;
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

fn happening() -> impl Strategy<Value = Happening> {
    use Happening::*;
    let switches = [
        StartsFail,
        StartsHang,
        IgnoresStop,
        Lease,
        ServiceEnabled,
        AskRestart,
        HermesCrashes,
        Busy,
        CanDrain,
    ];
    prop_oneof![
        4 => select(&[1, 1, 2, 4, 11, 40, 130][..]).prop_map(Wait),
        4 => select(&[
            Sleep, Crash, Crash, Freeze, StopOnPurpose, StartByHand, AskStart, SupervisorKilled,
            Upgrade, Forgive, Hurry,
        ][..]),
        1 => (0..PLUGINS.len(), any::<bool>()).prop_map(|(index, on)| Crashes(index, on)),
        3 => (0..switches.len(), any::<bool>()).prop_map(move |(index, on)| switches[index](on)),
    ]
}

proptest! {
    #![proptest_config(Config {
        cases: 1000,
        rng_seed: RngSeed::Fixed(4),
        failure_persistence: None,
        ..Config::default()
    })]

    #[test]
    fn invariants_hold_and_it_converges_once_faults_stop(happenings in vec(happening(), 0..60)) {
        let mut simulation = Simulation::new();
        for happening in happenings {
            simulation.happen(happening);
        }
        simulation.starts_fail = false;
        simulation.starts_hang = false;
        simulation.ignores_stop = false;
        simulation.world.is_leased = false;
        simulation.world.turns = 0;
        simulation.crashers.clear();
        simulation.hermes_crashes = false;
        // What is not ours to end, its user ends in the end.
        if simulation.healthy().is_none()
            && simulation.process.as_ref().is_some_and(|process| {
                process.owner != Ownership::Ours && (process.hangs || process.owner != service())
            })
        {
            simulation.end(false);
        }
        simulation.wait(700);
        let needs_a_start = !simulation.machine.wants_gateway() || simulation.world.has_service;
        if simulation.process.is_none() && needs_a_start {
            simulation.happen(Happening::AskStart);
            simulation.wait(10);
        }
        // Each plugin in quarantine gets its next try within this time.
        let is_by_hand = simulation
            .process
            .as_ref()
            .is_some_and(|process| matches!(process.owner, Ownership::Manual { .. }));
        for _ in (0..60).filter(|_| !is_by_hand) {
            let is_done = simulation.quarantined().is_empty()
                && simulation.machine.stability().search.is_none();
            simulation.wait(if is_done { 1 } else { 600 });
        }
        prop_assert!(
            is_by_hand
                || simulation
                    .process
                    .as_ref()
                    .is_some_and(|process| process.left_out.is_empty()),
            "{:?}",
            simulation.process
        );
        let steady = simulation.healthy();
        prop_assert!(steady.is_some(), "{:?}", simulation.process);
        simulation.happen(Happening::Sleep);
        simulation.wait(100);
        prop_assert_eq!(simulation.healthy(), steady);
    }
}

#[test]
fn a_gateway_that_can_never_start_is_retried_with_backoff_and_then_given_up() {
    let mut simulation = Simulation::new();
    simulation.world.generation = None;
    simulation.starts_fail = true;
    simulation.wait(3600);
    let pauses: Vec<u64> = simulation
        .spawns
        .windows(2)
        .map(|pair| pair[1] - pair[0] - 1)
        .collect();
    assert_eq!(pauses, [0, 1, 2, 4, 8, 16, 32]);
    assert!(simulation.machine.has_given_up());
}

#[test]
fn only_a_gateway_with_a_beat_is_replaced_for_its_silence() {
    let mut simulation = Simulation::new();
    simulation.wait(11);
    simulation.happen(Happening::Freeze);
    simulation.wait(29);
    assert_eq!(simulation.stops, 0);
    simulation.wait(10);
    assert_eq!(
        (
            simulation.stops,
            simulation.spawns.len(),
            simulation.healthy().is_some()
        ),
        (1, 2, true)
    );

    let mut machine = Machine::default();
    let world = World {
        is_ready: true,
        ..World::default()
    };
    machine.step(
        Event::Spawned(ProcessId {
            pid: 7,
            start: 7,
            boot: 0,
        }),
        &world,
        Duration::ZERO,
    );
    machine.step(
        Event::Tick,
        &World {
            beat: Some(1),
            ..world.clone()
        },
        Duration::ZERO,
    );
    assert!((1..2000).all(|second| {
        machine
            .step(Event::Tick, &world, Duration::from_secs(second))
            .is_empty()
    }));
}

#[test]
fn an_upgrade_that_crashes_goes_back_at_the_third_crash_even_across_kills_of_the_supervisor() {
    let mut simulation = Simulation::new();
    simulation.upgrade_crashes = true;
    simulation.happen(Happening::Upgrade);
    while simulation.machine.stability().restarts < 3 {
        assert_eq!(simulation.jobs, []);
        simulation.happen(Happening::SupervisorKilled);
        simulation.wait(1);
    }
    simulation.wait(2000);
    assert_eq!(simulation.jobs, [Effect::GoBack(PROBATION)]);
    assert!(simulation.healthy().is_some() && simulation.machine.stability().restarts == 3);
}

#[test]
fn probation_counts_running_time_and_no_end_that_was_asked_for() {
    let mut simulation = Simulation::new();
    simulation.happen(Happening::Upgrade);
    for happening in [
        Happening::StopOnPurpose,
        Happening::AskRestart(false),
        Happening::Forgive,
    ]
    .repeat(3)
    {
        simulation.wait(10);
        simulation.happen(happening);
    }
    simulation.happen(Happening::StopOnPurpose);
    simulation.happen(Happening::Sleep);
    simulation.wait(10);
    simulation.happen(Happening::StopOnPurpose);
    simulation.wait(3600);
    simulation.happen(Happening::AskStart);
    assert_eq!(
        (
            simulation.jobs.len(),
            simulation.machine.stability().restarts
        ),
        (0, 0)
    );

    for happening in [Happening::Crash, Happening::Freeze, Happening::Crash] {
        simulation.wait(60);
        simulation.happen(happening);
    }
    assert_eq!(simulation.jobs, [Effect::GoBack(PROBATION)]);
}

#[test]
fn after_probation_whichever_plugin_crashes_the_gateway_is_found_kept_out_and_tried_again_later_each_time()
 {
    for (index, culprit) in PLUGINS.into_iter().enumerate() {
        let mut simulation = Simulation::new();
        simulation.happen(Happening::Upgrade);
        simulation.wait(700);
        simulation.happen(Happening::Crashes(index, true));
        simulation.wait(150);
        assert_eq!(
            (simulation.quarantined(), simulation.jobs.len()),
            (vec![culprit], 0)
        );
        assert_eq!(
            simulation.process.as_ref().unwrap().left_out,
            [culprit.into()].into()
        );

        let mut crashes_at = Vec::new();
        for minute in 0..80 {
            let before = simulation.machine.stability().restarts;
            simulation.wait(60);
            if simulation.machine.stability().restarts > before {
                crashes_at.push(minute);
            }
        }
        let pauses: Vec<u64> = crashes_at
            .windows(2)
            .map(|pair| (pair[1] - pair[0]) / 5 * 5)
            .collect();
        assert_eq!(pauses, [10, 20, 40]);

        simulation.happen(Happening::Crashes(index, false));
        simulation.wait(6000);
        assert!(
            simulation.quarantined().is_empty() && simulation.process.unwrap().left_out.is_empty()
        );
    }
}

#[test]
fn two_culprits_are_both_found_and_an_upgrade_ends_only_its_own_plugins_quarantine() {
    let mut simulation = Simulation::new();
    simulation.crashers = ["notes", "tidy"].into();
    simulation.wait(280);
    assert_eq!(simulation.quarantined(), ["notes", "tidy"]);
    simulation.crashers = ["tidy"].into();
    simulation.happen(Happening::Upgrade);
    simulation.wait(10);
    assert_eq!(simulation.process.unwrap().left_out, ["tidy".into()].into());
}

#[test]
fn where_hermes_itself_crashes_every_plugin_comes_back_and_the_upgrade_is_cleared() {
    let mut simulation = Simulation::new();
    simulation.happen(Happening::Upgrade);
    simulation.hermes_crashes = true;
    simulation.wait(1000);
    assert_eq!(
        simulation.jobs,
        [Effect::GoBack(PROBATION), Effect::ReleaseHolds(PROBATION)]
    );
    let stability = simulation.machine.stability();
    assert!(
        stability.hermes_fault.is_some()
            && stability.left_out.is_empty()
            && stability.crashes.len() >= 3
    );
    let [.., last_but_one, last] = simulation.spawns[..] else {
        unreachable!()
    };
    assert!(
        last - last_but_one >= FUSE + 60,
        "a crash loop has its backoff"
    );

    simulation.happen(Happening::Upgrade);
    simulation.wait(1000);
    assert_eq!(
        simulation.jobs.len(),
        2,
        "the change is not blamed a second time"
    );
}

#[test]
fn a_restart_waits_for_a_turn_until_that_ends_or_time_is_up_or_the_gateway_freezes() {
    use Happening::{Busy, Freeze, Hurry, Wait};
    // What happens after a minute, and whether the gateway then has to be told to stop.
    let cases = [
        (Busy(false), false),
        (Wait(540), true),
        (Hurry, true),
        (Freeze, true),
    ];
    for can_drain in [false, true] {
        for (happening, is_cut_off) in cases {
            let mut simulation = Simulation::new();
            simulation.happen(Happening::CanDrain(can_drain));
            simulation.wait(10);
            let old = simulation.healthy();
            simulation.happen(Busy(true));
            simulation.happen(Happening::AskRestart(false));
            simulation.wait(60);
            assert_eq!((simulation.healthy(), simulation.stops), (old, 0));
            assert_eq!(simulation.process.as_ref().unwrap().is_draining, can_drain);

            simulation.happen(happening);
            simulation.wait(45);
            let new = simulation.healthy();
            assert!(new.is_some() && new != old, "{happening:?}");
            assert_eq!(simulation.stops > 0, is_cut_off || !can_drain);
            assert_eq!(simulation.machine.stability().restarts, 0);
        }
    }
}

#[test]
fn crashes_count_only_against_the_profile_that_changed_last() {
    let mut simulation = Simulation::new();
    simulation.happen(Happening::Upgrade);
    simulation.wait(60);
    let generation = simulation.world.generation.as_mut().unwrap();
    generation
        .served
        .insert("work".into(), GenerationId::of(&1));
    generation.probations.insert(0, terms(99, "work/notes"));
    for _ in 0..3 {
        simulation.wait(20);
        simulation.happen(Happening::Crash);
    }
    assert_eq!(simulation.jobs, [Effect::GoBack(99)]);
    let earlier = simulation.machine.stability().progress_of(PROBATION);
    assert_eq!(earlier.map(|it| (it.crashes, &it.result)), Some((0, &None)));
}

#[test]
fn a_change_that_went_back_in_vain_returns_only_once_the_crashes_have_stopped() {
    let mut simulation = Simulation::new();
    for _ in 0..2 {
        simulation.happen(Happening::Upgrade);
        for _ in 0..3 {
            simulation.wait(10);
            simulation.happen(Happening::Crash);
        }
        simulation.wait(1);
    }
    let mut jobs = vec![Effect::GoBack(PROBATION), Effect::GoBack(PROBATION + 1)];
    assert_eq!(simulation.jobs, jobs);
    simulation.wait(1000);
    jobs.push(Effect::ReleaseHolds(PROBATION));
    assert_eq!(simulation.jobs, jobs);
}

#[test]
fn a_way_back_that_has_failed_is_dropped_once_another_plugin_is_found_to_be_the_culprit() {
    let mut simulation = Simulation::new();
    simulation.happen(Happening::Upgrade);
    simulation.crashers = ["tidy"].into();
    simulation.failing_ways_back = 100;
    simulation.wait(280);
    assert_eq!(simulation.quarantined(), ["tidy"]);
    let jobs = simulation.jobs.clone();
    assert_eq!(jobs.last(), Some(&Effect::ReleaseHolds(PROBATION)));
    simulation.wait(1000);
    assert_eq!(simulation.jobs, jobs);
}

impl Simulation {
    /// The plugins that the probation's failure blames, at the moment that it goes back.
    fn blamed_within(&mut self, seconds: u64) -> Option<Vec<String>> {
        while self.going_back.is_none() && self.now < seconds {
            self.wait(1);
        }
        let progress = self.machine.stability().progress_of(self.going_back?)?;
        let Some(ProbationResult::Failed { blamed, .. }) = &progress.result else {
            return None;
        };
        Some(blamed.iter().flatten().map(ToString::to_string).collect())
    }

    fn is_blame_confirmed(&self) -> bool {
        self.machine
            .stability()
            .progress_of(PROBATION)
            .is_some_and(|it| it.is_blame_confirmed)
    }
}

#[test]
fn kills_and_a_hindered_gateway_are_told_and_blame_no_plugin_on_probation_or_after_it() {
    for waited in [0, 700] {
        let mut simulation = Simulation::new();
        simulation.happen(Happening::Upgrade);
        simulation.wait(waited);
        simulation.crash_cause = CrashCause::Outside;
        for _ in 0..4 {
            simulation.wait(20);
            simulation.happen(Happening::Crash);
        }
        assert_eq!(simulation.machine.stability().crashes.len(), 4);
        for hindrance in [Hindrance::Paused, Hindrance::Starved].repeat(3) {
            simulation.wait(70);
            let frozen = simulation.healthy();
            simulation.world.hindrance = Some(hindrance);
            simulation.happen(Happening::Freeze);
            simulation.wait(100);
            let is_replaced = simulation.process.as_ref().map(|it| it.id) != frozen;
            assert_eq!(is_replaced, hindrance == Hindrance::Paused);
            simulation.wait(250);
            simulation.world.hindrance = None;
        }
        let stability = simulation.machine.stability();
        assert!(
            simulation.jobs.is_empty()
                && stability.left_out.is_empty()
                && stability.search.is_none()
        );
    }
}

#[test]
fn of_several_changed_plugins_only_the_one_that_crashes_goes_back() {
    for culprit in PLUGINS {
        for cause in [CrashCause::Inside, CrashCause::Plugin(culprit.into())] {
            let mut simulation = Simulation::new();
            simulation.happen(Happening::Upgrade);
            simulation.world.generation.as_mut().unwrap().probations[0].changed =
                PLUGINS.map(Label::from).into();
            simulation.crashers = [culprit].into();
            let limit = if cause == CrashCause::Inside {
                200
            } else {
                4 * FUSE
            };
            simulation.crash_cause = cause;
            assert_eq!(
                simulation.blamed_within(limit),
                Some(vec![culprit.to_owned()])
            );
            assert!(simulation.is_blame_confirmed());
        }
    }
}

#[test]
fn an_unchanged_plugin_that_ends_the_gateway_says_nothing_of_anothers_release() {
    let mut simulation = Simulation::new();
    simulation.happen(Happening::Upgrade);
    simulation.crashers = ["tidy"].into();
    simulation.crash_cause = CrashCause::Plugin("tidy".into());
    simulation.wait(200);
    assert_eq!(
        (simulation.quarantined(), simulation.jobs.len()),
        (vec!["tidy"], 0)
    );
}

#[test]
fn a_blame_for_crashes_is_confirmed_only_by_a_control_that_lasts() {
    for hermes_crashes in [false, true] {
        let mut simulation = Simulation::new();
        simulation.upgrade_crashes = true;
        simulation.hermes_crashes = hermes_crashes;
        simulation.happen(Happening::Upgrade);
        assert!(simulation.blamed_within(100).is_some() && !simulation.is_blame_confirmed());
        simulation.wait(1000);
        assert_eq!(simulation.is_blame_confirmed(), !hermes_crashes);
    }
}

#[test]
fn a_way_back_that_fails_is_tried_again_later_each_time() {
    let mut simulation = Simulation::new();
    simulation.happen(Happening::Upgrade);
    simulation.wait(10);
    simulation.failing_ways_back = 3;
    simulation.feed(Event::Worse {
        probation: PROBATION,
        plugin: "notes".into(),
        reason: "it raises".into(),
    });
    let mut attempts = Vec::new();
    for _ in 0..5 {
        simulation.wait(20);
        let progress = simulation.machine.stability().progress_of(PROBATION);
        attempts.push((
            simulation.jobs.len(),
            progress.is_some_and(|it| it.setback.is_some()),
        ));
    }
    assert_eq!(
        attempts,
        [(2, true), (3, true), (3, true), (4, false), (4, false)]
    );
    assert!(!simulation.is_on_probation());
}
