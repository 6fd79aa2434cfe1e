//! The kinds of part that `hermesctl.toml` can declare.
//!
//! Each kind has a folder here and a line in `KINDS`, and implements `PartKind` from `kind.rs`.
//! The other files are what the kinds work with. `docs/contributing.md` shows how to add one.

mod archives;
mod assess;
mod composer;
mod config;
mod cron;
mod env;
mod files;
mod hermes;
mod kind;
mod loaders;
mod payload;
mod plugins;
mod reader;
mod secret_command;
mod skills;
mod stages;
mod working_dir;

pub use self::composer::{Composer, TwoOwners};
pub use self::config::{config_leaves, secret_in_settings, secrets_named_in};
pub use self::cron::{JobSpec, normalised_schedule};
pub use self::files::ensure_may_write;
pub use self::hermes::{declared_pin, pin_fingerprint, program_behind};
pub use self::kind::Activation;
pub use self::payload::Payloads;
pub use self::plugins::{
    PLACEHOLDER, ask_for_capabilities, has_login, stand_in, unknown_input, with_stand_ins,
};
pub use self::reader::{SpecReader, well_known};
pub use self::skills::{SKILL_FILE, allows_dangerous_skill};
pub use self::stages::{
    activation, compose, declared_parts, file_schema, open_reader, read_archives, read_wanted,
    watched_paths,
};

/// Where two kinds claim one key, the later wins. So the user's own values beat a manifest's.
const KINDS: &[&dyn kind::PartKind] = &[
    &hermes::Hermes,
    &plugins::Plugins,
    &config::Config,
    &env::Env,
    &working_dir::WorkingDir,
    &skills::Skills,
    &files::Files,
    &cron::Cron,
];
