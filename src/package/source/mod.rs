//! Where wheels come from: downloads and their cache, release channels, Git repositories and
//! folders.

mod archive;
pub mod cache;
mod channel;
mod checkout;
mod fetch;
mod folder;
mod folder_files;
pub mod git;
mod known_folders;
mod pin;
mod private_files;
mod report;
mod requirements;
mod signed;
mod staged;

pub use self::archive::{ARCHIVE_NAME, Archive, ArchivedFile, LockedArchive};
pub use self::channel::{ChannelClient, Release, SeenRecords};
pub use self::fetch::{Fetcher, Unavailable, Verified, ensure_hash, is_out_of_reach};
pub use self::folder::{Packed, Packer};
pub use self::folder_files::is_left_out;
pub use self::known_folders::KnownFolders;
pub use self::pin::{Pin, Pins};
pub use self::private_files::{LARGEST_KEY, is_private, is_surely_private};
pub use self::report::{ErrorClass, ReleaseOutcome, Report};
pub use self::requirements::unknown_extra;
pub use self::signed::{
    ChannelRecord, DEPENDENCY_FOLDER, MANIFEST_FILE, ReleasePointer, SEAL_FILE, SUMS_FILE, Seal,
    Sums, version_folder,
};
pub use self::staged::{HomeId, RolloutState, StagedRecord};
