//! launchd agents, on macOS.

use std::collections::BTreeMap;
use std::path::{Path, PathBuf};
use std::time::Duration;

use anyhow::{Context as _, Result};
use serde::Serialize;

use super::common::{ServiceDefinition, Verb, call};
use crate::model::Hint;
use crate::os::{Environment, process, wait_for};

pub fn definition(env: &Environment, label: &str) -> PathBuf {
    env.user_home
        .join("Library/LaunchAgents")
        .join(format!("{label}.plist"))
}

fn launchctl(env: &Environment, arguments: &[&str]) -> Result<String> {
    call(env, "launchctl", arguments)
}

fn desktop() -> String {
    format!("gui/{}", process::user_id())
}

fn background() -> String {
    format!("user/{}", process::user_id())
}

/// With nobody at the Mac's own screen there is no desktop, and Hermes's job is outside it.
fn domain(env: &Environment) -> String {
    match launchctl(env, &["print", &desktop()]) {
        Ok(_) => desktop(),
        Err(_) => background(),
    }
}

/// The job's full name and its description, if it is loaded. Over SSH, Hermes loads its own outside
/// the desktop.
fn loaded(env: &Environment, label: &str) -> Option<(String, String)> {
    let targets = [desktop(), background()].map(|domain| format!("{domain}/{label}"));
    targets
        .into_iter()
        .find_map(|target| Some((target.clone(), launchctl(env, &["print", &target]).ok()?)))
}

pub fn is_enabled(env: &Environment, label: &str) -> bool {
    let says_disabled = |line: &str| {
        line.contains(&format!("\"{label}\""))
            && (line.ends_with("disabled") || line.ends_with("true"))
    };
    definition(env, label).exists()
        && !launchctl(env, &["print-disabled", &domain(env)])
            .is_ok_and(|list| list.lines().any(says_disabled))
}

pub fn main_pid(env: &Environment, label: &str) -> Option<u32> {
    loaded(env, label)?
        .1
        .lines()
        .find_map(|line| line.trim().strip_prefix("pid = ")?.parse().ok())
}

pub fn act(env: &Environment, label: &str, verb: Verb) -> Result<()> {
    let domain = domain(env);
    let in_domain = format!("{domain}/{label}");
    match (verb, loaded(env, label).map(|(target, _)| target)) {
        (Verb::Enable, _) => launchctl(env, &["enable", &in_domain]),
        (Verb::Disable, target) => launchctl(env, &["disable", &target.unwrap_or(in_domain)]),
        (Verb::Start | Verb::Restart, None) => launchctl(
            env,
            &[
                "bootstrap",
                &domain,
                &definition(env, label).to_string_lossy(),
            ],
        ),
        (Verb::Start, Some(target)) => launchctl(env, &["kickstart", &target]),
        (Verb::Restart, Some(target)) => launchctl(env, &["kickstart", "-k", &target]),
        // A job that is only signalled would be kept alive.
        (Verb::Stop, Some(target)) => launchctl(env, &["bootout", &target]),
        (Verb::Kill, Some(target)) => launchctl(env, &["kill", "SIGKILL", &target]),
        (Verb::Stop | Verb::Kill, None) => return Ok(()),
    }
    .map(drop)
}

pub fn reach(env: &Environment) -> Result<()> {
    let asked =
        launchctl(env, &["print", &desktop()]).context("launchd has no desktop session for you");
    asked
        .map(drop)
        .hint("log in at the Mac's own screen, then run `hermesctl autostart enable`")
}

/// launchd reads a definition only when it loads the job, and unloading finishes in the background.
pub fn load(env: &Environment, label: &str, definition: &Path) -> Result<()> {
    act(env, label, Verb::Stop)?;
    wait_for(Duration::from_secs(10), || {
        loaded(env, label).is_none().then_some(())
    });
    act(env, label, Verb::Enable)?;
    launchctl(
        env,
        &["bootstrap", &desktop(), &definition.to_string_lossy()],
    )
    .map(drop)
}

/// The keys of a launchd agent's property list.
#[derive(Serialize)]
#[serde(rename_all = "PascalCase")]
struct Agent<'a> {
    label: &'a str,
    program_arguments: &'a [String],
    environment_variables: BTreeMap<&'static str, String>,
    run_at_load: bool,
    keep_alive: KeepAlive,
    abandon_process_group: bool,
    /// In seconds. launchd allows no more than 60.
    exit_time_out: u32,
    /// For what the supervisor says before its own log is open.
    standard_error_path: PathBuf,
}

#[derive(Serialize)]
#[serde(rename_all = "PascalCase")]
struct KeepAlive {
    successful_exit: bool,
}

pub fn render(job: &ServiceDefinition) -> Result<Vec<u8>> {
    let agent = Agent {
        label: &job.name,
        program_arguments: &job.words,
        environment_variables: [("HOME", job.user_home.clone())].into(),
        run_at_load: true,
        // `hermesctl stop` ends the supervisor with 0, and it then stays stopped.
        keep_alive: KeepAlive {
            successful_exit: false,
        },
        abandon_process_group: true,
        exit_time_out: 60,
        standard_error_path: Path::new(&job.words[0]).with_file_name("launchd.log"),
    };
    let mut bytes = Vec::new();
    plist::to_writer_xml(&mut bytes, &agent)?;
    Ok(bytes)
}

/// The folder that macOS keeps from a background program until the user grants it, if `path` is in
/// one.
pub fn guarded_folder(env: &Environment, path: &Path) -> Option<PathBuf> {
    const IN_HOME: [&str; 5] = [
        "Desktop",
        "Documents",
        "Downloads",
        "Library/Mobile Documents",
        "Library/CloudStorage",
    ];
    let real = |path: &Path| path.canonicalize().unwrap_or_else(|_| path.to_owned());
    let folders = IN_HOME.iter().map(|name| env.user_home.join(name));
    let mut folders = folders.chain(["/Volumes".into()]);
    folders.find(|folder| real(path).starts_with(real(folder)))
}
