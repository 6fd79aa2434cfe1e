//! One apply, from what the user wants to a gateway that has proven it.
//!
//! `switch` chooses the Hermes, `pipeline` calls the stages in their order, and a [`Transaction`] holds the home's lock around all
//! of it. `docs/contributing.md` follows one apply through the files.

mod conflict;
mod describe;
mod desired;
mod execute;
pub mod feedback;
mod found;
mod found_archives;
mod found_home;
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
mod shared_paths;
mod switch;
mod transaction;
mod unapplied;

pub use self::conflict::{Conflict, TAKEOVER_HINT, foreseen_conflicts};
pub use self::describe::{PlannedChange, diffs, planned_changes, summary_of};
pub use self::desired::{artifacts_of, asked_by_file, lock_only, plugin_sources};
pub use self::execute::{
    ApplyReport, author, collect_pinned, keep_strays, terms_for, undo_partners,
};
pub use self::guards::Dangerous;
pub use self::journal::{DataChange, Edit, Journal, finish_data_changes, keep_data_in_step};
pub use self::neighbours::{VersionClash, ensure_one_version_each};
pub use self::pipeline::propose;
pub use self::plan::GatewayAction;
pub use self::proposal::Proposal;
pub use self::revert::{Parts, revert, stage_beside};
pub use self::switch::{
    Choice, Rehearsal, Rehearsed, apply, choose_hermes, installer_for, is_switch_pending,
    own_hermes, preview,
};

pub use self::transaction::Transaction;
pub use self::unapplied::{remember_who_to_tell, unapplied};
