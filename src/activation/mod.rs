//! The tiers: how far each plugin is proven, from files on disk to the running gateway.

mod on_disk;
mod receipt;

use std::collections::BTreeMap;

pub use on_disk::OnDisk;
pub use receipt::{EntryState, Receipt};

use crate::hermes::{Home, Host, gateway};
use crate::model::{GatewayState, PluginStatus, Tier};
use crate::os::ProcessId;
use crate::state::{Generation, Plugin, State};

/// A generation, and the Hermes that should be running it.
#[derive(Clone, Copy)]
pub struct Subject<'a> {
    pub home: &'a Home,
    pub state: &'a State,
    pub host: &'a Host,
    pub generation: &'a Generation,
}

#[derive(Clone)]
pub struct Health {
    pub state: GatewayState,
    pub gateway: Option<ProcessId>,
    pub is_ready: bool,
    /// Why the gateway cannot show that it runs this generation on today's host.
    pub mismatch: Option<String>,
    pub plugins: BTreeMap<String, PluginHealth>,
}

#[derive(Clone)]
pub struct PluginHealth {
    pub status: PluginStatus,
    /// Whether there is evidence of failure, so that waiting is no use.
    pub has_failed: bool,
}

/// Why a plugin does not pass a tier.
#[derive(Clone)]
pub struct Fault {
    pub tier: Tier,
    pub error: String,
    pub hint: Option<String>,
    pub is_final: bool,
}

impl Fault {
    fn certain(tier: Tier, error: impl Into<String>, hint: impl Into<String>) -> Self {
        Self { tier, error: error.into(), hint: Some(hint.into()), is_final: true }
    }

    fn for_now(tier: Tier, error: impl Into<String>) -> Self {
        Self { tier, error: error.into(), hint: None, is_final: false }
    }
}

impl Health {
    pub fn is_ok(&self) -> bool {
        self.state == GatewayState::Running
            && self.is_ready
            && self.plugins.values().all(|plugin| plugin.status.healthy)
    }
}

impl Subject<'_> {
    pub fn assess(&self) -> Health {
        self.assess_gateway(&OnDisk::inspect(self))
    }

    /// For callers that ask again and again, and know that the files have not changed.
    pub fn assess_gateway(&self, on_disk: &OnDisk) -> Health {
        let process = gateway::find(self.home);
        let is_ready = process.is_some_and(|process| gateway::is_ready(self.home, process));
        let receipt = process.and_then(|process| Receipt::of(self.state, process));
        let mismatch = process.and_then(|_| self.mismatch(receipt.as_ref()));
        let state = match (process, &mismatch) {
            (None, _) => GatewayState::Stopped,
            (_, Some(_)) if is_ready || receipt.is_some() => GatewayState::Mismatch,
            _ => GatewayState::Running,
        };
        let assess = |(label, plugin): (&String, &Plugin)| {
            let in_gateway = || match (process, &mismatch, &receipt) {
                (None, ..) => Some(Fault::for_now(Tier::Loaded, "the gateway is not running")),
                (_, Some(why), _) => Some(Fault::for_now(Tier::Loaded, why)),
                (_, None, receipt) => receipt.as_ref()?.fault(plugin, is_ready),
            };
            (label.clone(), PluginHealth::new(plugin, on_disk.faults.get(label).cloned().or_else(in_gateway)))
        };
        let plugins = self.generation.content.plugins.iter().map(assess).collect();
        Health { state, gateway: process, is_ready, mismatch, plugins }
    }

    fn mismatch(&self, receipt: Option<&Receipt>) -> Option<String> {
        let Some(receipt) = receipt else {
            return (!self.generation.is_empty()).then(|| "the gateway has not loaded this generation".into());
        };
        if receipt.generation != self.generation.id {
            return Some(format!("the gateway runs generation {}", receipt.generation.short()));
        }
        if receipt.abi != self.host.abi {
            return Some(format!("the gateway runs on {}, and Hermes now has {}", receipt.abi, self.host.abi));
        }
        receipt.packages.iter().find_map(|(package, loaded)| {
            let now = self.host.version_of(package).unwrap_or("none");
            (now != loaded).then(|| format!("the gateway started with {package} {loaded}, and Hermes now has {now}"))
        })
    }
}

impl PluginHealth {
    fn new(plugin: &Plugin, fault: Option<Fault>) -> Self {
        let tiers = [Tier::Installed, Tier::Enabled, Tier::Loaded];
        let status = PluginStatus {
            version: plugin.version.clone(),
            tier: tiers.into_iter().rfind(|tier| fault.as_ref().is_none_or(|fault| *tier < fault.tier)),
            error: fault.as_ref().map(|fault| fault.error.clone()),
            hint: fault.as_ref().and_then(|fault| fault.hint.clone()),
            healthy: fault.is_none(),
            detail: fault.is_none().then(|| "no live checks declared".into()),
        };
        Self { status, has_failed: fault.is_some_and(|fault| fault.is_final) }
    }
}
