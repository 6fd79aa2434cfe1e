//! The parts of the agent that are no plugin of ours, and how each is doing.

use std::fmt;

use serde::{Deserialize, Serialize};

/// What sort of thing a part of the agent is.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
#[serde(rename_all = "lowercase")]
pub enum PartKind {
    Config,
    Model,
    Mcp,
    /// One that hermesctl does not manage.
    Plugin,
    /// One that no managed plugin provides.
    Platform,
    /// The last real turn that was asked for.
    Turn,
}

/// Names one part of the agent, such as one MCP server.
#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
pub struct PartId {
    pub kind: PartKind,
    /// Empty where there is only one of the kind, or where the whole kind is meant.
    pub name: String,
}

/// Whether a part works.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "lowercase")]
pub enum PartState {
    Working,
    Failing,
    Unknown,
}

/// One part of the agent, and how it is doing.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct AgentPart {
    #[serde(flatten)]
    pub id: PartId,
    pub state: PartState,
    pub detail: Option<String>,
    /// Whether it may come right by itself, as when a server is down.
    #[serde(default, skip_serializing)]
    pub is_transient: bool,
    /// It is failing, and has worked before. That makes the agent unhealthy; what never worked is
    /// only a warning.
    #[serde(default)]
    pub lost: bool,
}

impl PartId {
    pub fn only(kind: PartKind) -> Self {
        Self {
            kind,
            name: String::new(),
        }
    }
}

impl fmt::Display for PartId {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let name = self.name.escape_debug();
        match (self.kind, self.name.is_empty()) {
            (PartKind::Config, _) => f.write_str("Hermes's config"),
            (PartKind::Model, _) => f.write_str("the model"),
            (PartKind::Turn, _) => f.write_str("a real turn"),
            (PartKind::Mcp, true) => f.write_str("the MCP servers"),
            (PartKind::Mcp, false) => write!(f, "the MCP server {name}"),
            (PartKind::Plugin, true) => f.write_str("the unmanaged plugins"),
            (PartKind::Plugin, false) => write!(f, "the unmanaged plugin {name}"),
            (PartKind::Platform, _) => write!(f, "the platform {name}"),
        }
    }
}

impl AgentPart {
    pub fn new(id: PartId, state: PartState, detail: Option<String>) -> Self {
        Self {
            id,
            state,
            detail,
            is_transient: false,
            lost: false,
        }
    }

    pub fn works(&self) -> bool {
        self.state == PartState::Working
    }

    /// What is wrong, if anything is.
    pub fn complaint(&self) -> Option<String> {
        let detail = self.detail.as_deref().unwrap_or("Hermes gives no reason");
        match self.state {
            PartState::Working => None,
            PartState::Failing if self.lost => {
                Some(format!("{} no longer works: {detail}", self.id))
            }
            PartState::Failing => Some(format!("{} does not work: {detail}", self.id)),
            PartState::Unknown => Some(format!("{} could not be checked: {detail}", self.id)),
        }
    }

    pub fn fix(&self) -> &'static str {
        match (self.state, self.id.kind) {
            (PartState::Unknown, _) => "remove the cause, then run `hermesctl doctor`",
            (_, PartKind::Config) => "correct it; until then Hermes ignores the whole file",
            (_, PartKind::Model) => {
                "check `model` in config.yaml and its key, or choose one with `hermes model`"
            }
            (_, PartKind::Mcp) => {
                "check it under mcp_servers in config.yaml, then run `hermesctl restart`"
            }
            (_, PartKind::Plugin) => {
                "mend it and run `hermesctl restart`, or take it out of plugins.enabled"
            }
            (_, PartKind::Platform) => "check its settings, and see `hermesctl logs`",
            (_, PartKind::Turn) => "check the model's key and address, and see `hermesctl logs`",
        }
    }
}
