//! `hermesctl update`.

use anyhow::Result;
use clap::Args;

use super::apply::ApplyFlags;
use super::labels::{declared_package, find_declared};
use super::{Answer, Session, outcome};
use crate::apply::{ApplyRequest, Refresh};
use crate::package::LockMode;

#[derive(Args)]
#[command(mut_arg("locked", |arg| arg.hide(true)))]
pub struct UpdateArgs {
    /// The plugins to update [default: all, and their dependencies]
    #[arg(value_name = "PLUGIN")]
    plugins: Vec<String>,
    #[command(flatten)]
    flags: ApplyFlags,
}

impl UpdateArgs {
    pub fn run(&self, session: &Session) -> Result<Answer> {
        if self.flags.sourcing.locked {
            clap::Error::raw(
                clap::error::ErrorKind::ArgumentConflict,
                "update changes the lock, so it cannot be --locked\n",
            )
            .exit();
        }
        let workspace = session.workspace()?;
        let report = self.flags.apply(&workspace, "update", |_| {
            let file = workspace.file()?;
            let (mut labels, mut packages) = (Vec::new(), Vec::new());
            for name in &self.plugins {
                let label = find_declared(name, &workspace, &file)?;
                packages.push(
                    declared_package(&label, &workspace, &file).map_or(label.clone(), |package| package.to_string()),
                );
                labels.push(label);
            }
            Ok((
                file,
                ApplyRequest {
                    lock: LockMode::Update(packages),
                    refresh: Refresh::Plugins(labels),
                    ..self.flags.sourcing.request()
                },
            ))
        })?;
        outcome::present(session, &workspace, &report)
    }
}
