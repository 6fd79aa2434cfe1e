//! Plans the plugins' own folders.

use std::path::{Path, PathBuf};

use super::files::FilePlan;
use super::planner::Planner;
use crate::apply::journal::{Step, TreeChange};
use crate::package::Packed;
use crate::state::tree::{EarlierCopy, FoundTree, Tree};
use crate::state::{Ledger, State};

impl Planner<'_> {
    /// The trees that are ours, and are wanted no more.
    pub fn leaving_trees(&self) -> impl Iterator<Item = &PathBuf> {
        let trees = self.observed.found.trees.iter();
        trees
            .filter(|(path, found)| {
                found.is_ours() && !self.wanted.content.trees.contains_key(*path)
            })
            .map(|(path, _)| path)
    }

    /// Call it once the plan has what is moved aside.
    pub fn plan_trees(&self, ledger: &mut Ledger, plan: &mut FilePlan) {
        let current = &self.observed.current;
        for path in self.leaving_trees() {
            plan.removing.push(Step::Tree(TreeChange {
                path: path.clone(),
                before: current.tree_at(path),
                returning_copy: plan.moving_back.iter().find_map(|step| match step {
                    Step::Move { from, to } if to == path => Some(from.clone()),
                    _ => None,
                }),
                ..TreeChange::default()
            }));
        }
        for (path, tree) in &self.wanted.content.trees {
            ledger.trees.insert(path.clone());
            let found = &self.observed.found.trees[path];
            let is_moved = moved_to(plan, |from| path.starts_with(from)).is_some();
            if (*found == FoundTree::Whole && !is_moved) || self.stays_deleted(path) {
                continue;
            }
            let is_there = found.is_ours() && !is_moved;
            plan.placing.push(Step::Tree(TreeChange {
                path: path.clone(),
                before: is_there.then(|| current.tree_at(path)).flatten(),
                after: self.wanted.tree_at(path),
                adopts: self.earlier_copy(path, tree, plan),
                private: self.private_files(tree),
                returning_copy: None,
            }));
        }
    }

    /// The files that the plugin's folder has, and that were left out of its wheel as secret.
    fn private_files(&self, tree: &Tree) -> Vec<String> {
        let owner = self.wanted.content.owner_of(&tree.entry);
        let packed =
            owner.and_then(|(label, _)| self.wanted.origin.wanted.plugins.get(label)?.packed());
        packed.map_or(Vec::new(), |it| it.private.0.clone())
    }

    fn earlier_copy(&self, path: &Path, tree: &Tree, plan: &FilePlan) -> Option<EarlierCopy> {
        let entry = self.wanted.content.entry(&tree.entry)?;
        entry.whole.as_ref()?;
        let others = &self.observed.found.other_folders;
        let is_copy = |from: &Path| {
            let mut folders = others.iter().filter(|other| other.path == from);
            from == path || folders.any(|other| other.shadows(&tree.entry, entry))
        };
        if let Some(aside) = moved_to(plan, is_copy) {
            return Some(EarlierCopy::Folder(aside.to_owned()));
        }

        let current = &self.observed.current;
        let (_, earlier) = current.content.owner_of(&tree.entry)?;
        let earlier_entry = &earlier.entries[&tree.entry];
        if Packed::plugin_name(&earlier.package).is_none() || earlier_entry.whole.is_some() {
            return None;
        }
        Some(EarlierCopy::Site {
            site: self.home.relative(&current.site(&State::of(self.home))?),
            source: earlier_entry.source(),
        })
    }
}

/// Where the plan moves the first thing that `is_it` picks.
fn moved_to(plan: &FilePlan, is_it: impl Fn(&Path) -> bool) -> Option<&Path> {
    plan.moving_aside.iter().find_map(|step| match step {
        Step::Move { from, to } if is_it(from) => Some(to.as_path()),
        _ => None,
    })
}
