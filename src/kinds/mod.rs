//! The kinds of part that `hermesctl.toml` can declare.
//!
//! Each kind has a folder here and a line in `KINDS`, and implements `PartKind` from `kind.rs`.
//! The other files are what the kinds work with. `docs/contributing.md` shows how to add one.

mod assess;
mod composer;
mod config;
mod env;
mod hermes;
mod kind;
mod loaders;
mod payload;
mod plugins;
mod reader;
mod secret_command;
mod stages;
mod working_dir;

pub use self::composer::Composer;
pub use self::config::config_leaves;
pub use self::hermes::{declared_pin, pin_fingerprint, program_behind};
pub use self::kind::Activation;
pub use self::payload::Payloads;
pub use self::plugins::{
    PLACEHOLDER, ask_for_capabilities, has_login, stand_in, unknown_input, with_stand_ins,
};
pub use self::reader::{SpecReader, well_known};
pub use self::stages::{
    activation, compose, declared_parts, file_schema, open_reader, read_wanted, watched_paths,
};

/// Where two kinds claim one key, the later wins. So the user's own values beat a manifest's.
const KINDS: &[&dyn kind::PartKind] = &[
    &hermes::Hermes,
    &plugins::Plugins,
    &config::Config,
    &env::Env,
    &working_dir::WorkingDir,
];
