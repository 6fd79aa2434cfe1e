//! `hermesctl run`.

use anyhow::Result;
use clap::Args;
use serde_json::json;

use super::Answer;
use crate::apply::Workspace;
use crate::control::RunsUnder;
use crate::os::signals;
use crate::supervisor;

#[derive(Args)]
#[group(multiple = false)]
pub struct Run {
    /// Start a detached supervisor and end, so that it is nobody's child
    #[arg(long, hide = true)]
    detach: bool,
    #[arg(long, hide = true)]
    detached: bool,
    #[arg(long, hide = true)]
    service: bool,
    #[arg(long, hide = true)]
    trial: bool,
}

impl Run {
    pub fn run(&self, workspace: &Workspace) -> Result<Answer> {
        let again = || workspace.home.own_command(&workspace.env, "run");
        let flags =
            [(self.detached, RunsUnder::Detached), (self.service, RunsUnder::Service), (self.trial, RunsUnder::Trial)];
        let runs_under = flags
            .into_iter()
            .find(|(is_given, _)| *is_given)
            .map_or(RunsUnder::Foreground, |(_, runs_under)| runs_under);
        match runs_under {
            _ if self.detach => drop(signals::detached(again().arg("--detached")).spawn()?),
            RunsUnder::Foreground => {
                workspace.remember(Some(&workspace.host()?), true, None)?;
                signals::serve_as_init_if_first(&mut again())?;
                supervisor::run(workspace, runs_under)?;
            }
            _ => {
                signals::leave_terminal();
                let _ = std::env::set_current_dir(&workspace.env.user_home);
                supervisor::run(workspace, runs_under)?;
            }
        }
        Ok(Answer::done(json!({ "state": "stopped" }), ""))
    }
}
