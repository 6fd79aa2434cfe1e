//! The inputs of a plugin that has no manifest: the variables that its own `plugin.yaml` asks for.

use std::collections::BTreeSet;

use anyhow::{Context as _, Result};

use super::inputs::unknown_input;
use crate::edit::Document;
use crate::hermes::{ENV_FILE, Entry, Variable, is_variable_name};
use crate::kinds::env;
use crate::kinds::reader::{Inputs, SpecReader};
use crate::model::{Label, Secret, is_named_secret, looks_secret, may_be_secret, problem};
use crate::spec::ValueSpec;
use crate::state::{Generation, Plugin, Provided, Wanted};

/// Every process has its own value of these, so none is ever written down for a plugin.
const AMBIENT: [&str; 6] = [
    "HOME",
    "PATH",
    "USER",
    "LANG",
    "HERMES_HOME",
    "HERMES_PROFILE",
];

/// The names of all the variables that a plugin takes.
pub fn taken_by(plugin: &Plugin) -> BTreeSet<String> {
    let of_entry =
        |entry: &Entry| [entry.required_variables(), entry.optional_variables()].concat();
    plugin
        .entries
        .values()
        .flat_map(of_entry)
        .map(|variable| variable.name)
        .collect()
}

impl SpecReader<'_> {
    /// In order: the command line, the file, what was kept.
    pub fn variables(&mut self, label: &Label) -> Result<Inputs> {
        let mut earlier = self
            .earlier
            .plugins
            .get(label)
            .map(|plugin| plugin.inputs.clone())
            .unwrap_or_default();
        earlier.retain(|_, provided| self.vault.can_open(&provided.value));
        let mut inputs = Inputs::new();
        for (name, kept) in earlier
            .iter()
            .filter(|(name, kept)| kept.is_kept && is_variable_name(name))
        {
            // One that was taken from the environment follows it.
            let provided = match &kept.variable {
                Some(variable) => self.provide(
                    Some(label),
                    &ValueSpec::Variable(variable.clone()),
                    true,
                    Some(kept),
                )?,
                None => kept.clone(),
            };
            inputs.insert(
                name.clone(),
                Provided {
                    is_kept: true,
                    ..provided
                },
            );
        }
        for (name, spec) in &self.file.spec.plugins[label].inputs {
            let is_secret = looks_secret(name) || !matches!(spec, ValueSpec::Literal(_));
            let provided = self.provide(Some(label), spec, is_secret, earlier.get(name));
            inputs.insert(
                name.clone(),
                provided
                    .with_context(|| format!("the input `{name}` of {label} cannot be used"))?,
            );
        }
        for (name, value) in self.given_variables(label) {
            match value.expose().trim() {
                "" => drop(inputs.remove(&name)),
                text => drop(inputs.insert(name, self.keep(text, true, None)?)),
            }
        }
        Ok(inputs)
    }

    /// Refuses a name that was given or declared, and that no plugin takes.
    pub fn ensure_variables_are_known(&self, generation: &Generation) -> Result<()> {
        let has_no_manifest =
            |label: &Label| generation.origin.wanted.plugins[label].manifest.is_none();
        let plugins = &generation.content.plugins;
        let taken = |label: &Label| {
            if has_no_manifest(label) {
                taken_by(&plugins[label])
            } else {
                BTreeSet::new()
            }
        };
        for label in plugins.keys() {
            let known = taken(label);
            let declared: Vec<String> = match self.file.spec.plugins.get(label) {
                Some(spec) if has_no_manifest(label) => spec.inputs.keys().cloned().collect(),
                _ => Vec::new(),
            };
            // With several plugins on the command line, a variable is meant for those that take it.
            let is_anothers = |name: &String| {
                self.request
                    .named
                    .iter()
                    .any(|other| plugins.contains_key(other) && taken(other).contains(name))
            };
            let given = self
                .given_variables(label)
                .into_iter()
                .map(|(name, _)| name)
                .filter(|name| !is_anothers(name));
            if let Some(name) = declared
                .into_iter()
                .chain(given)
                .find(|name| !known.contains(name) && self.request.initiator.is_person())
            {
                if !has_no_manifest(label) {
                    let hint = format!("`hermesctl install {label} --help` lists its inputs");
                    return Err(problem(format!("{label} has no input `{name}`"), hint));
                }
                return Err(unknown_input(label, &name, known.iter()));
            }
        }
        Ok(())
    }

    /// Finds values for the required variables that new, upgraded and named plugins lack: in this
    /// command's environment, or by asking. One that stays without is only named later. Says
    /// whether `wanted` has changed.
    pub fn supply_variables(
        &mut self,
        wanted: &mut Wanted,
        generation: &Generation,
        current: &Generation,
    ) -> Result<bool> {
        let mut has_changed = false;
        for (label, plugin) in &generation.content.plugins {
            let is_new = current
                .content
                .plugins
                .get(label)
                .is_none_or(|old| old.wheel() != plugin.wheel());
            let is_due = self.request.initiator.is_person()
                && (is_new || self.request.named.contains(label));
            if !is_due || wanted.plugins[label].manifest.is_some() {
                continue;
            }
            for variable in plugin.entries.values().flat_map(Entry::required_variables) {
                if self.needs_no_value(label, &variable.name, wanted)? {
                    continue;
                }
                let Some(provided) = self.obtain(label, &variable)? else {
                    continue;
                };
                wanted
                    .plugins
                    .entry(label.clone())
                    .and_modify(|wanted_plugin| {
                        drop(wanted_plugin.inputs.insert(variable.name, provided))
                    });
                has_changed = true;
            }
        }
        Ok(has_changed)
    }

    /// Whether the gateway will have it anyway, or the user has just taken it out.
    fn needs_no_value(&self, label: &Label, name: &str, wanted: &Wanted) -> Result<bool> {
        let stored = Document::tree_of(&self.context.profile.home.dir.join(ENV_FILE))?;
        Ok(stored[name].as_str().is_some_and(|value| !value.is_empty())
            || AMBIENT.contains(&name)
            || env::declares(wanted, name)
            || wanted
                .plugins
                .values()
                .any(|plugin| plugin.inputs.contains_key(name))
            || self.request.given.contains_key(&format!("{label}.{name}")))
    }

    fn obtain(&mut self, label: &Label, variable: &Variable) -> Result<Option<Provided>> {
        let Variable {
            name,
            description,
            secret,
        } = variable;
        if let Some(value) = self.context.profile.env.get(name) {
            return self.keep(value, true, Some(name)).map(Some);
        }
        if !self.request.may_ask {
            return Ok(None);
        }
        let description: String = description
            .chars()
            .filter(|c| !c.is_control())
            .take(200)
            .collect();
        let about = if description.is_empty() {
            String::new()
        } else {
            format!(" ({description})")
        };
        let prompt = format!("{label} requires {name}{about}. Its value, or Enter to skip: ");
        let is_secret = *secret || is_named_secret(name);
        let report = self.context.report;
        let answer = if is_secret {
            report.ask_secret(&prompt)
        } else {
            report.ask(&prompt).map(Secret::new)
        };
        match answer.as_ref().map_or("", |answer| answer.expose().trim()) {
            "" => Ok(None),
            text => self
                .keep(text, is_secret || may_be_secret(name, text), None)
                .map(Some),
        }
    }

    fn keep(&mut self, text: &str, is_secret: bool, variable: Option<&String>) -> Result<Provided> {
        anyhow::ensure!(
            !text.contains('\0'),
            "a variable's value has a NUL character"
        );
        let value = if is_secret {
            self.vault.seal(&Secret::new(text))?
        } else {
            text.to_owned()
        };
        Ok(Provided {
            value,
            variable: variable.cloned(),
            is_kept: true,
            command: None,
        })
    }

    fn given_variables(&self, label: &Label) -> Vec<(String, Secret)> {
        let named = |(key, value): (&String, &Secret)| {
            let name = key
                .strip_prefix(label.as_str())?
                .strip_prefix('.')
                .filter(|name| is_variable_name(name))?;
            Some((name.to_owned(), value.clone()))
        };
        self.request.given.iter().filter_map(named).collect()
    }
}
