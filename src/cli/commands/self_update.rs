//! `hermesctl self`.

use anyhow::Result;
use clap::Subcommand;
use pep440_rs::Version;
use serde::Serialize;

use crate::cli::output::{Answer, Exit};
use crate::cli::session::Session;
use crate::ops::{SelfUpdate, update_self};

#[derive(Subcommand)]
pub enum SelfCommand {
    /// Replace hermesctl with its channel's signed release. Gateways keep running
    Update(SelfUpdate),
}

#[derive(Serialize)]
struct SelfUpdateJson {
    version: &'static str,
    offered: Option<Version>,
    changed: bool,
}

impl SelfCommand {
    pub fn run(self, session: &Session) -> Result<Answer> {
        let Self::Update(update) = self;
        let only_checks = update.only_checks;
        let offered = update_self(
            &session.env,
            session.terminal,
            session.choice.home.as_deref(),
            update,
        )?;
        let own = env!("CARGO_PKG_VERSION");
        let text = match &offered {
            None => format!("hermesctl {own} is up to date."),
            Some(version) if only_checks => {
                format!("hermesctl {version} is available; this is {own}.")
            }
            Some(version) => format!("Updated hermesctl from {own} to {version}."),
        };
        let is_behind = offered.is_some() && only_checks;
        let json = SelfUpdateJson {
            version: own,
            changed: offered.is_some() && !only_checks,
            offered,
        };
        Ok(Answer::new(Exit::attention_unless(!is_behind), &json, text))
    }
}
