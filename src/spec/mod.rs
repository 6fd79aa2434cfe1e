//! What people write: `hermesctl.toml` and plugin manifests.

mod editing;
mod file;
pub mod manifest;
mod parse;
mod source;

pub use editing::{Declaration, declare, undeclare};
pub use file::{SpecFile, ValueSpec};
pub use manifest::Manifest;
pub use parse::parse_toml;
pub use source::{Location, Source, WheelName};
