//! `hermesctl install` and `uninstall`.

use std::path::PathBuf;

use anyhow::Result;
use clap::Args;
use serde::Serialize;

use crate::cli::flags::{ApplyFlags, PluginFlags};
use crate::cli::output::{Answer, outcome_answer};
use crate::cli::session::Session;
use crate::hermes::{Home, launcher};
use crate::ops::{ChannelChoice, Uninstalled, install_plugins, uninstall_all};
use crate::state::State;

const INSTALLERS: &str = "For vendors' installers";

#[derive(Args)]
#[command(group = clap::ArgGroup::new("whole_source").arg("channel"))]
pub struct InstallArgs {
    #[command(flatten)]
    plugins: PluginFlags,
    #[command(flatten)]
    flags: ApplyFlags,
    /// Hermes's Python, as another way to say which Hermes
    #[arg(long, value_name = "PATH", help_heading = INSTALLERS)]
    python: Option<PathBuf>,
    /// Keep the installed version, and change only its settings
    #[arg(long, conflicts_with_all = ["version", "package"], help_heading = INSTALLERS)]
    skip_install: bool,
    #[command(flatten)]
    channel: ChannelChoice,
}

#[derive(Args)]
pub struct UninstallArgs {
    /// Do not ask before deleting a secret that only hermesctl holds
    #[arg(short, long)]
    yes: bool,
}

#[derive(Serialize)]
struct UninstallJson {
    changed: bool,
    #[serde(flatten)]
    undone: Option<Uninstalled>,
}

impl InstallArgs {
    pub fn run(mut self, session: &Session) -> Result<Answer> {
        let mut choice = session.choice.clone();
        if choice.launcher.is_none()
            && let Some(python) = &self.python
        {
            choice.launcher = Some(launcher::beside_python(&session.env, python));
        }
        let context = session.open(&choice)?;
        self.flags.proving.no_verify |= session.input_flags.turns_verifying_off(&session.env);
        self.flags.sourcing.locked |= self.skip_install;
        let mut installation = self
            .plugins
            .installation(self.channel, session.input_flags.given.clone());
        installation.keeps_version = self.skip_install;
        let report = install_plugins(&context, &installation, self.flags.request("install"))?;
        outcome_answer(session.terminal, &context, &report)
    }
}

impl UninstallArgs {
    pub fn run(&self, session: &Session) -> Result<Answer> {
        let context = session.context()?;
        let undone = uninstall_all(&context, self.yes)?;
        let file = context.profile.file();
        let is_managed = |name: &&String| {
            State::of(&Home::named(&context.profile.home.root, name))
                .dir
                .exists()
        };
        for name in file
            .iter()
            .flat_map(|it| it.spec.profiles.keys())
            .filter(is_managed)
        {
            context.report.say(&format!("The profile {name} is left as it is; `hermesctl uninstall -p {name}` does the same there"));
        }
        let changed = undone.is_some();
        let text = if changed {
            ""
        } else {
            "hermesctl has nothing in this Hermes."
        };
        Ok(Answer::done(&UninstallJson { changed, undone }, text))
    }
}
