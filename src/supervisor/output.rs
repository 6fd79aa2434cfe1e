//! Carries the gateway's output to our log.

use std::io::{BufRead, Read};

use jiff::ZonedDateTime;

use crate::apply::Workspace;
use crate::logs::{DailyLog, Redactor, Stream};

const LONGEST_LINE: u64 = 64 << 10;

/// Reads to the end whatever happens to the log, since a gateway whose output has no reader breaks.
pub fn pump(workspace: &Workspace, mut output: impl BufRead) {
    let log = DailyLog::new(&workspace.state.logs(), Stream::Gateway);
    let mut redactor = Redactor::default();
    redactor.learn(workspace.known_secrets());
    let mut line = Vec::new();
    while output.by_ref().take(LONGEST_LINE).read_until(b'\n', &mut line).is_ok_and(|size| size > 0) {
        let _ = log.append(&ZonedDateTime::now(), &redactor.hide_secrets(String::from_utf8_lossy(&line).trim_end()));
        line.clear();
    }
}
