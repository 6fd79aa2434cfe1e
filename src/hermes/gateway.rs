//! The gateway's own files, and the command that starts it. The files outlive the process, so
//! nothing in them counts until it is tied to a live pid and start time.

use std::collections::BTreeMap;
use std::path::Path;
use std::process::{Command, ExitStatus};
use std::time::Duration;

use anyhow::Result;
use jiff::Timestamp;
use serde::Deserialize;
use serde_json::{Value, json};

use super::clients::IDLE_EXIT;
use super::home::{DEFAULT_PROFILE, Home};
use super::host::Host;
use super::{CONFIG_FILE, socket};
use crate::edit::{Document, atomic};
use crate::os::{
    Environment, ProcessId, files, is_held, is_held_elsewhere, is_locked_by, read_sparingly,
    signals,
};

/// Tells one start of a gateway by our supervisor from every other.
pub const LAUNCH_VARIABLE: &str = "HERMESCTL_LAUNCH";
/// The exit code with which a supervised gateway asks to be started again.
const RESTART_EXIT: i32 = 75;
const FATAL_CONFIG_EXIT: i32 = 78;
pub const SUPERVISED_FLAG: &str = "--external-supervisor";
pub const PID_FILE: &str = "gateway.pid";
const LOCK_FILE: &str = "gateway.lock";
const STOP_MARKER: &str = ".gateway-planned-stop.json";
const STATE_FILE: &str = "gateway_state.json";

/// The shape that `gateway.pid`, `gateway.lock` and `gateway_state.json` share.
#[derive(Default, Deserialize)]
#[serde(default)]
pub struct GatewayRecord {
    pub pid: u32,
    start_time: Option<f64>,
    pub gateway_state: Option<String>,
    pub exit_reason: Option<String>,
    pub restart_requested: Option<bool>,
    platforms: serde_json::Value,
    served_profiles: serde_json::Value,
    /// The turns that are running. Old versions write it only as the gateway starts and stops.
    pub active_agents: Option<u32>,
    /// Why a gateway that would serve all profiles serves only its own.
    pub multiplex_standalone_reason: Option<String>,
}

/// What the gateway says of each platform that it has started, by name.
pub type Platforms = BTreeMap<String, PlatformState>;

/// One chat platform, in Hermes's own words.
#[derive(Clone, Deserialize)]
pub struct PlatformState {
    pub state: String,
    pub error_message: Option<String>,
}

impl PlatformState {
    pub fn connected() -> Self {
        Self {
            state: "connected".into(),
            error_message: None,
        }
    }

    pub fn is_connected(&self) -> bool {
        self.state == "connected"
    }

    pub fn has_given_up(&self) -> bool {
        self.state == "fatal"
    }

    /// Whether the user has turned it off, or paused it.
    pub fn is_off(&self) -> bool {
        matches!(self.state.as_str(), "disabled" | "paused")
    }

    pub fn complaint(&self) -> String {
        match &self.error_message {
            Some(why) => format!("Hermes says `{}` ({why})", self.state),
            None => format!("Hermes says `{}`", self.state),
        }
    }
}

impl GatewayRecord {
    fn read(path: &Path) -> Option<Self> {
        serde_json::from_slice(&read_file(path).ok()?).ok()
    }

    fn ask(home: &Home) -> Option<Self> {
        let identity = socket::ask(home, "identify", json!({}), Duration::from_secs(2))?;
        serde_json::from_value(identity).ok()
    }

    pub fn is_about(&self, process: ProcessId) -> bool {
        // Away from Linux, Hermes records hundredths of a second.
        let same_start = |start: f64| {
            if cfg!(target_os = "linux") {
                start == process.start as f64
            } else {
                (start / 100.0 - process.start as f64).abs() < 2.0
            }
        };
        self.pid == process.pid && self.start_time.is_none_or(same_start)
    }

    /// The platforms' entries that `process` wrote. An entry outlives its gateway, and the next one
    /// inherits it. `inherited` has the time of each entry that was there before `process` started
    /// its platforms, where that is known.
    pub fn platforms(
        &self,
        process: ProcessId,
        inherited: Option<&BTreeMap<String, String>>,
    ) -> Platforms {
        let is_its_own = |name: &str, entry: &Value| {
            let written = entry["updated_at"].as_str();
            match (entry["writer_pid"].as_u64(), inherited) {
                (_, Some(inherited)) => written != inherited.get(name).map(String::as_str),
                (Some(writer), None) => writer == u64::from(process.pid),
                // Nothing better is known of a gateway with no general plugin of ours.
                (None, None) => {
                    written.and_then(|time| time.parse().ok()) >= Some(process.started_at())
                }
            }
        };
        let own = self
            .platforms
            .as_object()
            .into_iter()
            .flatten()
            .filter(|(name, entry)| is_its_own(name, entry));
        own.filter_map(|(name, entry)| {
            Some((name.clone(), serde_json::from_value(entry.clone()).ok()?))
        })
        .collect()
    }

    /// Empty if it serves only the profile that launched it.
    pub fn served_profiles(&self) -> Vec<String> {
        let name = |profile: &Value| {
            let given = [profile, &profile["home"], &profile["profile_id"]];
            given.into_iter().find_map(Value::as_str).map(profile_name)
        };
        let listed = self.served_profiles.as_array().into_iter().flatten();
        listed.filter_map(name).collect()
    }

    /// Later versions say `degraded` for as long as a platform is down.
    pub fn is_running(&self) -> bool {
        matches!(self.gateway_state.as_deref(), Some("running" | "degraded"))
    }

    /// Why the gateway ended, by its exit `code` if that is known, and by its own last word.
    /// `is_planned` says whether a stop signal that it got had been announced, if it is known to
    /// have got one.
    pub fn end_cause(&self, code: Option<i32>, is_planned: Option<bool>) -> EndCause {
        let state = self.gateway_state.as_deref();
        let wants_restart = self.restart_requested == Some(true);
        let was_idle = (self.exit_reason.as_ref()).is_some_and(|it| it.starts_with(IDLE_EXIT));
        match (code, state) {
            _ if was_idle => EndCause::Restart,
            (Some(FATAL_CONFIG_EXIT), _) | (_, Some("startup_failed")) => EndCause::Misconfigured,
            (Some(RESTART_EXIT), Some("stopped")) => EndCause::Restart,
            (_, Some("stopped")) if wants_restart => EndCause::Restart,
            // Up to 0.15 a gateway says `stopped` after any SIGTERM, and exits 1 to be revived if
            // nobody announced it.
            (Some(0), Some("stopped")) => EndCause::Stopped,
            _ if is_planned == Some(true) => EndCause::Stopped,
            _ if is_planned == Some(false) => EndCause::Signalled,
            (None, Some("stopped")) => EndCause::Stopped,
            // Hermes gave up on its platforms, and wants another try.
            (_, Some("stopped")) if self.exit_reason.is_some() => EndCause::Restart,
            (_, Some("stopped")) => EndCause::Signalled,
            _ => EndCause::Crashed,
        }
    }
}

/// Later versions give a profile's home where earlier ones give its name.
fn profile_name(given: &str) -> String {
    let home = Path::new(given);
    if !home.has_root() {
        given.to_owned()
    } else if home.parent().is_some_and(|it| it.ends_with("profiles")) {
        files::name_of(home)
    } else {
        DEFAULT_PROFILE.to_owned()
    }
}

fn read_file(path: &Path) -> std::io::Result<Vec<u8>> {
    if path.ends_with(STATE_FILE) {
        read_sparingly(path)
    } else {
        fs_err::read(path)
    }
}

/// By the exit status alone.
pub fn is_crash(status: ExitStatus) -> bool {
    !matches!(status.code(), Some(0 | RESTART_EXIT))
}

/// Why a gateway has ended.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum EndCause {
    /// Someone told it to stop, as `hermes gateway stop` does.
    Stopped,
    /// It can never work as configured.
    Misconfigured,
    /// It asked to be started again, as after `/restart` in a chat, or ended for want of work.
    Restart,
    /// It got a SIGTERM that nobody had announced, as from `kill` or a service manager.
    Signalled,
    Crashed,
}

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

/// The platforms of one profile, by their own names. A shared gateway puts `<profile>:` before
/// those of each profile but its primary one, for which `profile` is `None`.
pub fn platforms_of(all: Platforms, profile: Option<&str>) -> Platforms {
    let own = all.into_iter().filter_map(|(name, platform)| {
        let (owner, name) = match name.split_once(':') {
            Some((owner, name)) => (Some(owner), name),
            None => (None, name.as_str()),
        };
        (owner == profile).then(|| (name.to_owned(), platform))
    });
    own.collect()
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

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn each_way_to_end_has_its_cause() {
        use EndCause::*;
        let stopped = json!({ "gateway_state": "stopped" });
        let running = json!({ "gateway_state": "running" });
        let cases = [
            (Some(0), &stopped, Some(true), Stopped),
            (Some(0), &stopped, None, Stopped),
            (None, &stopped, Some(true), Stopped),
            (None, &stopped, None, Stopped),
            (Some(1), &stopped, None, Signalled),
            (None, &stopped, Some(false), Signalled),
            (Some(1), &running, Some(false), Signalled),
            (None, &running, Some(false), Signalled),
            (Some(75), &stopped, None, Restart),
            (
                None,
                &json!({ "gateway_state": "stopped", "restart_requested": true }),
                None,
                Restart,
            ),
            (
                Some(1),
                &json!({ "gateway_state": "stopped", "exit_reason": "no platform" }),
                None,
                Restart,
            ),
            (
                Some(0),
                &json!({ "gateway_state": "stopped", "exit_reason": "auto-started gateway idle for 600s" }),
                None,
                Restart,
            ),
            (Some(78), &running, None, Misconfigured),
            (
                Some(0),
                &json!({ "gateway_state": "startup_failed" }),
                None,
                Misconfigured,
            ),
            (Some(75), &running, None, Crashed),
            (Some(0), &running, None, Crashed),
            (None, &running, None, Crashed),
        ];
        for (code, state, is_planned, cause) in cases {
            let record: GatewayRecord = serde_json::from_value(state.clone()).unwrap();
            assert_eq!(
                record.end_cause(code, is_planned),
                cause,
                "{code:?} {state} {is_planned:?}"
            );
        }
    }

    #[test]
    fn a_served_profile_is_known_by_its_name_or_by_its_home() {
        let home = |path| json!({ "profile_id": path, "home": path });
        let record = GatewayRecord {
            served_profiles: json!(["play", home("/data"), home("/data/profiles/work"), 7]),
            ..GatewayRecord::default()
        };
        assert_eq!(record.served_profiles(), ["play", "default", "work"]);
    }

    #[test]
    fn a_platforms_entry_counts_by_who_wrote_it_and_not_by_its_time() {
        let entry = |time| json!({ "state": "connected", "updated_at": time });
        let platforms =
            json!({ "old": entry("2999-01-01T00:00:00Z"), "new": entry("1999-01-01T00:00:00Z") });
        let inherited = [("old".to_owned(), "2999-01-01T00:00:00Z".to_owned())].into();
        let own = GatewayRecord {
            platforms,
            ..GatewayRecord::default()
        }
        .platforms(ProcessId::current(), Some(&inherited));
        assert_eq!(own.keys().collect::<Vec<_>>(), ["new"]);
    }
}
