//! What people write: `hermesctl.toml` and plugin manifests.

mod editing;
mod file;
pub mod manifest;
mod parse;
mod settings;
mod source;

pub use editing::{Declaration, declare, set_autostart, undeclare};
pub use file::{SpecFile, ValueSpec};
pub use manifest::Manifest;
pub use parse::parse_toml;
pub use settings::Settings;
pub use source::{Location, Source, WheelName};
