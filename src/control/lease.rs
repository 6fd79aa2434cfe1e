//! While an apply holds the lease, the supervisor acts only when asked. It lapses with the process.

use std::path::PathBuf;

use anyhow::Result;

use crate::edit::versioned;
use crate::os::ProcessId;
use crate::state::State;

const LEASE_FILE: &str = "lease.json";

pub struct Lease(PathBuf);

impl Lease {
    /// The caller holds the apply lock. The supervisor cannot test that lock without making an apply wait.
    pub fn take(state: &State) -> Result<Self> {
        versioned::write_unsynced(&state.run(LEASE_FILE), &ProcessId::current())?;
        Ok(Self(state.run(LEASE_FILE)))
    }

    pub fn is_held(state: &State) -> bool {
        versioned::read_disposable(&state.run(LEASE_FILE)).is_some_and(ProcessId::is_alive)
    }
}

impl Drop for Lease {
    fn drop(&mut self) {
        let _ = std::fs::remove_file(&self.0);
    }
}
