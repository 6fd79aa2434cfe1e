//! `hermesctl autostart`.

use anyhow::Result;
use clap::Subcommand;
use serde_json::json;

use super::{Answer, Exit};
use crate::apply::{Transaction, Workspace};
use crate::control::SupervisorRecord;
use crate::health::Failure;
use crate::model::after_change;
use crate::spec::{SpecFile, set_autostart};

#[derive(Subcommand, PartialEq)]
pub enum AutostartCommand {
    /// Start the supervisor now, and at every boot or login
    Enable,
    /// Stop doing so. What is running keeps running
    Disable,
    /// Ask the service manager whether it will start
    Status,
}

impl AutostartCommand {
    pub fn run(&self, workspace: &Workspace) -> Result<Answer> {
        let before = workspace.state.settings().autostart;
        let answer = self.switch_and_verify(workspace);
        if workspace.state.settings().autostart == before { answer } else { answer.map_err(after_change) }
    }

    fn switch_and_verify(&self, workspace: &Workspace) -> Result<Answer> {
        if *self != Self::Status {
            switch(workspace, *self == Self::Enable)?;
        }
        if !workspace.state.settings().autostart {
            return Ok(Answer::done(json!({ "enabled": false, "service": null }), "Autostart is off."));
        }
        match workspace.autostart().verify() {
            Ok(service) => Ok(Answer::done(
                json!({ "enabled": true, "service": service }),
                format!("Autostart is on, through {service}."),
            )),
            Err(error) if *self == Self::Enable => Err(error.context("autostart will not work")),
            Err(error) => {
                let failure = Failure::from(&error);
                let text = format!(
                    "Autostart will not work: {}\nhint: {}",
                    failure.message,
                    failure.hint.as_deref().unwrap_or_default()
                );
                Ok(Answer {
                    exit: Exit::Attention,
                    json: json!({ "enabled": false, "service": null, "error": failure }),
                    text,
                })
            }
        }
    }
}

/// The choice goes into the file, or the next apply would undo it.
fn switch(workspace: &Workspace, on: bool) -> Result<()> {
    let (host, transaction) = (workspace.host()?, Transaction::begin(workspace)?);
    let mut file = SpecFile::read(&workspace.file_path)?;
    if file.spec.supervisor.autostart != on {
        file = file.edited(|text| set_autostart(text, on))?;
        transaction.write_plain(&file.path, file.text.clone())?;
    }
    workspace.remember(Some(&host), on, Some((file.settings(&workspace.env), file.spec.proof)))?;
    if on {
        workspace.autostart().forget_success()?;
    }
    let was_running = SupervisorRecord::live(&workspace.state).is_some();
    workspace.sync_autostart()?;
    if was_running || (on && workspace.autostart().verify().is_ok()) {
        workspace.ensure_supervisor()?;
    }
    Ok(())
}
