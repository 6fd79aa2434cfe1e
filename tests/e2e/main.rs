//! The real binary against real Hermes and real wheels. `support::fixtures` fetches them on the
//! first run.
#![cfg(unix)]

#[macro_use]
mod support;

mod agent;
mod auto_apply;
mod built_in;
mod bundles;
mod catalog;
mod channels;
mod commands;
mod config_edits;
mod copies;
mod crashes;
mod damage;
mod dependencies;
mod discovery;
mod env_edits;
mod folder_contents;
mod folders;
mod hermes_changes;
mod hermes_cli;
mod hermes_update;
mod install;
mod installers;
mod interrupts;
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
mod parity;
mod probation;
mod provides;
mod release_build;
mod release_store;
mod released;
mod reload;
mod rollback;
mod safeguards;
mod schemas;
mod secret_sources;
mod secrets;
mod served_profiles;
mod service_managers;
mod shared_gateway;
mod soak;
mod supervision;
mod supervisor_kills;
mod systemd;
mod trial;
mod turns;
mod unknown;
mod upkeep;
mod wheels;
mod worse;
mod wrong_user;
mod yoooclaw;
mod yoooclaw_setup;
