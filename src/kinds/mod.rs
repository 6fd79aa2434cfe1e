//! The kinds of part that `hermesctl.toml` can declare.
//!
//! Each kind has a folder here and a line in `list.rs`, and implements `PartKind` from `kind.rs`.
//! The other files are what the kinds work with. `docs/contributing.md` shows how to add one.

mod assess;
mod composer;
mod config;
mod env;
mod kind;
mod list;
mod loaders;
mod payload;
mod plugins;
mod reader;
mod secret_command;
mod working_dir;

pub use self::composer::Composer;
pub use self::config::config_leaves;
pub use self::kind::Activation;
pub use self::list::{activation, compose, file_schema, open_reader, read_wanted, watched_paths};
pub use self::payload::Payloads;
pub use self::plugins::{ask_for_capabilities, has_login, unknown_input};
pub use self::reader::{SpecReader, well_known};
