//! The signs of life that our hook writes from the gateway's own event loop.

use std::time::Duration;

use jiff::Timestamp;
use serde::Deserialize;
use serde::de::DeserializeOwned;
use serde_json::Value;

use super::receipt::{Author, Receipt};
use crate::edit::versioned;
use crate::model::{Item, Label};
use crate::os::{ProcessId, files, uptime};
use crate::state::{Generation, State, migrate};

const HEARTBEAT_FILE: &str = "heartbeat.json";

/// The latest sign of life of one gateway.
#[derive(Deserialize)]
pub struct Heartbeat {
    pub count: u64,
    /// The machine's uptime in seconds.
    uptime: f64,
}

impl Heartbeat {
    /// A beat from an earlier process says nothing about this one, and one that cannot be read
    /// shows no silence.
    pub fn of(state: &State, process: ProcessId) -> Option<Self> {
        let mut beat = note_of(state, HEARTBEAT_FILE, process)?;
        let boot = Timestamp::now().as_duration().as_secs_f64() - uptime().as_secs_f64();
        migrate::heartbeat(&mut beat, boot);
        Self::deserialize(beat).ok()
    }

    pub fn is_missing(state: &State) -> bool {
        files::is_missing(&state.run(HEARTBEAT_FILE))
    }

    pub fn silence(&self) -> Duration {
        let seconds = uptime().as_secs_f64() - self.uptime;
        Duration::try_from_secs_f64(seconds).unwrap_or_default()
    }
}

/// Whether the SIGTERM that this gateway got had been announced. `None` if it is not known to have
/// got one.
pub fn stop_signal_was_planned(state: &State, process: ProcessId) -> Option<bool> {
    note_of::<Value>(state, "signal.json", process)?["is_planned"].as_bool()
}

/// The plugin whose hook keeps a gateway from beating, and that hook.
pub fn frozen_by(state: &State, process: ProcessId) -> Option<(Label, Item)> {
    let observed = Receipt::of(state, process).ok()??.observed?;
    let seconds = state.settings().stale_after.0.as_secs() / 2;
    let (entry, calls) = observed.calls.iter().find_map(|(entry, calls)| {
        Some((entry, calls.iter().find(|it| it.has_frozen_loop(seconds))?))
    })?;
    let generation = Generation::current(state).ok()?;
    let (label, _) = generation.content.owner_of(entry)?;
    Some((label.clone(), calls.item.clone()))
}

/// What a gateway has noted as its own code ended it.
#[derive(Deserialize)]
pub struct EndingNote {
    /// The plugin that made the call, if it was one of this profile's.
    pub plugin: Option<Label>,
}

impl EndingNote {
    pub fn of(state: &State, process: ProcessId) -> Option<Self> {
        note_of(state, "ending.json", process)
    }
}

/// `None` unless this very process has written the file.
fn note_of<T: DeserializeOwned>(state: &State, name: &str, process: ProcessId) -> Option<T> {
    let note: Value = versioned::read_disposable(&state.run(name))?;
    let author = Author::deserialize(&note["author"]).ok()?;
    author.is(process).then(|| T::deserialize(note).ok())?
}
