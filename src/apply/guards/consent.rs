//! What belongs to someone else is moved or stopped only with `--takeover`, or a yes at the prompt.

use anyhow::Result;

use crate::apply::conflict::TAKEOVER_HINT;
use crate::apply::plan::Plan;
use crate::model::{Reporter, problem};
use crate::os::ProcessId;
use crate::profile::Consent;

/// Asks about all that the plan needs and `given` does not allow. A no, or no terminal, is an
/// error.
pub fn obtain_consent(report: &dyn Reporter, plan: &Plan, given: &Consent) -> Result<Consent> {
    let open = plan
        .conflicts
        .iter()
        .filter(|conflict| !conflict.is_allowed);
    let conflicts = open
        .map(|conflict| conflict.what.as_str())
        .collect::<Vec<_>>()
        .join("\n");
    if !conflicts.is_empty() && !report.confirm(&format!("{conflicts}\nMove it aside?")) {
        return Err(problem(conflicts, TAKEOVER_HINT));
    }

    let Some(gateway) = plan.blocked_by else {
        return Ok(given.clone());
    };
    let parent = describe_parent(gateway).unwrap_or_default();
    let what = format!(
        "the gateway (pid {}) needs a restart, and hermesctl did not start it{parent}",
        gateway.pid
    );
    if !report.confirm(&format!("{what}\nStop it, and start a supervised one?")) {
        let hint = "add --takeover to replace it with a supervised one, or use --no-restart and \
            restart it yourself";
        return Err(problem(what, hint));
    }
    Ok(Consent {
        manual_gateway: true,
        ..given.clone()
    })
}

fn describe_parent(gateway: ProcessId) -> Option<String> {
    let parent = gateway.parent()?;
    let program = parent.program_name()?;
    Some(format!("; its parent is {program} (pid {})", parent.pid))
}
