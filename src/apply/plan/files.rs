//! Plans the files that are ours as a whole, and moves what is in their way.

use std::collections::BTreeSet;
use std::path::{Path, PathBuf};

use super::planner::Planner;
use crate::apply::conflict::{Conflict, folder_conflict, package_conflict};
use crate::apply::found::FoundFile;
use crate::apply::journal::Step;
use crate::hermes::{GENERATED, shadowing};
use crate::os::files;
use crate::state::tree::FoundTree;
use crate::state::{FileRecord, IfTaken, Ledger, MovedAside, Placed, Placement, Plugin};

/// The steps for whole files, in the groups in which they run.
#[derive(Default)]
pub struct FilePlan {
    pub moving_aside: Vec<Step>,
    pub removing: Vec<Step>,
    pub placing: Vec<Step>,
    pub moving_back: Vec<Step>,
    /// What stands in the way, and may be moved only with the user's consent.
    pub conflicts: Vec<Conflict>,
    pub warnings: Vec<String>,
}

impl FilePlan {
    pub fn move_aside(
        &mut self,
        from: &Path,
        to: PathBuf,
        plugin: Option<&Plugin>,
        ledger: &mut Ledger,
    ) {
        let aside = MovedAside {
            package: plugin.map(|it| it.package.clone()),
            from: from.to_owned(),
            to: to.clone(),
        };
        ledger.aside.push(aside);
        let from = from.to_owned();
        self.moving_aside.push(Step::Move { from, to });
    }
}

impl Planner<'_> {
    pub fn plan_files(&self, ledger: &mut Ledger) -> FilePlan {
        let mut plan = FilePlan::default();
        let mut vacated = self.make_room(ledger, &mut plan);
        vacated.extend(self.leaving_trees().cloned());
        for (path, found) in &self.observed.found.files {
            if self.stays_deleted(path) {
                let record = self.observed.found.ledger.files.get(path);
                ledger
                    .files
                    .extend(record.map(|it| (path.clone(), it.clone())));
                continue;
            }
            let found = if vacated.iter().any(|folder| path.starts_with(folder)) {
                &FoundFile::Nothing
            } else {
                found
            };
            self.place(path, found, ledger, &mut plan);
        }
        self.created_files(ledger, &mut plan);
        self.plan_trees(ledger, &mut plan);
        plan
    }

    /// A file that a step made goes when no step wants it any more.
    fn created_files(&self, ledger: &mut Ledger, plan: &mut FilePlan) {
        for (label, plugin) in &self.wanted.content.plugins {
            let due = plugin
                .steps
                .iter()
                .filter(|step| self.observed.found.is_due(label, step));
            ledger.created.extend(
                due.filter_map(|step| Some(self.home.relative(step.creates.as_ref()?.as_ref()))),
            );
        }
        for path in self
            .observed
            .found
            .ledger
            .created
            .difference(&ledger.created)
        {
            if let FoundFile::File(placed) = &self.observed.found.files[path] {
                plan.removing.push(Step::Place {
                    path: path.clone(),
                    before: Some(placed.clone()),
                    after: None,
                });
                plan.removing
                    .extend(path.parent().map(|folder| Step::Folder {
                        path: folder.to_owned(),
                        exists: false,
                    }));
            }
        }
    }

    fn place(&self, path: &Path, found: &FoundFile, ledger: &mut Ledger, plan: &mut FilePlan) {
        let wanted = self.wanted.content.files.get(path);
        let record = self.observed.found.ledger.files.get(path);
        let is_ours = self.is_ours(path, found);
        let before = match (found, record) {
            (FoundFile::File(placed), Some(record)) if placed.is_same(&record.placed) => {
                Some(record.placed.clone())
            }
            (FoundFile::File(placed), _) => Some(placed.clone()),
            _ => None,
        };
        let Some(wanted) = wanted else {
            let after = record.and_then(|record| record.prior.clone());
            let is_shared = self.observed.found.neighbours.iter().any(|neighbour| {
                neighbour.content.files.get(path).is_some_and(|placement| {
                    Some(&placement.placed)
                        .zip(before.as_ref())
                        .is_some_and(|(a, b)| a.is_same(b))
                })
            });
            if is_ours && before != after && !(is_shared && path.is_absolute()) {
                plan.removing.push(Step::Place {
                    path: path.to_owned(),
                    before,
                    after,
                });
            }
            return;
        };
        let is_there = before
            .as_ref()
            .is_some_and(|before| before.is_same(&wanted.placed));
        let obstacle = match found {
            _ if is_there || wanted.if_taken != IfTaken::Skip => None,
            FoundFile::Unwritable => Some("its folder cannot be written to"),
            FoundFile::File(_) | FoundFile::Other if !is_ours => {
                Some("something else is already there")
            }
            _ => None,
        };
        if let Some(obstacle) = obstacle {
            let is_news = self.wanted.id != self.observed.current.id;
            if is_news {
                plan.warnings.push(format!(
                    "{} is left out: {obstacle}",
                    self.home.dir.join(path).display()
                ));
            }
            return;
        }
        let is_someones = matches!(
            found,
            FoundFile::File(Placed::Text(_) | Placed::Program { .. }) | FoundFile::Other
        ) && !is_there
            && !is_ours
            && record.is_none_or(|record| !matches!(record.placed, Placed::Program { .. }));
        let is_displaced = is_someones && self.displace(path, wanted, ledger, plan);
        let before = if is_displaced { None } else { before };
        // A program that differs from its hash is damage, not something to give back.
        let before = before
            .filter(|placed| is_there || is_ours || !matches!(placed, Placed::Program { .. }));
        let prior = if is_ours || before.is_none() {
            record.and_then(|record| record.prior.clone())
        } else {
            before.clone()
        };
        let placed = wanted.placed.clone();
        ledger.files.insert(
            path.to_owned(),
            FileRecord {
                prior: prior.map(|prior| {
                    if prior.is_same(&placed) {
                        placed.clone()
                    } else {
                        prior
                    }
                }),
                placed: placed.clone(),
            },
        );
        if !is_there {
            plan.placing.push(Step::Place {
                path: path.to_owned(),
                before,
                after: Some(placed),
            });
        }
    }

    /// Moves someone's file out of the way of ours, until that or its plugin goes. Its new folder lies
    /// beside it, so that the move is a rename and keeps the file's bytes, mode and owner. False where
    /// it stands in for our own code, which is only damaged.
    fn displace(
        &self,
        path: &Path,
        wanted: &Placement,
        ledger: &mut Ledger,
        plan: &mut FilePlan,
    ) -> bool {
        if wanted.if_taken == IfTaken::Conflict {
            return false;
        }
        let program = match &wanted.placed {
            Placed::Link(target) => self.home.relative(target),
            _ => path.to_owned(),
        };
        let owner = self.wanted.origin.owners.get(&program);
        let plugin = owner.and_then(|label| self.wanted.content.plugins.get(label));
        let name = format!(
            "{}-{}",
            self.observed.at.as_millisecond(),
            files::name_of(path)
        );
        let to = path.with_file_name(".hermesctl-aside").join(name);
        plan.move_aside(path, to, plugin, ledger);
        true
    }

    fn is_ours(&self, path: &Path, found: &FoundFile) -> bool {
        let record = self.observed.found.ledger.files.get(path);
        match found {
            // An empty file is what a power cut can leave.
            FoundFile::File(Placed::Text(text))
                if text
                    .trim_start_matches("#!/bin/sh\n")
                    .starts_with(GENERATED)
                    || (text.is_empty() && record.is_some()) =>
            {
                true
            }
            FoundFile::File(placed) => record.is_some_and(|record| placed.is_same(&record.placed)),
            _ => false,
        }
    }

    /// Other copies of the plugin: in its place, or under its name.
    fn folders_in_the_way(&self, plugin: &Plugin) -> BTreeSet<PathBuf> {
        let observed = self.observed;
        let mut folders = BTreeSet::new();
        for (name, entry) in &plugin.entries {
            let folder = entry.folder(name);
            let is_foreign = |(path, found): (&PathBuf, &FoundFile)| {
                path.starts_with(&folder)
                    && matches!(found, FoundFile::File(_) | FoundFile::Other)
                    && !self.is_ours(path, found)
            };
            let is_taken = match observed.found.trees.get(&folder) {
                Some(FoundTree::Foreign) => true,
                Some(found) if found.is_ours() => false,
                _ => observed.found.files.iter().any(is_foreign),
            };
            let others = observed.found.other_folders.iter();
            let others = others.filter(|other| other.shadows(name, entry));
            folders.extend(others.map(|other| other.path.clone()));
            if is_taken {
                folders.insert(folder);
                continue;
            }
            let parts = observed.found.trees.iter().filter(|(path, found)| {
                path.starts_with(&folder)
                    && **found == FoundTree::Foreign
                    && self.wanted.content.trees.contains_key(*path)
            });
            folders.extend(parts.map(|(path, _)| path.clone()));
        }
        folders
    }

    /// Gives the folders that will be empty once their contents have been moved.
    fn make_room(&self, ledger: &mut Ledger, plan: &mut FilePlan) -> BTreeSet<PathBuf> {
        let plugins = &self.wanted.content.plugins;
        let incompatible = self.wanted.origin.incompatible.values();
        let mut packages: Vec<_> = incompatible.map(|entry| &entry.package).collect();
        packages.extend(plugins.values().map(|plugin| &plugin.package));
        let stays = |it: &MovedAside| match &it.package {
            Some(package) => packages.contains(&package),
            None => {
                let mut archives = self.wanted.content.archives.values();
                self.wanted.content.files.contains_key(&it.from)
                    || archives.any(|placed| it.from.starts_with(&placed.path))
            }
        };
        let aside = self.observed.found.ledger.aside.iter().cloned();
        let (staying, returning): (Vec<_>, Vec<_>) = aside.partition(stays);
        ledger.aside = staying;
        // Of several copies that were moved from one place, the latest returns.
        plan.moving_back = returning
            .into_iter()
            .rev()
            .map(|aside| Step::Move {
                from: aside.to,
                to: aside.from,
            })
            .collect();

        // The running gateway may have a copy's data open, which only a rename leaves intact. Hermes
        // looks for plugins two levels deep, so the first of these places is three.
        let aside_for_folders = Path::new(if self.observed.found.has_plugins_mount {
            "plugins/.hermesctl-aside/aside"
        } else {
            "hermesctl/aside"
        });
        let mut vacated = BTreeSet::new();
        for (label, plugin) in plugins {
            let is_allowed = self.consent.takeover || self.consent.copies_of.contains(label);
            let mut move_aside = |plan: &mut FilePlan, from: &Path, aside_folder: &Path| {
                let to = aside_folder.join(format!(
                    "{}-{}-{}",
                    self.observed.at.as_millisecond(),
                    ledger.aside.len(),
                    files::name_of(from)
                ));
                plan.move_aside(from, to, Some(plugin), ledger);
            };
            for folder in self.folders_in_the_way(plugin) {
                plan.conflicts.push(Conflict {
                    what: folder_conflict(&self.home.dir.join(&folder), label),
                    is_allowed,
                });
                move_aside(plan, &folder, aside_for_folders);
                vacated.insert(folder);
            }
            for name in shadowing::packages(self.host, &plugin.package, &plugin.entries) {
                let package = &self.host.packages[name];
                let mut what = package_conflict(self.host, name, label);
                if let users @ [_, ..] = self.observed.found.shadowing_users[name].as_slice() {
                    let loss = format!(
                        "these profiles load {name} from there too, and lose it until \
                         you install it in each: {}",
                        users.join(", ")
                    );
                    what = format!("{what}\n{loss}");
                    plan.warnings.push(loss);
                }
                plan.conflicts.push(Conflict { what, is_allowed });
                // Beside the packages, so that moving is a rename, and a rebuilt environment takes
                // the old copy with it.
                for path in self.observed.found.shadowing_paths[name].iter() {
                    move_aside(plan, path, &package.folder.join(".hermesctl-aside"));
                }
            }
        }
        vacated
    }
}
