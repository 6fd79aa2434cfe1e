//! `hermesctl apply`, `remove`, `update` and `rollback`.

use std::path::PathBuf;

use anyhow::Result;
use clap::Args;
use clap_complete::ArgValueCandidates;

use crate::cli::completion;
use crate::cli::flags::{ApplyFlags, ProofFlags};
use crate::cli::output::{Answer, outcome_answer};
use crate::cli::session::Session;
use crate::ops::{apply_bundle, apply_file, remove_plugins, roll_back, update_plugins};

#[derive(Args)]
pub struct ApplyArgs {
    /// An archive from `hermesctl bundle`. Its file and lock replace this profile's, and no network
    /// is used
    #[arg(value_name = "BUNDLE", conflicts_with = "all_profiles")]
    bundle: Option<PathBuf>,
    #[command(flatten)]
    flags: ApplyFlags,
    /// Do this for every profile that has a hermesctl.toml
    #[arg(long, conflicts_with_all = ["file", "profile"])]
    all_profiles: bool,
}

#[derive(Args)]
pub struct RemoveArgs {
    /// A plugin's name in hermesctl.toml, or its distribution
    #[arg(required = true, value_name = "PLUGIN")]
    #[arg(add = ArgValueCandidates::new(completion::declared_plugins))]
    plugins: Vec<String>,
    #[command(flatten)]
    flags: ApplyFlags,
}

#[derive(Args)]
#[command(mut_arg("locked", |arg| arg.hide(true)))]
pub struct UpdateArgs {
    /// The plugins to update, or `hermes` [default: all, and their dependencies]
    #[arg(value_name = "PLUGIN")]
    #[arg(add = ArgValueCandidates::new(completion::declared_plugins))]
    plugins: Vec<String>,
    #[command(flatten)]
    flags: ApplyFlags,
}

#[derive(Args)]
pub struct RollbackArgs {
    /// A generation from `hermesctl history`, or its first digits [default: the previous proven
    /// one]
    generation: Option<String>,
    #[command(flatten)]
    proving: ProofFlags,
}

impl ApplyArgs {
    pub fn run(&self, session: &Session) -> Result<Answer> {
        session.for_profiles(self.all_profiles, |context| {
            let request = self.flags.request("apply");
            let report = match &self.bundle {
                Some(path) => apply_bundle(context, path, request)?,
                None => apply_file(context, request)?,
            };
            outcome_answer(session.terminal, context, &report)
        })
    }
}

impl RemoveArgs {
    pub fn run(&self, session: &Session) -> Result<Answer> {
        let request = self.flags.request("remove");
        session.apply(|context| remove_plugins(context, &self.plugins, request))
    }
}

impl UpdateArgs {
    pub fn run(&self, session: &Session) -> Result<Answer> {
        if self.flags.sourcing.locked {
            let message = "update changes the lock, so it cannot be --locked\n";
            clap::Error::raw(clap::error::ErrorKind::ArgumentConflict, message).exit();
        }
        let request = self.flags.request("update");
        session.apply(|context| update_plugins(context, &self.plugins, request))
    }
}

impl RollbackArgs {
    pub fn run(&self, session: &Session) -> Result<Answer> {
        let request = self.proving.request("rollback");
        session.apply(|context| roll_back(context, self.generation.as_deref(), &request))
    }
}
