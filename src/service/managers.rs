//! Acts on a service, whichever manager has it.

use std::time::Duration;

use anyhow::{Context as _, Result};

use super::common::Verb;
use super::{launchd, systemd, tasks};
use crate::hermes::{Home, gateway};
use crate::model::{Manager, Service, problem};
use crate::os::{Environment, ProcessId, Signal, signals};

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

/// Whether the manager will start the service at boot or login.
pub fn is_enabled(env: &Environment, service: &Service) -> bool {
    match service.manager {
        Manager::Launchd => launchd::is_enabled(env, &service.name),
        Manager::Tasks => tasks::is_enabled(env, &service.name),
        manager => systemd::enabled_units(env, manager).contains(&service.name),
    }
}

pub fn act(env: &Environment, service: &Service, verb: Verb) -> Result<()> {
    let done = match service.manager {
        Manager::SystemdUser | Manager::SystemdSystem => systemd::act(env, service, verb),
        Manager::Launchd => launchd::act(env, &service.name, verb),
        Manager::Tasks => tasks::act(env, &service.name, verb),
        Manager::Other => Err(problem(
            "it takes no commands from us",
            "do that with its own tools",
        )),
    };
    done.with_context(|| format!("cannot {} {service}", format!("{verb:?}").to_lowercase()))
}

/// Acts on a gateway through its owner. Where that takes no commands from us, a signal has the same
/// effect: a supervised gateway ends when it is asked to restart, and its owner starts it again.
pub fn act_on_gateway(
    env: &Environment,
    home: &Home,
    service: &Service,
    process: Option<ProcessId>,
    verb: Verb,
) -> Result<()> {
    // Hermes sleeps before starting if it has started often, and these starts are not a storm.
    gateway::release_start_brake(home);
    if let Some(process) = process
        && (verb == Verb::Stop || (verb == Verb::Restart && service.manager == Manager::Tasks))
    {
        gateway::announce_stop(home, process, jiff::Timestamp::now())?;
        // Ending a task kills it outright, so let the marker stop it first.
        if service.manager == Manager::Tasks {
            process.wait_for_end(Duration::from_secs(15));
        }
    }
    match (act(env, service, verb), process, verb) {
        (Err(_), Some(process), Verb::Restart) if cfg!(unix) => {
            signals::send(process, Signal::Wake)
        }
        (_, None, Verb::Restart) if service.manager == Manager::Other => {}
        (_, Some(process), Verb::Kill) => signals::kill_tree(process),
        (result, ..) => result?,
    }
    Ok(())
}
