//! `{secret:NAME}` and the two folders in a value under `[config]`.

use std::collections::BTreeMap;

use anyhow::Result;
use serde_json::Value;

use crate::edit::{Document, lookup};
use crate::hermes::CONFIG_FILE;
use crate::kinds::reader::SpecReader;
use crate::model::{PartKey, SECRET_REFERENCE};
use crate::profile::Profile;
use crate::spec::ValueSpec;
use crate::state::Provided;

/// The variables that a value refers to.
pub fn secrets_named_in(value: &Value) -> Vec<String> {
    let text = value.to_string();
    let names = text
        .split(SECRET_REFERENCE)
        .skip(1)
        .filter_map(|it| Some(it.split_once('}')?.0));
    let is_name = |name: &&str| {
        !name.is_empty() && name.chars().all(|c| c.is_ascii_alphanumeric() || c == '_')
    };
    names.filter(is_name).map(str::to_owned).collect()
}

/// What `config.yaml` has where the `declared` value of `key` refers to the variable.
pub fn secret_in_settings(
    profile: &Profile,
    key: &[String],
    declared: &Value,
    name: &str,
) -> Option<String> {
    let settings = Document::peek(&profile.home.dir.join(CONFIG_FILE));
    filling(
        declared,
        lookup(&settings, key)?,
        &format!("{SECRET_REFERENCE}{name}}}"),
    )
}

fn filling(declared: &Value, found: &Value, reference: &str) -> Option<String> {
    match declared {
        Value::String(text) => {
            let (before, after) = text.split_once(reference)?;
            let inner = found.as_str()?.strip_prefix(before)?.strip_suffix(after)?;
            (!inner.is_empty()).then(|| inner.to_owned())
        }
        Value::Array(items) => items
            .iter()
            .enumerate()
            .find_map(|(at, it)| filling(it, &found[at], reference)),
        Value::Object(map) => map
            .iter()
            .find_map(|(key, it)| filling(it, &found[key], reference)),
        _ => None,
    }
}

/// Puts the vault's token in the place of each secret, and gives the secrets by their variables.
pub fn fill_in(
    reader: &mut SpecReader,
    part: &PartKey,
    key: &[String],
    value: &mut Value,
) -> Result<BTreeMap<String, Provided>> {
    let profile = &reader.context.profile;
    let mut given = BTreeMap::new();
    for name in secrets_named_in(value) {
        let earlier = reader
            .earlier
            .parts
            .get(part)
            .and_then(|it| it.given.get(&name));
        let in_home = || secret_in_settings(profile, key, value, &name);
        let provided =
            reader.provide_or_adopt(&ValueSpec::Variable(name.clone()), true, earlier, in_home)?;
        given.insert(name, provided);
    }
    replace_texts(value, &|text| {
        let fill = |text: String, (name, it): (&String, &Provided)| {
            text.replace(&format!("{SECRET_REFERENCE}{name}}}"), &it.value)
        };
        given.iter().fold(reader.with_folders(text), fill)
    });
    Ok(given)
}

fn replace_texts(value: &mut Value, replace: &impl Fn(&str) -> String) {
    match value {
        Value::String(text) => *text = replace(text),
        Value::Array(items) => items.iter_mut().for_each(|it| replace_texts(it, replace)),
        Value::Object(map) => map.values_mut().for_each(|it| replace_texts(it, replace)),
        _ => {}
    }
}
