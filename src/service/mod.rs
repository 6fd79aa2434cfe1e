//! Service managers: who owns the gateway, and starting our supervisor at boot.
//!
//! Every manager is driven through its own command, so each compiles, and can be tested, on any
//! system.

mod common;
pub mod launchd;
pub mod managers;
mod ownership;
mod s6;
mod startup;
pub mod systemd;
pub mod tasks;

pub use self::common::{ServiceDefinition, Verb};
pub use self::managers::manager;
pub use self::ownership::{Ownership, enabled_service, find_gateway, ownership};
