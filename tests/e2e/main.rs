//! The real binary against real Hermes and real wheels. `support::fixtures` fetches them on the first run.
#![cfg(unix)]

#[macro_use]
mod support;

mod agent;
mod auto_apply;
mod built_in;
mod bundles;
mod channels;
mod config_edits;
mod crashes;
mod discovery;
mod env_edits;
mod folders;
mod hermes_changes;
mod install;
mod installers;
mod kinds;
mod later_hermes;
mod limits;
mod locking;
mod logs;
mod managed;
mod manifests;
mod newer_hermes;
mod own_release;
mod ownership;
mod probation;
mod provides;
mod release_build;
mod release_store;
mod released;
mod rollback;
mod secrets;
mod service_managers;
mod shared_gateway;
mod soak;
mod supervision;
mod supervisor_kills;
mod systemd;
mod trial;
mod unknown;
mod upkeep;
mod wheels;
mod worse;
mod yoooclaw;
mod yoooclaw_setup;
