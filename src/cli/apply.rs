//! `hermesctl apply`, and the flags that other commands share with it.

use std::path::PathBuf;

use anyhow::Result;
use clap::Args;

use super::bundle::Unpacked;
use super::{Answer, Session, outcome};
use crate::apply::{ApplyReport, ApplyRequest, Mode, Options, Proposal, Transaction, Workspace, restore};
use crate::hermes::Host;
use crate::model::Period;
use crate::package::LockMode;
use crate::spec::SpecFile;

#[derive(Args)]
pub struct ApplyArgs {
    /// An archive from `hermesctl bundle`. Its file and lock replace this profile's, and no network is used
    #[arg(value_name = "BUNDLE", conflicts_with = "all_profiles")]
    bundle: Option<PathBuf>,
    #[command(flatten)]
    flags: ApplyFlags,
    /// Do this for every profile that has a hermesctl.toml
    #[arg(long, conflicts_with_all = ["file", "hermes_profile"])]
    pub all_profiles: bool,
}

#[derive(Args, Clone, Default)]
pub struct ApplyFlags {
    #[command(flatten)]
    pub sourcing: SourceFlags,
    /// Only write the files. Whoever next starts the gateway proves them or goes back
    #[arg(long)]
    pub no_restart: bool,
    #[command(flatten)]
    pub proving: ProofFlags,
}

#[derive(Args, Clone, Default)]
pub struct SourceFlags {
    /// Refuse if the lock file would have to change
    #[arg(long)]
    pub locked: bool,
    /// Use only the cache and local files
    #[arg(long)]
    pub offline: bool,
}

#[derive(Args, Clone, Default)]
pub struct ProofFlags {
    /// Move aside another copy of a plugin, and take the gateway from whoever runs it. Both can be undone
    #[arg(long)]
    pub takeover: bool,
    /// Do not wait for proof, and so never go back
    #[arg(long)]
    pub no_verify: bool,
    /// How long to wait for proof, such as 90s or 2m
    #[arg(long, default_value = "60s", value_name = "DURATION")]
    pub timeout: Period,
}

impl ApplyArgs {
    pub fn run(&self, session: &Session, workspace: &Workspace) -> Result<Answer> {
        let mut unpacked = None;
        let report = self.flags.apply(workspace, "apply", |_| match &self.bundle {
            Some(path) => Ok((
                unpacked.insert(Unpacked::from(path, workspace)?).file.clone(),
                SourceFlags { locked: true, offline: true }.request(),
            )),
            None => Ok((workspace.file()?, self.flags.sourcing.request())),
        })?;
        outcome::present(session, workspace, &report)
    }
}

impl ApplyFlags {
    /// `prepare` runs under the lock, so that two commands cannot lose each other's edits.
    pub fn apply(
        &self,
        workspace: &Workspace,
        command: &'static str,
        prepare: impl FnOnce(&mut Options) -> Result<(SpecFile, ApplyRequest)>,
    ) -> Result<ApplyReport> {
        let host = introduce(workspace)?;
        let transaction = Transaction::begin(workspace)?;
        restore::adopt_clone(workspace, &host)?;
        let mut options = self.proving.options(command);
        let (file, request) = prepare(&mut options)?;
        if self.no_restart {
            options.reach = Mode::Stage;
        }
        transaction
            .run(Proposal::for_file(workspace, host, &file, &ApplyRequest { may_ask: true, ..request })?, &options)
    }
}

impl SourceFlags {
    pub fn request(&self) -> ApplyRequest {
        ApplyRequest {
            lock: if self.locked { LockMode::Frozen } else { LockMode::Keep },
            offline: self.offline,
            ..ApplyRequest::default()
        }
    }
}

impl ProofFlags {
    pub fn options(&self, command: &'static str) -> Options {
        let reach = if self.no_verify { Mode::Restart } else { Mode::Prove };
        Options {
            command,
            reach,
            takeover: self.takeover,
            replaces_copies_of: Vec::new(),
            is_automatic: false,
            forgives: false,
            timeout: self.timeout.0,
        }
    }
}

/// Finds Hermes and says which one it is.
pub fn introduce(workspace: &Workspace) -> Result<Host> {
    let host = workspace.host()?;
    workspace.report.say(&format!("Hermes {}, profile {}", host.version(), workspace.home.profile));
    let (launcher, python, home) = (host.launcher.display(), host.python.display(), workspace.home.dir.display());
    workspace.report.detail(&format!("launcher {launcher}, Python {python}, home {home}"));
    Ok(host)
}
