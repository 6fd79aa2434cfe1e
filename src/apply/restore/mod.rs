//! Makes our state fit for use after a home has been copied, restored, renamed or damaged.

mod cloned;
mod copied;
mod damaged;
mod loss;
mod orphans;
mod rebuilt;

use anyhow::Result;

pub use self::cloned::{CloneSource, adopt_clone};
pub use self::copied::forget_outside_paths;
pub use self::damaged::is_due as is_damaged;
pub use self::damaged::{essential_files, keep_spares};
pub use self::orphans::orphaned_plugins;
use crate::lifecycle::apply_lock;
use crate::os::files;
use crate::profile::Context;
use crate::state::migrate;

/// The caller holds the apply lock.
pub(super) fn run(context: &Context) -> Result<()> {
    // An archive from `hermes backup` is unpacked without its modes.
    files::make_private(&context.profile.state.dir)?;
    if migrate::move_files(&context.profile.state)? {
        context.report.warn(migrate::EXPORT_ADVICE);
    }
    damaged::mend(context)?;
    copied::bind(context)?;
    rebuilt::rebuild(context)
}

/// For those who wait for nobody. Whoever holds the lock has done this already, or is about to.
pub fn run_if_due(context: &Context) -> Result<()> {
    let state = &context.profile.state;
    let is_due = || {
        copied::is_due(&context.profile)
            || damaged::is_due(state)
            || rebuilt::is_due(&context.profile)
    };
    if !state.dir.exists() || !files::can_write(&state.dir) {
        return Ok(());
    }
    files::make_private(&state.dir)?;
    if is_due()
        && let Some(_lock) = apply_lock::try_take(&context.profile)?
    {
        run(context)?;
        keep_spares(state)?;
    }
    Ok(())
}
