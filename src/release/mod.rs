//! For a plugin's authors: build once, publish, promote the same bytes, and roll back. hermesctl
//! ships the same way.

mod bucket;
mod build;
mod config;
mod embed;
mod installers;
mod keys;
mod object;
mod platform;
mod program;
mod publish;
mod scaffold;
mod signed_store;
mod store;
mod upgrade;

pub use self::build::{Build, BuildInput, BuiltRelease};
pub use self::config::Gate;
pub use self::config::ReleaseFile;
pub use self::installers::folder_url;
pub use self::keys::{KEY_VARIABLE, PASSWORD_VARIABLE, SigningKey};
pub use self::platform::TargetPlatform;
pub use self::publish::{ChannelMove, PublishOptions, Publisher};
pub use self::scaffold::scaffold;
pub use self::signed_store::SignedStore;
pub use self::store::Store;
pub use self::upgrade::OwnChannel;

/// The distribution as which hermesctl itself is released.
const OWN_PACKAGE: &str = "hermesctl";
