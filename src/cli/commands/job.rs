//! The hidden commands that the supervisor runs.

use anyhow::Result;
use clap::Subcommand;

use crate::cli::output::{Answer, Exit, outcome_answer};
use crate::cli::session::Session;
use crate::model::is_caused_by;
use crate::ops::{JobOrder, Trigger, is_worth_retrying, run_job};
use crate::supervisor::{PARCEL_VARIABLE, Parcel, Rejected, pump};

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
    /// Sends one parcel from the outbox.
    Send {
        #[arg(env = PARCEL_VARIABLE)]
        parcel: String,
    },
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
        let order = match *self {
            Self::Send { ref parcel } => return send(session, &serde_json::from_str(parcel)?),
            Self::Apply => JobOrder::AutoApply(Trigger::Change),
            Self::Follow => JobOrder::AutoApply(Trigger::Follow),
            Self::ReplaceSupervisor => JobOrder::ReplaceSupervisor,
            Self::Refit => JobOrder::AutoApply(Trigger::Update),
            Self::Review => JobOrder::Review,
            Self::JoinServer => JobOrder::JoinServer,
            Self::GoBack { probation } => JobOrder::GoBack { probation },
            Self::ReleaseHolds { probation } => JobOrder::ReleaseHolds { probation },
            Self::Settle { takeover } => JobOrder::Settle { takeover },
        };
        let context = session.context()?;
        match run_job(&context, order) {
            Ok(Some(report)) => outcome_answer(session.terminal, &context, &report),
            Ok(None) => Ok(Answer::empty()),
            Err(error) if is_worth_retrying(&error) => Ok(refuse(session, &error, Exit::TryLater)),
            Err(error) => Err(error),
        }
    }
}

fn send(session: &Session, parcel: &Parcel) -> Result<Answer> {
    match parcel.send_once(&session.context()?.profile) {
        Ok(()) => Ok(Answer::empty()),
        Err(error) if is_caused_by::<Rejected>(&error) => {
            Ok(refuse(session, &error, Exit::Rejected))
        }
        Err(error) => Err(error),
    }
}

fn refuse(session: &Session, error: &anyhow::Error, exit: Exit) -> Answer {
    let mut answer = session.terminal.refuse(error);
    answer.exit = exit;
    answer
}

pub fn run_pump(session: &Session, echoes: bool) -> Result<Answer> {
    pump(&session.context()?.profile, std::io::stdin().lock(), echoes);
    Ok(Answer::empty())
}
