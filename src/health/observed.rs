//! What the observer inside the gateway has found. It is part of the gateway's receipt.

use std::collections::BTreeMap;
use std::path::Path;
use std::time::{Duration, UNIX_EPOCH};

use serde::Deserialize;

use super::load_hints::Need;
use crate::hermes::{CONFIG_FILE, ENV_FILE, Home};
use crate::model::{
    Calls, Component, GenerationId, Item, PartKey, PartStatus, TurnCounts, Withheld,
};
use crate::state::Generation;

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
    /// `None` where the turns of this Hermes cannot be seen.
    pub turn_counts: Option<TurnCounts>,
    pub blocked_turns: Vec<BlockedTurn>,
    pub vitals: VitalsReport,
    /// The platforms that are connected for a served profile.
    pub live_platforms: Vec<String>,
    /// The entry points that Hermes has not loaded.
    pub refusals: BTreeMap<String, Refusal>,
    /// By the id of each scheduled job.
    pub job_runs: BTreeMap<String, JobRuns>,
}

/// How the last runs of a scheduled job have gone.
#[derive(Deserialize)]
pub struct JobRuns {
    pub failed_in_a_row: u32,
}

/// What a restart has to wait for.
#[derive(Clone, Copy, Debug, Default, Deserialize)]
pub struct Turns {
    /// Chats, scheduled jobs and API calls, in all of the gateway's profiles.
    pub running: u32,
    /// How long Hermes's own graceful restart waits for them. Zero if it has none.
    pub(super) drain_seconds: f64,
    /// Those that a hook holds up, and that are not among the running ones.
    #[serde(skip)]
    pub hung: u32,
}

/// A turn that has been waiting in one call of a hook or a memory provider.
#[derive(Deserialize)]
pub struct BlockedTurn {
    /// Such as "the hook `pre_llm_call`".
    pub name: String,
    pub place: Option<String>,
    pub seconds: u64,
}

/// The past of the gateway's process.
#[derive(Default, Deserialize)]
pub struct VitalsReport {
    /// The times in the last five minutes that the event loop did not answer.
    pub stalls: Vec<Spell>,
    /// Set while it works hard with no turn running.
    pub busy: Option<Spell>,
    pub memory: Option<MemoryGrowth>,
}

/// A stretch of time, and the line that was running in it.
#[derive(Deserialize)]
pub struct Spell {
    pub seconds: u64,
    pub place: Option<String>,
}

/// Since the gateway started, or in the last day.
#[derive(Clone, Copy, Deserialize)]
pub struct MemoryGrowth {
    pub base_mib: u64,
    pub growth_mib: u64,
    /// The most that it has taken in one go.
    pub largest_rise_mib: u64,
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
    /// The generation whose skills and jobs it has looked for, and what it found of each.
    pub generation: Option<GenerationId>,
    #[serde(default)]
    pub parts: BTreeMap<PartKey, PartStatus>,
    /// Of `config.yaml` and `.env`, as they were surveyed.
    stamps: Option<[Option<FileMark>; 2]>,
    /// How long Hermes's config lets a hook take, if that is longer than usual.
    #[serde(default)]
    hook_seconds: u64,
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
    #[serde(default)]
    pub needs: Vec<Need>,
}

impl ObserverReport {
    /// How long a hook may take before it is said to hang.
    pub fn hook_limit(&self, stale_after: Duration) -> Duration {
        let allowed = self.survey.as_ref().map_or(0, |it| it.hook_seconds);
        stale_after.max(Duration::from_secs(allowed))
    }

    pub fn hung_turns(&self, stale_after: Duration) -> impl Iterator<Item = &BlockedTurn> {
        let limit = self.hook_limit(stale_after).as_secs();
        self.blocked_turns
            .iter()
            .filter(move |it| it.seconds >= limit)
    }
}

/// Such as ` (notes/hooks.py:12)`.
pub fn at_place(place: Option<&String>) -> String {
    place
        .map(|it| format!(" ({})", it.escape_debug()))
        .unwrap_or_default()
}

impl SurveyReport {
    /// False for a moment after the skills or the jobs have changed under a gateway.
    pub fn covers(&self, generation: &Generation) -> bool {
        let is_of_another = self
            .generation
            .as_ref()
            .is_some_and(|it| *it != generation.id);
        !(is_of_another && generation.content.has_skills_or_jobs())
    }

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
