//! A file's text together with the tree that its real reader makes of it.

use std::cell::RefCell;
use std::path::Path;

use anyhow::{Context as _, Result, ensure};
use serde::{Deserialize, Serialize};
use serde_json::{Map, Value};

use super::{dotenv, json, text, yaml};
use crate::model::Hint;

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

    /// The same, but null if the file cannot be read. Use it only where the file's real reader
    /// would ignore such a file too, or where no verdict and no change rests on the answer.
    pub fn peek(path: &Path) -> Value {
        Self::tree_of(path).unwrap_or_default()
    }

    pub fn read(path: &Path, format: Format) -> Result<Self> {
        Self::parse(format, text::read(path)?)
            .with_context(|| format!("{} does not parse", path.display()))
            .hint(
                "correct that line and try again; hermesctl never overwrites a file that it \
                cannot read",
            )
    }

    pub fn parse(format: Format, text: Option<String>) -> Result<Self> {
        let tree = match (format, text.as_deref().map(text::without_bom)) {
            (Format::Text, text) => text.map(|text| text.trim_end_matches(['\r', '\n'])).into(),
            (_, None) => Value::Object(Map::new()),
            (Format::Yaml, Some(text)) => yaml_tree(text)?,
            (Format::Json, Some(text)) => json::read(text)?,
            (Format::Env, Some(text)) => dotenv::read(text),
        };
        Ok(Self { format, text, tree })
    }

    /// The first key that a YAML mapping has twice, and the line of its second use.
    pub fn duplicate_key(&self) -> Option<(String, u64)> {
        let text = self
            .text
            .as_deref()
            .filter(|_| self.format == Format::Yaml)?;
        yaml::read(text::without_bom(text)).ok()?.duplicate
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
            Format::Yaml => yaml::rewrite(text, tree, earlier_text)?,
            Format::Json => json::rewrite(text, tree)?,
            Format::Text => {
                return Self::parse(self.format, tree.as_str().map(|text| format!("{text}\n")));
            }
            Format::Env => dotenv::rewrite(text, tree, earlier_text)?,
        };
        let result =
            Self::parse(self.format, Some(text)).context("the edited text would not parse")?;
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

/// Many parts look at `config.yaml`, which is often long, so the last result is kept.
fn yaml_tree(text: &str) -> Result<Value> {
    thread_local!(static LAST: RefCell<Option<(String, Value)>> = const { RefCell::new(None) });
    const SHORT: usize = 1 << 10;
    if let Some(tree) =
        LAST.with_borrow(|last| Some(last.as_ref().filter(|(seen, _)| seen == text)?.1.clone()))
    {
        return Ok(tree);
    }
    let tree = yaml::read(text)?.tree;
    if text.len() > SHORT {
        LAST.set(Some((text.to_owned(), tree.clone())));
    }
    Ok(tree)
}
