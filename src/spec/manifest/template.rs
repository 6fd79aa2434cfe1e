//! `{name}` in a manifest's strings, and the conditions in `when`. There is nothing else to the
//! language.

use std::collections::{BTreeMap, BTreeSet};

use anyhow::Result;
use serde::de::DeserializeOwned;
use serde::{Deserialize, Serialize};
use serde_json::Value;

/// Names that every manifest can use.
pub const WELL_KNOWN: [&str; 10] = [
    // No input can have an underscore, so this one takes no earlier manifest's name.
    "sys_platform",
    "channel",
    "track",
    "hermes-home",
    "hermes-profile",
    "gateway-home",
    "hermes-bin",
    "user-home",
    "site",
    "version",
];
/// Keys whose strings are taken as they are.
pub const VERBATIM: [&str; 3] = ["pattern", "when", "help"];
/// Keys below which a string that is only `{name}` takes that value's type.
const TYPED: [&str; 8] = [
    "set", "default", "add", "remove", "upsert", "equals", "expect", "json",
];

/// Terms that must all hold: `name`, `!name`, `name=value` or `name!=value`.
#[derive(Clone, Default, PartialEq, Serialize, Deserialize)]
#[serde(from = "Terms")]
pub struct Condition(Vec<String>);

#[derive(Deserialize)]
#[serde(
    untagged,
    expecting = "expected a condition such as \"app\", \"!app\" or \"profile=test\", or a list \
        of them"
)]
enum Terms {
    Constant(bool),
    One(String),
    All(Vec<String>),
}

impl From<Terms> for Condition {
    fn from(terms: Terms) -> Self {
        Self(match terms {
            Terms::Constant(true) => Vec::new(),
            // No input has an empty name, so this never holds.
            Terms::Constant(false) => vec![String::new()],
            Terms::One(term) => vec![term],
            Terms::All(terms) => terms,
        })
    }
}

impl Condition {
    pub fn is_empty(&self) -> bool {
        self.0.is_empty()
    }
}

/// The name that a term is about, whether it is negated, and the text that it is compared with.
pub fn split_term(term: &str) -> (&str, bool, Option<&str>) {
    match term.split_once('=') {
        Some((name, text)) => (
            name.trim_end_matches('!').trim(),
            name.ends_with('!'),
            Some(text.trim()),
        ),
        None => (
            term.trim_start_matches('!').trim(),
            term.starts_with('!'),
            None,
        ),
    }
}

/// One stretch of a template: plain text, or a name in braces.
pub enum Piece<'a> {
    Text(&'a str),
    Name(&'a str),
}

/// Braces around anything but a name are plain text, and `{{` is one brace.
pub fn pieces(mut text: &str) -> Vec<Piece<'_>> {
    let mut pieces = Vec::new();
    while let Some((before, rest)) = text.split_once('{') {
        let is_name = |name: &str| {
            !name.is_empty()
                && name
                    .chars()
                    .all(|c| c.is_ascii_alphanumeric() || "-_".contains(c))
        };
        let (piece, after) = match rest.split_once('}') {
            Some((name, after)) if is_name(name) => (Piece::Name(name), after),
            _ => (Piece::Text("{"), rest.strip_prefix('{').unwrap_or(rest)),
        };
        pieces.extend([Piece::Text(before), piece]);
        text = after;
    }
    pieces.push(Piece::Text(text));
    pieces
}

/// Fills in each `{@name}`, which is known only at run time.
pub fn fill_late(text: &str, value_of: impl Fn(&str) -> Option<String>) -> String {
    let mut parts = text.split("{@");
    let first = parts.next().unwrap_or_default().to_owned();
    parts.fold(first, |done, part| match part.split_once('}') {
        Some((name, rest)) => done + &value_of(name).unwrap_or("?".into()) + rest,
        None => done + "{@" + part,
    })
}

pub fn as_text(value: &Value) -> String {
    value
        .as_str()
        .map_or_else(|| value.to_string(), str::to_owned)
}

/// The values of the names that are set.
#[derive(Clone, Default)]
pub struct Scope(pub BTreeMap<String, Value>);

/// A manifest writes its paths with slashes, and Windows gives them back with backslashes.
fn is_same(first: &str, second: &str) -> bool {
    first == second || (cfg!(windows) && first.replace('/', "\\") == second.replace('/', "\\"))
}

impl Scope {
    pub fn holds(&self, condition: &Condition) -> bool {
        condition.0.iter().all(|term| {
            let (name, is_negated, text) = split_term(term);
            let is_true = self.0.get(name).is_some_and(|value| match text {
                Some(text) => self
                    .text(text)
                    .is_some_and(|text| is_same(&text, &as_text(value))),
                None => *value != false,
            });
            is_true != is_negated
        })
    }

    pub fn text(&self, template: &str) -> Option<String> {
        self.fill_text(template, &mut BTreeSet::new())
    }

    /// Each item, filled in, with the names that it used. An item is left out if its `when` does
    /// not hold or it uses a name that is not set.
    pub fn fill<T: Serialize + DeserializeOwned>(
        &self,
        items: &[T],
    ) -> Result<Vec<(T, BTreeSet<String>)>> {
        let mut filled = Vec::new();
        for item in items {
            let mut item = serde_json::to_value(item)?;
            let mut used = BTreeSet::new();
            let when = item
                .as_object_mut()
                .and_then(|item| item.shift_remove("when"));
            let when = Condition(
                when.map(serde_json::from_value)
                    .transpose()?
                    .unwrap_or_default(),
            );
            used.extend(when.0.iter().map(|term| split_term(term).0.to_owned()));
            if self.holds(&when) && self.fill_value(&mut item, false, &mut used).is_some() {
                filled.push((serde_json::from_value(item)?, used));
            }
        }
        Ok(filled)
    }

    pub fn items<T: Serialize + DeserializeOwned>(&self, items: &[T]) -> Result<Vec<T>> {
        Ok(self
            .fill(items)?
            .into_iter()
            .map(|(item, _)| item)
            .collect())
    }

    fn fill_value(
        &self,
        value: &mut Value,
        is_typed: bool,
        used: &mut BTreeSet<String>,
    ) -> Option<()> {
        match value {
            Value::String(text) if text.contains('{') => {
                let name = text
                    .strip_prefix('{')
                    .and_then(|rest| rest.strip_suffix('}'));
                let whole = match name {
                    Some(name) if is_typed => self.0.get(name),
                    _ => None,
                };
                let filled = self.fill_text(text, used)?;
                *value = whole.cloned().unwrap_or(filled.into());
            }
            Value::Array(items) => items
                .iter_mut()
                .try_for_each(|item| self.fill_value(item, is_typed, used))?,
            Value::Object(map) => {
                for (key, inner) in map
                    .iter_mut()
                    .filter(|(key, _)| is_typed || !VERBATIM.contains(&key.as_str()))
                {
                    self.fill_value(inner, is_typed || TYPED.contains(&key.as_str()), used)?;
                }
            }
            _ => {}
        }
        Some(())
    }

    fn fill_text(&self, template: &str, used: &mut BTreeSet<String>) -> Option<String> {
        let fill = |piece| match piece {
            Piece::Text(text) => Some(text.to_owned()),
            Piece::Name(name) => {
                used.insert(name.to_owned());
                self.0.get(name).map(as_text)
            }
        };
        pieces(template).into_iter().map(fill).collect()
    }
}

crate::model::has_schema!(Condition, { "type": ["string", "boolean", "array"], "items": { "type": "string" } });
