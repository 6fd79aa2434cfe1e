//! hermesctl installs plugins into Hermes Agent and keeps them working.
//!
//! Imports point down this list, never up: cli, supervisor, apply, release, health, service, control, state,
//! package, spec, hermes, edit, logs, os, model.

mod apply;
mod cli;
mod control;
mod edit;
mod health;
mod hermes;
mod logs;
mod model;
mod os;
mod package;
mod release;
mod service;
mod spec;
mod state;
mod supervisor;

fn main() -> std::process::ExitCode {
    cli::main()
}
