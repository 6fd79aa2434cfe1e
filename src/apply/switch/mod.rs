//! The outer stage of an apply: which Hermes it is for.
//!
//! Mostly that is the one in use, and the pipeline runs as it is. Otherwise the other Hermes is built
//! beside it, meets a copy of each profile, and is refused unless that went well. Its migrations then
//! become steps of the pipeline, which switches, proves and goes back as for any part.

mod choice;
mod contents;
mod copy;
mod followers;
mod losses;
mod masks;
mod own_install;
mod rehearsal;
mod safeguard;
mod stages;
mod verdict;

pub use self::choice::{Choice, choose_hermes, host_of, installer_for, is_switch_pending};
pub use self::own_install::own_hermes;
pub use self::rehearsal::Rehearsal;
pub use self::stages::{Rehearsed, apply, preview};
