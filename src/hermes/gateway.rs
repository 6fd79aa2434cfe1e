//! The gateway's own files, and the command that starts it. The files outlive the process, so nothing in
//! them counts until it is tied to a live pid and start time.

use std::path::Path;
use std::process::Command;
use std::time::Duration;

use anyhow::Result;
use jiff::Timestamp;
use serde::Deserialize;
use serde_json::json;

use super::{CONFIG_FILE, Home, Host};
use crate::edit::{Document, Format, atomic, lookup};
use crate::os::{Environment, ProcessId, files};

/// The exit code with which a supervised gateway asks to be started again.
pub const RESTART_EXIT: i32 = 75;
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
}

impl Record {
    fn read(path: &Path) -> Option<Self> {
        serde_json::from_slice(&std::fs::read(path).ok()?).ok()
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

    /// Whether the gateway ended because it was told to, or because it can never work as configured.
    pub fn meant_to_end(&self) -> bool {
        match self.gateway_state.as_deref() {
            Some("stopped") => self.restart_requested != Some(true),
            state => state == Some("startup_failed"),
        }
    }
}

/// The live gateway of this home.
pub fn find(home: &Home) -> Option<ProcessId> {
    [PID_FILE, "gateway.lock"].into_iter().find_map(|name| {
        let record = Record::read(&home.dir.join(name))?;
        ProcessId::of(record.pid).filter(|process| record.is_about(*process) && is_gateway_of(home, *process))
    })
}

fn is_gateway_of(home: &Home, process: ProcessId) -> bool {
    let words = process.command_line();
    let is_gateway = |word: &String| word == "gateway" || word.ends_with("gateway/run.py") || word == "gateway.run";
    let flag = words.windows(2).find(|pair| pair[0] == "-p" || pair[0] == "--profile").map(|pair| pair[1].as_str());
    let profile = flag.or_else(|| words.iter().find_map(|word| word.strip_prefix("--profile=")));
    words.iter().any(is_gateway) && profile.is_none_or(|profile| profile == home.profile)
}

/// What this gateway last said of itself.
pub fn state_of(home: &Home, process: ProcessId) -> Option<Record> {
    Record::read(&home.dir.join(STATE_FILE)).filter(|record| record.is_about(process))
}

pub fn is_ready(home: &Home, process: ProcessId) -> bool {
    state_of(home, process).is_some_and(|record| record.gateway_state.as_deref() == Some("running"))
}

/// Call only when no gateway is alive. Old Hermes refuses to start over some leftover pid files.
pub fn remove_stale_pid_file(home: &Home) {
    let _ = std::fs::remove_file(home.dir.join(PID_FILE));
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
        command.arg("--external-supervisor");
    } else if env.get("INVOCATION_ID").is_none() {
        // Older versions believe in a supervisor only when they see systemd's variable.
        command.env("INVOCATION_ID", "hermesctl");
    }
    // Hermes's brake on frequent starts would stall a rollback.
    command.env("HERMES_GATEWAY_MAX_STARTS", "0").env("HERMES_GATEWAY_EXTERNAL_SUPERVISOR", "1");
    command.env("PYTHONUNBUFFERED", "1").env_remove("_HERMES_GATEWAY").env_remove("HERMES_PROFILE");
    command
}
