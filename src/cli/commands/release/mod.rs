//! `hermesctl release`.

mod build;
mod inspect;
mod notify;
mod publish;
mod rollout;
mod setup;

use std::path::PathBuf;

use anyhow::Result;
use clap::{Args, Subcommand};

use self::build::BuildArgs;
use self::inspect::{StoreArgs, VerifyArgs};
use self::notify::NotifyArgs;
use self::publish::{ChannelRollbackArgs, PromoteArgs, PublishArgs};
use self::rollout::{RolloutArgs, YankArgs};
use self::setup::{run_keygen, run_release_init};
use crate::cli::output::Answer;
use crate::cli::session::Session;
use crate::ops::ReleaseProject;

#[derive(Args)]
pub struct ReleaseArgs {
    #[command(subcommand)]
    command: ReleaseCommand,
    /// The release settings [default: release.toml, if there is one]
    #[arg(long, global = true, value_name = "FILE")]
    config: Option<PathBuf>,
    /// A key to trust besides those in release.toml: its text, or its .pub file
    #[arg(long = "public-key", global = true, value_name = "KEY")]
    public_keys: Vec<String>,
}

#[derive(Subcommand)]
enum ReleaseCommand {
    /// Write release.toml and five GitHub workflows
    Init {
        /// The repository
        #[arg(default_value = ".", value_name = "DIR")]
        folder: PathBuf,
        /// Replace workflows that are already there
        #[arg(long)]
        force: bool,
        /// The test store's public key: its text, or its .pub file. --public-key is production's
        #[arg(long = "test-key", value_name = "KEY")]
        test_keys: Vec<String>,
    },
    /// Make a signing key, in minisign's format
    Keygen {
        /// The secret key's file. The public key goes to KEY.pub
        #[arg(long, value_name = "KEY")]
        out: PathBuf,
        /// Protect it with a password, from the terminal or from HERMESCTL_KEY_PASSWORD
        #[arg(long)]
        password: bool,
    },
    /// Turn a wheel and native binaries into the files of a release
    Build(BuildArgs),
    /// Upload a build, sign it, and point its channel at it
    Publish(PublishArgs),
    /// Copy a version's very bytes to another store, and point its channel there at it
    Promote(PromoteArgs),
    /// Widen or halt a release that goes to a share of the machines, by hand or by their reports
    Rollout(RolloutArgs),
    /// Point a channel at the release before, or at a named version
    Rollback(ChannelRollbackArgs),
    /// Take a version off every channel, and refuse to publish or promote it again
    Yank(YankArgs),
    /// Show where a store's channels point, how their releases went, and its versions
    Status(StoreArgs),
    /// Check every signature and byte that a store's clients would fetch
    Verify(VerifyArgs),
    /// Post a line to the webhook whose address is in NOTIFY_WEBHOOK
    Notify(NotifyArgs),
}

impl ReleaseArgs {
    pub fn run(&self, session: &Session) -> Result<Answer> {
        // A mistake in release.toml must not keep `notify` from telling of it.
        let project = || {
            ReleaseProject::open(
                &session.env,
                session.terminal,
                self.config.as_deref(),
                &self.public_keys,
            )
        };
        match &self.command {
            ReleaseCommand::Init {
                folder,
                force,
                test_keys,
            } => run_release_init(&project()?, folder, test_keys, *force),
            ReleaseCommand::Keygen { out, password } => run_keygen(&project()?, out, *password),
            ReleaseCommand::Build(args) => args.run(&project()?),
            ReleaseCommand::Publish(args) => args.run(&project()?),
            ReleaseCommand::Promote(args) => args.run(&project()?),
            ReleaseCommand::Rollback(args) => args.run(&project()?),
            ReleaseCommand::Rollout(args) => args.run(&project()?),
            ReleaseCommand::Yank(args) => args.run(&project()?),
            ReleaseCommand::Status(args) => args.status(&project()?),
            ReleaseCommand::Verify(args) => args.run(&project()?),
            ReleaseCommand::Notify(args) => args.run(session),
        }
    }
}
