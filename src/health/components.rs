//! Puts together the agent's own components, from the gateway's survey, Hermes's state file and the
//! files on disk.

use super::baseline::Baseline;
use super::on_disk::OnDisk;
use super::snapshot::GatewaySnapshot;
use crate::model::{Component, ComponentId, ComponentKind, ComponentState};

pub fn components(
    gateway: &GatewaySnapshot,
    on_disk: &OnDisk,
    proven: Option<&Baseline>,
) -> Vec<Component> {
    let GatewaySnapshot {
        receipt, platforms, ..
    } = gateway;
    let survey = gateway
        .observed()
        .and_then(|observed| observed.survey.as_ref());
    let mut components = survey
        .map(|survey| survey.agent.clone())
        .unwrap_or_default();
    if let Some(config) = &on_disk.config {
        components.retain(|component| component.id != config.id);
        components.insert(0, config.clone());
    }
    let ours: Vec<&String> = receipt
        .iter()
        .flat_map(|receipt| receipt.entries.values())
        .flat_map(|entry| &entry.platforms)
        .collect();
    for (name, platform) in platforms
        .iter()
        .filter(|(name, platform)| !ours.contains(name) && !platform.is_off())
    {
        let id = ComponentId {
            kind: ComponentKind::Platform,
            name: name.clone(),
        };
        components.push(if platform.is_connected() {
            Component::new(id, ComponentState::Working, Some("connected".into()))
        } else {
            Component {
                is_transient: !platform.has_given_up(),
                ..Component::new(id, ComponentState::Failing, Some(platform.complaint()))
            }
        });
    }
    mark_losses(&mut components, proven);
    components
}

/// Marks the components that fail and have worked. Nothing runs as it should without the config, so that
/// always counts.
fn mark_losses(components: &mut [Component], proven: Option<&Baseline>) {
    for component in components {
        let has_worked = proven.is_some_and(|baseline| baseline.agent.contains(&component.id));
        component.lost = match component.id.kind {
            ComponentKind::Config => !component.works(),
            _ => component.state == ComponentState::Failing && has_worked,
        };
    }
}
