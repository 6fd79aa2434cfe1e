//! Choices that need to be made only once.

use std::collections::BTreeMap;
use std::path::PathBuf;

use anyhow::Result;
use serde::{Deserialize, Serialize};

use super::layout::State;
use super::migrate;
use super::recipient::Recipient;
use crate::edit::versioned;
use crate::model::Service;
use crate::os::{Environment, files};
use crate::spec::{ProofSettings, Settings};

pub const FILE_NAME: &str = "hermesctl.toml";

/// The launcher, the file and the settings of the last apply.
#[derive(Clone, Default, PartialEq, Serialize, Deserialize)]
#[serde(default)]
pub struct Remembered {
    /// Relative to the home, if it is inside it.
    pub file: Option<PathBuf>,
    pub launcher: Option<PathBuf>,
    /// The `PATH`, proxies and indexes that the gateway and automatic applies get, whoever started
    /// the supervisor.
    pub variables: BTreeMap<String, String>,
    /// As of the last apply, so that a half-typed file cannot disturb the supervisor.
    pub settings: Settings,
    pub proof: ProofSettings,
    #[serde(skip_serializing_if = "Vec::is_empty")]
    pub recipients: Vec<Recipient>,
    /// The heartbeat interval again, in a form that the hook can read.
    pub heartbeat_seconds: f64,
    /// The services that were disabled for us to take the gateway over.
    pub taken: Vec<Service>,
    /// The choices are a served profile's, and this one only has their supervisor. A
    /// `hermesctl.toml` that lies here, as after an uninstall, waits for a person to apply it.
    #[serde(skip_serializing_if = "std::ops::Not::not")]
    pub is_borrowed: bool,
}

/// The part of what is remembered that can hold secrets. A proxy's or an index's address may have
/// a password, and a webhook's is one.
#[derive(Serialize, Deserialize)]
struct PrivateChoices {
    variables: BTreeMap<String, String>,
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    recipients: Vec<Recipient>,
}

/// Whether this is one of uv's variables for uploading packages. Neither we nor the agent need
/// those.
pub fn is_for_publishing(name: &str) -> bool {
    name.starts_with("UV_PUBLISH_")
}

impl Remembered {
    /// Drops what a copy of a home must not share with the original.
    pub fn leave_original(&mut self, is_same_user: bool) {
        self.file.take_if(|file| file.is_absolute());
        self.settings.log_dir = None;
        self.taken.clear();
        if !is_same_user {
            self.launcher = None;
            self.variables.clear();
            self.recipients.clear();
        }
    }
}

impl State {
    pub fn remembered(&self) -> Result<Remembered> {
        let mut remembered = self.stored_choices()?;
        if let Some(private) = self.read_or_spare::<PrivateChoices>(&self.variables_path())? {
            remembered.variables = private.variables;
            remembered.recipients = private.recipients;
        }
        remembered
            .variables
            .retain(|name, _| !is_for_publishing(name));
        if let Some(original) = self.original() {
            let is_same_user = self
                .home_dir()
                .canonicalize()
                .is_ok_and(|dir| dir.starts_with(&original.user_home));
            remembered.leave_original(is_same_user);
        }
        Ok(remembered)
    }

    /// Without the private ones, and as they are stored.
    fn stored_choices(&self) -> Result<Remembered> {
        let path = self.remembered_path();
        let stored = self.read_or_spare(&path)?.unwrap_or_default();
        migrate::upgraded(stored, migrate::remembered, &path)
    }

    /// These are asked for often, so no more is read than they need.
    pub fn settings(&self) -> Settings {
        let mut remembered = self.stored_choices().unwrap_or_default();
        if remembered.settings.log_dir.is_some() && self.is_copy() {
            remembered.leave_original(true);
        }
        remembered.settings
    }

    /// The file that the last apply followed.
    pub fn file_path(&self) -> PathBuf {
        self.home_dir().join(
            self.remembered()
                .unwrap_or_default()
                .file
                .unwrap_or(FILE_NAME.into()),
        )
    }

    pub fn forget_remembered(&self) -> Result<()> {
        for path in [self.remembered_path(), self.variables_path()] {
            files::remove(&self.spare_of(&path))?;
            files::remove(&path)?;
        }
        Ok(())
    }

    /// The variables that the gateway starts with, before it reads `.env`.
    pub fn launch_env(&self, env: &Environment) -> Environment {
        let mut env = env.clone();
        env.unset(is_for_publishing);
        for (name, value) in self.remembered().unwrap_or_default().variables.iter() {
            env.set(name, value);
        }
        env
    }

    /// Writes `remembered.json`, with its variables and recipients kept apart.
    pub fn write_remembered(&self, mut remembered: Remembered) -> Result<()> {
        let private = PrivateChoices {
            variables: std::mem::take(&mut remembered.variables),
            recipients: std::mem::take(&mut remembered.recipients),
        };
        versioned::write(&self.variables_path(), &private)?;
        versioned::write(&self.remembered_path(), &remembered)
    }

    /// Loads, changes and, only if that made a difference, saves.
    pub fn remember(&self, change: impl FnOnce(&mut Remembered)) -> Result<()> {
        let before = self.remembered()?;
        let mut after = before.clone();
        change(&mut after);
        if after == before {
            Ok(())
        } else {
            self.write_remembered(after)
        }
    }
}
