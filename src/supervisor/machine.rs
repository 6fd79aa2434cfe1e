//! The supervisor's decisions. It does no I/O: an event, what was observed and the time go in;
//! effects come out.

use std::borrow::Cow;
use std::time::Duration;

use super::jobs::{Job, JobQueue, JobResult, Task};
use super::stabiliser::Stabiliser;
use super::world::{Effect, End, Event, Moment, World};
use crate::health::running_turns;
use crate::model::{Backoff, Period};
use crate::os::{Hindrance, ProcessId};
use crate::service::{Ownership, Verb};
use crate::spec::Settings;
use crate::state::{CrashCause, FROZE, Stability};

/// A gateway that never became ready, or is frozen, has no work to drain.
const SHORT_ALLOWANCE: Duration = Duration::from_secs(5);
/// When a gateway run by hand ends, a successor or an unknown supervisor gets this long to show
/// itself.
const SUCCESSOR_WAIT: Duration = Duration::from_secs(8);
/// When another process had the gateway's lock, it gets this long to show itself as a gateway.
const RIVAL_WAIT: Duration = Duration::from_secs(2);
/// A gateway that appears this soon after ours ended has displaced it.
const DISPLACEMENT: Duration = Duration::from_secs(60);
/// A longer gap between events means that the machine slept, and does not count as the gateway's
/// silence.
const LONGEST_GAP: Duration = Duration::from_secs(3);

/// A restart does not help a gateway that gets no processor time, so its time passes this many
/// times more slowly.
const STARVED_SLOWDOWN: u32 = 10;

#[derive(Clone, Copy, Debug, Default, PartialEq)]
enum Wish {
    #[default]
    Run,
    /// Start at the first chance, even under a lease.
    RunNow,
    /// The gateway was meant to end.
    Rest,
    /// It can never start, as things are.
    GiveUp,
    Quit,
}

#[derive(Clone, Debug)]
struct Gateway {
    process: ProcessId,
    owner: Ownership,
    /// Both count only the time that the machine was awake.
    age: Duration,
    silence: Duration,
    /// Whether the machine has held it up since its last sign of life.
    was_hindered: bool,
    was_ready: bool,
    beat: Option<u64>,
    /// Set once it has been asked to stop.
    kill_at: Option<Moment>,
    turn_wait: Option<TurnWait>,
}

/// A restart that waits for running turns.
#[derive(Clone, Copy, Debug)]
struct TurnWait {
    takeover: bool,
    until: Moment,
    /// Whether Hermes has been asked to end by itself after them. That cannot be taken back.
    is_draining: bool,
}

/// Decides when a gateway is started, stopped or killed, and which job runs.
#[derive(Default)]
pub struct Machine {
    wish: Wish,
    gateway: Option<Gateway>,
    crashes: u32,
    failed_starts: u32,
    next_start: Moment,
    ours_ended_at: Option<Moment>,
    /// The start that was asked for is under way, and the driver may still find a rival instead.
    is_starting_on_request: bool,
    last_event: Moment,
    stabiliser: Stabiliser,
    /// The driver adds the jobs that the monitor and commands ask for.
    pub jobs: JobQueue,
    effects: Vec<Effect>,
}

impl Gateway {
    fn new(process: ProcessId, owner: Ownership) -> Self {
        Self {
            process,
            owner,
            age: Duration::ZERO,
            silence: Duration::ZERO,
            was_hindered: false,
            was_ready: false,
            beat: None,
            kill_at: None,
            turn_wait: None,
        }
    }

    fn pass_time(&mut self, passed: Duration, world: &World) {
        let usable = match world.hindrance {
            Some(Hindrance::Starved) => passed / STARVED_SLOWDOWN,
            _ => passed,
        };
        self.age += usable;
        self.silence += usable;
        self.was_hindered |= world.hindrance.is_some();
        if std::mem::replace(&mut self.beat, world.beat) != world.beat {
            self.silence = Duration::ZERO;
            self.was_hindered = false;
        }
    }

    /// Whether it works, and has not been asked to stop.
    fn can_finish_turns(&self, settings: &Settings) -> bool {
        self.was_ready && self.kill_at.is_none() && !self.is_frozen(settings)
    }

    /// One with no beat at all may simply have no hook, or no room on the disk.
    fn is_frozen(&self, settings: &Settings) -> bool {
        self.beat.is_some() && self.silence >= settings.stale_after.0
    }
}

impl Machine {
    /// With `may_have_orphan`, the last supervisor died as it started a gateway, and that has not
    /// been found. One that turns up soon is that one.
    pub fn new(stability: Stability, may_have_orphan: bool) -> Self {
        Self {
            stabiliser: Stabiliser::new(stability),
            ours_ended_at: may_have_orphan.then_some(Moment::ZERO),
            ..Self::default()
        }
    }

    pub fn step(&mut self, event: Event, world: &World, now: Moment) -> Vec<Effect> {
        if let Event::JobEnded(result) = &event {
            self.job_ended(result, world, now);
        }
        // A job that the next gateway waits for counts as an apply at work.
        let mut world = Cow::Borrowed(world);
        if self.jobs.holds_up_gateway() {
            world.to_mut().is_leased = true;
        }
        let world = &*world;

        let passed = (now - std::mem::replace(&mut self.last_event, now)).min(LONGEST_GAP);
        if let Some(gateway) = &mut self.gateway {
            gateway.was_ready |=
                world.is_ready || matches!(event, Event::Ended { was_ready, .. } if was_ready);
            gateway.pass_time(passed, world);
        }
        let is_serving = |gateway: &Gateway| gateway.was_ready && gateway.kill_at.is_none();
        self.stabiliser
            .pass_time(passed, self.gateway.as_ref().is_some_and(is_serving), world);
        self.pass_on_log();
        match event {
            Event::Tick | Event::JobEnded(_) => {}
            Event::Start | Event::Restart { .. } if self.wish == Wish::Quit => {}
            Event::Start
                if self
                    .gateway
                    .as_ref()
                    .is_some_and(|gateway| gateway.kill_at.is_none()) => {}
            Event::Start => self.restart(false, world, now),
            Event::Restart { takeover, patience } => {
                self.restart_after_turns(takeover, patience, world, now)
            }
            Event::Hurry => self.change_turn_wait(|wait| Some(TurnWait { until: now, ..wait })),
            Event::CancelRestart => self.change_turn_wait(|wait| wait.is_draining.then_some(wait)),
            Event::Quit => self.wish = Wish::Quit,
            Event::Spawned(process) => self.track(process, Ownership::Ours),
            Event::Found(process, owner) => self.found(process, owner, world, now),
            Event::Ended { end, .. } => self.ended(end, world, now),
            Event::Forgive => self.stabiliser.forgive(),
            Event::Worse {
                probation,
                plugin,
                reason,
            } => self.stabiliser.found_worse(probation, plugin, reason),
        }
        match self.gateway.clone() {
            Some(gateway) => self.tend(&gateway, world, now),
            None => self.fill_vacancy(world, now),
        }
        self.run_jobs(world, now);
        std::mem::take(&mut self.effects)
    }

    fn job_ended(&mut self, result: &JobResult, world: &World, now: Moment) {
        let Some(task) = self.jobs.finish(result, now) else {
            return;
        };
        // A job does nothing once the supervisor is ending. The next supervisor runs it again.
        if self.wish == Wish::Quit {
            return;
        }
        match task.job {
            Job::GoBack(probation) => self.stabiliser.went_back(probation, result.error()),
            Job::ReleaseHolds(probation) if *result == JobResult::Done => {
                self.stabiliser.record.acquitted.remove(&probation);
                let served = world.generation.iter().flat_map(|it| it.served.keys());
                for profile in served.chain([&task.profile]) {
                    self.jobs.add(Task::new(profile, Job::Apply));
                }
            }
            _ => {}
        }
    }

    fn run_jobs(&mut self, world: &World, now: Moment) {
        if self.jobs.is_overdue(now) {
            self.effects.push(Effect::KillJob);
        }
        if self.wish == Wish::Quit {
            return;
        }
        for terms in self.stabiliser.take_due_ways_back(world) {
            self.jobs
                .add_first(Task::new(&terms.profile, Job::GoBack(terms.id)));
        }
        for probation in &self.stabiliser.record.acquitted {
            let task = Task::new(&world.profile, Job::ReleaseHolds(*probation));
            if !self.jobs.has(&task) {
                self.jobs.add(task);
            }
        }
        let next = self.jobs.start_next(now, world.is_updating);
        self.effects.extend(next.map(Effect::StartJob));
    }

    fn restart_after_turns(
        &mut self,
        takeover: bool,
        patience: Duration,
        world: &World,
        now: Moment,
    ) {
        let can_wait = |gateway: &&mut Gateway| {
            gateway.can_finish_turns(&world.settings)
                && (takeover || !gateway.owner.is_by_hand())
                && !patience.is_zero()
        };
        let Some(gateway) = self.gateway.as_mut().filter(can_wait) else {
            return self.restart(takeover, world, now);
        };
        // A gateway that was not started by us would start its own successor.
        let can_drain = gateway.owner == Ownership::Ours && world.drain_limit >= patience;
        let was_draining = gateway.turn_wait.is_some_and(|wait| wait.is_draining);
        gateway.turn_wait = Some(TurnWait {
            takeover,
            until: now + patience,
            is_draining: can_drain || was_draining,
        });
        if can_drain && !was_draining {
            self.effects.push(Effect::Drain(gateway.process));
        }
        if world.turns > 0 {
            self.log(&format!(
                "the restart waits for {}, for {} at most",
                running_turns(world.turns),
                Period(patience)
            ));
        }
    }

    fn change_turn_wait(&mut self, change: impl FnOnce(TurnWait) -> Option<TurnWait>) {
        if let Some(gateway) = &mut self.gateway {
            gateway.turn_wait = gateway.turn_wait.and_then(change);
        }
    }

    fn end_wait_if_due(&mut self, gateway: &Gateway, wait: TurnWait, world: &World, now: Moment) {
        let is_over = now >= wait.until || gateway.is_frozen(&world.settings);
        if is_over && world.turns > 0 {
            self.log(&format!("cutting off {}", running_turns(world.turns)));
        }
        if is_over || (world.turns == 0 && (!wait.is_draining || world.has_hung_turn)) {
            self.restart(wait.takeover, world, now);
        } else if world.turns == 0 {
            // Hermes is now ending by itself, and gets no longer for that than for a stop.
            let until = wait.until.min(now + world.stop_allowance);
            self.change_turn_wait(|wait| Some(TurnWait { until, ..wait }));
        }
    }

    fn restart(&mut self, takeover: bool, world: &World, now: Moment) {
        let wish = match self.gateway.as_ref().map(|it| &it.owner) {
            Some(owner) if !takeover && owner.is_by_hand() => {
                return self.log("the gateway was started by hand, so it is not restarted");
            }
            Some(Ownership::Service(_)) if !takeover || world.has_service => Wish::Run,
            _ => Wish::RunNow,
        };
        self.wish = wish;
        self.crashes = 0;
        self.failed_starts = 0;
        let verb = if wish == Wish::Run {
            Verb::Restart
        } else {
            Verb::Stop
        };
        self.stop(verb, false, world, now);
    }

    /// `verb` is what to ask of a service, if one owns the gateway.
    fn stop(&mut self, verb: Verb, is_stuck: bool, world: &World, now: Moment) {
        let Some(gateway) = self
            .gateway
            .as_mut()
            .filter(|gateway| gateway.kill_at.is_none())
        else {
            return;
        };
        gateway.turn_wait = None;
        let is_stuck = is_stuck || (world.has_hung_turn && world.turns == 0);
        let has_work = gateway.was_ready && !is_stuck && !gateway.is_frozen(&world.settings);
        gateway.kill_at = Some(
            now + if has_work {
                world.stop_allowance
            } else {
                SHORT_ALLOWANCE
            },
        );
        self.effects
            .push(if let Ownership::Service(_) = gateway.owner {
                Effect::Delegate(verb)
            } else {
                Effect::Stop(gateway.process)
            });
    }

    fn found(&mut self, process: ProcessId, mut owner: Ownership, world: &World, now: Moment) {
        if let Ownership::Manual { displaced } = &mut owner {
            *displaced |= self
                .ours_ended_at
                .is_some_and(|at| now - at <= DISPLACEMENT);
        }
        let gateway = format!("the gateway (pid {})", process.pid);
        self.log(&match &owner {
            Ownership::Ours => format!("adopted {gateway}"),
            Ownership::Service(service) => {
                format!("watching {gateway}, which belongs to {service}")
            }
            Ownership::Client => format!("adopted {gateway}, which a client of Hermes started"),
            Ownership::Manual { .. } => format!("watching {gateway}, which was started by hand"),
        });
        // It may have loaded its plugins long before the start that we owe was asked for.
        let is_in_the_way = self.owes_start() && owner == Ownership::Client;
        self.track(process, owner);
        if is_in_the_way {
            self.wish = Wish::RunNow;
            self.stop(Verb::Stop, false, world, now);
        } else if self.wish != Wish::Quit {
            self.wish = Wish::Run;
        }
    }

    fn track(&mut self, process: ProcessId, owner: Ownership) {
        self.gateway = Some(Gateway::new(process, owner));
        self.is_starting_on_request = false;
        self.stabiliser.gateway_started();
    }

    /// A gateway with other plugins in it starts with a clean record.
    fn count_crash(&mut self, gateway: &Gateway, how: String, cause: CrashCause, world: &World) {
        let lifetime = if gateway.was_ready {
            gateway.age
        } else {
            Duration::ZERO
        };
        let left_out = self.stabiliser.record.left_out.clone();
        self.stabiliser.crashed(lifetime, how, cause, world);
        self.pass_on_log();
        if self.stabiliser.record.left_out.len() > left_out.len() {
            self.crashes = self.crashes.min(1);
            self.failed_starts = 0;
        }
    }

    fn ended(&mut self, end: End, world: &World, now: Moment) {
        let settings = &world.settings;
        let gateway = self.gateway.take();
        self.is_starting_on_request = false;
        let was_to_restart = gateway.as_ref().is_some_and(|it| it.turn_wait.is_some());
        if was_to_restart && end != End::OnPurpose && self.wish == Wish::Run {
            self.wish = Wish::RunNow;
            self.crashes = 0;
        }
        let has = |test: fn(&Gateway) -> bool| gateway.as_ref().is_some_and(test);
        self.ours_ended_at =
            has(|tracked| tracked.owner.is_ours_to_end() && tracked.kill_at.is_none())
                .then_some(now);
        if self.wish != Wish::Run {
            return;
        }
        match (
            end,
            gateway.as_ref().filter(|gateway| gateway.kill_at.is_none()),
        ) {
            (End::OnPurpose, Some(_)) => {
                self.wish = Wish::Rest;
                return self.log("the gateway was meant to end, so it stays stopped");
            }
            (End::TurnedAway, Some(_)) => {
                self.next_start = now + RIVAL_WAIT;
                return;
            }
            (End::Crash(how, cause), Some(gateway)) => self.count_crash(gateway, how, cause, world),
            _ => {}
        }
        let may_have_successor = |tracked: &Gateway| {
            matches!(tracked.owner, Ownership::Manual { .. }) && tracked.kill_at.is_none()
        };
        if has(may_have_successor) || has(|tracked| matches!(tracked.owner, Ownership::Service(_)))
        {
            self.next_start = now + SUCCESSOR_WAIT;
            return;
        }
        self.failed_starts = if has(|tracked| tracked.was_ready) {
            0
        } else {
            self.failed_starts + 1
        };
        if self.failed_starts >= settings.max_failed_starts {
            self.wish = Wish::GiveUp;
            return self.log(&format!(
                "the gateway failed to start {} times in a row; giving up",
                self.failed_starts
            ));
        }
        if gateway
            .is_some_and(|tracked| tracked.was_ready && tracked.age >= settings.stable_after.0)
        {
            self.crashes = 0;
        }
        let backoff = Backoff {
            first: Duration::from_secs(1),
            longest: settings.max_backoff.0,
        };
        let earlier_pauses = self
            .crashes
            .checked_sub(1)
            .max(self.stabiliser.crashes_in_loop());
        let pause = earlier_pauses.map_or(Duration::ZERO, |count| backoff.nth(count));
        if !pause.is_zero() {
            self.log(&format!(
                "starting it again in {}",
                humantime::format_duration(pause)
            ));
        }
        self.crashes = self.crashes.saturating_add(1);
        self.next_start = now + pause;
    }

    fn tend(&mut self, gateway: &Gateway, world: &World, now: Moment) {
        let is_service = matches!(gateway.owner, Ownership::Service(_));
        let is_frozen = gateway.is_frozen(&world.settings);
        if let Some(kill_at) = gateway.kill_at {
            let kill_at = if is_frozen {
                kill_at.min(now + SHORT_ALLOWANCE)
            } else {
                kill_at
            };
            self.gateway = Some(Gateway {
                kill_at: Some(if now >= kill_at {
                    now + SHORT_ALLOWANCE
                } else {
                    kill_at
                }),
                ..gateway.clone()
            });
            if now >= kill_at {
                self.log("the gateway did not stop in time; killing it");
                self.effects.push(if is_service {
                    Effect::Delegate(Verb::Kill)
                } else {
                    Effect::Kill(gateway.process)
                });
            }
        } else if self.wish == Wish::Quit {
            if gateway.owner.is_ours_to_end() {
                self.stop(Verb::Stop, false, world, now)
            } else {
                self.effects.push(Effect::Exit)
            }
        } else if let Some(wait) = gateway.turn_wait {
            self.end_wait_if_due(gateway, wait, world, now);
        } else if world.is_leased
            || world.is_updating
            || !(gateway.owner.is_ours_to_end() || is_service)
        {
        } else if is_frozen
            || (!gateway.was_ready && !is_service && gateway.age >= world.settings.start_timeout.0)
        {
            self.log(if is_frozen {
                "the gateway is frozen; replacing it"
            } else {
                "the gateway did not become ready in time; replacing it"
            });
            let how = if is_frozen {
                FROZE
            } else {
                "hung as it started"
            };
            if gateway.was_hindered {
                let how = format!("{how} while it was paused or got no processor time");
                self.count_crash(gateway, how, CrashCause::Outside, world);
            } else {
                self.count_crash(gateway, how.into(), CrashCause::Unknown, world);
                self.stabiliser.blame_frozen_hook(world);
            }
            self.stop(Verb::Restart, true, world, now);
        } else if world.has_service && !is_service {
            self.log("Hermes's own service has been enabled; handing the gateway over to it");
            self.restart_after_turns(false, world.settings.turn_timeout.0, world, now);
        }
    }

    fn fill_vacancy(&mut self, world: &World, now: Moment) {
        let effect = match self.wish {
            Wish::Quit => Effect::Exit,
            Wish::RunNow if world.has_service => Effect::Delegate(Verb::Restart),
            Wish::RunNow => Effect::Spawn,
            Wish::Run if !world.has_service && !world.is_leased && now >= self.next_start => {
                Effect::Spawn
            }
            Wish::Run
                if world.service_needs_prompting
                    && !world.is_leased
                    && !self.next_start.is_zero()
                    && now >= self.next_start =>
            {
                self.next_start = now + world.settings.max_backoff.0;
                Effect::Delegate(Verb::Start)
            }
            Wish::Run | Wish::Rest | Wish::GiveUp => return,
        };
        self.is_starting_on_request = self.wish == Wish::RunNow && effect == Effect::Spawn;
        if self.wish != Wish::Quit {
            if self.wish != Wish::Run {
                self.ours_ended_at = None;
            }
            self.wish = Wish::Run;
        }
        self.effects.push(effect);
    }

    fn pass_on_log(&mut self) {
        self.effects
            .extend(self.stabiliser.log.drain(..).map(Effect::Log));
    }

    fn log(&mut self, line: &str) {
        self.effects.push(Effect::Log(line.to_owned()));
    }

    /// When something is due even if nothing happens.
    pub fn deadline(&self, now: Moment) -> Option<Moment> {
        match &self.gateway {
            Some(gateway) => gateway.kill_at,
            None => (self.next_start > now).then_some(self.next_start),
        }
    }

    pub fn gateway(&self) -> Option<(ProcessId, &Ownership)> {
        self.gateway
            .as_ref()
            .map(|gateway| (gateway.process, &gateway.owner))
    }

    pub fn stability(&self) -> &Stability {
        &self.stabiliser.record
    }

    /// Whether the gateway has been asked to stop, or will be once its turns have ended.
    pub fn is_stopping(&self) -> bool {
        self.gateway
            .as_ref()
            .is_some_and(|gateway| gateway.kill_at.is_some() || gateway.turn_wait.is_some())
    }

    /// Whether the gateway is slow to start, or has missed a beat.
    pub fn is_late(&self, settings: &Settings) -> bool {
        self.gateway.as_ref().is_some_and(|gateway| {
            let is_silent = gateway.silence >= settings.stale_after.0 / 3;
            is_silent && (gateway.beat.is_some() || !gateway.was_ready)
        })
    }

    pub fn is_waiting_for_turns(&self) -> bool {
        self.gateway
            .as_ref()
            .is_some_and(|gateway| gateway.turn_wait.is_some())
    }

    /// Whether one gateway is ending or has ended, and the next is ours to start or not yet up.
    pub fn is_between_gateways(&self) -> bool {
        let is_leaving_or_new = |gateway: &Gateway| {
            self.is_stopping() || (gateway.owner == Ownership::Ours && !gateway.was_ready)
        };
        self.wants_gateway() && self.gateway.as_ref().is_none_or(is_leaving_or_new)
    }

    /// Whether it would have a gateway running if it could.
    pub fn wants_gateway(&self) -> bool {
        matches!(self.wish, Wish::Run | Wish::RunNow)
    }

    /// Whether someone has asked for a new gateway, and none has been started yet.
    pub fn owes_start(&self) -> bool {
        self.wish == Wish::RunNow || self.is_starting_on_request
    }

    pub fn is_quitting(&self) -> bool {
        self.wish == Wish::Quit
    }

    pub fn has_given_up(&self) -> bool {
        self.wish == Wish::GiveUp
    }
}
