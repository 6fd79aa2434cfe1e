//! From a list of sources to verified files: resolve, lock, fetch, unpack.

mod fetch;
mod lock;
mod locking;
mod resolve;
mod scripts;
mod select;
pub mod site;
mod tags;
mod trial_host;
mod unpack;
mod uv;
mod wheel;

pub use fetch::{Fetcher, NotAtHand, client};
pub use locking::{LockMode, Locking};
pub use select::{Selected, Selection};
pub use trial_host::trial_launcher;
use uv::Uv;
pub use wheel::Wheel;
