//! The real binary against real Hermes and real wheels. `support::fixtures` fetches them on the first run.
#![cfg(unix)]

#[macro_use]
mod support;

mod built_in;
mod config_edits;
mod discovery;
mod env_edits;
mod install;
mod locking;
mod manifests;
mod rollback;
mod supervision;
mod trial;
mod wheels;
mod yoooclaw;
mod yoooclaw_setup;
