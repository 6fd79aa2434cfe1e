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

pub use channel::{ChannelClient, Release, Sightings};
pub use entries::entries;
pub use fetch::{Fetcher, NotAtHand, Verified, client, ensure_hash, prepare_tls};
pub use folder::{Packed, is_left_out};
pub use lock::Lock;
pub use locking::{LockMode, Locking};
pub use pin::{Pin, Pins};
pub use select::{Selected, Selection};
pub use trial_host::trial_launcher;
pub use unpack::verify;
use uv::Uv;
pub use wheel::Wheel;
pub use writer::WheelWriter;
