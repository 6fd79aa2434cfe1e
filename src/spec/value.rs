//! Where the value of an input or of a variable comes from.

use std::path::PathBuf;

use schemars::JsonSchema;
use serde::Deserialize;

use crate::model::Period;

/// A value, or the way to get it.
#[derive(Clone, Deserialize)]
#[serde(try_from = "toml::Value")]
pub enum ValueSpec {
    Literal(String),
    Variable(String),
    File(PathBuf),
    Command(ValueCommand),
}

impl TryFrom<toml::Value> for ValueSpec {
    type Error = &'static str;

    fn try_from(value: toml::Value) -> Result<Self, Self::Error> {
        const FORMS: &str = "expected a value, { env = \"VARIABLE\" }, { file = \"PATH\" } or { \
            command = [\"PROGRAM\", ...] }";
        const COMMAND: &str = "expected { command = [\"PROGRAM\", \"ARGUMENT\", ...] }, and \
            perhaps a `timeout` such as \"30s\"";
        match value {
            toml::Value::String(text) => Ok(Self::Literal(text)),
            toml::Value::Array(_) => Err(FORMS),
            toml::Value::Table(table) if table.contains_key("command") => {
                let parsed = table
                    .try_into()
                    .ok()
                    .filter(|command: &ValueCommand| !command.command.is_empty());
                parsed.map(Self::Command).ok_or(COMMAND)
            }
            toml::Value::Table(table) if table.len() != 1 => Err(FORMS),
            toml::Value::Table(table) => match table.into_iter().next() {
                Some((key, toml::Value::String(name))) if key == "env" => Ok(Self::Variable(name)),
                Some((key, toml::Value::String(path))) if key == "file" => {
                    Ok(Self::File(path.into()))
                }
                _ => Err(FORMS),
            },
            other => Ok(Self::Literal(other.to_string())),
        }
    }
}

/// A program that prints the value.
#[derive(Clone, Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
pub struct ValueCommand {
    /// The program, then its arguments. No shell reads them.
    pub command: Vec<String>,
    #[serde(default = "Period::half_minute")]
    pub timeout: Period,
}

impl schemars::JsonSchema for ValueSpec {
    fn schema_name() -> std::borrow::Cow<'static, str> {
        "ValueSpec".into()
    }

    fn json_schema(generator: &mut schemars::SchemaGenerator) -> schemars::Schema {
        let table_with = |key: &str| {
            serde_json::json!({
                "type": "object",
                "properties": { key: { "type": "string" } },
                "required": [key],
                "additionalProperties": false,
            })
        };
        schemars::json_schema!({
            "anyOf": [
                { "type": ["string", "number", "boolean"] },
                table_with("env"),
                table_with("file"),
                generator.subschema_for::<ValueCommand>(),
            ]
        })
    }
}
