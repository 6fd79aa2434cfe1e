//! What we keep under `<home>/hermesctl/`.

mod binding;
mod generation;
mod history;
mod layout;
mod ledger;
mod losses;
mod neighbours;
mod private;
mod remembered;
mod stability;
mod vault;
mod wanted;

pub use binding::{Binding, Relation};
pub use generation::{
    Content, Generation, IfTaken, Managed, OBSERVER, Origin, Placed, Placement, Plugin, Pointer, Unfit,
};
pub use history::{Event, History, Hold, Outcome};
pub use layout::State;
pub use ledger::{Aside, DocumentRecord, Excerpt, FileRecord, Ledger};
pub use losses::Loss;
pub use neighbours::{Neighbour, Neighbours};
pub use remembered::{FILE_NAME, Remembered, is_for_publishing};
pub use stability::{Blame, CRASH_LOOP, Crash, ProbationProgress, ProbationResult, Quarantine, Search, Stability};
pub use vault::Vault;
pub use wanted::{Provided, Wanted, WantedPlugin};
