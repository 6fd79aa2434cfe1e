//! Everything that we know about Hermes: how to find it, where it keeps its files, and how its
//! gateway runs.

pub mod agent;
mod capabilities;
pub mod clients;
mod command_line;
pub mod config;
pub mod cron;
mod dry_turn;
mod entry;
pub mod environment;
pub mod folder_layout;
pub mod gateway;
mod gateway_service;
mod home;
mod host;
mod inventory;
mod kinds;
pub mod launcher;
mod managed;
mod own_writes;
pub mod pinned;
mod plugin_folders;
pub mod removal;
pub mod requirements;
pub mod shadowing;
pub mod shared;
pub mod socket;
mod standby;
pub mod startup;
mod throwaway;
mod updating;

pub use self::capabilities::{Capabilities, Capability, is_consent_key};
pub use self::config::why_no_plugin_loads;
pub use self::dry_turn::{DryTurn, DryTurnResult, Exercise, ToolResult};
pub use self::entry::{
    CAPABILITY_GROUP, DEPENDENCY_KEYS, Entries, Entry, MEMORY_GROUP, OptionalProvider,
    PLUGIN_GROUP, Variable, WholeFolder, is_marked_off, is_variable_name, source_of,
};
pub use self::gateway::{EndCause, Platforms};
pub use self::gateway_service::{is_service_for, service_names};
pub use self::home::{DEFAULT_PROFILE, GATEWAY_MARK, Home};
pub use self::host::{
    Features, HERMES_PACKAGE, Host, HostMark, HostPlatform, OLDEST_HERMES, OLDEST_PYTHON,
    ScriptPython, script,
};
pub use self::inventory::Inventory;
pub use self::kinds::{Kind, MEMORY_KEY};
pub use self::launcher::program_in_venv;
pub use self::managed::{ManagedConfig, manager};
pub use self::own_writes::drop_own_writes;
pub use self::pinned::Pinned;
pub use self::plugin_folders::{GENERATED, PluginFolder, hand_installed_folders};
pub use self::standby::Standby;
pub use self::startup::HermesBroken;
pub use self::throwaway::{
    NOWHERE, create_throwaway_home, is_harmless_variable, turn_off_downloads, without_network,
};
pub use self::updating::{Updater, has_unfinished_update};

pub const ENABLED_KEY: [&str; 2] = ["plugins", "enabled"];
pub const DISABLED_KEY: [&str; 2] = ["plugins", "disabled"];
pub const CONFIG_FILE: &str = "config.yaml";
pub const ENV_FILE: &str = ".env";
/// The keys of `config.yaml` that decide which model answers, and the one that lists the MCP
/// servers.
pub const MODEL_KEYS: [&str; 3] = ["model", "providers", "custom_providers"];
pub const MCP_KEY: &str = "mcp_servers";
/// The key of `config.yaml` that a reload of the plugins reads again.
pub const RELOADED_KEY: &str = "plugins";
/// The key by which Hermes knows which of its migrations `config.yaml` has had.
pub const CONFIG_VERSION_KEY: &str = "_config_version";
