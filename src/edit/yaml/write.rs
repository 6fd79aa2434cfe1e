//! Rewrites YAML text to hold a tree, touching only the values that differ.

use std::str::FromStr;

use anyhow::{Context as _, Result, anyhow};
use serde_json::{Map, Value};
use yaml_edit::{Mapping, Sequence, YamlFile, YamlNode};

use super::read::{Focus, read};
use super::scalar::{self, OPAQUE};
use super::sections::Abridged;
use crate::edit::claim::lookup;
use crate::edit::text;
use crate::model::problem;

type Tree = Map<String, Value>;

struct Editor {
    shared: Vec<(Vec<String>, u64)>,
    earlier: Value,
    earlier_root: Option<Mapping>,
    key: Vec<String>,
}

pub fn rewrite(text: &str, tree: &Value, earlier: &str, focus: Focus) -> Result<String> {
    let bare = text::without_bom(text);
    let earlier = text::without_bom(earlier);
    let parsed = read(bare, focus)?;
    let abridged = Abridged::new(bare, &parsed.sections);
    drop(parsed.sections);
    let file = YamlFile::from_str(&abridged.text)
        .map_err(|error| anyhow!("its layout is beyond the editor: {error}"))?;
    let before = read(earlier, focus)?;
    let mut editor = Editor {
        shared: parsed.shared,
        earlier: before.tree,
        earlier_root: YamlFile::from_str(&Abridged::new(earlier, &before.sections).text)
            .ok()
            .and_then(|file| file.document()?.as_mapping()),
        key: Vec::new(),
    };
    let (Value::Object(current), Value::Object(wanted)) = (&parsed.tree, tree) else {
        anyhow::bail!("it is not a mapping")
    };
    let bom = &text[..text.len() - bare.len()];
    match file.document().and_then(|document| document.as_mapping()) {
        Some(root) => editor.mapping(&root, current, wanted)?,
        None => {
            let ending = text::line_ending(bare);
            let gap = if bare.is_empty() || bare.ends_with('\n') {
                ""
            } else {
                ending
            };
            return Ok(format!(
                "{text}{gap}{}",
                block(wanted, 0).replace('\n', ending)
            ));
        }
    }
    let mut edited = abridged.restore(file.to_string());
    if bare.contains('\r') && bare.matches('\n').count() == bare.matches("\r\n").count() {
        edited = text::styled_like(bare, &edited);
    }
    // The editor writes `{}` for a file with no keys left, and later keys would crowd into those
    // braces.
    let is_kept = |line: &&str| !wanted.is_empty() || line.trim() != "{}";
    Ok(std::iter::once(bom)
        .chain(edited.split_inclusive('\n').filter(is_kept))
        .collect())
}

impl Editor {
    fn mapping(&mut self, node: &Mapping, current: &Tree, wanted: &Tree) -> Result<()> {
        for (key, value) in wanted
            .iter()
            .filter(|(key, value)| current.get(*key) != Some(value))
        {
            self.enter(key)?;
            match (last_value(node, key), current.get(key), value) {
                (Some(YamlNode::Mapping(inner)), Some(Value::Object(old)), Value::Object(new))
                    if is_filled(value) =>
                {
                    self.mapping(&inner, old, new)?;
                }
                (Some(YamlNode::Sequence(inner)), Some(Value::Array(old)), Value::Array(new))
                    if !new.is_empty() || !self.is_as_earlier(value) =>
                {
                    self.sequence(&inner, old, new)?;
                }
                _ => self.set(node, key, value)?,
            }
            self.key.pop();
        }
        for key in current.keys().filter(|key| !wanted.contains_key(*key)) {
            self.enter(key)?;
            while node.remove(key.as_str()).is_some() {}
            self.key.pop();
        }
        Ok(())
    }

    /// Keeps the items that are already in the right order, so that their comments stay.
    fn sequence(&self, node: &Sequence, current: &[Value], wanted: &[Value]) -> Result<()> {
        let mut missing = wanted.iter().peekable();
        let unwanted: Vec<usize> = (0..current.len())
            .filter(|at| missing.next_if_eq(&&current[*at]).is_none())
            .collect();
        for item in missing {
            node.push(parse_value(&format!(" {}\n", flow(item)))?);
        }
        for at in unwanted.into_iter().rev() {
            node.remove(at);
        }
        Ok(())
    }

    fn set(&self, node: &Mapping, key: &str, value: &Value) -> Result<()> {
        let earlier_root = if self.is_as_earlier(value) {
            self.earlier_root.clone()
        } else {
            None
        };
        let as_earlier = earlier_root.and_then(|root| {
            let (last, parents) = self.key.split_last()?;
            let parent = parents.iter().try_fold(root, |map, part| {
                last_value(&map, part)?.as_mapping().cloned()
            })?;
            last_value(&parent, last).filter(|old| !old.to_string().contains(['&', '*']))
        });
        let new = as_earlier.map_or_else(|| parse_value(&after_colon(value, 0)), Ok)?;
        // Duplicates before the last one count for nothing, so they can go.
        while node.find_all_entries_by_key(key).count() > 1 {
            node.remove_nth_occurrence(key, 0);
        }
        if node.contains_key(key) {
            node.set(key, new);
        } else {
            node.set(
                parse_value(&format!(" {}\n", scalar::spell_string(key)))?,
                new,
            );
        }
        Ok(())
    }

    fn is_as_earlier(&self, value: &Value) -> bool {
        lookup(&self.earlier, &self.key) == Some(value)
    }

    fn enter(&mut self, key: &str) -> Result<()> {
        self.key.push(key.to_owned());
        match self.shared.iter().find(|(shared, _)| *shared == self.key) {
            Some((_, line)) => Err(problem(
                format!(
                    "`{}` (line {line}) shares its value through a YAML anchor or alias",
                    self.key.join(".")
                ),
                "write the value out in full there, so that changing it changes nothing else",
            )),
            None => Ok(()),
        }
    }
}

fn block(map: &Tree, depth: usize) -> String {
    let entry = |(key, value): (&String, _)| {
        format!(
            "{}{}:{}",
            "  ".repeat(depth),
            scalar::spell_string(key),
            after_colon(value, depth)
        )
    };
    map.iter().map(entry).collect()
}

fn after_colon(value: &Value, depth: usize) -> String {
    match value {
        Value::Object(map) if is_filled(value) => format!("\n{}", block(map, depth + 1)),
        Value::Array(items) if !items.is_empty() => items.iter().fold("\n".into(), |text, item| {
            format!("{text}{}- {}\n", "  ".repeat(depth + 1), flow(item))
        }),
        _ => format!(" {}\n", flow(value)),
    }
}

fn is_filled(value: &Value) -> bool {
    value
        .as_object()
        .is_some_and(|map| !map.is_empty() && !map.contains_key(OPAQUE))
}

fn flow(value: &Value) -> String {
    match value {
        Value::String(text) => scalar::spell_string(text),
        Value::Number(number) => scalar::spell_number(number),
        Value::Array(items) => format!(
            "[{}]",
            items.iter().map(flow).collect::<Vec<_>>().join(", ")
        ),
        Value::Object(map) => match map.get(OPAQUE).and_then(Value::as_str) {
            Some(spelling) => spelling.to_owned(),
            None => {
                let entry = |(key, value): (&String, _)| {
                    format!("{}: {}", scalar::spell_string(key), flow(value))
                };
                format!(
                    "{{{}}}",
                    map.iter().map(entry).collect::<Vec<_>>().join(", ")
                )
            }
        },
        other => other.to_string(),
    }
}

/// The editor's own quoting follows YAML 1.2, so values are spelt here and handed to it as parsed
/// nodes.
fn parse_value(after_colon: &str) -> Result<YamlNode> {
    let file = YamlFile::from_str(&format!("value:{after_colon}")).ok();
    file.and_then(|file| file.document()?.as_mapping()?.get("value"))
        .context("the new value cannot be written as YAML")
}

fn last_value(node: &Mapping, key: &str) -> Option<YamlNode> {
    node.find_all_entries_by_key(key).last()?.value_node()
}
