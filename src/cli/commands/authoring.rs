//! `hermesctl new` and `dev`.

use std::path::PathBuf;

use anyhow::Result;
use clap::Args;
use pep440_rs::Version;
use serde::Serialize;

use super::trial::DEFAULT_HERMES;
use crate::cli::output::{Answer, reload_answer};
use crate::cli::session::Session;
use crate::ops::{ToolCall, TrialHermes, develop, write_new_plugin};
use crate::os::interrupt;
use crate::profile::ApplyRequest;

#[derive(Args)]
pub struct NewArgs {
    /// The plugin's name, and that of its new folder
    name: PathBuf,
}

#[derive(Args)]
pub struct DevArgs {
    /// The plugin's folder
    #[arg(default_value = ".")]
    folder: PathBuf,
    /// Call a tool after each load, and print its result
    #[arg(long = "call", value_name = "TOOL=JSON")]
    calls: Vec<ToolCall>,
    /// The version of Hermes to fetch, unless --hermes names one that you have
    #[arg(long, default_value = DEFAULT_HERMES, value_name = "VERSION")]
    hermes_version: Version,
    /// Use only the cache and local files
    #[arg(long)]
    offline: bool,
}

#[derive(Serialize)]
struct NewJson {
    path: String,
    written: Vec<String>,
}

impl NewArgs {
    pub fn run(&self, session: &Session) -> Result<Answer> {
        let folder = session.env.absolute(&self.name);
        let (call, written) = write_new_plugin(&folder)?;
        let name = self.name.to_string_lossy();
        let text = format!(
            "Wrote {name}: a plugin with one tool, its test, and its release set-up. Next:\n  \
             hermesctl dev {} --call '{call}'",
            shlex::try_quote(&name)?
        );
        Ok(Answer::done(
            &NewJson {
                path: folder.display().to_string(),
                written,
            },
            text,
        ))
    }
}

impl DevArgs {
    pub fn run(self, session: &Session) -> Result<Answer> {
        let Session { env, terminal, .. } = session;
        let hermes = session
            .choice
            .launcher
            .clone()
            .map_or(TrialHermes::Fetched(self.hermes_version), TrialHermes::Own);
        let launcher = hermes.launcher(env, self.offline, *terminal)?;
        let request = ApplyRequest {
            offline: self.offline,
            ..ApplyRequest::new("dev")
        };
        let show = |reload: &_| terminal.answer(&reload_answer(reload));
        match develop(
            env,
            *terminal,
            launcher,
            &env.absolute(&self.folder),
            &self.calls,
            &request,
            show,
        ) {
            Err(error) if !interrupt::was_requested() => Err(error),
            _ => Ok(Answer::empty()),
        }
    }
}
