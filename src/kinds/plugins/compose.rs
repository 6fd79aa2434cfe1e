//! Works out what each plugin puts into a generation, from its wheel, its manifest and its inputs.

use std::collections::BTreeSet;

use anyhow::{Context as _, Result};
use pep440_rs::Version;
use serde_json::{Value, json};

use super::inputs::scope_of;
use super::variables::taken_by;
use crate::edit::{Claim, Format, Rule};
use crate::hermes::{CONFIG_FILE, ENABLED_KEY, ENV_FILE, PLUGIN_GROUP};
use crate::kinds::composer::Composer;
use crate::model::{Label, Sha256, problem};
use crate::package::{LIB_FOLDER, Pin, Selected};
use crate::spec::{Edit, EntryPoint, Manifest, Scope, as_text};
use crate::state::{IfTaken, Plugin, Wanted, WantedPlugin};

impl Composer<'_> {
    pub(super) fn add_plugins(&mut self, wanted: &Wanted) -> Result<()> {
        for (label, plugin) in &wanted.plugins {
            let before = self.claim_hashes();
            self.plugin(label, plugin)?;
            let own = &self.claim_hashes() - &before;
            if !own.is_empty() {
                self.claims.insert(label.clone(), own);
            }
        }
        Ok(())
    }

    fn claim_hashes(&self) -> BTreeSet<Sha256> {
        let claims = self.content.documents.values().flat_map(|it| &it.claims);
        claims.map(Sha256::of_json).collect()
    }

    fn plugin(&mut self, label: &Label, wanted: &WantedPlugin) -> Result<()> {
        let package = wanted.source.package()?;
        let wheel = &self.selection.wheels[&package];
        let names = self.selection.needs[&package]
            .iter()
            .map(|need| &need.package)
            .chain([&package]);
        let wheels = names
            .filter_map(|name| Some((name.clone(), self.selection.wheels.get(name)?.sha256)))
            .collect();
        let mut plugin = Plugin {
            version: wheel.version.clone(),
            package,
            wheels,
            entries: wheel.plugins.clone(),
            ..Plugin::default()
        };
        if let Some(manifest) = wanted.parsed_manifest(label)? {
            let mut base = self.scope.clone();
            base.0.insert("version".into(), json!(wheel.version));
            base.0
                .insert("site".into(), json!(self.site().to_string_lossy()));
            if let Some(Pin::Release(release)) = &wanted.pin {
                base.0.insert("channel".into(), json!(release.channel));
                base.0.insert("track".into(), json!(release.track));
            }
            let scope = scope_of(&base, &manifest, &wanted.inputs)?;
            let values: Vec<_> = wanted
                .inputs
                .iter()
                .map(|(name, provided)| (name, &provided.value))
                .collect();
            plugin.inputs = Some(Sha256::of_json(&values));
            self.describe_plugin(label, &manifest, &scope, &mut plugin)?;
            self.effects(label, &manifest, &scope, wheel)
                .with_context(|| format!("cannot set up {label} {}", wheel.version))?;
        } else {
            self.variables(wanted, &mut plugin);
        }
        if plugin.entries.is_empty() {
            let what = format!(
                "{} {} is not a Hermes plugin: it has no entry point in the group {PLUGIN_GROUP}",
                plugin.package, plugin.version
            );
            let hint = "check the name of the package. If a command of its own writes a plugin's \
                folder, install that folder, and name the package with --with";
            return Err(problem(what, hint));
        }
        if let Some(recall) = wanted.recall(&plugin.entries, self.recalls) {
            return Err(recall.refusal(label));
        }
        self.content.plugins.insert(label.to_owned(), plugin);
        Ok(())
    }

    /// With no manifest, a plugin's inputs are variables. One that it no longer takes is left out.
    fn variables(&mut self, wanted: &WantedPlugin, plugin: &mut Plugin) {
        let taken = taken_by(plugin);
        let inputs = wanted
            .inputs
            .iter()
            .filter(|(name, _)| taken.contains(*name));
        let values: Vec<_> = inputs
            .map(|(name, provided)| (name, &provided.value))
            .collect();
        for (name, value) in &values {
            self.claim(
                ENV_FILE,
                Claim::new(&[name], Rule::Set(value.as_str().into())),
            );
        }
        plugin.inputs = (!values.is_empty()).then(|| Sha256::of_json(&values));
    }

    /// The part of the manifest that stays with the plugin.
    fn describe_plugin(
        &mut self,
        label: &Label,
        manifest: &Manifest,
        scope: &Scope,
        plugin: &mut Plugin,
    ) -> Result<()> {
        let about = &manifest.package;
        let hermes = self.host.version();
        if about.name != plugin.package {
            let what = format!(
                "the manifest of {label} describes {}, not {}",
                about.name, plugin.package
            );
            return Err(problem(
                what,
                "use the manifest that belongs to this package",
            ));
        }
        if let Some(oldest) = about
            .min_hermes
            .as_ref()
            .filter(|oldest| hermes.parse().is_ok_and(|now: Version| now < **oldest))
        {
            return Err(problem(
                format!("{label} needs Hermes {oldest} or later, and this is {hermes}"),
                "upgrade it with `hermes update`",
            ));
        }
        let mut offered = about
            .entry_points
            .as_ref()
            .map(|_| std::mem::take(&mut plugin.entries))
            .unwrap_or_default();
        for entry in about.entry_points.iter().flatten() {
            let name = match entry {
                EntryPoint::Conditional { name, when } if !scope.holds(when) => {
                    self.claim(
                        CONFIG_FILE,
                        Claim::new(&ENABLED_KEY, Rule::Remove(json!(name))),
                    );
                    continue;
                }
                EntryPoint::Always(name) | EntryPoint::Conditional { name, .. } => name,
            };
            let what = format!(
                "{} {} has no entry point `{name}`, which its manifest names",
                plugin.package, plugin.version
            );
            let found = offered
                .remove(name)
                .ok_or_else(|| problem(what, "choose a version that the manifest describes"))?;
            plugin.entries.insert(name.clone(), found);
        }
        plugin.logs = about
            .logs
            .iter()
            .filter_map(|folder| Some(self.home.dir.join(scope.text(folder)?)))
            .collect();
        plugin.exclusive = scope.items(&manifest.exclusive)?;
        plugin.requires = scope.items(&manifest.requires)?;
        plugin.steps = scope.items(&manifest.steps)?;
        plugin.watch = scope.items(&manifest.watch)?;
        plugin.checks = scope.items(&manifest.checks)?;
        self.content.log_texts.extend(
            plugin
                .checks
                .iter()
                .flat_map(|check| check.log_texts())
                .cloned(),
        );
        self.content
            .child_modules
            .extend(about.child_modules.iter().cloned());
        Ok(())
    }

    /// The part of the manifest that changes files.
    fn effects(
        &mut self,
        label: &Label,
        manifest: &Manifest,
        scope: &Scope,
        wheel: &Selected,
    ) -> Result<()> {
        let set_once = |used: BTreeSet<String>| -> BTreeSet<String> {
            let names = used.into_iter().filter(|name| {
                manifest
                    .inputs
                    .get(name)
                    .is_some_and(|input| input.set_once)
            });
            names.map(|name| format!("{label}.{name}")).collect()
        };
        for edit in scope.items(&manifest.config)? {
            self.claim(CONFIG_FILE, claim_of(&edit)?);
        }
        for edit in scope.items(&manifest.env)? {
            let mut claim = claim_of(&edit)?;
            for value in claim.rule.values_mut() {
                *value = as_text(value).into();
            }
            self.claim(ENV_FILE, claim);
        }
        for (edit, used) in scope.fill(&manifest.json)? {
            let path = self.path(edit.file.as_deref().unwrap_or_default());
            if path.iter().any(|part| part == "*")
                || matches!(edit.rule(), Some(Rule::Rewrite { .. }))
            {
                self.content.globbed.push((path, claim_of(&edit)?))
            } else {
                self.claim_in(
                    path,
                    Format::Json,
                    claim_of(&edit)?,
                    edit.mode,
                    set_once(used),
                )?
            }
        }
        for (file, used) in scope.fill(&manifest.files)? {
            let text = file
                .from
                .map_or(Ok(file.text.unwrap_or_default()), |member| {
                    self.payloads.text(wheel, &member)
                })?;
            let claim = Claim {
                key: Vec::new(),
                rule: Rule::Set(Value::from(text.trim_end_matches(['\r', '\n']))),
            };
            self.claim_in(
                self.path(&file.path),
                Format::Text,
                claim,
                file.mode,
                set_once(used),
            )?;
        }
        for binary in scope.items(&manifest.binaries)? {
            let library = self.home.relative(&self.site()).join(LIB_FOLDER);
            let (path, placed) =
                self.payloads
                    .binary(&binary, wheel, &library, &self.host.binary_platform())?;
            let path = self.path(&path);
            for shim in &binary.shims {
                self.link(shim, &self.home.dir.join(&path), IfTaken::Replace);
            }
            self.owners.insert(path.clone(), label.to_owned());
            self.place(path, placed, IfTaken::Replace);
        }
        for link in scope.items(&manifest.links)? {
            self.link(
                &link.path,
                &self.home.dir.join(self.path(&link.to)),
                IfTaken::Skip,
            );
        }
        Ok(())
    }
}

fn claim_of(edit: &Edit) -> Result<Claim> {
    Ok(Claim::new(
        &edit.key.split('.').collect::<Vec<_>>(),
        edit.rule().context("an edit needs exactly one rule")?,
    ))
}
