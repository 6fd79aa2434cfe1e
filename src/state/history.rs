//! What happened, which generations were proven, and what must not be tried again by itself.

use std::collections::BTreeMap;

use anyhow::Result;
use jiff::Timestamp;
use serde::{Deserialize, Serialize};

use super::{Generation, State};
use crate::edit::versioned;
use crate::model::{GenerationId, Sha256};

const KEPT_GENERATIONS: usize = 5;
const KEPT_EVENTS: usize = 200;

#[derive(Clone, Default, PartialEq, Serialize, Deserialize)]
#[serde(default)]
pub struct History {
    /// The latest last.
    pub proven: Vec<GenerationId>,
    /// The way that `rollback` walks back: `proven`, less what was rolled back from.
    trail: Vec<GenerationId>,
    pub holds: Vec<Hold>,
    pub events: Vec<Event>,
}

/// One rejected part of `hermesctl.toml`.
#[derive(Clone, PartialEq, Serialize, Deserialize)]
pub struct Hold {
    /// Such as `plugins.notes` or `env.NOTES_TOKEN`.
    pub part: String,
    /// The rejected value. `None` if it was the part's removal that was rejected.
    pub fingerprint: Option<Sha256>,
    /// The rejected version, for a plugin.
    pub version: Option<String>,
    pub reason: String,
}

#[derive(Clone, PartialEq, Serialize, Deserialize)]
pub struct Event {
    pub at: Timestamp,
    pub command: String,
    pub outcome: Outcome,
    /// The generation that was tried.
    pub generation: GenerationId,
    pub plugins: BTreeMap<String, String>,
    pub error: Option<String>,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "kebab-case")]
pub enum Outcome {
    Unchanged,
    Proven,
    /// Written, for whoever next starts the gateway to prove.
    Staged,
    Unverified,
    /// It failed, and the previous generation is back and proven.
    RolledBack,
    /// It failed, and there was nothing better to return to.
    LeftInPlace,
    /// It failed, and so did the way back.
    RollbackFailed,
}

impl History {
    pub fn load(state: &State) -> Result<Self> {
        Ok(versioned::read(&state.history())?.unwrap_or_default())
    }

    /// Loads, changes and, only if that made a difference, saves.
    pub fn update(state: &State, change: impl FnOnce(&mut Self)) -> Result<()> {
        let before = Self::load(state)?;
        let mut after = before.clone();
        change(&mut after);
        after.events.drain(..after.events.len().saturating_sub(KEPT_EVENTS));
        if after == before { Ok(()) } else { versioned::write(&state.history(), &after) }
    }

    pub fn mark_proven(&mut self, id: &GenerationId) {
        for list in [&mut self.proven, &mut self.trail] {
            list.retain(|other| other != id);
            list.push(id.clone());
        }
        self.proven.drain(..self.proven.len().saturating_sub(KEPT_GENERATIONS));
        self.trail.retain(|id| self.proven.contains(id));
    }

    /// Drops from the trail whatever came after `id` in `before`, the history as it was before the rollback.
    pub fn walk_back(&mut self, before: &Self, id: &GenerationId) {
        if let Some(at) = before.trail.iter().position(|other| other == id) {
            self.trail = before.trail[..=at].to_vec();
        }
    }

    pub fn previous(&self, current: &GenerationId) -> Option<&GenerationId> {
        self.trail.iter().take_while(|id| *id != current).last()
    }

    /// Holds every part in which `rejected` differs from `restored`.
    pub fn hold(&mut self, rejected: &Generation, restored: &Generation, reason: &str) {
        let (bad, good) = (rejected.origin.wanted.parts(), restored.origin.wanted.parts());
        for part in bad.keys().chain(good.keys()) {
            let [bad_plugin, good_plugin] =
                [rejected, restored].map(|it| it.content.plugins.get(part.strip_prefix("plugins.")?));
            if bad.get(part) != good.get(part) || bad_plugin != good_plugin {
                let (fingerprint, version) = (bad.get(part).copied(), bad_plugin.map(|plugin| plugin.version.clone()));
                self.holds.retain(|hold| (&hold.part, hold.fingerprint) != (part, fingerprint));
                self.holds.push(Hold { part: part.clone(), fingerprint, version, reason: reason.to_owned() });
            }
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn rollback_never_returns_to_what_it_left() {
        let [a, b, c, d] = ["a", "b", "c", "d"].map(|name| GenerationId::of(&name));
        let mut history = History::default();
        [&a, &b, &c].into_iter().for_each(|id| history.mark_proven(id));
        assert_eq!(history.previous(&c), Some(&b));
        let before = history.clone();
        history.mark_proven(&b);
        history.walk_back(&before, &b);
        assert_eq!(history.previous(&b), Some(&a));
        history.mark_proven(&d);
        assert_eq!(history.previous(&d), Some(&b));
        assert!(history.proven.contains(&c), "it can still be named");
        assert_eq!(history.previous(&a), None);
    }
}
