//! What people write: `hermesctl.toml` and plugin manifests.

mod channel;
mod editing;
mod file;
mod folder;
pub mod manifest;
mod parse;
mod plugin;
mod settings;
mod source;

pub use self::channel::{Channel, PRE_RELEASE_TRACK, PublicKey, STABLE_TRACK, track_name};
pub use self::editing::{Declaration, declare, relocated, set_autostart, undeclare, without_hermes};
pub use self::file::{Bundled, SpecFile, ValueCommand, ValueSpec};
pub use self::folder::{Folder, Repository};
pub use self::manifest::Manifest;
pub use self::parse::parse_toml;
pub use self::plugin::{DeclaredSource, PluginSpec};
pub use self::settings::{ProofSettings, Settings};
pub use self::source::{Artifact, Location, Source, WheelName};
