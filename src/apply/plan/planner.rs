//! What the planner is given, and the questions that several of its parts ask.

use std::collections::BTreeSet;
use std::path::{Path, PathBuf};

use crate::apply::desired::Goal;
use crate::apply::observe::Observed;
use crate::edit::Claim;
use crate::hermes::{CONFIG_FILE, Home, Host, is_marked_off};
use crate::model::{Initiator, Label, Sha256};
use crate::profile::{ApplyRequest, Consent};
use crate::state::{Generation, Plugin, Vault};

pub const EDITS_FOLDER: &str = "hermesctl-edits";

/// The inputs that all parts of the planner share.
pub struct Planner<'a> {
    pub home: &'a Home,
    pub host: &'a Host,
    pub wanted: &'a Generation,
    pub observed: &'a Observed,
    pub vault: &'a Vault,
    pub unanswered: &'a BTreeSet<Sha256>,
    pub goal: Goal,
    pub request: &'a ApplyRequest,
    pub consent: &'a Consent,
}

impl<'a> Planner<'a> {
    /// Whether the supervisor is following the file, with nobody watching.
    pub fn is_automatic_apply(&self) -> bool {
        self.goal == Goal::FollowFile && self.request.initiator == Initiator::Supervisor
    }

    /// Whether someone's edit to a skill, a file or a job gives way. `is_new` says whether our own version changes.
    pub fn may_set_back(&self, name: &Label, is_new: bool) -> bool {
        self.goal == Goal::FollowFile
            && (self.request.resets_drift
                || self.request.named.contains(name)
                || (is_new && self.request.initiator.is_person()))
    }

    /// Where such an edit is kept. That is outside our own folder, so that it outlasts an `uninstall`.
    pub fn place_for_edit(&self, path: &Path) -> PathBuf {
        let moment = self.observed.at.strftime("%Y%m%d-%H%M%S%.3f").to_string();
        Path::new(EDITS_FOLDER).join(moment).join(path)
    }

    /// The plugins whose failure would be no reason to go back: they were switched off, or Hermes
    /// changed under them.
    pub fn excused(&self) -> BTreeSet<Label> {
        let base = &self.observed.base;
        let has_host_changed =
            base.host_change(self.host).is_some() && self.wanted.has_same_hermes(base);
        let is_excused = |(label, plugin): &(&Label, &Plugin)| {
            let own =
                |plugin: &Plugin| (plugin.wheels.get(&plugin.package).copied(), plugin.inputs);
            let is_the_same = base.content.plugins.get(*label).map(own) == Some(own(plugin))
                || base
                    .origin
                    .incompatible
                    .get(*label)
                    .is_some_and(|entry| entry.version == plugin.version);
            (has_host_changed && is_the_same) || self.stays_off(label)
        };
        self.wanted
            .content
            .plugins
            .iter()
            .filter(is_excused)
            .map(|(label, _)| label.clone())
            .collect()
    }

    /// Whether the user has disabled or removed it with Hermes's own commands, and has not asked for
    /// it since.
    pub fn stays_off(&self, label: &Label) -> bool {
        !self.switches_left_off(label).is_empty() || self.deleted_folders_of(label).next().is_some()
    }

    fn may_turn_on(&self, label: &Label) -> bool {
        let is_named = self.request.named.contains(label);
        matches!(self.goal, Goal::Run(_))
            || (self.goal == Goal::FollowFile && (self.request.resets_drift || is_named))
    }

    /// The plugin's folders that the user has deleted, where they are not ours to put back.
    fn deleted_folders_of(&self, label: &Label) -> impl Iterator<Item = &PathBuf> {
        let stays = !self.may_turn_on(label) && self.wanted.content.plugins.contains_key(label);
        let folders = self.observed.found.deleted_folders.get(label);
        folders.into_iter().flatten().filter(move |_| stays)
    }

    /// Whether the path lies in such a folder.
    pub fn stays_deleted(&self, path: &Path) -> bool {
        let mut labels = self.observed.found.deleted_folders.keys();
        labels.any(|label| {
            self.deleted_folders_of(label)
                .any(|it| path.starts_with(it))
        })
    }

    /// The claims that would turn a plugin on again, where that is not ours to do.
    pub fn switches_left_off(&self, label: &Label) -> Vec<Claim> {
        if self.may_turn_on(label) {
            return Vec::new();
        }
        let Some((config, _)) = self.observed.found.documents.get(Path::new(CONFIG_FILE)) else {
            return Vec::new();
        };
        let current = &self.observed.current;
        let entries =
            |plugin: Option<&'a Plugin>| plugin.into_iter().flat_map(|plugin| &plugin.entries);
        let off = entries(current.content.plugins.get(label))
            .filter(|(name, entry)| entry.switched_off(name, &config.tree).is_some());
        // An incompatible plugin has lost our own switches, so only a mark against it tells.
        let was_incompatible = current.origin.incompatible.contains_key(label);
        let returning = if was_incompatible {
            self.wanted.content.plugins.get(label)
        } else {
            None
        };
        let off =
            off.chain(entries(returning).filter(|(name, _)| is_marked_off(name, &config.tree)));
        off.flat_map(|(name, entry)| entry.switches(name))
            .filter(|claim| !claim.holds_in(&config.tree))
            .collect()
    }
}
