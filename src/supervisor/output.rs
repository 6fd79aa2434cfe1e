//! Carries the gateway's output to our log.

use std::io::{BufRead, Read};

use jiff::ZonedDateTime;

use crate::hermes::{CONFIG_FILE, ENV_FILE, Home, removal};
use crate::logs::{DailyLog, Echo, Stream};
use crate::os::{FolderId, Stamp};
use crate::profile::Profile;
use crate::state::State;

const LONGEST_LINE: u64 = 64 << 10;

/// Reads to the end whatever happens to the log, since a gateway whose output has no reader breaks.
/// With `echoes`, each line also goes to standard output.
pub fn pump(profile: &Profile, mut output: impl BufRead, echoes: bool) {
    let echo = echoes.then(Echo::start);
    let home = &profile.home;
    let sources_in = |home: &Home| {
        let state = State::of(home);
        [
            state.secrets(),
            state.remembered_path(),
            home.dir.join(ENV_FILE),
            home.dir.join(CONFIG_FILE),
        ]
    };
    let stamps = || Stamp::of_all(home.with_siblings().iter().flat_map(sources_in));
    let home_id = FolderId::of(&home.dir).ok();
    let write = |log: &DailyLog, line: &[u8]| {
        if log.has_folder() || is_here_to_stay(home, home_id) {
            let line = String::from_utf8_lossy(line);
            let _ = log.append_and_echo(&ZonedDateTime::now(), &line, echo.as_ref());
        }
    };
    let mut known = stamps();
    let mut log = profile.log(Stream::Gateway);
    let mut line = Vec::new();
    while let Ok(size @ 1..) = output
        .by_ref()
        .take(LONGEST_LINE)
        .read_until(b'\n', &mut line)
    {
        // A gateway lives for months, and secrets and settings change under it.
        if stamps() != known {
            known = stamps();
            log = profile.log(Stream::Gateway);
        }
        let goes_on = size as u64 == LONGEST_LINE && !line.ends_with(b"\n");
        let cut = if goes_on {
            log.redactor().safe_cut(&line)
        } else {
            line.len()
        };
        let whole: Vec<u8> = line.drain(..cut).collect();
        write(&log, &whole);
    }
    if !line.is_empty() {
        write(&log, &line);
    }
}

/// `hermes uninstall` does not wait for the gateway to end. A folder that we made meanwhile would
/// make it fail, or would outlast it in the home that the gateway makes again as it ends.
fn is_here_to_stay(home: &Home, id: Option<FolderId>) -> bool {
    let is_the_same = FolderId::of(&home.dir).is_ok_and(|found| Some(found) == id);
    is_the_same && !removal::is_under_way(home)
}
