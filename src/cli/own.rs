//! `hermesctl self`.

use std::time::Duration;

use anyhow::Result;
use clap::{Args, Subcommand};
use pep440_rs::Version;
use serde_json::json;

use super::{Answer, Exit, Session};
use crate::control::SupervisorRecord;
use crate::hermes::Home;
use crate::model::Reporter;
use crate::os::command;
use crate::package::Fetcher;
use crate::release::OwnChannel;
use crate::state::State;

#[derive(Subcommand)]
pub enum SelfCommand {
    /// Replace hermesctl with its channel's signed release. Gateways keep running
    Update(SelfUpdateArgs),
}

#[derive(Args)]
#[command(args_override_self = true)]
pub struct SelfUpdateArgs {
    /// The store that hermesctl comes from (remembered)
    #[arg(long, value_name = "URL")]
    channel: Option<String>,
    /// A key that signs its releases: its text, or its .pub file (remembered)
    #[arg(long = "public-key", value_name = "KEY")]
    public_keys: Vec<String>,
    /// The track to follow (remembered) [default: latest]
    #[arg(long)]
    track: Option<String>,
    /// Take this version, even an older one
    #[arg(long)]
    version: Option<Version>,
    /// Only look, and exit with 3 if there is an update
    #[arg(long)]
    check: bool,
}

impl SelfCommand {
    pub fn run(self, session: &Session) -> Result<Answer> {
        let (Self::Update(update), env, own) = (self, &session.env, env!("CARGO_PKG_VERSION"));
        let mut channel = OwnChannel::load(env)?;
        (channel.address, channel.track) = (update.channel.or(channel.address), update.track.or(channel.track));
        if !update.public_keys.is_empty() {
            channel.keys = update.public_keys;
        }
        let fetcher = Fetcher::new(&env.cache_dir(), false, Vec::new(), session.terminal);
        let upgrade = channel.consult(env, &fetcher, update.version.as_ref())?;
        let offered = upgrade.offer.as_ref().map(|release| release.version.to_string());
        let json = json!({ "version": own, "offered": offered, "changed": offered.is_some() && !update.check });
        let text = match &upgrade.offer {
            None => format!("hermesctl {own} is up to date."),
            Some(release) if update.check => {
                return Ok(Answer {
                    exit: Exit::Attention,
                    json,
                    text: format!("hermesctl {} is available; this is {own}.", release.version),
                });
            }
            Some(release) => {
                upgrade.install(release).map(|()| format!("Updated hermesctl from {own} to {}.", release.version))?
            }
        };
        // An installer may have put this program in place a moment ago, so this is done even when nothing was fetched.
        if !update.check {
            hand_over(session);
        }
        Ok(Answer::done(json, text))
    }
}

/// The program on disk does it, since it is the one that knows what a supervisor needs now.
fn hand_over(session: &Session) {
    let homes =
        Home::find(&session.env, session.choices.home.as_deref(), Some("default")).map(|home| home.with_siblings());
    for home in homes.unwrap_or_default().iter().filter(|home| SupervisorRecord::live(&State::of(home)).is_some()) {
        match command::run(home.own_command(&session.env, "errand").arg("hand-over"), Duration::from_secs(600)) {
            Ok(ran) if ran.succeeded() => ran.stderr.lines().for_each(|line| session.terminal.say(line)),
            failed => {
                let why = failed.map_or_else(|error| format!("{error:#}"), |ran| ran.complaint());
                session
                    .terminal
                    .warn(&format!("the supervisor of the profile {} was not handed over: {why}", home.profile));
            }
        }
    }
}
