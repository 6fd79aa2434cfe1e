//! Carries the gateway's output to our log.

use std::io::{BufRead, Read};

use jiff::ZonedDateTime;

use crate::apply::Workspace;
use crate::hermes::{CONFIG_FILE, ENV_FILE};
use crate::logs::Stream;
use crate::os::Stamp;

const LONGEST_LINE: u64 = 64 << 10;

/// Reads to the end whatever happens to the log, since a gateway whose output has no reader breaks.
pub fn pump(workspace: &Workspace, mut output: impl BufRead) {
    let Workspace { home, state, .. } = workspace;
    let sources = [state.secrets(), state.remembered_path(), home.dir.join(ENV_FILE), home.dir.join(CONFIG_FILE)];
    let stamps = || sources.each_ref().map(|path| Stamp::of(path));
    let (mut known, mut log, mut line) = (stamps(), workspace.log(Stream::Gateway), Vec::new());
    while output.by_ref().take(LONGEST_LINE).read_until(b'\n', &mut line).is_ok_and(|size| size > 0) {
        // A gateway lives for months, and secrets and settings change under it.
        if stamps() != known {
            (known, log) = (stamps(), workspace.log(Stream::Gateway));
        }
        let _ = log.append(&ZonedDateTime::now(), &String::from_utf8_lossy(&line));
        line.clear();
    }
}
