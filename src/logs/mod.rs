//! Log files: writing ours, and searching them together with Hermes's and the plugins'.

mod backwards;
mod daily;
mod echo;
mod redact;
mod search;

pub use self::daily::{DailyLog, LogPolicy, Stream};
pub use self::echo::Echo;
pub use self::redact::{LAST_OUTPUT, OUTPUT_MARGIN, Redactor, hide_in_json, is_gateway_output};
pub use self::search::{Line, LogSearch, Query};
