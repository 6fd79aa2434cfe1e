//! Decides whether a hook or a tool hangs, or has become slow. It does no I/O.
//!
//! Each limit is a multiple of the time for which a hook may run, which is 30 seconds by default.

use std::time::Duration;

use super::finding::{Finding, Symptom};
use super::observed::at_place;
use crate::model::{CALLS_TO_JUDGE, Calls, Period, RunningCall, Tier};

/// A hook that hangs for this many limits is a reason to go back.
const HOOK_BLAMED: f64 = 2.0;
/// A tool may have been asked for long work, unless several of its calls are stuck at once.
const TOOL_HANGS: f64 = 4.0;
const SEVERAL_TOOL_CALLS_HANG: f64 = 2.0;
/// One that was quick has become slow.
const HOOK_SLOWED: f64 = 1.0 / 6.0;
const TOOL_SLOWED: f64 = 1.0 / 3.0;
/// A hook is too slow, whatever its past.
const HOOK_TOO_SLOW: f64 = 0.5;

/// What the time that its calls take says of a plugin.
pub enum Delay {
    /// The plugin is not healthy.
    Harm(Finding),
    Warning(Finding),
}

/// `was_quick` says whether the version before was quick at this.
pub fn delay(calls: &Calls, limit: Duration, was_quick: bool) -> Option<Delay> {
    let limit = limit.as_secs_f64();
    match (of_running(calls, limit), of_ended(calls, limit, was_quick)) {
        (Some(Delay::Warning(_)) | None, Some(ended)) => Some(ended),
        (running, _) => running,
    }
}

fn of_running(calls: &Calls, limit: f64) -> Option<Delay> {
    let timing = &calls.timing;
    let has_lasted = |call: &RunningCall, limits: f64| call.seconds as f64 >= limit * limits;
    let call = timing.running.iter().find(|it| has_lasted(it, 1.0))?;
    let latest = timing.running.iter().filter(|it| !it.is_overtaken);
    let stuck = latest
        .filter(|it| has_lasted(it, SEVERAL_TOOL_CALLS_HANG))
        .count() as u64;
    let is_unusual = call.seconds as f64 >= timing.longest_seconds * 2.0;
    let is_long_for_tool = is_unusual && (has_lasted(call, TOOL_HANGS) || stuck >= CALLS_TO_JUDGE);

    let item = &calls.item;
    let place = at_place(call.place.as_ref());
    let lasted = Period::seconds(call.seconds);
    if call.is_overtaken || !(timing.is_awaited || is_long_for_tool) {
        let what = format!("a call of {item} has been running for {lasted}{place}");
        return Some(Delay::Warning(Finding::new(
            what,
            "wait, or end it with `hermesctl restart --now`",
        )));
    }
    let (doing, hint) = if call.waits_outside {
        (
            "waiting for a server or a program",
            "check what it waits for; `hermesctl restart` frees the turn",
        )
    } else {
        (
            "running",
            "`hermesctl restart` frees the turn; if this comes back, roll the plugin back or remove it, and tell its author",
        )
    };
    let what = format!("{item} hangs: a call has been {doing} for {lasted}{place}");
    Some(Delay::Harm(Finding {
        symptom: Symptom::Hangs,
        is_certain: timing.is_awaited && !call.waits_outside && has_lasted(call, HOOK_BLAMED),
        is_circumstantial: true,
        grace: Duration::ZERO,
        ..Finding::certain(Tier::Live, what, hint)
    }))
}

fn of_ended(calls: &Calls, limit: f64, was_quick: bool) -> Option<Delay> {
    let timing = &calls.timing;
    let slowed = if timing.is_awaited {
        HOOK_SLOWED
    } else {
        TOOL_SLOWED
    };
    if timing.slow_in_a_row < CALLS_TO_JUDGE || timing.recent_seconds < limit * slowed {
        return None;
    }
    // A tool that has been slow before, and then quick again, depends on what it is asked.
    let varies = !timing.is_awaited && timing.slow_calls > timing.slow_in_a_row;
    let has_slowed = !varies && (was_quick || timing.quick_calls > 0);
    let how = if has_slowed {
        "has become slow"
    } else {
        "is slow"
    };
    let what = format!(
        "{} {how}: each of its last three calls took {} or more",
        calls.item,
        Period::seconds(timing.recent_seconds as u64)
    );
    let hint = "check the servers that the plugin uses; if a change has brought this, see `hermesctl rollback`";
    if has_slowed || (timing.is_awaited && timing.recent_seconds >= limit * HOOK_TOO_SLOW) {
        return Some(Delay::Harm(Finding {
            symptom: Symptom::Slow,
            is_certain: false,
            grace: Duration::ZERO,
            ..Finding::certain(Tier::Live, what, hint)
        }));
    }
    timing
        .is_awaited
        .then(|| Delay::Warning(Finding::new(what, hint)))
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::health::samples::{hook, running, timed, tool};
    use crate::model::CallTiming;

    fn answer(calls: &Calls, was_quick: bool) -> &'static str {
        match delay(calls, Duration::from_secs(30), was_quick) {
            None => "nothing",
            Some(Delay::Warning(_)) => "warning",
            Some(Delay::Harm(finding)) if finding.is_certain => "blamed",
            Some(Delay::Harm(_)) => "told",
        }
    }

    #[test]
    fn only_a_hook_that_is_stuck_in_its_own_code_is_blamed() {
        let outside = RunningCall {
            waits_outside: true,
            ..running(600)
        };
        let overtaken = RunningCall {
            is_overtaken: true,
            ..running(600)
        };
        let cases = [
            (hook(), vec![running(29)], 0.0, "nothing"),
            (hook(), vec![running(30)], 0.0, "told"),
            (hook(), vec![running(60)], 0.0, "blamed"),
            (hook(), vec![outside], 0.0, "told"),
            (hook(), vec![overtaken.clone()], 0.0, "warning"),
            (tool(), vec![running(90)], 0.0, "warning"),
            (tool(), vec![running(120)], 0.0, "told"),
            (tool(), vec![running(6000)], 0.0, "told"),
            (tool(), vec![running(300)], 200.0, "warning"),
            (tool(), vec![running(60); 3], 0.0, "told"),
            (tool(), vec![overtaken], 0.0, "warning"),
        ];
        for (item, running, longest_seconds, expected) in cases {
            let calls = timed(
                item,
                CallTiming {
                    running,
                    longest_seconds,
                    ..CallTiming::default()
                },
            );
            assert_eq!(answer(&calls, false), expected, "{calls:?}");
        }
    }

    #[test]
    fn slowness_is_measured_against_the_past_and_never_blamed() {
        // The quick calls, the slow ones, those in a row, their seconds, and the version before.
        let cases = [
            (hook(), (9, 2, 2, 20.0), false, "nothing"),
            (hook(), (9, 3, 3, 4.0), false, "nothing"),
            (hook(), (9, 3, 3, 5.0), false, "told"),
            (hook(), (0, 3, 3, 5.0), true, "told"),
            (hook(), (0, 3, 3, 5.0), false, "warning"),
            (hook(), (0, 3, 3, 15.0), false, "told"),
            (tool(), (9, 3, 3, 10.0), false, "told"),
            (tool(), (9, 4, 3, 10.0), false, "nothing"),
            (tool(), (0, 3, 3, 100.0), false, "nothing"),
        ];
        for (item, (quick_calls, slow_calls, slow_in_a_row, recent_seconds), was_quick, expected) in
            cases
        {
            let timing = CallTiming {
                quick_calls,
                slow_calls,
                slow_in_a_row,
                recent_seconds,
                ..CallTiming::default()
            };
            let calls = timed(item, timing);
            assert_eq!(answer(&calls, was_quick), expected, "{calls:?}");
        }
    }
}
