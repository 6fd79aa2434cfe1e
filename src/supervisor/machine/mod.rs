//! The supervisor's decisions. It does no I/O: an event, what was observed and the time go in;
//! effects come out.

mod gateway;
mod reviving;
mod stopping;

use std::borrow::Cow;
use std::time::Duration;

use self::gateway::{Gateway, TurnWait};
use super::jobs::{Job, JobQueue, JobResult, Task};
use super::stabiliser::Stabiliser;
use super::world::{Effect, Event, Moment, World};
use crate::os::ProcessId;
use crate::service::{Ownership, Verb};
use crate::spec::Settings;
use crate::state::{CrashCause, FROZE, Stability};

/// A gateway that never became ready, or is frozen, has no work to drain.
const SHORT_ALLOWANCE: Duration = Duration::from_secs(5);
/// A gateway that appears this soon after ours ended has displaced it.
const DISPLACEMENT: Duration = Duration::from_secs(60);
/// A longer gap between events means that the machine slept, and does not count as the gateway's
/// silence.
const LONGEST_GAP: Duration = Duration::from_secs(3);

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
