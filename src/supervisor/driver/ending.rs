//! Works out how a gateway ended: on purpose, for a restart, or in a crash.

use std::process::ExitStatus;
use std::time::Duration;

use jiff::ZonedDateTime;

use super::{Driver, names_of};
use crate::health::stop_signal_was_planned;
use crate::hermes::{EndCause, Updater, gateway};
use crate::logs::Stream;
use crate::os::signals;
use crate::service::Ownership;
use crate::state::{CRASH_LOOP, Ending};
use crate::supervisor::events::Job;
use crate::supervisor::world::{End, Event};

const LOG_DELAY: Duration = Duration::from_millis(200);
const LONGEST_LAST_WORDS: usize = 300;

impl Driver<'_> {
    pub(super) fn ended(&mut self, status: Option<ExitStatus>) -> Event {
        if !self.machine.is_stopping() {
            self.guard.stand_back_for_hermes();
        }
        self.ensure_home_is_ours();
        let home = &self.context.profile.home;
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
            self.jobs.postpone_waiter(&self.context.profile);
            let with_file = self.profiles().filter(|it| it.state.file_path().exists());
            for name in names_of(with_file) {
                self.jobs.add_first(&name, Job::Refit);
            }
        }
        let was_told_to_stop = self.machine.is_stopping() && !self.machine.is_waiting_for_turns();
        let end = match cause {
            EndCause::Stopped | EndCause::Misconfigured => End::OnPurpose,
            // That is how its own service manager restarts it.
            EndCause::Signalled if !is_ours => End::Harmless,
            EndCause::Restart => End::Harmless,
            EndCause::Signalled | EndCause::Crashed => {
                End::Crash(self.context.report.redact(&how) + &self.last_words())
            }
        };
        self.record_ending(how, cause == EndCause::Stopped && !was_told_to_stop);
        Event::Ended {
            end,
            was_ready: said.is_running(),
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
        let line = lines.last().map(|line| {
            line.trim()
                .chars()
                .take(LONGEST_LAST_WORDS)
                .collect::<String>()
        });
        line.map(|line| format!("; its last output was: {line}"))
            .unwrap_or_default()
    }

    pub(super) fn record_ending(&mut self, how: String, was_stopped: bool) {
        self.log(&format!("the gateway {how}"));
        let how = self.context.report.redact(&how);
        self.record.last_ending = Some(Ending {
            launch: self.launch,
            how,
            was_stopped,
        });
    }
}
