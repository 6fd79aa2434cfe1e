//! The supervisor's decisions. It does no I/O: an event, what was observed and the time go in; effects come out.

use std::time::Duration;

use crate::control::Request;
use crate::os::ProcessId;

const LONGEST_BACKOFF: Duration = Duration::from_secs(60);
/// A gateway that was ready and lived this long has broken any run of crashes.
const STABLE_AFTER: Duration = Duration::from_secs(10);
/// One that never became ready has no work to drain.
const UNREADY_ALLOWANCE: Duration = Duration::from_secs(5);

/// Time on a clock that only goes forward.
pub type Moment = Duration;

#[derive(Clone, Copy, Debug)]
pub enum Event {
    Tick,
    Asked(Request),
    /// The answer to `Effect::Spawn`, unless that is `Ended`.
    Spawned(ProcessId),
    Ended {
        on_purpose: bool,
    },
}

#[derive(Clone, Copy, Debug, Default)]
pub struct World {
    /// An apply is at work, or has work to undo.
    pub is_leased: bool,
    /// A live gateway of this home that is not ours.
    pub other: Option<ProcessId>,
    pub is_ours_ready: bool,
    pub stop_allowance: Duration,
}

#[derive(Clone, Debug, PartialEq)]
pub enum Effect {
    Spawn,
    Stop(ProcessId),
    Kill(ProcessId),
    Log(String),
    Exit,
}

#[derive(Clone, Copy, Debug, Default, PartialEq)]
enum Wish {
    #[default]
    Run,
    /// Start at the first chance, even under a lease.
    RunNow,
    /// The gateway was meant to end.
    Rest,
    Quit,
}

#[derive(Clone, Copy, Debug)]
struct Ours {
    process: ProcessId,
    since: Moment,
    was_ready: bool,
    /// Set once it has been asked to stop.
    kill_at: Option<Moment>,
}

#[derive(Default)]
pub struct Machine {
    wish: Wish,
    ours: Option<Ours>,
    other: Option<ProcessId>,
    crashes: u32,
    next_start: Moment,
}

impl Machine {
    pub fn step(&mut self, event: Event, world: &World, now: Moment) -> Vec<Effect> {
        let mut effects = Vec::new();
        if let Some(ours) = &mut self.ours {
            ours.was_ready |= world.is_ours_ready;
        }
        match event {
            Event::Tick => {}
            Event::Asked(request) => self.asked(request, world, now, &mut effects),
            Event::Spawned(process) => self.ours = Some(Ours { process, since: now, was_ready: false, kill_at: None }),
            Event::Ended { on_purpose } => self.ended(on_purpose, now, &mut effects),
        }
        self.watch_other(world, &mut effects);
        match &mut self.ours {
            Some(ours) if ours.kill_at.is_some_and(|at| now >= at) => {
                ours.kill_at = Some(now + UNREADY_ALLOWANCE);
                effects.extend([
                    Effect::Log("the gateway did not stop in time; killing it".into()),
                    Effect::Kill(ours.process),
                ]);
            }
            Some(_) => {}
            None => effects.extend(self.without_gateway(world, now)),
        }
        effects
    }

    fn asked(&mut self, request: Request, world: &World, now: Moment, effects: &mut Vec<Effect>) {
        let is_serving = self.ours.is_some_and(|ours| ours.kill_at.is_none());
        if self.wish == Wish::Quit || (request == Request::Start && is_serving) {
            return;
        }
        self.wish = if request == Request::Quit { Wish::Quit } else { Wish::RunNow };
        self.crashes = 0;
        if let Some(ours) = self.ours.as_mut().filter(|_| is_serving) {
            ours.kill_at = Some(now + if ours.was_ready { world.stop_allowance } else { UNREADY_ALLOWANCE });
            effects.push(Effect::Stop(ours.process));
        }
    }

    fn ended(&mut self, on_purpose: bool, now: Moment, effects: &mut Vec<Effect>) {
        let ours = self.ours.take();
        if self.wish != Wish::Run {
            return;
        }
        if on_purpose {
            self.wish = Wish::Rest;
            effects.push(Effect::Log("the gateway was meant to end, so it stays stopped".into()));
            return;
        }
        if ours.is_some_and(|ours| ours.was_ready && now - ours.since >= STABLE_AFTER) {
            self.crashes = 0;
        }
        let pause = self
            .crashes
            .checked_sub(1)
            .map_or(Duration::ZERO, |doublings| Duration::from_secs(1 << doublings.min(6)).min(LONGEST_BACKOFF));
        if !pause.is_zero() {
            effects.push(Effect::Log(format!("starting it again in {} s", pause.as_secs())));
        }
        self.crashes += 1;
        self.next_start = now + pause;
    }

    fn watch_other(&mut self, world: &World, effects: &mut Vec<Effect>) {
        if let Some(other) = world.other.filter(|other| self.other != Some(*other)) {
            effects.push(Effect::Log(format!(
                "a gateway that is not ours is running (pid {}); leaving it alone",
                other.pid
            )));
        }
        self.other = world.other;
    }

    fn without_gateway(&mut self, world: &World, now: Moment) -> Option<Effect> {
        match self.wish {
            Wish::Quit => Some(Effect::Exit),
            _ if world.other.is_some() => {
                self.wish = Wish::Rest;
                None
            }
            Wish::Run if world.is_leased || now < self.next_start => None,
            Wish::Run | Wish::RunNow => {
                self.wish = Wish::Run;
                Some(Effect::Spawn)
            }
            Wish::Rest => None,
        }
    }

    /// When something is due even if nothing happens.
    pub fn deadline(&self, now: Moment) -> Option<Moment> {
        self.ours.map_or(Some(self.next_start).filter(|at| *at > now), |ours| ours.kill_at)
    }

    /// Why there is no gateway of ours.
    pub fn note(&self) -> Option<String> {
        match (self.ours, self.other, self.wish) {
            (Some(_), ..) => None,
            (_, Some(other), _) => {
                Some(format!("a gateway that hermesctl did not start is running (pid {})", other.pid))
            }
            (_, _, Wish::Rest) => Some("it was stopped, and stays so until `hermesctl start`".into()),
            _ => Some("it will be started again".into()),
        }
    }
}
