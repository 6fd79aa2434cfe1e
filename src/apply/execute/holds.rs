//! Keeps a change that went back from being applied again by itself.

use anyhow::Result;
use jiff::Timestamp;

use crate::edit::text;
use crate::health::Finding;
use crate::model::{Label, Sha256};
use crate::profile::{Context, Profile};
use crate::state::{Generation, History, HoldTerms};

/// Holds what `rejected` has and `restored` has not, or `only` that one plugin. A failure that may
/// pass is tried again later.
pub fn hold(
    context: &Context,
    rejected: &Generation,
    restored: &Generation,
    failure: &Finding,
    only: Option<Label>,
) -> Result<()> {
    let terms = HoldTerms {
        reason: context.report.redact(&failure.message),
        retry_from: failure.may_pass().then(Timestamp::now),
        only,
        ..HoldTerms::default()
    };
    History::update(&context.profile.state, |history| {
        history.hold(rejected, restored, &terms)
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
