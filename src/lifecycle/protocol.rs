//! What commands can ask of the supervisor.

use std::path::PathBuf;
use std::time::Duration;

use serde::{Deserialize, Serialize};

use crate::edit::versioned;
use crate::os::files;
use crate::state::State;

/// One file in the supervisor's mailbox.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(tag = "request", rename_all = "lowercase")]
pub enum SupervisorRequest {
    /// With `takeover`, a gateway that is not ours is replaced by one that is.
    Restart {
        takeover: bool,
        /// How long running turns may go on first.
        patience: Duration,
    },
    /// Wait no longer for running turns.
    Hurry,
    /// Drop a restart that is still waiting for running turns, where that is possible.
    CancelRestart,
    /// Get the staged generation running, and prove it or go back.
    Settle { takeover: bool },
    /// Forget the crashes so far, and let every plugin back in at the next start.
    Forgive,
    /// Stop our gateway, then end.
    Quit,
    /// End, and leave the gateway for the next supervisor to adopt.
    Leave,
    /// Become the program that is now on disk, as the same process. For a supervisor that nobody
    /// would start again.
    Renew,
    /// For a command in another container.
    Status(StatusQuestion),
}

/// A request for the supervisor to run `hermesctl status` in its own container.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct StatusQuestion {
    /// Names the answer's file.
    pub id: u64,
    pub profile: String,
    pub as_json: bool,
}

pub const MAILBOX: &str = "requests";

/// Oldest first. The supervisor answers a request by deleting its file.
pub fn pending_requests(state: &State) -> Vec<(PathBuf, Option<SupervisorRequest>)> {
    files::json_files(&state.run(MAILBOX))
        .map(|path| (path.clone(), versioned::read_disposable(&path)))
        .collect()
}

/// The hidden command that runs a job. Its name is all that two versions must agree on: whatever a
/// supervisor asks of a newer program on disk, that program replaces it.
pub const JOB_COMMAND: &str = "errand";
