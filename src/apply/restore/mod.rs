//! Makes our state fit for use after a home has been copied, restored, renamed or damaged.

mod cloned;
mod copied;
mod damaged;
mod orphans;
mod rebuilt;

use anyhow::Result;
use jiff::Timestamp;

pub use self::cloned::{CloneSource, adopt_clone};
pub use self::copied::forget_outside_paths;
pub use self::damaged::{essential_files, keep_spares};
pub use self::orphans::orphaned_plugins;
use super::{Workspace, lock};
use crate::os::files;
use crate::state::Loss;

/// The caller holds the apply lock.
pub(super) fn run(workspace: &Workspace) -> Result<()> {
    // An archive from `hermes backup` is unpacked without its modes.
    files::make_private(&workspace.state.dir)?;
    damaged::mend(workspace)?;
    copied::bind(workspace)?;
    rebuilt::rebuild(workspace)
}

/// For those who wait for nobody. Whoever holds the lock has done this already, or is about to.
pub fn run_if_due(workspace: &Workspace) -> Result<()> {
    let state = &workspace.state;
    let is_due = || copied::is_due(workspace) || damaged::is_due(state) || rebuilt::is_due(workspace);
    if !state.dir.exists() || !files::can_write(&state.dir) {
        return Ok(());
    }
    files::make_private(&state.dir)?;
    if is_due()
        && let Some(_lock) = lock::try_take(workspace)?
    {
        run(workspace)?;
        keep_spares(state)?;
    }
    Ok(())
}

/// Says now what is gone for good, and leaves it for `doctor` to say again.
fn report_loss(workspace: &Workspace, what: &str, fix: &str) -> Result<()> {
    workspace.report.warn(&format!("{what}; {fix}"));
    Loss { at: Timestamp::now(), what: what.to_owned(), fix: fix.to_owned() }.record(&workspace.state)
}
