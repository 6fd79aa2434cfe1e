//! The lock: its file, and how it is kept in step with `hermesctl.toml` and with Hermes.

mod asking;
mod build;
mod file;
mod resolve;
mod select;
mod updater;
mod uv;
mod uv_download;

pub use self::file::{Lock, LockedHermes};
pub use self::select::{Additions, Selected, Selection};
pub use self::updater::{LockMode, LockUpdater};
pub use self::uv::Uv;
pub use self::uv_download::uv_wheel;
