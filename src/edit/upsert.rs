//! Making one item of a list of objects ours, without losing any other.

use anyhow::{Result, bail};
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};
use serde_json::{Map, Value};

/// Finds our item in a list of objects, or adds it, and sets its fields.
#[derive(Clone, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
#[cfg_attr(test, derive(Debug))]
pub struct Upsert {
    /// Sets of fields, tried in order, that pick the item. If none does, the last starts a new
    /// item.
    #[serde(rename = "match")]
    candidates: Vec<Map<String, Value>>,
    set: Map<String, Value>,
    /// Fields for every other item.
    #[serde(default)]
    others: Map<String, Value>,
    keep: Option<Keep>,
}

/// Where there is no list yet, a lone older value beside it becomes its first item.
#[derive(Clone, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
#[cfg_attr(test, derive(Debug))]
struct Keep {
    from: Vec<String>,
    into: String,
    #[serde(default)]
    with: Map<String, Value>,
}

impl Upsert {
    pub(super) fn values_mut(&mut self) -> Vec<&mut Value> {
        self.candidates
            .iter_mut()
            .chain([&mut self.set, &mut self.others])
            .flat_map(Map::values_mut)
            .collect()
    }

    /// `parent` is the object that has, or will have, the list.
    pub(super) fn applied(&self, list: &Value, parent: &Value) -> Result<Vec<Value>> {
        let mut items = match list {
            Value::Array(items) => items.clone(),
            Value::Null => Vec::new(),
            _ => bail!("it is not a list"),
        };
        if let Some(Keep { from, into, with }) = &self.keep
            && items.is_empty()
            && let Some(old) = from
                .iter()
                .map(|key| &parent[key])
                .find(|old| old.as_str().is_some_and(|old| !old.is_empty()))
            && self.set.get(into) != Some(old)
        {
            let mut first = with.clone();
            first.insert(into.clone(), old.clone());
            items.push(first.into());
        }
        // A field that is missing counts as empty.
        let fits = |item: &Value, fields: &Map<_, _>| {
            item.is_object()
                && fields.iter().all(|(key, value): (&String, &Value)| {
                    item.get(key).unwrap_or(&"".into()) == value
                })
        };
        let found = self
            .candidates
            .iter()
            .find_map(|fields| items.iter().position(|item| fits(item, fields)));
        let chosen = found.unwrap_or_else(|| {
            items.push(self.candidates.last().cloned().unwrap_or_default().into());
            items.len() - 1
        });
        for (index, item) in items.iter_mut().enumerate() {
            if let Value::Object(item) = item {
                let fields = if index == chosen {
                    &self.set
                } else {
                    &self.others
                };
                item.extend(fields.clone());
            }
        }
        Ok(items)
    }
}
