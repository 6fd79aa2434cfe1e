//! Arguments and output, with a file for each command.

mod apply;
mod autostart;
mod bundle;
mod channel;
mod choice;
mod doctor;
mod hiding;
mod history;
mod init;
mod input_flags;
mod install;
mod job;
mod labels;
mod lifecycle;
mod lock;
mod logs;
mod manifest;
mod outcome;
mod own;
#[cfg(unix)]
mod owner;
mod plan;
mod release;
mod remove;
mod rollback;
mod run;
mod soak;
mod status;
mod summary;
mod terminal;
mod trial;
mod uninstall;
mod update;

use std::path::PathBuf;
use std::process::ExitCode;

use anyhow::Result;
use clap::{Args, CommandFactory, FromArgMatches, Parser, Subcommand};
use serde_json::{Map, Value, json};

use self::input_flags::InputFlags;
use self::terminal::Terminal;
use crate::apply::{ProfileChoice, Workspace};
use crate::health::Failure;
use crate::model::{AfterChange, Reporter, is_caused_by};
use crate::os::{Environment, interrupt};

/// Installs plugins into Hermes Agent and keeps them working
#[derive(Parser)]
#[command(version, after_help = "To see it work without touching your own Hermes: hermesctl try openwolf")]
struct Cli {
    #[command(subcommand)]
    command: Command,
    #[command(flatten)]
    global: Global,
}

#[derive(Args)]
#[command(next_help_heading = "Global options")]
struct Global {
    /// The `hermes` command to manage (remembered)
    #[arg(long, global = true, value_name = "LAUNCHER")]
    hermes: Option<PathBuf>,
    /// Hermes's home [default: $HERMES_HOME, or ~/.hermes]
    #[arg(long, global = true, value_name = "DIR")]
    hermes_home: Option<PathBuf>,
    /// The profile to manage [default: $HERMES_PROFILE, or the active one]
    #[arg(long, global = true, value_name = "NAME")]
    hermes_profile: Option<String>,
    /// The file that declares the plugins (remembered) [default: hermesctl.toml in the home]
    #[arg(short, long, global = true)]
    file: Option<PathBuf>,
    /// Print the result as JSON
    #[arg(long, global = true)]
    json: bool,
    /// Print no progress
    #[arg(short, long, global = true, conflicts_with = "verbose")]
    quiet: bool,
    /// Say more about what is being done. With `status`, list what each plugin provides
    #[arg(short, long, global = true)]
    verbose: bool,
}

#[derive(Subcommand)]
enum Command {
    /// Write a hermesctl.toml from the plugins that Hermes already has
    Init,
    /// Add plugins to hermesctl.toml, then apply
    Install(install::InstallArgs),
    /// Take plugins out of hermesctl.toml, then apply. Their data stays
    Remove(remove::RemoveArgs),
    /// Make Hermes as hermesctl.toml says, prove it, and go back if that is worse
    Apply(apply::ApplyArgs),
    /// Show what apply would do, and change nothing
    Plan(plan::PlanArgs),
    /// Write the lock file without applying it
    Lock(lock::LockArgs),
    /// Write the file, its lock and every artifact into one archive, for a machine with no network
    Bundle(bundle::BundleArgs),
    /// Take newer versions, then apply
    Update(update::UpdateArgs),
    /// Show how far each plugin is proven in the running gateway
    Status(status::StatusArgs),
    /// Explain what is wrong, and what mends it
    Doctor(doctor::DoctorArgs),
    /// List what was applied, and how it went
    History,
    /// Search our logs, Hermes's and the plugins' together, redacted
    Logs(logs::LogsArgs),
    /// Return to the previous proven generation, or to a named one
    Rollback(rollback::RollbackArgs),
    /// Start the supervisor and the gateway in the background
    Start(lifecycle::StartArgs),
    /// Stop the gateway and the supervisor
    Stop,
    /// Restart the gateway, and prove the plugins again
    Restart(lifecycle::StartArgs),
    /// Run the supervisor in the foreground
    Run(run::RunArgs),
    /// Start the supervisor at boot or login, or stop doing so
    #[command(subcommand)]
    Autostart(autostart::AutostartCommand),
    /// Install and prove plugins in a throwaway Hermes
    Try(trial::TryArgs),
    /// Show or check a plugin's manifest
    #[command(subcommand)]
    Manifest(manifest::ManifestCommand),
    /// For a plugin's authors: build, publish, promote and roll back releases
    Release(release::ReleaseArgs),
    /// Update hermesctl itself
    #[command(subcommand, name = "self")]
    Own(own::SelfCommand),
    /// Print a completion script for a shell
    Completions { shell: clap_complete::Shell },
    /// Take back everything that hermesctl did to this profile. The plugins' data stays
    Uninstall(uninstall::UninstallArgs),
    // Supervisors of the first release call it by this name.
    #[command(subcommand, hide = true, name = "errand")]
    Job(job::JobCommand),
    /// Copy standard input to the gateway's log
    #[command(hide = true)]
    PumpOutput,
}

/// Exit codes. Code 2, for usage, is clap's.
#[derive(Clone, Copy, PartialEq, Eq)]
enum Exit {
    Done = 0,
    /// Changes are pending, or something is not healthy.
    Attention = 3,
    Refused = 1,
    RolledBack = 4,
    LeftInPlace = 5,
    RollbackFailed = 6,
    /// Only for the supervisor, from a job.
    TryLater = crate::supervisor::TRY_LATER as isize,
}

/// What a command has to say at its end: the same thing for programs and for people.
struct Answer {
    exit: Exit,
    json: Value,
    text: String,
}

struct Session<'a> {
    env: Environment,
    choices: ProfileChoice,
    flags: InputFlags,
    terminal: &'a Terminal,
}

pub fn main() -> ExitCode {
    let env = Environment::of_this_process();
    env.iter().for_each(hiding::hide_arguments);
    let arguments = env.as_ref().map_or_else(|_| std::env::args_os().collect(), |env| env.arguments.clone());
    let mut flags = env.as_ref().map(InputFlags::for_this_command_line).unwrap_or_default();
    let parsed = flags.add_to(Cli::command()).try_get_matches_from(&arguments);
    let matches = parsed.unwrap_or_else(|error| flags.exit_over(error, &arguments));
    let Cli { command, global } = Cli::from_arg_matches(&matches).unwrap_or_else(|error| error.exit());
    flags.read(&matches);
    let terminal = Terminal::new(global.quiet, global.verbose, global.json);
    let answer = env.and_then(|env| {
        let session = Session { env, choices: global.choices(), flags, terminal: &terminal };
        command.prepare_process(&session)?;
        command.run(&session)
    });
    let answer = answer.unwrap_or_else(|error| Answer::refused(&terminal, &error));
    terminal.answer(&answer);
    // An interrupt that came too late to matter does not make a success look like a failure.
    let was_interrupted = interrupt::was_requested() && answer.exit != Exit::Done;
    ExitCode::from(if was_interrupted { interrupt::EXIT_CODE } else { answer.exit as u8 })
}

impl Global {
    fn choices(self) -> ProfileChoice {
        ProfileChoice { launcher: self.hermes, home: self.hermes_home, profile: self.hermes_profile, file: self.file }
    }
}

impl Command {
    /// Settles which user the process is, and what Ctrl-C does to it.
    fn prepare_process(&self, session: &Session) -> Result<()> {
        let needs_no_home = matches!(
            self,
            Self::Release(_) | Self::Own(_) | Self::Try(_) | Self::Manifest(_) | Self::Completions { .. }
        );
        if !needs_no_home {
            #[cfg(unix)]
            owner::act_as_owner(&session.env, &session.choices)?;
        }
        let handles_signals_itself = matches!(self, Self::Run(_) | Self::Try(_) | Self::PumpOutput);
        if !handles_signals_itself {
            interrupt::listen()?;
        }
        Ok(())
    }

    fn run(self, session: &Session) -> Result<Answer> {
        match self {
            Self::Install(command) => command.run(session),
            Self::Release(command) => command.run(session),
            Self::Own(command) => command.run(session),
            Self::Init => init::run(&session.workspace()?),
            Self::Bundle(command) => command.run(&session.workspace()?),
            Self::Doctor(command) => command.run(&session.workspace()?),
            Self::Manifest(command) => command.run(session),
            Self::Remove(command) => command.run(session),
            Self::Apply(command) => {
                session.for_profiles(command.all_profiles, |workspace| command.run(session, workspace))
            }
            Self::Plan(command) => session.for_profiles(command.all_profiles, |workspace| command.run(workspace)),
            Self::Status(command) => {
                session.for_profiles(command.all_profiles, |workspace| status::run(workspace, session.terminal.verbose))
            }
            Self::Lock(command) => command.run(&session.workspace()?),
            Self::Update(command) => command.run(session),
            Self::History => history::run(&session.workspace()?),
            Self::Rollback(command) => command.run(session),
            Self::Start(command) => command.run(session, false),
            Self::Restart(command) => command.run(session, true),
            Self::Stop => lifecycle::stop(&session.workspace()?),
            Self::Run(command) => command.run(session),
            Self::Try(command) => command.run(session),
            Self::Logs(command) => command.run(session),
            Self::Autostart(command) => command.run(&session.workspace()?),
            Self::Uninstall(command) => command.run(&session.workspace()?),
            Self::Job(command) => command.run(session),
            Self::Completions { shell } => {
                let mut script = Vec::new();
                clap_complete::generate(shell, &mut Cli::command(), "hermesctl", &mut script);
                let script = String::from_utf8(script)?;
                Ok(Answer::done(json!({ "script": script }), script))
            }
            Self::PumpOutput => {
                crate::supervisor::pump(&session.workspace()?, std::io::stdin().lock());
                Ok(Answer::done(json!({}), ""))
            }
        }
    }
}

impl Session<'_> {
    fn workspace(&self) -> Result<Workspace<'_>> {
        self.open(&self.choices)
    }

    fn open(&self, choices: &ProfileChoice) -> Result<Workspace<'_>> {
        let workspace = Workspace::open(&self.env, choices, self.terminal)?;
        self.terminal.conceal(workspace.known_secrets());
        Ok(workspace)
    }

    /// With `all`, runs the command for each profile that has a file, and ends as the worst of them did.
    fn for_profiles(&self, all: bool, run: impl Fn(&Workspace) -> Result<Answer>) -> Result<Answer> {
        let first = self.workspace()?;
        if !all {
            return run(&first);
        }
        let (mut exit, mut profiles, mut texts) = (Exit::Done, Map::new(), Vec::new());
        for home in first.home.with_siblings() {
            let workspace = self.open(&ProfileChoice {
                home: Some(home.root),
                profile: Some(home.profile.clone()),
                ..self.choices.clone()
            });
            if workspace.as_ref().is_ok_and(|workspace| !workspace.file_path.exists()) {
                continue;
            }
            let answer = workspace.and_then(|workspace| run(&workspace));
            let answer = answer.unwrap_or_else(|error| {
                Answer::refused(self.terminal, &error.context(format!("profile {}", home.profile)))
            });
            exit = exit.max_by_severity(answer.exit);
            texts.push(format!("[{}]\n{}", home.profile, answer.text.trim_end()));
            profiles.insert(home.profile, answer.versioned_json());
        }
        if profiles.is_empty() {
            texts.push("No profile has a hermesctl.toml.".into());
        }
        Ok(Answer { exit, json: json!({ "profiles": profiles }), text: texts.join("\n\n") })
    }
}

impl Exit {
    fn max_by_severity(self, other: Self) -> Self {
        std::cmp::max_by_key(self, other, |exit| (!matches!(exit, Self::Done | Self::Attention), *exit as u8))
    }
}

impl Answer {
    fn done(json: Value, text: impl Into<String>) -> Self {
        Self { exit: Exit::Done, json, text: text.into() }
    }

    fn refused(terminal: &Terminal, error: &anyhow::Error) -> Self {
        let has_changed = is_caused_by::<AfterChange>(error);
        // An interrupt makes programs fail, and what they then say is misleading.
        let failure = match interrupt::was_requested() && !has_changed {
            true => Failure { hint: None, ..Failure::new("interrupted; nothing was changed", "") },
            false => Failure::from(error),
        };
        terminal.fail(&failure, None);
        let exit = if has_changed { Exit::LeftInPlace } else { Exit::Refused };
        Self { exit, json: json!({ "error": failure }), text: String::new() }
    }

    fn versioned_json(&self) -> Value {
        let mut json = json!({ "schema": 1, "ok": self.exit == Exit::Done });
        self.json.as_object().into_iter().flatten().for_each(|(key, value)| json[key] = value.clone());
        json
    }
}
