//! The counts of the reports on one release.

use std::collections::BTreeMap;

use serde::Serialize;

use crate::package::{ErrorClass, ReleaseOutcome, Report};

/// How a release went on the machines that report. With a sample, the counts are the sample's.
#[derive(Clone, Debug, Default, Serialize)]
pub struct Tally {
    /// The machines that have a report, read or not.
    pub machines: usize,
    /// The reports that were read and are sound.
    pub read: usize,
    /// The machines that installed the release, whatever came of that.
    pub took: usize,
    /// The machines that proved the release, and have not found it failing since.
    pub proved: usize,
    /// Those of `proved` that saw it through its probation.
    pub passed: usize,
    pub went_back: usize,
    /// The machines that refused the release, or found it failing and did not roll back.
    pub failed: usize,
    pub errors: BTreeMap<ErrorClass, usize>,
    /// Files that are no report of a machine in the rollout.
    pub ignored: usize,
    /// Whether a limit or an error has kept the reader from much of what is there.
    pub partial: bool,
    /// The place in the rollout of each machine that has passed.
    #[serde(skip)]
    pub passed_places: Vec<u8>,
}

impl Tally {
    pub fn failures(&self) -> usize {
        self.went_back + self.failed
    }

    pub(super) fn add(&mut self, report: &Report) {
        self.read += 1;
        if !matches!(report.outcome, ReleaseOutcome::Refused(_)) {
            self.took += 1;
        }
        match report.outcome {
            ReleaseOutcome::Taken => {}
            ReleaseOutcome::Proven => self.proved += 1,
            ReleaseOutcome::Passed => {
                self.proved += 1;
                self.passed += 1;
                self.passed_places.push(report.id.place(&report.version));
            }
            ReleaseOutcome::WentBack(_) => self.went_back += 1,
            ReleaseOutcome::Failed(_) | ReleaseOutcome::Refused(_) => self.failed += 1,
        }
        if let Some(class) = report.outcome.error() {
            *self.errors.entry(class).or_default() += 1;
        }
    }
}
