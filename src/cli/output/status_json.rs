//! The JSON of `status`, which is also part of every apply's answer. `docs/commands.md` describes
//! its fields.

use std::collections::BTreeMap;

use jiff::Timestamp;
use serde::Serialize;

use crate::health::{Finding, Survey};
use crate::lifecycle::Registration;
use crate::model::{
    Component, GatewayState, GenerationId, Label, PartKey, PluginStatus, Service, TurnCounts,
};
use crate::ops::{OnProbation, PartLine, Summary};
use crate::service::Ownership;

/// The answer of `status --json`.
#[derive(Serialize)]
pub struct StatusJson<'a> {
    state: GatewayState,
    generation: &'a GenerationId,
    pending: bool,
    gateway: GatewayJson<'a>,
    supervisor: SupervisorJson<'a>,
    plugins: BTreeMap<&'a Label, &'a PluginStatus>,
    parts: BTreeMap<PartKey, PartLine>,
    autostart: bool,
    profile: &'a str,
    pending_reason: Option<&'a str>,
    mismatch: Option<&'a str>,
    host_change: Option<&'a str>,
    served_by: Option<&'a str>,
    holds: Vec<HoldJson<'a>>,
    unknown: Option<&'a str>,
    stranded: Option<&'a str>,
    #[serde(skip_serializing_if = "Vec::is_empty")]
    findings: Vec<&'a Finding>,
    probation: Option<&'a OnProbation>,
    agent: AgentJson,
    turns: Option<TurnsJson<'a>>,
    hermes: HermesJson,
    hermesctl: VersionJson,
}

#[derive(Serialize)]
struct GatewayJson<'a> {
    pid: Option<u32>,
    owner: Option<&'static str>,
    service: Option<&'a Service>,
    ready: bool,
    /// In seconds.
    uptime: Option<i64>,
    restarts: u64,
    crash_loop: Option<&'a Finding>,
}

#[derive(Serialize)]
struct SupervisorJson<'a> {
    pid: Option<u32>,
    troubles: Vec<&'a String>,
}

#[derive(Serialize)]
struct HoldJson<'a> {
    part: &'a PartKey,
    version: Option<&'a str>,
    reason: &'a str,
    retry_at: Option<Timestamp>,
}

#[derive(Serialize)]
struct AgentJson {
    surveyed: bool,
    parts: Vec<Component>,
}

#[derive(Serialize)]
struct TurnsJson<'a> {
    failed: u64,
    #[serde(flatten)]
    counts: &'a TurnCounts,
}

#[derive(Serialize)]
struct HermesJson {
    version: Option<String>,
    pinned: bool,
    commit: Option<String>,
}

#[derive(Serialize)]
struct VersionJson {
    version: Option<String>,
}

impl<'a> StatusJson<'a> {
    pub fn of(summary: &'a Summary) -> Self {
        let Summary {
            profile, health, ..
        } = *summary;
        let host = profile.host().ok();
        let holds = summary.holds.iter().map(|hold| HoldJson {
            part: &hold.part,
            version: hold.version.as_deref(),
            reason: &hold.reason,
            retry_at: hold.retry_at,
        });
        Self {
            state: health.state,
            generation: &summary.generation.id,
            pending: summary.pending.is_some() || !summary.holds.is_empty(),
            gateway: GatewayJson::of(summary),
            supervisor: SupervisorJson {
                pid: summary.supervisor.as_ref().map(|record| record.process.pid),
                troubles: summary.troubles(),
            },
            plugins: health
                .plugins
                .iter()
                .map(|(label, plugin)| (label, &plugin.status))
                .collect(),
            parts: summary
                .parts()
                .into_iter()
                .map(|it| (it.key.clone(), it))
                .collect(),
            autostart: Registration::load(&profile.state)
                .is_some_and(|registration| registration.works()),
            profile: &profile.home.profile,
            pending_reason: summary.pending.as_deref(),
            mismatch: health.mismatch.as_deref(),
            host_change: summary.host_change.as_deref(),
            served_by: profile
                .server
                .as_ref()
                .map(|server| server.home.profile.as_str()),
            holds: holds.collect(),
            unknown: health.unknown.as_deref(),
            stranded: summary
                .stranded
                .as_ref()
                .map(|stranded| stranded.message.as_str()),
            findings: summary.findings(),
            probation: summary.probation.as_ref(),
            agent: AgentJson {
                surveyed: health.survey == Survey::Done,
                parts: health.shown_agent(),
            },
            turns: health.turns.as_ref().map(|counts| TurnsJson {
                failed: counts.failed(),
                counts,
            }),
            hermes: HermesJson {
                version: host.as_ref().map(|host| host.version().to_string()),
                pinned: host.as_ref().is_some_and(|host| host.pin.is_some()),
                commit: host.and_then(|host| host.revision),
            },
            hermesctl: VersionJson {
                version: Some(env!("CARGO_PKG_VERSION").into()),
            },
        }
    }
}

impl<'a> GatewayJson<'a> {
    fn of(summary: &'a Summary) -> Self {
        let health = summary.health;
        let service = match &summary.owner {
            Some(Ownership::Service(service)) => Some(service),
            _ => None,
        };
        Self {
            pid: health.gateway.map(|gateway| gateway.pid),
            owner: summary.owner.as_ref().map(|owner| match owner {
                Ownership::Ours => "hermesctl",
                Ownership::Service(_) => "service",
                Ownership::Client => "client",
                Ownership::Manual { .. } => "manual",
            }),
            service,
            ready: health.is_ready,
            uptime: health.gateway.map(|gateway| {
                Timestamp::now()
                    .duration_since(gateway.started_at())
                    .as_secs()
            }),
            restarts: summary.stability.restarts,
            crash_loop: health.crash_loop.as_ref(),
        }
    }
}
