//! Whether `apply` has anything to do. It plans without the network and without resolving.

use anyhow::Result;

use crate::apply::{TAKEOVER_HINT, asked_by_file, foreseen_conflicts, is_switch_pending, propose};
use crate::hermes::Host;
use crate::model::{Initiator, PartKey, explain, is_caused_by};
use crate::package::{LockMode, Unavailable};
use crate::profile::{ApplyRequest, Context, Target};
use crate::state::Generation;

/// `None` if what is in place is what the file asks for.
pub fn why_pending(context: &Context, host: &Host) -> Option<String> {
    let request = ApplyRequest {
        lock: LockMode::Frozen,
        offline: true,
        resets_drift: true,
        initiator: Initiator::Status,
        ..ApplyRequest::new("status")
    };
    if let Ok(file) = context.profile.file()
        && let Ok(current) = Generation::current(&context.profile.state)
        && is_switch_pending(&file, &current).unwrap_or(false)
    {
        let file = context.profile.show(&file.path);
        return Some(format!(
            "{file} asks for another Hermes; see `hermesctl plan`"
        ));
    }
    let proposal = context
        .profile
        .file()
        .and_then(|file| propose(context, host.clone(), None, Target::File(&file), &request));
    let conflicts = match proposal {
        Ok(proposal) if proposal.only_repairs() => {
            return Some(
                "files that hermesctl placed are missing or were changed; `hermesctl \
                 apply` puts them back"
                    .into(),
            );
        }
        Ok(proposal) if !proposal.edited_parts().is_empty() => {
            let parts = Vec::from_iter(proposal.edited_parts().iter().map(PartKey::to_string));
            return Some(format!(
                "{HOME_IS_EDITED} ({}); `hermesctl capture` writes that into hermesctl.toml, and \
                 `hermesctl apply` sets it back",
                parts.join(", ")
            ));
        }
        Ok(proposal) => {
            let plan = &proposal.plan;
            if plan.conflicts.is_empty() && !proposal.has_changes() {
                return None;
            }
            plan.conflicts
                .iter()
                .map(|conflict| conflict.what.clone())
                .collect()
        }
        Err(error) if is_caused_by::<Unavailable>(&error) => {
            foreseen_conflicts(&context.profile, host)
        }
        Err(error) => return Some(format!("cannot apply: {}", explain(&error).0)),
    };
    if !conflicts.is_empty() {
        return Some(format!("{}; {TAKEOVER_HINT}", conflicts.join("; ")));
    }
    if has_only_hermes_changed(context, host).unwrap_or(false) {
        return Some(
            "the plugins are still to be fitted to this Hermes; see `hermesctl plan`".into(),
        );
    }
    let file = context.profile.show(&context.profile.file_path);
    Some(format!(
        "{file} differs from what is in place, or a source that it names does; see `hermesctl plan`"
    ))
}

pub const HOME_IS_EDITED: &str = "the home has been edited";

fn has_only_hermes_changed(context: &Context, host: &Host) -> Result<bool> {
    let current = Generation::current(&context.profile.state)?;
    if current.host_change(host).is_none() {
        return Ok(false);
    }
    Ok(asked_by_file(context, host, &context.profile.file()?)? == current.origin.wanted)
}
