//! What commands ask of the supervisor, and what it publishes about itself.

use std::collections::BTreeMap;
use std::path::PathBuf;

use anyhow::Result;
use serde::{Deserialize, Serialize};

use crate::edit::versioned;
use crate::model::Sha256;
use crate::os::{ProcessId, files};
use crate::state::State;

const RECORD_FILE: &str = "supervisor.json";
pub(super) const MAILBOX: &str = "requests";

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(tag = "request", rename_all = "lowercase")]
pub enum Request {
    /// Start the gateway now, unless one is running.
    Start,
    Restart,
    /// Stop the gateway, then end.
    Quit,
}

#[derive(Clone, PartialEq, Serialize, Deserialize)]
pub struct SupervisorRecord {
    pub process: ProcessId,
    /// The process that it started for the gateway. With a wrapper script, the gateway descends from it.
    pub child: Option<ProcessId>,
    /// How many times it has tried to start a gateway.
    pub launches: u64,
    pub last_ending: Option<Ending>,
    /// Why there is no gateway of ours, if there is none.
    pub note: Option<String>,
    /// The watched run-time inputs as they were when this process, the gateway or its wrapper, started.
    #[serde(default)]
    pub watched: Option<(ProcessId, BTreeMap<String, Sha256>)>,
}

#[derive(Clone, PartialEq, Serialize, Deserialize)]
pub struct Ending {
    /// Which of the launches it was.
    pub launch: u64,
    pub how: String,
}

impl SupervisorRecord {
    /// The last one published, even by a supervisor that has since died.
    pub fn last(state: &State) -> Option<Self> {
        versioned::read_disposable(&state.run(RECORD_FILE))
    }

    pub fn live(state: &State) -> Option<Self> {
        Self::last(state).filter(|record| record.process.is_alive())
    }

    pub fn publish(&self, state: &State) -> Result<()> {
        versioned::write_unsynced(&state.run(RECORD_FILE), self)
    }

    pub fn started(&self, gateway: ProcessId) -> bool {
        self.child.is_some_and(|child| gateway.descends_from(child))
    }
}

/// Oldest first. The supervisor answers a request by deleting its file.
pub fn pending_requests(state: &State) -> Vec<(PathBuf, Option<Request>)> {
    let paths =
        files::children(&state.run(MAILBOX)).into_iter().filter(|path| path.extension().is_some_and(|it| it == "json"));
    paths.map(|path| (path.clone(), versioned::read_disposable(&path))).collect()
}
