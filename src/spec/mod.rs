//! What people write: `hermesctl.toml` and plugin manifests.

mod channel;
mod declaration;
mod editing;
mod file;
mod folder;
mod hermes;
mod layers;
mod listen;
pub mod manifest;
mod notify;
mod options;
mod parse;
mod plugin;
mod settings;
mod settings_tree;
mod sharing;
mod source;
mod value;
mod webhook_format;

pub use self::channel::{Channel, PRE_RELEASE_TRACK, PublicKey, STABLE_TRACK, track_name};
pub use self::declaration::{Adjustment, ChannelEdit, Declaration, SourceEdit};
pub use self::editing::{
    declare, only_plugins, relocated, set_autostart, set_config, set_key, set_pin, undeclare,
    without_own_hermes,
};
pub use self::file::{Spec, SpecFile};
pub use self::folder::{Folder, Repository};
pub use self::hermes::{HermesPin, HermesSource, HermesSpec};
pub use self::listen::ListenAddress;
pub use self::manifest::{
    BUILT_IN, Binary, Check, Edit, EntryPoint, Exclusive, Field, Input, InputType, Invocation,
    Manifest, OnChange, Remedy, RequiredProgram, Scope, SetupStep, Test, Watch, as_text, fill_late,
};
pub use self::notify::NotifySpec;
pub use self::options::{Dependency, PluginOptions};
pub use self::parse::parse_toml;
pub use self::plugin::{DeclaredSource, PluginSpec};
pub use self::settings::{ProofSettings, Settings};
pub use self::settings_tree::without_nulls;
pub use self::sharing::{variable_name, without_secrets};
pub use self::source::{Artifact, Location, Source, WheelName};
pub use self::value::{ValueCommand, ValueSpec};
pub use self::webhook_format::WebhookFormat;
