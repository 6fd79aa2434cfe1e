//! What goes into the state machine, and what comes out of it.

use std::collections::{BTreeMap, BTreeSet};
use std::time::Duration;

use super::jobs::{JobResult, Task};
use crate::model::{GenerationId, Item, Label, Sha256};
use crate::os::{Hindrance, ProcessId};
use crate::service::{Ownership, Verb};
use crate::spec::Settings;
use crate::state::CrashCause;

/// Time on a clock that only goes forward.
pub type Moment = Duration;

/// Something that has happened.
#[derive(Clone, Debug)]
pub enum Event {
    Tick,
    Start,
    /// With `takeover`, a gateway that is not ours is replaced by one that is.
    Restart {
        takeover: bool,
        /// How long running turns may go on first.
        patience: Duration,
    },
    /// A restart is to wait no longer for running turns.
    Hurry,
    /// A restart that is waiting for running turns is no longer wanted.
    CancelRestart,
    Quit,
    /// The answer to `Effect::Spawn`, unless that is `Ended`.
    Spawned(ProcessId),
    /// A live gateway that the machine does not know yet.
    Found(ProcessId, Ownership),
    /// It `was_ready` by its own last word, which may be news.
    Ended {
        end: End,
        was_ready: bool,
    },
    /// A person asks for a fresh start, with every plugin.
    Forgive,
    /// This plugin, or with none Hermes, is worse than it was before its probation.
    Worse {
        probation: u64,
        plugin: Option<Label>,
        reason: String,
    },
    /// The answer to `Effect::StartJob`.
    JobEnded(JobResult),
}

/// How a gateway ended, where the supervisor had not asked it to.
#[derive(Clone, Debug, PartialEq)]
pub enum End {
    /// It is to stay stopped.
    OnPurpose,
    /// Someone asked for another, or none could be started.
    Harmless,
    /// It never started, since another process had Hermes's lock.
    TurnedAway,
    /// With how it ended, in words.
    Crash(String, CrashCause),
}

/// What the driver has observed just before an event.
#[derive(Clone, Debug, Default)]
pub struct World {
    /// The name of the supervisor's own profile.
    pub profile: String,
    pub settings: Settings,
    /// An apply is at work.
    pub is_leased: bool,
    /// Hermes is being updated. A gateway that fails meanwhile says nothing about its plugins.
    pub is_updating: bool,
    /// Another service would start this home's gateway.
    pub has_service: bool,
    /// That service does not start a gateway again by itself. Where one does, a gap means that its
    /// user stopped it.
    pub service_needs_prompting: bool,
    pub is_ready: bool,
    /// The gateway's latest heartbeat. Only whether it changes matters.
    pub beat: Option<u64>,
    /// What keeps the gateway from running. It is looked for only while the gateway is late.
    pub hindrance: Option<Hindrance>,
    /// The plugin whose hook blocks the event loop, and that hook. It too is looked for only then.
    pub frozen_by: Option<(Label, Item)>,
    pub stop_allowance: Duration,
    /// The gateway's running turns. They are counted only for a restart.
    pub turns: u32,
    /// Whether it also has a turn that will not end. Hermes's own stop would wait for that.
    pub has_hung_turn: bool,
    /// How long Hermes's own graceful restart would wait for them. Zero if it has none.
    pub drain_limit: Duration,
    /// `None` while it cannot be read.
    pub generation: Option<CurrentGeneration>,
    /// Every profile's generation is written, and not yet proven.
    pub is_staged: bool,
}

impl World {
    /// The generation, unless an apply or an update is still to decide about it.
    pub fn committed_generation(&self) -> Option<&CurrentGeneration> {
        if self.is_leased || self.is_staged || self.is_updating {
            return None;
        }
        self.generation.as_ref()
    }
}

/// Something that the driver is to do.
#[derive(Clone, Debug, PartialEq)]
pub enum Effect {
    Spawn,
    /// Ask for Hermes's own graceful restart: it takes no new turn, and ends after the last.
    Drain(ProcessId),
    Stop(ProcessId),
    Kill(ProcessId),
    /// Through the service that owns the gateway.
    Delegate(Verb),
    StartJob(Task),
    KillJob,
    Log(String),
    Exit,
}

/// What a gateway would load now, for all of its profiles.
#[derive(Clone, Debug)]
pub struct CurrentGeneration {
    /// The generation of the supervisor's own profile, and that of each served one.
    pub id: GenerationId,
    pub served: BTreeMap<String, GenerationId>,
    /// Each plugin's label and fingerprint, the one that changed last first.
    pub plugins: Vec<(Label, Sha256)>,

    /// Whether its runtime can leave a plugin out.
    pub can_leave_out: bool,
    /// The one that began last comes first.
    pub probations: Vec<ProbationTerms>,
}

/// What the state machine needs to know of one profile's probation.
#[derive(Clone, Debug)]
pub struct ProbationTerms {
    pub id: u64,
    pub profile: String,
    pub generation: GenerationId,
    /// The plugins that it changed.
    pub changed: BTreeSet<Label>,
    pub has_settings: bool,
    pub has_hermes: bool,
    pub length: Duration,
}
