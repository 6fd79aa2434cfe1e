//! What we keep under `<home>/hermesctl/`.

mod binding;
mod feedback;
mod generation;
mod history;
mod hold;
mod layout;
mod ledger;
pub mod migrate;
mod neighbours;
mod recipient;
mod remembered;
pub mod runtime;
mod spare;
mod stability;
mod supervisor;
pub mod tree;
mod upgrades;
mod vault;
mod wanted;

pub use self::binding::{Binding, Relation};
pub use self::feedback::{Feedback, ReleaseResult};
pub use self::generation::{
    Content, Generation, IfTaken, Incompatible, Managed, Origin, Placed, PlacedArchive, Placement,
    Plugin, Pointer,
};
pub use self::history::{History, HistoryEvent, Loss, Outcome};
pub use self::hold::{Hold, HoldTerms};
pub use self::layout::State;
pub use self::ledger::{
    ArchiveRecord, DocumentRecord, Excerpt, FileRecord, JobRecord, Ledger, MovedAside,
};

pub use self::neighbours::{Neighbour, Neighbours};

pub use self::recipient::{Recipient, Webhook};
pub use self::remembered::{FILE_NAME, Remembered, is_for_publishing};
pub use self::stability::{
    Blame, CRASH_LOOP, Crash, CrashCause, CulpritSearch, FROZE, ProbationProgress, ProbationResult,
    Quarantine, Setback, Stability,
};
pub use self::supervisor::{Ending, Idle, RunsUnder, SupervisorRecord};
pub use self::upgrades::{HermesId, Rewrite, Upgrade, Upgrades};
pub use self::vault::Vault;
pub use self::wanted::{Part, Provided, Wanted, WantedPlugin};
