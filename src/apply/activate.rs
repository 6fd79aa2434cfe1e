//! Gets the gateway started or restarted, through the supervisor.

use std::time::Duration;

use anyhow::{Result, bail};
use jiff::Timestamp;

use super::prove::Launch;
use super::{GatewayAction, Workspace};
use crate::control::{self, Request, SupervisorRecord};
use crate::hermes::gateway;
use crate::model::{Owner, problem};
use crate::os::{ProcessId, wait_for};

/// Refuses, before anything is changed, a restart that is not ours to make.
pub fn ensure_possible(action: &GatewayAction, gateway: Option<(ProcessId, Owner)>) -> Result<()> {
    match (action, gateway) {
        (GatewayAction::Restart(_), Some((process, Owner::Manual))) => Err(problem(
            format!("the gateway (pid {}) needs a restart, and hermesctl did not start it", process.pid),
            "stop it with `hermes gateway stop` and try again, or use --no-restart and restart it yourself",
        )),
        _ => Ok(()),
    }
}

pub fn ensure_supervisor(workspace: &Workspace) -> Result<SupervisorRecord> {
    match SupervisorRecord::live(&workspace.state) {
        Some(record) => Ok(record),
        None if workspace.is_trial => bail!("the supervisor has ended"),
        None => Ok(control::launch(&workspace.env, &workspace.home, false)?.0),
    }
}

/// Returns once the old gateway, if any, is gone and the new one is on its way. The caller holds the lease.
pub fn relaunch(workspace: &Workspace) -> Result<Launch> {
    let before = ensure_supervisor(workspace)?;
    let _bar = before.child.map(|_| workspace.report.begin("Stopping the gateway", None));
    let at = Timestamp::now();
    control::send(&workspace.state, before.process, Request::Restart)?;
    let answer = wait_for(gateway::stop_allowance(&workspace.home) + Duration::from_secs(30), || {
        match SupervisorRecord::live(&workspace.state) {
            Some(now) if now.launches > before.launches => Some(Ok(Launch { at, number: now.launches })),
            Some(SupervisorRecord { child: Some(_), .. }) => None,
            Some(now) => Some(Err(now.note.unwrap_or_default())),
            None => Some(Err("the supervisor ended".into())),
        }
    });
    let answer = answer.unwrap_or(Err("the old one does not end".into()));
    answer.map_err(|why| problem(format!("no new gateway was started: {why}"), "see `hermesctl status`"))
}
