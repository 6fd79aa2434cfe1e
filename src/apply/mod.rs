//! Observe, resolve, verify, plan, preflight, execute, restart, prove, and then commit or undo.

mod activate;
mod compose;
mod describe;
mod documents;
mod garbage;
mod journal;
mod observe;
mod plan;
mod preflight;
mod propose;
mod prove;
mod step;
mod transaction;
mod wanted;
mod workspace;

pub use describe::{Change, changes, diffs};
pub use journal::Journal;
pub use plan::{GatewayAction, Plan};
pub use propose::{Proposal, Resolving};
pub use prove::Failure;
pub use transaction::{Options, Report, Transaction};
pub use workspace::{Choices, Workspace};
