//! The list of commands, and which code runs each.

use anyhow::Result;
use clap::{Args, CommandFactory, Parser, Subcommand};
use serde::Serialize;

use super::commands::{
    ApplyArgs, AuditArgs, AutostartCommand, BundleArgs, CaptureArgs, DevArgs, DoctorArgs,
    HermesCommand, InfoArgs, InitArgs, InstallArgs, LockArgs, LogsArgs, ManifestCommand, NewArgs,
    OutdatedArgs, PlanArgs, ReleaseArgs, RemoveArgs, RestartArgs, RollbackArgs, RunArgs,
    SchemaArgs, SearchArgs, SelfCommand, StartArgs, StatusArgs, SwitchArgs, TryArgs, UninstallArgs,
    UpdateArgs, run_history, run_job_command, run_list, run_pump, run_stop,
};
use super::completion;
use super::flags::GlobalFlags;
use super::output::Answer;
use super::session::Session;
use crate::lifecycle::JOB_COMMAND;
use crate::os::interrupt;

/// Keeps a Hermes Agent as one file describes it, and keeps it working
#[derive(Parser)]
#[command(name = "hermesctl", version)]
pub struct Cli {
    #[command(subcommand)]
    pub command: Command,
    #[command(flatten)]
    pub global: GlobalFlags,
}

// Only the command that is run gets its flags defined.
#[derive(Subcommand)]
#[command(defer = true)]
pub enum Command {
    /// Describe the agent that you have, or rebuild one from its file
    Init(InitArgs),
    /// Write what you or the agent have changed into hermesctl.toml
    Capture(CaptureArgs),
    /// Find plugins in Hermes's catalog
    Search(SearchArgs),
    /// Show what is known of one plugin
    Info(InfoArgs),
    /// Add plugins to hermesctl.toml, then apply
    Install(InstallArgs),
    /// Take plugins out of hermesctl.toml, then apply. Their data stays
    Remove(RemoveArgs),
    /// List the plugins, skills, files and jobs, each with its state
    List,
    /// Turn a plugin, a skill, a file or a job on again
    Enable(SwitchArgs),
    /// Turn one off. It stays in hermesctl.toml and in the lock
    Disable(SwitchArgs),
    /// Write a plugin that works, with a test and its release set-up
    New(NewArgs),
    /// Load a plugin into a throwaway Hermes at each save
    Dev(DevArgs),
    /// Apply hermesctl.toml, prove it, and go back if that is worse
    Apply(ApplyArgs),
    /// Show what apply would do, and change nothing
    Plan(PlanArgs),
    /// Write the lock file without applying it
    Lock(LockArgs),
    /// Pack the agent into one archive, for a machine with no network
    Bundle(BundleArgs),
    /// Show what update would change, and what a pin holds back
    Outdated(OutdatedArgs),
    /// Check what is locked for known vulnerabilities
    Audit(AuditArgs),
    /// Take newer versions, then apply
    Update(UpdateArgs),
    /// Pin Hermes itself to a version, or go back to your own
    #[command(subcommand)]
    Hermes(HermesCommand),
    /// Show whether the agent works, and what is pending
    Status(StatusArgs),
    /// Explain what is wrong, and what mends it
    Doctor(DoctorArgs),
    /// List each change, who made it, and how it went
    History,
    /// Search all logs together, with secrets hidden
    Logs(LogsArgs),
    /// Undo the last change, or that of one plugin, skill or job
    Rollback(RollbackArgs),
    /// Start the supervisor and the gateway in the background
    Start(StartArgs),
    /// Stop the gateway and the supervisor
    Stop,
    /// Restart the gateway, and prove the plugins again
    Restart(RestartArgs),
    /// Run the supervisor in the foreground
    Run(RunArgs),
    /// Start the supervisor at boot or login, or stop doing so
    #[command(subcommand)]
    Autostart(AutostartCommand),
    /// Prove plugins in a throwaway Hermes; with none named, this home's
    Try(TryArgs),
    /// Show or check a plugin's manifest
    #[command(subcommand)]
    Manifest(ManifestCommand),
    /// Build, publish, promote and roll back a plugin's releases
    Release(ReleaseArgs),
    /// Update hermesctl itself
    #[command(subcommand, name = "self")]
    SelfUpdate(SelfCommand),
    /// Print the JSON Schema of one of our TOML formats, for editors
    Schema(SchemaArgs),
    /// Print a completion script for a shell
    Completions { shell: clap_complete::Shell },
    /// Take back all that hermesctl did to this profile. Your data stays
    Uninstall(UninstallArgs),
    /// Run one job for the supervisor
    #[command(hide = true, name = JOB_COMMAND)]
    Job {
        /// A supervisor of another version may pass any arguments
        #[arg(allow_hyphen_values = true)]
        ignored: Vec<String>,
    },
    /// Copy standard input to the gateway's log
    #[command(hide = true)]
    PumpOutput {
        /// And to standard output
        #[arg(long)]
        echo: bool,
    },
}

impl Cli {
    /// Like `command`, with the flags of every command defined. They can then be changed, and its
    /// help lists them before the global ones.
    pub fn whole() -> clap::Command {
        // Only building a command runs what was deferred, and a built one cannot be changed.
        let mut built = Self::command().disable_help_flag(true);
        built.build();
        Self::command().mut_subcommands(|command| {
            let command = command.defer(std::convert::identity);
            match built.find_subcommand(command.get_name()) {
                Some(own) if own.get_name() == "release" => ReleaseArgs::augment_args(command),
                Some(own) => command
                    .args(own.get_arguments().filter(|it| !it.is_global_set()))
                    .groups(own.get_groups()),
                None => command,
            }
        })
    }
}

#[derive(Serialize)]
struct CompletionsJson<'a> {
    script: &'a str,
}

impl Command {
    pub fn run(self, session: &Session) -> Result<Answer> {
        self.prepare_process(session)?;
        match self {
            Self::Init(args) => args.run(session),
            Self::Capture(args) => args.run(session),
            Self::Search(args) => args.run(session),
            Self::Info(args) => args.run(session),
            Self::Outdated(args) => args.run(session),
            Self::Audit(args) => args.run(session),
            Self::Schema(args) => args.run(),
            Self::Install(args) => args.run(session),
            Self::Remove(args) => args.run(session),
            Self::List => run_list(session),
            Self::Enable(args) => args.run(session, true),
            Self::Disable(args) => args.run(session, false),
            Self::New(args) => args.run(session),
            Self::Dev(args) => args.run(session),
            Self::Apply(args) => args.run(session),
            Self::Plan(args) => args.run(session),
            Self::Lock(args) => args.run(session),
            Self::Bundle(args) => args.run(session),
            Self::Update(args) => args.run(session),
            Self::Hermes(command) => command.run(session),
            Self::Status(args) => args.run(session),
            Self::Doctor(args) => args.run(session),
            Self::History => run_history(session),
            Self::Logs(args) => args.run(session),
            Self::Rollback(args) => args.run(session),
            Self::Start(args) => args.run(session),
            Self::Stop => run_stop(session),
            Self::Restart(args) => args.run(session),
            Self::Run(args) => args.run(session),
            Self::Autostart(command) => command.run(session),
            Self::Try(args) => args.run(session),
            Self::Manifest(command) => command.run(session),
            Self::Release(args) => args.run(session),
            Self::SelfUpdate(command) => command.run(session),
            Self::Completions { shell } => completions(shell, session),
            Self::Uninstall(args) => args.run(session),
            Self::Job { .. } => run_job_command(session),
            Self::PumpOutput { echo } => run_pump(session, echo),
        }
    }

    /// Decides which user the process is, and what Ctrl-C does to it.
    #[cfg_attr(windows, expect(unused_variables, reason = "only Unix changes user"))]
    fn prepare_process(&self, session: &Session) -> Result<()> {
        let needs_no_home = matches!(
            self,
            Self::Release(_)
                | Self::SelfUpdate(_)
                | Self::Try(_)
                | Self::New(_)
                | Self::Dev(_)
                | Self::Manifest(_)
                | Self::Schema(_)
                | Self::Completions { .. }
        );
        if !needs_no_home {
            #[cfg(unix)]
            super::owner::act_as_owner(&session.env, &session.choice, Cli::command)?;
        }
        let handles_signals_itself =
            matches!(self, Self::Run(_) | Self::Try(_) | Self::PumpOutput { .. });
        if !handles_signals_itself {
            interrupt::listen()?;
        }
        Ok(())
    }
}

fn completions(shell: clap_complete::Shell, session: &Session) -> Result<Answer> {
    let script = completion::script(shell, &session.env)?;
    Ok(Answer::done(&CompletionsJson { script: &script }, &script))
}
