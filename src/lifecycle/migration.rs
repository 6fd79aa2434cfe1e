//! Brings a home that an earlier release manages up to date: first its supervisor, then its files.

use anyhow::Result;

use crate::profile::Context;

pub const EXPORT_ADVICE: &str = "an archive that `hermes profile export` made of this profile under hermesctl 0.1 \
    holds the keys in its .env; if you shared one, replace those keys";

/// Moves the secrets out of the reach of exports, unless an older supervisor still looks for them
/// in their old place. The caller holds the apply lock.
pub fn move_secrets(context: &Context) -> Result<()> {
    let state = &context.profile.state;
    if state.has_exposed_files() {
        state.move_exposed_files()?;
        context.report.warn(EXPORT_ADVICE);
    }
    Ok(())
}
