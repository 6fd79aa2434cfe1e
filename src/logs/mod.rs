//! Log files: writing ours, and searching them together with Hermes's and the plugins'.

mod daily;
mod redact;
mod search;

pub use daily::{DailyLog, LogPolicy, Stream};
pub use redact::Redactor;
pub use search::{Line, Query, Search};
