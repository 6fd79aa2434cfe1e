//! The tiers: how far each plugin is proven, from files on disk to the running gateway.

mod checks;
mod heartbeat;
mod invoke;
mod on_disk;
mod receipt;
mod watch;

use std::collections::BTreeMap;
use std::time::Duration;

use checks::{Checked, Checker};
pub use heartbeat::Heartbeat;
pub use invoke::{gateway_env, invoke};
use jiff::Timestamp;
pub use on_disk::{OnDisk, missing_program};
pub use receipt::{EntryState, Receipt};
pub use watch::{first_change, watched};

use crate::control::SupervisorRecord;
use crate::hermes::{Home, Host, gateway};
use crate::model::{GatewayState, PluginStatus, Tier};
use crate::os::{Environment, ProcessId};
use crate::spec::manifest::{OnChange, Remedy};
use crate::state::{Generation, Plugin, State, Unfit};

/// A generation, and the Hermes that should be running it.
#[derive(Clone, Copy)]
pub struct Subject<'a> {
    pub env: &'a Environment,
    pub home: &'a Home,
    /// The same, unless another profile's gateway serves this one.
    pub gateway_home: &'a Home,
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
    pub fault: Option<Fault>,
    pub is_set_aside: bool,
}

/// Why a plugin does not pass a tier.
#[derive(Clone)]
pub struct Fault {
    pub tier: Tier,
    pub error: String,
    pub hint: Option<String>,
    /// Whether there is evidence of failure, so that waiting is no use.
    pub is_final: bool,
    /// At tier 4: which check it is, how long that may fail, and what to do then.
    pub check: usize,
    pub grace: Duration,
    pub remedy: Remedy,
}

impl Fault {
    fn for_now(tier: Tier, error: impl Into<String>) -> Self {
        Self {
            tier,
            error: error.into(),
            hint: None,
            is_final: false,
            check: 0,
            grace: Duration::MAX,
            remedy: Remedy::Wait,
        }
    }

    fn certain(tier: Tier, error: impl Into<String>, hint: impl Into<String>) -> Self {
        Self { hint: Some(hint.into()), is_final: true, ..Self::for_now(tier, error) }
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
        let process = gateway::find(self.gateway_home);
        let is_ready = process.is_some_and(|process| gateway::is_ready(self.gateway_home, process));
        let receipt = process.and_then(|process| Receipt::of(self.state, process));
        let mismatch = process.and_then(|process| self.mismatch(process, receipt.as_ref()));
        let silence =
            process.and_then(|process| Heartbeat::of(self.state, process)).map(|beat| beat.silence(Timestamp::now()));
        let state = match (process, &mismatch) {
            (None, _) => GatewayState::Stopped,
            _ if silence.is_some_and(|silence| silence >= self.state.settings().stale_after.0) => GatewayState::Stale,
            (_, Some(_)) if is_ready || receipt.is_some() => GatewayState::Mismatch,
            _ => GatewayState::Running,
        };
        let assess = |(label, plugin): (&String, &Plugin)| {
            let failing = |fault| Checked { fault: Some(fault), ..Checked::default() };
            let is_unseen = |receipt: Option<&Receipt>| {
                receipt.is_none_or(|it| plugin.entries.keys().all(|name| !it.entries.contains_key(name)))
            };
            if self.is_served()
                && process.is_some()
                && !on_disk.faults.contains_key(label)
                && is_unseen(receipt.as_ref())
            {
                return (label.clone(), PluginHealth::on_demand(plugin, &self.gateway_home.profile));
            }
            let checked = match (on_disk.faults.get(label), process.zip(receipt.as_ref()), &mismatch) {
                (Some(fault), ..) => failing(fault.clone()),
                (_, _, Some(why)) => failing(Fault::for_now(Tier::Loaded, why)),
                (_, None, _) => failing(Fault::for_now(Tier::Loaded, "the gateway is not running")),
                (_, Some((gateway, receipt)), _) => receipt.fault(plugin, is_ready).map(failing).unwrap_or_else(|| {
                    let checker = Checker { subject: self, gateway, receipt, now: Timestamp::now() };
                    let mut checks = plugin.checks.iter().filter(|check| !check.doctor_only).peekable();
                    if checks.peek().is_some() { checker.run(checks) } else { checker.by_kind(plugin) }
                }),
            };
            (label.clone(), PluginHealth::new(plugin, checked))
        };
        let unfit =
            self.generation.origin.unfit.iter().map(|(label, unfit)| (label.clone(), PluginHealth::set_aside(unfit)));
        let plugins = self.generation.content.plugins.iter().map(assess).chain(unfit).collect();
        Health { state, gateway: process, is_ready, mismatch, plugins }
    }

    /// The checks that only `doctor` runs: what passed, and the first failure. They need a live gateway.
    pub fn examine(&self, plugin: &Plugin, gateway: ProcessId) -> (Vec<String>, Option<Fault>) {
        let Some(receipt) = Receipt::of(self.state, gateway) else { return (Vec::new(), None) };
        let checker = Checker { subject: self, gateway, receipt: &receipt, now: Timestamp::now() };
        let checked = checker.run(plugin.checks.iter().filter(|check| check.doctor_only));
        (checked.passed, checked.fault)
    }

    fn is_served(&self) -> bool {
        self.gateway_home != self.home
    }

    fn mismatch(&self, gateway: ProcessId, receipt: Option<&Receipt>) -> Option<String> {
        let Some(receipt) = receipt else {
            return (!self.generation.is_empty() && !self.is_served())
                .then(|| "the gateway has not loaded this generation".into());
        };
        if receipt.generation != self.generation.id {
            return Some(format!("the gateway runs generation {}", receipt.generation.short()));
        }
        if receipt.abi != self.host.abi {
            return Some(format!("the gateway runs on {}, and Hermes now has {}", receipt.abi, self.host.abi));
        }
        // A source install may record only a placeholder for its version.
        let package_changed =
            receipt.packages.iter().filter(|(_, loaded)| *loaded != "0.0.0").find_map(|(package, loaded)| {
                let now = self.host.version_of(package).unwrap_or("none");
                (now != loaded)
                    .then(|| format!("the gateway started with {package} {loaded}, and Hermes now has {now}"))
            });
        package_changed.or_else(|| {
            let (_, before) =
                SupervisorRecord::last(self.state)?.watched.filter(|(process, _)| gateway.descends_from(*process))?;
            let now = watched(self.generation, OnChange::Restart);
            Some(format!("{} has changed since the gateway started", first_change(&before, &now)?))
        })
    }
}

impl PluginHealth {
    fn new(plugin: &Plugin, Checked { fault, passed, warnings, is_live }: Checked) -> Self {
        let tiers = [Tier::Installed, Tier::Enabled, Tier::Loaded].into_iter().chain(is_live.then_some(Tier::Live));
        let detail = if is_live || !passed.is_empty() { passed.join(", ") } else { "no live checks declared".into() };
        let status = PluginStatus {
            version: plugin.version.clone(),
            tier: tiers.filter(|tier| fault.as_ref().is_none_or(|fault| *tier < fault.tier)).max(),
            error: fault.as_ref().map(|fault| fault.error.clone()),
            hint: fault.as_ref().and_then(|fault| fault.hint.clone()),
            healthy: fault.is_none(),
            warnings,
            detail: Some(detail).filter(|detail| fault.is_none() && !detail.is_empty()),
        };
        Self { status, fault, is_set_aside: false }
    }

    /// Up to 0.19, a gateway that serves several profiles loads only its own one's plugins. Later ones load the rest late.
    fn on_demand(plugin: &Plugin, server: &str) -> Self {
        let warning = format!(
            "the gateway of the profile {server} serves this one, and has not loaded it; up to Hermes 0.19 it loads only what {server} has"
        );
        let checked =
            Checked { passed: vec!["loaded only on demand".into()], warnings: vec![warning], ..Checked::default() };
        let mut health = Self::new(plugin, checked);
        health.status.tier = Some(Tier::Enabled);
        health
    }

    fn set_aside(Unfit { version, reason, .. }: &Unfit) -> Self {
        let hint = "`hermesctl update` looks for a version that fits, and `hermesctl remove` takes it out";
        let fault = Fault::certain(Tier::Installed, format!("it no longer fits this Hermes: {reason}"), hint);
        let plugin = Plugin { version: version.clone(), ..Plugin::default() };
        Self { is_set_aside: true, ..Self::new(&plugin, Checked { fault: Some(fault), ..Checked::default() }) }
    }

    /// Whether there is evidence of failure, so that waiting is no use.
    pub fn has_failed(&self) -> bool {
        self.fault.as_ref().is_some_and(|fault| fault.is_final)
    }
}
