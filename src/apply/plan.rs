//! From the wanted generation and the observed state to a list of steps. Nothing here reads or writes.

use std::collections::BTreeSet;
use std::path::{Path, PathBuf};

use anyhow::{Context, Result};

use super::compose::GENERATED;
use super::documents::reconcile;
use super::observe::{Found, Observed};
use super::step::{Snapshot, Step};
use crate::edit::{lookup, versioned};
use crate::hermes::{CONFIG_FILE, ENABLED_KEY, Home, Host};
use crate::model::{Hint, Tier, problem};
use crate::os::files;
use crate::state::{Generation, Ledger, Placed, State, Vault};

pub struct Plan {
    pub steps: Vec<Step>,
    pub gateway: GatewayAction,
    /// The plugins that are new, or differ from the current generation's.
    pub changed: BTreeSet<String>,
    pub warnings: Vec<String>,
}

#[derive(Clone, PartialEq)]
pub enum GatewayAction {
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
}

impl Planner<'_> {
    /// `plain` gives the new text of the lock and of `hermesctl.toml`.
    pub fn plan(&self, plain: Vec<(PathBuf, Option<String>)>) -> Result<Plan> {
        self.ensure_unshadowed()?;
        let Self { wanted, observed, home, .. } = self;
        let replace = |path: &Path, text, mode| {
            let path = home.relative(path);
            Step::replace(path.clone(), &observed.plain[&path], text, mode)
        };
        let mut ledger = Ledger::default();
        let (placing, removing) = self.files(&mut ledger)?;
        let editing = self.documents(&mut ledger)?;
        let (making, unmaking) = self.folders(&mut ledger, placing.iter().chain(&editing));
        let repairs_values =
            editing.iter().any(|step| matches!(step, Step::Edit { before, after, .. } if before.text != after.text));

        // In this order a gateway that starts midway never finds a loader without its generation.
        let state = State::of(home);
        let mut steps: Vec<Step> =
            plain.into_iter().filter_map(|(path, text)| replace(&path, text, files::READABLE)).collect();
        steps.extend(removing);
        if wanted.id != observed.current.id {
            steps.extend(replace(&state.pointer(), Some(wanted.pointer()?), files::PRIVATE));
        }
        steps.extend(making.into_iter().chain(placing).chain(editing).chain(unmaking));
        if ledger != observed.ledger {
            steps.extend(replace(&state.ledger(), Some(versioned::render(&ledger)?), files::PRIVATE));
        }

        let is_changed =
            |label: &&String| wanted.content.plugins.get(*label) != observed.current.content.plugins.get(*label);
        let changed = wanted.content.plugins.keys().filter(is_changed).cloned().collect();
        Ok(Plan { steps, gateway: self.gateway(repairs_values), warnings: self.warnings(&changed), changed })
    }

    fn gateway(&self, repairs_values: bool) -> GatewayAction {
        let Observed { health, current, needs_site, .. } = self.observed;
        let unloaded =
            health.plugins.iter().find(|(_, plugin)| plugin.has_failed && plugin.status.tier < Some(Tier::Loaded));
        GatewayAction::Restart(match (&health.mismatch, unloaded) {
            _ if health.gateway.is_none() => return GatewayAction::Start,
            _ if self.wanted.id != current.id => "the generation changes".into(),
            _ if *needs_site => "files of a plugin are being restored".into(),
            _ if repairs_values => "a managed value is being restored".into(),
            (Some(why), _) => why.clone(),
            (None, Some((label, _))) => format!("{label} is not loaded"),
            (None, None) => return GatewayAction::Keep,
        })
    }

    fn documents(&self, ledger: &mut Ledger) -> Result<Vec<Step>> {
        let mut steps = Vec::new();
        for (path, (current, mode)) in &self.observed.documents {
            let claims = self.wanted.content.documents.get(path).map_or(&[][..], |managed| &managed.claims);
            let reconciled = reconcile(current, *mode, self.observed.ledger.documents.get(path), claims, self.vault)
                .with_context(|| format!("cannot edit {}", self.home.dir.join(path).display()))
                .hint("make that part of the file plain `key: value` lines, and try again")?;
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

    /// The steps that place files, and those that remove them.
    fn files(&self, ledger: &mut Ledger) -> Result<(Vec<Step>, Vec<Step>)> {
        let (mut placing, mut removing) = (Vec::new(), Vec::new());
        for (path, found) in &self.observed.files {
            let after = self.wanted.content.files.get(path).cloned();
            let before = match found {
                Found::Nothing => None,
                Found::File(placed @ Placed::Text(text)) if text.starts_with(GENERATED) => Some(placed.clone()),
                // What a power cut can leave of a file of ours.
                Found::File(placed @ Placed::Text(text))
                    if text.is_empty() && self.observed.ledger.files.contains_key(path) =>
                {
                    Some(placed.clone())
                }
                _ if after.is_none() => continue,
                _ => {
                    let folder = self.home.dir.join(path.parent().unwrap_or(path));
                    return Err(problem(
                        format!("{} holds a plugin that hermesctl did not put there", folder.display()),
                        "move that folder out of the way",
                    ));
                }
            };
            ledger.files.extend(after.clone().map(|placed| (path.clone(), placed)));
            if before != after {
                if after.is_some() { &mut placing } else { &mut removing }.push(Step::Place {
                    path: path.clone(),
                    before,
                    after,
                });
            }
        }
        Ok((placing, removing))
    }

    /// The steps that make the folders that `writing` needs, and those that remove ours once nothing needs them.
    fn folders<'s>(
        &self,
        ledger: &mut Ledger,
        writing: impl Iterator<Item = &'s Step> + Clone,
    ) -> (Vec<Step>, Vec<Step>) {
        let is_needed =
            |folder: &&PathBuf| ledger.files.keys().chain(ledger.documents.keys()).any(|path| path.starts_with(folder));
        let missing = self.observed.missing_folders.iter().filter(is_needed);
        let made: Vec<&PathBuf> =
            missing.filter(|folder| writing.clone().any(|step| step.path().starts_with(folder))).collect();
        let (kept, spare): (Vec<_>, Vec<_>) = self.observed.ledger.folders.iter().partition(is_needed);
        let step = |exists| move |path: &&PathBuf| Step::Folder { path: path.to_path_buf(), exists };
        ledger.folders = kept.iter().chain(&made).map(|path| path.to_path_buf()).collect();
        (made.iter().map(step(true)).collect(), spare.iter().rev().map(step(false)).collect())
    }

    fn ensure_unshadowed(&self) -> Result<()> {
        for (label, plugin) in &self.wanted.content.plugins {
            let shadows = |(name, it): &(&String, &crate::hermes::HostPackage)| {
                **name == plugin.package || it.plugins.iter().any(|it| plugin.entries.contains_key(it))
            };
            if let Some((name, package)) = self.host.packages.iter().find(shadows) {
                let what =
                    format!("{name} {} is installed in Hermes's own Python, and would shadow {label}", package.version);
                return Err(problem(what, "uninstall that copy first"));
            }
        }
        Ok(())
    }

    fn warnings(&self, changed: &BTreeSet<String>) -> Vec<String> {
        let entries = changed.iter().flat_map(|label| &self.wanted.content.plugins[label].entries);
        let mut warnings: Vec<String> = entries
            .filter(|(_, target)| target.contains(':'))
            .map(|(name, target)| format!("the entry point `{name} = {target}` names a function: hermesctl loads it, but Hermes alone would not"))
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
