//! What the supervisor publishes about itself.

use std::collections::BTreeMap;
use std::path::PathBuf;

use anyhow::Result;
use serde::{Deserialize, Serialize};

use super::layout::State;
use crate::edit::{atomic, versioned};
use crate::hermes::gateway;
use crate::model::{Service, Sha256};
use crate::os::{ProcessId, files, is_locked_by};

const RECORD_FILE: &str = "supervisor.json";

/// What a supervisor runs under.
#[derive(Clone, Copy, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "lowercase")]
pub enum RunsUnder {
    Foreground,
    Detached,
    Service,
    /// `hermesctl try`. It ends when its standard input closes.
    Trial,
}

/// Why there is no gateway.
#[derive(Clone, Copy, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "kebab-case")]
pub enum Idle {
    Waiting,
    /// It was meant to end.
    Resting,
    GivenUp,
}

/// The supervisor's account of itself and its gateway, for commands to read.
#[derive(Clone, PartialEq, Serialize, Deserialize)]
pub struct SupervisorRecord {
    pub process: ProcessId,

    pub runs_under: RunsUnder,
    /// The build of its program, if it has said.
    pub build: Option<String>,
    /// The process that was started for our gateway. With a wrapper script, the gateway descends
    /// from it.
    pub child: Option<ProcessId>,
    /// A gateway run by hand that took the place of ours.
    pub displaced_by: Option<ProcessId>,
    /// How many times this supervisor has tried to start a gateway, or to have one started.
    pub launches: u64,
    pub last_ending: Option<Ending>,
    pub idle: Option<Idle>,
    pub is_quitting: bool,
    /// It has told the gateway to stop, in order to start another. A successor must finish that.
    #[serde(default)]
    pub is_replacing: bool,
    /// The running turns that it waits for, before it replaces the gateway.
    #[serde(default)]
    pub awaited_turns: u32,
    /// It is starting a gateway, and does not know its pid yet.
    #[serde(default)]
    pub is_spawning: bool,
    /// Its named profile has launched the gateway that serves all profiles, and does so again.
    #[serde(default)]
    pub is_forced: bool,
    /// What keeps it from part of its work, such as a channel that it cannot reach, by subject.
    #[serde(default)]
    pub troubles: BTreeMap<String, String>,
    /// The last service that was seen running the gateway. It is not to be raced at the next boot.
    pub last_service: Option<Service>,
    /// The watched run-time inputs as they were when this process, the gateway or its wrapper,
    /// started.
    pub watched: Option<(ProcessId, BTreeMap<String, Sha256>)>,
}

/// How the last gateway ended.
#[derive(Clone, PartialEq, Serialize, Deserialize)]
pub struct Ending {
    /// Which of the launches it was.
    pub launch: u64,
    pub how: String,
    /// Whether someone other than the supervisor told the gateway to stop.
    #[serde(default)]
    pub was_stopped: bool,
    /// Whether a kill or the machine ended it.
    #[serde(default)]
    pub is_from_outside: bool,
}

impl SupervisorRecord {
    pub fn ends_its_container(&self) -> bool {
        self.runs_under == RunsUnder::Foreground && self.process.is_in_container()
    }

    /// This process's, with what the last supervisor knew of a gateway that may have outlived it.
    pub fn succeeding(last: Option<Self>, runs_under: RunsUnder, build: String) -> Self {
        let last = last.as_ref();
        let child = last.and_then(|it| it.child).filter(|it| it.is_alive());
        Self {
            process: ProcessId::current(),

            runs_under,
            build: Some(build),
            child,
            displaced_by: last.and_then(|it| it.displaced_by),
            launches: 0,
            last_ending: None,
            idle: None,
            is_quitting: false,
            is_replacing: false,
            awaited_turns: 0,
            is_spawning: false,
            is_forced: child.is_some() && last.is_some_and(|it| it.is_forced),
            troubles: BTreeMap::new(),
            last_service: last.and_then(|it| it.last_service.clone()),
            watched: last.and_then(|it| it.watched.clone()),
        }
    }

    /// The last one published in this home, even by a supervisor that has since died. A record that
    /// was copied from another home does not count: a live supervisor is known by the lock that it
    /// holds.
    pub fn last(state: &State) -> Option<Self> {
        let record = Self::from_any_home(state)?;
        let holds_lock = record
            .process
            .is_alive()
            .then(|| is_locked_by(&state.supervisor_lock(), record.process.pid));
        holds_lock
            .flatten()
            .unwrap_or_else(|| !state.is_copy())
            .then(|| record.with_unrecorded_child())
    }

    /// A supervisor can die between starting a gateway and publishing its pid.
    fn with_unrecorded_child(mut self) -> Self {
        if self.is_spawning
            && !self.process.is_alive()
            && let Some(child) = gateway::find_launch(&self.launch_mark())
        {
            self.child = Some(child);
            self.is_spawning = false;
        }
        self
    }

    /// Names this supervisor's latest launch.
    pub fn launch_mark(&self) -> String {
        let ProcessId { pid, start, .. } = self.process;
        format!("{pid}-{start}-{}", self.launches)
    }

    /// It may be a copy of another home's. That is enough for a caller that checks by itself whose
    /// it is.
    pub fn from_any_home(state: &State) -> Option<Self> {
        versioned::read_disposable(&Self::path(state))
    }

    pub fn path(state: &State) -> PathBuf {
        state.run(RECORD_FILE)
    }

    pub fn live(state: &State) -> Option<Self> {
        Self::last(state).filter(|record| record.process.is_alive())
    }

    /// Makes no folder. The supervisor's lock lies in the same one, so it is missing only while
    /// someone deletes it.
    pub fn publish(&self, state: &State) -> Result<()> {
        let text = versioned::render(self)?;
        atomic::write_unsynced(&Self::path(state), text.as_bytes(), files::PRIVATE)
    }

    /// The key of a trouble in `troubles`. `served` names the profile, unless that is the
    /// supervisor's own.
    pub fn trouble_key(served: Option<&str>, subject: &str) -> String {
        served.map_or(subject.to_owned(), |profile| format!("{profile}/{subject}"))
    }

    pub fn troubles_of(&self, served: Option<&str>) -> Vec<&String> {
        let is_its = |key: &str| key.split_once('/').map(|(profile, _)| profile) == served;
        let own = self.troubles.iter().filter(|(key, _)| is_its(key));
        own.map(|(_, trouble)| trouble).collect()
    }

    pub fn started(&self, gateway: ProcessId) -> bool {
        self.child.is_some_and(|child| gateway.descends_from(child))
    }

    /// Whether the last launch answers a request that was sent after `before`. A launch that is
    /// being replaced does not: it came from an earlier request, such as a killed apply's.
    pub fn has_launched_since(&self, before: &Self) -> bool {
        self.launches > before.launches && !self.is_replacing
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_launch_that_is_being_replaced_is_not_the_one_that_was_asked_for() {
        let record = |launches, is_replacing| SupervisorRecord {
            launches,
            is_replacing,
            ..SupervisorRecord::succeeding(None, RunsUnder::Detached, String::new())
        };
        let before = record(4, true);
        for (now, is_answer) in [
            (record(4, true), false),
            (record(4, false), false),
            (record(5, true), false),
            (record(5, false), true),
            (record(6, false), true),
        ] {
            assert_eq!(now.has_launched_since(&before), is_answer);
        }
    }
}
