//! Compares what has happened with the right answer.

use std::collections::BTreeSet;
use std::fmt;

use crate::event::{Answer, Run};
use crate::watch::Seen;

/// How a run can go wrong.
#[derive(Clone, Copy, Debug, PartialEq)]
enum Mistake {
    FalseAction,
    /// It was not told, or did not get the restart or the way back that it needed.
    MissedHarm,
    FalseAlarm,
    /// The event could not be played, so the run shows nothing.
    NotRun,
}

pub struct Score<'a> {
    run: &'a Run,
    seen: Result<Seen, String>,
    mistakes: Vec<Mistake>,
}

pub struct Totals<'a>(&'a [Score<'a>]);

impl<'a> Score<'a> {
    pub fn of(run: &'a Run, seen: Result<Seen, String>) -> Self {
        let mistakes = seen
            .as_ref()
            .map_or(vec![Mistake::NotRun], |seen| mistakes(run, seen));
        Self {
            run,
            seen,
            mistakes,
        }
    }

    fn seconds_to_tell(&self) -> Option<f64> {
        let first = self.seen.as_ref().ok()?.messages.first()?;
        // What an apply has refused is told before the event begins.
        (self.run.right_answer() != Answer::Nothing).then_some(first.0.max(0.0))
    }
}

fn mistakes(run: &Run, seen: &Seen) -> Vec<Mistake> {
    let right = run.right_answer();
    let may_restart = run.event.ends_gateway || matches!(right, Answer::Restart | Answer::GoBack);
    let has_acted =
        (seen.has_gone_back && right != Answer::GoBack) || (seen.has_restarted && !may_restart);
    let has_alarmed = !seen.messages.is_empty() || seen.last_complaint.is_some();
    let found = [
        (Mistake::FalseAction, has_acted),
        (Mistake::MissedHarm, !seen.includes(right)),
        (Mistake::FalseAlarm, right == Answer::Nothing && has_alarmed),
    ];
    found
        .into_iter()
        .filter(|(_, holds)| *holds)
        .map(|(mistake, _)| mistake)
        .collect()
}

impl fmt::Display for Score<'_> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let Self {
            run,
            seen,
            mistakes,
        } = self;
        let mark = if mistakes.is_empty() {
            "right"
        } else {
            "WRONG"
        };
        write!(f, "{mark} {} {:?}", run.name, run.right_answer())?;
        if let Some(seconds) = self.seconds_to_tell() {
            write!(f, ", told after {seconds:.0} s")?;
        }
        if mistakes.is_empty() {
            return Ok(());
        }
        write!(
            f,
            ": {mistakes:?}\n  {} ({})",
            run.event.story, run.event.report
        )?;
        match seen {
            Err(why) => write!(f, "\n  {}", why.trim().replace('\n', "\n  ")),
            Ok(seen) => {
                write!(
                    f,
                    "\n  restarted: {}; went back: {}",
                    seen.has_restarted, seen.has_gone_back
                )?;
                let texts = seen
                    .messages
                    .iter()
                    .map(|(_, text)| text)
                    .chain(&seen.last_complaint);
                texts
                    .into_iter()
                    .try_for_each(|text| write!(f, "\n  {}", text.trim().replace('\n', "\n  ")))
            }
        }
    }
}

impl<'a> Totals<'a> {
    pub fn of(scores: &'a [Score<'a>]) -> Self {
        Self(scores)
    }

    pub fn is_flawless(&self) -> bool {
        !self.0.is_empty() && self.0.iter().all(|score| score.mistakes.is_empty())
    }
}

impl fmt::Display for Totals<'_> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let count = |is_counted: &dyn Fn(&Score) -> bool| {
            let runs: Vec<_> = self.0.iter().filter(|it| is_counted(it)).collect();
            let events: BTreeSet<_> = runs.iter().map(|it| &it.run.event.name).collect();
            format!("{} runs, of {} events", runs.len(), events.len())
        };
        writeln!(
            f,
            "Harms:         {}",
            count(&|it| it.run.right_answer() != Answer::Nothing)
        )?;
        writeln!(
            f,
            "Innocent:      {}",
            count(&|it| it.run.right_answer() == Answer::Nothing)
        )?;
        for (name, mistake) in [
            ("False actions:", Mistake::FalseAction),
            ("Missed harms: ", Mistake::MissedHarm),
            ("False alarms: ", Mistake::FalseAlarm),
            ("Not run:      ", Mistake::NotRun),
        ] {
            writeln!(f, "{name} {}", count(&|it| it.mistakes.contains(&mistake)))?;
        }
        let mut times: Vec<f64> = self.0.iter().filter_map(Score::seconds_to_tell).collect();
        times.sort_by(f64::total_cmp);
        match times.last() {
            Some(longest) => write!(
                f,
                "Time to tell:  {:.0} s at the median, {longest:.0} s at most",
                times[times.len() / 2]
            ),
            None => Ok(()),
        }
    }
}
