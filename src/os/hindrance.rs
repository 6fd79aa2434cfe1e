//! Tells a process that the machine holds up from one that is stuck by itself. Only Linux shows this.

use std::time::{Duration, Instant};

use super::files;
use super::proc_stat::ProcStat;
use super::process::ProcessId;

/// A process that wants to run, and gets less than this share of one processor, is starved.
const FAIR_SHARE: f64 = 0.25;
/// Processor time is counted in ticks, so a shorter time shows too little.
const SHORTEST_SAMPLE: Duration = Duration::from_millis(900);
/// Linux reports processor time in these, whatever its own rate.
const TICKS_PER_SECOND: f64 = 100.0;

/// What keeps a process from running.
#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Hindrance {
    /// It has been stopped by a signal or a debugger.
    Paused,
    /// It waits for a processor or for the disk.
    Starved,
}

/// Compares each look at a process with the one before.
#[derive(Default)]
pub struct HindranceWatch {
    /// The process, when it was looked at, and its processor time then.
    last: Option<(ProcessId, Instant, u64)>,
    found: Option<Hindrance>,
}

impl HindranceWatch {
    pub fn look(&mut self, process: ProcessId) -> Option<Hindrance> {
        let last = self.last.filter(|(known, ..)| *known == process);
        if last.is_some_and(|(_, at, _)| at.elapsed() < SHORTEST_SAMPLE) {
            return self.found;
        }
        let folder = format!("/proc/{}", process.pid);
        let (_, ticks) = state_and_ticks(folder.as_ref())?;
        let threads = files::children(format!("{folder}/task").as_ref());
        let states: String = threads
            .iter()
            .filter_map(|it| Some(state_and_ticks(it)?.0))
            .collect();
        let share = last.map(|(_, at, then)| {
            ticks.saturating_sub(then) as f64 / TICKS_PER_SECOND / at.elapsed().as_secs_f64()
        });
        self.last = Some((process, Instant::now(), ticks));
        self.found = hindrance(&states, share);
        self.found
    }
}

/// `states` has a letter for each thread. `share` is how much of one processor the process has had.
fn hindrance(states: &str, share: Option<f64>) -> Option<Hindrance> {
    if states.contains(['T', 't']) {
        return Some(Hindrance::Paused);
    }
    (states.contains(['R', 'D']) && share? < FAIR_SHARE).then_some(Hindrance::Starved)
}

fn state_and_ticks(folder: &std::path::Path) -> Option<(char, u64)> {
    let stat = ProcStat::read(folder)?;
    let ticks = |number| stat.field(number)?.parse::<u64>().ok();
    Some((stat.field(3)?.chars().next()?, ticks(14)? + ticks(15)?))
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn only_a_process_that_is_kept_from_running_is_hindered() {
        let cases = [
            ("blocked by itself", "SSS", Some(0.0), None),
            ("spinning", "RSS", Some(0.9), None),
            ("seen for the first time", "RSS", None, None),
            (
                "waiting for a processor",
                "SRS",
                Some(0.02),
                Some(Hindrance::Starved),
            ),
            (
                "waiting for the disk",
                "DSS",
                Some(0.0),
                Some(Hindrance::Starved),
            ),
            ("stopped", "TTT", None, Some(Hindrance::Paused)),
        ];
        for (name, states, share, expected) in cases {
            assert_eq!(hindrance(states, share), expected, "{name}");
        }
    }
}
