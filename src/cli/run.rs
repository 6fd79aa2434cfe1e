//! `hermesctl run`.

use anyhow::Result;
use clap::Args;
use serde_json::json;

use super::Answer;
use crate::apply::Workspace;
use crate::os::signals;
use crate::supervisor::{self, Mode};

#[derive(Args)]
pub struct Run {
    /// Leave the terminal's session
    #[arg(long, hide = true)]
    detached: bool,
    /// End when standard input closes
    #[arg(long, hide = true)]
    until_stdin_closes: bool,
}

impl Run {
    pub fn run(&self, workspace: &Workspace) -> Result<Answer> {
        if self.detached {
            signals::leave_terminal();
        } else {
            workspace.remember(&workspace.host()?, true)?;
        }
        supervisor::run(workspace, Mode { until_stdin_closes: self.until_stdin_closes })?;
        Ok(Answer::done(json!({ "state": "stopped" }), ""))
    }
}
