//! What the observer inside the gateway has found. It is part of the gateway's receipt.

use std::collections::BTreeMap;
use std::path::Path;
use std::time::UNIX_EPOCH;

use serde::Deserialize;

use crate::hermes::{CONFIG_FILE, ENV_FILE, Home};
use crate::model::{Calls, Component, Item, Withheld};

/// A file's size, and the nanoseconds of its last write. Python and Rust agree on these on every
/// system.
pub type FileMark = (u64, u128);

/// All that the observer has written.
#[derive(Default, Deserialize)]
#[serde(default)]
pub struct ObserverReport {
    /// Whether Hermes has finished starting in this very process.
    pub is_started: bool,
    pub survey: Option<SurveyReport>,
    /// By entry point.
    pub calls: BTreeMap<String, Vec<Calls>>,
    /// The last question that it has answered, and the last real turn.
    pub answered: Option<u64>,
    pub turn: Option<Component>,
    pub turns: Option<Turns>,
    /// The platforms that are connected for a served profile.
    pub live_platforms: Vec<String>,
    /// The entry points that Hermes has not loaded.
    pub refusals: BTreeMap<String, Refusal>,
}

/// What a restart has to wait for.
#[derive(Clone, Copy, Debug, Default, Deserialize)]
pub struct Turns {
    /// Chats, scheduled jobs and API calls, in all of the gateway's profiles.
    pub running: u32,
    /// How long Hermes's own graceful restart waits for them. Zero if it has none.
    pub(super) drain_seconds: f64,
}

/// Hermes's own reason for not loading a plugin.
#[derive(Deserialize)]
pub struct Refusal {
    pub error: String,
}

/// One survey of the agent and the plugins.
#[derive(Deserialize)]
pub struct SurveyReport {
    pub agent: Vec<Component>,
    /// By entry point.
    pub plugins: BTreeMap<String, EntrySurvey>,
    /// Of `config.yaml` and `.env`, as they were surveyed.
    stamps: Option<[Option<FileMark>; 2]>,
    /// Why there are no findings.
    pub failure: Option<String>,
}

/// What a survey found of one entry point.
#[derive(Deserialize)]
pub struct EntrySurvey {
    pub provides: Vec<Item>,
    /// Every platform is among these, with what would keep it from connecting.
    pub withheld: Vec<Withheld>,
    /// The variables that its `plugin.yaml` requires and the gateway lacks.
    pub unset: Vec<String>,
}

impl SurveyReport {
    /// False for a moment after either file is saved.
    pub fn is_current(&self, home: &Home) -> bool {
        self.stamps.is_none_or(|stamps| {
            stamps == [CONFIG_FILE, ENV_FILE].map(|name| mark_of(&home.dir.join(name)))
        })
    }
}

pub fn mark_of(path: &Path) -> Option<FileMark> {
    let found = path.metadata().ok()?;
    Some((
        found.len(),
        found
            .modified()
            .ok()?
            .duration_since(UNIX_EPOCH)
            .ok()?
            .as_nanos(),
    ))
}
