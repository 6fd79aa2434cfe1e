//! For a plugin's authors: build once, publish, promote the same bytes, roll out in stages, and
//! roll back. hermesctl ships the same way.

mod bucket;
mod build;
mod channels;
mod config;
mod embed;
mod installers;
mod keys;
mod leaks;
mod listing;
mod object;
mod platform;
mod program;
mod publish;
mod publisher;
mod reports;
mod rollback;
mod rollout;
mod rollout_plan;
mod scaffold;
mod signed_store;
mod store;
mod tally;
mod upgrade;
mod yanked;

pub use self::build::{Build, BuildInput, BuiltRelease};
pub use self::channels::ChannelMove;
pub use self::config::{Gate, ReleaseFile};
pub use self::installers::folder_url;
pub use self::keys::{KEY_VARIABLE, PASSWORD_VARIABLE, SigningKey};
pub use self::platform::TargetPlatform;
pub use self::publish::{PublishOptions, Published};
pub use self::publisher::Publisher;
pub use self::reports::count_reports;
pub use self::rollout::{Rollout, RolloutAction, RolloutStep};
pub use self::rollout_plan::{Progress, Verdict};
pub use self::scaffold::scaffold;
pub use self::signed_store::SignedStore;
pub use self::store::Store;
pub use self::tally::Tally;
pub use self::upgrade::OwnChannel;
pub use self::yanked::Yanked;

/// The distribution as which hermesctl itself is released.
const OWN_PACKAGE: &str = "hermesctl";
