//! `hermesctl hermes pin` and `unpin`.

use anyhow::Result;
use clap::{Args, Subcommand};

use crate::cli::flags::ApplyFlags;
use crate::cli::output::Answer;
use crate::cli::session::Session;
use crate::ops::{pin_hermes, unpin_hermes};
use crate::spec::HermesSpec;

#[derive(Subcommand)]
pub enum HermesCommand {
    /// Install a version of Hermes beside yours, rehearse it on a copy of the home, and switch to it
    Pin(PinArgs),
    /// Go back to the Hermes that you installed yourself
    Unpin(ApplyFlags),
}

#[derive(Args)]
pub struct PinArgs {
    /// A version, or a range that `update` follows [default: the one you have, or else the newest]
    version: Option<String>,
    /// Take it from this Git repository
    #[arg(long, value_name = "URL")]
    git: Option<String>,
    /// A commit or a branch, in place of the version's tag
    #[arg(long)]
    rev: Option<String>,
    /// Take it from the package index, under this name
    #[arg(long, value_name = "NAME", conflicts_with_all = ["git", "rev"])]
    package: Option<String>,
    /// One of Hermes's extras, such as messaging
    #[arg(long = "extra", value_name = "NAME")]
    extras: Vec<String>,
    #[command(flatten)]
    flags: ApplyFlags,
}

impl HermesCommand {
    pub fn run(self, session: &Session) -> Result<Answer> {
        match self {
            Self::Pin(args) => {
                let given = HermesSpec {
                    version: args.version,
                    git: args.git,
                    rev: args.rev,
                    package: args.package,
                    extras: args.extras,
                    ..HermesSpec::default()
                };
                session.apply(|context| pin_hermes(context, &given, args.flags.request("pin")))
            }
            Self::Unpin(flags) => {
                session.apply(|context| unpin_hermes(context, flags.request("unpin")))
            }
        }
    }
}
