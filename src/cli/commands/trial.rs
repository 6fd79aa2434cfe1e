//! `hermesctl try`.

use std::path::PathBuf;

use anyhow::Result;
use clap::Args;
use clap::builder::Resettable;
use pep440_rs::Version;

use crate::cli::flags::{PluginFlags, ProofFlags};
use crate::cli::output::{Answer, Exit, outcome_answer, rehearsal_answer};
use crate::cli::session::Session;
use crate::model::{Period, Tier};
use crate::ops::{ChannelChoice, Trial, TrialHermes, rehearse, run_trial};
use crate::profile::{ApplyRequest, ProfileChoice};

#[derive(Args)]
#[command(group = clap::ArgGroup::new("whole_source").args(["release", "channel"]))]
#[command(group = clap::ArgGroup::new("named").args(["plugins", "release", "channel"]).multiple(true))]
#[command(mut_arg("plugins", |plugins| plugins.required_unless_present(Resettable::Reset)))]
pub struct TryArgs {
    #[command(flatten)]
    plugins: PluginFlags,
    /// The version of Hermes to fetch
    #[arg(long, default_value = "0.19.0", value_name = "VERSION")]
    hermes_version: Version,
    /// How far every plugin must get: installed, enabled, loaded or live [default: as far as it can
    /// be proven]
    #[arg(long, hide_possible_values = true, requires = "named")]
    tier: Option<Tier>,
    /// Use only the cache and local files
    #[arg(long)]
    offline: bool,
    /// How long to wait for proof, such as 90s or 2m
    #[arg(long, default_value = "60s", value_name = "DURATION")]
    timeout: Period,
    /// After the proof, watch the gateway for this long, as the supervisor's probation would. One
    /// crash fails it
    #[arg(long, value_name = "DURATION", requires = "named")]
    soak: Option<Period>,
    /// A folder that `release build` wrote, to install as its clients will. The tier, the soak
    /// and the inputs are then the gate's in release.toml
    #[arg(long, value_name = "DIR")]
    release: Option<PathBuf>,
    #[command(flatten)]
    channel: ChannelChoice,
}

impl TryArgs {
    pub fn run(self, session: &Session) -> Result<Answer> {
        let input_flags = &session.input_flags;
        let proving = ProofFlags {
            takeover: false,
            no_verify: input_flags.turns_verifying_off(&session.env),
            timeout: self.timeout,
        };
        let request = ApplyRequest {
            offline: self.offline,
            ..proving.request("install")
        };
        let hermes = match &session.choice.launcher {
            Some(own) => TrialHermes::Own(own.clone()),
            None => TrialHermes::Fetched(self.hermes_version),
        };
        if self.plugins.plugins.is_empty()
            && self.release.is_none()
            && self.channel.address.is_none()
        {
            // That launcher is the other Hermes, which must not be run on the real home.
            let choice = ProfileChoice {
                launcher: None,
                ..session.choice.clone()
            };
            let own = session.open(&choice)?;
            return Ok(rehearsal_answer(&rehearse(&own, &hermes, &request)?));
        }
        let trial = Trial {
            installation: self
                .plugins
                .installation(self.channel, input_flags.given.clone()),
            request,
            hermes,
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
