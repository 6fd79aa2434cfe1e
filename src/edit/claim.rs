//! The facts that we keep true in someone else's file.

use anyhow::{Context as _, Result, bail};
use regex_lite::Regex;
use serde::{Deserialize, Serialize};
use serde_json::{Map, Value};

use super::upsert::Upsert;

/// One key of a shared file, and what must be true of it.
#[derive(Clone, PartialEq, Serialize, Deserialize)]
#[cfg_attr(test, derive(Debug))]
pub struct Claim {
    pub key: Vec<String>,
    pub rule: Rule,
}

/// What a claim demands of its key.
#[derive(Clone, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "kebab-case")]
#[cfg_attr(test, derive(Debug))]
pub enum Rule {
    Set(Value),
    /// Set, unless there is a value already.
    Default(Value),
    Unset,
    /// The list has this item.
    Add(Value),
    /// The list does not have this item.
    Remove(Value),
    Upsert(Box<Upsert>),
    /// A string that matches the regular expression is replaced as a whole.
    Rewrite {
        pattern: String,
        to: String,
    },
}

pub fn lookup<'a>(tree: &'a Value, key: &[impl AsRef<str>]) -> Option<&'a Value> {
    key.iter()
        .try_fold(tree, |node, part| node.get(part.as_ref()))
}

/// Follows `a.b`, where `list[name=value]` picks an item. An empty path is the whole tree.
pub fn select<'a>(tree: &'a Value, path: &str) -> Option<&'a Value> {
    path.split(['.', '[', ']'])
        .filter(|part| !part.is_empty())
        .try_fold(tree, |node, part| match (node, part.split_once('=')) {
            (Value::Array(items), Some((name, text))) => {
                let parsed = text.parse::<Value>().ok();
                items.iter().find(|item| {
                    item[name] == text
                        || item
                            .get(name)
                            .is_some_and(|found| Some(found) == parsed.as_ref())
                })
            }
            (Value::Array(items), None) => items.get(part.parse::<usize>().ok()?),
            _ => node.get(part),
        })
}

fn lookup_mut<'a>(tree: &'a mut Value, key: &[String]) -> Option<&'a mut Value> {
    key.iter().try_fold(tree, |node, part| node.get_mut(part))
}

impl Rule {
    pub fn values_mut(&mut self) -> Vec<&mut Value> {
        match self {
            Self::Set(value) | Self::Default(value) | Self::Add(value) | Self::Remove(value) => {
                vec![value]
            }
            Self::Upsert(upsert) => upsert.values_mut(),
            Self::Unset | Self::Rewrite { .. } => Vec::new(),
        }
    }
}

impl Claim {
    pub fn new(key: &[impl AsRef<str>], rule: Rule) -> Self {
        Self {
            key: key.iter().map(|part| part.as_ref().to_owned()).collect(),
            rule,
        }
    }

    pub fn enforce(&self, tree: &mut Value) -> Result<()> {
        match &self.rule {
            Rule::Set(value) => *self.slot(tree)? = value.clone(),
            Rule::Default(value) => {
                if lookup(tree, &self.key).is_none_or(Value::is_null) {
                    *self.slot(tree)? = value.clone();
                }
            }
            Rule::Upsert(upsert) => {
                let parent = lookup(tree, &self.key[..self.key.len().saturating_sub(1)])
                    .cloned()
                    .unwrap_or_default();
                let slot = self.slot(tree)?;
                *slot = upsert
                    .applied(slot, &parent)
                    .with_context(|| format!("cannot add to `{}`", self.key.join(".")))?
                    .into();
            }
            Rule::Rewrite { pattern, to } => {
                if let Some(Value::String(text)) = lookup_mut(tree, &self.key)
                    && Regex::new(pattern)?.is_match(text)
                {
                    text.clone_from(to);
                }
            }
            Rule::Unset => {
                if let Some((last, parents)) = self.key.split_last()
                    && let Some(Value::Object(map)) = lookup_mut(tree, parents)
                {
                    map.shift_remove(last);
                }
            }
            Rule::Add(item) => {
                let slot = self.slot(tree)?;
                let mut items = as_list(slot);
                if !items.contains(item) {
                    items.push(item.clone());
                }
                *slot = Value::Array(items);
            }
            Rule::Remove(item) => {
                if let Some(Value::Array(items)) = lookup_mut(tree, &self.key) {
                    items.retain(|other| other != item);
                }
            }
        }
        Ok(())
    }

    pub fn holds_in(&self, tree: &Value) -> bool {
        let mut enforced = tree.clone();
        self.enforce(&mut enforced).is_ok() && enforced == *tree
    }

    /// Puts our items where they already stand in `current`, so that nothing moves without need.
    pub fn keep_order(&self, tree: &mut Value, current: &Value) {
        if let (Rule::Add(_), Some(Value::Array(items)), Some(Value::Array(order))) = (
            &self.rule,
            lookup_mut(tree, &self.key),
            lookup(current, &self.key),
        ) {
            let mut rest = std::mem::take(items);
            for item in order {
                items.extend(
                    rest.iter()
                        .position(|other| other == item)
                        .map(|at| rest.remove(at)),
                );
            }
            items.append(&mut rest);
        }
    }

    /// The place for the key's value, with any missing parents made.
    fn slot<'a>(&self, tree: &'a mut Value) -> Result<&'a mut Value> {
        let mut node = tree;
        for (depth, part) in self.key.iter().enumerate() {
            if node.is_null() {
                *node = Value::Object(Map::new());
            }
            let Value::Object(map) = node else {
                bail!(
                    "cannot set `{}`, because `{}` is not a mapping",
                    self.key.join("."),
                    self.key[..depth].join(".")
                )
            };
            node = map.entry(part).or_insert(Value::Null);
        }
        Ok(node)
    }
}

/// The list that was meant, where people wrote `a`, `"a, b"`, `'["a", "b"]'` or `{a: true}` for
/// one.
pub(super) fn as_list(value: &Value) -> Vec<Value> {
    match value {
        Value::Array(items) => items.clone(),
        Value::String(text) => text
            .split(',')
            .map(|name| name.trim_matches(|c: char| c.is_whitespace() || "[]\"'".contains(c)))
            .filter(|name| !name.is_empty())
            .map(Value::from)
            .collect(),
        Value::Object(map) => map
            .iter()
            .filter(|(_, on)| **on != false)
            .map(|(name, _)| name.as_str().into())
            .collect(),
        _ => Vec::new(),
    }
}
