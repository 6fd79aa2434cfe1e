//! Runs a manifest's command with what the plugin would have inside the gateway.

use std::path::Path;

use anyhow::{Context as _, Result, bail};
use serde_json::Value;

use crate::edit::{Document, dotenv, select};
use crate::hermes::{ENV_FILE, Home};
use crate::os::{Environment, command, signals};
use crate::package::{BIN_FOLDER, LIB_FOLDER};
use crate::spec::Invocation;
use crate::state::{State, Vault};

const RUN_MODULE: &str = include_str!("../../templates/run_module.py");

/// The variables that the gateway has once it has read `.env`.
pub fn gateway_env(env: &Environment, home: &Home) -> Environment {
    let mut env = env.clone();
    dotenv::load(&Document::peek(&home.dir.join(ENV_FILE)), &mut env);
    env.set("HERMES_HOME", &home.dir);
    env
}

pub fn invoke(
    invocation: &Invocation,
    env: &Environment,
    home: &Home,
    python: &Path,
    site: &Path,
) -> Result<()> {
    let vault = Vault::load(&State::of(home))?;
    let mut env = gateway_env(env, home);
    let path = std::env::split_paths(env.get("PATH").unwrap_or_default()).collect::<Vec<_>>();
    env.set(
        "PATH",
        std::env::join_paths([site.join(BIN_FOLDER)].into_iter().chain(path))?,
    );
    env.set("PYTHONDONTWRITEBYTECODE", "1");
    env.set("PYTHONIOENCODING", "utf-8");
    for (name, value) in &invocation.env {
        env.set(name, vault.open(value)?.expose());
    }
    let (program, arguments) = invocation
        .run
        .split_first()
        .context("it names no program")?;
    let mut command = match program.as_str() {
        "-m" => {
            let mut command = crate::hermes::script(&env, python, RUN_MODULE);
            command.arg(site.join(LIB_FOLDER));
            command
        }
        _ => env.command(
            env.which(program)
                .with_context(|| format!("there is no program `{program}`"))?,
        ),
    };
    for argument in arguments {
        command.arg(vault.open(argument)?.expose());
    }
    let ran = command::run(
        signals::own_group(command.current_dir(&home.dir)),
        invocation.timeout.0,
    )?;
    if !ran.succeeded() {
        bail!("{}", ran.complaint());
    }
    let output: Value = serde_json::from_str(&ran.stdout).unwrap_or_default();
    match invocation
        .expect
        .iter()
        .find(|(key, value)| select(&output, key) != Some(value))
    {
        Some((key, value)) => {
            bail!(
                "its output does not have {key} = {value}\n{}",
                command::last_lines(&ran.stdout, 6)
            )
        }
        None => Ok(()),
    }
}
