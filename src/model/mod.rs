//! Plain types that every layer shares.

mod digest;
mod hint;
mod period;
mod report;
mod secret;
mod status;

pub use digest::{GenerationId, Sha256, copy_hashing};
pub use hint::{Hint, explain, is_caused_by, problem, suggest, with_hint};
pub use period::Period;
pub use report::Reporter;
pub use secret::{Secret, is_secret_setting, looks_secret};
pub use status::{GatewayState, Manager, Owner, PluginStatus, Service, Tier};
