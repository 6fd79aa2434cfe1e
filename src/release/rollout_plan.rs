//! `[rollout]` in `release.toml`, and the one step that `release rollout --auto` takes by it. It
//! does no I/O.

use std::time::Duration;

use anyhow::Result;
use schemars::JsonSchema;
use serde::Deserialize;

use super::tally::Tally;
use crate::model::{Percent, Period, problem};

/// Only a sample of the reports is read, so a plan cannot ask for very many.
const HIGHEST_MIN_REPORTS: usize = 1000;

/// The steps of a staged rollout, and what lets it take the next one.
#[derive(Deserialize, JsonSchema)]
#[serde(default, deny_unknown_fields, rename_all = "kebab-case")]
pub struct RolloutPlan {
    /// With rising shares. After the last comes everyone.
    steps: Vec<Step>,
    /// How many of the machines that a step has added must see the release through its probation.
    min_reports: usize,
    /// The part of the machines, from 0 to 1, on which the release may fail.
    max_failure_rate: f64,
    /// Fewer failures than this hold a rollout, and do not withdraw it.
    min_failures: usize,
}

#[derive(Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
struct Step {
    percent: Percent,
    /// How long the rollout stays at this share, at least.
    #[serde(default)]
    wait: Period,
}

/// Where a rollout stands.
#[derive(Clone, Copy)]
pub struct Progress {
    pub percent: Percent,
    /// For how long it has been at that share.
    pub age: Duration,
    pub is_halted: bool,
}

/// What is to be done with a rollout.
#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Verdict {
    Widen(Percent),
    Withdraw,
    Wait,
}

impl Default for RolloutPlan {
    fn default() -> Self {
        Self {
            steps: Vec::new(),
            min_reports: 10,
            max_failure_rate: 0.05,
            min_failures: 2,
        }
    }
}

impl RolloutPlan {
    pub(super) fn validate(&self) -> Result<()> {
        let (what, hint) = if self.steps.is_empty() {
            (
                "it has no `steps`",
                "give some, such as [{ percent = 5, wait = \"2h\" }]",
            )
        } else if !self.steps.is_sorted_by(|a, b| a.percent < b.percent) {
            (
                "its `steps` do not rise",
                "give each a larger `percent` than the one before",
            )
        } else if !(0.0..1.0).contains(&self.max_failure_rate) {
            (
                "its `max-failure-rate` is not from 0 to below 1",
                "for 5%, write 0.05",
            )
        } else if !(1..=HIGHEST_MIN_REPORTS).contains(&self.min_reports) {
            ("its `min-reports` is out of range", "make it 1 to 1000")
        } else if self.min_failures == 0 {
            ("its `min-failures` is 0", "make it at least 1")
        } else {
            return Ok(());
        };
        Err(problem(format!("[rollout] cannot be used: {what}"), hint))
    }

    /// The verdict, and its reason. Whatever the reports say, it widens by one step, and only after
    /// that step's wait.
    pub fn decide(&self, progress: Progress, tally: &Tally) -> (Verdict, String) {
        let failures = tally.failures();
        let is_too_many =
            |others: usize| failures as f64 > self.max_failure_rate * (failures + others) as f64;
        // Failures come in before passes do. So machines on probation count as good when withdrawing,
        // and not when widening.
        if failures >= self.min_failures && is_too_many(tally.proved) {
            let tried = failures + tally.proved;
            return (
                Verdict::Withdraw,
                format!("it failed on {failures} of {tried} machines that reported"),
            );
        }

        let taken = self
            .steps
            .iter()
            .filter(|it| it.percent <= progress.percent)
            .count();
        let step = &self.steps[taken.saturating_sub(1)];
        let reached_before = taken
            .checked_sub(2)
            .map_or(0, |at| self.steps[at].percent.get());
        let passed = tally
            .passed_places
            .iter()
            .filter(|place| **place >= reached_before)
            .count();
        let on_probation = tally.proved - tally.passed;
        let obstacle = if progress.is_halted {
            "it is halted, until `hermesctl release rollout --percent` takes it up again".into()
        } else if is_too_many(tally.passed) {
            format!(
                "it failed on {failures} of the {} machines that have finished with it",
                failures + tally.passed
            )
        } else if progress.age < step.wait.0 {
            let minutes = (step.wait.0 - progress.age).as_secs().div_ceil(60);
            format!("this step lasts for {} more", Period::seconds(minutes * 60))
        } else if tally.partial {
            "not all reports could be read".into()
        } else if passed < self.min_reports {
            format!(
                "too few good reports have come from this step: {passed} of {}",
                self.min_reports
            )
        } else if on_probation > tally.passed {
            format!(
                "most machines that proved it have not reported the end of their probation: {on_probation} of {}",
                tally.proved
            )
        } else {
            let next = self.steps.get(taken).map_or(Percent::ALL, |it| it.percent);
            return (
                Verdict::Widen(next),
                format!("good reports from this step: {passed}; failures: {failures}"),
            );
        };
        (Verdict::Wait, obstacle)
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    const PLAN: &str = "steps = [{ percent = 5, wait = '1h' }, { percent = 25, wait = '2h' }]";

    fn at(percent: u8, minutes: u64) -> Progress {
        Progress {
            percent: percent.try_into().unwrap(),
            age: Duration::from_secs(minutes * 60),
            is_halted: false,
        }
    }

    /// Those that have passed are all at `place`.
    fn reports(passed: usize, place: u8, on_probation: usize, went_back: usize) -> Tally {
        Tally {
            passed,
            proved: passed + on_probation,
            went_back,
            passed_places: vec![place; passed],
            ..Tally::default()
        }
    }

    #[test]
    fn a_rollout_takes_one_step_and_only_on_evidence() {
        use Verdict::{Wait, Withdraw};
        let widen = |percent: u8| Verdict::Widen(percent.try_into().unwrap());
        let halted = Progress {
            is_halted: true,
            ..at(5, 999)
        };
        let partial = Tally {
            partial: true,
            ..reports(50, 0, 0, 0)
        };
        let cases = [
            ("enough", at(5, 60), reports(10, 0, 0, 0), widen(25)),
            (
                "a flood is still one step",
                at(5, 9999),
                reports(5000, 0, 0, 0),
                widen(25),
            ),
            (
                "a flood shortens no wait",
                at(5, 59),
                reports(5000, 0, 0, 0),
                Wait,
            ),
            ("silence", at(5, 9999), reports(0, 0, 0, 0), Wait),
            ("too few", at(5, 60), reports(9, 0, 0, 0), Wait),
            (
                "a proof is not a pass",
                at(5, 60),
                reports(0, 0, 50, 0),
                Wait,
            ),
            (
                "most have gone silent",
                at(5, 60),
                reports(10, 0, 11, 0),
                Wait,
            ),
            (
                "the step before does not count again",
                at(25, 120),
                reports(50, 4, 0, 0),
                Wait,
            ),
            (
                "the last step",
                at(25, 120),
                reports(10, 5, 0, 0),
                widen(100),
            ),
            (
                "below the first step",
                at(1, 60),
                reports(10, 0, 0, 0),
                widen(5),
            ),
            ("between steps", at(10, 60), reports(10, 0, 0, 0), widen(25)),
            ("one failure holds", at(5, 60), reports(10, 0, 0, 1), Wait),
            (
                "two withdraw, before the wait",
                at(5, 0),
                reports(0, 0, 10, 2),
                Withdraw,
            ),
            (
                "early failures among many",
                at(5, 60),
                reports(10, 0, 90, 2),
                Wait,
            ),
            (
                "failures within the rate",
                at(5, 60),
                reports(95, 0, 0, 5),
                widen(25),
            ),
            (
                "failures past it",
                at(5, 60),
                reports(94, 0, 0, 6),
                Withdraw,
            ),
            ("halted", halted, reports(50, 0, 0, 0), Wait),
            ("halted and failing", halted, reports(0, 0, 0, 2), Withdraw),
            ("not all was read", at(5, 60), partial, Wait),
        ];
        let plan: RolloutPlan = toml::from_str(PLAN).unwrap();
        for (name, progress, tally, expected) in cases {
            assert_eq!(plan.decide(progress, &tally).0, expected, "{name}");
        }
    }

    #[test]
    fn a_plan_that_cannot_work_is_refused() {
        for (text, complaint) in [
            (String::new(), "no `steps`"),
            (
                "steps = [{ percent = 5 }, { percent = 5 }]".into(),
                "do not rise",
            ),
            (format!("{PLAN}\nmax-failure-rate = 5"), "max-failure-rate"),
            (
                format!("{PLAN}\nmax-failure-rate = nan"),
                "max-failure-rate",
            ),
            (format!("{PLAN}\nmin-reports = 0"), "min-reports"),
            (format!("{PLAN}\nmin-failures = 0"), "min-failures"),
        ] {
            let error = toml::from_str::<RolloutPlan>(&text)
                .unwrap()
                .validate()
                .unwrap_err();
            assert!(error.to_string().contains(complaint), "{error}");
        }
    }
}
