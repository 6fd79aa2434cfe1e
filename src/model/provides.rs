//! What a plugin gives the agent, what it registered in vain, and how its calls go.

use std::collections::BTreeSet;
use std::fmt;

use anyhow::Result;
use derive_more::Display;
use serde::{Deserialize, Serialize};

/// A hook or a tool that has raised at each of this many calls, and never worked, is broken.
const CALLS_TO_JUDGE: u64 = 3;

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
    /// A platform that Hermes has not started.
    NotStarted,
    /// A platform that Hermes started, and that is not connected now.
    Disconnected,
    /// A platform whose adapter raised as it was made, or that has given up.
    Failed,
    /// Hermes could not be asked.
    Unknown,
}

/// The calls of one hook or tool in the running gateway.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Calls {
    #[serde(flatten)]
    pub item: Item,
    pub calls: u64,
    pub errors: u64,
    pub errors_in_a_row: u64,
    /// The exception's type and place.
    pub last_error: Option<String>,
    /// Whether a server or the machine is behind that exception.
    pub is_outage: bool,
    /// The separate turns in which it raised for a defect in its own code, such as a missing name.
    #[serde(default)]
    pub defect_turns: u64,
    /// The separate turns in which a hook raised, and the model's arguments to a tool may be the cause.
    #[serde(default)]
    pub argument_turns: u64,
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
            (_, ItemKind::Tool) => write!(f, "{} does not reach the model", self.item)?,
            (_, ItemKind::Platform) => write!(f, "{} is not connected", self.item)?,
            _ => write!(f, "{} is not in use", self.item)?,
        }
        write!(f, ": {}", self.reason)
    }
}

impl Calls {
    pub fn has_always_raised(&self) -> bool {
        self.errors == self.calls && self.calls >= CALLS_TO_JUDGE
    }

    /// Whether the errors are the plugin's own. A tool's error may come from the model's arguments or
    /// from the world, so only a defect counts there. A hook that is given those arguments has several turns.
    pub fn is_broken_by_itself(&self) -> bool {
        let is_own = match self.item.kind {
            ItemKind::Tool => self.defect_turns >= CALLS_TO_JUDGE,
            _ => !self.is_outage && !(1..CALLS_TO_JUDGE).contains(&self.argument_turns),
        };
        self.has_always_raised() && is_own
    }

    /// It has never worked, but has been called too seldom to judge.
    pub fn is_in_doubt(&self) -> bool {
        self.errors == self.calls && (1..CALLS_TO_JUDGE).contains(&self.calls)
    }

    pub fn keeps_raising(&self) -> bool {
        self.errors_in_a_row >= CALLS_TO_JUDGE
    }

    pub fn has_worked(&self) -> bool {
        self.calls > self.errors
    }

    /// What has gone wrong, if its last call raised.
    pub fn complaint(&self) -> Option<String> {
        let how_often = match (self.errors_in_a_row, self.has_worked()) {
            (0, _) => return None,
            (1, false) => "its only call".to_owned(),
            (1, true) => "its last call".to_owned(),
            (count, false) => format!("each of its {count} calls"),
            (count, true) => format!("its last {count} calls"),
        };
        Some(format!(
            "{} raised at {how_often}: {}",
            self.item,
            self.last_error.as_deref().unwrap_or("an error")
        ))
    }
}
