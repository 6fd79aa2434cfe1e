//! How to tell that the agent itself has started this command, from inside its gateway.

use std::path::PathBuf;

use super::home::{GATEWAY_MARK, Home};
use crate::os::{Environment, ProcessId};

/// Whether the agent of the default profile has started this command.
pub fn is_default_profiles(env: &Environment) -> bool {
    let is_default = |home: PathBuf| !home.with_file_name("").ends_with("profiles");
    is_marked(env) && env.path("HERMES_HOME").is_some_and(is_default)
}

/// Whether this command runs inside `gateway`, on behalf of `home`.
pub fn is_inside(env: &Environment, home: &Home, gateway: ProcessId) -> bool {
    let is_for_home = env.path("HERMES_HOME").is_none_or(|dir| dir == home.dir);
    (is_marked(env) && is_for_home) || ProcessId::current().descends_from(gateway)
}

fn is_marked(env: &Environment) -> bool {
    env.flag(GATEWAY_MARK) == Some(true)
}
