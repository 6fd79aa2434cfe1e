//! `hermesctl start`, `restart` and `stop`.

use anyhow::Result;
use clap::Args;
use serde_json::json;

use super::apply::{ProofFlags, introduce};
use super::{Answer, Session, outcome};
use crate::apply::{Options, Proposal, Transaction, Workspace};
use crate::control::{self, SupervisorRecord, SupervisorRequest};
use crate::hermes::gateway;
use crate::model::{after_change, problem};
use crate::os::wait_for;
use crate::service::{self, Ownership, Verb};

#[derive(Args)]
pub struct StartArgs {
    #[command(flatten)]
    proving: ProofFlags,
}

impl StartArgs {
    pub fn run(&self, session: &Session, restart: bool) -> Result<Answer> {
        let workspace = session.workspace()?;
        let host = introduce(&workspace)?;
        let transaction = Transaction::begin(&workspace)?;
        let options = Options { forgives: true, ..self.proving.options(if restart { "restart" } else { "start" }) };
        let report = transaction.run(Proposal::for_running(&workspace, host, restart, false)?, &options)?;
        outcome::present(session, &workspace, &report)
    }
}

pub fn stop(workspace: &Workspace) -> Result<Answer> {
    let Workspace { env, home, state, report, .. } = workspace;
    if let Some(server) = workspace.server.as_ref().filter(|_| SupervisorRecord::live(state).is_none()) {
        let what = format!("one gateway serves the profiles {}", workspace.gateway_profiles().join(", "));
        return Err(problem(what, format!("to stop it for all of them, add `--hermes-profile {}`", server.profile)));
    }
    // Waiting would keep the gateway from draining, since it is waiting for this command.
    if let Some(supervisor) = SupervisorRecord::live(state).filter(|_| workspace.is_inside_gateway()) {
        control::send(state, supervisor.process, SupervisorRequest::Quit)?;
        return Ok(Answer::done(json!({ "state": "running", "changed": true }), "The supervisor is stopping."));
    }
    let bar = report.begin("Stopping", None);
    let mut changed = workspace.stop_ours()?;
    if let Some(process) = gateway::find(home) {
        let Ownership::Service(owner) = service::ownership(env, home, process) else {
            let what = format!("the gateway (pid {}) was started by hand, so it was left running", process.pid);
            let error = problem(what, "stop it with Ctrl-C in its terminal, or with `hermes gateway stop`");
            return Err(if changed { after_change(error) } else { error });
        };
        service::act(env, &owner, Verb::Stop)?;
        let stopped = wait_for(gateway::stop_allowance(home), || (!process.is_alive()).then_some(true));
        changed = stopped.ok_or_else(|| {
            problem(format!("{owner} did not stop the gateway"), "stop it with that service's own tools")
        })?;
    }
    drop(bar);
    report.say(if changed { "Stopped the gateway and the supervisor" } else { "Nothing was running" });
    Ok(Answer::done(json!({ "state": "stopped", "changed": changed }), ""))
}
