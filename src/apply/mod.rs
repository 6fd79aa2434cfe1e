//! One apply, from what the user wants to a gateway that has proven it.
//!
//! | Stage | Where | What it does |
//! |---|---|---|
//! | Desire | `desired` | Reads the file, resolves and locks, and composes the generation that is wanted |
//! | Observe | `observe` | Reads the home and the gateway as they are |
//! | Plan | `plan` | A pure function from those two to a list of steps |
//! | Guard | `guards` | Asks for consent, and refuses what would only fail halfway |
//! | Execute | `execute` | Runs the steps under the `journal`, restarts, proves, and commits or goes back |
//!
//! `pipeline` calls them, and a [`Transaction`] holds the home's lock around all of it.

mod conflict;
mod describe;
mod desired;
mod execute;
pub mod feedback;
mod found;
mod guards;
mod journal;
mod neighbours;
mod notes;
mod observe;
mod pipeline;
mod plan;
mod proposal;
mod revert;

pub mod restore;
mod transaction;

pub use self::conflict::{Conflict, TAKEOVER_HINT, foreseen_conflicts};
pub use self::describe::{PlannedChange, diffs, planned_changes};
pub use self::desired::{artifacts_of, asked_by_file, lock_only, plugin_sources};
pub use self::execute::{ApplyReport, keep_strays, terms_for, undo_partners};
pub use self::guards::Dangerous;
pub use self::journal::{DataChange, Journal, finish_data_changes, keep_data_in_step};
pub use self::neighbours::{VersionClash, ensure_one_version_each};
pub use self::pipeline::{apply, preview, propose};
pub use self::plan::GatewayAction;
pub use self::revert::{Parts, revert, stage_beside};

pub use self::restore::{
    CloneSource, adopt_clone, forget_outside_paths, orphaned_plugins, run_if_due,
};
pub use self::transaction::Transaction;
