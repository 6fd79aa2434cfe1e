//! Starting, stopping and talking to the supervisor, and having the system start it at boot.
//!
//! Commands reach the supervisor through a folder of request files inside our private state, with a
//! signal to wake it. Only the owner can open that folder. It works alike on every system, and
//! unlike a socket it has no limit on the length of its path.

pub mod apply_lock;
mod autostart;
pub mod client;
pub mod elsewhere;
mod lease;
mod protocol;
mod supervision;

pub use self::autostart::{Autostart, Registration};
pub use self::lease::Lease;
pub use self::protocol::{JOB_COMMAND, SupervisorRequest, pending_requests};
pub use self::supervision::{Launch, NoSupervisor, Supervision};
