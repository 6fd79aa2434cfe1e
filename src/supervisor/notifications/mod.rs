//! Decides what `[[notify]]`'s recipients are told, and in which words. `outbox` gets it to them.

mod conditions;
mod incidents;
mod message;
#[cfg(test)]
mod tests;

pub use self::conditions::is_serving;
pub use self::incidents::{Incidents, Streaks, Timing};
pub use self::message::Message;
