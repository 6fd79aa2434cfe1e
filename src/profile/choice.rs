//! Which profile the user means.

use std::path::PathBuf;

use anyhow::Result;
use clap::Args;

use crate::hermes::{DEFAULT_PROFILE, Home, agent};
use crate::os::Environment;

// The global flags that choose a profile. This is a plain comment, since clap would show a doc
// comment as the help of the command.
#[derive(Args, Clone, Default)]
pub struct ProfileChoice {
    /// The `hermes` command to manage (remembered)
    #[arg(long = "hermes", global = true, value_name = "LAUNCHER")]
    pub launcher: Option<PathBuf>,
    /// Hermes's home [default: $HERMES_HOME, or ~/.hermes]
    #[arg(long = "hermes-home", global = true, value_name = "DIR")]
    pub home: Option<PathBuf>,
    /// The profile to manage [default: $HERMES_PROFILE, or the active one]
    #[arg(short, long = "hermes-profile", global = true, value_name = "NAME")]
    pub profile: Option<String>,
    /// The file that describes the agent (remembered) [default: hermesctl.toml in the home]
    #[arg(short, long, global = true)]
    pub file: Option<PathBuf>,
}

impl ProfileChoice {
    pub fn of(home: &Home) -> Self {
        Self {
            home: Some(home.root.clone()),
            profile: Some(home.profile.clone()),
            ..Self::default()
        }
    }

    /// The home, unless the file names another profile.
    pub fn home(&self, env: &Environment) -> Result<Home> {
        Home::find(env, self.home.as_deref(), self.profile(env))
    }

    pub(super) fn profile<'a>(&'a self, env: &'a Environment) -> Option<&'a str> {
        let named = self.profile.as_deref().or(env.get("HERMES_PROFILE"));
        // The agent of the default profile means that one, whichever is active.
        if named.is_none() && self.home.is_none() && agent::is_default_profiles(env) {
            return Some(DEFAULT_PROFILE);
        }
        named
    }
}
