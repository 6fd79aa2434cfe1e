//! Every part of a generation with its state, whatever its kind.

use serde::Serialize;

use super::Summary;
use crate::model::{Label, PartKey, PartState, PartStatus, Tier};

#[derive(Serialize)]
pub struct PartLine {
    #[serde(skip)]
    pub key: PartKey,
    kind: String,
    name: Label,
    /// A plugin's version, a job's schedule, or the start of a commit.
    pub version: Option<String>,
    #[serde(flatten)]
    pub status: PartStatus,
}

impl Summary<'_> {
    pub fn parts(&self) -> Vec<PartLine> {
        let keys = self.generation.origin.wanted.fingerprints().into_keys();
        let line = |key: PartKey| PartLine {
            kind: key.kind.clone(),
            name: key.name.clone(),
            version: self.version_of(&key),
            status: self.status_of(&key),
            key,
        };
        keys.map(line).collect()
    }

    fn version_of(&self, key: &PartKey) -> Option<String> {
        let content = &self.generation.content;
        match key.kind.as_str() {
            PartKey::PLUGINS => Some(content.plugins.get(&key.name)?.version.clone()),
            PartKey::HERMES => Some(content.hermes.as_ref()?.version.clone()),
            PartKey::CRON => Some(content.jobs.get(&key.name)?.schedule.clone()),
            _ => Some(
                self.generation.origin.wanted.parts[key]
                    .archive
                    .as_ref()?
                    .commit
                    .as_ref()?
                    .get(..8)?
                    .to_owned(),
            ),
        }
    }

    fn status_of(&self, key: &PartKey) -> PartStatus {
        if let Some(label) = key.label() {
            let Some(plugin) = self.health.plugins.get(label) else {
                return PartState::Off.into();
            };
            let state = match plugin.status.healthy {
                true => PartState::Live,
                false if plugin.is_turned_off() => PartState::Off,
                false if plugin.status.tier == Some(Tier::Enabled) && !plugin.has_failed() => {
                    PartState::Installed
                }
                false => PartState::Failing,
            };
            return PartStatus {
                state,
                detail: plugin.status.error.clone().or(plugin.status.detail.clone()),
            };
        }
        let part = &self.generation.origin.wanted.parts[key];
        let is_off = part.archive.is_some() && !self.generation.content.archives.contains_key(key);
        let known = self.health.part_statuses.get(key).cloned();
        known.unwrap_or(
            if is_off {
                PartState::Off
            } else {
                PartState::Installed
            }
            .into(),
        )
    }
}
