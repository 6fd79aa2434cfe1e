//! Our log files: the supervisor's events and the gateway's output.

mod daily;
mod redact;

pub use daily::{DailyLog, Stream};
pub use redact::Redactor;
