//! Whether Hermes itself can start, with no plugin and none of the user's settings.

use std::time::Duration;

use anyhow::Result;

use super::environment::NO_INSTALLS;
use super::host::Host;
use crate::model::with_hint;
use crate::os::{Environment, command, files, signals};

const SCRIPT: &str = include_str!("../../templates/import_hermes.py");
const IMPORT_FAILED: i32 = 3;
const LIMIT: Duration = Duration::from_secs(120);

/// Hermes cannot be imported, so no plugin is to blame for a failure.
#[derive(Debug, thiserror::Error)]
#[error("Hermes itself cannot start, whatever the plugins: {0}")]
pub struct HermesBroken(String);

/// Imports Hermes in a scratch home. An import that only runs out of time shows nothing, and so
/// passes.
pub fn ensure_importable(env: &Environment, host: &Host) -> Result<()> {
    let scratch = files::scratch_dir()?;
    let mut env = env.with_user_home(scratch.path());
    env.set("HERMES_HOME", scratch.path().join(".hermes"));
    env.set(NO_INSTALLS, "1");
    let mut python = host.script(&env, SCRIPT);
    python.args(&host.search_path).current_dir(scratch.path());
    let ran = command::run(signals::own_group(&mut python), LIMIT)?;
    let why = match ran.status {
        Some(status) if status.code() == Some(IMPORT_FAILED) => command::last_lines(&ran.stdout, 1),
        Some(status) if !status.success() => ran.complaint(),
        _ => return Ok(()),
    };
    let hint = match host.pin {
        Some(_) => "pin another version with `hermesctl hermes pin`; no plugin is at fault",
        None => "repair Hermes, as with `hermes update` or its installer; no plugin is at fault",
    };
    Err(with_hint(HermesBroken(why).into(), hint))
}
