//! Why a plugin does not pass a tier.

use std::time::Duration;

use crate::model::Tier;
use crate::spec::Remedy;

const RECALL_HINT: &str = "take it out with `hermesctl remove`; or, if you accept that risk, \
    add `allow-recalled = true` to its table";

/// The first thing that keeps a plugin from being healthy, and what to do about it.
#[derive(Clone)]
pub struct Fault {
    pub tier: Tier,
    pub source: FaultSource,
    pub error: String,
    pub hint: Option<String>,
    /// Whether there is evidence of failure, so that waiting is no use.
    pub is_final: bool,
    /// How long it may last before it counts, and what to do then.
    pub grace: Duration,
    pub remedy: Remedy,
    /// Whether it is that Hermes's catalog has recalled the plugin.
    pub is_recall: bool,
}

/// What found a fault. A fault stays the same one while this does, however its wording varies.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub enum FaultSource {
    /// The tier's own test.
    Tier,
    /// The manifest's check at this index.
    Check(usize),
    Platform,
    /// A hook or a tool raises at every call.
    Calls,
    /// It no longer provides something that it did.
    Loss,
    /// The supervisor keeps it out of the gateway.
    LeftOut,
    /// The user has disabled or removed it with Hermes's own commands.
    TurnedOff,
    /// Something could not be read. That is no evidence of failure, and no reason to act.
    Unknown,
}

impl Fault {
    /// One that may be over at the next look.
    pub fn for_now(tier: Tier, error: impl Into<String>) -> Self {
        Self {
            tier,
            source: FaultSource::Tier,
            error: error.into(),
            hint: None,
            is_final: false,
            grace: Duration::MAX,
            remedy: Remedy::Wait,
            is_recall: false,
        }
    }

    pub fn recall(tier: Tier, error: String) -> Self {
        Self {
            is_recall: true,
            ..Self::certain(tier, error, RECALL_HINT)
        }
    }

    pub fn certain(tier: Tier, error: impl Into<String>, hint: impl Into<String>) -> Self {
        Self {
            hint: Some(hint.into()),
            is_final: true,
            ..Self::for_now(tier, error)
        }
    }

    /// `why` names what could not be read.
    pub fn unknown(tier: Tier, why: impl AsRef<str>) -> Self {
        Self {
            source: FaultSource::Unknown,
            hint: Some(
                "make that file readable again; until then hermesctl changes nothing because of it"
                    .into(),
            ),
            // A file may be caught while it is being written.
            grace: Duration::from_secs(5),
            ..Self::for_now(
                tier,
                format!("it is not known whether it is {tier}: {}", why.as_ref()),
            )
        }
    }

    /// Whether it may pass by itself, as when a server is down.
    pub fn is_transient(&self) -> bool {
        self.tier == Tier::Live && !self.is_final && self.remedy == Remedy::Wait
    }
}
