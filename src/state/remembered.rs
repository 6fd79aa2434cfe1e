//! Choices that need to be made only once.

use std::collections::BTreeMap;
use std::path::PathBuf;

use anyhow::{Context as _, Result};
use serde::{Deserialize, Serialize};
use serde_json::{Map, Value, json};

use super::layout::State;
use super::recipient::Recipient;
use crate::model::Service;
use crate::os::{Environment, files};
use crate::spec::{ProofSettings, Settings};

/// The first release refuses a setting that it does not know, and its supervisor may still be
/// running. So those that came later are stored apart, where every release passes over the ones
/// that it does not know.
const LATER_SETTINGS: [&str; 6] = [
    "probation",
    "crash-window",
    "quarantine",
    "turn-timeout",
    "notify-after",
    "listen",
];
const LATER_KEY: &str = "later_settings";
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

    fn from_stored(mut stored: Map<String, Value>) -> serde_json::Result<Self> {
        let later = stored.remove(LATER_KEY).unwrap_or_default();
        if let Some(Value::Object(settings)) = stored.get_mut("settings") {
            settings.extend(
                LATER_SETTINGS
                    .iter()
                    .filter_map(|key| Some((key.to_string(), later.get(key)?.clone()))),
            );
        }
        serde_json::from_value(stored.into())
    }

    pub(super) fn to_stored(&self) -> Value {
        let mut stored = json!(self);
        for key in LATER_SETTINGS {
            let value = stored["settings"]
                .as_object_mut()
                .and_then(|settings| settings.shift_remove(key));
            stored[LATER_KEY][key] = value.unwrap_or_default();
        }
        stored
    }
}

impl State {
    pub fn remembered(&self) -> Result<Remembered> {
        let path = self.remembered_path();
        let stored = self.read_or_spare(&path)?.unwrap_or_default();
        let mut remembered = Remembered::from_stored(stored)
            .with_context(|| format!("{} is damaged", path.display()))?;
        if let Some(private) = self.private_choices()? {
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

    /// Loads, changes and, only if that made a difference, saves.
    pub fn remember(&self, change: impl FnOnce(&mut Remembered)) -> Result<()> {
        let before = self.remembered()?;
        let mut after = before.clone();
        change(&mut after);
        if after == before {
            Ok(())
        } else {
            self.write_remembered(&after)
        }
    }
}
