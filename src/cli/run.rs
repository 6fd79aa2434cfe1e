//! `hermesctl run`.

use anyhow::{Result, ensure};
use clap::Args;
use serde_json::json;

use super::{Answer, Session};
use crate::control::RunsUnder;
use crate::hermes::{CONFIG_FILE, Home};
use crate::os::signals;
use crate::service::autostart::Autostart;
use crate::state::State;
use crate::supervisor;

#[derive(Args)]
#[group(multiple = false)]
pub struct RunArgs {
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

impl RunArgs {
    pub fn run(&self, session: &Session) -> Result<Answer> {
        if self.service && tidy_up_after_deleted_home(session)? {
            return Ok(Answer::done(json!({ "state": "stopped" }), "The home is gone, and so is its autostart now."));
        }
        let workspace = &session.workspace()?;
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

/// A home may be deleted or renamed while its supervisor is stopped. False if it is there.
fn tidy_up_after_deleted_home(Session { env, choices, .. }: &Session) -> Result<bool> {
    let (Some(root), Some(profile)) = (&choices.home, &choices.profile) else { return Ok(false) };
    let home = Home::named(root, profile);
    let is_there =
        |home: &Home| anyhow::Ok(home.dir.join(CONFIG_FILE).try_exists()? || State::of(home).dir.try_exists()?);
    if is_there(&home)? {
        return Ok(false);
    }
    // A root of the user's own choosing may lie on a disk that is not mounted yet, and the manager tries again.
    let can_tell = *root == Home::usual_root(env) || is_there(&Home::named(root, "default"))?;
    ensure!(can_tell, "there is no Hermes home at {}", home.dir.display());
    Autostart { env, home: &home }.abandon()?;
    Ok(true)
}
