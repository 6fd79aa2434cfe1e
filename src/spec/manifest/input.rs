//! What the user tells a plugin.

use anyhow::Result;
use schemars::JsonSchema;
use serde::Deserialize;
use serde_json::Value;

use super::reference::Field;
use super::template::Condition;
use crate::model::problem;

/// One value that the user can give a plugin.
#[derive(Clone, Default, Deserialize, JsonSchema)]
#[serde(default, deny_unknown_fields, rename_all = "kebab-case")]
pub struct Input {
    #[serde(rename = "type")]
    pub kind: InputType,
    pub help: String,
    pub default: Option<Value>,
    /// `true`, or a condition.
    pub required: Option<Condition>,
    /// Places where the plugin may have the value already, which makes a required input optional.
    pub found_in: Vec<Field>,
    pub secret: bool,
    /// A second name for its flag.
    pub flag: Option<String>,
    pub variable: Option<String>,
    /// The plugin's own commands may change the value later, and are not overruled.
    pub set_once: bool,
    pub choices: Vec<String>,
    /// A folder whose subfolders' names are choices too.
    pub choices_from: Option<String>,
    pub strip_prefix: Option<String>,
    /// A boolean that is not stored: when it is off, `install` acts as with `--no-verify`.
    pub verifies: bool,
}

/// How an input's text is read.
#[derive(Clone, Copy, Default, PartialEq, Eq, Deserialize, JsonSchema)]
#[serde(rename_all = "lowercase")]
pub enum InputType {
    #[default]
    String,
    Boolean,
    Integer,
    /// A program's name, or a path.
    Program,
    /// A trial never uses the user's own.
    Folder,
}

impl InputType {
    /// The text as a value of this type. The message does not repeat the text, which may be secret.
    pub fn parse(self, text: &str) -> Result<Value> {
        match (self, text.to_lowercase().as_str()) {
            (Self::Boolean, "1" | "true" | "yes" | "on") => Ok(true.into()),
            (Self::Boolean, "0" | "false" | "no" | "off") => Ok(false.into()),
            (Self::Boolean, _) => Err(problem(
                "it is neither true nor false",
                "give true or false",
            )),
            (Self::Integer, _) => text
                .parse::<i64>()
                .map(Value::from)
                .map_err(|_| problem("it is not a whole number", "give digits")),
            _ => Ok(text.into()),
        }
    }

    pub fn is_path(self, text: &str) -> bool {
        self == Self::Folder || (self == Self::Program && text.contains(['/', '\\']))
    }
}
