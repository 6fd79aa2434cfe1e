//! `hermesctl remove`.

use anyhow::Result;
use clap::Args;

use super::apply::ApplyFlags;
use super::labels::find_declared;
use super::{Answer, Session, outcome};
use crate::spec::undeclare;

#[derive(Args)]
pub struct RemoveArgs {
    /// A plugin's name in hermesctl.toml, or its distribution
    #[arg(required = true, value_name = "PLUGIN")]
    plugins: Vec<String>,
    #[command(flatten)]
    flags: ApplyFlags,
}

impl RemoveArgs {
    pub fn run(&self, session: &Session) -> Result<Answer> {
        let workspace = session.workspace()?;
        let report = self.flags.apply(&workspace, "remove", |_| {
            let saved = workspace.file()?;
            let mut file = saved.clone();
            for name in &self.plugins {
                file = file.edited(|text| undeclare(text, &find_declared(name, &workspace, &saved)?))?;
            }
            Ok((file, self.flags.sourcing.request()))
        })?;
        outcome::present(session, &workspace, &report)
    }
}
