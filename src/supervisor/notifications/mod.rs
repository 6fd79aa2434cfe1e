//! Decides what `[[notify]]`'s recipients are told, and in which words. `outbox` gets it to them.

mod incidents;
mod message;
#[cfg(test)]
mod tests;
mod topics;

pub use self::incidents::{Incidents, Streaks, Timing};
pub use self::message::{Message, inert};
pub use self::topics::is_serving;
