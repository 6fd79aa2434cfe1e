//! The gateway's own files, and the command that starts it. The files outlive the process, so nothing in
//! them counts until it is tied to a live pid and start time.

use std::path::Path;
use std::process::Command;
use std::time::Duration;

use anyhow::Result;
use jiff::Timestamp;
use serde::Deserialize;
use serde_json::json;

use super::{CONFIG_FILE, Home, Host, socket};
use crate::edit::{Document, Format, atomic, lookup};
use crate::model::Manager;
use crate::os::{Environment, ProcessId, files};

/// The exit code with which a supervised gateway asks to be started again.
const RESTART_EXIT: i32 = 75;
const FATAL_CONFIG_EXIT: i32 = 78;
pub const SUPERVISED_FLAG: &str = "--external-supervisor";
const PID_FILE: &str = "gateway.pid";
const STATE_FILE: &str = "gateway_state.json";

/// The shape that `gateway.pid`, `gateway.lock` and `gateway_state.json` share.
#[derive(Default, Deserialize)]
#[serde(default)]
pub struct Record {
    pub pid: u32,
    start_time: Option<f64>,
    pub gateway_state: Option<String>,
    pub exit_reason: Option<String>,
    pub restart_requested: Option<bool>,
    platforms: serde_json::Value,
    served_profiles: serde_json::Value,
}

impl Record {
    fn read(path: &Path) -> Option<Self> {
        serde_json::from_slice(&std::fs::read(path).ok()?).ok()
    }

    fn ask(home: &Home) -> Option<Self> {
        serde_json::from_value(socket::identify(home)?).ok()
    }

    pub fn is_about(&self, process: ProcessId) -> bool {
        // Away from Linux, Hermes records hundredths of a second.
        let same_start = |start: f64| match cfg!(target_os = "linux") {
            true => start == process.start as f64,
            false => (start / 100.0 - process.start as f64).abs() < 2.0,
        };
        self.pid == process.pid && self.start_time.is_none_or(same_start)
    }

    /// A platform's entry outlives its process, so it counts only if it was written since `process` started.
    pub fn platform_state(&self, name: &str, process: ProcessId) -> Option<&str> {
        let entry = &self.platforms[name];
        entry["state"]
            .as_str()
            .filter(|_| entry["updated_at"].as_str().and_then(|it| it.parse().ok()) >= Some(process.started_at()))
    }

    /// Later versions say `degraded` for as long as a platform is down.
    pub fn is_running(&self) -> bool {
        matches!(self.gateway_state.as_deref(), Some("running" | "degraded"))
    }

    /// Whether the gateway ended because it was told to, or because it can never work as configured.
    pub fn meant_to_end(&self, code: Option<i32>) -> bool {
        match (code, self.gateway_state.as_deref()) {
            (Some(RESTART_EXIT), _) => false,
            (Some(FATAL_CONFIG_EXIT), _) | (_, Some("startup_failed")) => true,
            (_, state) => state == Some("stopped") && self.restart_requested != Some(true),
        }
    }
}

/// The live gateway of this home.
pub fn find(home: &Home) -> Option<ProcessId> {
    let live = |record: Record| {
        ProcessId::of(record.pid).filter(|process| record.is_about(*process) && is_gateway_of(home, *process))
    };
    let by_file = [PID_FILE, "gateway.lock"].into_iter().find_map(|name| live(Record::read(&home.dir.join(name))?));
    by_file.or_else(|| live(Record::ask(home)?))
}

/// The profiles that this home's live gateway says it serves: on its socket, or with `or_file` in its state.
pub fn served_profiles(home: &Home, or_file: bool) -> Vec<String> {
    let record = Record::ask(home).or_else(|| state_of(home, find(home).filter(|_| or_file)?)).unwrap_or_default();
    let name = |it: &serde_json::Value| Some(it.as_str().or(it["profile_id"].as_str())?.to_owned());
    record.served_profiles.as_array().into_iter().flatten().filter_map(name).collect()
}

fn is_gateway_of(home: &Home, process: ProcessId) -> bool {
    let words = process.command_line();
    // A launcher that starts itself again puts its arguments inside the code that it passes with `-c`.
    let is_gateway = |word: &String| {
        word == "gateway" || word.ends_with("gateway/run.py") || word == "gateway.run" || word.contains("'gateway'")
    };
    let flag = words.windows(2).find(|pair| pair[0] == "-p" || pair[0] == "--profile").map(|pair| pair[1].as_str());
    let profile = flag.or_else(|| words.iter().find_map(|word| word.strip_prefix("--profile=")));
    words.iter().any(is_gateway) && profile.is_none_or(|profile| profile == home.profile)
}

/// What this gateway last said of itself.
pub fn state_of(home: &Home, process: ProcessId) -> Option<Record> {
    Record::read(&home.dir.join(STATE_FILE)).filter(|record| record.is_about(process))
}

pub fn is_ready(home: &Home, process: ProcessId) -> bool {
    state_of(home, process).is_some_and(|record| record.is_running())
}

/// Call only when no gateway is alive. Old Hermes refuses to start over some leftover pid files, and a gateway that
/// serves no other profile would inherit the last one's list of them.
pub fn clear_leftovers(home: &Home) {
    let _ = std::fs::remove_file(home.dir.join(PID_FILE));
    let path = home.dir.join(STATE_FILE);
    let mut state = Document::peek(&path);
    if state.as_object_mut().and_then(|it| it.shift_remove("served_profiles")).is_some() {
        let _ = atomic::write_unsynced(&path, state.to_string().as_bytes(), files::PRIVATE);
    }
}

/// Tells the gateway that the coming stop is planned. Since 0.15.1 that alone stops it.
pub fn announce_stop(home: &Home, process: ProcessId, now: Timestamp) -> Result<()> {
    let recorded = Record::read(&home.dir.join(PID_FILE)).filter(|record| record.is_about(process));
    let marker = json!({
        "target_pid": process.pid,
        "target_start_time": recorded.and_then(|record| record.start_time).map(|start| start as u64),
        "stopper_pid": std::process::id(),
        "written_at": now.strftime("%Y-%m-%dT%H:%M:%S%.6f+00:00").to_string(),
    });
    atomic::write_unsynced(&home.dir.join(".gateway-planned-stop.json"), marker.to_string().as_bytes(), files::PRIVATE)
}

/// How long a stopping gateway may take: the time it lets running agents finish, and a margin to shut down.
pub fn stop_allowance(home: &Home) -> Duration {
    const LONGEST_DEFAULT_DRAIN: f64 = 180.0;
    let config = Document::read(&home.dir.join(CONFIG_FILE), Format::Yaml).ok();
    let drain = config.and_then(|config| lookup(&config.tree, &["agent", "restart_drain_timeout"])?.as_f64());
    Duration::from_secs_f64(drain.unwrap_or(LONGEST_DEFAULT_DRAIN).clamp(0.0, 86_400.0) + 15.0)
}

/// Forgets the recent starts, after five of which Hermes sleeps for up to five minutes before the next.
pub fn release_start_brake(home: &Home) {
    let _ = std::fs::remove_file(home.dir.join("gateway-starts.log"));
}

/// What `hermes gateway install` calls its service.
pub fn service_name(home: &Home, manager: Manager) -> String {
    let suffix = |mark| if home.dir == home.root { String::new() } else { format!("{mark}{}", home.profile) };
    match manager {
        Manager::Launchd => format!("ai.hermes.gateway{}", suffix('-')),
        Manager::Tasks => format!("Hermes_Gateway{}", suffix('_')),
        _ => format!("hermes-gateway{}.service", suffix('-')),
    }
}

/// Services of different roots share a name, so only the `HERMES_HOME` in a unit or a plist tells them apart.
pub fn is_service_for(home: &Home, env: &Environment, definition: &str) -> bool {
    let Some((_, rest)) = definition.split_once("HERMES_HOME") else { return home.root == Home::usual_root(env) };
    let named = match rest.strip_prefix('=') {
        Some(rest) => rest.lines().next().unwrap_or_default().trim_end().trim_matches('"').into(),
        None => html_escape::decode_html_entities(
            rest.split("<string>").nth(1).unwrap_or_default().split('<').next().unwrap_or_default(),
        ),
    };
    let is_home = |named: &str| {
        Path::new(named) == home.dir
            || Path::new(named).canonicalize().is_ok_and(|it| home.dir.canonicalize().is_ok_and(|dir| dir == it))
    };
    is_home(&named) || is_home(&named.replace("%%", "%").replace("%h", &env.user_home.to_string_lossy()))
}

pub fn command(env: &Environment, host: &Host, home: &Home) -> Command {
    let mut command = env.command(&host.launcher);
    command.env("HERMES_HOME", &home.dir);
    // Only the flag overrides `active_profile`, but it moves a custom home below the usual root to that root.
    let usual = Home::usual_root(env);
    if home.root == usual || !home.root.starts_with(&usual) {
        command.args(["--profile", &home.profile]);
    }
    command.args(["gateway", "run"]);
    if host.knows_supervisors {
        command.arg(SUPERVISED_FLAG);
    } else if env.get("INVOCATION_ID").is_none() {
        // Older versions believe in a supervisor only when they see systemd's variable.
        command.env("INVOCATION_ID", "hermesctl");
    }
    // Hermes's brake on frequent starts would stall a rollback.
    command.env("HERMES_GATEWAY_MAX_STARTS", "0").env("HERMES_GATEWAY_EXTERNAL_SUPERVISOR", "1");
    command.env("PYTHONUNBUFFERED", "1").env_remove("_HERMES_GATEWAY").env_remove("HERMES_PROFILE");
    command
}
