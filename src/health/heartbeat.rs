//! The signs of life that our hook writes from the gateway's own event loop.

use std::time::Duration;

use serde::Deserialize;

use super::receipt::Author;
use crate::edit::versioned;
use crate::model::Label;
use crate::os::{ProcessId, uptime};
use crate::state::State;

/// The latest sign of life of one gateway.
#[derive(Deserialize)]
pub struct Heartbeat {
    author: Author,
    pub count: u64,
    /// The machine's uptime in seconds.
    uptime: f64,
}

impl Heartbeat {
    /// A beat from an earlier process says nothing about this one, and one that cannot be read
    /// shows no silence.
    pub fn of(state: &State, process: ProcessId) -> Option<Self> {
        versioned::read_disposable::<Self>(&state.run("heartbeat.json"))
            .filter(|beat| beat.author.is(process))
    }

    pub fn silence(&self) -> Duration {
        let seconds = uptime().as_secs_f64() - self.uptime;
        Duration::try_from_secs_f64(seconds).unwrap_or_default()
    }
}

/// Whether the SIGTERM that this gateway got had been announced. `None` if it is not known to have
/// got one.
pub fn stop_signal_was_planned(state: &State, process: ProcessId) -> Option<bool> {
    #[derive(Deserialize)]
    struct Note {
        author: Author,
        is_planned: bool,
    }
    let note = versioned::read_disposable::<Note>(&state.run("signal.json"))?;
    note.author.is(process).then_some(note.is_planned)
}

/// What a gateway has noted as its own code ended it.
#[derive(Deserialize)]
pub struct EndingNote {
    author: Author,
    /// The plugin that made the call, if it was one of this profile's.
    pub plugin: Option<Label>,
}

impl EndingNote {
    pub fn of(state: &State, process: ProcessId) -> Option<Self> {
        let note = versioned::read_disposable::<Self>(&state.run("ending.json"))?;
        note.author.is(process).then_some(note)
    }
}
