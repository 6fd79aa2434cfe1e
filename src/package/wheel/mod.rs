//! The wheel format: reading, checking, unpacking and writing.

mod archive;
mod entries;
pub mod scripts;
pub mod tags;
mod unpack;
mod writer;

pub use self::archive::{Wheel, blame};
pub use self::entries::{FOLDER_NAMESPACE, entries, entries_for};
pub use self::unpack::is_cached_bytecode;
pub use self::unpack::{BIN_FOLDER, LIB_FOLDER, SiteFile, Unpacking, Written, verify};
pub use self::writer::WheelWriter;
