//! The hidden commands that the supervisor runs.

use std::io::Write;

use anyhow::Result;

use crate::cli::output::{Answer, Exit, outcome_answer};
use crate::cli::session::Session;
use crate::ops::{result_of, run_job};
use crate::supervisor::pump;

/// The job comes on standard input.
pub fn run_job_command(session: &Session) -> Result<Answer> {
    let order = serde_json::from_reader(std::io::stdin().lock()).ok();
    let ran = session.context().and_then(|context| {
        let report = run_job(&context, order)?;
        if let Some(report) = &report {
            // Only the lines that this prints for the supervisor's log are wanted.
            outcome_answer(session.terminal, &context, report)?;
        }
        Ok(report)
    });
    let result = result_of(&ran, session.terminal);
    // The supervisor may have been replaced by now, and so may not be reading.
    let _ = writeln!(std::io::stdout(), "{}", serde_json::json!(result));
    ran?;
    let mut answer = Answer::empty();
    if result.error().is_some() {
        answer.exit = Exit::RollbackFailed;
    }
    Ok(answer)
}

pub fn run_pump(session: &Session, echoes: bool) -> Result<Answer> {
    pump(&session.context()?.profile, std::io::stdin().lock(), echoes);
    Ok(Answer::empty())
}
