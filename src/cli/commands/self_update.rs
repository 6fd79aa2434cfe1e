//! `hermesctl self`.

use anyhow::Result;
use clap::{Args, Subcommand};
use pep440_rs::Version;
use serde::Serialize;

use crate::cli::output::{Answer, Exit};
use crate::cli::session::Session;
use crate::ops::{SelfUpdate, update_self};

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

#[derive(Serialize)]
struct SelfUpdateJson {
    version: &'static str,
    offered: Option<Version>,
    changed: bool,
}

impl SelfCommand {
    pub fn run(self, session: &Session) -> Result<Answer> {
        let Self::Update(args) = self;
        let update = SelfUpdate {
            address: args.channel,
            public_keys: args.public_keys,
            track: args.track,
            version: args.version,
            only_checks: args.check,
        };
        let offered = update_self(
            &session.env,
            session.terminal,
            session.choice.home.as_deref(),
            update,
        )?;
        let own = env!("CARGO_PKG_VERSION");
        let text = match &offered {
            None => format!("hermesctl {own} is up to date."),
            Some(version) if args.check => {
                format!("hermesctl {version} is available; this is {own}.")
            }
            Some(version) => format!("Updated hermesctl from {own} to {version}."),
        };
        let is_behind = offered.is_some() && args.check;
        let json = SelfUpdateJson {
            version: own,
            changed: offered.is_some() && !args.check,
            offered,
        };
        Ok(Answer::new(Exit::attention_unless(!is_behind), &json, text))
    }
}
