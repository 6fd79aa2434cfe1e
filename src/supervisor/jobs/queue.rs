//! Decides which job runs next, and which is tried again. It does no I/O.

use std::time::Duration;

use super::job::{Job, JobResult};
use crate::model::Backoff;

/// The gateway is down during a refit. One that takes longer is left to the next automatic apply.
const REFIT_LIMIT: Duration = Duration::from_secs(45);
const RETRIES: Backoff = Backoff::seconds(5, 900);

/// A job, with the name of the profile that it runs in.
#[derive(Clone, Debug, PartialEq)]
pub struct Task {
    pub profile: String,
    pub job: Job,
}

/// The jobs run one at a time. Times are readings of the state machine's clock.
#[derive(Default)]
pub struct JobQueue {
    running: Option<Task>,
    started_at: Duration,
    waiting: Vec<Task>,
    retries: Vec<Retry>,
}

struct Retry {
    task: Task,
    /// `None` once the task is back in the queue.
    due: Option<Duration>,
    pause: Duration,
}

impl Task {
    pub fn new(profile: &str, job: Job) -> Self {
        Self {
            profile: profile.to_owned(),
            job,
        }
    }
}

impl JobQueue {
    pub fn add(&mut self, task: Task) {
        if !self.waiting.contains(&task) {
            self.waiting.push(task);
        }
    }

    /// For work that must come before any apply that is waiting. Only refits come earlier, since
    /// all else needs the plugins fitted to the new Hermes.
    pub fn add_first(&mut self, task: Task) {
        let refits = self.waiting.iter().take_while(|it| it.job == Job::Refit);
        self.waiting.insert(refits.count(), task);
    }

    /// Whether the task is running, waiting, or to be tried again.
    pub fn has(&self, task: &Task) -> bool {
        let retried = self.retries.iter().map(|retry| &retry.task);
        let mut all = self.running.iter().chain(&self.waiting).chain(retried);
        all.any(|other| other == task)
    }

    pub fn running(&self) -> Option<&Task> {
        self.running.as_ref()
    }

    /// Drops the tasks that wait in the profiles which `is_lost` picks.
    pub fn drop_profiles(&mut self, is_lost: impl Fn(&str) -> bool) {
        self.waiting.retain(|task| !is_lost(&task.profile));
        self.retries.retain(|retry| !is_lost(&retry.task.profile));
    }

    /// Whether the next gateway has to wait for a job.
    pub fn holds_up_gateway(&self) -> bool {
        let first = self.waiting.first();
        let next = self.running.as_ref().or(first);
        next.is_some_and(|task| matches!(task.job, Job::Settle { .. } | Job::Refit))
            || first.is_some_and(|task| task.job == Job::Refit)
    }

    pub fn is_idle(&self) -> bool {
        self.running.is_none() && self.waiting.is_empty()
    }

    pub fn is_overdue(&self, now: Duration) -> bool {
        let is_refit = self.running().is_some_and(|task| task.job == Job::Refit);
        is_refit && now - self.started_at >= REFIT_LIMIT
    }

    /// Gives the task that was running.
    pub fn finish(&mut self, result: &JobResult, now: Duration) -> Option<Task> {
        let task = self.running.take()?;
        let earlier = self
            .retries
            .extract_if(.., |retry| retry.task == task)
            .last();
        if is_repeated(&task.job, result) {
            let pause = RETRIES.after(earlier.map(|retry| retry.pause));
            self.retries.push(Retry {
                task: task.clone(),
                due: Some(now + pause),
                pause,
            });
        }
        Some(task)
    }

    /// The profiles whose journals are due for another try. The caller looks whether each still
    /// needs one.
    pub fn take_due_settlings(&mut self, now: Duration) -> Vec<String> {
        let due = self.take_due(now, |job| matches!(job, Job::Settle { .. }));
        due.into_iter().map(|task| task.profile).collect()
    }

    fn take_due(&mut self, now: Duration, is_wanted: fn(&Job) -> bool) -> Vec<Task> {
        let mut due = Vec::new();
        for retry in &mut self.retries {
            if is_wanted(&retry.task.job) && retry.due.take_if(|at| *at <= now).is_some() {
                due.push(retry.task.clone());
            }
        }
        due
    }

    /// While Hermes is being updated, only a job that the next gateway waits for is started.
    pub fn start_next(&mut self, now: Duration, is_updating: bool) -> Option<Task> {
        for task in self.take_due(now, |job| !matches!(job, Job::Settle { .. })) {
            self.add(task);
        }
        let must_wait = self.running.is_some() || (is_updating && !self.holds_up_gateway());
        if must_wait || self.waiting.is_empty() {
            return None;
        }
        self.started_at = now;
        Some(self.running.insert(self.waiting.remove(0)).clone())
    }
}

/// `Job::GoBack` is repeated by the stabiliser, whose record outlives the supervisor.
fn is_repeated(job: &Job, result: &JobResult) -> bool {
    match job {
        Job::Apply => matches!(result, JobResult::Unavailable(_)),
        Job::Settle { .. } | Job::ReleaseHolds(_) => *result != JobResult::Done,
        _ => false,
    }
}
