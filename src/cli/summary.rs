//! How a profile is doing, for `status`, `doctor` and the end of an apply.

use anyhow::Result;
use console::style;
use jiff::Timestamp;
use serde::Serialize;
use serde_json::{Map, Value, json};

use super::terminal::table;
use crate::apply::restore::{CloneSource, orphaned_plugins};
use crate::apply::{ApplyRequest, Journal, Proposal, TAKEOVER, Workspace, foreseen_conflicts};
use crate::control::{Idle, SupervisorRecord};
use crate::health::{FaultSource, Health, PluginHealth, Probation, Survey};
use crate::hermes::Host;
use crate::model::{AgentPart, GatewayState, PartKind, Period, Provides, Tier, explain, is_caused_by};
use crate::package::{LockMode, Unavailable};
use crate::service::autostart::Registration;
use crate::service::{self, Ownership};
use crate::spec::SpecFile;
use crate::state::{Generation, History, Hold, Stability, State};

pub const UNSUPERVISED: &str = "not running, so nothing is checked, restarted or applied by itself";

/// A probation that has not ended.
#[derive(Serialize)]
pub struct OnProbation {
    /// The generation that it would go back to.
    base: String,
    /// In seconds of running time.
    remaining: u64,
    crashes: usize,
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
    pub probation: Option<OnProbation>,
    /// Whether a supervisor that should be running is not.
    pub has_lost_supervisor: bool,
    /// Why plugins that this home has turned on cannot load, and what mends that.
    pub stranded: Option<(String, &'static str)>,
    stability: Stability,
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
        let last = SupervisorRecord::last(&State::of(workspace.gateway_home()));
        let supervisor = last.clone().filter(|record| record.process.is_alive());
        // After a `stop`, or in another boot, a gateway that someone else runs has no supervisor to lose.
        let has_died =
            last.is_some_and(|it| !it.is_quitting && health.gateway.is_some_and(|pid| pid.boot == it.process.boot));
        let stability = Stability::load(state).unwrap_or_default();
        Ok(Self {
            workspace,
            generation,
            health,
            has_lost_supervisor: supervisor.is_none() && (has_died || owner == Some(Ownership::Ours)),
            owner,
            supervisor,
            holds,
            pending,
            host_change: host.and_then(|host| generation.host_change(host)),
            probation: on_probation(workspace, generation, &stability),
            stranded: host.and_then(|host| stranded(workspace, host, generation)),
            stability,
            is_staged,
        })
    }

    pub fn is_ok(&self) -> bool {
        self.health.is_ok() && !self.has_lost_supervisor && self.stranded.is_none()
    }

    /// What keeps the supervisor from part of its work.
    pub fn troubles(&self) -> Vec<&String> {
        self.supervisor.iter().flat_map(|record| record.troubles.values()).collect()
    }

    pub fn json(&self) -> Value {
        let plugins: Map<_, _> =
            self.health.plugins.iter().map(|(label, it)| (label.clone(), json!(it.status))).collect();
        let service = if let Some(Ownership::Service(service)) = &self.owner { Some(service) } else { None };
        let hold = |hold: &Hold| json!({ "part": hold.part, "version": hold.version, "reason": hold.reason, "retry_at": hold.retry_at });
        let gateway = json!({
            "pid": self.health.gateway.map(|it| it.pid),
            "owner": self.owner.as_ref().map(Ownership::owner),
            "service": service,
            "ready": self.health.is_ready,
            "uptime": self.health.gateway.map(|it| Timestamp::now().duration_since(it.started_at()).as_secs()),
            "restarts": self.stability.restarts,
            "crash_loop": self.health.crash_loop,
        });
        let is_surveyed = self.health.survey == Survey::Done;
        json!({
            "ok": self.is_ok(),
            "state": self.health.state,
            "generation": self.generation.id,
            "pending": self.pending.is_some() || !self.holds.is_empty(),
            "gateway": gateway,
            "supervisor": { "pid": self.supervisor.as_ref().map(|it| it.process.pid), "troubles": self.troubles() },
            "plugins": plugins,
            "autostart": Registration::load(&self.workspace.state).is_some_and(|it| it.works()),
            "profile": self.workspace.home.profile,
            "pending_reason": self.pending,
            "mismatch": self.health.mismatch,
            "host_change": self.host_change,
            "served_by": self.workspace.server.as_ref().map(|home| &home.profile),
            "holds": self.holds.iter().map(hold).collect::<Vec<_>>(),
            "unknown": self.health.unknown,
            "stranded": self.stranded.as_ref().map(|(why, _)| why),
            "probation": self.probation,
            "agent": { "surveyed": is_surveyed, "parts": self.health.agent },
            "hermes": { "version": self.workspace.host().ok().as_ref().map(Host::version) },
            "hermesctl": { "version": env!("CARGO_PKG_VERSION") },
        })
    }

    pub fn gateway_line(&self) -> String {
        let (finding, remedy) = self.gateway_finding();
        format!("Gateway {finding}{}", remedy.map(|remedy| format!("\n  hint: {remedy}")).unwrap_or_default())
    }

    /// How the gateway is, and what to do if that is not well.
    pub fn gateway_finding(&self) -> (String, Option<&'static str>) {
        let (health, supervisor) = (self.health, self.supervisor.as_ref());
        if let Some(why) = &health.unknown {
            return (format!("in an unknown state: {why}"), Some("make that file readable, or delete it"));
        }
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
                Some(None) => ("being started".into(), Some("wait a moment; if it stays so, see `hermesctl logs`")),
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
            _ if !health.is_ready => (
                format!("running {which}, but not ready yet"),
                Some("wait a moment; if it stays so, see `hermesctl logs`"),
            ),
            _ if health.survey == Survey::Pending => (
                format!("running {which}, but has not reported on its plugins yet"),
                Some("wait a moment; if it stays so, see `hermesctl logs`"),
            ),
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
            return "hermesctl manages no plugins here.\n".into();
        }
        let head =
            ["PLUGIN", "VERSION", "INSTALLED", "ENABLED", "LOADED", "LIVE"].map(|name| style(name).bold().to_string());
        let rows = self.health.plugins.iter().map(|(label, plugin)| row(label, plugin, self.is_staged));
        table(&std::iter::once(head.to_vec()).chain(rows).collect::<Vec<_>>(), "  ")
    }

    /// What each plugin provides, how its calls go, and each part of the agent.
    pub fn details(&self) -> String {
        let mut lines = Vec::new();
        for (label, plugin) in &self.health.plugins {
            lines.push(format!("{label} {}", provides_line(plugin)));
            let called = plugin.status.calls.iter().filter(|calls| calls.calls > 0);
            lines.extend(called.map(|it| format!("  {}: {} calls, {} raised", it.item, it.calls, it.errors)));
        }
        let working = self.health.agent.iter().filter(|part| part.works());
        lines.extend(working.map(|part| format!("Agent: {}", working_line(part))));
        lines.into_iter().map(|line| line + "\n").collect()
    }

    /// What is amiss without being unhealthy.
    pub fn warnings(&self) -> String {
        let mut lines = Vec::new();
        for (label, plugin) in &self.health.plugins {
            lines.extend(plugin.warnings.iter().map(|it| format!("{label}: {}\n  fix: {}\n", it.message, it.fix)));
        }
        // A throwaway home is not meant to have a model.
        let is_expected = |kind| self.workspace.is_trial && kind == PartKind::Model;
        for part in self.health.agent.iter().filter(|part| !part.lost && !is_expected(part.id.kind)) {
            lines.extend(part.complaint().map(|complaint| format!("Agent: {complaint}\n  fix: {}\n", part.fix())));
        }
        if let Survey::Failed(why) = &self.health.survey {
            lines.push(format!("Agent: the gateway cannot say how it is, or what the plugins provide: {why}\n"));
        }
        lines.concat()
    }

    pub fn probation_line(&self) -> Option<String> {
        let OnProbation { remaining, crashes, .. } = self.probation.as_ref()?;
        let remaining = Period::seconds(if *remaining > 60 { remaining.next_multiple_of(60) } else { *remaining });
        let so_far = match crashes {
            0 => String::new(),
            1 => "; the gateway has crashed once so far".into(),
            _ => format!("; the gateway has crashed {crashes} times so far"),
        };
        Some(format!("for {remaining} more of running time, in which it may still go back by itself{so_far}"))
    }

    pub fn notes(&self) -> String {
        let mut lines = Vec::new();
        let mut add = |message: String, hint: Option<&str>| {
            lines.push(message);
            lines.extend(hint.map(|hint| format!("  hint: {hint}")));
        };
        if let Some(crash_loop) = &self.health.crash_loop {
            add(format!("Not healthy: {}", crash_loop.message), crash_loop.hint.as_deref());
        }
        if let Some((why, fix)) = &self.stranded {
            add(format!("Not healthy: {why}"), Some(fix));
        }
        if self.has_lost_supervisor {
            add(format!("The supervisor is {UNSUPERVISED}"), Some("run `hermesctl start`"));
        }
        for (label, plugin) in &self.health.plugins {
            // Where it only waits for the gateway, the gateway's own line says why.
            let is_its_own = plugin.has_failed() || plugin.status.tier != Some(Tier::Enabled);
            if let Some(error) = plugin.status.error.as_ref().filter(|_| is_its_own) {
                add(format!("{label}: {error}"), plugin.status.hint.as_deref());
            }
        }
        for part in self.health.agent.iter().filter(|part| part.lost) {
            add(format!("Agent: {}", part.complaint().unwrap_or_default()), Some(part.fix()));
        }
        lines.extend(self.troubles().into_iter().map(|trouble| format!("Supervisor: {trouble}")));
        lines.extend(self.probation_line().map(|line| format!("On probation {line}")));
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

pub fn provides_line(plugin: &PluginHealth) -> String {
    match plugin.status.provides.as_ref().map(Provides::lines) {
        None => "provides: not known, since the gateway has not said".into(),
        Some(lines) if lines.is_empty() => "provides nothing that Hermes lists".into(),
        Some(lines) => format!("provides {}", lines.join("; ")),
    }
}

pub fn working_line(part: &AgentPart) -> String {
    format!("{} works{}", part.id, part.detail.as_ref().map(|detail| format!(": {detail}")).unwrap_or_default())
}

fn stranded(workspace: &Workspace, host: &Host, generation: &Generation) -> Option<(String, &'static str)> {
    if let Some(source) = CloneSource::of(workspace, host) {
        let why =
            format!("this profile is a clone of `{}`, and its plugins are not installed here", source.home.profile);
        return Some((why, "run `hermesctl apply`"));
    }
    let orphans = Vec::from_iter(orphaned_plugins(&workspace.home, generation));
    let fix = match workspace.file_path.exists() {
        true => "run `hermesctl apply`",
        false => "install them with `hermesctl install`, or take them out with `hermesctl uninstall`",
    };
    let why = format!("these plugins have lost the files that hermesctl kept for them: {}", orphans.join(", "));
    (!orphans.is_empty()).then_some((why, fix))
}

fn on_probation(workspace: &Workspace, generation: &Generation, stability: &Stability) -> Option<OnProbation> {
    let terms = Probation::of(&workspace.state, &generation.id).ok()?.filter(|terms| !terms.is_over(stability))?;
    let progress = stability.progress_of(terms.id);
    let watched = progress.map(|progress| progress.watched).unwrap_or_default();
    Some(OnProbation {
        base: terms.base.as_str().to_owned(),
        remaining: workspace.state.settings().probation.0.saturating_sub(watched).as_secs(),
        crashes: progress.map_or(0, |progress| progress.crashes),
    })
}

fn row(label: &str, plugin: &PluginHealth, is_staged: bool) -> Vec<String> {
    let status = &plugin.status;
    let is_unknown = plugin.fault.as_ref().is_some_and(|fault| fault.source == FaultSource::Unknown);
    let mut cells = vec![label.to_owned(), status.version.clone()];
    let tiers = [Tier::Installed, Tier::Enabled, Tier::Loaded, Tier::Live];
    let failed = tiers.into_iter().find(|tier| !status.healthy && Some(*tier) > status.tier);
    // Nobody has tried to load it yet.
    let failed = failed.filter(|tier| !is_staged || *tier < Tier::Loaded);
    cells.extend(tiers.map(|tier| match Some(tier) {
        tier if tier <= status.tier => style("✓").green().to_string(),
        tier if tier == failed && is_unknown => style("?").yellow().to_string(),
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
    let request = ApplyRequest {
        lock: LockMode::Frozen,
        offline: true,
        is_automatic: true,
        only_looks: true,
        ..ApplyRequest::default()
    };
    let differs =
        format!("{} differs from what is in place; see `hermesctl plan`", workspace.show(&workspace.file_path));
    let for_new_host = "the plugins are still to be fitted to this Hermes; see `hermesctl plan`";
    let is_only_host = |file: &SpecFile| {
        let is_as_asked =
            |current: &Generation| Proposal::asked(workspace, host, file).is_ok_and(|it| it == current.origin.wanted);
        Generation::current(&workspace.state)
            .is_ok_and(|current| current.host_change(host).is_some() && is_as_asked(&current))
    };
    let changes = if workspace.file().is_ok_and(|file| is_only_host(&file)) { for_new_host.into() } else { differs };
    let blocked =
        |conflicts: Vec<String>| (!conflicts.is_empty()).then(|| format!("{}; {TAKEOVER}", conflicts.join("; ")));
    match workspace.file().and_then(|file| Proposal::for_file(workspace, host.clone(), &file, &request)) {
        Ok(proposal) if proposal.only_repairs() => {
            Some("files that hermesctl placed are missing or were changed; `hermesctl apply` puts them back".into())
        }
        Ok(proposal) => blocked(proposal.plan.conflicts.iter().map(|it| it.what.clone()).collect())
            .or((proposal.has_changes() || proposal.plan.leaves_plugins_off).then_some(changes)),
        Err(error) if is_caused_by::<Unavailable>(&error) => {
            blocked(foreseen_conflicts(workspace, host)).or(Some(changes))
        }
        Err(error) => Some(format!("cannot apply: {}", explain(&error).0)),
    }
}
