//! Decides what becomes of a managed value that someone else has changed.

use std::path::Path;

use anyhow::Result;
use serde_json::Value;

use super::planner::Planner;
use crate::apply::desired::Goal;
use crate::edit::{Claim, Document, Rule, lookup};
use crate::hermes::ENV_FILE;
use crate::model::{Secret, Sha256};
use crate::state::{Provided, Vault};

/// The claims to enforce in one file, once its drift has been weighed.
#[derive(Default)]
pub struct Weighed {
    pub claims: Vec<Claim>,
    /// The keys whose values are set back.
    pub set_back: Vec<String>,
    /// Whether a claim has been left out, so that someone else's value stays.
    pub leaves_drift: bool,
    /// The hashes of the earlier claims whose secrets were rotated, and are now replaced.
    pub rotated: Vec<Sha256>,
}

/// What is known of a value that someone else has written.
#[derive(Clone, Copy, Debug, Default)]
struct Drift {
    /// The apply returns to an earlier generation.
    is_return: bool,
    /// The command is `apply`, or names the plugin that the value belongs to.
    is_asked_for: bool,
    /// We are to write another value than we did the last time.
    is_new: bool,
    /// Our value is a seed: it was given by a flag, a prompt or a variable, and is in no file.
    is_seed: bool,
    /// That seed has only just been given.
    is_given: bool,
    is_deleted: bool,
}

impl Drift {
    fn stays(self) -> bool {
        if self.is_return {
            return true;
        }
        if self.is_given {
            return false;
        }
        // Its owner has rotated the seed, so the one that we have kept is older.
        let is_rotated = self.is_seed && !self.is_deleted;
        is_rotated || !(self.is_new || self.is_asked_for)
    }
}

impl Planner<'_> {
    /// `without_us` gives the file's tree as it would be with none of our claims.
    pub fn weigh_drift(
        &self,
        path: &Path,
        document: &Document,
        without_us: impl Fn() -> Result<Value>,
        claims: &[Claim],
    ) -> Result<Weighed> {
        let managed = self.observed.current.content.documents.get(path);
        let earlier = managed.map_or(&[][..], |managed| &managed.claims);
        // A file that is gone holds nobody's writing. With a secret lost, nothing can be compared.
        let opened = self.vault.open_claims(earlier, document.format);
        let (Some(_), Ok(opened)) = (&document.text, opened) else {
            return Ok(Weighed {
                claims: claims.to_vec(),
                ..Weighed::default()
            });
        };
        let tree = &document.tree;
        let mut expected = tree.clone();
        for claim in &opened {
            // A claim that no longer fits is refused later, if it is still to be enforced.
            let _ = claim.enforce(&mut expected);
        }
        let mut weighed = Weighed::default();
        for (claim, opened) in claims
            .iter()
            .zip(self.vault.open_claims(claims, document.format)?)
        {
            let found = lookup(tree, &claim.key);
            let before = peers(claim, earlier);
            let is_deleted = found.is_none_or(|it| it.is_null() || *it == "");
            let seeds = self.seeds_in(path, claim);
            let has_drifted = if is_about_one_item(claim) {
                !before.is_empty() && !opened.holds_in(tree)
            } else {
                !before.is_empty() && lookup(&expected, &claim.key) != found
            };
            let replaces_theirs = !is_deleted
                && self.is_kept_secret(claim, &seeds)
                && !opened.holds_in(tree)
                && lookup(&without_us()?, &claim.key) == found;
            let is_new = before != peers(claim, claims);
            let drift = Drift {
                is_return: self.goal != Goal::FollowFile,
                is_asked_for: self.is_asked_for(claim),
                is_new,
                is_seed: !seeds.is_empty(),
                is_given: seeds
                    .iter()
                    .any(|(name, seed)| self.is_given(name, seed, is_new)),
                is_deleted,
            };
            // Without the claim, the file gets the value that the rotation had left there.
            let returns_to_rotated = self.goal == Goal::Return
                && is_new
                && self
                    .observed
                    .found
                    .ledger
                    .rotated
                    .contains(&Sha256::of_json(claim))
                && lookup(&without_us()?, &claim.key).is_some();
            if (has_drifted || replaces_theirs || returns_to_rotated) && drift.stays() {
                weighed.leaves_drift = true;
                continue;
            }
            if has_drifted && !is_new {
                weighed.set_back.push(claim.key.join("."));
            }
            if has_drifted && is_new && !is_deleted {
                let secret = before.iter().filter(Vault::has_token);
                weighed.rotated.extend(secret.map(Sha256::of_json));
            }
            weighed.claims.push(claim.clone());
        }
        Ok(weighed)
    }

    /// Whether the claim would write a secret from our own store that the file does not have from us
    /// now: in a rollback, or as a plugin that was set aside returns.
    fn is_kept_secret(&self, claim: &Claim, seeds: &[(&String, &Provided)]) -> bool {
        let mut earlier = self.observed.current.origin.wanted.values();
        let was_wanted =
            earlier.any(|(_, it)| seeds.iter().any(|(_, seed)| seed.value == it.value));
        matches!(claim.rule, Rule::Set(_))
            && Vault::has_token(claim)
            && (self.goal == Goal::Return || was_wanted)
    }

    /// The inputs and variables that the claim writes, and that no file gives.
    fn seeds_in(&self, path: &Path, claim: &Claim) -> Vec<(&String, &Provided)> {
        let is_in_claim = |name: &String, seed: &Provided| {
            let is_its_variable = path == Path::new(ENV_FILE) && claim.key == [name.clone()];
            (is_its_variable && claim.rule == Rule::Set(seed.value.as_str().into()))
                || Vault::mentions(claim, &seed.value)
        };
        let is_seed = |it: &Provided| {
            let is_unanswered = it
                .command
                .is_some_and(|hash| self.unanswered.contains(&hash));
            it.is_kept || it.variable.is_some() || is_unanswered
        };
        let values = self.wanted.origin.wanted.values();
        values
            .filter(|(name, it)| is_seed(it) && is_in_claim(name, it))
            .collect()
    }

    /// A variable that lingers in a shell gives a secret that we know already.
    fn is_given(&self, name: &str, seed: &Provided, is_new: bool) -> bool {
        let is_flag_for_it = |(key, given): (&String, &Secret)| {
            let has_its_value = self
                .vault
                .open(&seed.value)
                .is_ok_and(|it| it.expose() == given.expose());
            has_its_value
                && key.rsplit('.').next() == Some(name)
                && !self.request.given_by_variable.contains(key)
        };
        let has_flag = self.request.given.iter().any(is_flag_for_it);
        let is_news = if Vault::has_token(&seed.value) {
            self.vault.is_new(&seed.value)
        } else {
            is_new
        };
        has_flag || is_news
    }

    fn is_asked_for(&self, claim: &Claim) -> bool {
        let is_its = |label| {
            let hashes = self.wanted.origin.claims.get(label);
            let mut entries = self
                .wanted
                .content
                .plugins
                .get(label)
                .into_iter()
                .flat_map(|it| &it.entries);
            hashes.is_some_and(|it| it.contains(&Sha256::of_json(claim)))
                || entries.any(|(name, entry)| entry.switches(name).contains(claim))
        };
        self.request.resets_drift || self.request.named.iter().any(is_its)
    }
}

/// Claims on the items of one list do not concern each other.
fn is_about_one_item(claim: &Claim) -> bool {
    matches!(claim.rule, Rule::Add(_) | Rule::Remove(_))
}

/// The claims that together decide the value which `claim` is about.
fn peers<'a>(claim: &Claim, all: &'a [Claim]) -> Vec<&'a Claim> {
    let is_peer = |other: &&Claim| {
        if is_about_one_item(claim) {
            *other == claim
        } else {
            other.key == claim.key
        }
    };
    all.iter().filter(is_peer).collect()
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn their_value_stays_unless_the_user_asks_for_ours() {
        let setting = Drift::default();
        let seed = Drift {
            is_seed: true,
            ..setting
        };
        let cases = [
            ("a setting, in another plugin's install", setting, true),
            (
                "a setting, in `apply`",
                Drift {
                    is_asked_for: true,
                    ..setting
                },
                false,
            ),
            (
                "a setting that the file has changed",
                Drift {
                    is_new: true,
                    ..setting
                },
                false,
            ),
            (
                "a setting, in a rollback",
                Drift {
                    is_new: true,
                    is_return: true,
                    ..setting
                },
                true,
            ),
            (
                "a seed, in `apply`",
                Drift {
                    is_asked_for: true,
                    ..seed
                },
                true,
            ),
            (
                "a seed, and another that we had kept",
                Drift {
                    is_new: true,
                    ..seed
                },
                true,
            ),
            (
                "a seed that is given again",
                Drift {
                    is_given: true,
                    ..seed
                },
                false,
            ),
            (
                "a deleted seed",
                Drift {
                    is_deleted: true,
                    ..seed
                },
                true,
            ),
            (
                "a deleted seed, in `apply`",
                Drift {
                    is_deleted: true,
                    is_asked_for: true,
                    ..seed
                },
                false,
            ),
        ];
        for (name, drift, stays) in cases {
            assert_eq!(drift.stays(), stays, "{name}");
        }
    }
}
