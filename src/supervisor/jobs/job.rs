//! A job and its result. The child reads the one on its input, and writes the other to its output.

use std::time::Duration;

use serde::{Deserialize, Serialize};

use crate::logs::is_gateway_output;
use crate::os::Stamp;
use crate::supervisor::parcel::Parcel;

/// In characters.
const LONGEST_ERROR: usize = 2000;

/// One piece of work in one profile.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "kebab-case")]
pub enum Job {
    /// Apply `hermesctl.toml`. A watched file or Hermes has changed, our files are damaged, or a
    /// hold has lapsed.
    Apply,
    /// Ask the followed channels, and fetch the recall list if that is due.
    Follow,
    /// Fit the plugins to a Hermes that has just been updated, before its gateway starts.
    Refit,
    /// Prove everything on a Hermes that has changed, and record what the change has cost.
    Review,
    /// Undo an apply that died, then prove the staged generation or go back.
    Settle {
        takeover: bool,
    },
    /// Leave this profile to the supervisor of the gateway that now serves it.
    JoinServer,
    /// Revert what the probation with this id has blamed.
    GoBack(u64),
    /// End the holds that the probation with this id has placed.
    ReleaseHolds(u64),
    Send(Box<Parcel>),
    /// Replace the supervisor if it runs another program. Each job but `Send` ends with that too.
    ReplaceSupervisor,
}

/// All that the child is told.
#[derive(Serialize, Deserialize)]
pub struct JobOrder {
    pub job: Job,
    /// The stamp of `hermesctl.toml` when it last stood still. A file that has changed since may be
    /// half saved.
    pub file_stamp: Option<Stamp>,
}

/// How a job has ended. The errors are redacted, and are one line each.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "kebab-case")]
pub enum JobResult {
    /// An apply that went back, or that left its change in place, is done too.
    Done,
    /// A server or Hermes was not available. The same job may succeed later.
    Unavailable(String),
    /// The recipient will never take this parcel.
    Rejected(String),
    /// The recipient wants no other try for this long.
    Deferred(String, Duration),
    Failed(String),
    /// The process ended without a result.
    Killed,
}

impl JobResult {
    pub fn error(&self) -> Option<&str> {
        match self {
            Self::Done => None,
            Self::Unavailable(error)
            | Self::Rejected(error)
            | Self::Deferred(error, _)
            | Self::Failed(error) => Some(error),
            Self::Killed => Some("its process was ended"),
        }
    }

    /// Puts an error on one line. The gateway's output is left out, since the line may be sent.
    pub fn summarise(error: &str) -> String {
        let own_lines = error.lines().filter(|line| !is_gateway_output(line));
        let line = Vec::from_iter(own_lines.map(str::trim)).join(": ");
        line.chars().take(LONGEST_ERROR).collect()
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_jobs_error_has_its_causes_and_none_of_the_gateways_output() {
        let error = "it ended\n  | a chat\n    | more of it\n  no room";
        assert_eq!(JobResult::summarise(error), "it ended: no room");
    }
}
