//! From a list of sources to verified files: resolve, lock, fetch, unpack.

pub mod advisories;
mod bundle;
mod catalog;
mod hermes;
mod lock;
mod network;
pub mod site;
pub mod site_data;
mod source;
mod wheel;

pub use self::bundle::Bundle;
pub use self::catalog::{
    Catalog, CatalogCopies, CatalogEntry, CatalogReader, Freshness, Pack, PackSource, Recall,
    Recalled, Recalls,
};
pub use self::hermes::{HermesInstaller, collect_hermes, trial_launcher};
pub use self::lock::{Additions, Lock, LockMode, LockUpdater, LockedHermes, Selected, Selection};
pub use self::network::{Given, Http, Network, direct_client, prepare_tls};
pub use self::site::{Damage, Flaw};
pub use self::source::{
    ARCHIVE_NAME, Archive, ArchivedFile, ChannelClient, ChannelRecord, DEPENDENCY_FOLDER,
    ErrorClass, Fetcher, HomeId, KnownFolders, LARGEST_KEY, LockedArchive, MANIFEST_FILE, Packed,
    Packer, Pin, Pins, Release, ReleaseOutcome, ReleasePointer, Report, RolloutState, SEAL_FILE,
    SUMS_FILE, Seal, SeenRecords, StagedRecord, Sums, Unavailable, Verified, cache, ensure_hash,
    git, is_left_out, is_out_of_reach, is_private, is_surely_private, version_folder,
};
pub use self::wheel::{BIN_FOLDER, LIB_FOLDER, Wheel, WheelWriter, entries, verify};
