//! Edits `hermesctl.toml`, and keeps its comments.

use std::collections::BTreeMap;
use std::path::Path;

use anyhow::{Context as _, Result};
use serde::Serialize;
use toml_edit::ser::ValueSerializer;
use toml_edit::visit_mut::VisitMut;
use toml_edit::{DocumentMut, InlineTable, Item, KeyMut, Table, TableLike, Value};

use super::declaration::Declaration;
use super::hermes::HermesSpec;
use super::layers::PATH_KEYS;
use super::options::{Dependency, PluginOptions};
use crate::edit::text;
use crate::model::Label;

pub fn declare(original: &str, declaration: &Declaration) -> Result<String> {
    add_to(original, |document| {
        let plugin = child(child(document, "plugins", true)?, &declaration.label, false)?;
        for (key, value) in declaration.source.key_changes() {
            set(plugin, key, value.as_ref().map(to_toml).transpose()?);
        }
        if let Some(manifest) = &declaration.manifest {
            set(plugin, "manifest", Some(manifest.into()));
        }
        add_options(plugin, &declaration.options);
        for (name, value) in &declaration.inputs {
            if value.is_some() && !plugin.contains_key("inputs") {
                plugin.insert("inputs", Item::Value(InlineTable::new().into()));
            }
            if let Some(inputs) = plugin.get_mut("inputs") {
                let table = inputs.as_table_like_mut();
                let table = table.context("`inputs` is not a table")?;
                set(table, name, value.as_ref().map(to_toml).transpose()?);
                if let Some(inline) = inputs.as_inline_table_mut() {
                    InlineTable::fmt(inline);
                }
            }
        }
        Ok(())
    })
}

fn add_options(plugin: &mut dyn TableLike, options: &PluginOptions) {
    fn texts<T: ToString>(items: impl IntoIterator<Item = T>) -> Vec<String> {
        items.into_iter().map(|item| item.to_string()).collect()
    }
    let lists = [
        ("with", texts(&options.with)),
        ("extras", texts(&options.extras)),
        ("build", texts(&options.build)),
        ("capabilities", texts(&options.capabilities)),
    ];
    for (key, added) in lists.into_iter().filter(|(_, added)| !added.is_empty()) {
        let listed = plugin.get(key).and_then(Item::as_array);
        let mut list = listed.cloned().unwrap_or_default();
        for text in added {
            // Another range for the same package takes the place of the first.
            let package = |text: &str| Some(text.parse::<Dependency>().ok()?.0.name);
            let is_same = |item: &Value| item.as_str().and_then(package) == package(&text);
            let position = list.iter().position(is_same);
            match position {
                Some(index) => drop(list.replace(index, text)),
                None => list.push(text),
            }
        }
        set(plugin, key, Some(list.into()));
    }
    if options.allows_recalled {
        set(plugin, "allow-recalled", Some(true.into()));
    }
    if options.allows_dangerous {
        set(plugin, "allow-dangerous", Some(true.into()));
    }
}

/// Sets one value under `[config]`.
pub fn set_config(original: &str, key: &[&str], value: &serde_json::Value) -> Result<String> {
    set_key(original, &[&["config"], key].concat(), Some(value))
}

/// Sets the value of one key, with the tables above it, or with `None` removes the key.
pub fn set_key(original: &str, key: &[&str], value: Option<&serde_json::Value>) -> Result<String> {
    add_to(original, |document| {
        let (last, parents) = key.split_last().context("a value needs a key")?;
        let mut table: &mut dyn TableLike = document;
        for name in parents {
            if value.is_none() && !table.contains_key(name) {
                return Ok(());
            }
            if value.is_some() && table.get(name).is_some_and(|it| !it.is_table_like()) {
                table.remove(name);
            }
            table = child(table, name, true)?;
        }
        if table.get(last).is_some_and(|it| !it.is_value()) {
            table.remove(last);
        }
        set(table, last, value.map(to_toml).transpose()?);
        Ok(())
    })
}

fn to_toml(value: &serde_json::Value) -> Result<Value> {
    Ok(value.serialize(ValueSerializer::new())?)
}

pub fn set_autostart(original: &str, on: bool) -> Result<String> {
    add_to(original, |document| {
        child(document, "supervisor", false).map(|table| set(table, "autostart", Some(on.into())))
    })
}

/// Gives `[hermes]` the pin of `spec`, or none. The table goes if nothing is left in it.
pub fn set_pin(original: &str, spec: &HermesSpec) -> Result<String> {
    let text = |value: &Option<String>| value.as_deref().map(Value::from);
    let extras = (!spec.extras.is_empty()).then(|| Value::from_iter(&spec.extras));
    let keys = [
        ("version", text(&spec.version)),
        ("package", text(&spec.package)),
        ("git", text(&spec.git)),
        ("rev", text(&spec.rev)),
        ("extras", extras),
    ];
    change_hermes(original, keys)
}

/// Takes out the keys of `[hermes]` that are true of one machine only.
pub fn without_own_hermes(original: &str) -> Result<String> {
    change_hermes(original, [("launcher", None), ("profile", None)])
}

fn change_hermes<const N: usize>(
    original: &str,
    keys: [(&str, Option<Value>); N],
) -> Result<String> {
    let mut is_empty = false;
    let changed = add_to(original, |document| {
        let table = child(document, "hermes", false)?;
        for (key, value) in keys {
            set(table, key, value);
        }
        is_empty = table.is_empty();
        Ok(())
    })?;
    if is_empty {
        remove_table(&changed, |document| Ok(document.remove("hermes")))
    } else {
        Ok(changed)
    }
}

/// The text for a file in another home. Its relative paths go on naming what they name from
/// `folder`.
pub fn relocated(original: &str, folder: &Path) -> Result<String> {
    struct Anchor<'a>(&'a Path);

    impl VisitMut for Anchor<'_> {
        fn visit_table_like_kv_mut(&mut self, key: KeyMut<'_>, item: &mut Item) {
            match (key.get(), item.as_value_mut()) {
                (key, Some(Value::Array(list))) if PATH_KEYS.contains(&key) => {
                    list.iter_mut().for_each(|value| self.anchor(value))
                }
                (key, Some(value @ Value::String(_))) if PATH_KEYS.contains(&key) => {
                    self.anchor(value)
                }
                // Hermes's own settings are not paths from the file.
                ("config", _) => {}
                _ => self.visit_item_mut(item),
            }
        }
    }

    impl Anchor<'_> {
        fn anchor(&self, value: &mut Value) {
            let named = value
                .as_str()
                .map(|path| self.0.join(path.trim_start_matches("./")))
                .filter(|path| path.exists());
            if let Some(path) = named {
                *value = path.to_string_lossy().as_ref().into();
            }
        }
    }

    add_to(original, |document| {
        if let Some(hermes) = document.get_mut("hermes").and_then(Item::as_table_like_mut) {
            hermes.remove("profile");
        }
        document.remove("profiles");
        Anchor(folder).visit_table_mut(document);
        Ok(())
    })
}

/// Only `[index]` and these plugins, each with the given inputs in place of its own.
pub fn only_plugins(
    original: &str,
    plugins: &BTreeMap<Label, BTreeMap<String, String>>,
) -> Result<String> {
    add_to(original, |document| {
        document.retain(|key, _| key == "index" || key == "plugins");
        let declared = child(document, "plugins", true)?;
        let labels: Vec<String> = declared.iter().map(|(label, _)| label.to_owned()).collect();
        for label in labels {
            let Some(inputs) = plugins.get(label.as_str()) else {
                declared.remove(&label);
                continue;
            };
            let inputs =
                InlineTable::from_iter(inputs.iter().map(|(name, it)| (name, it.as_str())));
            let plugin = declared.get_mut(&label).and_then(Item::as_table_like_mut);
            let plugin = plugin.with_context(|| format!("{label} is not a table"))?;
            plugin.insert("inputs", Item::Value(inputs.into()));
        }
        Ok(())
    })
}

fn add_to(original: &str, change: impl FnOnce(&mut Table) -> Result<()>) -> Result<String> {
    let mut document: DocumentMut = text::without_bom(original).parse()?;
    // With no table above them, a file's comments count as its tail, and would end up below ours.
    let head = if document.is_empty() {
        std::mem::take(&mut document).to_string()
    } else {
        String::new()
    };
    change(document.as_table_mut())?;
    let gap = if head.is_empty() || head.ends_with('\n') {
        ""
    } else {
        "\n"
    };
    Ok(text::styled_like(
        original,
        &format!("{head}{gap}{document}"),
    ))
}

pub fn undeclare(original: &str, label: &str) -> Result<String> {
    remove_table(original, |document| {
        Ok(child(document, "plugins", true)?.remove(label))
    })
}

fn remove_table(
    original: &str,
    remove: impl FnOnce(&mut Table) -> Result<Option<Item>>,
) -> Result<String> {
    let mut document: DocumentMut = text::without_bom(original).parse()?;
    let removed = remove(document.as_table_mut())?;
    // The comments above a table belong to it, but are often about the file, so they move down.
    let above = |table: &Table| {
        table
            .decor()
            .prefix()
            .and_then(|raw| raw.as_str())
            .unwrap_or_default()
            .to_owned()
    };
    if let Some(Item::Table(table)) = removed
        && above(&table).contains('#')
    {
        let mut later = Vec::new();
        headers(document.as_table(), &mut Vec::new(), &mut later);
        match later
            .into_iter()
            .filter(|(at, _)| Some(*at) > table.position())
            .min()
        {
            Some((_, key)) => {
                let next = key
                    .iter()
                    .fold(document.as_item_mut(), |item, part| &mut item[part]);
                let next = next.as_table_mut().context("expected a table")?;
                let prefix = above(&table) + &above(next);
                next.decor_mut().set_prefix(prefix);
            }
            None => document
                .set_trailing(above(&table) + document.trailing().as_str().unwrap_or_default()),
        }
    }
    Ok(text::styled_like(original, &document.to_string()))
}

/// Collects the position and key of each `[header]`.
fn headers(table: &Table, key: &mut Vec<String>, found: &mut Vec<(isize, Vec<String>)>) {
    for (name, inner) in table
        .iter()
        .filter_map(|(name, item)| Some((name, item.as_table()?)))
    {
        key.push(name.to_owned());
        if !inner.is_implicit()
            && let Some(position) = inner.position()
        {
            found.push((position, key.clone()));
        }
        headers(inner, key, found);
        key.pop();
    }
}

fn child<'a>(
    parent: &'a mut dyn TableLike,
    key: &str,
    implicit: bool,
) -> Result<&'a mut dyn TableLike> {
    if !parent.contains_key(key) {
        let mut table = Table::new();
        table.set_implicit(implicit);
        parent.insert(key, Item::Table(table));
    }
    parent
        .get_mut(key)
        .and_then(Item::as_table_like_mut)
        .with_context(|| format!("`{key}` is not a table"))
}

fn set(table: &mut dyn TableLike, key: &str, value: Option<Value>) {
    match (table.get_mut(key).and_then(Item::as_value_mut), value) {
        (Some(old), Some(new)) if old.as_str().is_some() && old.as_str() == new.as_str() => {}
        (Some(old), Some(mut new)) => {
            *new.decor_mut() = old.decor().clone();
            *old = new;
        }
        (None, Some(new)) => drop(table.insert(key, Item::Value(new))),
        (_, None) => drop(table.remove(key)),
    }
}
