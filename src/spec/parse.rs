//! TOML into types, with errors that point at the place.

use anyhow::Result;
use serde::de::DeserializeOwned;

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
    toml::from_str(text).map_err(|error| {
        let offset = error.span().map_or(0, |span| span.start);
        explain_error(text, name, &error, offset)
    })
}

pub(super) fn explain_error(
    text: &str,
    name: &str,
    error: &toml::de::Error,
    offset: usize,
) -> anyhow::Error {
    let mut message = error.message().trim().to_owned();
    for (theirs, ours) in WORDING {
        message = message.replace(theirs, ours);
    }
    if message == "duplicate key"
        && let Some(key) = error.span().and_then(|span| text.get(span))
    {
        message += &format!(" `{key}`; the file has it already, further up");
    }
    error_at(text, name, offset, &message)
}

pub(super) fn error_at(text: &str, name: &str, offset: usize, message: &str) -> anyhow::Error {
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
        None if message.starts_with("there is no file") => {
            problem(what, "put that file there, or correct the line")
        }
        None if message.starts_with("Not a valid package") => problem(
            what,
            "`package` takes a name on an index; a folder goes under `path`, and a wheel under `wheel`",
        ),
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

#[cfg(test)]
mod tests {
    use super::*;
    use crate::model::{PackageName, explain};

    #[test]
    fn a_common_slip_is_named() {
        type Names =
            std::collections::BTreeMap<String, std::collections::BTreeMap<String, PackageName>>;
        let said = |text| {
            let (what, hint) = explain(&parse_toml::<Names>(text, "file").unwrap_err());
            what + &hint.unwrap()
        };
        assert!(said("[soul]\n[soul]\n").contains("duplicate key `soul`"));
        assert!(said("[tides]\npackage = \"/src/tides\"\n").contains("goes under `path`"));
    }
}
