//! Observe, resolve, verify, plan, preflight, execute, restart, prove, and then commit or undo.

mod activate;
mod compose;
mod consent;
mod decision;
mod describe;
mod documents;
mod execution;
mod first_baseline;
mod fitting;
mod garbage;
mod inputs;
mod journal;
mod managed;
mod migration;
mod observe;
mod payload;
mod placing;
mod plan;
mod preflight;
pub mod probation;
mod propose;
mod prove;
mod sharing;
mod sourcing;
mod step;
mod transaction;
mod variables;
mod wanted;
mod workspace;

pub use garbage::keep_strays;

pub use compose::GENERATED;
pub use consent::TAKEOVER;
pub use describe::{Change, changes, diffs};
pub use execution::note_file;
pub use inputs::unknown_input;
pub use journal::Journal;
pub use migration::{EXPORT_ADVICE, replace_older_supervisor};
pub use observe::foreseen_conflicts;
pub use plan::{GatewayAction, Plan};
pub use propose::{Proposal, Request};
pub use sharing::ensure_one_version_each;
pub use sourcing::Refresh;
pub use transaction::{Options, Reach, Report, Transaction};
pub use workspace::{Choices, Workspace};
