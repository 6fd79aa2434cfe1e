//! Keeps a change that went back from being applied again by itself.

use anyhow::Result;
use jiff::Timestamp;

use crate::edit::text;
use crate::model::Sha256;
use crate::profile::{Context, Profile};
use crate::state::{Generation, History};

/// Holds what `rejected` has and `restored` has not. A transient failure is tried again later.
pub fn hold(
    context: &Context,
    rejected: &Generation,
    restored: &Generation,
    reason: &str,
    is_transient: bool,
) -> Result<()> {
    let reason = context.report.redact(reason);
    let retry_from = is_transient.then(Timestamp::now);
    History::update(&context.profile.state, |history| {
        history.hold(rejected, restored, &reason, retry_from)
    })
}

/// Notes the file as it stands when holds are placed, so that a later edit can be told from it.
pub fn note_file(profile: &Profile) -> Result<()> {
    let text = text::read(&profile.file_path)
        .ok()
        .flatten()
        .unwrap_or_default();
    History::update(&profile.state, |history| {
        history.file_when_held = Some(Sha256::of(text))
    })
}
