//! What a home keeps for staged rollouts: its random id, and how each release went.

use anyhow::Result;
use pep440_rs::Version;
use serde::{Deserialize, Serialize};
use url::Url;

use super::layout::State;
use crate::edit::versioned;
use crate::model::Label;
use crate::package::{HomeId, ReleaseOutcome};

#[derive(Serialize, Deserialize)]
struct StoredId {
    id: HomeId,
}

/// The `results` of the history alone, so that an idle supervisor need not hold its events.
#[derive(Default, Deserialize)]
#[serde(default)]
pub struct Feedback {
    /// The latest last.
    pub results: Vec<ReleaseResult>,
}

/// How one release went, as far as an apply could tell.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct ReleaseResult {
    pub label: Label,
    pub version: Version,
    pub report_url: Url,
    #[serde(flatten)]
    pub outcome: ReleaseOutcome,
    /// The probation whose blame must be confirmed before the result is sent.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub awaits: Option<u64>,
}

impl State {
    /// `None` until the home has something from a channel.
    pub fn home_id(&self) -> Result<Option<HomeId>> {
        let stored: Option<StoredId> = versioned::read_unless_damaged(&self.home_id_path())?;
        Ok(stored.map(|stored| stored.id))
    }

    /// The caller holds the apply lock.
    pub fn ensure_home_id(&self) -> Result<()> {
        if self.home_id()?.is_none() {
            let id = HomeId::random()?;
            versioned::write(&self.home_id_path(), &StoredId { id })?;
        }
        Ok(())
    }
}

impl Feedback {
    pub fn load(state: &State) -> Result<Self> {
        Ok(versioned::read_unless_damaged(&state.history())?.unwrap_or_default())
    }
}

impl ReleaseResult {
    pub fn is_same_release(&self, other: &Self) -> bool {
        self.label == other.label && self.version == other.version
    }
}
