//! Everything that we know about Hermes: how to find it, where it keeps its files, and how its gateway runs.

pub mod gateway;
mod home;
mod host;
pub mod launcher;
pub mod rivals;

pub use home::Home;
pub use host::{HERMES_PACKAGE, Host, Platform, script};

/// The entry point group in which wheels declare their plugins.
pub const PLUGIN_GROUP: &str = "hermes_agent.plugins";
pub const ENABLED_KEY: [&str; 2] = ["plugins", "enabled"];
pub const DISABLED_KEY: [&str; 2] = ["plugins", "disabled"];
pub const CONFIG_FILE: &str = "config.yaml";
pub const ENV_FILE: &str = ".env";
