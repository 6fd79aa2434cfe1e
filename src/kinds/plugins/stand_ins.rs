//! The inputs that a plugin gets in a throwaway home. None of them leads to an account, a server or
//! the user's data.

use anyhow::Result;

use crate::hermes::NOWHERE;
use crate::os::Environment;
use crate::spec::{Input, InputType, Scope, as_text};
use crate::state::{Provided, WantedPlugin};

pub const PLACEHOLDER: &str = "rehearsal";

/// A switch or a program stays as the real home has it. Any other value may name an account, a
/// server or the user's data, so it is left at its default, or made up if the plugin needs one.
pub fn stand_in(name: &str, input: &Input, applied: Option<&WantedPlugin>) -> Option<String> {
    let real = applied.and_then(|it| it.inputs.get(name));
    let is_needed = input.required.is_some() && input.default.is_none();
    match input.kind {
        InputType::Boolean | InputType::Program if input.secret => None,
        InputType::Boolean | InputType::Program => real.map(|it| it.value.clone()),
        _ if !is_needed => None,
        InputType::Integer => Some("1".into()),
        _ if name.ends_with("url") => Some(NOWHERE.into()),
        _ => Some(
            input
                .choices
                .first()
                .map_or(PLACEHOLDER, String::as_str)
                .into(),
        ),
    }
}

/// `scope` and `env` are those of the throwaway home.
pub fn with_stand_ins(
    label: &str,
    plugin: &WantedPlugin,
    scope: &Scope,
    env: &Environment,
) -> Result<WantedPlugin> {
    let default_of = |input: &Input| {
        let text = scope.text(&as_text(input.default.as_ref()?))?;
        let is_path = input.kind == InputType::Folder;
        Some(if is_path {
            env.absolute(text).display().to_string()
        } else {
            text
        })
    };
    let values: Vec<(String, String)> = match plugin.parsed_manifest(label)? {
        Some(manifest) => {
            let stored = manifest.inputs.iter().filter(|(_, input)| !input.verifies);
            let value = |(name, input): (&String, &Input)| {
                let value = stand_in(name, input, Some(plugin)).or_else(|| default_of(input))?;
                Some((name.clone(), value))
            };
            stored.filter_map(value).collect()
        }
        // With no manifest, the inputs are variables.
        None => Vec::from_iter(
            plugin
                .inputs
                .keys()
                .map(|name| (name.clone(), PLACEHOLDER.into())),
        ),
    };
    let provided = |(name, value)| {
        let provided = Provided {
            value,
            variable: None,
            is_kept: false,
            command: None,
        };
        (name, provided)
    };
    Ok(WantedPlugin {
        inputs: values.into_iter().map(provided).collect(),
        ..plugin.clone()
    })
}
