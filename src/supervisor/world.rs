//! What goes into the state machine, and what comes out of it.

use std::collections::BTreeSet;
use std::time::Duration;

use crate::model::{GenerationId, Label, Sha256};
use crate::os::ProcessId;
use crate::service::{Ownership, Verb};
use crate::spec::Settings;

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
    },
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
    /// The generation on this probation is worse than the one before it.
    Worse {
        probation: u64,
        reason: String,
        is_transient: bool,
    },
    /// The answer to `Effect::GoBack`.
    WentBack(u64),
}

/// How a gateway ended, where the supervisor had not asked it to.
#[derive(Clone, Debug, PartialEq)]
pub enum End {
    /// It is to stay stopped.
    OnPurpose,
    /// Someone asked for another, or none could be started.
    Harmless,
    /// With how it ended, in words.
    Crash(String),
}

/// What the driver has observed just before an event.
#[derive(Clone, Debug, Default)]
pub struct World {
    pub settings: Settings,
    /// An apply is at work, or has work to finish.
    pub is_leased: bool,
    /// Another service would start this home's gateway.
    pub has_service: bool,
    /// That service does not start a gateway again by itself. Where one does, a gap means that its
    /// user stopped it.
    pub service_needs_prompting: bool,
    pub is_ready: bool,
    /// The gateway's latest heartbeat. Only whether it changes matters.
    pub beat: Option<u64>,
    pub stop_allowance: Duration,
    /// `None` while it cannot be read.
    pub generation: Option<CurrentGeneration>,
    /// That generation is written, and not yet proven.
    pub is_staged: bool,
}

impl World {
    /// The generation, unless an apply is still to decide about it.
    pub fn committed_generation(&self) -> Option<&CurrentGeneration> {
        if self.is_leased || self.is_staged {
            return None;
        }
        self.generation.as_ref()
    }
}

/// Something that the driver is to do.
#[derive(Clone, Debug, PartialEq)]
pub enum Effect {
    Spawn,
    Stop(ProcessId),
    Kill(ProcessId),
    /// Through the service that owns the gateway.
    Delegate(Verb),
    /// Return to the generation before the one that has failed this probation.
    GoBack(u64),
    /// Let back in what this probation held.
    ReleaseHolds(u64),
    Log(String),
    Exit,
}

/// The generation that a gateway would load now.
#[derive(Clone, Debug)]
pub struct CurrentGeneration {
    pub id: GenerationId,
    /// Each plugin's label and fingerprint, the one that changed last first.
    pub plugins: Vec<(Label, Sha256)>,
    /// The first release's runtime cannot leave a plugin out.
    pub can_leave_out: bool,
    /// The id of its probation, and the plugins that it changed.
    pub probation: Option<(u64, BTreeSet<Label>)>,
}
