//! Everything that we know about Hermes: how to find it, where it keeps its files, and how its gateway runs.

pub mod gateway;
mod home;
mod host;
pub mod kinds;
pub mod launcher;
pub mod managed;
pub mod removal;
pub mod shadowing;
pub mod shared;
mod socket;
pub mod startup;

pub use self::home::Home;
pub use self::host::{HERMES_PACKAGE, Host, HostMark, HostPlatform, script};
pub use self::kinds::{Entries, Entry, Kind};

pub const ENABLED_KEY: [&str; 2] = ["plugins", "enabled"];
pub const DISABLED_KEY: [&str; 2] = ["plugins", "disabled"];
pub const CONFIG_FILE: &str = "config.yaml";
pub const ENV_FILE: &str = ".env";
/// The keys of `config.yaml` that decide which model answers, and the one that lists the MCP servers.
pub const MODEL_KEYS: [&str; 3] = ["model", "providers", "custom_providers"];
pub const MCP_KEY: &str = "mcp_servers";
