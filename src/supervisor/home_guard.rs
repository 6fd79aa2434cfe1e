//! Keeps the supervisor's lock, and notices when its home is deleted, renamed or overwritten.

use std::time::{Duration, Instant};

use anyhow::Result;

use crate::hermes::{Home, removal};
use crate::os::{FileLock, FolderId, files, wait_for};
use crate::state::State;

/// A file that is missing for this long has been deleted, and is not the first of a home that is
/// being deleted.
const DELETION_DELAY: Duration = Duration::from_secs(2);
/// Hermes gives a gateway ten seconds to stop, and a large home takes a while to delete.
const LONGEST_REMOVAL: Duration = Duration::from_secs(120);

/// The supervisor's hold on its home.
pub struct HomeGuard {
    home: Home,
    id: FolderId,
    lock: FileLock,
    lost_lock_at: Option<Instant>,
}

/// Whether the supervisor still has its home.
#[derive(Clone, Copy, PartialEq, Eq)]
pub enum HomeStatus {
    Held,
    /// Our files are missing, and it is too early to say why. Nothing may be written.
    Unsure,
    /// The home has been deleted or renamed.
    Gone,
    /// Another supervisor has the home now.
    Displaced,
}

impl HomeGuard {
    /// `None` if another supervisor holds the lock.
    pub fn take(home: &Home) -> Result<Option<Self>> {
        let Some(lock) = FileLock::try_take(&State::of(home).supervisor_lock())? else {
            return Ok(None);
        };
        Ok(Some(Self {
            home: home.clone(),
            id: FolderId::of(&home.dir)?,
            lock,
            lost_lock_at: None,
        }))
    }

    /// Takes the lock again if someone has deleted or replaced its file.
    pub fn check(&mut self) -> HomeStatus {
        let path = State::of(&self.home).supervisor_lock();
        if self.lock.is_at(&path) {
            self.lost_lock_at = None;
            return HomeStatus::Held;
        }
        match files::if_present(FolderId::of(&self.home.dir)) {
            Ok(Some(id)) if id == self.id => {}
            Ok(_) => return HomeStatus::Gone,
            // A file system that does not answer has deleted nothing.
            Err(_) => return HomeStatus::Held,
        }
        let has_waited =
            self.lost_lock_at.get_or_insert_with(Instant::now).elapsed() >= DELETION_DELAY;
        if !has_waited || removal::is_under_way(&self.home) {
            return HomeStatus::Unsure;
        }
        match FileLock::try_take(&path) {
            Ok(Some(lock)) => self.lock = lock,
            Ok(None) => return HomeStatus::Displaced,
            Err(_) => {}
        }
        HomeStatus::Held
    }

    /// Waits until it is clear whether the home is still ours.
    pub fn wait_until_known(&mut self) -> HomeStatus {
        let known = wait_for(LONGEST_REMOVAL, || {
            let status = self.check();
            (status != HomeStatus::Unsure).then_some(status)
        });
        known.unwrap_or(HomeStatus::Held)
    }

    /// Hermes stops a gateway before it deletes or renames its home. One that we started again
    /// would be in its way.
    pub fn stand_back_for_hermes(&self) {
        wait_for(LONGEST_REMOVAL, || {
            (!removal::is_under_way(&self.home)).then_some(())
        });
    }
}
