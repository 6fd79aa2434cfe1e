//! The real binary against real Hermes and real wheels. `support::fixtures` fetches them on the first run.
#![cfg(unix)]

#[macro_use]
mod support;

mod auto_apply;
mod built_in;
mod channels;
mod config_edits;
mod discovery;
mod env_edits;
mod install;
mod installers;
mod locking;
mod logs;
mod manifests;
mod own_release;
mod ownership;
mod release_build;
mod release_store;
mod rollback;
mod service_managers;
mod supervision;
mod systemd;
mod trial;
mod wheels;
mod yoooclaw;
mod yoooclaw_setup;
