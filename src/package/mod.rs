//! From a list of sources to verified files: resolve, lock, fetch, unpack.

pub mod bundle;
pub mod cache;
mod channel;
mod entries;
mod fetch;
mod folder;
mod git;
mod lock;
mod locking;
mod pin;
mod private_files;
mod requirements;
mod resolve;
mod scripts;
mod select;
pub mod signed;
pub mod site;
mod tags;
mod trial_host;
mod unpack;
mod uv;
mod wheel;
mod writer;

pub use self::channel::{ChannelClient, Release, SeenRecords};
pub use self::entries::entries;
pub use self::fetch::{Fetcher, Unavailable, Verified, client, ensure_hash, prepare_tls};
pub use self::folder::{Packed, is_left_out};
pub use self::lock::Lock;
pub use self::locking::{LockMode, LockUpdater};
pub use self::pin::{Pin, Pins};
pub use self::select::{Selected, Selection};
pub use self::trial_host::trial_launcher;
pub use self::unpack::verify;
use self::uv::Uv;
pub use self::wheel::Wheel;
pub use self::writer::WheelWriter;
