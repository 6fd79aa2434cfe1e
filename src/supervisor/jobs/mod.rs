//! Work that the supervisor hands to a child `hermesctl`, which keeps the supervisor small.
//!
//! `job` has what a job is and how it can end, `queue` decides when each runs, and `process` runs
//! it. The child arrives in `ops/jobs.rs`.

mod job;
mod process;
mod queue;

pub use self::job::{Job, JobOrder, JobResult};
pub use self::process::start_job;
pub use self::queue::{JobQueue, Task};
