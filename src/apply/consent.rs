//! What belongs to someone else is moved or stopped only with `--takeover`, or a yes at the prompt.

use anyhow::Result;

use super::step::Step;
use super::{GatewayAction, Options, Proposal, Workspace};
use crate::model::{Manager, problem};
use crate::os::{ProcessId, files};
use crate::service::{self, Ownership};

pub const TAKEOVER: &str = "add --takeover to move that aside; `hermesctl remove` puts it back";

/// Says whether a gateway that is not ours is to be replaced by one that is, and adds the steps for that.
pub fn obtain(workspace: &Workspace, proposal: &mut Proposal, options: &Options) -> Result<bool> {
    let Proposal { plan, observed, .. } = proposal;
    let is_granted =
        |what: &str, question| options.takeover || workspace.report.confirm(&format!("{what}\n{question}"));
    let unsettled = plan.conflicts.iter().filter(|it| !options.replaces_copies_of.contains(&it.label));
    let conflicts = unsettled.map(|it| it.what.as_str()).collect::<Vec<_>>().join("\n");
    if !conflicts.is_empty() && !is_granted(&conflicts, "Move it aside?") {
        return Err(problem(conflicts, TAKEOVER));
    }
    if !options.touches_gateway() {
        return Ok(false);
    }
    let mut replaces = false;
    if let (Some(gateway), Some(Ownership::Manual { displaced: false })) = (observed.health.gateway, &observed.owner)
        && (options.takeover || plan.gateway != GatewayAction::Keep)
    {
        let what = format!(
            "the gateway (pid {}) needs a restart, and hermesctl did not start it{}",
            gateway.pid,
            parent_of(gateway)
        );
        let hint = "add --takeover to replace it with a supervised one, or use --no-restart and restart it yourself";
        if !is_granted(&what, "Stop it, and start a supervised one?") {
            return Err(problem(what, hint));
        }
        replaces = true;
    }
    if options.takeover && workspace.server.is_none() {
        let running =
            if let Some(Ownership::Service(service)) = &observed.owner { Some(service.clone()) } else { None };
        let enabled =
            service::enabled_service(&workspace.env, &workspace.home).filter(|it| Some(it) != running.as_ref());
        for service in running.into_iter().chain(enabled) {
            if service.manager == Manager::Other {
                workspace.report.warn(&format!("{service} cannot be turned off from here, so it keeps the gateway"));
            } else {
                plan.steps.push(Step::Disown { service });
                replaces = true;
            }
        }
    }
    if replaces && plan.gateway == GatewayAction::Keep {
        plan.gateway = GatewayAction::Restart("it is being taken over".into());
    }
    Ok(replaces)
}

fn parent_of(gateway: ProcessId) -> String {
    let describe = |parent: ProcessId| {
        Some(format!(
            "; its parent is {} (pid {})",
            files::name_of(parent.command_line().first()?.as_ref()),
            parent.pid
        ))
    };
    gateway.parent().and_then(describe).unwrap_or_default()
}
