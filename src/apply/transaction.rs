//! The home's lock, and the repairs that come before any command that holds it.

use std::path::Path;
use std::time::Duration;

use anyhow::{Context as _, Result};
use tracing::debug;

use super::journal::{Journal, Snapshot, Step, effects};
use super::restore;
use crate::lifecycle::apply_lock;
use crate::lifecycle::elsewhere::ensure_not_elsewhere;
use crate::model::Hint;
use crate::os::{FileLock, files};
use crate::profile::Context;
use crate::state::State;

/// While it lives, no other command changes the home.
pub struct Transaction<'a> {
    pub context: &'a Context<'a>,
    /// A refusal must leave a home that we had never touched without a trace.
    is_first_visit: bool,
    /// False until the state has been mended, and again once it is deleted.
    keeps_spares: bool,
    /// `None` where another transaction of this process holds it.
    lock: Option<FileLock>,
    _servers_lock: Option<ServersLock>,
}

/// The apply lock of the profile whose gateway serves this one. With it, the profiles of one
/// gateway change one at a time, and a failure has only one change to blame.
struct ServersLock {
    state: State,
    _lock: FileLock,
}

impl Drop for ServersLock {
    fn drop(&mut self) {
        if files::children(&self.state.dir) == [self.state.apply_lock()] {
            let _ = std::fs::remove_dir_all(&self.state.dir);
        }
    }
}

impl<'a> Transaction<'a> {
    /// Waits for any other apply, mends our state, and undoes an apply that died.
    pub fn begin(context: &'a Context<'a>) -> Result<Self> {
        Self::under(context, apply_lock::take)
    }

    /// The same, but fails if the wait takes longer than `limit`.
    pub fn begin_within(context: &'a Context<'a>, limit: Duration) -> Result<Self> {
        Self::under(context, |context| apply_lock::take_within(context, limit))
    }

    /// The same, but ends an apply that does not finish within seconds.
    pub fn seize(context: &'a Context<'a>) -> Result<Self> {
        // An apply in another profile of the gateway is not this one's to end.
        if context.profile.server.is_some() && apply_lock::try_take(&context.profile)?.is_some() {
            return Self::begin(context);
        }
        Self::under(context, apply_lock::seize)
    }

    fn under(
        context: &'a Context<'a>,
        take_lock: impl Fn(&Context) -> Result<FileLock>,
    ) -> Result<Self> {
        ensure_not_elsewhere(&context.profile)?;
        let servers_lock = match context.profile.server.as_deref() {
            Some(server) => Some(ServersLock {
                state: server.state.clone(),
                _lock: take_lock(&Context::new(server.clone(), context.report))?,
            }),
            None => None,
        };
        Self::holding(context, Some(take_lock(context)?), servers_lock)
    }

    /// For another profile of the same gateway, while this transaction lives.
    pub fn beside<'b>(&self, other: &'b Context<'b>) -> Result<Transaction<'b>> {
        let is_served = other.profile.server.is_some();
        let lock = is_served.then(|| apply_lock::take(other)).transpose()?;
        Transaction::holding(other, lock, None)
    }

    fn holding(
        context: &'a Context<'a>,
        lock: Option<FileLock>,
        servers_lock: Option<ServersLock>,
    ) -> Result<Self> {
        let state = &context.profile.state;
        // An `uninstall` may have emptied our folder during the wait for the lock.
        let is_first_visit = files::children(&state.dir)
            .iter()
            .all(|path| *path == state.apply_lock());
        let mut transaction = Self {
            context,
            is_first_visit,
            keeps_spares: false,
            lock,
            _servers_lock: servers_lock,
        };
        restore::run(context)?;
        transaction.keeps_spares = true;
        undo_interrupted(context)?;

        Ok(transaction)
    }

    /// For commands that only look: mends our state and undoes an apply that died, but waits for
    /// nobody.
    pub fn recover(context: &Context) -> Result<()> {
        // The container that runs the gateway sees to that.
        if ensure_not_elsewhere(&context.profile).is_err() {
            return Ok(());
        }
        restore::run_if_due(context)?;
        if Journal::load(&context.profile.state)?.is_some_and(|journal| journal.is_interrupted())
            && let Some(_lock) = apply_lock::try_take(&context.profile)?
        {
            undo_interrupted(context)?;
        }
        Ok(())
    }

    /// False once our folder, or the home, has been deleted or renamed under this transaction.
    pub fn has_its_home(&self) -> bool {
        let path = self.context.profile.state.apply_lock();
        self.lock.as_ref().is_none_or(|lock| lock.is_at(&path))
    }

    /// Deletes our folder. The lock goes last, so that a command that is waiting for it finds a
    /// clean home.
    pub fn delete_state(mut self) -> Result<()> {
        self.keeps_spares = false;
        let state = self.context.profile.state.clone();
        // The spare copies go first, or a kill here would bring the rest back.
        files::if_present(fs_err::remove_dir_all(state.private_root()))?;
        for path in files::list(&state.dir)?
            .into_iter()
            .filter(|path| *path != state.apply_lock())
        {
            if path.is_dir() && !path.is_symlink() {
                fs_err::remove_dir_all(path)
            } else {
                fs_err::remove_file(path)
            }?;
        }
        files::remove(&state.apply_lock())?;
        // This fails, rightly, if another command has begun since.
        let _ = std::fs::remove_dir(&state.dir);
        drop(self);
        // Windows lists a deleted file for as long as it is open.
        if cfg!(windows) {
            let _ = std::fs::remove_dir(&state.dir);
        }
        Ok(())
    }

    /// Replaces the lock file or `hermesctl.toml`, and says whether that changed it.
    pub fn write_plain(&self, path: &Path, text: Option<String>) -> Result<bool> {
        let before = Snapshot::read(path)?;
        let step = Step::replace(path.to_owned(), &before, text, files::READABLE);
        if let Some(step) = &step {
            effects::run(step, self.context)?;
        }
        Ok(step.is_some())
    }
}

impl Drop for Transaction<'_> {
    fn drop(&mut self) {
        let state = &self.context.profile.state;
        let worthless = [
            state.apply_lock(),
            state.generations(),
            state.sites(),
            state.private_root(),
            state.seen_records(),
            state.home_id_path(),
            state.binding(),
            state.history(),
            state.runtimes(),
            state.kept_files(),
            state.spare_cache(),
        ];
        if (self.is_first_visit || !self.has_its_home())
            && files::children(&state.dir)
                .iter()
                .all(|path| worthless.contains(path))
        {
            let _ = std::fs::remove_dir_all(&state.dir);
        } else if self.keeps_spares
            && let Err(error) = restore::keep_spares(state)
        {
            debug!("could not keep spare copies of the state: {error:#}");
        }
    }
}

fn undo_interrupted(context: &Context) -> Result<()> {
    if let Some(mut journal) =
        Journal::load(&context.profile.state)?.filter(Journal::is_interrupted)
    {
        context
            .report
            .warn("an earlier apply did not finish; undoing it");
        journal
            .undo_running(context)
            .context("cannot undo the apply that did not finish")
            .hint("remove the cause and try again")?;
    }
    Ok(())
}
