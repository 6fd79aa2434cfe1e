//! What we keep under `<home>/hermesctl/`.

mod generation;
mod history;
mod layout;
mod ledger;
mod vault;
mod wanted;

pub use generation::{Content, Generation, Managed, Origin, Placed, Plugin};
pub use history::{Event, History, Hold, Outcome};
pub use layout::{Remembered, State};
pub use ledger::{DocumentRecord, Ledger};
pub use vault::Vault;
pub use wanted::{Provided, Wanted, WantedPlugin};
