//! Whether an apply commits, goes back or waits. It does no I/O.

use crate::health::Finding;
use crate::state::Outcome;

/// What a proof has shown.
#[derive(Clone, Debug, PartialEq)]
pub enum Verdict {
    Healthy,
    /// Not healthy, or not known to be, but no worse than before.
    Lacking(Finding),
    Worse(Finding),
    /// The proof ended for a reason that says nothing about the generation.
    Void(Interruption),
}

/// Why a proof ended without a result.
#[derive(Clone, Debug, PartialEq)]
pub enum Interruption {
    /// Someone stopped the supervisor or the gateway, whichever is named.
    Stopped(&'static str),
    /// The person who ran the command has pressed Ctrl-C.
    Cancelled,
    SupervisorDied,
    /// A client of Hermes started its own gateway first, with other files than the new ones.
    Overtaken,
    HermesBroken(Box<Finding>),
}

/// What the decision needs to know besides the verdict.
#[derive(Clone, Copy)]
pub struct Situation {
    /// Whether undoing would change anything that the gateway runs with.
    pub has_way_back: bool,
    /// False under `--no-verify`.
    pub is_proving: bool,
}

/// What an apply does once its proof has ended.
#[derive(Debug, PartialEq)]
pub enum Decision {
    Commit(Outcome, Option<Finding>),
    GoBack(Finding),
    /// Keep the files and the journal, for a later start to prove or revert. Nothing is held.
    LeaveStaged {
        failure: Finding,
        /// Whether the next supervisor is to do that at once.
        resumes: bool,
    },
}

/// What the earlier generation's own proof means for the change that was undone.
#[derive(Debug, PartialEq)]
pub enum Aftermath {
    /// The change was the cause, and stays undone.
    RolledBack,
    /// The same failure shows without the change, which is therefore put back.
    Reinstate,
    /// No gateway starts with the change or without it. It stays undone, but is not held for good.
    NothingStarts(Finding),
    /// The way back has a failure of its own.
    RollbackFailed(Finding),
}

pub fn decide(verdict: Verdict, situation: Situation) -> Decision {
    match verdict {
        Verdict::Healthy if situation.is_proving => Decision::Commit(Outcome::Proven, None),
        Verdict::Healthy => Decision::Commit(Outcome::Unverified, None),
        Verdict::Worse(failure) if situation.has_way_back => Decision::GoBack(failure),
        Verdict::Worse(failure) | Verdict::Lacking(failure) => {
            Decision::Commit(Outcome::LeftInPlace, Some(failure))
        }
        Verdict::Void(Interruption::Cancelled) if situation.has_way_back => {
            Decision::GoBack(Interruption::Cancelled.into_failure())
        }
        Verdict::Void(interruption) => {
            let resumes = interruption == Interruption::SupervisorDied;
            Decision::LeaveStaged {
                failure: interruption.into_failure(),
                resumes,
            }
        }
    }
}

/// `first` is why the change was undone, and `control` is how the earlier generation then did.
pub fn after_going_back(first: &Finding, control: Verdict) -> Aftermath {
    match control {
        Verdict::Healthy | Verdict::Lacking(_) => Aftermath::RolledBack,
        Verdict::Worse(second)
            if first.is_reproduced_by(&second) && !first.is_outage_of_gateway() =>
        {
            Aftermath::Reinstate
        }
        Verdict::Worse(second) if first.is_reproduced_by(&second) => {
            Aftermath::NothingStarts(second)
        }
        // An outage may spoil the earlier generation's last tier, whatever sank the new one.
        Verdict::Worse(second) if second.is_transient => Aftermath::RolledBack,
        Verdict::Worse(second) => Aftermath::RollbackFailed(second),
        Verdict::Void(Interruption::HermesBroken(second)) => Aftermath::NothingStarts(*second),
        Verdict::Void(interruption) => Aftermath::RollbackFailed(interruption.into_failure()),
    }
}

impl Interruption {
    fn into_failure(self) -> Finding {
        let start = "`hermesctl start` proves it, or goes back";
        match self {
            Self::Stopped(what) => {
                Finding::new(format!("{what} was stopped before the proof"), start)
            }
            Self::Cancelled => Finding::new(
                "interrupted before the proof",
                "run the command again when you are ready",
            ),
            Self::SupervisorDied => Finding::new("the supervisor died before the proof", start),
            Self::Overtaken => {
                Finding::new("a client of Hermes kept starting its own gateway", start)
            }
            Self::HermesBroken(failure) => *failure,
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::health::Subject;

    fn of_gateway(symptom: &str) -> Finding {
        Finding::new(symptom, "see the logs")
    }

    fn of_plugin(label: &str, symptom: &str) -> Finding {
        Finding {
            subject: Subject::plugin(label),
            ..of_gateway(symptom)
        }
    }

    fn outage(label: &str, symptom: &str) -> Finding {
        Finding {
            is_transient: true,
            ..of_plugin(label, symptom)
        }
    }

    #[test]
    fn only_a_worse_result_with_a_way_back_goes_back() {
        let failure = || of_plugin("notes", "no");
        let left = || Decision::Commit(Outcome::LeftInPlace, Some(failure()));
        let cases = [
            (
                Verdict::Healthy,
                true,
                true,
                Decision::Commit(Outcome::Proven, None),
            ),
            (
                Verdict::Healthy,
                false,
                true,
                Decision::Commit(Outcome::Proven, None),
            ),
            (
                Verdict::Healthy,
                true,
                false,
                Decision::Commit(Outcome::Unverified, None),
            ),
            (Verdict::Lacking(failure()), true, true, left()),
            (Verdict::Worse(failure()), false, true, left()),
            (
                Verdict::Worse(failure()),
                true,
                true,
                Decision::GoBack(failure()),
            ),
            (
                Verdict::Worse(failure()),
                true,
                false,
                Decision::GoBack(failure()),
            ),
        ];
        for (verdict, has_way_back, is_proving, decision) in cases {
            assert_eq!(
                decide(
                    verdict,
                    Situation {
                        has_way_back,
                        is_proving
                    }
                ),
                decision
            );
        }
    }

    #[test]
    fn an_interrupted_proof_blames_nothing_and_only_a_death_resumes_it() {
        let cases = [
            (
                Interruption::Stopped("the gateway"),
                "the gateway was stopped before the proof",
                false,
            ),
            (
                Interruption::SupervisorDied,
                "the supervisor died before the proof",
                true,
            ),
            (
                Interruption::HermesBroken(of_gateway("bad import").into()),
                "bad import",
                false,
            ),
        ];
        for (interruption, message, is_resumed) in cases {
            let decision = decide(
                Verdict::Void(interruption),
                Situation {
                    has_way_back: true,
                    is_proving: true,
                },
            );
            let Decision::LeaveStaged { failure, resumes } = decision else {
                panic!("{decision:?}")
            };
            assert_eq!((failure.message.as_str(), resumes), (message, is_resumed));
        }
    }

    #[test]
    fn the_earlier_generation_shows_whether_the_change_was_the_cause() {
        use Aftermath::*;
        let raises = || of_plugin("notes", "raises");
        let exits = || of_gateway("exits");
        let cases = [
            (raises(), Verdict::Healthy, RolledBack),
            (outage("notes", "down"), Verdict::Healthy, RolledBack),
            (raises(), Verdict::Lacking(raises()), RolledBack),
            (
                raises(),
                Verdict::Worse(outage("relay", "down")),
                RolledBack,
            ),
            (raises(), Verdict::Worse(raises()), Reinstate),
            (
                outage("notes", "refused"),
                Verdict::Worse(outage("notes", "timed out")),
                Reinstate,
            ),
            (
                outage("notes", "down"),
                Verdict::Worse(outage("relay", "down")),
                RolledBack,
            ),
            (exits(), Verdict::Worse(exits()), NothingStarts(exits())),
            (
                raises(),
                Verdict::Void(Interruption::HermesBroken(exits().into())),
                NothingStarts(exits()),
            ),
            (
                raises(),
                Verdict::Worse(of_plugin("notes", "other")),
                RollbackFailed(of_plugin("notes", "other")),
            ),
            (
                raises(),
                Verdict::Worse(of_plugin("tidy", "raises")),
                RollbackFailed(of_plugin("tidy", "raises")),
            ),
            (
                outage("notes", "down"),
                Verdict::Worse(exits()),
                RollbackFailed(exits()),
            ),
        ];
        for (first, control, aftermath) in cases {
            assert_eq!(after_going_back(&first, control), aftermath);
        }
    }
}
