//! `hermesctl plan`, `lock` and `bundle`, which apply nothing.

use std::path::PathBuf;

use anyhow::Result;
use clap::Args;

use crate::cli::flags::SourceFlags;
use crate::cli::output::{Answer, Exit, lock_answer, plan_answer};
use crate::cli::session::Session;
use crate::model::Reporter;
use crate::ops::{show_plan, write_bundle, write_lock};
use crate::package::LockMode;
use crate::profile::{ApplyRequest, Context};

#[derive(Args)]
pub struct PlanArgs {
    /// Exit with 3 if apply has anything to do
    #[arg(long)]
    check: bool,
    /// Show what `apply --takeover` would do
    #[arg(long)]
    takeover: bool,
    #[command(flatten)]
    sourcing: SourceFlags,
    /// Do this for every profile that has a hermesctl.toml
    #[arg(long, conflicts_with_all = ["file", "profile"])]
    all_profiles: bool,
}

#[derive(Args)]
pub struct LockArgs {
    /// Lock for every platform, not only for this machine's
    #[arg(long)]
    universal: bool,
    /// Use only the cache and local files
    #[arg(long)]
    offline: bool,
}

#[derive(Args)]
pub struct BundleArgs {
    /// The archive to write
    #[arg(
        long,
        short,
        value_name = "FILE",
        default_value = "hermesctl-bundle.zip"
    )]
    out: PathBuf,
    #[command(flatten)]
    sourcing: SourceFlags,
}

impl PlanArgs {
    pub fn run(&self, session: &Session) -> Result<Answer> {
        let mut request = self.sourcing.restrict(ApplyRequest::new("plan"));
        request.resets_drift = true;
        request.consent.takeover = self.takeover;
        let plan = |context: &Context| {
            Ok(plan_answer(
                session.terminal,
                &show_plan(context, &request)?,
                self.check,
            ))
        };
        session.for_profiles(self.all_profiles, |context| {
            let answer = plan(context)?;
            let exit = Exit::attention_unless(!self.check);
            let unless_there = |name: &str| Ok(session.unless_profile_exists(context, name, exit));
            Ok(answer.with_profiles(session.in_declared_profiles(
                context,
                &context.profile.file()?,
                unless_there,
                plan,
            )?))
        })
    }
}

impl LockArgs {
    pub fn run(&self, session: &Session) -> Result<Answer> {
        let request = ApplyRequest {
            lock: if self.universal {
                LockMode::Universal
            } else {
                LockMode::Keep
            },
            offline: self.offline,
            ..ApplyRequest::new("lock")
        };
        let lock = write_lock(&session.context()?, &request)?;
        let verb = if lock.has_changed {
            "Wrote"
        } else {
            "No change to"
        };
        session
            .terminal
            .say(&format!("{verb} {}", session.env.show(&lock.path)));
        Ok(lock_answer(&lock))
    }
}

impl BundleArgs {
    pub fn run(&self, session: &Session) -> Result<Answer> {
        let path = session.env.absolute(&self.out);
        let request = self.sourcing.restrict(ApplyRequest::new("bundle"));
        let bundle = write_bundle(&session.context()?, &path, &request)?;
        let shown = self.out.display();
        let host = &bundle.host;
        let names = bundle.artifacts.iter();
        let mut text: String = names.map(|name| format!("  {name}\n")).collect();
        text += &format!(
            "Wrote {shown}, for Hermes {} on {} with {}.\n",
            host.version(),
            host.platform.name,
            host.abi
        );
        if !bundle.variables.is_empty() {
            text += &format!(
                "It holds no secret. There, set these variables for the first apply: {}\n",
                bundle.variables.join(", ")
            );
        }
        text += &format!("There, run: hermesctl apply {shown}");
        Ok(Answer::done(&bundle, text))
    }
}
