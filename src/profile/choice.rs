//! Which profile the user means.

use std::path::PathBuf;

use anyhow::Result;

use crate::hermes::{DEFAULT_PROFILE, Home, agent};
use crate::os::Environment;

/// What the user chose on the command line.
#[derive(Clone, Default)]
pub struct ProfileChoice {
    pub launcher: Option<PathBuf>,
    pub home: Option<PathBuf>,
    pub profile: Option<String>,
    pub file: Option<PathBuf>,
}

impl ProfileChoice {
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
