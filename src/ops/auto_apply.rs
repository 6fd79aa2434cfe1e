//! Decides whether the supervisor's automatic apply goes ahead.
//!
//! The supervisor's monitor sees `hermesctl.toml` change, or a channel fall due, and starts a job
//! that ends up here. From here on it is an ordinary apply whose initiator is the supervisor. That
//! makes it work around holds (`apply/desired`), and leave alone a stopped gateway and a value
//! edited by hand (`apply/plan`).

use anyhow::Result;

use crate::apply::{ApplyReport, ApplyRequest, Refresh, Target, Transaction, apply, asked_by_file};
use crate::edit::text;
use crate::hermes::Host;
use crate::os::Stamp;
use crate::profile::Profile;
use crate::state::History;
use crate::supervisor::SETTLED_FILE;

/// What set an automatic apply off.
#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Trigger {
    /// The file changed, or something that it names, or Hermes.
    Change,
    /// It is time to ask the followed channels.
    Follow,
}

/// `None` if there is to be no apply.
pub fn auto_apply(
    transaction: &Transaction,
    host: Host,
    trigger: Trigger,
) -> Result<Option<ApplyReport>> {
    let context = transaction.context;
    let profile = &context.profile;
    let file = profile.file()?;
    let content = file.text.as_deref().unwrap_or_default();
    // An editor that saves in place leaves the file empty for a moment.
    let is_blank = text::without_bom(content).trim().is_empty();
    let is_wanted =
        trigger == Trigger::Follow || file.spec.supervisor.applies_by_itself(&profile.env);
    if !has_settled(profile) || is_blank || !is_wanted {
        return Ok(None);
    }

    let asked = asked_by_file(context, &host, &file)?;
    History::update(&profile.state, |history| {
        history.drop_answered_holds(content, &asked)
    })?;
    let request = match trigger {
        Trigger::Change => ApplyRequest::automatic("auto-apply"),
        Trigger::Follow => ApplyRequest {
            refresh: Refresh::Followed,
            ..ApplyRequest::automatic("follow")
        },
    };
    apply(transaction, host, Target::File(&file), &request).map(Some)
}

/// False if the file was saved again after the supervisor saw it stand still. The supervisor then
/// asks again.
fn has_settled(profile: &Profile) -> bool {
    let settled = profile
        .env
        .get(SETTLED_FILE)
        .and_then(|text| serde_json::from_str::<Stamp>(text).ok());
    settled.is_none_or(|stamp| Stamp::of(&profile.file_path) == Some(stamp))
}
