//! What the supervisor has seen of the gateway's crashes, and what it is doing about them.
//!
//! The supervisor decides and writes this. Commands only read it, and the runtime reads `left_out`.
//! The record in the supervisor's own profile covers all that its gateway serves. Each served
//! profile gets a copy of its own part.

use std::collections::{BTreeMap, BTreeSet};
use std::time::Duration;

use anyhow::Result;
use serde::{Deserialize, Serialize};

use super::layout::State;
use super::migrate;
use crate::model::{GenerationId, Label, Sha256};

/// This many unasked ends fail a probation, and make a crash loop.
pub const CRASH_LOOP: usize = 3;
/// The `how` of a gateway that froze by itself.
pub const FROZE: &str = "froze";

/// The supervisor's memory of crashes. It outlives the supervisor.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(default)]
pub struct Stability {
    /// How long supervisors have been awake in this home. The other times here are readings of it.
    pub clock: Duration,
    /// The generation that `crashes` and `search` are about.
    pub generation: Option<GenerationId>,
    /// The generations of the served profiles that they are about too, by profile.
    pub served: BTreeMap<String, GenerationId>,
    /// The unasked ends within the crash window.
    pub crashes: Vec<Crash>,
    /// All unasked ends, ever.
    pub restarts: u64,
    /// The running ones, and the last that have ended.
    pub probations: Vec<ProbationProgress>,
    /// The probations that crashes failed, while those may yet turn out to have another cause. The
    /// latest is last.
    pub blames: Vec<Blame>,
    /// The probations that were blamed in error, and whose holds are still to be released.
    pub acquitted: BTreeSet<u64>,
    pub search: Option<CulpritSearch>,
    pub quarantine: BTreeMap<Label, Quarantine>,
    /// The last crash, once the gateway is known to crash with none of our plugins in it.
    pub hermes_fault: Option<Crash>,
    /// The plugins that the next gateway does not load.
    pub left_out: BTreeSet<Label>,
}

/// One unasked end of the gateway.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Crash {
    pub at: Duration,
    /// How long that gateway had run.
    pub lifetime: Duration,
    /// Such as `exited with code 1`.
    pub how: String,
    #[serde(default)]
    pub cause: CrashCause,
}

/// What is known of why a gateway ended.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "kebab-case")]
pub enum CrashCause {
    /// This plugin's code ended it.
    Plugin(Label),
    /// Something inside the gateway ended it.
    Inside,
    /// It froze, or nobody saw how it ended.
    #[default]
    Unknown,
    /// A kill, a paused or starved machine, or a full disk. That is told, and blames no plugin.
    Outside,
}

/// How far one probation has got.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
pub struct ProbationProgress {
    pub id: u64,
    /// The running time so far.
    pub watched: Duration,
    pub crashes: usize,
    pub result: Option<ProbationResult>,
    /// Whether one of the crashes had an unknown cause.
    #[serde(default)]
    pub has_unknown_crash: bool,
    /// Whether the crashes are known to be the blamed plugin's.
    #[serde(default)]
    pub is_blame_confirmed: bool,
    #[serde(default)]
    pub setback: Option<Setback>,
}

/// An attempt to go back that has failed.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Setback {
    pub error: String,
    /// How long it waits until the next attempt, and when that is.
    pub pause: Duration,
    pub retry_at: Duration,
}

impl ProbationProgress {
    pub fn new(id: u64) -> Self {
        Self {
            id,
            ..Self::default()
        }
    }

    /// Whether it has passed, or going back is done with.
    pub fn is_over(&self) -> bool {
        matches!(
            self.result,
            Some(ProbationResult::Passed | ProbationResult::Closed)
        )
    }

    pub fn has_failed(&self) -> bool {
        matches!(self.result, Some(ProbationResult::Failed { .. }))
    }
    pub fn has_crashed_too_often(&self) -> bool {
        self.crashes >= CRASH_LOOP
    }
}

/// How a probation ended.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "kebab-case")]
pub enum ProbationResult {
    Passed,
    /// Going back is still to be done.
    Failed {
        reason: String,
        /// The plugins that go back. With none, the settings do. `None` stands for the whole change.
        #[serde(default)]
        blamed: Option<BTreeSet<Label>>,
    },
    /// Going back has been done, or was of no use.
    Closed,
}

/// The plugins that a failed probation has blamed.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Blame {
    pub probation: u64,
    pub changed: BTreeSet<Label>,
    /// When it stands for good, unless there are crashes then.
    pub until: Duration,
    /// How long a gateway must last without the change for the blame to be confirmed.
    #[serde(default)]
    pub trial: Duration,
}

/// The search for the plugin that ends the gateway.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct CulpritSearch {
    /// The plugins that are left out for now. If the crashes stop, the last one is the cause.
    pub left_out: Vec<Label>,
    /// How long a gateway must last for the crashes to count as stopped.
    pub trial: Duration,
}

/// One plugin that is kept out of the gateway, and when it is tried again.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Quarantine {
    /// Of the plugin as it was. Any change to it ends the quarantine.
    pub fingerprint: Sha256,
    /// How the gateway last ended with it.
    pub how: String,
    pub trial: Duration,
    /// How often it has been tried again in vain.
    pub attempts: u32,
    /// `None` while it is being tried again.
    pub retry_at: Option<Duration>,
}

impl Stability {
    pub fn load(state: &State) -> Result<Self> {
        Ok(migrate::read(&state.stability(), migrate::stability)?.unwrap_or_default())
    }

    /// The unasked ends of this generation's gateway within the crash window.
    pub fn crashes_of(&self, generation: &GenerationId) -> &[Crash] {
        if self.generation.as_ref() == Some(generation) {
            &self.crashes
        } else {
            &[]
        }
    }

    pub fn progress_of(&self, probation: u64) -> Option<&ProbationProgress> {
        self.probations.iter().find(|it| it.id == probation)
    }

    pub fn has_running_probation(&self) -> bool {
        self.probations.iter().any(|it| it.result.is_none())
    }

    /// Whether a probation has failed, and the first attempt to go back has not ended.
    pub fn is_going_back(&self) -> bool {
        self.probations
            .iter()
            .any(|it| it.has_failed() && it.setback.is_none())
    }

    /// What a served profile's plugin is called in the supervisor's own record.
    pub fn served_label(profile: &str, label: &Label) -> Label {
        format!("{profile}/{label}").into()
    }

    /// A served profile's part, under that profile's own names.
    pub fn part_of(&self, profile: &str) -> Self {
        let own =
            |label: &Label| Some(Label::from(label.strip_prefix(profile)?.strip_prefix('/')?));
        let quarantine = self.quarantine.iter();
        let quarantine = quarantine.filter_map(|(label, entry)| Some((own(label)?, entry.clone())));
        let mut probations = self.probations.clone();
        for progress in &mut probations {
            if let Some(ProbationResult::Failed {
                blamed: Some(blamed),
                ..
            }) = &mut progress.result
            {
                *blamed = blamed.iter().filter_map(own).collect();
            }
        }
        Self {
            generation: self.served.get(profile).cloned(),
            probations,
            served: BTreeMap::new(),
            blames: Vec::new(),
            quarantine: quarantine.collect(),
            left_out: self.left_out.iter().filter_map(own).collect(),
            ..self.clone()
        }
    }
}
