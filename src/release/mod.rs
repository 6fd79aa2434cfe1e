//! For a plugin's authors: build once, publish, promote the same bytes, and roll back. hermesctl ships the same way.

mod bucket;
mod build;
mod config;
mod embed;
mod installers;
mod keys;
mod platform;
mod publish;
mod scaffold;
mod shelf;
mod store;
mod upgrade;

pub use build::{Build, Built, Input};
pub use config::ReleaseFile;
pub use keys::{KEY_VARIABLE, PASSWORD_VARIABLE, SigningKey};
pub use platform::Platform;
pub use publish::{Moved, Placement, Publisher};
pub use scaffold::scaffold;
pub use shelf::Shelf;
pub use store::Store;
pub use upgrade::OwnChannel;

/// The distribution as which hermesctl itself is released.
const OWN_PACKAGE: &str = "hermesctl";
