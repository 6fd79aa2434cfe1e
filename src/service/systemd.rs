//! systemd, at the user's level or the system's.

use std::path::{Path, PathBuf};
use std::time::Duration;

use anyhow::{Context as _, Result};

use super::common::{ServiceDefinition, Verb, call};
use crate::edit::fill;
use crate::model::{Hint, Manager, Service};
use crate::os::{Environment, files, process, wait_for};

const UNIT: &str = include_str!("../../templates/supervisor.service");

pub fn is_for_root() -> bool {
    process::user_id() == 0 && Path::new("/run/systemd/system").is_dir()
}

pub fn folder(env: &Environment, manager: Manager) -> PathBuf {
    match manager {
        Manager::SystemdSystem => "/etc/systemd/system".into(),
        _ => env
            .path("XDG_CONFIG_HOME")
            .unwrap_or(env.user_home.join(".config"))
            .join("systemd/user"),
    }
}

fn target(manager: Manager) -> &'static str {
    if manager == Manager::SystemdSystem {
        "multi-user.target"
    } else {
        "default.target"
    }
}

/// Reads the links that `enable` makes, which is quick and needs no bus.
pub fn enabled_units(env: &Environment, manager: Manager) -> Vec<String> {
    files::children(&folder(env, manager).join(format!("{}.wants", target(manager))))
        .iter()
        .map(|path| files::name_of(path))
        .collect()
}

pub fn systemctl(env: &Environment, manager: Manager, arguments: &[&str]) -> Result<String> {
    if manager == Manager::SystemdSystem {
        return call(
            env,
            "systemctl",
            &[&["--no-ask-password"], arguments].concat(),
        );
    }
    // `su` and cron leave this unset, though the user's manager may be running.
    let mut env = env.clone();
    if env.get("XDG_RUNTIME_DIR").is_none() {
        env.set(
            "XDG_RUNTIME_DIR",
            format!("/run/user/{}", process::user_id()),
        );
    }
    call(&env, "systemctl", &[&["--user"], arguments].concat())
}

pub fn act(env: &Environment, Service { manager, name }: &Service, verb: Verb) -> Result<()> {
    if matches!(verb, Verb::Start | Verb::Restart) {
        let _ = systemctl(env, *manager, &["reset-failed", name]);
    }
    let words: &[&str] = match verb {
        Verb::Restart => &["restart", "--no-block"],
        Verb::Start => &["start", "--no-block"],
        Verb::Stop => &["stop", "--no-block"],
        Verb::Kill => &["kill", "--signal=SIGKILL"],
        Verb::Enable => &["enable"],
        Verb::Disable => &["disable"],
    };
    systemctl(env, *manager, &[words, &[name]].concat()).map(drop)
}

pub fn main_pid(env: &Environment, service: &Service) -> Option<u32> {
    let shown = systemctl(
        env,
        service.manager,
        &["show", "--property=MainPID", &service.name],
    )
    .ok()?;
    shown.trim().trim_start_matches("MainPID=").parse().ok()
}

/// The unit in whose control group the process runs.
pub fn unit_around(pid: u32) -> Option<Service> {
    let groups = std::fs::read_to_string(format!("/proc/{pid}/cgroup")).ok()?;
    let path = groups.lines().find(|line| line.ends_with(".service"))?;
    let manager = if path.contains("/user@") {
        Manager::SystemdUser
    } else {
        Manager::SystemdSystem
    };
    Some(Service {
        manager,
        name: path.rsplit('/').next()?.to_owned(),
    })
}

/// Fails, with the remedy, unless the manager answers. Lingering is what starts a user's manager
/// without a login.
pub fn reach(env: &Environment, manager: Manager, started_lingering: &mut bool) -> Result<()> {
    let ask = || systemctl(env, manager, &["show-environment"]).map(drop);
    if env.which("systemctl").is_none() {
        return ask().hint("have your init system, or your container, run `hermesctl run`");
    }
    if manager == Manager::SystemdUser
        && !lingers(env)
        && set_linger(env, true).is_ok()
        && lingers(env)
    {
        *started_lingering = true;
        wait_for(Duration::from_secs(5), || ask().ok());
    }
    let without = "without systemd, have your init system or container run `hermesctl run`";
    // The system's own manager does not depend on anyone's lingering.
    let remedy = if manager == Manager::SystemdUser {
        format!("{}; {without}", linger_remedy(env))
    } else {
        without.into()
    };
    ask().context("systemd does not answer").hint(remedy)
}

pub fn lingers(env: &Environment) -> bool {
    call(
        env,
        "loginctl",
        &[
            "show-user",
            &process::user_id().to_string(),
            "--property=Linger",
        ],
    )
    .is_ok_and(|answer| answer.contains("yes"))
}

pub fn set_linger(env: &Environment, on: bool) -> Result<()> {
    let verb = if on {
        "enable-linger"
    } else {
        "disable-linger"
    };
    call(
        env,
        "loginctl",
        &["--no-ask-password", verb, &process::user_id().to_string()],
    )
    .map(drop)
}

pub fn linger_remedy(env: &Environment) -> String {
    let user = env
        .get("USER")
        .or(env.get("LOGNAME"))
        .unwrap_or("$(whoami)");
    format!("run `sudo loginctl enable-linger {user}`, then `hermesctl autostart enable`")
}

pub fn render(job: &ServiceDefinition, manager: Manager) -> String {
    let quote = |text: &str| {
        format!(
            "\"{}\"",
            text.replace('\\', "\\\\")
                .replace('"', "\\\"")
                .replace('\n', "\\n")
                .replace('%', "%%")
        )
    };
    let words: Vec<String> = job
        .words
        .iter()
        .map(|word| quote(word).replace('$', "$$"))
        .collect();
    let variables = quote(&format!("HOME={}", job.user_home));
    let description = job.description.replace('%', "%%");
    let target = target(manager);
    fill(
        UNIT,
        &[
            ("DESCRIPTION", &description),
            ("WORDS", &words.join(" ")),
            ("VARIABLES", &variables),
            ("TARGET", target),
        ],
    )
}
