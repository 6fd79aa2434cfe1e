//! The words that describe a gateway and its plugins. Their JSON spellings are part of the
//! interface.

use std::fmt;

use derive_more::Display;
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use super::calls::Calls;
use super::provides::{Provides, Withheld};

/// How far a plugin is proven. Each tier needs those before it.
#[derive(
    Clone,
    Copy,
    Debug,
    PartialEq,
    Eq,
    PartialOrd,
    Ord,
    Serialize,
    Deserialize,
    clap::ValueEnum,
    JsonSchema,
    Display,
)]
#[serde(rename_all = "lowercase")]
#[display(rename_all = "lowercase")]
pub enum Tier {
    /// Its files match their hashes and its requirements hold
    #[value(alias = "1")]
    Installed,
    /// The profile's config enables it, and nothing shadows it
    #[value(alias = "2")]
    Enabled,
    /// Its `register` returned inside the running gateway
    #[value(alias = "3")]
    Loaded,
    /// The checks in its manifest pass
    #[value(alias = "4")]
    Live,
}

impl Tier {
    pub fn below(self) -> Option<Self> {
        [Self::Installed, Self::Enabled, Self::Loaded]
            .into_iter()
            .rfind(|tier| *tier < self)
    }
}

/// The `state` of `status --json`.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize, Display)]
#[serde(rename_all = "lowercase")]
#[display(rename_all = "lowercase")]
pub enum GatewayState {
    Running,
    /// Alive, but its event loop has gone silent.
    Stale,
    Stopped,
    /// Running, but not this generation on today's host.
    Mismatch,
    /// The files that would tell cannot be read.
    Unknown,
}

/// A unit, job or task, or another supervisor.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct Service {
    pub manager: Manager,
    pub name: String,
}

/// A service manager.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "kebab-case")]
pub enum Manager {
    SystemdUser,
    SystemdSystem,
    Launchd,
    Tasks,
    /// Something that restarts the gateway when it ends, and takes no commands from us.
    Other,
}

impl Manager {
    pub fn is_systemd(self) -> bool {
        matches!(self, Self::SystemdUser | Self::SystemdSystem)
    }
}

impl fmt::Display for Service {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let kind = match self.manager {
            Manager::SystemdUser => "the systemd user unit ",
            Manager::SystemdSystem => "the systemd unit ",
            Manager::Launchd => "the launchd agent ",
            Manager::Tasks => "the scheduled task ",
            Manager::Other => "",
        };
        write!(f, "{kind}{}", self.name)
    }
}

/// One plugin in `status --json`.
#[derive(Clone, Debug, Default, PartialEq, Serialize)]
pub struct PluginStatus {
    pub version: String,
    /// The highest tier passed.
    pub tier: Option<Tier>,
    pub error: Option<String>,
    pub hint: Option<String>,
    pub healthy: bool,
    /// What is amiss without making it unhealthy.
    pub warnings: Vec<String>,
    /// What the checks found, or that there are none.
    pub detail: Option<String>,
    /// Whether it is not healthy only because something could not be read.
    pub unknown: bool,
    /// `None` where the gateway has not said.
    pub provides: Option<Provides>,
    pub withheld: Vec<Withheld>,
    pub calls: Vec<Calls>,
    /// The variables that it requires and the gateway lacks.
    pub missing_variables: Vec<String>,
}
