//! `hermesctl rollback`.

use anyhow::Result;
use clap::Args;

use super::apply::{ProofFlags, introduce};
use super::{Answer, Session, outcome};
use crate::apply::{Proposal, Transaction, note_file};
use crate::model::{GenerationId, after_change, problem};
use crate::state::{Generation, History};

#[derive(Args)]
pub struct RollbackArgs {
    /// A generation from `hermesctl history`, or its first digits [default: the previous proven one]
    generation: Option<String>,
    #[command(flatten)]
    proving: ProofFlags,
}

impl RollbackArgs {
    pub fn run(&self, session: &Session) -> Result<Answer> {
        let workspace = session.workspace()?;
        let (state, host) = (&workspace.state, introduce(&workspace)?);
        let transaction = Transaction::begin(&workspace)?;
        let (history, left) = (History::load(state)?, Generation::current(state)?);
        let target = Generation::load(state, self.target(&history, &left.id)?)?;
        let proposal = Proposal::for_generation(&workspace, host, target.clone())?;
        // The holds are written first, so that an automatic apply after a crash does not bring the change back.
        History::update(state, |now| now.hold(&left, &target, "rolled back by request", None))?;
        note_file(&workspace)?;
        let report = transaction.run(proposal, &self.proving.options("rollback"));
        if Generation::current_id(state).is_ok_and(|id| id == left.id) {
            History::update(state, |now| {
                now.holds.clone_from(&history.holds);
                now.file_when_held = history.file_when_held;
            })?;
        }
        let report = report?;
        if report.generation.id == target.id && target.id != left.id {
            History::update(state, |now| now.walk_back(&history, &target.id)).map_err(after_change)?;
            workspace.report.say(&format!(
                "{} is as you left it; `hermesctl apply` follows it again",
                workspace.show(&workspace.file_path)
            ));
        }
        outcome::present(session, &workspace, &report)
    }

    fn target<'a>(&self, history: &'a History, current: &GenerationId) -> Result<&'a GenerationId> {
        let Some(digits) = &self.generation else {
            let none = || {
                problem("there is no earlier proven generation", "to take a plugin out, use `hermesctl remove PLUGIN`")
            };
            return history.previous(current).ok_or_else(none);
        };
        match history.proven.iter().filter(|id| id.as_str().starts_with(digits)).collect::<Vec<_>>()[..] {
            [id] => Ok(id),
            _ => {
                let kept: Vec<&str> = history.proven.iter().map(GenerationId::short).collect();
                let hint = if kept.is_empty() {
                    "none is kept yet".into()
                } else {
                    format!("choose one of: {}", kept.join(", "))
                };
                Err(problem(format!("`{digits}` does not name one proven generation that is kept"), hint))
            }
        }
    }
}
