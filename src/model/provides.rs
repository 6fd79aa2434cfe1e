//! What a plugin gives the agent, and what it registered in vain.

use std::collections::BTreeSet;
use std::fmt;

use anyhow::Result;
use derive_more::Display;
use serde::{Deserialize, Serialize};

/// What sort of thing a plugin provides.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
#[serde(rename_all = "kebab-case")]
pub enum ItemKind {
    Tool,
    Hook,
    Middleware,
    Command,
    CliCommand,
    Skill,
    Platform,
    Provider,
    McpServer,
    DashboardTab,
    DesktopPart,
    Language,
}

/// One thing that a plugin registers, such as the tool `lookup`.
#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize, Display)]
#[display("the {} `{}`", kind.names().0, name.escape_debug())]
pub struct Item {
    pub kind: ItemKind,
    pub name: String,
}

impl Item {
    /// A provider of which Hermes can have many, as for web search or speech.
    pub fn is_backend(&self) -> bool {
        let job = self.name.split(':').next().unwrap_or_default();
        let sole_jobs = ["memory", "cron", "computer-use", "context", "model"];
        self.kind == ItemKind::Provider && !sole_jobs.contains(&job)
    }
}

/// The items that the agent can use. In JSON it has a list of names for each kind.
#[derive(Clone, Debug, Default, PartialEq)]
pub struct Provides(pub BTreeSet<Item>);

/// An item that the agent cannot use.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Withheld {
    #[serde(flatten)]
    pub item: Item,
    pub cause: Cause,
    #[serde(deserialize_with = "as_printable")]
    pub reason: String,
    #[serde(deserialize_with = "as_printable")]
    pub fix: String,
}

/// The observer quotes plugins' own text.
fn as_printable<'de, D: serde::Deserializer<'de>>(text: D) -> Result<String, D::Error> {
    Ok(super::printable::printable(&String::deserialize(text)?))
}

/// Why Hermes keeps something that a plugin registered from the agent.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "kebab-case")]
pub enum Cause {
    /// Something else has its name.
    Taken,
    MissingVariable,
    /// Its own check says no, which may change by itself.
    Check,
    /// The user's config turns it off.
    SwitchedOff,
    /// Hermes has no use for it as it is.
    Ignored,
    /// A tool that the model cannot use as its schema describes it.
    BadSchema,
    /// A platform that Hermes has not started.
    NotStarted,
    /// A platform that Hermes started, and that is not connected now.
    Disconnected,
    /// A platform whose adapter raised as it was made, or that has given up.
    Failed,
    /// Hermes could not be asked.
    Unknown,
}

impl ItemKind {
    const ALL: [Self; 12] = [
        Self::Tool,
        Self::Hook,
        Self::Middleware,
        Self::Command,
        Self::CliCommand,
        Self::Skill,
        Self::Platform,
        Self::Provider,
        Self::McpServer,
        Self::DashboardTab,
        Self::DesktopPart,
        Self::Language,
    ];

    /// Its name in a sentence, and the name of its list in JSON.
    fn names(self) -> (&'static str, &'static str) {
        match self {
            Self::Tool => ("tool", "tools"),
            Self::Hook => ("hook", "hooks"),
            Self::Middleware => ("middleware", "middleware"),
            Self::Command => ("command", "commands"),
            Self::CliCommand => ("CLI command", "cli_commands"),
            Self::Skill => ("skill", "skills"),
            Self::Platform => ("platform", "platforms"),
            Self::Provider => ("provider", "providers"),
            Self::McpServer => ("MCP server", "mcp_servers"),
            Self::DashboardTab => ("dashboard tab", "dashboard_tabs"),
            Self::DesktopPart => ("desktop part", "desktop_parts"),
            Self::Language => ("language", "languages"),
        }
    }
}

impl Provides {
    fn names_of(&self, kind: ItemKind) -> Vec<&str> {
        self.0
            .iter()
            .filter(|item| item.kind == kind)
            .map(|item| item.name.as_str())
            .collect()
    }

    /// A line for each kind that it has, such as `tools lookup, page`.
    pub fn lines(&self) -> Vec<String> {
        let line = |kind: ItemKind| {
            let names: Vec<String> = self
                .names_of(kind)
                .iter()
                .map(|name| name.escape_debug().to_string())
                .collect();
            let noun = kind.names().0;
            let plural = if names.len() == 1 || kind == ItemKind::Middleware {
                ""
            } else {
                "s"
            };
            (!names.is_empty()).then(|| format!("{noun}{plural} {}", names.join(", ")))
        };
        ItemKind::ALL.into_iter().filter_map(line).collect()
    }
}

impl Serialize for Provides {
    fn serialize<S: serde::Serializer>(&self, serializer: S) -> Result<S::Ok, S::Error> {
        serializer.collect_map(ItemKind::ALL.map(|kind| (kind.names().1, self.names_of(kind))))
    }
}

impl fmt::Display for Withheld {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match (self.cause, self.item.kind) {
            (Cause::Unknown, _) => {
                write!(f, "it is not known whether the agent can use {}", self.item)?
            }
            (Cause::BadSchema, _) => write!(f, "the model cannot use {}", self.item)?,
            (_, ItemKind::Tool) => write!(f, "{} does not reach the model", self.item)?,
            (_, ItemKind::Platform) => write!(f, "{} is not connected", self.item)?,
            _ => write!(f, "{} is not in use", self.item)?,
        }
        write!(f, ": {}", self.reason)
    }
}
