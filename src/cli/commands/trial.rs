//! `hermesctl try`.

use std::path::PathBuf;

use anyhow::Result;
use clap::Args;
use clap::builder::Resettable;
use pep440_rs::Version;

use crate::cli::flags::{PluginFlags, ProofFlags};
use crate::cli::output::{
    Answer, Exit, outcome_answer, rehearsal_answer, versions_answer, with_calls,
};
use crate::cli::session::Session;
use crate::model::{Period, Reporter, Tier};
use crate::ops::{ChannelChoice, ToolCall, Trial, TrialHermes, call_tools, rehearse, run_trial};
use crate::profile::{ApplyRequest, ProfileChoice};

pub const DEFAULT_HERMES: &str = "0.19.0";
const TRIAL: &str = "The trial";

#[derive(Args)]
#[command(group = clap::ArgGroup::new("whole_source").args(["release", "channel"]))]
#[command(group = clap::ArgGroup::new("named").args(["plugins", "release", "channel"]).multiple(true))]
#[command(mut_arg("plugins", |plugins| plugins.required_unless_present(Resettable::Reset)))]
pub struct TryArgs {
    #[command(flatten)]
    plugins: PluginFlags,
    /// The version of Hermes to fetch. Give several for a table
    #[arg(long, default_value = DEFAULT_HERMES, value_name = "VERSION", value_delimiter = ',', help_heading = TRIAL)]
    hermes_version: Vec<Version>,
    /// Call a tool in a turn with a stand-in for the model, and print its result
    #[arg(long = "call", value_name = "TOOL=JSON", requires = "named", help_heading = TRIAL)]
    calls: Vec<ToolCall>,
    /// Leave the home in place afterwards
    #[arg(long, requires = "named", help_heading = TRIAL)]
    keep: bool,
    /// How far every plugin must get: installed, enabled, loaded or live [default: as far as it can
    /// be proven]
    #[arg(long, hide_possible_values = true, requires = "named", help_heading = TRIAL)]
    tier: Option<Tier>,
    /// Use only the cache and local files
    #[arg(long, help_heading = TRIAL)]
    offline: bool,
    /// How long to wait for proof, such as 90s or 2m
    #[arg(long, default_value = "60s", value_name = "DURATION", help_heading = TRIAL)]
    timeout: Period,
    /// After the proof, watch the gateway for this long, as the supervisor's probation would. One
    /// crash fails it
    #[arg(long, value_name = "DURATION", requires = "named", help_heading = TRIAL)]
    soak: Option<Period>,
    /// A folder that `release build` wrote, to install as its clients will. The tier, the soak,
    /// the calls and the inputs are then the gate's in release.toml
    #[arg(long, value_name = "DIR", help_heading = TRIAL)]
    release: Option<PathBuf>,
    #[command(flatten)]
    channel: ChannelChoice,
}

impl TryArgs {
    pub fn run(self, session: &Session) -> Result<Answer> {
        if let Some(own) = &session.choice.launcher {
            return self.run_on(session, TrialHermes::Own(own.clone()));
        }
        if let [only] = &self.hermes_version[..] {
            return self.run_on(session, TrialHermes::Fetched(only.clone()));
        }
        let run = |version: &Version| {
            session.terminal.say(&format!("On Hermes {version}:"));
            let refuse = |error| session.terminal.refuse(&error);
            let hermes = TrialHermes::Fetched(version.clone());
            let answer = match hermes.launcher(&session.env, self.offline, session.terminal) {
                Ok(_) => self.run_on(session, hermes).unwrap_or_else(refuse),
                Err(error) => refuse(error).with_field("tried", false.into()),
            };
            (version.to_string(), answer)
        };
        Ok(versions_answer(
            self.hermes_version.iter().map(run).collect(),
        ))
    }

    fn run_on(&self, session: &Session, hermes: TrialHermes) -> Result<Answer> {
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
                .clone()
                .installation(self.channel.clone(), input_flags.given.clone()),
            request,
            hermes,
            tier: self.tier,
            soak: self.soak,
            release: self.release.clone(),
            keeps_home: self.keep,
            calls: self.calls.clone(),
            folder_variables: input_flags.folder_variables(),
        };
        run_trial(
            &session.env,
            session.terminal,
            trial,
            |context, result, calls| {
                let mut answer = outcome_answer(session.terminal, context, &result.report)?;
                if answer.exit == Exit::Done && !result.reaches_tier {
                    answer.exit = Exit::LeftInPlace;
                }
                if answer.exit != Exit::Done {
                    return Ok(answer);
                }
                if calls.is_empty() {
                    session
                        .terminal
                        .say("No tool and no hook has been run; --call runs them");
                    return Ok(answer);
                }
                let exercise = call_tools(context, calls)?;
                Ok(with_calls(session.terminal, answer, &exercise))
            },
        )
    }
}
