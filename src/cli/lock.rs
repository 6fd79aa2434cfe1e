//! `hermesctl lock`.

use anyhow::Result;
use clap::Args;
use serde_json::{Map, json};

use super::Answer;
use super::apply::introduce;
use super::terminal::table;
use crate::apply::{ApplyRequest, Proposal, Transaction, Workspace};
use crate::package::LockMode;

#[derive(Args)]
pub struct LockArgs {
    /// Lock for every platform, not only for this machine's
    #[arg(long)]
    universal: bool,
    /// Use only the cache and local files
    #[arg(long)]
    offline: bool,
}

impl LockArgs {
    pub fn run(&self, workspace: &Workspace) -> Result<Answer> {
        let host = introduce(workspace)?;
        let transaction = Transaction::begin(workspace)?;
        let file = workspace.file()?;
        let request = ApplyRequest {
            lock: if self.universal { LockMode::Universal } else { LockMode::Keep },
            offline: self.offline,
            ..ApplyRequest::default()
        };
        let origin = Proposal::lock_only(workspace, &host, &file, &request)?;
        let changed = transaction.write_plain(&file.lock_path, origin.lock)?;
        workspace.report.say(&format!(
            "{} {}",
            if changed { "Wrote" } else { "No change to" },
            workspace.env.show(&file.lock_path)
        ));
        let wheels = &origin.selection.wheels;
        let packages: Map<_, _> = wheels
            .iter()
            .map(|(name, it)| (name.clone(), json!({ "version": it.version, "sha256": it.sha256 })))
            .collect();
        let rows: Vec<_> = wheels.iter().map(|(name, wheel)| vec![name.clone(), wheel.version.clone()]).collect();
        Ok(Answer::done(
            json!({ "path": file.lock_path.to_string_lossy(), "changed": changed, "packages": packages }),
            table(&rows, "  "),
        ))
    }
}
