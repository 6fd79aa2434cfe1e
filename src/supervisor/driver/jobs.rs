//! Starts and ends the processes of the jobs that the state machine has chosen.

use std::time::Duration;

use super::Driver;
use crate::apply::Journal;
use crate::hermes::{Home, shared};
use crate::lifecycle::apply_lock;
use crate::os::{Stamp, signals, wait_for};
use crate::state::{RunsUnder, State};
use crate::supervisor::events::{DriverInput, MonitorEvent};
use crate::supervisor::jobs::{Job, JobOrder, JobResult, Task, start_job};

const DISMISSAL_LIMIT: Duration = Duration::from_secs(2);

impl Driver<'_> {
    fn home_of(&self, profile: &str) -> Home {
        Home::named(&self.context.profile.home.root, profile)
    }

    /// A trial runs no jobs.
    pub(super) fn start_job(&mut self, Task { profile, job }: Task) {
        if self.is_done || self.record.runs_under == RunsUnder::Trial {
            return;
        }
        // The job reads both records.
        self.publish();
        let home = self.home_of(&profile);
        let file_stamp = self.file_stamps.get(&profile).copied().flatten();
        let [lines, results] = [self.inputs.clone(), self.inputs.clone()];
        self.job_process = start_job(
            &self.context.profile.env,
            &home,
            JobOrder { job, file_stamp },
            move |line| {
                drop(lines.send(DriverInput::Called(
                    profile.clone(),
                    MonitorEvent::Log(line),
                )))
            },
            move |result| drop(results.send(DriverInput::JobEnded(result))),
        );
    }

    pub(super) fn kill_job(&self) {
        if let Some(process) = self.job_process {
            signals::kill_tree(process);
        }
    }

    /// Ends a job that is still waiting for the apply lock. It would otherwise act after a `stop`
    /// or an `uninstall`.
    pub(super) fn dismiss_waiting_job(&self) {
        if let Some(process) = self.job_process
            && process.is_alive()
            && !apply_lock::is_held_by(&self.context.profile, process)
        {
            signals::kill_tree(process);
            wait_for(DISMISSAL_LIMIT, || (!process.is_alive()).then_some(()));
        }
    }

    /// A job in a profile that has been deleted or renamed would make its folder again.
    pub(super) fn drop_jobs_of_lost_profiles(&mut self) {
        let root = &self.context.profile.home.root;
        let is_lost = |profile: &str| {
            let home = Home::named(root, profile);
            !home.dir.exists() || shared::is_deleted(&home)
        };
        self.machine.jobs.drop_profiles(is_lost);
        if self
            .machine
            .jobs
            .running()
            .is_some_and(|task| is_lost(&task.profile))
        {
            self.kill_job();
        }
    }

    /// Notes what the running job's result means outside the state machine.
    pub(super) fn note_job_result(&mut self, result: &JobResult) {
        let Some(Task { profile, job }) = self.machine.jobs.running().cloned() else {
            return;
        };
        match job {
            Job::Follow if *result != JobResult::Killed => {
                let trouble = result
                    .error()
                    .map(|error| format!("a followed channel is not being followed: {error}"));
                self.note_trouble(&profile, "following", trouble);
            }
            // A journal that the job had to leave staged has had its try.
            Job::Settle { .. } => {
                let state = State::of(&self.home_of(&profile));
                if matches!(Journal::load(&state), Ok(Some(journal)) if !journal.needs_settling()) {
                    self.settled_journals
                        .insert(profile, Stamp::of(&state.journal()));
                }
            }
            _ => {}
        }
    }
}
