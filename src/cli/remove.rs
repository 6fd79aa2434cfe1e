//! `hermesctl remove`.

use anyhow::Result;
use clap::Args;

use super::apply::ApplyFlags;
use super::install::find_declared;
use super::{Answer, Session, outcome};
use crate::spec::{SpecFile, undeclare};

#[derive(Args)]
pub struct Remove {
    /// A plugin's name in hermesctl.toml, or its distribution
    #[arg(required = true, value_name = "PLUGIN")]
    plugins: Vec<String>,
    #[command(flatten)]
    flags: ApplyFlags,
}

impl Remove {
    pub fn run(&self, session: &Session) -> Result<Answer> {
        let workspace = session.workspace()?;
        let report = self.flags.apply(&workspace, "remove", || {
            let file = workspace.file()?;
            let mut text = file.text.clone().unwrap_or_default();
            for name in &self.plugins {
                text = undeclare(&text, &find_declared(name, &workspace, &file)?)?;
            }
            Ok((SpecFile::with_text(&file.path, Some(text))?, self.flags.sourcing.request()))
        })?;
        outcome::present(session, &workspace, &report)
    }
}
