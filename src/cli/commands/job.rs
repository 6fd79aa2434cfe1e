//! The hidden commands that the supervisor runs.

use anyhow::Result;
use clap::Subcommand;

use crate::cli::output::{Answer, Exit, outcome_answer};
use crate::cli::session::Session;
use crate::ops::{JobOrder, Trigger, is_worth_retrying, run_job};
use crate::supervisor::pump;

#[derive(Subcommand)]
pub enum JobCommand {
    Apply,
    Follow,
    Refit,
    Review,
    /// Replaces a supervisor that runs another version of this program. An older `self update`
    /// calls the new program by this name, so the name must stay.
    #[command(name = "hand-over")]
    ReplaceSupervisor,
    JoinServer,
    GoBack {
        probation: u64,
    },
    ReleaseHolds {
        probation: u64,
    },
    Settle {
        #[arg(long)]
        takeover: bool,
    },
}

impl JobCommand {
    pub fn run(&self, session: &Session) -> Result<Answer> {
        let context = session.context()?;
        match run_job(&context, self.order()) {
            Ok(Some(report)) => outcome_answer(session.terminal, &context, &report),
            Ok(None) => Ok(Answer::empty()),
            Err(error) if is_worth_retrying(&error) => {
                let mut answer = session.terminal.refuse(&error);
                answer.exit = Exit::TryLater;
                Ok(answer)
            }
            Err(error) => Err(error),
        }
    }

    fn order(&self) -> JobOrder {
        match *self {
            Self::Apply => JobOrder::AutoApply(Trigger::Change),
            Self::Follow => JobOrder::AutoApply(Trigger::Follow),
            Self::ReplaceSupervisor => JobOrder::ReplaceSupervisor,
            Self::Refit => JobOrder::AutoApply(Trigger::Update),
            Self::Review => JobOrder::Review,
            Self::JoinServer => JobOrder::JoinServer,
            Self::GoBack { probation } => JobOrder::GoBack { probation },
            Self::ReleaseHolds { probation } => JobOrder::ReleaseHolds { probation },
            Self::Settle { takeover } => JobOrder::Settle { takeover },
        }
    }
}

pub fn run_pump(session: &Session) -> Result<Answer> {
    pump(&session.context()?.profile, std::io::stdin().lock());
    Ok(Answer::empty())
}
