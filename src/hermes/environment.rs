//! The Python environment that Hermes's package manager makes for each root, on first use.

use std::path::Path;
use std::time::Duration;

use anyhow::Result;

use super::home::Home;
use crate::model::problem;
use crate::os::{Environment, command, files};

/// With this set, Hermes installs nothing by itself.
pub const NO_INSTALLS: &str = "HERMES_DISABLE_LAZY_INSTALLS";
/// In each folder under `<root>/installs`, it names the environment in use.
pub const CHOICE_FILE: &str = "facts.json";
const LIMIT: Duration = Duration::from_secs(1800);

/// The launcher works, and has never been used with this root.
#[derive(Debug, thiserror::Error)]
#[error("Hermes has no Python environment for {0} yet")]
pub struct NoEnvironment(pub String);

pub fn exists(home: &Home) -> bool {
    let installs = files::children(&home.root.join("installs"));
    installs.iter().any(|it| it.join(CHOICE_FILE).exists())
}

/// Has the launcher make it, as it would for any of its own commands.
pub fn make(env: &Environment, launcher: &Path, home: &Home) -> Result<()> {
    let mut command = env.command(launcher);
    // Any module of the standard library will do.
    command
        .args(["--run-module", "platform"])
        .env("HERMES_HOME", &home.root);
    let ran = command::run(&mut command, LIMIT)?;
    if ran.succeeded() {
        return Ok(());
    }
    Err(problem(
        format!(
            "Hermes could not make its Python environment: {}",
            ran.complaint()
        ),
        "Hermes needs the network for that; remove the cause, and try again",
    ))
}

/// Has a throwaway root keep its downloads in `folder`, where the next one finds them.
pub fn share_downloads(home: &Home, folder: &Path) -> Result<()> {
    let cache = home.root.join("cache");
    files::create_private_dir(&cache)?;
    files::create_private_dir(folder)?;
    // Symlinks need a privilege on Windows, so each root downloads its own there.
    #[cfg(unix)]
    std::os::unix::fs::symlink(folder, cache.join("uv"))?;
    Ok(())
}
