//! What the drivers of all service managers share.

use std::time::Duration;

use anyhow::{Context as _, Result, bail};

use crate::os::{Environment, command};

/// What can be asked of a service.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Verb {
    /// Starts it if it is not running.
    Restart,
    Start,
    Stop,
    Kill,
    Enable,
    Disable,
}

/// Runs a manager's command, and gives its output.
pub fn call(env: &Environment, program: &str, arguments: &[&str]) -> Result<String> {
    let path = env
        .which(program)
        .with_context(|| format!("there is no {program}"))?;
    let ran =
        command::run_system_program(env.command(path).args(arguments), Duration::from_secs(30))?;
    if !ran.succeeded() {
        let said = Some(command::last_lines(&ran.stderr, 2)).filter(|said| !said.is_empty());
        bail!("{program}: {}", said.unwrap_or_else(|| ran.complaint()));
    }
    Ok(ran.stdout)
}

/// What a manager is to run at boot or login.
pub struct ServiceDefinition {
    pub name: String,
    pub description: String,
    /// The program, then its arguments.
    pub words: Vec<String>,
    /// The value of `HOME`.
    pub user_home: String,
}
