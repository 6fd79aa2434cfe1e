//! The components of the agent that are no plugin of ours, and how each is doing.

use std::fmt;

use serde::{Deserialize, Serialize};

/// What sort of thing a component of the agent is.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
#[serde(rename_all = "lowercase")]
pub enum ComponentKind {
    Config,
    Model,
    Mcp,
    /// One that hermesctl does not manage.
    Plugin,
    /// One that no managed plugin provides.
    Platform,
    /// One of Hermes's own.
    Tool,
    /// A key of `config.yaml` that seems to have a slip in it.
    Setting,
    /// The last real turn that was asked for.
    Turn,
}

/// Names one component of the agent, such as one MCP server.
#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
pub struct ComponentId {
    pub kind: ComponentKind,
    /// Empty where there is only one of the kind, or where the whole kind is meant.
    pub name: String,
}

/// Whether a component works.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "lowercase")]
pub enum ComponentState {
    Working,
    Failing,
    Unknown,
}

/// One component of the agent, and how it is doing.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Component {
    #[serde(flatten)]
    pub id: ComponentId,
    pub state: ComponentState,
    pub detail: Option<String>,
    /// Whether it may come right by itself, as when a server is down.
    #[serde(default, skip_serializing)]
    pub is_transient: bool,
    /// It is failing, and has worked before. That makes the agent unhealthy; what never worked is
    /// only a warning.
    #[serde(default)]
    pub lost: bool,
}

impl ComponentId {
    pub fn only(kind: ComponentKind) -> Self {
        Self {
            kind,
            name: String::new(),
        }
    }
}

impl fmt::Display for ComponentId {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let name = self.name.escape_debug();
        match (self.kind, self.name.is_empty()) {
            (ComponentKind::Config, _) => f.write_str("Hermes's config"),
            (ComponentKind::Model, _) => f.write_str("the model"),
            (ComponentKind::Turn, _) => f.write_str("a real turn"),
            (ComponentKind::Mcp, true) => f.write_str("the MCP servers"),
            (ComponentKind::Mcp, false) => write!(f, "the MCP server {name}"),
            (ComponentKind::Plugin, true) => f.write_str("the unmanaged plugins"),
            (ComponentKind::Plugin, false) => write!(f, "the unmanaged plugin {name}"),
            (ComponentKind::Platform, _) => write!(f, "the platform {name}"),
            (ComponentKind::Tool, _) => write!(f, "Hermes's tool {name}"),
            (ComponentKind::Setting, _) => write!(f, "the setting {name}"),
        }
    }
}

impl Component {
    pub fn new(id: ComponentId, state: ComponentState, detail: Option<String>) -> Self {
        Self {
            id,
            state,
            detail,
            is_transient: false,
            lost: false,
        }
    }

    pub fn works(&self) -> bool {
        self.state == ComponentState::Working
    }

    /// What is wrong, if anything is.
    pub fn complaint(&self) -> Option<String> {
        let detail = self.detail.as_deref().unwrap_or("Hermes gives no reason");
        match self.state {
            ComponentState::Working => None,
            ComponentState::Failing if self.lost => {
                Some(format!("{} no longer works: {detail}", self.id))
            }
            ComponentState::Failing if self.id.kind == ComponentKind::Setting => {
                Some(format!("{} seems wrong: {detail}", self.id))
            }
            ComponentState::Failing => Some(format!("{} does not work: {detail}", self.id)),
            ComponentState::Unknown => Some(format!("{} could not be checked: {detail}", self.id)),
        }
    }

    pub fn fix(&self) -> &'static str {
        match (self.state, self.id.kind) {
            (ComponentState::Unknown, _) => "remove the cause, then run `hermesctl doctor`",
            (_, ComponentKind::Config) => "correct it; until then Hermes ignores the whole file",
            (_, ComponentKind::Model) => {
                "check `model` in config.yaml and its key, or choose one with `hermes model`"
            }
            (_, ComponentKind::Mcp) => {
                "check it under mcp_servers in config.yaml, then run `hermesctl restart`"
            }
            (_, ComponentKind::Plugin) => {
                "mend it and run `hermesctl restart`, or take it out of plugins.enabled"
            }
            (_, ComponentKind::Platform) => "check its settings, and see `hermesctl logs`",
            (_, ComponentKind::Tool) if self.id.name == "terminal" => {
                "check `terminal` in config.yaml, and that its backend is installed and running"
            }
            (_, ComponentKind::Tool) => "remove that plugin, or ask its author to rename the tool",
            (_, ComponentKind::Setting) => "correct it in hermesctl.toml, or else in config.yaml",
            (_, ComponentKind::Turn) => {
                "check the model's key and address, and see `hermesctl logs`"
            }
        }
    }
}
