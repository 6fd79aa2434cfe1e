//! A file's text together with the tree that its real reader makes of it.

use std::cell::RefCell;
use std::collections::BTreeSet;
use std::path::Path;

use anyhow::{Context as _, Result, ensure};
use serde::{Deserialize, Serialize};
use serde_json::{Map, Value};

use super::{dotenv, json, text, yaml};
use crate::model::Hint;

/// In bytes. Hermes's example config, with all its comments, has less than half of this.
const LONG: usize = 256 << 10;

/// The syntax of a file that we edit.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
#[serde(rename_all = "lowercase")]
pub enum Format {
    /// As PyYAML reads it.
    Yaml,
    /// As python-dotenv reads it, before it expands `${...}`.
    Env,
    Json,
    /// One string, without its final line end.
    Text,
}

/// A file's text, and the values in it.
#[derive(Clone)]
pub struct Document {
    pub format: Format,
    /// `None` if there is no file.
    pub text: Option<String>,
    pub tree: Value,
    /// Set if the tree has only these top-level keys, and a hash in place of the others.
    focus: Option<BTreeSet<String>>,
}

impl Format {
    pub fn of(path: &Path) -> Self {
        match path.extension().and_then(|extension| extension.to_str()) {
            Some("json") => Self::Json,
            Some("yaml" | "yml") => Self::Yaml,
            _ if path.to_string_lossy().ends_with(".env") => Self::Env,
            _ => Self::Text,
        }
    }
}

impl Document {
    /// The tree of a file that we only look at. A file that is not there has an empty one.
    pub fn tree_of(path: &Path) -> Result<Value> {
        Ok(Self::read(path, Format::of(path))?.tree)
    }

    /// Like `tree_of`, but null if the file cannot be read. Use it only where the file's real
    /// reader would ignore such a file too, or where no verdict and no change rests on the answer.
    pub fn peek(path: &Path) -> Value {
        Self::tree_of(path).unwrap_or_default()
    }

    /// `peek`, for a caller that looks only below one top-level key.
    pub fn peek_below(path: &Path, key: &str) -> Value {
        let read = Self::read_for(path, Format::of(path), || Some([key.to_owned()].into()));
        read.map(|document| document.tree).unwrap_or_default()
    }

    pub fn read(path: &Path, format: Format) -> Result<Self> {
        Self::read_for(path, format, || None)
    }

    /// For a caller that looks at and changes only some top-level keys. It is asked for those if the
    /// file is long YAML, and may answer `None` for all.
    pub fn read_for(
        path: &Path,
        format: Format,
        keys: impl FnOnce() -> Option<BTreeSet<String>>,
    ) -> Result<Self> {
        let text = text::read(path)?;
        let focus = if is_long_yaml(format, text.as_deref()) {
            keys()
        } else {
            None
        };
        Self::parse_focused(format, text, focus)
            .with_context(|| format!("{} does not parse", path.display()))
            .hint(
                "correct that line and try again; hermesctl never overwrites a file that it \
                cannot read",
            )
    }

    pub fn parse(format: Format, text: Option<String>) -> Result<Self> {
        Self::parse_focused(format, text, None)
    }

    /// Another text of the same file, read so that the two trees can be compared.
    pub fn parse_alike(&self, text: Option<String>) -> Result<Self> {
        Self::parse_focused(self.format, text, self.focus.clone())
    }

    /// The trees of two texts, for a caller that looks only at how they differ. One that does not
    /// parse is null.
    pub fn trees_to_compare(format: Format, texts: [&Option<String>; 2]) -> [Value; 2] {
        let is_long = texts
            .iter()
            .any(|text| is_long_yaml(format, text.as_deref()));
        let focus = if is_long {
            differing_keys(texts[0], texts[1])
        } else {
            None
        };
        texts.map(|text| {
            let parsed = Self::parse_focused(format, text.clone(), focus.clone());
            parsed.map(|document| document.tree).unwrap_or_default()
        })
    }

    pub fn parse_focused(
        format: Format,
        text: Option<String>,
        focus: Option<BTreeSet<String>>,
    ) -> Result<Self> {
        let tree = match (format, text.as_deref().map(text::without_bom)) {
            (Format::Text, text) => text.map(|text| text.trim_end_matches(['\r', '\n'])).into(),
            (_, None) => Value::Object(Map::new()),
            (Format::Yaml, Some(text)) if focus.is_some() => yaml::read(text, focus.as_ref())?.tree,
            (Format::Yaml, Some(text)) => yaml_tree(text)?,
            (Format::Json, Some(text)) => json::read(text)?,
            (Format::Env, Some(text)) => dotenv::read(text),
        };
        Ok(Self {
            format,
            text,
            tree,
            focus,
        })
    }

    /// Whether the keys that are out of focus are the same in both.
    pub fn has_same_rest(&self, other: &Self) -> bool {
        self.tree.get(yaml::REST) == other.tree.get(yaml::REST)
    }

    /// The first key that a YAML mapping has twice, and the line of its second use.
    pub fn duplicate_key(&self) -> Option<(String, u64)> {
        if self.format != Format::Yaml {
            return None;
        }
        let text = self.text.as_deref()?;
        yaml::read(text::without_bom(text), Some(&BTreeSet::new()))
            .ok()?
            .duplicate
    }

    /// The smallest rewrite that holds `tree`, read back and compared before it is returned.
    /// A value that goes back to what `earlier` held is spelt as it was there.
    pub fn rewritten(&self, tree: &Value, earlier: &Self) -> Result<Self> {
        if *tree == self.tree && !self.is_misread() {
            return Ok(self.clone());
        }
        let text = self.text.as_deref().unwrap_or_default();
        let earlier_text = earlier.text.as_deref().unwrap_or_default();
        let text = match self.format {
            Format::Yaml => yaml::rewrite(text, tree, earlier_text, self.focus.as_ref())?,
            Format::Json => json::rewrite(text, tree)?,
            Format::Text => {
                return Self::parse(self.format, tree.as_str().map(|text| format!("{text}\n")));
            }
            Format::Env => dotenv::rewrite(text, tree, earlier_text)?,
        };
        let result = self
            .parse_alike(Some(text))
            .context("the edited text would not parse")?;
        ensure!(
            result.tree == *tree,
            "the edited text would not hold exactly the intended values"
        );
        Ok(result)
    }

    /// Hermes takes the byte order mark of an `.env` for part of the first key, and Python refuses
    /// one in JSON.
    pub fn is_misread(&self) -> bool {
        matches!(self.format, Format::Env | Format::Json)
            && self
                .text
                .as_deref()
                .is_some_and(|text| text.starts_with(text::BOM))
    }
}

pub fn is_long_yaml(format: Format, text: Option<&str>) -> bool {
    format == Format::Yaml && text.is_some_and(|text| text.len() > LONG)
}

/// The top-level keys in which two YAML texts differ. `None` if either does not parse.
pub fn differing_keys(first: &Option<String>, second: &Option<String>) -> Option<BTreeSet<String>> {
    let [first, second] = [first, second].map(|text| text.as_deref().unwrap_or_default());
    yaml::differing_keys(first, second).ok()
}

/// Many parts look at `config.yaml`, so the last result is kept, unless that would take much room.
fn yaml_tree(text: &str) -> Result<Value> {
    thread_local!(static LAST: RefCell<Option<(String, Value)>> = const { RefCell::new(None) });
    const SHORT: usize = 1 << 10;
    if let Some(tree) =
        LAST.with_borrow(|last| Some(last.as_ref().filter(|(seen, _)| seen == text)?.1.clone()))
    {
        return Ok(tree);
    }
    let tree = yaml::read(text, None)?.tree;
    if (SHORT..=LONG).contains(&text.len()) {
        LAST.set(Some((text.to_owned(), tree.clone())));
    }
    Ok(tree)
}
