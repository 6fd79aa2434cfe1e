//! How commands talk to the supervisor.
//!
//! The channel is a folder of request files inside our private state, with a signal as its doorbell. Only the
//! owner can open it, it works alike on every system, and unlike a socket it has no limit on the path's length.

mod client;
mod lease;
mod protocol;

pub use self::client::{await_supervisor, dismiss, find_supervisor, launch, send};
pub use self::lease::Lease;
pub use self::protocol::{Ending, Idle, RunsUnder, SupervisorRecord, SupervisorRequest, pending_requests};
