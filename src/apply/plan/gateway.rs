//! Plans what happens to the gateway, and to whoever runs it now.

use super::planner::Planner;
use crate::apply::journal::Step;
use crate::apply::observe::Observed;
use crate::health::Survey;
use crate::model::{GatewayState, Manager, Tier};
use crate::os::ProcessId;
use crate::profile::{Consent, RestartPolicy};
use crate::service::Ownership;

/// What a plan does to the gateway.
#[derive(Clone, Debug, Default, PartialEq)]
pub enum GatewayAction {
    #[default]
    Keep,
    Start,
    /// The running gateway loads the added plugins.
    Reload,
    /// With the reason.
    Restart(String),
}

impl GatewayAction {
    pub fn starts_a_process(&self) -> bool {
        matches!(self, Self::Start | Self::Restart(_))
    }
}

/// What it takes to make the gateway ours.
#[derive(Default)]
pub struct Takeover {
    /// Whether a gateway that is not ours is replaced by one that is.
    pub replaces_gateway: bool,
    /// A gateway that is run by hand and needs a restart, which the user has not allowed.
    pub blocked_by: Option<ProcessId>,
    pub steps: Vec<Step>,
    pub warnings: Vec<String>,
}

/// For a plan that writes the generation's files. `repairs_values` says whether it sets a managed
/// value back.
pub fn action_after_writing(
    planner: &Planner,
    repairs_values: bool,
    switches_runtime: bool,
) -> GatewayAction {
    let Observed {
        health,
        current,
        needs_site,
        ..
    } = planner.observed;
    let unloaded = health.plugins.iter().find(|(label, plugin)| {
        plugin.has_failed()
            && !plugin.is_left_out()
            && !planner.stays_off(label)
            && plugin.status.tier < Some(Tier::Loaded)
            && current.content.plugins.contains_key(*label)
    });
    GatewayAction::Restart(match (&health.mismatch, unloaded) {
        _ if health.gateway.is_none() => return GatewayAction::Start,
        _ if !planner.wanted.has_same_hermes(current) => "Hermes changes".into(),
        _ if planner.wanted.id != current.id && !can_keep_running(planner) => {
            "its plugins or settings change".into()
        }
        _ if switches_runtime => "hermesctl has been upgraded".into(),
        _ if health.state == GatewayState::Stale => "it is frozen".into(),
        _ if *needs_site => "files of a plugin are being restored".into(),
        _ if repairs_values => "a managed value is being restored".into(),
        (Some(why), _) => why.clone(),
        (None, Some((label, _))) => format!("{label} is not loaded"),
        (None, None) => return GatewayAction::Keep,
    })
}

/// Whether all that changes is what Hermes reads as it needs it. Up to 0.19 it keeps its list of skills, so there
/// our observer has to be inside, to clear that.
fn can_keep_running(planner: &Planner) -> bool {
    let Observed {
        health,
        current,
        outdated_link,
        ..
    } = planner.observed;
    planner.wanted.loads_as() == current.loads_as()
        && outdated_link.is_none()
        && (health.survey == Survey::Done || planner.host.features.reloads_plugins)
}

/// For a plan that runs the current generation as it stands.
pub fn action_for_running(observed: &Observed, policy: RestartPolicy) -> GatewayAction {
    let mends_mismatch = policy == RestartPolicy::OnMismatch
        || observed.is_staged
        || matches!(observed.owner, Some(Ownership::Ours | Ownership::Client));
    let mut plugins = observed.health.plugins.values();
    let has_unloaded = plugins.any(|it| it.status.tier < Some(Tier::Loaded));
    match &observed.health.mismatch {
        _ if observed.health.gateway.is_none() => GatewayAction::Start,
        _ if policy == RestartPolicy::Always => GatewayAction::Restart("asked to".into()),
        _ if observed.is_unfinished => GatewayAction::Restart("its proof was cut short".into()),
        Some(why) if mends_mismatch => GatewayAction::Restart(why.clone()),
        // It may have read config.yaml before the staging wrote it, so its failure is no evidence.
        _ if observed.is_staged && has_unloaded => {
            GatewayAction::Restart("it has not loaded all that was staged".into())
        }
        _ => GatewayAction::Keep,
    }
}

pub fn takeover(observed: &Observed, consent: &Consent, action: &GatewayAction) -> Takeover {
    let mut takeover = Takeover::default();
    let is_run_by_hand = observed.owner == Some(Ownership::Manual { displaced: false });
    if is_run_by_hand && (consent.takeover || *action != GatewayAction::Keep) {
        if consent.takeover || consent.manual_gateway {
            takeover.replaces_gateway = true;
        } else {
            takeover.blocked_by = observed.health.gateway;
        }
    }
    if !consent.takeover || observed.server.is_some() {
        return takeover;
    }

    let running = match &observed.owner {
        Some(Ownership::Service(service)) => Some(service),
        _ => None,
    };
    let enabled = observed
        .enabled_service
        .as_ref()
        .filter(|enabled| Some(*enabled) != running);
    for service in running.into_iter().chain(enabled) {
        if service.manager == Manager::Other {
            takeover.warnings.push(format!(
                "{service} cannot be turned off from here, so it keeps the gateway"
            ));
        } else {
            takeover.steps.push(Step::Disown {
                service: service.clone(),
            });
            takeover.replaces_gateway = true;
        }
    }
    takeover
}
