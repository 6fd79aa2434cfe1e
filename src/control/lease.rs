//! While an apply holds the lease, the supervisor acts only when asked. It lapses when its holder dies, and soon
//! after that is suspended.

use std::path::PathBuf;
use std::sync::mpsc::{self, RecvTimeoutError, Sender};
use std::time::{Duration, SystemTime};

use anyhow::Result;

use crate::edit::versioned;
use crate::os::ProcessId;
use crate::state::State;

const LEASE_FILE: &str = "lease.json";
const RENEWAL: Duration = Duration::from_secs(1);
const TERM: Duration = Duration::from_secs(15);

pub struct Lease {
    path: PathBuf,
    _renewing: Sender<()>,
}

impl Lease {
    /// The caller holds the apply lock. The supervisor cannot test that lock without making an apply wait.
    pub fn take(state: &State) -> Result<Self> {
        let path = state.run(LEASE_FILE);
        versioned::write_unsynced(&path, &ProcessId::current())?;
        let (file, (renewing, dropped)) = (std::fs::File::options().write(true).open(&path)?, mpsc::channel());
        std::thread::spawn(move || {
            while dropped.recv_timeout(RENEWAL) == Err(RecvTimeoutError::Timeout) {
                let _ = file.set_modified(SystemTime::now());
            }
        });
        Ok(Self { path, _renewing: renewing })
    }

    pub fn is_held(state: &State) -> bool {
        let path = state.run(LEASE_FILE);
        let is_fresh =
            path.metadata().and_then(|it| it.modified()).is_ok_and(|at| at.elapsed().unwrap_or_default() < TERM);
        is_fresh && versioned::read_disposable(&path).is_some_and(ProcessId::is_alive)
    }
}

impl Drop for Lease {
    fn drop(&mut self) {
        let _ = std::fs::remove_file(&self.path);
    }
}
