//! Hermes's clients after 0.22: its CLI, TUI and desktop app. Each starts a gateway when it finds
//! none, so any gap between two of ours is a race.

use std::io::Write;
use std::path::PathBuf;

use jiff::Timestamp;

use super::home::Home;
use super::host::Features;
use super::updating::{MARKER, Updater};
use crate::os::{FileLock, ProcessId};

const LAUNCH_LOCK: &str = "gateway-launch.lock";
/// How `exit_reason` begins when a client's gateway has ended for want of work.
pub(super) const IDLE_EXIT: &str = "auto-started gateway idle";

/// Whether a client has started this gateway. It has no terminal, and nobody watches it.
pub fn has_started(gateway: ProcessId) -> bool {
    gateway.has_variable("HERMES_GATEWAY_DETACHED=1")
        && gateway.command_line().iter().any(|word| word == "--quiet")
}

/// Keeps clients from starting a gateway for as long as it lives. Neither form outlasts its process.
pub enum StartClaim {
    /// The lock that a client takes before it starts one. The others then wait for that gateway.
    Lock { _held: FileLock },
    /// The marker of an update, for a Hermes with no such lock. A client then says to try again.
    Marker(PathBuf),
}

impl StartClaim {
    /// `None` if this Hermes needs none, or someone else has the claim.
    pub fn take(home: &Home, features: &Features, now: Timestamp) -> Option<Self> {
        let name = features.launch_lock.as_deref().unwrap_or(LAUNCH_LOCK);
        let lock = home.root.join(name);
        if features.launch_lock.is_some() || lock.exists() {
            let held = FileLock::try_take(&lock).ok()??;
            return Some(Self::Lock { _held: held });
        }
        if !features.clients_start_gateways || Updater::marked(home).is_some() {
            return None;
        }
        let path = home.root.join(MARKER);
        let mut marker = std::fs::File::create(&path).ok()?;
        let claim = Self::Marker(path);
        writeln!(marker, "{}\n{}", std::process::id(), now.as_second()).ok()?;
        Some(claim)
    }
}

impl Drop for StartClaim {
    fn drop(&mut self) {
        let Self::Marker(path) = self else { return };
        // A marker that cannot be read may be an update's by now.
        let Ok(marker) = std::fs::read_to_string(&*path) else {
            return;
        };
        let owner = marker.lines().next();
        if owner.is_none_or(|pid| pid == std::process::id().to_string()) {
            let _ = std::fs::remove_file(path);
        }
    }
}
