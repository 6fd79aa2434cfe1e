//! What we keep under `<home>/hermesctl/`.

mod generation;
mod history;
mod layout;
mod ledger;
mod neighbours;
mod private;
mod vault;
mod wanted;

pub use generation::{Content, Generation, IfTaken, Managed, Origin, Placed, Placement, Plugin, Unfit};
pub use history::{Event, History, Hold, Outcome};
pub use layout::{Remembered, State};
pub use ledger::{Aside, DocumentRecord, FileRecord, Ledger};
pub use neighbours::{Neighbour, Neighbours};
pub use vault::Vault;
pub use wanted::{Provided, Wanted, WantedPlugin};
