//! While an apply holds the lease, the supervisor acts only when asked. It lapses when its holder
//! dies, and soon after that is suspended.

use std::io::Write;
use std::path::PathBuf;
use std::sync::mpsc::{self, RecvTimeoutError, Sender};
use std::time::Duration;

use anyhow::Result;
use serde::{Deserialize, Serialize};

use crate::edit::versioned;
use crate::os::{ProcessId, uptime};
use crate::state::State;

const RENEWAL: Duration = Duration::from_secs(1);
const TERM: Duration = Duration::from_secs(15);

/// An apply's claim on the gateway. Dropping it gives the gateway back to the supervisor.
pub struct Lease {
    path: PathBuf,
    _renewing: Sender<()>,
}

#[derive(Serialize, Deserialize)]
struct LeaseHolder {
    #[serde(flatten)]
    process: ProcessId,
    /// The machine's uptime in seconds.
    renewed: u64,
}

impl LeaseHolder {
    fn now() -> Self {
        Self {
            process: ProcessId::current(),
            renewed: uptime().as_secs(),
        }
    }
}

impl Lease {
    /// The caller holds the apply lock. The supervisor cannot test that lock without making an
    /// apply wait.
    pub fn take(state: &State) -> Result<Self> {
        let path = state.lease();
        versioned::write_unsynced(&path, &LeaseHolder::now())?;
        let renewed = path.clone();
        let (renewing, dropped) = mpsc::channel();
        // In place, so that a renewal needs no room on the disk and cannot bring back a lease that
        // has ended. It is opened each time, since Windows does not let an open file be replaced.
        let renew = move || -> Result<()> {
            let mut file = std::fs::File::options().write(true).open(&renewed)?;
            Ok(file.write_all(versioned::render(&LeaseHolder::now())?.as_bytes())?)
        };
        std::thread::spawn(move || {
            while dropped.recv_timeout(RENEWAL) == Err(RecvTimeoutError::Timeout) {
                let _ = renew();
            }
        });
        Ok(Self {
            path,
            _renewing: renewing,
        })
    }

    pub fn is_held(state: &State) -> bool {
        let read = || versioned::read::<LeaseHolder>(&state.lease());
        // The first read may have met a renewal.
        let Ok(Some(holder)) = read().or_else(|_| read()) else {
            return false;
        };
        let is_fresh = uptime().as_secs().saturating_sub(holder.renewed) < TERM.as_secs();
        is_fresh && holder.process.is_alive()
    }
}

impl Drop for Lease {
    fn drop(&mut self) {
        let _ = std::fs::remove_file(&self.path);
    }
}
