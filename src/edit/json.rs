//! JSON files. They have no comments, so keeping the order of keys and the style of the file is all there is to it.

use anyhow::{Result, ensure};
use serde::Serialize;
use serde_json::ser::PrettyFormatter;
use serde_json::{Map, Serializer, Value};

use super::text;

pub fn read(text: &str) -> Result<Value> {
    let tree = if text.trim().is_empty() { Map::new().into() } else { serde_json::from_str::<Value>(text)? };
    ensure!(tree.is_object(), "line 1: the top level must be an object");
    Ok(tree)
}

pub fn rewrite(original: &str, tree: &Value) -> Result<String> {
    let indent = original.lines().nth(1).map(|line| &line[..line.len() - line.trim_start().len()]);
    let mut bytes = Vec::new();
    let style = PrettyFormatter::with_indent(indent.filter(|it| !it.is_empty()).unwrap_or("  ").as_bytes());
    tree.serialize(&mut Serializer::with_formatter(&mut bytes, style))?;
    // Python's reader refuses a byte order mark.
    Ok(text::styled_like(text::without_bom(original), &(String::from_utf8(bytes)? + "\n")))
}
