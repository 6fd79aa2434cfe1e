//! What each upgrade of Hermes has rewritten in the home, so that going back can undo it.

use std::path::PathBuf;

use anyhow::Result;
use pep440_rs::Version;
use serde::{Deserialize, Serialize};
use serde_json::Value;

use super::layout::State;
use crate::edit::{Format, carry, versioned};
use crate::hermes::Host;

const KEPT: usize = 10;

/// The latest last.
#[derive(Clone, Default, PartialEq, Serialize, Deserialize)]
pub struct Upgrades {
    upgrades: Vec<Upgrade>,
}

/// One switch to a later Hermes.
#[derive(Clone, PartialEq, Serialize, Deserialize)]
pub struct Upgrade {
    pub from: HermesId,
    pub to: HermesId,
    pub rewrites: Vec<Rewrite>,
    /// The settings that keep chats. They go in before the switch, and out only after the way back,
    /// since the later Hermes must never run without them.
    pub safeguard: Option<Rewrite>,
}

/// Tells the code of one Hermes from another's.
#[derive(Clone, PartialEq, Serialize, Deserialize)]
pub struct HermesId {
    version: String,
    revision: Option<String>,
}

/// A change to one file. A file with keys has only the top-level ones that differ, and any other has
/// its whole text.
#[derive(Clone, PartialEq, Serialize, Deserialize)]
pub struct Rewrite {
    /// It starts at the home of the profile that pins Hermes.
    pub path: PathBuf,
    pub before: Value,
    pub after: Value,
}

impl Upgrades {
    pub fn load(state: &State) -> Result<Self> {
        Ok(versioned::read_unless_damaged(&state.upgrades())?.unwrap_or_default())
    }

    /// `None` where there is nothing to store.
    pub fn text(&self) -> Result<Option<String>> {
        (!self.upgrades.is_empty())
            .then(|| versioned::render(self))
            .transpose()
    }

    pub fn push(&mut self, upgrade: Upgrade) {
        self.upgrades.push(upgrade);
        self.upgrades
            .drain(..self.upgrades.len().saturating_sub(KEPT));
    }

    /// Takes out the upgrades that lie beyond `target`, the latest first.
    pub fn take_back_to(&mut self, target: &HermesId) -> Vec<Upgrade> {
        let left_it = self.upgrades.iter().rposition(|it| it.from == *target);
        let went_past = || {
            self.upgrades
                .iter()
                .position(|it| target.is_older_than(&it.to))
        };
        let first = left_it.or_else(went_past).unwrap_or(self.upgrades.len());
        self.upgrades.drain(first..).rev().collect()
    }
}

impl HermesId {
    pub fn of(host: &Host) -> Self {
        Self {
            version: host.version().to_owned(),
            revision: host.revision.clone(),
        }
    }

    /// False if either has no version.
    pub fn is_older_than(&self, other: &Self) -> bool {
        match [self, other].map(|it| it.version.parse::<Version>()) {
            [Ok(ours), Ok(theirs)] => ours < theirs,
            _ => false,
        }
    }
}

impl Rewrite {
    /// `None` if the two are the same.
    pub fn between(path: PathBuf, mut before: Value, mut after: Value) -> Option<Self> {
        if before == after {
            return None;
        }
        if let (Some(before), Some(after)) = (before.as_object_mut(), after.as_object_mut()) {
            let same = before
                .iter()
                .filter(|(key, value)| after.get(*key) == Some(value));
            for key in Vec::from_iter(same.map(|(key, _)| key.clone())) {
                before.shift_remove(&key);
                after.shift_remove(&key);
            }
        }
        Some(Self {
            path,
            before,
            after,
        })
    }

    /// `None` for a file with no keys.
    pub fn format(&self) -> Option<Format> {
        Some(Format::of(&self.path)).filter(|it| *it != Format::Text)
    }

    pub fn reversed(&self) -> Self {
        Self {
            path: self.path.clone(),
            before: self.after.clone(),
            after: self.before.clone(),
        }
    }

    /// What the file becomes if it holds `now`. A value that someone has changed since stays, so a
    /// token that was renewed is never put back.
    pub fn onto(&self, now: &Value) -> Value {
        carry(&self.before, now, &self.after)
    }
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::*;

    fn id(version: &str) -> HermesId {
        HermesId {
            version: version.into(),
            revision: None,
        }
    }

    #[test]
    fn going_back_undoes_the_upgrades_beyond_the_target() {
        let cases = [
            ("0.19.0", vec!["0.22.2"]),
            ("0.14.0", vec!["0.22.2", "0.19.0"]),
            ("0.16.0", vec!["0.22.2", "0.19.0"]),
            ("0.21.0", vec!["0.22.2"]),
            ("0.22.2", vec![]),
            ("0.23.0", vec![]),
            ("unknown", vec![]),
        ];
        for (target, expected) in cases {
            let mut upgrades = Upgrades::default();
            for [from, to] in [["0.14.0", "0.19.0"], ["0.19.0", "0.22.2"]] {
                upgrades.push(Upgrade {
                    from: id(from),
                    to: id(to),
                    rewrites: Vec::new(),
                    safeguard: None,
                });
            }
            let undone = upgrades.take_back_to(&id(target));
            assert_eq!(
                Vec::from_iter(undone.iter().map(|it| &it.to.version)),
                expected,
                "{target}"
            );
        }
    }

    #[test]
    fn what_was_changed_since_a_rewrite_outlasts_its_undoing() {
        let before =
            json!({ "version": 33, "limits": { "turns": 50, "depth": 1 }, "token": "old" });
        let after =
            json!({ "version": 50, "limits": { "turns": 250, "depth": 2 }, "token": "old" });
        let rewrite =
            Rewrite::between("config.yaml".into(), before.clone(), after.clone()).unwrap();
        assert_eq!(rewrite.onto(&before), after);
        assert_eq!(rewrite.before["token"], Value::Null);

        let now = json!({ "version": 50, "limits": { "turns": 250, "depth": 3 }, "token": "new" });
        assert_eq!(
            rewrite.reversed().onto(&now),
            json!({ "version": 33, "limits": { "turns": 50, "depth": 3 }, "token": "new" })
        );
    }
}
