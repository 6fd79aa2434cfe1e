//! How this machine reaches packages: its indexes, logins, certificates and proxies.
//!
//! They are read once from pip's and uv's own settings. uv resolves with them, and we download with
//! them, so the two never disagree.

mod advice;
mod certificates;
mod cooldown;
mod for_uv;
mod http;
mod logins;
mod pace;
mod pip;
mod setting;
mod settings;
mod uv;

pub use self::http::{Http, direct_client, prepare_tls};
pub use self::pace::Paced;
pub use self::settings::{Given, Network, absolute_link};
