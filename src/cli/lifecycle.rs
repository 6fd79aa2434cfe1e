//! `hermesctl start`, `restart` and `stop`.

use anyhow::Result;
use serde_json::json;

use super::apply::{Proving, introduce};
use super::{Answer, Session, outcome};
use crate::apply::{Proposal, Transaction, Workspace};
use crate::control;
use crate::hermes::gateway;
use crate::model::problem;

pub fn start(session: &Session, proving: &Proving, restart: bool) -> Result<Answer> {
    let workspace = session.workspace()?;
    let host = introduce(&workspace)?;
    let transaction = Transaction::begin(&workspace)?;
    let options = proving.options(if restart { "restart" } else { "start" });
    let report = transaction.run(Proposal::for_running(&workspace, host, restart)?, &options)?;
    outcome::present(session, &workspace, &report)
}

pub fn stop(workspace: &Workspace) -> Result<Answer> {
    let was_supervised = {
        let _bar = workspace.report.begin("Stopping", None);
        control::shut_down(&workspace.home)?
    };
    if let Some(other) = gateway::find(&workspace.home) {
        let what =
            format!("the gateway (pid {}) was not started by this supervisor, so it was left running", other.pid);
        return Err(problem(what, "stop it with `hermes gateway stop`"));
    }
    workspace.report.say(if was_supervised { "Stopped the gateway and the supervisor" } else { "Nothing was running" });
    Ok(Answer::done(json!({ "state": "stopped", "changed": was_supervised }), ""))
}
