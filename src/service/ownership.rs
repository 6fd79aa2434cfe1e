//! Who owns a gateway, or would own the next one.

use std::path::Path;

use super::managers::{is_enabled, manager};
use super::{launchd, s6, systemd, tasks};
use crate::hermes::{Home, clients, gateway, is_service_for, service_names};
use crate::model::{Manager, Service};
use crate::os::{Environment, ProcessId, files};
use crate::state::{State, SupervisorRecord};

/// Programs that start their child again when it ends.
const SUPERVISORS: [&str; 6] = [
    "s6-supervise",
    "runsv",
    "supervisord",
    "supervise",
    "process-compose",
    "PM2",
];

/// Who starts and stops a gateway.
#[derive(Clone, Debug, PartialEq)]
pub enum Ownership {
    Ours,
    Service(Service),
    /// Started by one of Hermes's clients, which found none running.
    Client,
    /// Run by hand. One that `displaced` ours, as `hermes gateway restart` does, may be replaced
    /// unasked.
    Manual {
        displaced: bool,
    },
}

impl Ownership {
    /// Whether we may stop the gateway unasked: we or a client started it, or it took the place of
    /// ours.
    pub fn is_ours_to_end(&self) -> bool {
        matches!(
            self,
            Self::Ours | Self::Client | Self::Manual { displaced: true }
        )
    }

    /// Whether the user runs it, so that it is not restarted without their consent.
    pub fn is_by_hand(&self) -> bool {
        *self == Self::Manual { displaced: false }
    }
}

/// The home's running gateway, and who runs it.
pub fn find_gateway(env: &Environment, home: &Home) -> Option<(ProcessId, Ownership)> {
    let process = crate::hermes::gateway::find(home)?;
    Some((process, ownership(env, home, process)))
}

pub fn ownership(env: &Environment, home: &Home, process: ProcessId) -> Ownership {
    let record = SupervisorRecord::last(&State::of(home));
    if record
        .as_ref()
        .is_some_and(|record| record.started(process))
    {
        return Ownership::Ours;
    }
    let is_its_process = |pid: Option<u32>| {
        pid.and_then(ProcessId::of)
            .is_some_and(|main| process.descends_from(main))
    };
    let runs_it = |service: &Service| match service.manager {
        Manager::Launchd => is_its_process(launchd::main_pid(env, &service.name)),
        // The scheduler does not say which process is a task's.
        Manager::Tasks => tasks::is_enabled(env, &service.name),
        _ => is_its_process(systemd::main_pid(env, service)),
    };
    // Any unit will do, but only if the gateway is its main process: a terminal's server is a unit
    // too.
    let own_unit = || {
        manager(env)
            .and(systemd::unit_around(process.pid))
            .filter(|unit| systemd::main_pid(env, unit) == Some(process.pid))
    };
    match hermes_services(env, home)
        .into_iter()
        .find(runs_it)
        .or_else(own_unit)
        .or_else(|| other_supervisor(process))
    {
        Some(service) => Ownership::Service(service),
        None if clients::has_started(process) => Ownership::Client,
        None => Ownership::Manual {
            displaced: record.is_some_and(|record| record.displaced_by == Some(process)),
        },
    }
}

/// Hermes's own service, or a unit that ran the gateway before, if it is enabled, whether or not a
/// gateway runs now.
pub fn enabled_service(env: &Environment, home: &Home) -> Option<Service> {
    let state = State::of(home);
    // The supervisor calls this often, so the slow check that the record is this home's comes last.
    let seen = SupervisorRecord::from_any_home(&state)
        .and_then(|record| record.last_service)
        .filter(|service| service.manager.is_systemd() && SupervisorRecord::last(&state).is_some());
    hermes_services(env, home)
        .into_iter()
        .chain(seen)
        .find(|service| is_enabled(env, service))
        .or_else(|| s6::wanted_slot(env, home))
}

fn hermes_services(env: &Environment, home: &Home) -> Vec<Service> {
    let managers = match manager(env) {
        None | Some(Manager::Other) => vec![],
        Some(Manager::SystemdUser | Manager::SystemdSystem) => {
            vec![Manager::SystemdUser, Manager::SystemdSystem]
        }
        Some(other) => vec![other],
    };
    let named = |manager| {
        let names = service_names(env, home, manager).into_iter();
        names.map(move |name| Service { manager, name })
    };
    let is_for_home = |service: &Service| {
        let definition = match service.manager {
            Manager::Tasks => return true,
            Manager::Launchd => launchd::definition(env, &service.name),
            systemd => systemd::folder(env, systemd).join(&service.name),
        };
        std::fs::read_to_string(definition).is_ok_and(|text| is_service_for(home, env, &text))
    };
    managers
        .into_iter()
        .flat_map(named)
        .filter(is_for_home)
        .collect()
}

/// A container's own process, the child of a known supervisor, or one that was told that it has a
/// supervisor.
fn other_supervisor(process: ProcessId) -> Option<Service> {
    let Some(parent) = process.parent() else {
        return (process.pid == 1).then(|| Service {
            manager: Manager::Other,
            name: "the container".into(),
        });
    };
    let programs: Vec<String> = parent
        .command_line()
        .iter()
        .take(2)
        .map(|word| files::name_of(Path::new(word)))
        .collect();
    let known = SUPERVISORS.iter().find(|name| {
        programs
            .iter()
            .any(|program| program.split(' ').next() == Some(name))
    });
    let is_told = parent.pid != 1
        && process
            .command_line()
            .iter()
            .any(|word| word == gateway::SUPERVISED_FLAG);
    let name = match known {
        Some(name) => name.to_string(),
        None if is_told => programs.first()?.clone(),
        None => return None,
    };
    Some(Service {
        manager: Manager::Other,
        name: format!("{name} (pid {})", parent.pid),
    })
}
