//! TOML into types, with errors that point at the place.

use std::collections::BTreeMap;

use anyhow::Result;
use serde::de::{DeserializeOwned, IgnoredAny};
use toml::Spanned;
use toml::de::{DeTable, ValueDeserializer};

use crate::edit::text;
use crate::model::{problem, suggest};

/// Serde's messages use Rust's terms. These are our replacements for them.
const WORDING: [(&str, &str); 5] = [
    ("unknown field", "unknown key"),
    ("missing field", "missing key"),
    ("unknown variant", "unknown value"),
    ("expected u32", "expected a whole number"),
    ("expected u64", "expected a whole number"),
];

/// `name` says where the text came from. The faulty line is not quoted, since it may hold a secret.
pub fn parse_toml<T: DeserializeOwned>(text: &str, name: &str) -> Result<T> {
    let text = text::without_bom(text);
    toml::from_str(text).map_err(|error| explain_error(text, name, &error))
}

/// Like `parse_toml`, for the value of one top-level key, which may be missing.
pub(super) fn parse_key<T: DeserializeOwned + Default>(
    text: &str,
    name: &str,
    key: &str,
) -> Result<T> {
    let text = text::without_bom(text);
    let parse = || match DeTable::parse(text)?.into_inner().remove(key) {
        Some(value) => T::deserialize(ValueDeserializer::from(value)),
        None => Ok(T::default()),
    };
    parse().map_err(|error| explain_error(text, name, &error))
}

pub(super) fn ensure_known_keys(text: &str, name: &str, known: &[&str]) -> Result<()> {
    let keys: BTreeMap<Spanned<String>, IgnoredAny> = parse_toml(text, name)?;
    let Some(unknown) = keys
        .keys()
        .find(|key| !known.contains(&key.get_ref().as_str()))
    else {
        return Ok(());
    };
    let message = format!(
        "unknown key `{unknown}`, expected one of `{}`",
        known.join("`, `")
    );
    Err(error_at(
        text::without_bom(text),
        name,
        unknown.span().start,
        &message,
    ))
}

fn explain_error(text: &str, name: &str, error: &toml::de::Error) -> anyhow::Error {
    let mut message = error.message().trim().to_owned();
    for (theirs, ours) in WORDING {
        message = message.replace(theirs, ours);
    }
    error_at(
        text,
        name,
        error.span().map_or(0, |span| span.start),
        &message,
    )
}

fn error_at(text: &str, name: &str, offset: usize, message: &str) -> anyhow::Error {
    let line = text
        .lines()
        .nth(text.get(..offset).unwrap_or(text).matches('\n').count())
        .unwrap_or_default();
    let what = format!(
        "{name}, {}: {message}{}",
        place(text, offset),
        text::oddity(line)
    );
    let mut quoted = message.split('`').skip(1).step_by(2);
    let meant = match quoted.next() {
        Some(typed) if message.starts_with("unknown") => suggest(typed, quoted),
        _ => None,
    };
    match meant {
        Some(meant) => problem(what, format!("did you mean `{meant}`?")),
        None => problem(what, "correct that line and try again"),
    }
}

/// The line and column of a byte offset.
pub(super) fn place(text: &str, offset: usize) -> String {
    let before = text.get(..offset).unwrap_or(text);
    let column = before
        .rsplit('\n')
        .next()
        .unwrap_or_default()
        .chars()
        .count()
        + 1;
    format!("line {}, column {column}", before.matches('\n').count() + 1)
}
