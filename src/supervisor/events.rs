//! What the driver is told by the monitor, by jobs and by signals.

use std::process::ExitStatus;

use super::world::Event;
use crate::os::Stamp;

/// One message to the main loop.
pub enum DriverInput {
    Wake,
    Quit,
    Exited(Option<ExitStatus>),
    /// With the name of the profile that it is about.
    Called(String, MonitorEvent),
    /// With the error that it printed.
    JobDone(Option<ExitStatus>, String),
}

/// What the monitor wants of the driver.
pub enum MonitorEvent {
    Log(String),
    Restart,
    Job(Job),
    /// For the state machine.
    Event(Event),
    /// A part of the work, such as the checks, and why it cannot be done. `None` once it can again.
    Trouble(String, Option<String>),
    /// The stamp of `hermesctl.toml`, now that it stands still.
    FileStill(Option<Stamp>),
}

/// Work that the supervisor hands to a child `hermesctl`. `ops::jobs` does it.
#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
pub enum Job {
    /// Undo an apply that died, and get the current generation running and proven.
    Settle {
        takeover: bool,
    },
    /// Do as `hermesctl.toml` says.
    Apply,
    /// Ask the channels that are followed.
    Follow,
    /// Fit the plugins to a Hermes that has just been updated, before its gateway starts.
    Refit,
    /// Prove everything on a Hermes that has changed.
    Review,
    /// Leave this profile to the supervisor of the gateway that now serves it.
    JoinServer,
    /// Go back from the generation that has failed this probation.
    GoBack(u64),
    ReleaseHolds(u64),
}
