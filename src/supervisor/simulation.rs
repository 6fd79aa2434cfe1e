//! Drives the state machine through seeded random events, in a small model of the world, and holds its invariants.

use std::time::Duration;

use proptest::collection::vec;
use proptest::prelude::*;
use proptest::sample::select;
use proptest::test_runner::{Config, RngSeed};

use super::machine::{Effect, Event, Machine, World};
use crate::model::{Manager, Service};
use crate::os::ProcessId;
use crate::service::{Ownership, Verb};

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
}

fn service() -> Ownership {
    Ownership::Service(Service { manager: Manager::SystemdUser, name: "hermes".into() })
}

impl Simulation {
    fn new() -> Self {
        let mut simulation = Self::default();
        simulation.world.stop_allowance = Duration::from_secs(20);
        simulation.feed(Event::Tick);
        simulation
    }

    fn feed(&mut self, event: Event) {
        let known = self.process.as_ref().filter(|it| self.machine.gateway().is_some_and(|(id, _)| id == it.id));
        let ready = known.filter(|it| it.age >= 2 && !it.hangs);
        let world = World { is_ready: ready.is_some(), beat: ready.map(|it| it.beats), ..self.world.clone() };
        let is_asked = matches!(event, Event::Start | Event::Restart { .. }) || self.machine.is_stopping();
        for effect in self.machine.step(event, &world, Duration::from_secs(self.now)) {
            assert!(
                is_asked || !self.world.is_leased || matches!(effect, Effect::Log(_)),
                "acted under a lease: {effect:?}"
            );
            self.act(effect);
        }
    }

    fn act(&mut self, effect: Effect) {
        if let Effect::Stop(id) | Effect::Kill(id) = effect {
            let process = self.process.as_ref().filter(|it| it.id == id).expect("no signal without identity");
            let is_ours =
                matches!(self.machine.gateway(), Some((_, Ownership::Ours | Ownership::Manual { displaced: true })));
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
                assert!(self.spawns.iter().filter(|at| self.now - **at < 60).count() <= 8, "restarts are bounded");
                let id = self.start(Ownership::Ours);
                self.feed(Event::Spawned(id));
            }
            Effect::Stop(_) | Effect::Delegate(Verb::Stop | Verb::Restart) => {
                self.stops += 1;
                self.service_starts_at = (effect == Effect::Delegate(Verb::Restart)).then_some(self.now + 1);
                self.process.iter_mut().for_each(|process| process.ends_on_purpose = !self.ignores_stop);
            }
            Effect::Kill(_) | Effect::Delegate(_) => self.end(false),
            Effect::Log(_) | Effect::Exit => {}
        }
    }

    fn start(&mut self, owner: Ownership) -> ProcessId {
        // Pids repeat, and only the start time tells the processes apart.
        self.pids += 1;
        let id = ProcessId { pid: 100 + self.pids % 3, start: self.pids.into(), boot: 0 };
        self.process = Some(Process {
            id,
            owner,
            age: 0,
            beats: 0,
            is_frozen: false,
            hangs: self.starts_hang,
            ends_on_purpose: false,
        });
        id
    }

    fn end(&mut self, on_purpose: bool) {
        if let Some(process) = self.process.take() {
            if process.owner == service() && !on_purpose && self.world.has_service {
                self.service_starts_at = Some(self.now + 5);
            }
            self.feed(Event::Ended { on_purpose, was_ready: false });
        }
    }

    fn appear(&mut self, owner: Ownership) {
        let id = self.start(owner.clone());
        self.has_consent = false;
        self.feed(Event::Found(id, owner));
    }

    fn wait(&mut self, seconds: u64) {
        for _ in 0..seconds {
            self.now += 1;
            match &mut self.process {
                Some(process) if process.is_frozen => {}
                Some(process) if process.ends_on_purpose => self.end(true),
                Some(process) if self.starts_fail && process.age == 0 => self.end(false),
                Some(process) => (process.age, process.beats) = (process.age + 1, process.age / 5),
                None if self.service_starts_at.take_if(|at| *at <= self.now).is_some() => self.appear(service()),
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
            Happening::Freeze => {
                self.process.iter_mut().filter(|it| it.age > 2 && !it.hangs).for_each(|it| it.is_frozen = true)
            }
            Happening::StopOnPurpose => self.end(true),
            Happening::StartByHand if self.process.is_none() => self.appear(Ownership::Manual { displaced: false }),
            Happening::StartByHand => {}
            Happening::StartsFail(on) => self.starts_fail = on,
            Happening::StartsHang(on) => self.starts_hang = on,
            Happening::IgnoresStop(on) => self.ignores_stop = on,
            Happening::Lease(on) => self.world.is_leased = on,
            Happening::ServiceEnabled(on) => self.world.has_service = on,
            Happening::AskStart | Happening::AskRestart(_) => {
                let takeover = matches!(happening, Happening::AskRestart(true));
                (self.has_consent, self.spawns) = (self.has_consent || takeover, Vec::new());
                self.feed(if let Happening::AskStart = happening { Event::Start } else { Event::Restart { takeover } });
            }
            Happening::SupervisorKilled => {
                (self.machine, self.spawns) = (Machine::default(), Vec::new());
                self.feed(self.process.clone().map_or(Event::Tick, |it| Event::Found(it.id, it.owner)));
            }
        }
    }

    fn healthy(&self) -> Option<ProcessId> {
        self.process
            .as_ref()
            .filter(|it| it.age >= 2 && !it.is_frozen && !it.hangs && !it.ends_on_purpose)
            .map(|it| it.id)
    }
}

fn happening() -> impl Strategy<Value = Happening> {
    use Happening::*;
    let switches = [StartsFail, StartsHang, IgnoresStop, Lease, ServiceEnabled, AskRestart];
    prop_oneof![
        4 => select(&[1, 1, 2, 4, 11, 40, 130][..]).prop_map(Wait),
        4 => select(&[Sleep, Crash, Crash, Freeze, StopOnPurpose, StartByHand, AskStart, SupervisorKilled][..]),
        3 => (0..switches.len(), any::<bool>()).prop_map(move |(index, on)| switches[index](on)),
    ]
}

proptest! {
    #![proptest_config(Config { cases: 1000, rng_seed: RngSeed::Fixed(4), failure_persistence: None, ..Config::default() })]

    #[test]
    fn invariants_hold_and_it_converges_once_faults_stop(happenings in vec(happening(), 0..60)) {
        let mut simulation = Simulation::new();
        happenings.into_iter().for_each(|happening| simulation.happen(happening));
        (simulation.starts_fail, simulation.starts_hang, simulation.ignores_stop, simulation.world.is_leased) = (false, false, false, false);
        // What is not ours to end, its user ends in the end.
        if simulation.healthy().is_none() && simulation.process.as_ref().is_some_and(|it| it.owner != Ownership::Ours && (it.hangs || it.owner != service())) {
            simulation.end(false);
        }
        simulation.wait(700);
        let needs_a_start = !simulation.machine.wants_gateway() || simulation.world.has_service;
        if simulation.process.is_none() && needs_a_start {
            simulation.happen(Happening::AskStart);
            simulation.wait(10);
        }
        let settled = simulation.healthy();
        prop_assert!(settled.is_some(), "{:?}", simulation.process);
        simulation.happen(Happening::Sleep);
        simulation.wait(100);
        prop_assert_eq!(simulation.healthy(), settled);
    }
}

#[test]
fn a_gateway_that_can_never_start_is_retried_with_backoff_and_then_given_up() {
    let mut simulation = Simulation::new();
    simulation.starts_fail = true;
    simulation.wait(3600);
    let pauses: Vec<u64> = simulation.spawns.windows(2).map(|pair| pair[1] - pair[0] - 1).collect();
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
    assert_eq!((simulation.stops, simulation.spawns.len(), simulation.healthy().is_some()), (1, 2, true));

    let (mut machine, world) = (Machine::default(), World { is_ready: true, ..World::default() });
    machine.step(Event::Spawned(ProcessId { pid: 7, start: 7, boot: 0 }), &world, Duration::ZERO);
    machine.step(Event::Tick, &World { beat: Some(1), ..world.clone() }, Duration::ZERO);
    assert!((1..2000).all(|second| machine.step(Event::Tick, &world, Duration::from_secs(second)).is_empty()));
}
