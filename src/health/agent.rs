//! Puts together the agent's own parts, from the gateway's survey, Hermes's state file and the
//! files on disk.

use super::baseline::Baseline;
use super::observed::Findings;
use super::on_disk::OnDisk;
use super::receipt::Receipt;
use crate::hermes::Platforms;
use crate::model::{AgentPart, PartId, PartKind, PartState};

pub fn parts(
    findings: Option<&Findings>,
    receipt: Option<&Receipt>,
    platforms: &Platforms,
    on_disk: &OnDisk,
) -> Vec<AgentPart> {
    let mut parts = findings
        .map(|findings| findings.agent.clone())
        .unwrap_or_default();
    if let Some(config) = &on_disk.config {
        parts.retain(|part| part.id != config.id);
        parts.insert(0, config.clone());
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
        let id = PartId {
            kind: PartKind::Platform,
            name: name.clone(),
        };
        parts.push(if platform.is_connected() {
            AgentPart::new(id, PartState::Working, Some("connected".into()))
        } else {
            AgentPart {
                is_transient: !platform.has_given_up(),
                ..AgentPart::new(id, PartState::Failing, Some(platform.complaint()))
            }
        });
    }
    parts
}

/// Marks the parts that fail and have worked. Nothing runs as it should without the config, so that
/// always counts.
pub fn mark_losses(parts: &mut [AgentPart], proven: Option<&Baseline>) {
    for part in parts {
        let has_worked = proven.is_some_and(|baseline| baseline.agent.contains(&part.id));
        part.lost = match part.id.kind {
            PartKind::Config => !part.works(),
            _ => part.state == PartState::Failing && has_worked,
        };
    }
}
