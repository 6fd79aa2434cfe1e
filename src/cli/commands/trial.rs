//! `hermesctl try`.

use std::path::PathBuf;

use anyhow::Result;
use clap::Args;
use pep440_rs::Version;

use crate::apply::ApplyRequest;
use crate::cli::flags::{ChannelFlags, PluginFlags, ProofFlags};
use crate::cli::output::{Answer, Exit, outcome_answer};
use crate::cli::session::Session;
use crate::model::{Period, Tier};
use crate::ops::{Trial, run_trial};

#[derive(Args)]
#[command(group = clap::ArgGroup::new("whole_source").args(["release", "channel"]))]
pub struct TryArgs {
    #[command(flatten)]
    plugins: PluginFlags,
    /// The version of Hermes to fetch
    #[arg(long, default_value = "0.19.0", value_name = "VERSION")]
    hermes_version: Version,
    /// How far every plugin must get: installed, enabled, loaded or live [default: as far as it can
    /// be proven]
    #[arg(long, hide_possible_values = true)]
    tier: Option<Tier>,
    /// Use only the cache and local files
    #[arg(long)]
    offline: bool,
    /// How long to wait for proof, such as 90s or 2m
    #[arg(long, default_value = "60s", value_name = "DURATION")]
    timeout: Period,
    /// After the proof, watch the gateway for this long, as the supervisor's probation would. One
    /// crash fails it
    #[arg(long, value_name = "DURATION")]
    soak: Option<Period>,
    /// A folder that `release build` wrote, to install as its clients will. The tier is then the
    /// gate's in release.toml
    #[arg(long, value_name = "DIR")]
    release: Option<PathBuf>,
    #[command(flatten)]
    channel: ChannelFlags,
}

impl TryArgs {
    pub fn run(self, session: &Session) -> Result<Answer> {
        let input_flags = &session.input_flags;
        let proving = ProofFlags {
            takeover: false,
            no_verify: input_flags.turns_verifying_off(&session.env),
            timeout: self.timeout,
        };
        let trial = Trial {
            installation: self.plugins.installation(self.channel, input_flags.given()),
            request: ApplyRequest {
                offline: self.offline,
                ..proving.request("install")
            },
            launcher: session.choice.launcher.clone(),
            hermes_version: self.hermes_version,
            tier: self.tier,
            soak: self.soak,
            release: self.release,
            folder_variables: input_flags.folder_variables(),
        };
        run_trial(&session.env, session.terminal, trial, |context, result| {
            let mut answer = outcome_answer(session.terminal, context, &result.report)?;
            if answer.exit == Exit::Done && !result.reaches_tier {
                answer.exit = Exit::LeftInPlace;
            }
            Ok(answer)
        })
    }
}
