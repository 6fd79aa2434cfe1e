//! Gives the plugins the inputs from the command line and the environment.

use std::collections::{BTreeMap, BTreeSet};

use anyhow::{Context as _, Result};
use serde_json::Value;

use crate::hermes::is_variable_name;
use crate::kinds::unknown_input;
use crate::model::{Label, Secret, problem};
use crate::os::Environment;
use crate::profile::ApplyRequest;
use crate::spec::{Declaration, Input, InputType, SourceEdit, SpecFile};
use crate::state::WantedPlugin;

/// The inputs on the command line.
pub struct GivenInputs {
    /// Each `--set`, as `INPUT=VALUE` or `LABEL.INPUT=VALUE`.
    pub settings: Vec<String>,
    /// The inputs that were given by flags of their own, by name.
    pub flags: BTreeMap<String, Secret>,
}

impl GivenInputs {
    /// The edits to the file for all that was given by flag, `--set` or variable. Every value also
    /// goes into the request, and a secret goes only there.
    pub(super) fn declarations(
        &self,
        plugins: &BTreeMap<Label, WantedPlugin>,
        env: &Environment,
        file: &SpecFile,
        request: &mut ApplyRequest,
    ) -> Result<Vec<Declaration>> {
        let settings = self.settings_but_variables(request)?;
        let mut unused: BTreeSet<&str> = settings.keys().copied().collect();
        let mut known = BTreeMap::new();
        let mut declarations = Vec::new();
        for (label, wanted) in plugins {
            let mut declaration = Declaration::new(label.clone(), SourceEdit::Keep);
            for (name, input) in inputs_of(label, wanted)? {
                let full_name = format!("{label}.{name}");
                unused.remove(full_name.as_str());
                unused.remove(name.as_str());
                let setting = settings
                    .get(full_name.as_str())
                    .or(settings.get(name.as_str()))
                    .copied();
                let flag = self.flags.get(&name).map(Secret::expose);
                let is_in_file = file.spec.plugins[label].inputs.contains_key(&name);
                if let Some(text) = setting.or(flag).or(from_variable(&input, is_in_file, env)) {
                    let value = value_for_file(&input, text, env)
                        .with_context(|| format!("the input `{name}` of {label} cannot be used"))?;
                    declaration.inputs.push((name.clone(), value));
                    if setting.or(flag).is_none() {
                        request.given_by_variable.insert(full_name.clone());
                    }
                    request.given.insert(full_name, Secret::new(text));
                }
                known.insert(name, input);
            }
            declarations.push(declaration);
        }
        if let Some(name) = unused.first() {
            let labels: Vec<&str> = plugins.keys().map(Label::as_str).collect();
            return Err(unknown_input(&labels.join(" or "), name, known.keys()));
        }
        Ok(declarations)
    }

    /// Puts each `--set VARIABLE=VALUE` into the request, and gives the other settings. Whether a
    /// plugin takes that variable shows only once its wheel is here. The value may be secret, so it
    /// is not put in the file.
    fn settings_but_variables(&self, request: &mut ApplyRequest) -> Result<BTreeMap<&str, &str>> {
        let mut others = BTreeMap::new();
        for setting in &self.settings {
            let Some((key, value)) = setting.split_once('=') else {
                return Err(problem(
                    "--set needs INPUT=VALUE",
                    "for example `--set folder=notes`",
                ));
            };
            let (only, name) = match key.rsplit_once('.') {
                Some((label, name)) => (Some(label), name),
                None => (None, key),
            };
            let takers: Vec<&Label> = request
                .named
                .iter()
                .filter(|label| only.is_none_or(|only| only == label.as_str()))
                .collect();
            if !is_variable_name(name) || takers.is_empty() {
                others.insert(key, value);
                continue;
            }
            for label in takers {
                request
                    .given
                    .insert(format!("{label}.{name}"), Secret::new(value));
            }
        }
        Ok(others)
    }
}

/// The manifest's inputs, without the switch that only says whether to verify.
fn inputs_of(label: &str, plugin: &WantedPlugin) -> Result<BTreeMap<String, Input>> {
    let manifest = plugin.parsed_manifest(label)?;
    let mut inputs = manifest.map(|it| it.inputs.clone()).unwrap_or_default();
    inputs.retain(|_, input| !input.verifies);
    Ok(inputs)
}

/// A variable does not displace the file's own way to a secret, and folders have an order of their
/// own.
fn from_variable<'a>(input: &Input, is_in_file: bool, env: &'a Environment) -> Option<&'a str> {
    if input.kind == InputType::Folder || (input.secret && is_in_file) {
        return None;
    }
    env.get(input.variable.as_ref()?)
}

/// `None` takes the input out of the file.
fn value_for_file(input: &Input, text: &str, env: &Environment) -> Result<Option<Value>> {
    if input.secret || text.is_empty() {
        return Ok(None);
    }
    if input.kind.is_path(text) {
        return input
            .kind
            .parse(&env.absolute(text).display().to_string())
            .map(Some);
    }
    input.kind.parse(text).map(Some)
}
