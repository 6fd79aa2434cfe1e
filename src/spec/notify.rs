//! `[[notify]]` in `hermesctl.toml`: who is told of an incident.

use schemars::JsonSchema;
use serde::{Deserialize, Deserializer};

use super::value::ValueSpec;
use super::webhook_format::WebhookFormat;

/// One `[[notify]]` table.
#[derive(Clone, Deserialize, JsonSchema)]
#[serde(try_from = "NotifyTable")]
pub enum NotifySpec {
    Webhook(ValueSpec, Option<WebhookFormat>),
    Command(Vec<String>),
    Hermes(String),
}

/// Who is told of an incident. It has exactly one of `webhook`, `command` and `hermes`.
#[derive(Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
struct NotifyTable {
    /// An address that takes the message as JSON, by POST.
    webhook: Option<ValueSpec>,
    /// The chat service behind `webhook`, where the address does not show it.
    format: Option<WebhookFormat>,
    /// A program and its arguments. It gets the message as JSON on its standard input.
    command: Option<Vec<String>>,
    /// A target of `hermes send`, such as "telegram" or "slack:#ops".
    hermes: Option<String>,
}

impl TryFrom<NotifyTable> for NotifySpec {
    type Error = &'static str;

    fn try_from(table: NotifyTable) -> Result<Self, Self::Error> {
        match (table.webhook, table.command, table.hermes) {
            (Some(address), None, None) => Ok(Self::Webhook(address, table.format)),
            (None, ..) if table.format.is_some() => Err("`format` is only for a `webhook`"),
            (None, Some(words), None) if words.is_empty() => Err("`command` names no program"),
            (None, Some(words), None) => Ok(Self::Command(words)),
            (None, None, Some(target)) if target.trim().is_empty() => {
                Err("`hermes` names no platform, such as \"telegram\"")
            }
            (None, None, Some(target)) => Ok(Self::Hermes(target)),
            _ => Err("each [[notify]] needs exactly one of `webhook`, `command` and `hermes`"),
        }
    }
}

/// Reads all the tables, so that a mistake is shown at the line of its own table.
pub(super) fn read_tables<'de, D: Deserializer<'de>>(
    tables: D,
) -> Result<Vec<NotifySpec>, D::Error> {
    // Without this wrapper, `toml` gives an error of `try_from` the line of the first table.
    #[derive(Deserialize)]
    struct Located(NotifySpec);

    let tables = Vec::<Located>::deserialize(tables)?;
    Ok(tables.into_iter().map(|Located(spec)| spec).collect())
}
