//! Keeps secrets, and hands out tokens that stand for them. A token is a salted fingerprint, so
//! generations, plans and hashes can hold tokens freely; the secret comes back only when a file is
//! written.

use std::collections::{BTreeMap, BTreeSet};

use anyhow::{Result, anyhow};
use serde::{Deserialize, Serialize};
use serde_json::Value;

use super::layout::State;
use crate::edit::{Claim, Format, dotenv, versioned};
use crate::model::{Secret, Sha256, problem};

/// Stands at both ends of a token. Text from users is refused if it has one.
const MARK: char = '\0';

/// The secrets of one home, by their tokens.
#[derive(Clone, Default, Serialize, Deserialize)]
pub struct Vault {
    salt: String,
    secrets: BTreeMap<String, String>,
    #[serde(skip)]
    has_changed: bool,
    /// The fingerprints that it did not have when it was loaded.
    #[serde(skip)]
    new: BTreeSet<String>,
}

impl Vault {
    pub fn load(state: &State) -> Result<Self> {
        Ok(state.read_essential(&state.secrets())?.unwrap_or_default())
    }

    pub fn save(&self, state: &State) -> Result<()> {
        if self.has_changed {
            versioned::write(&state.secrets(), self)
        } else {
            Ok(())
        }
    }

    /// Adds to the stored secrets only those whose tokens are in `users`.
    pub fn save_for(&self, state: &State, users: &impl Serialize) -> Result<()> {
        if !self.has_changed {
            return Ok(());
        }
        let mut vault = self.clone();
        vault.keep_only(users)?;
        vault.secrets.extend(Self::load(state)?.secrets);
        vault.save(state)
    }

    pub fn seal(&mut self, secret: &Secret) -> Result<String> {
        if self.salt.is_empty() {
            let mut salt = [0; 16];
            getrandom::fill(&mut salt)
                .map_err(|error| anyhow!("the system gives no random numbers: {error}"))?;
            self.salt = const_hex::encode(salt);
        }
        let fingerprint = Sha256::of_json(&(&self.salt, secret.expose())).name();
        if self
            .secrets
            .insert(fingerprint.clone(), secret.expose().to_owned())
            .is_none()
        {
            self.has_changed = true;
            self.new.insert(fingerprint.clone());
        }
        Ok(format!("{MARK}{fingerprint}{MARK}"))
    }

    /// The text with each token replaced by its secret.
    pub fn open(&self, text: &str) -> Result<Secret> {
        let lost = || {
            problem(
                "a stored secret is missing",
                "give it again, as you did when you first installed",
            )
        };
        let piece = |(index, piece)| {
            if index % 2 == 0 {
                Ok(piece)
            } else {
                self.secrets.get(piece).map(String::as_str).ok_or_else(lost)
            }
        };
        Ok(Secret::new(
            text.split(MARK)
                .enumerate()
                .map(piece)
                .collect::<Result<String>>()?,
        ))
    }

    /// Opens every string in `value`, and passes each through `escape`.
    pub fn open_in(&self, value: &mut Value, escape: fn(&str) -> String) -> Result<()> {
        match value {
            Value::String(text) => *text = escape(self.open(text)?.expose()),
            Value::Array(items) => items
                .iter_mut()
                .try_for_each(|item| self.open_in(item, escape))?,
            Value::Object(map) => map
                .values_mut()
                .try_for_each(|item| self.open_in(item, escape))?,
            _ => {}
        }
        Ok(())
    }

    /// The claims as they are to be enforced in a file of this format.
    pub fn open_claims(&self, claims: &[Claim], format: Format) -> Result<Vec<Claim>> {
        let escape = if format == Format::Env {
            dotenv::literal
        } else {
            str::to_owned
        };
        let mut claims = claims.to_vec();
        for value in claims.iter_mut().flat_map(|claim| claim.rule.values_mut()) {
            self.open_in(value, escape)?;
        }
        Ok(claims)
    }

    /// Whether every token in the text can be opened.
    pub fn can_open(&self, text: &str) -> bool {
        self.open(text).is_ok()
    }

    /// Takes `secret` as the meaning of `text`, if that is a single token.
    pub fn relearn(&mut self, text: &str, secret: &Secret) {
        if let ["", fingerprint, ""] = text.split(MARK).collect::<Vec<_>>()[..] {
            self.secrets
                .entry(fingerprint.to_owned())
                .or_insert_with(|| secret.expose().to_owned());
        }
    }

    pub fn has_token(value: &impl Serialize) -> bool {
        serde_json::to_string(value).is_ok_and(|json| Self::is_token_in(&json))
    }

    pub fn is_token_in(json: &str) -> bool {
        json.contains("\\u0000")
    }

    /// Whether `text` is a token, and stands somewhere in `value`.
    pub fn mentions(value: &impl Serialize, text: &str) -> bool {
        text.starts_with(MARK)
            && serde_json::to_string(value).is_ok_and(|json| json.contains(text.trim_matches(MARK)))
    }

    pub fn secrets(&self) -> Vec<Secret> {
        self.secrets.values().map(Secret::new).collect()
    }

    /// Those that have been sealed for the first time since it was loaded.
    pub fn new_secrets(&self) -> Vec<Secret> {
        self.new
            .iter()
            .filter_map(|it| self.secrets.get(it))
            .map(Secret::new)
            .collect()
    }

    pub fn is_new(&self, token: &str) -> bool {
        self.new.contains(token.trim_matches(MARK))
    }

    /// Forgets each secret whose token is nowhere in `users`.
    pub fn keep_only(&mut self, users: &impl Serialize) -> Result<()> {
        let json = serde_json::to_string(users)?;
        let before = self.secrets.len();
        self.secrets
            .retain(|fingerprint, _| json.contains(fingerprint));
        self.has_changed |= self.secrets.len() != before;
        Ok(())
    }
}
