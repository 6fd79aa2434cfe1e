//! `hermesctl status`.

use anyhow::Result;
use clap::Args;
use console::style;
use serde_json::{Map, Value, json};

use super::terminal::table;
use super::{Answer, Exit};
use crate::activation::Health;
use crate::apply::{Journal, Proposal, Request, TAKEOVER, Transaction, Workspace, foreseen_conflicts};
use crate::control::{Idle, SupervisorRecord};
use crate::hermes::Host;
use crate::model::{GatewayState, PluginStatus, Tier, explain, is_caused_by};
use crate::package::{LockMode, NotAtHand};
use crate::service::autostart::Registration;
use crate::service::{self, Ownership};
use crate::state::{Generation, History, Hold, State};

#[derive(Args)]
pub struct Status {
    /// Do this for every profile that has a hermesctl.toml
    #[arg(long, conflicts_with_all = ["file", "hermes_profile"])]
    pub all_profiles: bool,
}

pub fn run(workspace: &Workspace) -> Result<Answer> {
    let host = workspace.host()?;
    Transaction::recover(workspace)?;
    let generation = Generation::current(&workspace.state)?;
    let health = workspace.subject(&host, &generation).assess();
    let summary = Summary::new(workspace, &generation, &health, Some(&host))?;
    let head =
        format!("Hermes {}, profile {}, generation {}", host.version(), workspace.home.profile, generation.id.short());
    let text = format!("{head}\n{}\n{}{}", summary.gateway_line(), summary.table(), summary.notes());
    Ok(Answer { exit: if health.is_ok() { Exit::Done } else { Exit::Attention }, json: summary.json(), text })
}

pub struct Summary<'a> {
    workspace: &'a Workspace<'a>,
    generation: &'a Generation,
    health: &'a Health,
    pub owner: Option<Ownership>,
    pub supervisor: Option<SupervisorRecord>,
    pub holds: Vec<Hold>,
    /// Why `apply` has work to do, or cannot do it.
    pub pending: Option<String>,
    pub host_change: Option<String>,
    is_staged: bool,
}

impl<'a> Summary<'a> {
    /// Given the host, also compares `hermesctl.toml` with what is in place.
    pub fn new(
        workspace: &'a Workspace,
        generation: &'a Generation,
        health: &'a Health,
        host: Option<&Host>,
    ) -> Result<Self> {
        let state = &workspace.state;
        let holds = History::load(state)?.holds;
        let journal = Journal::load(state)?;
        let is_staged = journal.as_ref().is_some_and(|it| !it.is_interrupted());
        let pending = match journal {
            Some(journal) if journal.is_interrupted() => Some("an apply is at work".into()),
            Some(_) => Some("this generation is staged; `hermesctl start` proves it or goes back".into()),
            None => host
                .filter(|_| workspace.file_path.exists() || !generation.is_empty())
                .and_then(|host| pending(workspace, host)),
        };
        let owner = health.gateway.map(|gateway| service::ownership(&workspace.env, workspace.gateway_home(), gateway));
        let (supervisor, host_change) = (
            SupervisorRecord::live(&State::of(workspace.gateway_home())),
            host.and_then(|host| generation.host_change(host)),
        );
        Ok(Self { workspace, generation, health, owner, supervisor, holds, pending, host_change, is_staged })
    }

    pub fn json(&self) -> Value {
        let plugins: Map<_, _> =
            self.health.plugins.iter().map(|(label, it)| (label.clone(), json!(it.status))).collect();
        let service = if let Some(Ownership::Service(service)) = &self.owner { Some(service) } else { None };
        let hold = |hold: &Hold| json!({ "part": hold.part, "version": hold.version, "reason": hold.reason, "retry_at": hold.retry_at });
        json!({
            "ok": self.health.is_ok(),
            "state": self.health.state,
            "generation": self.generation.id,
            "pending": self.pending.is_some() || !self.holds.is_empty(),
            "gateway": { "pid": self.health.gateway.map(|it| it.pid), "owner": self.owner.as_ref().map(Ownership::owner), "service": service },
            "supervisor": { "pid": self.supervisor.as_ref().map(|it| it.process.pid) },
            "plugins": plugins,
            "autostart": Registration::load(&self.workspace.state).is_some_and(|it| it.works()),
            "profile": self.workspace.home.profile,
            "pending_reason": self.pending,
            "mismatch": self.health.mismatch,
            "host_change": self.host_change,
            "served_by": self.workspace.server.as_ref().map(|home| &home.profile),
            "holds": self.holds.iter().map(hold).collect::<Vec<_>>(),
        })
    }

    fn gateway_line(&self) -> String {
        let (finding, remedy) = self.gateway_finding();
        format!("Gateway {finding}{}", remedy.map(|remedy| format!("\n  hint: {remedy}")).unwrap_or_default())
    }

    /// How the gateway is, and what to do if that is not well.
    pub fn gateway_finding(&self) -> (String, Option<&'static str>) {
        let (health, supervisor) = (self.health, self.supervisor.as_ref());
        let Some(gateway) = health.gateway else {
            let ending = supervisor
                .and_then(|it| it.last_ending.as_ref())
                .map(|it| format!(": it {}", it.how))
                .unwrap_or_default();
            return match supervisor.map(|record| record.idle) {
                None if self.generation.is_empty() => {
                    ("stopped".into(), Some("`hermesctl install PLUGIN` adds a plugin and starts it"))
                }
                None => ("stopped".into(), Some("run `hermesctl start`")),
                Some(None) => ("starting".into(), Some("wait a moment; if it stays so, see `hermesctl logs`")),
                Some(Some(Idle::Waiting)) => {
                    (format!("stopped{ending}"), Some("wait for its next start, or run `hermesctl start`"))
                }
                Some(Some(Idle::Resting)) => (format!("stopped on purpose{ending}"), Some("run `hermesctl start`")),
                Some(Some(Idle::GivenUp)) => (
                    format!("cannot start, and is no longer being tried{ending}"),
                    Some("find the cause with `hermesctl logs`, then run `hermesctl start`"),
                ),
            };
        };
        let owner = match (&self.owner, supervisor) {
            (Some(Ownership::Service(service)), _) => format!("run by {service}"),
            (Some(Ownership::Ours), Some(record)) => format!("supervised by hermesctl (pid {})", record.process.pid),
            (Some(Ownership::Ours), None) => "without its supervisor".into(),
            _ => "started by hand".into(),
        };
        let whose =
            self.workspace.server.as_ref().map(|home| format!(" in the profile {}", home.profile)).unwrap_or_default();
        let which = format!("(pid {}){whose}, {owner}", gateway.pid);
        match (health.state, &health.mismatch) {
            (GatewayState::Stale, _) => {
                (format!("frozen {which}: its heartbeat has stopped"), Some("run `hermesctl restart`"))
            }
            (GatewayState::Mismatch, Some(why)) => {
                (format!("running {which}, but {why}"), Some("run `hermesctl apply`"))
            }
            _ if !health.is_ready => {
                (format!("starting {which}"), Some("wait a moment; if it stays so, see `hermesctl logs`"))
            }
            _ => (format!("running {which}"), None),
        }
    }

    fn autostart_line(&self) -> Option<String> {
        let (why, _) =
            Registration::load(&self.workspace.state)?.problem.filter(|_| self.owner == Some(Ownership::Ours))?;
        Some(format!("It will not come back after a reboot: {}; see `hermesctl doctor`", why.lines().next()?))
    }

    pub fn table(&self) -> String {
        if self.health.plugins.is_empty() {
            return "No plugins are installed.\n".into();
        }
        let head =
            ["PLUGIN", "VERSION", "INSTALLED", "ENABLED", "LOADED", "LIVE"].map(|name| style(name).bold().to_string());
        let rows = self.health.plugins.iter().map(|(label, plugin)| row(label, &plugin.status, self.is_staged));
        table(&std::iter::once(head.to_vec()).chain(rows).collect::<Vec<_>>(), "  ")
    }

    pub fn warnings(&self) -> String {
        let plugins = self.health.plugins.iter();
        plugins
            .flat_map(|(label, it)| it.status.warnings.iter().map(move |warning| format!("{label}: {warning}\n")))
            .collect()
    }

    fn notes(&self) -> String {
        let mut lines = Vec::new();
        for (label, plugin) in self
            .health
            .plugins
            .iter()
            .filter(|(_, plugin)| plugin.has_failed() || plugin.status.tier >= Some(Tier::Loaded))
        {
            lines.extend(plugin.status.error.iter().map(|error| format!("{label}: {error}")));

            lines.extend(plugin.status.hint.iter().map(|hint| format!("  hint: {hint}")));
        }
        for Hold { part, version, reason, .. } in &self.holds {
            let version = version.as_ref().map(|version| format!(" {version}")).unwrap_or_default();
            lines.push(format!(
                "Held until the next apply or update: {part}{version}\n  {}",
                reason.replace('\n', "\n  ")
            ));
        }
        lines.extend(self.autostart_line());
        lines.extend(self.host_change.clone());
        lines.extend(self.pending.iter().map(|why| format!("Pending: {why}")));
        self.warnings() + &lines.join("\n")
    }
}

fn row(label: &str, status: &PluginStatus, is_staged: bool) -> Vec<String> {
    let mut cells = vec![label.to_owned(), status.version.clone()];
    let tiers = [Tier::Installed, Tier::Enabled, Tier::Loaded, Tier::Live];
    let failed = tiers.into_iter().find(|tier| !status.healthy && Some(*tier) > status.tier);
    // Nobody has tried to load it yet.
    let failed = failed.filter(|tier| !is_staged || *tier < Tier::Loaded);
    cells.extend(tiers.map(|tier| match Some(tier) {
        tier if tier <= status.tier => style("✓").green().to_string(),
        tier if tier == failed => style("✗").red().to_string(),
        _ => "-".into(),
    }));
    if let (Some(live), Some(detail)) = (cells.last_mut(), &status.detail) {
        *live += &format!(" {detail}");
    }
    cells
}

/// Plans without the network and without resolving.
fn pending(workspace: &Workspace, host: &Host) -> Option<String> {
    let request = Request { lock: LockMode::Frozen, offline: true, is_automatic: true, ..Request::default() };
    let changes =
        format!("{} differs from what is in place; see `hermesctl plan`", workspace.show(&workspace.file_path));
    let blocked =
        |conflicts: Vec<String>| (!conflicts.is_empty()).then(|| format!("{}; {TAKEOVER}", conflicts.join("; ")));
    match workspace.file().and_then(|file| Proposal::for_file(workspace, host.clone(), &file, &request)) {
        Ok(proposal) => blocked(proposal.plan.conflicts.iter().map(|it| it.what.clone()).collect())
            .or((proposal.has_changes() || proposal.plan.leaves_plugins_off).then_some(changes)),
        Err(error) if is_caused_by::<NotAtHand>(&error) => {
            blocked(foreseen_conflicts(workspace, host)).or(Some(changes))
        }
        Err(error) => Some(format!("cannot apply: {}", explain(&error).0)),
    }
}
