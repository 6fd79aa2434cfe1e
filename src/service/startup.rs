//! Scripts in Windows's Startup folder, which run at each logon.

use std::path::PathBuf;
use std::process::Stdio;

use anyhow::Result;

use super::common::Verb;
use crate::os::{Environment, files, signals};

/// Each ending, and the program that runs such a script.
const RUNNERS: [(&str, &[&str]); 2] = [("vbs", &["wscript"]), ("cmd", &["cmd", "/c"])];

fn active(env: &Environment, name: &str, ending: &str) -> PathBuf {
    let folder = env
        .config_dir()
        .join("Microsoft/Windows/Start Menu/Programs/Startup");
    folder.join(format!("{name}.{ending}"))
}

/// Windows opens every file in that folder, so a script is disabled by moving it here.
fn disabled(env: &Environment, name: &str, ending: &str) -> PathBuf {
    env.state_dir()
        .join("startup")
        .join(format!("{name}.{ending}"))
}

pub fn is_enabled(env: &Environment, name: &str) -> bool {
    RUNNERS
        .iter()
        .any(|(ending, _)| active(env, name, ending).exists())
}

pub fn exists(env: &Environment, name: &str) -> bool {
    let is_disabled = |(ending, _): &(&str, _)| disabled(env, name, ending).exists();
    is_enabled(env, name) || RUNNERS.iter().any(is_disabled)
}

/// A script only starts the gateway. The caller stops that by itself.
pub fn act(env: &Environment, name: &str, verb: Verb) -> Result<()> {
    for (ending, runner) in RUNNERS {
        let active = active(env, name, ending);
        let disabled = disabled(env, name, ending);
        match verb {
            Verb::Disable if active.exists() => {
                files::create_private_dir(&disabled.with_file_name(""))?;
                files::rename(active, disabled)?;
            }
            Verb::Enable if disabled.exists() => files::rename(disabled, active)?,
            Verb::Start | Verb::Restart if active.exists() => {
                let mut script = env.command(runner[0]);
                script.args(&runner[1..]).arg(active);
                script.stdout(Stdio::null()).stderr(Stdio::null());
                return Ok(signals::own_group(&mut script).spawn().map(drop)?);
            }
            _ => {}
        }
    }
    Ok(())
}
