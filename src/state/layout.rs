//! Where each piece of state lies.

use std::collections::BTreeMap;
use std::path::PathBuf;

use anyhow::Result;
use serde::{Deserialize, Serialize};

use crate::edit::versioned;
use crate::hermes::Home;
use crate::model::GenerationId;
use crate::os::Environment;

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
    /// The `PATH` and proxies that the gateway gets, whoever started the supervisor.
    pub variables: BTreeMap<String, String>,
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

    pub fn ledger(&self) -> PathBuf {
        self.dir.join("ledger.json")
    }

    pub fn journal(&self) -> PathBuf {
        self.dir.join("journal.json")
    }

    pub fn history(&self) -> PathBuf {
        self.dir.join("history.json")
    }

    pub fn secrets(&self) -> PathBuf {
        self.dir.join("secrets.json")
    }

    pub fn logs(&self) -> PathBuf {
        self.dir.join("logs")
    }

    pub fn apply_lock(&self) -> PathBuf {
        self.dir.join("apply.lock")
    }

    /// For what is true only while processes live.
    pub fn run(&self, name: &str) -> PathBuf {
        self.dir.join("run").join(name)
    }

    pub fn remembered(&self) -> Result<Remembered> {
        Ok(versioned::read(&self.dir.join("remembered.json"))?.unwrap_or_default())
    }

    /// The variables that the gateway starts with, before it reads `.env`.
    pub fn launch_env(&self, env: &Environment) -> Environment {
        let mut env = env.clone();
        self.remembered().unwrap_or_default().variables.iter().for_each(|(name, value)| env.set(name, value));
        env
    }

    pub fn remember(&self, remembered: &Remembered) -> Result<()> {
        if self.remembered()? == *remembered {
            return Ok(());
        }
        versioned::write(&self.dir.join("remembered.json"), remembered)
    }
}
