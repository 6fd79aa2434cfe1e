//! JSON files. They have no comments, so keeping the order of keys and the style of the file is all
//! there is to it.

use anyhow::{Result, anyhow, ensure};
use serde::Serialize;
use serde_json::ser::PrettyFormatter;
use serde_json::{Map, Serializer, Value};

use super::text;

pub fn read(text: &str) -> Result<Value> {
    let tree = if text.trim().is_empty() {
        Map::new().into()
    } else {
        serde_json::from_str::<Value>(text).map_err(|error| explain(text, &error))?
    };
    ensure!(tree.is_object(), "line 1: the top level must be an object");
    Ok(tree)
}

fn explain(text: &str, error: &serde_json::Error) -> anyhow::Error {
    let line = text
        .lines()
        .nth(error.line().saturating_sub(1))
        .unwrap_or_default();
    let rest = line
        .get(error.column().saturating_sub(1)..)
        .unwrap_or_default();
    let cause = match rest {
        _ if rest.starts_with(['/', '#']) => " (JSON has no comments)".into(),
        _ if rest.starts_with("NaN") || rest.starts_with("Infinity") => {
            " (JSON has no NaN or Infinity)".into()
        }
        _ => text::oddity(line),
    };
    anyhow!("{error}{cause}")
}

pub fn rewrite(original: &str, tree: &Value) -> Result<String> {
    let indent = original
        .lines()
        .nth(1)
        .map(|line| &line[..line.len() - line.trim_start().len()]);
    let mut bytes = Vec::new();
    let style = PrettyFormatter::with_indent(
        indent
            .filter(|indent| !indent.is_empty())
            .unwrap_or("  ")
            .as_bytes(),
    );
    tree.serialize(&mut Serializer::with_formatter(&mut bytes, style))?;
    // Python's reader refuses a byte order mark.
    Ok(text::styled_like(
        text::without_bom(original),
        &(String::from_utf8(bytes)? + "\n"),
    ))
}
