//! Service managers: who owns the gateway, and starting our supervisor at boot.
//!
//! Every manager is driven through its own command, so each compiles, and can be tested, on any system.

pub mod autostart;
mod launchd;
mod ownership;
mod systemd;
mod tasks;

use std::time::Duration;

use anyhow::{Context as _, Result, bail};

pub use self::ownership::{Ownership, enabled_service, ownership};
use crate::hermes::{Home, gateway};
use crate::model::{Manager, Service, problem};
use crate::os::signals::{self, Signal};
use crate::os::{Environment, ProcessId, command};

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

/// This system's manager. `HERMESCTL_SERVICE_MANAGER` chooses another, or `none`.
pub fn manager(env: &Environment) -> Option<Manager> {
    let native = if cfg!(windows) {
        "schtasks"
    } else if cfg!(target_os = "macos") {
        "launchd"
    } else {
        "systemd"
    };
    match env.get("HERMESCTL_SERVICE_MANAGER").unwrap_or(native) {
        "systemd" if systemd::is_for_root() => Some(Manager::SystemdSystem),
        "systemd" => Some(Manager::SystemdUser),
        "launchd" => Some(Manager::Launchd),
        "schtasks" => Some(Manager::Tasks),
        _ => None,
    }
}

pub fn act(env: &Environment, service: &Service, verb: Verb) -> Result<()> {
    let done = match service.manager {
        Manager::SystemdUser | Manager::SystemdSystem => systemd::act(env, service, verb),
        Manager::Launchd => launchd::act(env, &service.name, verb),
        Manager::Tasks => tasks::act(env, &service.name, verb),
        Manager::Other => Err(problem("it takes no commands from us", "do that with its own tools")),
    };
    done.with_context(|| format!("cannot {} {service}", format!("{verb:?}").to_lowercase()))
}

/// Acts on a gateway through its owner. Where that takes no commands from us, a signal has the same effect:
/// a supervised gateway ends when it is asked to restart, and its owner starts it again.
pub fn act_on_gateway(
    env: &Environment,
    home: &Home,
    service: &Service,
    process: Option<ProcessId>,
    verb: Verb,
) -> Result<()> {
    // Hermes sleeps before starting if it has started often, and these starts are not a storm.
    gateway::release_start_brake(home);
    if let Some(process) =
        process.filter(|_| verb == Verb::Stop || (verb == Verb::Restart && service.manager == Manager::Tasks))
    {
        gateway::announce_stop(home, process, jiff::Timestamp::now())?;
        // Ending a task kills it outright, so let the marker stop it first.
        if service.manager == Manager::Tasks {
            crate::os::wait_for(Duration::from_secs(15), || (!process.is_alive()).then_some(()));
        }
    }
    match (act(env, service, verb), process, verb) {
        (Err(_), Some(process), Verb::Restart) if cfg!(unix) => signals::send(process, Signal::Wake),
        (_, None, Verb::Restart) if service.manager == Manager::Other => {}
        (_, Some(process), Verb::Kill) => signals::kill_tree(process),
        (result, ..) => result?,
    }
    Ok(())
}

/// Runs a manager's command, and gives its output.
fn call(env: &Environment, program: &str, arguments: &[&str]) -> Result<String> {
    let path = env.which(program).with_context(|| format!("there is no {program}"))?;
    let ran = command::run(env.command(path).args(arguments), Duration::from_secs(30))?;
    if !ran.succeeded() {
        let said = Some(command::last_lines(&ran.stderr, 2)).filter(|said| !said.is_empty());
        bail!("{program}: {}", said.unwrap_or_else(|| ran.complaint()));
    }
    Ok(ran.stdout)
}

/// What a manager is to run at boot or login.
struct ServiceDefinition {
    name: String,
    description: String,
    /// The program, then its arguments.
    words: Vec<String>,
    variables: Vec<(&'static str, String)>,
}
