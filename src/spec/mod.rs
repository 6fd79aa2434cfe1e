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

pub use channel::{Channel, PRE_RELEASE_TRACK, PublicKey, STABLE_TRACK, track_name};
pub use editing::{Declaration, declare, relocated, set_autostart, undeclare, without_hermes};
pub use file::{Bundled, SpecFile, ValueCommand, ValueSpec};
pub use folder::{Folder, Repository};
pub use manifest::Manifest;
pub use parse::parse_toml;
pub use plugin::{PluginSpec, Supply};
pub use settings::{ProofSettings, Settings};
pub use source::{Artifact, Location, Source, WheelName};
