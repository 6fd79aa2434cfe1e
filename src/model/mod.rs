//! Plain types that every layer shares.

mod agent;
mod digest;
mod hint;
mod period;
mod provides;
mod report;
mod secret;
mod status;

pub use agent::{AgentPart, PartId, PartKind, PartState};
pub use digest::{GenerationId, Sha256, copy_hashing};
pub use hint::{AfterChange, Hint, after_change, explain, is_caused_by, problem, suggest, with_hint};
pub use period::Period;
pub use provides::{Calls, Cause, Item, ItemKind, Provides, Withheld};
pub use report::Reporter;
pub use secret::{Secret, is_secret_setting, looks_secret};
pub use status::{GatewayState, Manager, Owner, PluginStatus, Service, Tier};
