//! All that is known about an apply before it changes anything.

use std::collections::BTreeSet;

use super::desired::Desired;
use super::journal::{Edit, Step};
use super::observe::Observed;
use super::plan::Plan;
use crate::edit::lookup;
use crate::hermes::{CONFIG_FILE, ENV_FILE};
use crate::model::PartKey;
use crate::state::Generation;

/// What is wanted, what is there, and the plan that leads from the one to the other.
pub struct Proposal {
    pub desired: Desired,
    pub observed: Observed,
    pub plan: Plan,
}

impl Proposal {
    pub fn current(&self) -> &Generation {
        &self.observed.current
    }

    /// Whether anything is left to write or to prove, the state of the gateway aside.
    pub fn has_changes(&self) -> bool {
        self.plan.has_writes || self.observed.is_staged
    }

    /// Whether it changes more than one plugin, or a plugin and the settings.
    pub fn has_several_parts(&self) -> bool {
        let [wanted, base] =
            [&self.desired.generation, &self.observed.base].map(|it| &it.origin.wanted);
        self.plan.changed.len() > 1 || !wanted.has_same_settings(base)
    }

    /// Whether it would write into the folder of a plugin that does not change.
    pub fn restores_files(&self) -> bool {
        let current = &self.current().content;
        let wanted = &self.desired.generation.content;
        let is_restoring = |step: &Step| match step {
            Step::Place { path, .. } => {
                current.files.contains_key(path)
                    && current.files.get(path) == wanted.files.get(path)
            }
            Step::Tree(change) => change.before.is_some() && change.before == change.after,
            _ => false,
        };
        self.plan.steps.iter().any(is_restoring)
    }

    /// The skills, files, jobs and settings that someone has edited. None, unless the file has been applied.
    pub fn edited_parts(&self) -> BTreeSet<PartKey> {
        let mut parts = BTreeSet::new();
        if self.desired.generation.id != self.current().id {
            return parts;
        }
        for step in &self.plan.steps {
            match step {
                Step::Files(change) => drop(parts.insert(change.part.clone())),
                Step::Jobs { changes } => parts.extend(
                    changes
                        .iter()
                        .map(|it| PartKey::new(PartKey::CRON, &it.label)),
                ),
                _ => {}
            }
        }
        for (kind, file) in [(PartKey::CONFIG, CONFIG_FILE), (PartKey::ENV, ENV_FILE)] {
            let [found, wanted] = Edit::of(&self.plan.steps, file)
                .map(Edit::trees)
                .unwrap_or_default();
            for (name, _) in self.current().origin.wanted.parts_of(kind) {
                let key = Vec::from_iter(name.split('.'));
                if lookup(&found, &key) != lookup(&wanted, &key) {
                    parts.insert(PartKey::new(kind, name));
                }
            }
        }
        parts
    }

    /// Whether all that it would do is to put our own files back.
    pub fn only_repairs(&self) -> bool {
        let is_ours = |step: &Step| {
            matches!(
                step,
                Step::Place { .. } | Step::Tree(_) | Step::Folder { .. }
            )
        };
        let keeps_generation = self.desired.generation.id == self.current().id;
        keeps_generation && self.plan.has_writes && self.plan.steps.iter().all(is_ours)
    }
}
