//! What every command does first in a home that an earlier release has left.

use anyhow::Result;

use crate::hermes::Home;
use crate::lifecycle::Supervision;
use crate::profile::{Context, Profile, ProfileChoice};
use crate::state::{State, migrate};

/// The secrets of all profiles are concealed, so all of them must be where they are looked for.
pub fn migrate_profiles(context: &Context) {
    for home in context.profile.home.with_siblings() {
        if let Err(error) = migrate_profile(context, &home) {
            context.report.warn(&format!("{error:#}"));
        }
    }
}

fn migrate_profile(context: &Context, home: &Home) -> Result<()> {
    if !migrate::move_files_if_due(&State::of(home))? {
        return Ok(());
    }
    context
        .report
        .warn(&format!("{}: {}", home.profile, migrate::EXPORT_ADVICE));
    // The supervisor that kept them in their old place would no longer find them.
    let profile = Profile::open(&context.profile.env, &ProfileChoice::of(home))?;
    let moved = Context::new(profile, context.report);
    Supervision::own(&moved)
        .replace_other_supervisor()
        .map(drop)
}
