//! What we keep under `<home>/hermesctl/`.

mod generation;
mod history;
mod layout;
mod ledger;
mod neighbours;
mod private;
mod remembered;
mod stability;
mod vault;
mod wanted;

pub use generation::{Content, Generation, IfTaken, Managed, OBSERVER, Origin, Placed, Placement, Plugin, Unfit};
pub use history::{Event, History, Hold, Outcome};
pub use layout::State;
pub use ledger::{Aside, DocumentRecord, FileRecord, Ledger};
pub use neighbours::{Neighbour, Neighbours};
pub use remembered::Remembered;
pub use stability::{Blame, CRASH_LOOP, Crash, ProbationProgress, ProbationResult, Quarantine, Search, Stability};
pub use vault::Vault;
pub use wanted::{Provided, Wanted, WantedPlugin};
