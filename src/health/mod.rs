//! What "healthy" means: how far each plugin is proven, what it gives the agent, whether the agent
//! works, and whether all that is worse than it was.

mod assessor;
mod baseline;
mod checks;
mod compare;
mod components;
mod finding;
mod harms;
mod heartbeat;
mod hermes_files;
mod invoke;
mod load_hints;
mod observed;
mod on_disk;
mod probation;
mod question;
mod receipt;
mod report;
#[cfg(test)]
pub mod samples;
mod scan;
mod snapshot;
mod stopwatch;
mod timing;
mod turns;
mod usage;
mod vitals;
mod watch;

pub use self::assessor::Assessor;
pub use self::baseline::Baseline;
pub use self::checks::{Checked, Checker};
pub use self::compare::{
    ChangeScope, Difference, differences, losses, lost_item, regressions, unproven,
};
pub use self::components::components;
pub use self::finding::{Finding, FindingKey, Subject, Symptom, Vital};
pub use self::heartbeat::{EndingNote, Heartbeat, frozen_by, stop_signal_was_planned};
pub use self::invoke::{gateway_env, invoke};
pub use self::load_hints::{ImportFailure, Need};
pub use self::observed::{JobRuns, Turns};
pub use self::on_disk::{OnDisk, missing_program, program_hash};
pub use self::probation::Probation;
pub use self::receipt::{Author, EntryState, Receipt};
pub use self::report::{Health, PluginHealth, Survey};
#[cfg(test)]
pub use self::samples::{baseline, called, change, failing, failing_at, live, report};
pub use self::scan::{Scan, ScanVerdict};
pub use self::snapshot::GatewaySnapshot;
pub use self::stopwatch::Stopwatch;
pub use self::turns::running_turns;
pub use self::usage::Pace;
pub use self::watch::{first_change, watched};
