//! What the gateway writes of itself: its state, its platforms, and why it has ended.

use std::collections::BTreeMap;
use std::path::Path;
use std::process::ExitStatus;
use std::time::Duration;

use serde::Deserialize;
use serde_json::{Value, json};

use crate::hermes::clients::IDLE_EXIT;
use crate::hermes::{DEFAULT_PROFILE, Home, socket};
use crate::os::{ProcessId, files, read_sparingly};

pub(super) const STATE_FILE: &str = "gateway_state.json";
/// The exit code with which a supervised gateway asks to be started again.
const RESTART_EXIT: i32 = 75;
const FATAL_CONFIG_EXIT: i32 = 78;

/// The shape that `gateway.pid`, `gateway.lock` and `gateway_state.json` share.
#[derive(Default, Deserialize)]
#[serde(default)]
pub struct GatewayRecord {
    pub pid: u32,
    pub(super) start_time: Option<f64>,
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
    pub(super) fn read(path: &Path) -> Option<Self> {
        serde_json::from_slice(&read_file(path).ok()?).ok()
    }

    pub(super) fn ask(home: &Home) -> Option<Self> {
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

pub(super) fn read_file(path: &Path) -> std::io::Result<Vec<u8>> {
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
