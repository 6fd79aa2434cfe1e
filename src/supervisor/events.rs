//! What the driver is told by the monitor, by jobs and by signals.

use std::process::ExitStatus;

use super::jobs::{Job, JobResult};
use super::world::Event;
use crate::os::Stamp;

/// One message to the main loop.
pub enum DriverInput {
    Wake,
    Quit,
    Exited(Option<ExitStatus>),
    /// With the name of the profile that it is about.
    Called(String, MonitorEvent),
    JobEnded(JobResult),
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
