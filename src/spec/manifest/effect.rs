//! What a manifest asks to have changed, installed or run.

use std::collections::BTreeMap;

use schemars::JsonSchema;
use serde::{Deserialize, Serialize};
use serde_json::Value;

use super::reference::{Field, Invocation};
use super::template::Condition;
use crate::edit::{Rule, Upsert};
use crate::model::Sha256;

/// One key of `config.yaml`, `.env` or a JSON file, and exactly one rule for it.
#[derive(Serialize, Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
pub struct Edit {
    /// For JSON only. A `*` in place of a folder's name stands for each folder there.
    pub file: Option<String>,
    pub mode: Option<u32>,
    pub key: String,
    set: Option<Value>,
    default: Option<Value>,
    #[serde(default)]
    unset: bool,
    add: Option<Value>,
    remove: Option<Value>,
    upsert: Option<Upsert>,
    rewrite: Option<Rewrite>,
    #[serde(default)]
    when: Condition,
}

#[derive(Clone, Serialize, Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
struct Rewrite {
    pattern: String,
    to: String,
}

impl Edit {
    /// `None` unless exactly one is given.
    pub fn rule(&self) -> Option<Rule> {
        let rules = [
            self.set.clone().map(Rule::Set),
            self.default.clone().map(Rule::Default),
            self.unset.then_some(Rule::Unset),
            self.add.clone().map(Rule::Add),
            self.remove.clone().map(Rule::Remove),
            self.upsert
                .clone()
                .map(|upsert| Rule::Upsert(Box::new(upsert))),
            self.rewrite
                .clone()
                .map(|Rewrite { pattern, to }| Rule::Rewrite { pattern, to }),
        ];
        let mut given = rules.into_iter().flatten();
        match (given.next(), given.next()) {
            (Some(only), None) => Some(only),
            _ => None,
        }
    }
}

/// A text file, with its `text` given here or taken `from` a path in the wheel.
#[derive(Serialize, Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
pub struct ManifestFile {
    pub path: String,
    pub text: Option<String>,
    pub from: Option<String>,
    pub mode: Option<u32>,
    #[serde(default)]
    when: Condition,
}

/// A native program that a plugin needs.
#[derive(Serialize, Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
pub struct Binary {
    pub path: String,
    /// The path in the wheel of a JSON file that lists the wheel's binaries.
    pub checksums: Option<String>,
    #[serde(default)]
    pub platforms: BTreeMap<String, Download>,
    /// Links to it that belong to the plugin, and may replace older ones.
    #[serde(default)]
    pub shims: Vec<String>,
    #[serde(default)]
    when: Condition,
}

/// Where one platform's binary is fetched from.
#[derive(Serialize, Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
pub struct Download {
    pub url: String,
    pub sha256: Sha256,
}

/// A command for the user's `PATH`. It is left out if its place is taken or cannot be written to.
#[derive(Serialize, Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
pub struct Link {
    pub path: String,
    pub to: String,
    #[serde(default)]
    when: Condition,
}

/// Something that only one Hermes profile can have at a time.
#[derive(Clone, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
pub struct Exclusive {
    pub path: String,
    pub what: String,
    pub hint: String,
    #[serde(default, skip_serializing_if = "Condition::is_empty")]
    when: Condition,
}

/// An outside program, of which any one will do.
#[derive(Clone, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
pub struct RequiredProgram {
    pub any: Vec<String>,
    pub hint: String,
    #[serde(default, skip_serializing_if = "Condition::is_empty")]
    when: Condition,
}

/// A command that runs before the gateway starts with a new or changed plugin.
#[derive(Clone, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
pub struct SetupStep {
    pub name: String,
    pub command: Invocation,
    /// Run only if this JSON field has the value that it `equals`.
    #[serde(rename = "if")]
    pub only_if: Option<Field>,
    pub undo: Option<Invocation>,
    /// A file that it writes. Deleting that is its undo.
    pub creates: Option<String>,
    pub hint: Option<String>,
    #[serde(default, skip_serializing_if = "Condition::is_empty")]
    when: Condition,
}
