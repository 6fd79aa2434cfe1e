//! Log files: writing ours, and searching them together with Hermes's and the plugins'.

mod daily;
mod redact;
mod search;

pub use self::daily::{DailyLog, LogPolicy, Stream};
pub use self::redact::Redactor;
pub use self::search::{Line, LogSearch, Query};
