//! The gateway's own files, and the command that starts it. The files outlive the process, so
//! nothing in them counts until it is tied to a live pid and start time.

mod record;

use std::process::Command;
use std::time::Duration;

use anyhow::Result;
use jiff::Timestamp;
use serde_json::{Value, json};

pub use self::record::{EndCause, GatewayRecord, PlatformState, Platforms, is_crash, platforms_of};
use self::record::{STATE_FILE, read_file};
use super::CONFIG_FILE;
use super::home::Home;
use super::host::Host;
use crate::edit::{Document, atomic};
use crate::os::{Environment, ProcessId, files, is_held, is_held_elsewhere, is_locked_by, signals};

/// Tells one start of a gateway by our supervisor from every other.
pub const LAUNCH_VARIABLE: &str = "HERMESCTL_LAUNCH";
pub const SUPERVISED_FLAG: &str = "--external-supervisor";
pub const PID_FILE: &str = "gateway.pid";
const LOCK_FILE: &str = "gateway.lock";
const STOP_MARKER: &str = ".gateway-planned-stop.json";

/// Why it cannot be told whether, or how far, a gateway runs. A file that is missing or cut short
/// does not count, since a crash leaves those.
pub fn unreadable(home: &Home, process: Option<ProcessId>) -> Option<String> {
    if process.is_none() && runs_elsewhere(home) {
        return Some("the gateway runs in another container that shares this home".into());
    }
    let names: &[&str] = if process.is_some() {
        &[STATE_FILE]
    } else {
        &[PID_FILE, LOCK_FILE]
    };
    names
        .iter()
        .find_map(|name| files::if_present(read_file(&home.dir.join(name))).err())
        .map(|error| error.to_string())
}

/// The live gateway of this home.
pub fn find(home: &Home) -> Option<ProcessId> {
    let live = |record: GatewayRecord| {
        ProcessId::of(record.pid)
            .filter(|process| record.is_about(*process) && is_gateway_of(home, *process))
    };
    let named_in = |home: &Home, name| GatewayRecord::read(&home.dir.join(name));
    // A shared gateway also holds the lock of each profile that it serves.
    let is_a_siblings = |process: ProcessId| {
        let siblings = home.with_siblings().into_iter().filter(|it| it != home);
        let mut records = siblings.filter_map(|it| named_in(&it, PID_FILE));
        records.any(|record| record.is_about(process))
    };
    let by_lock = || live(named_in(home, LOCK_FILE)?).filter(|it| !is_a_siblings(*it));
    let by_pid = named_in(home, PID_FILE).and_then(live);
    by_pid
        .or_else(by_lock)
        .or_else(|| live(GatewayRecord::ask(home)?))
}

/// Whether the home's gateway is in a container whose processes we cannot see or signal.
pub fn runs_elsewhere(home: &Home) -> bool {
    let lock = home.dir.join(LOCK_FILE);
    let is_here =
        |record: GatewayRecord| ProcessId::of(record.pid).is_some_and(|it| record.is_about(it));
    !GatewayRecord::read(&lock).is_some_and(is_here) && is_held_elsewhere(&lock)
}

/// Whether this process was the last to take the lock.
pub fn has_had_lock(home: &Home, process: ProcessId) -> bool {
    GatewayRecord::read(&home.dir.join(LOCK_FILE)).is_some_and(|record| record.is_about(process))
}

/// Whether any process has the lock that a gateway needs. Hermes's maintenance takes it too.
pub fn is_lock_taken(home: &Home) -> bool {
    is_held(&home.dir.join(LOCK_FILE))
}

/// The profiles that this gateway says it serves: on its socket, or with `or_file` in its state.
pub fn served_profiles(home: &Home, process: ProcessId, or_file: bool) -> Vec<String> {
    let record = match GatewayRecord::ask(home) {
        None if or_file => state_of(home, process),
        answer => answer,
    };
    record.unwrap_or_default().served_profiles()
}

/// The process that was started with this `LAUNCH_VARIABLE`, even if it has written no pid yet.
pub fn find_launch(mark: &str) -> Option<ProcessId> {
    let variable = format!("{LAUNCH_VARIABLE}={mark}");
    // Its helpers inherit the variable, and may outlive it.
    ProcessId::all()
        .into_iter()
        .filter(|process| runs_gateway(&process.command_line()))
        .filter(|process| process.has_variable(&variable))
        .min_by_key(|process| (process.start, process.pid))
}

fn runs_gateway(command_line: &[String]) -> bool {
    // A launcher that starts itself again puts its arguments inside the code that it passes with
    // `-c`.
    command_line.iter().any(|word| {
        word == "gateway"
            || word.ends_with("gateway/run.py")
            || word == "gateway.run"
            || word.contains("'gateway'")
    })
}

fn is_gateway_of(home: &Home, process: ProcessId) -> bool {
    let words = process.command_line();
    let flag = words
        .windows(2)
        .find(|pair| pair[0] == "-p" || pair[0] == "--profile")
        .map(|pair| pair[1].as_str());
    let profile = flag.or_else(|| {
        words
            .iter()
            .find_map(|word| word.strip_prefix("--profile="))
    });
    // A copy of a running home has the original's pid in its files.
    let is_another_homes = || is_locked_by(&home.dir.join(LOCK_FILE), process.pid) == Some(false);
    runs_gateway(&words)
        && profile.is_none_or(|profile| profile == home.profile)
        && !is_another_homes()
}

/// What this gateway last said of itself.
pub fn state_of(home: &Home, process: ProcessId) -> Option<GatewayRecord> {
    GatewayRecord::read(&home.dir.join(STATE_FILE)).filter(|record| record.is_about(process))
}

/// Whether the state file is another gateway's. `hermes import` restores one over a running
/// gateway's.
pub fn has_foreign_state(home: &Home, process: ProcessId) -> bool {
    GatewayRecord::read(&home.dir.join(STATE_FILE)).is_some_and(|record| !record.is_about(process))
}

pub fn is_ready(home: &Home, process: ProcessId) -> bool {
    state_of(home, process).is_some_and(|record| record.is_running())
}

/// Call only when no gateway is alive. Old Hermes refuses to start over some leftover pid files.
/// And a new gateway merges into the last one's state, so it would show that one's `running`,
/// platforms and profiles under its own pid.
pub fn clear_leftovers(home: &Home) {
    let _ = std::fs::remove_file(home.dir.join(PID_FILE));
    // A gateway that was killed has not used up the announcement of its stop.
    let _ = std::fs::remove_file(home.dir.join(STOP_MARKER));
    let path = home.dir.join(STATE_FILE);
    let Value::Object(before) = Document::peek(&path) else {
        return;
    };
    let mut state = before.clone();
    // Any word for the state would do harm. A client starts a gateway on `starting`, and a crash
    // under `stopped` would pass for a stop.
    for key in ["gateway_state", "served_profiles", "pid", "start_time"] {
        state.shift_remove(key);
    }
    for (key, fresh) in [
        ("platforms", json!({})),
        ("exit_reason", Value::Null),
        ("restart_requested", json!(false)),
    ] {
        state.entry(key).and_modify(|value| *value = fresh);
    }
    if state != before {
        let _ = atomic::write_unsynced(
            &path,
            Value::from(state).to_string().as_bytes(),
            files::PRIVATE,
        );
    }
}

/// Ends the helpers that a gateway of ours left when it died with no supervisor to see it.
pub fn sweep_helpers(home: &Home, dead: ProcessId) {
    if dead.has_group_member_with(&format!("HERMES_HOME={}", home.dir.display())) {
        signals::sweep_group(dead);
    }
}

/// Tells the gateway that the coming stop is planned. Since 0.15.1 that alone stops it.
pub fn announce_stop(home: &Home, process: ProcessId, now: Timestamp) -> Result<()> {
    let recorded =
        GatewayRecord::read(&home.dir.join(PID_FILE)).filter(|record| record.is_about(process));
    let marker = json!({
        "target_pid": process.pid,
        "target_start_time": recorded.and_then(|record| record.start_time).map(|start| start as u64),
        "stopper_pid": std::process::id(),
        "written_at": now.strftime("%Y-%m-%dT%H:%M:%S%.6f+00:00").to_string(),
    });
    atomic::write_unsynced(
        &home.dir.join(STOP_MARKER),
        marker.to_string().as_bytes(),
        files::PRIVATE,
    )
}

/// How long a stopping gateway may take: the time it lets running agents finish, and a margin to
/// shut down.
pub fn stop_allowance(home: &Home) -> Duration {
    const LONGEST_DEFAULT_DRAIN: f64 = 180.0;
    let config = Document::peek_below(&home.dir.join(CONFIG_FILE), "agent");
    let drain = config["agent"]["restart_drain_timeout"].as_f64();
    Duration::from_secs_f64(drain.unwrap_or(LONGEST_DEFAULT_DRAIN).clamp(0.0, 86_400.0) + 15.0)
}

/// Forgets the recent starts, after five of which Hermes sleeps for up to five minutes before the
/// next.
pub fn release_start_brake(home: &Home) {
    let _ = std::fs::remove_file(home.dir.join("gateway-starts.log"));
}

/// With `is_forced`, a named profile launches the gateway that serves all profiles.
pub fn command(env: &Environment, host: &Host, home: &Home, is_forced: bool) -> Command {
    let mut command = host.command_in(env, home);
    command.args(["gateway", "run"]);
    command.args(is_forced.then_some("--force"));
    if host.features.knows_supervisors {
        command.arg(SUPERVISED_FLAG);
    } else if env.get("INVOCATION_ID").is_none() {
        // Older versions believe in a supervisor only when they see systemd's variable.
        command.env("INVOCATION_ID", "hermesctl");
    }
    // Hermes's brake on frequent starts would stall a rollback.
    command
        .env("HERMES_GATEWAY_MAX_STARTS", "0")
        .env("HERMES_GATEWAY_EXTERNAL_SUPERVISOR", "1");
    // With this, the builds that an unfinished update still owes do not delay each start.
    command.env("HERMES_SUPERVISED_CHILD", "1");
    // In Hermes's official image, the command would otherwise leave the gateway to s6, and sleep.
    command.env("HERMES_GATEWAY_NO_SUPERVISE", "1");
    command.env("PYTHONUNBUFFERED", "1");
    command
}
