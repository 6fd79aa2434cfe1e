//! The beat that our hook writes from the gateway's own event loop.

use std::time::Duration;

use jiff::Timestamp;
use serde::Deserialize;

use super::receipt::Author;
use crate::edit::versioned;
use crate::os::ProcessId;
use crate::state::State;

#[derive(Deserialize)]
pub struct Heartbeat {
    author: Author,
    pub count: u64,
    /// Seconds since 1970.
    at: f64,
}

impl Heartbeat {
    /// A beat from an earlier process says nothing about this one.
    pub fn of(state: &State, process: ProcessId) -> Option<Self> {
        versioned::read_disposable::<Self>(&state.run("heartbeat.json")).filter(|beat| beat.author.is(process))
    }

    pub fn silence(&self, now: Timestamp) -> Duration {
        Duration::try_from_secs_f64(now.as_millisecond() as f64 / 1000.0 - self.at).unwrap_or_default()
    }
}
