//! The ways in which a manifest points at a command, or at a value in a file.

use std::collections::BTreeMap;

use schemars::JsonSchema;
use serde::{Deserialize, Serialize};
use serde_json::Value;

use crate::model::Period;

/// A command that a manifest has us run.
#[derive(Clone, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
pub struct Invocation {
    /// Never given to a shell. If the first word is `-m`, Hermes's Python runs that module of the
    /// plugin.
    pub run: Vec<String>,
    #[serde(default)]
    pub env: BTreeMap<String, String>,
    #[serde(default = "Period::minute")]
    pub timeout: Period,
    /// Fields that its output, as JSON, must have. It must exit with 0 in any case.
    #[serde(default)]
    pub expect: BTreeMap<String, Value>,
}

/// A place in a JSON, YAML or `.env` file, as `a.b`, or `a.list[name=value].b` to pick an item.
#[derive(Clone, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
pub struct Field {
    pub file: String,
    #[serde(default)]
    pub key: String,
    pub equals: Option<Value>,
}
