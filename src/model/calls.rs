//! How the calls of one hook, tool or provider's method go.

use serde::{Deserialize, Serialize};

use super::provides::{Item, ItemKind};

/// A hook or a tool that has failed at each of this many calls, and never worked, is broken.
pub const CALLS_TO_JUDGE: u64 = 3;
/// A good tool answers a wrong request with an error, and the model tries again. So it takes a
/// longer run of those, unless the tool has given nothing else in several turns.
const ERROR_RESULTS_TO_JUDGE: u64 = 5;

/// The calls of one hook or tool in the running gateway.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Calls {
    #[serde(flatten)]
    pub item: Item,
    pub calls: u64,
    pub errors: u64,
    pub errors_in_a_row: u64,
    /// The exception's type and place, or the type of the result that Hermes rejects.
    pub last_error: Option<String>,
    pub last_error_kind: Option<ErrorKind>,
    /// Whether a server or the machine is behind that exception.
    pub is_outage: bool,
    /// The separate turns in which it failed for a defect in its own code, such as a missing name.
    #[serde(default)]
    pub defect_turns: u64,
    /// The separate turns in which it failed, and the model's arguments to a tool may be the cause.
    #[serde(default)]
    pub argument_turns: u64,
    #[serde(default)]
    pub timing: CallTiming,
}

/// How a call has failed.
#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "kebab-case")]
pub enum ErrorKind {
    Raised,
    /// It gave back nothing but an error.
    ErrorResult,
    RejectedResult,
}

/// How long the calls take. The seconds are those in which the gateway could run.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
pub struct CallTiming {
    /// Whether a turn has to wait for each call, whatever the user has asked for. So it is for a hook.
    pub is_awaited: bool,
    /// Those under a second.
    pub quick_calls: u64,
    pub slow_calls: u64,
    pub slow_in_a_row: u64,
    /// The shortest of the last three.
    pub recent_seconds: f64,
    pub longest_seconds: f64,
    pub running: Vec<RunningCall>,
}

/// A call that has been running for some seconds.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
pub struct RunningCall {
    pub seconds: u64,
    pub place: Option<String>,
    /// Whether it waits for a server or for another program.
    pub waits_outside: bool,
    /// Whether it runs on the gateway's event loop, which does nothing else meanwhile.
    pub blocks_loop: bool,
    /// Whether a later call has ended.
    pub is_overtaken: bool,
}

impl Calls {
    pub fn has_always_failed(&self) -> bool {
        self.errors == self.calls && self.calls >= CALLS_TO_JUDGE
    }

    /// Whether the errors are the plugin's own. A tool's error may come from the model's arguments or
    /// from the world, so only a defect counts there. A hook that is given those arguments has several turns.
    pub fn is_broken_by_itself(&self) -> bool {
        let is_own = match self.item.kind {
            ItemKind::Tool => self.defect_turns >= CALLS_TO_JUDGE,
            _ => !self.is_outage && !(1..CALLS_TO_JUDGE).contains(&self.argument_turns),
        };
        self.has_always_failed() && is_own
    }

    /// It has never worked, but has been called too seldom to judge.
    pub fn is_in_doubt(&self) -> bool {
        self.errors == self.calls && (1..CALLS_TO_JUDGE).contains(&self.calls)
    }

    pub fn keeps_failing(&self) -> bool {
        let may_be_misused = self.has_worked() || self.argument_turns < CALLS_TO_JUDGE;
        if self.last_error_kind == Some(ErrorKind::ErrorResult) && may_be_misused {
            self.errors_in_a_row >= ERROR_RESULTS_TO_JUDGE
        } else {
            self.errors_in_a_row >= CALLS_TO_JUDGE
        }
    }

    pub fn has_worked(&self) -> bool {
        self.calls > self.errors
    }

    /// Whether a hook that has never returned is stuck on the event loop, in its own code.
    pub fn has_frozen_loop(&self, for_seconds: u64) -> bool {
        let is_own = |call: &RunningCall| {
            call.blocks_loop && !call.waits_outside && call.seconds >= for_seconds
        };
        self.timing.is_awaited && !self.has_worked() && self.timing.running.iter().any(is_own)
    }

    /// Whether it has worked, and each of its calls was quick.
    pub fn has_been_quick(&self) -> bool {
        self.has_worked() && self.timing.quick_calls > 0 && self.timing.slow_calls == 0
    }

    /// What has gone wrong, if its last call failed.
    pub fn complaint(&self) -> Option<String> {
        let how_often = match (self.errors_in_a_row, self.has_worked()) {
            (0, _) => return None,
            (1, false) => "its only call".to_owned(),
            (1, true) => "its last call".to_owned(),
            (count, false) => format!("each of its {count} calls"),
            (count, true) => format!("its last {count} calls"),
        };
        let item = &self.item;
        let error = self.last_error.as_deref().unwrap_or("an error");
        Some(match self.last_error_kind {
            None | Some(ErrorKind::Raised) => format!("{item} raised at {how_often}: {error}"),
            Some(ErrorKind::ErrorResult) => {
                format!("{item} gave back only an error at {how_often}")
            }
            Some(ErrorKind::RejectedResult) => {
                format!("Hermes rejected what {item} gave back at {how_often}: {error}")
            }
        })
    }
}
