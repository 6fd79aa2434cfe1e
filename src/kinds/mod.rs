//! The kinds of part that `hermesctl.toml` can declare.
//!
//! Each kind has a folder here and a line in `KINDS`, and implements `PartKind` from `kind.rs`.
//! The other files are what the kinds work with. `docs/contributing.md` shows how to add one.

mod assess;
mod composer;
mod config;
mod env;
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
pub use self::kind::Activation;
pub use self::payload::Payloads;
pub use self::plugins::{ask_for_capabilities, has_login, unknown_input};
pub use self::reader::{SpecReader, well_known};
pub use self::stages::{
    activation, compose, declared_parts, file_schema, open_reader, read_wanted, watched_paths,
};

/// Where two kinds claim one key, the later wins. So the user's own values beat a manifest's.
const KINDS: &[&dyn kind::PartKind] = &[
    &plugins::Plugins,
    &config::Config,
    &env::Env,
    &working_dir::WorkingDir,
];
