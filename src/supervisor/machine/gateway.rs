//! What the machine knows of the gateway that it watches.

use std::time::Duration;

use crate::os::{Hindrance, ProcessId};
use crate::service::Ownership;
use crate::spec::Settings;
use crate::supervisor::world::{Moment, World};

/// A restart does not help a gateway that gets no processor time, so its time passes this many
/// times more slowly.
const STARVED_SLOWDOWN: u32 = 10;

#[derive(Clone, Debug)]
pub struct Gateway {
    pub process: ProcessId,
    pub owner: Ownership,
    /// Both count only the time that the machine was awake.
    pub age: Duration,
    pub silence: Duration,
    /// Whether the machine has held it up since its last sign of life.
    pub was_hindered: bool,
    pub was_ready: bool,
    pub beat: Option<u64>,
    /// Set once it has been asked to stop.
    pub kill_at: Option<Moment>,
    pub turn_wait: Option<TurnWait>,
}

/// A restart that waits for running turns.
#[derive(Clone, Copy, Debug)]
pub struct TurnWait {
    pub takeover: bool,
    pub until: Moment,
    /// Whether Hermes has been asked to end by itself after them. That cannot be taken back.
    pub is_draining: bool,
}

impl Gateway {
    pub fn new(process: ProcessId, owner: Ownership) -> Self {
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

    pub fn pass_time(&mut self, passed: Duration, world: &World) {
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
    pub fn can_finish_turns(&self, settings: &Settings) -> bool {
        self.was_ready && self.kill_at.is_none() && !self.is_frozen(settings)
    }

    /// One with no beat at all may simply have no hook, or no room on the disk.
    pub fn is_frozen(&self, settings: &Settings) -> bool {
        self.beat.is_some() && self.silence >= settings.stale_after.0
    }
}
