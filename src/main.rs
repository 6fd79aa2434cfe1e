//! hermesctl installs plugins into Hermes Agent and keeps them working.
//!
//! Each folder is a layer, and imports point down this list: cli, ops, supervisor, apply, kinds,
//! release, lifecycle, health, service, profile, state, package, spec, hermes, edit, logs, os, model.
//! `docs/contributing.md` is the guided tour.

mod apply;
mod cli;
mod edit;
mod health;
mod hermes;
mod kinds;
mod lifecycle;
mod logs;
mod model;
mod ops;
mod os;
mod package;
mod profile;
mod release;
mod service;
mod spec;
mod state;
mod supervisor;

fn main() -> std::process::ExitCode {
    cli::main()
}
