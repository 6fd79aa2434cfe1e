//! What happened, which generations were proven, and what must not be tried again by itself.

use std::collections::{BTreeMap, BTreeSet};

use anyhow::Result;
use jiff::{SignedDuration, Timestamp};
use serde::{Deserialize, Serialize};

use super::feedback::ReleaseResult;
use super::generation::Generation;
use super::hold::{Hold, HoldTerms};
use super::layout::State;
use super::wanted::Wanted;
use crate::edit::versioned;
use crate::model::{Backoff, GenerationId, Label, PartKey, Sha256};
use crate::package::Pin;

const KEPT_GENERATIONS: usize = 5;
/// How long a hold lasts whose cause may pass.
const RETRIES: Backoff = Backoff::seconds(5 * 60, 320 * 60);
const KEPT_EVENTS: usize = 200;
const KEPT_RESULTS: usize = 20;
/// How long `doctor` shows a loss.
const LOSS_SHOWN_FOR: SignedDuration = SignedDuration::from_hours(30 * 24);

/// The events, the proven generations and the holds of one home.
#[derive(Clone, Default, PartialEq, Serialize, Deserialize)]
#[serde(default)]
pub struct History {
    /// The latest last.
    pub proven: Vec<GenerationId>,
    /// The way that `rollback` walks back: `proven`, less what was rolled back from.
    trail: Vec<GenerationId>,
    pub holds: Vec<Hold>,
    /// The hash of `hermesctl.toml` when the holds were placed.
    pub file_when_held: Option<Sha256>,
    pub events: Vec<HistoryEvent>,
    /// How the last releases went, for the plugins that report to their publishers. The latest last.
    #[serde(skip_serializing_if = "Vec::is_empty")]
    pub results: Vec<ReleaseResult>,
    #[serde(skip_serializing_if = "Vec::is_empty")]
    losses: Vec<Loss>,
}

/// One thing that damage has cost for good, and what the user can do about it.
#[derive(Clone, PartialEq, Serialize, Deserialize)]
pub struct Loss {
    pub at: Timestamp,
    pub what: String,
    pub fix: String,
}

/// One line of `hermesctl history`.
#[derive(Clone, PartialEq, Serialize, Deserialize)]
pub struct HistoryEvent {
    pub at: Timestamp,
    pub command: String,
    /// Who ran it: a user, `agent` or `supervisor`.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub by: Option<String>,
    /// One phrase for each part that it changed, such as `notes 1.0 → 1.1`.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub changes: Vec<String>,
    pub outcome: Outcome,
    /// The generation that was tried.
    pub generation: GenerationId,
    pub plugins: BTreeMap<Label, String>,
    /// The plugins that it added or changed.
    #[serde(default)]
    pub changed: BTreeSet<Label>,
    pub error: Option<String>,
    /// The version of Hermes, if it was noted.
    pub hermes: Option<String>,
    /// Set if it switched Hermes: the version that it switched from, which is empty if there was none.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub hermes_before: Option<String>,
    /// What had stopped working when this was the first proof on a changed Hermes.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub lost: Vec<String>,
}

/// How an apply ended.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "kebab-case")]
pub enum Outcome {
    Unchanged,
    Proven,
    /// Written, for whoever next starts the gateway to prove.
    Staged,
    Unverified,
    /// Staged from inside the gateway, for the supervisor to prove.
    HandedOver,
    /// It failed, and the previous generation is back and proven.
    RolledBack,
    /// It failed, and there was nothing better to return to.
    LeftInPlace,
    /// It failed, and so did the way back.
    RollbackFailed,
}

impl Outcome {
    /// Whether the change was taken back, however that went.
    pub fn went_back(self) -> bool {
        matches!(self, Self::RolledBack | Self::RollbackFailed)
    }
}

impl History {
    pub fn load(state: &State) -> Result<Self> {
        Ok(state.read_essential(&state.history())?.unwrap_or_default())
    }

    /// Loads, changes and, only if that made a difference, saves.
    pub fn update(state: &State, change: impl FnOnce(&mut Self)) -> Result<()> {
        let before = Self::load(state)?;
        let mut after = before.clone();
        change(&mut after);
        after
            .events
            .drain(..after.events.len().saturating_sub(KEPT_EVENTS));
        if after == before {
            Ok(())
        } else {
            versioned::write(&state.history(), &after)
        }
    }

    pub fn recent_losses(&self, now: Timestamp) -> Vec<Loss> {
        let recent = self
            .losses
            .iter()
            .filter(|loss| now.duration_since(loss.at) < LOSS_SHOWN_FOR);
        recent.cloned().collect()
    }

    pub fn add_loss(&mut self, loss: Loss) {
        self.losses = self.recent_losses(loss.at);
        self.losses.retain(|earlier| earlier.what != loss.what);
        self.losses.push(loss);
    }

    /// It takes the place of an earlier result of the same release.
    pub fn add_result(&mut self, result: ReleaseResult) {
        if self.results.contains(&result) {
            return;
        }
        self.results.retain(|other| !other.is_same_release(&result));
        self.results.push(result);
        self.results
            .drain(..self.results.len().saturating_sub(KEPT_RESULTS));
    }

    pub fn mark_proven(&mut self, id: &GenerationId) {
        for list in [&mut self.proven, &mut self.trail] {
            list.retain(|other| other != id);
            list.push(id.clone());
        }
        self.proven
            .drain(..self.proven.len().saturating_sub(KEPT_GENERATIONS));
        self.trail.retain(|id| self.proven.contains(id));
    }

    /// Drops from the trail whatever came after `id` in `before`, the history as it was before the
    /// rollback.
    pub fn walk_back(&mut self, before: &Self, id: &GenerationId) {
        if let Some(at) = before.trail.iter().position(|other| other == id) {
            self.trail = before.trail[..=at].to_vec();
        }
    }

    /// A generation that has failed its probation is nothing to return to.
    pub fn mark_disproven(&mut self, id: &GenerationId) {
        self.proven.retain(|other| other != id);
        self.trail.retain(|other| other != id);
    }

    /// The generations that `rollback` can walk back through, the nearest first.
    pub fn earlier(&self, current: &GenerationId) -> Vec<&GenerationId> {
        let mut earlier: Vec<_> = self.trail.iter().take_while(|id| *id != current).collect();
        earlier.reverse();
        earlier
    }

    /// The labels of the plugins in `current`, the one that changed last first.
    pub fn by_last_change(&self, current: &Generation) -> Vec<Label> {
        let served = |event: &&HistoryEvent| !event.outcome.went_back();
        let events: Vec<&HistoryEvent> = self.events.iter().filter(served).collect();
        let mut labels: Vec<Label> = current.content.plugins.keys().cloned().collect();
        labels.sort_by_cached_key(|label| {
            let version = Some(&current.content.plugins[label].version);
            let changed_at = |event: &&HistoryEvent| {
                event.changed.contains(label) || event.plugins.get(label) != version
            };
            let last = events.iter().rposition(changed_at);
            // An event with another version is the one before the change.
            std::cmp::Reverse(
                last.map(|at| at + usize::from(events[at].plugins.get(label) != version)),
            )
        });
        labels
    }

    /// Once the file has been edited, a hold on something that it no longer asks for has done its
    /// work. What a channel offers is not in the file, so a hold on that is answered only by
    /// `drop_passed_holds`.
    pub fn drop_answered_holds(&mut self, file: &str, asked: &Wanted) {
        let parts = asked.fingerprints();
        let pins = asked.pins();
        let is_pinned = |hold: &Hold| {
            hold.part
                .label()
                .is_some_and(|label| matches!(pins.get(label), Some(Pin::Release(_))))
        };
        if self.file_when_held != Some(Sha256::of(file)) {
            self.holds
                .retain(|hold| hold.covers(&parts) || is_pinned(hold));
        }
    }

    /// A hold on a release is over once its channel has moved on.
    pub fn drop_passed_holds(&mut self, offered: &Wanted) {
        let parts = offered.fingerprints();
        let is_followed = |hold: &Hold| {
            hold.part
                .label()
                .and_then(|label| offered.plugins.get(label))
                .is_some_and(|plugin| plugin.follows)
        };
        self.holds
            .retain(|hold| !is_followed(hold) || hold.covers(&parts));
    }

    /// Whether a part of `tried` is held, or was until its hold lapsed.
    pub fn has_rejected(&self, tried: &Wanted) -> bool {
        let parts = tried.fingerprints();
        self.holds.iter().any(|hold| hold.covers(&parts))
    }

    /// Holds the parts in which `rejected` differs from `restored`.
    pub fn hold(&mut self, rejected: &Generation, restored: &Generation, terms: &HoldTerms) {
        let bad = rejected.origin.wanted.fingerprints();
        let good = restored.origin.wanted.fingerprints();
        // A hold must match what an automatic apply will read, or the part would come straight back.
        let asked = rejected
            .origin
            .wanted
            .as_read_after_return_to(&restored.origin.wanted)
            .fingerprints();
        for part in bad.keys().chain(good.keys()) {
            if terms.only.is_some() && part.label() != terms.only.as_ref() {
                continue;
            }
            let [bad_plugin, good_plugin] = [rejected, restored]
                .map(|generation| generation.content.plugins.get(part.label()?));
            let is_hermes = *part == PartKey::hermes();
            // A plugin's wheels follow Hermes, so they say nothing where that differs.
            let has_other_code = match rejected.has_same_hermes(restored) {
                true => bad_plugin != good_plugin,
                false => is_hermes,
            };
            if bad.get(part) != good.get(part) || has_other_code {
                let fingerprint = asked.get(part).copied();
                let is_running =
                    |version: &String| good_plugin.is_some_and(|good| good.version == *version);
                let version = bad_plugin
                    .map(|plugin| plugin.version.clone())
                    .filter(|version| !is_running(version));
                let pin = rejected.content.hermes.as_ref().filter(|_| is_hermes);
                let version = version.or(pin.map(|it| it.version.clone()));
                let earlier = self.holds.extract_if(.., |hold| {
                    (&hold.part, hold.fingerprint) == (part, fingerprint)
                });
                let attempts = earlier.last().map_or(0, |hold| hold.attempts + 1);
                let retry_at = terms.retry_from.map(|now| now + RETRIES.nth(attempts));
                self.holds.push(Hold {
                    part: part.clone(),
                    fingerprint,
                    version,
                    reason: terms.reason.clone(),
                    retry_at,
                    attempts,
                    probation: terms.probation,
                    generation: Some(rejected.id.clone()),
                    raised: terms.raised.clone(),
                });
            }
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::model::PartKey;
    use crate::state::Part;

    #[test]
    fn a_hold_that_a_passing_fault_caused_lapses_later_each_time() {
        let mut rejected = Generation::empty();
        let mut history = History::default();
        let now = Timestamp::default();
        rejected
            .origin
            .wanted
            .parts
            .insert(PartKey::new("config", "a"), Part::of(&1).unwrap());
        let mut minutes = |retry_from| {
            let terms = HoldTerms {
                retry_from,
                ..HoldTerms::default()
            };
            history.hold(&rejected, &Generation::empty(), &terms);
            assert!(history.holds.len() == 1 && history.holds[0].is_in_force(now));
            history.holds[0].retry_at.map(|at| at.as_second() / 60)
        };
        assert_eq!(
            [(); 8].map(|()| minutes(Some(now)).unwrap()),
            [5, 10, 20, 40, 80, 160, 320, 320]
        );
        assert_eq!(minutes(None), None);
    }

    #[test]
    fn holds_with_the_same_words_keep_their_own_probations() {
        let mut history = History::default();
        for (key, probation) in [("a", 1), ("b", 2)] {
            let mut rejected = Generation::empty();
            rejected
                .origin
                .wanted
                .parts
                .insert(PartKey::new("config", key), Part::of(&1).unwrap());
            let terms = HoldTerms {
                reason: "it crashed".into(),
                probation: Some(probation),
                ..HoldTerms::default()
            };
            history.hold(&rejected, &Generation::empty(), &terms);
        }
        let probations: Vec<_> = history.holds.iter().map(|it| it.probation).collect();
        assert_eq!(probations, [Some(1), Some(2)]);
    }

    #[test]
    fn rollback_never_returns_to_what_it_left() {
        let [a, b, c, d] = ["a", "b", "c", "d"].map(|name| GenerationId::of(&name));
        let mut history = History::default();
        for id in [&a, &b, &c] {
            history.mark_proven(id);
        }
        assert_eq!(history.earlier(&c).first().copied(), Some(&b));
        let before = history.clone();
        history.mark_proven(&b);
        history.walk_back(&before, &b);
        assert_eq!(history.earlier(&b).first().copied(), Some(&a));
        history.mark_proven(&d);
        assert_eq!(history.earlier(&d).first().copied(), Some(&b));
        assert!(history.proven.contains(&c), "it can still be named");
        assert_eq!(history.earlier(&a).first().copied(), None);
    }
}
