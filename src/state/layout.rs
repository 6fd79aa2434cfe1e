//! Where each piece of state lies.

use std::collections::BTreeMap;
use std::path::PathBuf;

use anyhow::Result;
use serde::{Deserialize, Serialize};

use crate::edit::versioned;
use crate::hermes::Home;
use crate::logs::LogPolicy;
use crate::model::{GenerationId, Service};
use crate::os::Environment;
use crate::spec::Settings;

#[derive(Clone)]
pub struct State {
    pub dir: PathBuf,
}

/// Choices that need to be made only once.
#[derive(Clone, Default, PartialEq, Serialize, Deserialize)]
#[serde(default)]
pub struct Remembered {
    /// Relative to the home, if it is inside it.
    pub file: Option<PathBuf>,
    pub launcher: Option<PathBuf>,
    /// The `PATH`, proxies and indexes that the gateway and automatic applies get, whoever started the supervisor.
    pub variables: BTreeMap<String, String>,
    /// As of the last apply, so that a half-typed file cannot disturb the supervisor.
    pub settings: Settings,
    /// The heartbeat interval again, in a form that the hook can read.
    pub heartbeat_seconds: f64,
    /// The services that were disabled for us to take the gateway over.
    pub taken: Vec<Service>,
}

impl State {
    pub fn of(home: &Home) -> Self {
        Self { dir: home.dir.join("hermesctl") }
    }

    /// Names the generation that a starting process loads.
    pub fn pointer(&self) -> PathBuf {
        self.dir.join("current.json")
    }

    pub fn generations(&self) -> PathBuf {
        self.dir.join("generations")
    }

    pub fn generation(&self, id: &GenerationId) -> PathBuf {
        self.generations().join(id.as_str())
    }

    pub fn sites(&self) -> PathBuf {
        self.dir.join("sites")
    }

    pub fn history(&self) -> PathBuf {
        self.dir.join("history.json")
    }

    pub fn sightings(&self) -> PathBuf {
        self.dir.join("channels.json")
    }

    pub fn autostart(&self) -> PathBuf {
        self.dir.join("autostart.json")
    }

    pub fn remembered_path(&self) -> PathBuf {
        self.dir.join("remembered.json")
    }

    pub fn settings(&self) -> Settings {
        self.remembered().unwrap_or_default().settings
    }

    pub fn log_policy(&self) -> LogPolicy {
        let Settings { log_dir, log_days, log_max_mb, redact_logs, .. } = self.settings();
        let folder = log_dir.unwrap_or_else(|| self.dir.join("logs"));
        LogPolicy { folder, days: log_days, max_bytes: log_max_mb.saturating_mul(1_000_000), redacts: redact_logs }
    }

    pub fn apply_lock(&self) -> PathBuf {
        self.dir.join("apply.lock")
    }

    /// For what is true only while processes live.
    pub fn run(&self, name: &str) -> PathBuf {
        self.dir.join("run").join(name)
    }

    pub fn remembered(&self) -> Result<Remembered> {
        let mut remembered: Remembered = versioned::read(&self.remembered_path())?.unwrap_or_default();
        if let Some(variables) = self.private_variables()? {
            remembered.variables = variables;
        }
        Ok(remembered)
    }

    /// The variables that the gateway starts with, before it reads `.env`.
    pub fn launch_env(&self, env: &Environment) -> Environment {
        let mut env = env.clone();
        self.remembered().unwrap_or_default().variables.iter().for_each(|(name, value)| env.set(name, value));
        env
    }

    /// Loads, changes and, only if that made a difference, saves.
    pub fn remember(&self, change: impl FnOnce(&mut Remembered)) -> Result<()> {
        let before = self.remembered()?;
        let mut after = before.clone();
        change(&mut after);
        if after == before { Ok(()) } else { self.write_remembered(&after) }
    }
}
