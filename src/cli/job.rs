//! `hermesctl job`: what the supervisor runs by itself. Whatever is printed goes to its log.

use std::time::Duration;

use anyhow::Result;
use clap::Subcommand;
use serde_json::json;

use super::apply::ProofFlags;
use super::{Answer, Exit, Session, outcome};
use crate::apply::{
    ApplyReport, ApplyRequest, Mode, Options, Proposal, Refresh, Transaction, Workspace, probation,
    replace_older_supervisor,
};
use crate::control::{Idle, RunsUnder, SupervisorRecord};
use crate::edit::text;
use crate::health::{Failure, Probation};
use crate::hermes::startup::HermesBroken;
use crate::hermes::{Host, gateway};
use crate::model::{Period, is_caused_by};
use crate::os::Stamp;
use crate::package::Unavailable;
use crate::service::{self, Ownership};
use crate::state::{History, Outcome, ProbationResult, Stability};
use crate::supervisor::SETTLED_FILE;

const LOCK_PATIENCE: Duration = Duration::from_secs(10);

#[derive(Subcommand)]
pub enum JobCommand {
    Apply,
    Follow,
    /// Has the supervisor run this program, if it runs another.
    HandOver,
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
        self.attempt(session).or_else(|error| {
            match is_caused_by::<Unavailable>(&error) || is_caused_by::<HermesBroken>(&error) {
                true => Ok(Answer { exit: Exit::TryLater, ..Answer::refused(session.terminal, &error) }),
                false => Err(error),
            }
        })
    }

    fn attempt(&self, session: &Session) -> Result<Answer> {
        let workspace = session.workspace()?;
        let (host, nothing) = (workspace.host()?, Ok(Answer::done(json!({}), "")));
        // The gateway waits for a settling, which therefore must not wait long for a suspended command.
        let transaction = match self {
            Self::Settle { .. } => Transaction::begin_within(&workspace, LOCK_PATIENCE)?,
            _ => Transaction::begin(&workspace)?,
        };
        if SupervisorRecord::live(&workspace.state).is_none_or(|record| record.is_quitting) {
            return nothing;
        }
        let mut options = Options {
            is_automatic: true,
            ..ProofFlags { timeout: Period::minute(), ..ProofFlags::default() }.options("auto-apply")
        };
        let proposal = match self {
            Self::Settle { takeover } => {
                (options.command, options.takeover) = ("start", *takeover);
                Proposal::for_running(&workspace, host, false, true)?
            }
            Self::HandOver => return workspace.hand_over().and(nothing),
            Self::ReleaseHolds { probation } => return probation::release_holds(&workspace, *probation).and(nothing),
            Self::GoBack { probation } => {
                options.command = "probation";
                let report = go_back(&transaction, &workspace, &host, *probation, &options)?;
                return report.map_or(nothing, |report| outcome::present(session, &workspace, &report));
            }
            Self::Apply | Self::Follow => {
                let file = workspace.file()?;
                if !has_settled(&workspace) {
                    return nothing;
                }
                // An editor that saves in place leaves the file empty for a moment.
                let is_blank = text::without_bom(file.text.as_deref().unwrap_or_default()).trim().is_empty();
                let follows = matches!(self, Self::Follow);
                if is_blank || !(follows || file.spec.supervisor.applies_by_itself(&workspace.env)) {
                    return nothing;
                }
                let (text, asked) =
                    (file.text.as_deref().unwrap_or_default(), Proposal::asked(&workspace, &host, &file)?);
                History::update(&workspace.state, |history| history.drop_answered_holds(text, &asked))?;
                let mut request = ApplyRequest { is_automatic: true, ..ApplyRequest::default() };
                if follows {
                    (options.command, request.refresh) = ("follow", Refresh::Followed);
                }
                let mut proposal = Proposal::for_file(&workspace, host, &file, &request)?;
                proposal.leave_hand_edits();
                if !proposal.has_writes() || !may_restart(&workspace) {
                    options.reach = Mode::Stage;
                }
                proposal
            }
        };
        let had_autostart = workspace.state.settings().autostart;
        let report = transaction.run(proposal, &options)?;
        if workspace.state.settings().autostart != had_autostart
            && SupervisorRecord::live(&workspace.state).is_some_and(|it| it.runs_under != RunsUnder::Foreground)
        {
            workspace.sync_autostart()?;
            workspace.ensure_supervisor()?;
        }
        replace_older_supervisor(&workspace)?;
        if report.outcome == Outcome::Unchanged { nothing } else { outcome::present(session, &workspace, &report) }
    }
}

fn go_back(
    transaction: &Transaction,
    workspace: &Workspace,
    host: &Host,
    id: u64,
    options: &Options,
) -> Result<Option<ApplyReport>> {
    let terms = Probation::all(&workspace.state)?.into_iter().find(|probation| probation.id == id);
    let result = Stability::load(&workspace.state)?.progress_of(id).and_then(|progress| progress.result.clone());
    let (Some(terms), Some(ProbationResult::Failed { reason, is_transient })) = (terms, result) else {
        return Ok(None);
    };
    let reason = Failure { is_transient, ..Failure::new(reason, "see `hermesctl logs`") };
    probation::go_back(transaction, workspace, host, &terms, reason, options)
}

/// False if the file was saved again after the supervisor saw it stand still. The supervisor then asks again.
fn has_settled(workspace: &Workspace) -> bool {
    let settled = workspace.env.get(SETTLED_FILE).and_then(|text| serde_json::from_str::<Stamp>(text).ok());
    settled.is_none_or(|stamp| Stamp::of(&workspace.file_path) == Some(stamp))
}

/// A gateway that was stopped on purpose, or is run by hand, is not ours to start or restart unasked.
fn may_restart(Workspace { env, home, state, .. }: &Workspace) -> bool {
    match gateway::find(home) {
        Some(process) => service::ownership(env, home, process) != Ownership::Manual { displaced: false },
        None => SupervisorRecord::live(state).is_some_and(|record| record.idle != Some(Idle::Resting)),
    }
}
