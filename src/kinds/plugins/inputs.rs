//! Finds the value of each of a plugin's inputs.

use std::collections::BTreeMap;
use std::path::Path;

use anyhow::{Context as _, Result};
use serde_json::Value;

use crate::edit::{Document, select};
use crate::health::gateway_env;
use crate::hermes::{ENV_FILE, is_variable_name};
use crate::kinds::reader::{Inputs, SpecReader};
use crate::model::{Label, Secret, problem, suggest};
use crate::os::files;
use crate::profile::Profile;
use crate::spec::{Input, InputType, Manifest, Scope, ValueSpec, as_text};
use crate::state::Provided;

/// `base` with the inputs and the manifest's own values added.
pub fn scope_of(base: &Scope, manifest: &Manifest, inputs: &Inputs) -> Result<Scope> {
    let mut scope = base.clone();
    for (name, provided) in inputs {
        let kind = manifest
            .inputs
            .get(name)
            .map(|input| input.kind)
            .unwrap_or_default();
        scope.0.insert(name.clone(), kind.parse(&provided.value)?);
    }
    for value in &manifest.values {
        for named in scope.items(std::slice::from_ref(value))? {
            scope.0.entry(named.name).or_insert(named.value.into());
        }
    }
    Ok(scope)
}

pub fn unknown_input<'n>(
    label: &str,
    name: &str,
    known: impl Iterator<Item = &'n String>,
) -> anyhow::Error {
    let known: Vec<&str> = known.map(String::as_str).collect();
    let hint = match suggest(name, known.iter().copied()) {
        Some(meant) => format!("did you mean `{meant}`?"),
        None if known.is_empty() => "it takes none; use [config] or [env] for its settings".into(),
        None => format!("it takes: {}", known.join(", ")),
    };
    problem(format!("{label} has no input `{name}`"), hint)
}

impl<'a> SpecReader<'a> {
    /// The value that the current generation has, unless its secret is lost.
    fn earlier_input(&self, label: &Label, name: &str) -> Option<&'a Provided> {
        let earlier = self.earlier.plugins.get(label)?.inputs.get(name)?;
        self.vault.can_open(&earlier.value).then_some(earlier)
    }

    pub fn inputs(
        &mut self,
        label: &Label,
        manifest: Option<&Manifest>,
        base: &Scope,
    ) -> Result<Inputs> {
        let declared = &self.file.spec.plugins[label].inputs;
        let none = BTreeMap::new();
        let known = manifest.map_or(&none, |manifest| &manifest.inputs);
        let may_be_known = |name: &String| {
            known.contains_key(name) || (manifest.is_none() && is_variable_name(name))
        };
        if let Some(name) = declared.keys().find(|name| !may_be_known(name)) {
            return Err(unknown_input(label, name, known.keys()));
        }
        let Some(manifest) = manifest else {
            return self.variables(label);
        };
        let mut inputs = Inputs::new();
        let stored = || known.iter().filter(|(_, input)| !input.verifies);
        let unusable = |name: &str| format!("the input `{name}` of {label} cannot be used");
        for (name, input) in stored() {
            let provided = self
                .input(label, name, input, base)
                .with_context(|| unusable(name))?;
            inputs.extend(provided.map(|provided| (name.clone(), provided)));
        }
        let scope = scope_of(base, manifest, &inputs)?;
        for (name, input) in stored() {
            if let Some(provided) = inputs.get(name) {
                ensure_among_choices(input, &provided.value, &scope)
                    .with_context(|| unusable(name))?;
            } else if input
                .required
                .as_ref()
                .is_some_and(|when| scope.holds(when))
                && !self.plugin_has_it(label, name, input, &scope)?
            {
                inputs.insert(name.clone(), self.ask(label, name, input)?);
            }
        }
        Ok(inputs)
    }

    /// In order: the command line, the file, its variable, what was kept, its default.
    fn input(
        &mut self,
        label: &Label,
        name: &str,
        input: &Input,
        base: &Scope,
    ) -> Result<Option<Provided>> {
        let earlier = self.earlier_input(label, name);
        let declared = self.file.spec.plugins[label].inputs.get(name);
        let kept = earlier.filter(|provided| provided.is_kept);
        let given = self.request.given.get(&format!("{label}.{name}"));
        let mut variable = None;
        let mut command = None;
        let mut is_kept = true;
        let text = if input.secret
            && let Some(secret) = given
        {
            secret.expose().to_owned()
        } else if let Some(spec) = declared {
            let provided = self.provide(Some(label), spec, false, earlier)?;
            variable = provided.variable;
            command = provided.command;
            is_kept = false;
            self.vault.open(&provided.value)?.expose().to_owned()
        } else if let Some(value) = self.value_of_variable(label, input, kept) {
            variable.clone_from(&input.variable);
            value
        } else if let Some(kept) = kept {
            return Ok(Some(kept.clone()));
        } else {
            is_kept = false;
            input
                .default
                .as_ref()
                .and_then(|default| base.text(&as_text(default)))
                .unwrap_or_default()
        };
        Ok(self.normalised(input, &text)?.map(|value| Provided {
            value,
            variable,
            is_kept,
            command,
        }))
    }

    fn value_of_variable(
        &self,
        label: &Label,
        input: &Input,
        kept: Option<&Provided>,
    ) -> Option<String> {
        let name = input.variable.as_ref()?;
        if input.kind == InputType::Folder
            && let Some(value) = self.value_in_gateway(name)
        {
            return Some(value);
        }
        // A variable that lingers in a shell must not overrule a value that was given by flag
        // since.
        if kept.is_some_and(|kept| kept.variable.is_none()) {
            return None;
        }
        self.variable(Some(label), name, kept).map(str::to_owned)
    }

    /// A folder must be the one that the gateway sees, and there `.env` beats the environment.
    fn value_in_gateway(&self, name: &str) -> Option<String> {
        if let Some(ValueSpec::Literal(value)) = self.file.spec.env.get(name) {
            return Some(value.clone());
        }
        let Profile { env, home, .. } = &self.context.profile;
        if Document::peek(&home.dir.join(ENV_FILE))[name]
            .as_str()?
            .is_empty()
        {
            return None;
        }
        gateway_env(env, home).get(name).map(str::to_owned)
    }

    /// `None` if it is empty.
    fn normalised(&mut self, input: &Input, text: &str) -> Result<Option<String>> {
        let text = if input.secret { text.trim() } else { text };
        let text = input
            .strip_prefix
            .as_ref()
            .and_then(|prefix| text.strip_prefix(prefix.as_str()))
            .map_or(text, str::trim_start);
        Ok(Some(match text {
            "" => return Ok(None),
            _ if input.secret => self.vault.seal(&Secret::new(text))?,
            _ if input.kind.is_path(text) => self
                .file
                .resolve(&self.context.profile.env, text)
                .display()
                .to_string(),
            _ => as_text(&input.kind.parse(text)?),
        }))
    }

    /// A value that we put there ourselves does not count, since it leaves with the input.
    fn plugin_has_it(
        &self,
        label: &Label,
        name: &str,
        input: &Input,
        scope: &Scope,
    ) -> Result<bool> {
        let is_filled = |value: &Value| {
            !value.is_null()
                && *value != ""
                && *value != false
                && value.as_array().is_none_or(|items| !items.is_empty())
        };
        if self.earlier_input(label, name).is_some() {
            return Ok(false);
        }
        for place in scope.items(&input.found_in)? {
            if self.is_declared_under_env(&place.file, &place.key)
                || select(&Document::tree_of(Path::new(&place.file))?, &place.key)
                    .is_some_and(is_filled)
            {
                return Ok(true);
            }
        }
        Ok(false)
    }

    fn is_declared_under_env(&self, file: &str, key: &str) -> bool {
        Path::new(file) == self.context.profile.home.dir.join(ENV_FILE)
            && self.file.spec.env.contains_key(key)
    }

    fn ask(&mut self, label: &Label, name: &str, input: &Input) -> Result<Provided> {
        let prompt = match input.help.as_str() {
            "" => format!("{label} {name}: "),
            help => format!("{label} {name} ({help}): "),
        };
        let answer = (input.secret && self.request.may_ask)
            .then(|| self.context.report.ask_secret(&prompt))
            .flatten();
        match self.normalised(input, answer.as_ref().map_or("", Secret::expose))? {
            Some(value) => Ok(Provided {
                value,
                variable: None,
                is_kept: true,
                command: None,
            }),
            None => {
                let variable = input
                    .variable
                    .as_ref()
                    .map(|variable| format!(", set {variable}"))
                    .unwrap_or_default();
                let hint = if input.secret {
                    format!(
                        "run this on a terminal to be asked{variable}, name a source for it under `inputs` in \
                         hermesctl.toml, or add `--{name} VALUE`"
                    )
                } else {
                    format!(
                        "add `--{name} VALUE` to the command that installs \
                         it{variable}, or put it under `inputs` in hermesctl.toml"
                    )
                };
                Err(problem(
                    format!("{label} needs its `{name}`: {}", input.help),
                    hint,
                ))
            }
        }
    }
}

fn ensure_among_choices(input: &Input, value: &str, scope: &Scope) -> Result<()> {
    let folder = input
        .choices_from
        .as_ref()
        .and_then(|folder| scope.text(folder));
    let existing = folder
        .iter()
        .flat_map(|folder| files::children(Path::new(folder)))
        .filter(|child| child.is_dir());
    let mut choices = input.choices.clone();
    choices.extend(
        existing
            .map(|child| files::name_of(&child))
            .filter(|name| !input.choices.contains(name)),
    );
    if (input.choices.is_empty() && folder.is_none())
        || input.secret
        || choices.iter().any(|choice| choice == value)
    {
        return Ok(());
    }
    Err(problem(
        format!("`{value}` is not known"),
        format!("choose one of: {}", choices.join(", ")),
    ))
}
