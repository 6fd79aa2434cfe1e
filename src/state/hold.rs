//! A part of `hermesctl.toml` that was rejected, and that automatic applies work around.

use std::collections::{BTreeMap, BTreeSet};

use jiff::Timestamp;
use serde::{Deserialize, Serialize};

use crate::model::{GenerationId, Item, Label, PartKey, Sha256};

/// One rejected part of `hermesctl.toml`.
#[derive(Clone, PartialEq, Serialize, Deserialize)]
pub struct Hold {
    pub part: PartKey,
    /// The rejected value. `None` if it was the part's removal that was rejected.
    pub fingerprint: Option<Sha256>,
    /// The rejected version, for a plugin or for Hermes.
    pub version: Option<String>,
    pub reason: String,
    /// When to try again by itself, if its cause may pass.
    pub retry_at: Option<Timestamp>,
    pub(super) attempts: u32,
    /// The probation that placed it.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub probation: Option<u64>,
    /// The generation that was rejected.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub generation: Option<GenerationId>,
    /// The plugin's hooks and tools that it went back for, and that had worked before. If they raise
    /// in the earlier version too, the hold ends.
    #[serde(default, skip_serializing_if = "BTreeSet::is_empty")]
    pub raised: BTreeSet<Item>,
}

/// Why a change is held, and for how long.
#[derive(Clone, Default)]
pub struct HoldTerms {
    pub reason: String,
    /// Set if the hold lapses by itself. The pause from then doubles each time.
    pub retry_from: Option<Timestamp>,
    pub probation: Option<u64>,
    /// Set if no other part is held, though others changed too.
    pub only: Option<Label>,
    pub raised: BTreeSet<Item>,
}

impl Hold {
    /// Whether `parts` has this part just as it was rejected.
    pub fn covers(&self, parts: &BTreeMap<PartKey, Sha256>) -> bool {
        parts.get(&self.part) == self.fingerprint.as_ref()
    }

    pub fn is_in_force(&self, now: Timestamp) -> bool {
        self.retry_at.is_none_or(|at| now < at)
    }
}
