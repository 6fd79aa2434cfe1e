//! Works out how a gateway ended: on purpose, for a restart, or in a crash.

use std::process::ExitStatus;
use std::time::Duration;

use jiff::ZonedDateTime;

use super::{Driver, names_of};
use crate::apply::finish_data_changes;
use crate::health::{EndingNote, stop_signal_was_planned};
use crate::hermes::{EndCause, Updater, gateway};
use crate::logs::{LAST_OUTPUT, Stream};
use crate::model::Label;
use crate::os::{ProcessId, files, signals};
use crate::profile::Profile;
use crate::service::Ownership;
use crate::state::{CRASH_LOOP, CrashCause, Ending, Stability};
use crate::supervisor::jobs::{Job, Task};
use crate::supervisor::world::{End, Event};

const LOG_DELAY: Duration = Duration::from_millis(200);
const LONGEST_LAST_WORDS: usize = 300;

impl Driver<'_> {
    pub(super) fn ended(&mut self, status: Option<ExitStatus>) -> Event {
        if !self.machine.is_stopping() {
            self.guard.stand_back_for_hermes();
        }
        self.ensure_home_is_ours();
        let context = self.context;
        let home = &context.profile.home;
        let tracked = self
            .machine
            .gateway()
            .map(|(process, owner)| (process, *owner == Ownership::Ours));
        let is_ours = tracked.is_some_and(|(_, is_ours)| is_ours);
        // The end of our own child sweeps its group. An adopted one's is swept here.
        if let Some((adopted, _)) = tracked
            && is_ours
            && !self.has_child
        {
            signals::sweep_group(adopted);
        }
        let process = self.inner.or(tracked.map(|(process, _)| process));
        self.record.child = None;
        self.has_child = false;
        // No process may have the plugins loaded again for a long time.
        self.finish_data_changes();
        // A gateway that has won the race may have loaded the same generation, so a proof goes on.
        if is_ours && !self.world.is_ready && !self.machine.is_stopping() && self.has_rival(process)
        {
            self.log("the gateway made way for another process that has Hermes's lock");
            return Event::Ended {
                end: End::TurnedAway,
                was_ready: false,
            };
        }
        let said = process
            .and_then(|process| gateway::state_of(home, process))
            .unwrap_or_default();
        let code = status.and_then(|status| status.code());
        let how = match (code, status) {
            (Some(code), _) => format!("exited with code {code}"),
            (None, Some(status)) => format!("was ended by {status}"),
            (None, None) => "ended".into(),
        };
        let how = how
            + &said
                .exit_reason
                .as_ref()
                .map(|reason| format!(" ({reason})"))
                .unwrap_or_default();
        let was_planned = |process| {
            let mut profiles = self.profiles();
            profiles.find_map(|profile| stop_signal_was_planned(&profile.state, process))
        };
        let cause = said.end_cause(code, process.and_then(was_planned));
        if cause == EndCause::Restart && Updater::marked(home).is_some() {
            // A job that is waiting for Hermes's updater makes way for the refits.
            if let Some(running) = self.machine.jobs.running().cloned() {
                self.dismiss_waiting_job();
                self.machine.jobs.add(running);
            }
            let with_file = self.profiles().filter(|it| it.state.file_path().exists());
            for name in names_of(with_file) {
                self.machine.jobs.add_first(Task::new(&name, Job::Refit));
            }
        }
        let was_told_to_stop = self.machine.is_stopping() && !self.machine.is_waiting_for_turns();
        let end = match cause {
            EndCause::Stopped | EndCause::Misconfigured => End::OnPurpose,
            // SIGTERM is a request, whoever sends it.
            EndCause::Signalled | EndCause::Restart => End::Harmless,
            EndCause::Crashed => {
                let words = self.context.report.redact(&how) + &self.last_words();
                let note = process.and_then(|process| self.ending_note(process));
                let has_room = files::has_room(&self.context.profile.state.run(""));
                End::Crash(
                    words,
                    crash_cause(status.map(signals::is_from_outside), note, has_room),
                )
            }
        };
        self.record_ending(how, cause == EndCause::Stopped && !was_told_to_stop);
        if let Some(ending) = &mut self.record.last_ending {
            ending.is_from_outside =
                cause == EndCause::Signalled || matches!(end, End::Crash(_, CrashCause::Outside));
        }
        Event::Ended {
            end,
            was_ready: said.is_running(),
        }
    }

    /// `ended` is our own gateway. If the lock names it, what holds the lock is one of its children.
    fn has_rival(&self, ended: Option<ProcessId>) -> bool {
        let home = &self.context.profile.home;
        gateway::is_lock_taken(home) && !ended.is_some_and(|it| gateway::has_had_lock(home, it))
    }

    pub(super) fn finish_data_changes(&mut self) {
        let results: Vec<_> = self.profiles().map(finish_data_changes).collect();
        for error in results.into_iter().filter_map(Result::err) {
            self.log(&format!("{error:#}"));
        }
    }

    /// What the gateway noted, if its own code ended it.
    fn ending_note(&self, process: ProcessId) -> Option<CrashCause> {
        let mut cause = None;
        for Profile { home, state, .. } in self.profiles() {
            let Some(note) = EndingNote::of(state, process) else {
                continue;
            };
            let Some(label) = note.plugin else {
                cause = Some(CrashCause::Inside);
                continue;
            };
            return Some(CrashCause::Plugin(self.in_gateway(&home.profile, label)));
        }
        cause
    }

    /// The label that tells a profile's plugin from those of the gateway's other profiles.
    pub(super) fn in_gateway(&self, profile: &str, label: Label) -> Label {
        match self.as_served(profile) {
            Some(served) => Stability::served_label(served, &label),
            None => label,
        }
    }

    /// The end of the gateway's output. It is read only in a crash loop, since that takes time.
    fn last_words(&self) -> String {
        let is_loop =
            self.machine.stability().crashes.len() + 1 >= CRASH_LOOP && !self.machine.is_stopping();
        if !is_loop {
            return String::new();
        }
        let Some(since) = self.tracked_since else {
            return String::new();
        };
        // Another process writes the log, and may be a moment behind.
        std::thread::sleep(LOG_DELAY);
        let lines = self
            .context
            .profile
            .log(Stream::Gateway)
            .lines_since(since, &ZonedDateTime::now());
        // Python's report of a fatal signal ends with a list of modules, which explains nothing.
        let fatal = lines
            .iter()
            .rfind(|line| line.contains("Fatal Python error"));
        let line = fatal.or(lines.last()).map(|line| {
            line.trim()
                .chars()
                .take(LONGEST_LAST_WORDS)
                .collect::<String>()
        });
        line.map(|line| format!("{LAST_OUTPUT}{line}"))
            .unwrap_or_default()
    }

    pub(super) fn record_ending(&mut self, how: String, was_stopped: bool) {
        self.log(&format!("the gateway {how}"));
        let how = self.context.report.redact(&how);
        self.record.last_ending = Some(Ending {
            launch: self.launch,
            how,
            was_stopped,
            is_from_outside: false,
        });
    }
}

/// `is_killed` is `None` where the exit status could not be seen. `note` is the gateway's own word.
fn crash_cause(is_killed: Option<bool>, note: Option<CrashCause>, has_room: bool) -> CrashCause {
    match (note, is_killed) {
        _ if !has_room => CrashCause::Outside,
        (Some(cause), _) => cause,
        (None, Some(true)) => CrashCause::Outside,
        (None, Some(false)) => CrashCause::Inside,
        (None, None) => CrashCause::Unknown,
    }
}

#[cfg(test)]
mod tests {
    use super::CrashCause::*;
    use super::*;

    #[test]
    fn a_crash_is_the_machines_unless_something_inside_caused_it() {
        let notes = || Plugin("notes".into());
        let cases = [
            ("it exits", Some(false), None, true, Inside),
            ("it is killed", Some(true), None, true, Outside),
            (
                "a plugin kills it",
                Some(true),
                Some(notes()),
                true,
                notes(),
            ),
            (
                "the disk is full",
                Some(false),
                Some(notes()),
                false,
                Outside,
            ),
            ("a service ran it", None, None, true, Unknown),
            (
                "a service ran it, and a plugin ended it",
                None,
                Some(notes()),
                true,
                notes(),
            ),
        ];
        for (name, is_killed, note, has_room, cause) in cases {
            assert_eq!(crash_cause(is_killed, note, has_room), cause, "{name}");
        }
    }
}
