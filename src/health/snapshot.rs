//! Reads the gateway's files and its receipt, for one profile and one generation.

use std::time::Duration;

use super::assessor::Assessor;
use super::observed::ObserverReport;
use super::receipt::Receipt;
use super::watch::{first_change, watched};
use crate::hermes::gateway::{self, GatewayRecord, PlatformState};
use crate::hermes::{DEFAULT_PROFILE, Pinned, Platforms, shared};
use crate::model::explain;
use crate::os::{ProcessId, files};
use crate::spec::OnChange;
use crate::state::SupervisorRecord;

/// What is known of the gateway at one moment.
#[derive(Default)]
pub struct GatewaySnapshot {
    pub process: Option<ProcessId>,
    pub is_ready: bool,
    pub receipt: Option<Receipt>,
    /// This profile's.
    pub platforms: Platforms,
    pub mismatch: Option<String>,
    pub unknown: Option<String>,
    /// The setting of that name, if there is a process.
    pub stale_after: Duration,
}

impl GatewaySnapshot {
    /// What the observer has found, if it is about this generation.
    pub fn observed(&self) -> Option<&ObserverReport> {
        if self.mismatch.is_some() {
            return None;
        }
        self.receipt.as_ref()?.observed.as_ref()
    }
}

impl Assessor<'_> {
    pub fn snapshot_gateway(&self) -> GatewaySnapshot {
        if self.is_served() && shared::is_parked(self.home) {
            return GatewaySnapshot::default();
        }
        let found = gateway::find(self.gateway_home);
        let unreadable = gateway::unreadable(self.gateway_home, found);
        let Some(process) = found else {
            return GatewaySnapshot {
                unknown: unreadable,
                ..GatewaySnapshot::default()
            };
        };
        let record = gateway::state_of(self.gateway_home, process).unwrap_or_default();
        let (receipt, mismatch, unknown) = match Receipt::of_gateway(self.state, process) {
            Ok(receipt) => {
                let mismatch = self
                    .why_not_served(&record)
                    .or_else(|| self.mismatch(process, receipt.as_ref()));
                (receipt, mismatch, unreadable)
            }
            Err(error) => (None, None, Some(explain(&error).0)),
        };
        // For a moment a new gateway shows the last one's `running`, so where we have code inside,
        // that has to agree.
        let has_started = |receipt: &Receipt| {
            let is_observed = receipt.serves(self.generation) && self.has_observer(receipt);
            !is_observed
                || receipt
                    .observed
                    .as_ref()
                    .is_some_and(|observed| observed.is_started)
        };
        let inherited = receipt
            .as_ref()
            .filter(|receipt| !receipt.is_plugin_host)
            .and_then(|receipt| receipt.inherited_platforms.as_ref());
        let platforms = record.platforms(process, inherited);
        let mut platforms = gateway::platforms_of(platforms, self.name_as_secondary(&record));
        let observed = receipt.iter().filter_map(|it| it.observed.as_ref());
        for name in observed.flat_map(|it| &it.live_platforms) {
            platforms
                .entry(name.clone())
                .or_insert_with(PlatformState::connected);
        }
        GatewaySnapshot {
            process: Some(process),
            stale_after: self.state.settings().stale_after.0,
            is_ready: record.is_running() && receipt.as_ref().is_none_or(has_started),
            platforms,
            receipt,
            mismatch,
            unknown,
        }
    }

    pub fn is_served(&self) -> bool {
        self.gateway_home != self.home
    }

    /// Up to 0.19, a shared gateway loads only the general plugins of the profile that launched it.
    pub fn gets_no_plugins_of_its_own(&self) -> bool {
        self.is_served() && !self.host.features.loads_each_profile
    }

    /// Where plugins are isolated, only a startup hook brings our observer into the gateway, and
    /// Hermes calls none for a served profile.
    pub fn has_observer(&self, receipt: &Receipt) -> bool {
        let is_expected = receipt.runtime.is_some() || receipt.observed.is_some();
        is_expected && !(receipt.is_plugin_host && self.is_served())
    }

    /// Later versions count the default profile as the primary one, whichever has launched them.
    fn name_as_secondary(&self, record: &GatewayRecord) -> Option<&str> {
        let serves_default = || {
            record
                .served_profiles()
                .iter()
                .any(|it| it == DEFAULT_PROFILE)
        };
        let is_secondary = if self.host.features.shares_gateway {
            self.home.profile != DEFAULT_PROFILE && (self.is_served() || serves_default())
        } else {
            self.is_served()
        };
        is_secondary.then_some(&self.home.profile)
    }

    /// Whether the running gateway leaves this served profile out.
    pub fn is_turned_away(&self) -> bool {
        let record = || gateway::state_of(self.gateway_home, gateway::find(self.gateway_home)?);
        self.is_served() && record().is_some_and(|it| self.why_not_served(&it).is_some())
    }

    fn why_not_served(&self, record: &GatewayRecord) -> Option<String> {
        let is_left_out = || !record.served_profiles().contains(&self.home.profile);
        if !self.is_served() || !record.is_running() || !is_left_out() {
            return None;
        }
        let reason = record.multiplex_standalone_reason.as_ref();
        let reason = reason.map(|it| format!(" (as it started: {it})"));
        Some(format!(
            "the gateway does not serve this profile{}",
            reason.unwrap_or_default()
        ))
    }

    fn mismatch(&self, gateway: ProcessId, receipt: Option<&Receipt>) -> Option<String> {
        let Some(receipt) = receipt else {
            // In a served profile, only a plugin's loader can leave a receipt.
            let has_loader = !self.generation.content.plugins.is_empty();
            let expects_one = if self.is_served() {
                has_loader && !self.gets_no_plugins_of_its_own()
            } else {
                !self.generation.is_empty()
            };
            return expects_one.then(|| "the gateway has not loaded this generation".into());
        };
        if !receipt.serves(self.generation) {
            return Some(format!(
                "the gateway runs generation {}",
                receipt.generation.short()
            ));
        }
        let has_started = receipt
            .observed
            .as_ref()
            .is_some_and(|observed| observed.is_started);
        if has_started && gateway::has_foreign_state(self.gateway_home, gateway) {
            return Some("its state file has been replaced, as by a restore".into());
        }
        if receipt.abi != self.host.abi {
            return Some(format!(
                "the gateway runs on {}, and Hermes now has {}",
                receipt.abi, self.host.abi
            ));
        }
        if receipt.revision.is_some() && receipt.revision != self.host.revision {
            return Some("Hermes has been updated since the gateway started".into());
        }
        let is_outside = |pin: &Pinned| {
            let folder = pin.folder.canonicalize().unwrap_or_default();
            let library = receipt
                .library
                .as_ref()
                .and_then(|it| it.canonicalize().ok());
            library.is_some_and(|it| !it.starts_with(folder))
        };
        if self.host.pin.as_ref().is_some_and(is_outside) {
            return Some("the gateway runs another Hermes than the pinned one".into());
        }
        // A newer environment alone is no reason to restart, but Hermes imports much on demand.
        if receipt.library.as_deref().is_some_and(files::is_missing) {
            return Some("the Python environment that the gateway runs in has been deleted".into());
        }
        // A source install may record only a placeholder for its version.
        let package_changed = receipt
            .packages
            .iter()
            .filter(|(_, loaded)| *loaded != "0.0.0")
            .find_map(|(package, loaded)| {
                let now = self.host.version_of(package).unwrap_or("none");
                (now != loaded).then(|| {
                    format!("the gateway started with {package} {loaded}, and Hermes now has {now}")
                })
            });
        package_changed.or_else(|| {
            let (_, before) = SupervisorRecord::from_any_home(self.gateway_state)?
                .watched
                .filter(|(process, _)| gateway.descends_from(*process))?;
            let now = watched(self.generation, OnChange::Restart);
            Some(format!(
                "{} has changed since the gateway started",
                first_change(&before, &now)?
            ))
        })
    }
}
