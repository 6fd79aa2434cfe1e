//! Reads `hermesctl.toml` whole: its plugins with their inputs, `[config]` and `[env]`.

use anyhow::{Context as _, Result, ensure};
use serde_json::Value;

use super::reader::SpecReader;
use crate::model::{Secret, is_secret_setting, looks_secret, problem};
use crate::spec::{Manifest, Scope, ValueSpec};
use crate::state::{Provided, Vault, Wanted};

pub fn read_wanted(reader: &mut SpecReader, scope: &Scope) -> Result<Wanted> {
    let file = reader.file;
    let env = &reader.context.profile.env;
    let mut wanted = Wanted {
        plugins: reader.sources()?,
        config: file.spec.config_leaves()?,
        ..Wanted::default()
    };
    ensure!(
        !Vault::has_token(&wanted.config),
        "{}: it has a NUL character",
        reader.unusable("[config]")
    );
    for (key, value) in &mut wanted.config {
        seal_secrets(reader, key.last().map_or("", String::as_str), value)?;
    }
    for (label, plugin) in &mut wanted.plugins {
        let manifest = plugin
            .manifest
            .as_ref()
            .map(|text| Manifest::shared(text, label))
            .transpose()?;
        plugin.inputs = reader.inputs(label, manifest.as_deref(), scope)?;
    }
    for (name, spec) in &file.spec.env {
        let provided = env_value(reader, name, spec)
            .with_context(|| reader.unusable(&format!("{name} under [env]")))?;
        wanted.env.insert(name.clone(), provided);
    }
    wanted.working_dir = file
        .spec
        .supervisor
        .working_dir
        .as_ref()
        .map(|dir| file.resolve(env, dir));
    if let Some(dir) = wanted.working_dir.as_ref().filter(|dir| !dir.is_dir()) {
        return Err(problem(
            format!("the working-dir {} is not a folder", dir.display()),
            "create it, or choose another",
        ));
    }
    Ok(wanted)
}

fn seal_secrets(reader: &mut SpecReader, key: &str, value: &mut Value) -> Result<()> {
    match value {
        Value::String(text) if is_secret_setting(key, text) => {
            *text = reader.vault.seal(&Secret::new(&*text))?
        }
        Value::Array(items) => items
            .iter_mut()
            .try_for_each(|item| seal_secrets(reader, key, item))?,
        Value::Object(map) => map
            .iter_mut()
            .try_for_each(|(key, value)| seal_secrets(reader, key, value))?,
        _ => {}
    }
    Ok(())
}

fn env_value(reader: &mut SpecReader, name: &str, spec: &ValueSpec) -> Result<Provided> {
    let is_name = name.chars().all(|c| c.is_ascii_alphanumeric() || c == '_');
    if !is_name || !name.starts_with(|c: char| !c.is_ascii_digit()) {
        return Err(problem(
            "that is not the name of a variable",
            "use letters, digits and underscores",
        ));
    }
    let is_secret = looks_secret(name) || !matches!(spec, ValueSpec::Literal(_));
    let provided = reader.provide(spec, is_secret, reader.earlier.env.get(name))?;
    if ["_KEY", "_TOKEN", "_SECRET"]
        .iter()
        .any(|end| name.ends_with(end))
        && !reader.vault.open(&provided.value)?.expose().is_ascii()
    {
        return Err(problem(
            "Hermes drops the non-ASCII characters of such a variable",
            "check for a look-alike character from pasting",
        ));
    }
    Ok(provided)
}
