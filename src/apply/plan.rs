//! From the wanted generation and the observed state to a list of steps. Nothing here reads or writes.

use std::collections::BTreeSet;
use std::path::{Path, PathBuf};

use anyhow::{Context as _, Result};

use super::documents::reconcile;
use super::observe::Observed;
use super::placing::FilePlan;
use super::sharing::ensure_no_clash;
use super::step::{Snapshot, Step, StepCommand};
use crate::edit::{Claim, lookup, versioned};
use crate::hermes::kinds::is_marked_off;
use crate::hermes::{CONFIG_FILE, ENABLED_KEY, Home, Host, Kind};
use crate::model::{GatewayState, Hint, Tier};
use crate::os::files;
use crate::spec::manifest;
use crate::state::{Generation, Ledger, Managed, Plugin, State, Vault};

#[derive(Default)]
pub struct Plan {
    pub steps: Vec<Step>,
    pub gateway: GatewayAction,
    /// The plugins that are new, or differ from the current generation's.
    pub changed: BTreeSet<String>,
    /// The plugins whose failure would be no reason to go back: they were switched off, or Hermes changed under them.
    pub excused: BTreeSet<String>,
    /// Whether a person's apply would turn on a plugin that this automatic one leaves off.
    pub leaves_plugins_off: bool,
    pub warnings: Vec<String>,
    /// What the steps move aside, which needs the user's consent.
    pub conflicts: Vec<Conflict>,
}

/// Another copy of a plugin.
#[derive(serde::Serialize)]
#[serde(transparent)]
pub struct Conflict {
    #[serde(skip)]
    pub label: String,
    pub what: String,
}

#[derive(Clone, Default, PartialEq)]
pub enum GatewayAction {
    #[default]
    Keep,
    Start,
    /// With the reason.
    Restart(String),
}

pub struct Planner<'a> {
    pub home: &'a Home,
    pub host: &'a Host,
    pub wanted: &'a Generation,
    pub observed: &'a Observed,
    pub vault: &'a Vault,
    /// The inputs that were given on the command line, as `label.input`.
    pub given: BTreeSet<String>,
    /// With nobody asking, what the user or Hermes has switched off stays off.
    pub is_automatic: bool,
}

impl<'a> Planner<'a> {
    /// With a `lock` path, that file gets the wanted generation's lock.
    pub fn plan(&self, lock: Option<&Path>) -> Result<Plan> {
        ensure_no_clash(&self.wanted.content, self.vault, &self.observed.neighbours)?;
        let Self { wanted, observed, home, .. } = self;
        let replace = |path: &Path, text, mode| {
            let path = home.relative(path);
            Step::replace(path.clone(), &observed.plain[&path], text, mode)
        };
        let mut ledger = Ledger::default();
        let FilePlan { moving_aside, removing, placing, moving_back, conflicts, mut warnings } =
            self.placing(&mut ledger);
        let editing = self.documents(&mut ledger)?;
        let (making, unmaking) = self.folders(&mut ledger, placing.iter().chain(&editing).filter_map(Step::path));
        let repairs_values = !moving_aside.is_empty()
            || editing.iter().any(|step| matches!(step, Step::Edit { before, after, .. } if before.text != after.text));

        // In this order a gateway that starts midway never finds a loader without its generation.
        let state = State::of(home);
        let mut steps = [moving_aside, self.commands()].concat();
        steps.extend(lock.and_then(|path| replace(path, wanted.origin.lock.clone(), files::READABLE)));
        steps.extend(removing);
        if wanted.id != observed.current.id {
            steps.extend(replace(&state.pointer(), Some(wanted.pointer()?), files::PRIVATE));
        }
        steps.extend(making.into_iter().chain(placing).chain(editing).chain(unmaking).chain(moving_back));
        if ledger != observed.ledger {
            steps.extend(replace(&state.ledger(), Some(versioned::render(&ledger)?), files::PRIVATE));
        }

        let changed: BTreeSet<String> = self.changed().map(|(label, _)| label.clone()).collect();
        warnings.extend(self.warnings(&changed));
        let leaves_plugins_off = wanted.content.plugins.keys().any(|label| !self.switches_left_off(label).is_empty());
        Ok(Plan {
            steps,
            gateway: self.gateway(repairs_values),
            changed,
            excused: self.excused(),
            leaves_plugins_off,
            warnings,
            conflicts,
        })
    }

    fn changed(&self) -> impl Iterator<Item = (&String, &Plugin)> {
        self.wanted
            .content
            .plugins
            .iter()
            .filter(|(label, plugin)| self.observed.base.content.plugins.get(*label) != Some(plugin))
    }

    pub(super) fn excused(&self) -> BTreeSet<String> {
        let base = &self.observed.base;
        let has_host_changed = base.host_change(self.host).is_some();
        let is_excused = |(label, plugin): &(&String, &Plugin)| {
            let own = |plugin: &Plugin| (plugin.wheels.get(&plugin.package).copied(), plugin.inputs);
            let is_the_same = base.content.plugins.get(*label).map(own) == Some(own(plugin))
                || base.origin.incompatible.get(*label).is_some_and(|it| it.version == plugin.version);
            (has_host_changed && is_the_same) || !self.switches_left_off(label).is_empty()
        };
        self.wanted.content.plugins.iter().filter(is_excused).map(|(label, _)| label.clone()).collect()
    }

    /// The claims that would turn a plugin on again, where that is not ours to do.
    fn switches_left_off(&self, label: &str) -> Vec<Claim> {
        let Some((config, _)) = self.observed.documents.get(Path::new(CONFIG_FILE)).filter(|_| self.is_automatic)
        else {
            return Vec::new();
        };
        let (current, entries) =
            (&self.observed.current, |plugin: Option<&'a Plugin>| plugin.into_iter().flat_map(|it| &it.entries));
        let off = entries(current.content.plugins.get(label))
            .filter(|(name, it)| it.switched_off(name, &config.tree).is_some());
        // One that was set aside has lost our own switches, so only a mark against it tells.
        let returning =
            self.wanted.content.plugins.get(label).filter(|_| current.origin.incompatible.contains_key(label));
        let off = off.chain(entries(returning).filter(|(name, _)| is_marked_off(name, &config.tree)));
        off.flat_map(|(name, entry)| entry.switches(name)).filter(|claim| !claim.holds_in(&config.tree)).collect()
    }

    /// Takes back the steps that are no longer wanted, then runs those of each changed plugin.
    pub(super) fn commands(&self) -> Vec<Step> {
        // The steps of an inherited generation were run for another home.
        let nothing = Generation::empty();
        let base = if self.observed.is_inherited { &nothing } else { &self.observed.base };
        let state = State::of(self.home);
        let has = |generation: &Generation, label: &String, step: &manifest::SetupStep| {
            generation
                .content
                .plugins
                .get(label)
                .is_some_and(|plugin| plugin.steps.iter().any(|it| it.name == step.name))
        };
        let undo_of = |step: &manifest::SetupStep| {
            step.undo
                .clone()
                .map(StepCommand::Invoke)
                .or(step.creates.clone().map(|it| StepCommand::Delete(self.home.dir.join(it))))
        };
        let run = |generation: &Generation, name, action, undo: Option<StepCommand>, hint| {
            let (python, site) = (self.host.python.clone(), generation.site(&state).unwrap_or_default());
            Step::Run { name, python, site, action: Box::new(action), undo: undo.map(Box::new), hint, may_fail: false }
        };
        let mut steps = Vec::new();
        for (label, plugin) in &base.content.plugins {
            for step in plugin.steps.iter().rev().filter(|step| !has(self.wanted, label, step)) {
                let redo = Some(StepCommand::Invoke(step.command.clone()));
                steps.extend(
                    step.undo
                        .clone()
                        .map(StepCommand::Invoke)
                        .map(|undo| run(base, format!("undo the step to {}", step.name), undo, redo, None)),
                );
            }
        }
        let plugins = self.wanted.content.plugins.iter();
        for (label, plugin) in plugins.filter(|(label, plugin)| base.content.plugins.get(*label) != Some(plugin)) {
            for step in plugin.steps.iter().filter(|step| self.observed.is_due(label, step)) {
                // Going back to a generation that has the step too must leave its effect in place.
                let action = StepCommand::Invoke(step.command.clone());
                let undo = undo_of(step).map(|undo| if has(base, label, step) { action.clone() } else { undo });
                steps.push(run(self.wanted, step.name.clone(), action, undo, step.hint.clone()));
            }
        }
        steps
    }

    fn gateway(&self, repairs_values: bool) -> GatewayAction {
        let Observed { health, current, needs_site, .. } = self.observed;
        let unloaded = health.plugins.iter().find(|(label, plugin)| {
            plugin.has_failed()
                && !plugin.is_left_out()
                && plugin.status.tier < Some(Tier::Loaded)
                && current.content.plugins.contains_key(*label)
        });
        GatewayAction::Restart(match (&health.mismatch, unloaded) {
            _ if health.gateway.is_none() => return GatewayAction::Start,
            _ if self.wanted.id != current.id => "the generation changes".into(),
            _ if health.state == GatewayState::Stale => "it is frozen".into(),
            _ if *needs_site => "files of a plugin are being restored".into(),
            _ if repairs_values => "a managed value is being restored".into(),
            (Some(why), _) => why.clone(),
            (None, Some((label, _))) => format!("{label} is not loaded"),
            (None, None) => return GatewayAction::Keep,
        })
    }

    fn documents(&self, ledger: &mut Ledger) -> Result<Vec<Step>> {
        let mut steps = Vec::new();
        let left_off: Vec<Claim> =
            self.wanted.content.plugins.keys().flat_map(|label| self.switches_left_off(label)).collect();
        for (path, (current, mode)) in &self.observed.documents {
            let (managed, record) = (self.wanted.content.documents.get(path), self.observed.ledger.documents.get(path));
            let is_settled = current.text.is_some() && managed.is_some_and(|managed| self.is_settled(path, managed));
            let is_handed_over = managed.is_none()
                && path.is_absolute()
                && self.observed.neighbours.iter().any(|it| it.content.documents.contains_key(path));
            if is_settled || is_handed_over {
                ledger.documents.extend(record.filter(|_| is_settled).map(|record| (path.clone(), record.clone())));
                continue;
            }
            let globbed = self.observed.globbed.get(path).into_iter().flatten();
            let claims: Vec<_> = globbed
                .chain(managed.iter().flat_map(|it| &it.claims))
                .filter(|it| !left_off.contains(it))
                .cloned()
                .collect();
            let reconciled = reconcile(current, *mode, record, &claims, managed.and_then(|it| it.mode), self.vault)
                .with_context(|| format!("cannot edit {}", self.home.dir.join(path).display()))
                .hint("correct that part of the file, and try again")?;
            ledger.documents.extend(reconciled.record.map(|record| (path.clone(), record)));
            let before = Snapshot { text: current.text.clone(), mode: *mode };
            if before != reconciled.after {
                steps.push(Step::Edit {
                    path: path.clone(),
                    format: Some(current.format),
                    before,
                    after: reconciled.after,
                });
            }
        }
        Ok(steps)
    }

    /// Whether set-once values were written before, so that the file is now the plugin's to change.
    fn is_settled(&self, path: &Path, managed: &Managed) -> bool {
        let is_unchanged = self.observed.current.content.documents.get(path) == Some(managed);
        is_unchanged && !managed.set_once.is_empty() && managed.set_once.is_disjoint(&self.given)
    }

    /// The steps that make the folders that `writing` needs, and those that remove ours once nothing needs them.
    fn folders<'s>(
        &self,
        ledger: &mut Ledger,
        writing: impl Iterator<Item = &'s Path> + Clone,
    ) -> (Vec<Step>, Vec<Step>) {
        let is_needed =
            |folder: &&PathBuf| ledger.files.keys().chain(ledger.documents.keys()).any(|path| path.starts_with(folder));
        let missing = self.observed.missing_folders.iter().filter(is_needed);
        let made: Vec<&PathBuf> =
            missing.filter(|folder| writing.clone().any(|path| path.starts_with(folder))).collect();
        let (kept, spare): (Vec<_>, Vec<_>) = self.observed.ledger.folders.iter().partition(is_needed);
        let step = |exists| move |path: &&PathBuf| Step::Folder { path: path.to_path_buf(), exists };
        ledger.folders = kept.iter().chain(&made).map(|path| path.to_path_buf()).collect();
        (made.iter().map(step(true)).collect(), spare.iter().rev().map(step(false)).collect())
    }

    fn warnings(&self, changed: &BTreeSet<String>) -> Vec<String> {
        let entries = changed.iter().flat_map(|label| &self.wanted.content.plugins[label].entries);
        let mut warnings: Vec<String> = entries
            .filter(|(_, entry)| entry.kind == Kind::General && entry.target.contains(':'))
            .map(|(name, entry)| {
                format!(
                    "the entry point `{name} = {}` names a function: hermesctl loads it, but Hermes alone would not",
                    entry.target
                )
            })
            .collect();
        let config =
            self.observed.documents.get(Path::new(CONFIG_FILE)).filter(|_| !self.wanted.content.plugins.is_empty());
        let tree = config.map(|(config, _)| &config.tree);
        match tree.map(|tree| (lookup(tree, &ENABLED_KEY), tree["_config_version"].as_u64())) {
            Some((Some(enabled), _)) if !enabled.is_array() && !enabled.is_null() => warnings.push(format!(
                "plugins.enabled is {enabled}, not a list, so Hermes loads no plugin; this repair also turns on any that it names"
            )),
            Some((None, Some(..21))) => warnings.push(
                "this config is older than plugins.enabled; once that key exists, Hermes loads only the plugins listed there".into(),
            ),
            _ => {}
        }
        warnings
    }
}
