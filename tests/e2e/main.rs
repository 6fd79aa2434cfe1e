//! The real binary against real Hermes and real wheels. `support::fixtures` fetches them on the first run.
#![cfg(unix)]

#[macro_use]
mod support;

mod config_edits;
mod discovery;
mod env_edits;
mod install;
mod locking;
mod rollback;
mod supervision;
mod trial;
mod wheels;
