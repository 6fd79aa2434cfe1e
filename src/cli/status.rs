//! `hermesctl status`.

use anyhow::Result;
use clap::Args;

use super::summary::Summary;
use super::{Answer, Exit};
use crate::apply::{Transaction, Workspace};
use crate::state::Generation;

#[derive(Args)]
pub struct StatusArgs {
    /// Do this for every profile that has a hermesctl.toml
    #[arg(long, conflicts_with_all = ["file", "hermes_profile"])]
    pub all_profiles: bool,
}

pub fn run(workspace: &Workspace, is_verbose: bool) -> Result<Answer> {
    let host = workspace.host()?;
    Transaction::recover(workspace)?;
    let generation = Generation::current(&workspace.state)?;
    let health = workspace.subject(&host, &generation).assess();
    let summary = Summary::new(workspace, &generation, &health, Some(&host))?;
    let head =
        format!("Hermes {}, profile {}, generation {}", host.version(), workspace.home.profile, generation.id.short());
    let details = if is_verbose { summary.details() } else { String::new() };
    let text = format!("{head}\n{}\n{}{details}{}", summary.gateway_line(), summary.table(), summary.notes());
    Ok(Answer { exit: if summary.is_ok() { Exit::Done } else { Exit::Attention }, json: summary.json(), text })
}
