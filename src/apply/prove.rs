//! Waits for the gateway to prove a generation. It gives up at once on evidence, and at the limit without it.

use std::collections::{BTreeMap, BTreeSet};
use std::time::{Duration, Instant};

use jiff::{Timestamp, ZonedDateTime};
use serde::Serialize;

use super::Workspace;
use crate::activation::{EntryState, Health, OnDisk, PluginHealth, Receipt, Subject};
use crate::control::SupervisorRecord;
use crate::logs::Stream;
use crate::model::{Tier, explain};
use crate::os::wait_for;
use crate::spec::manifest::Remedy;

/// The tier that each plugin must reach for the generation to be no worse than the last.
pub type Required = BTreeMap<String, Tier>;

#[derive(Clone, Serialize)]
pub struct Failure {
    pub message: String,
    pub hint: Option<String>,
    /// Only a check failed, and one that may pass later, as when a server is down.
    #[serde(skip)]
    pub may_pass: bool,
}

impl From<&anyhow::Error> for Failure {
    fn from(error: &anyhow::Error) -> Self {
        let (message, hint) = explain(error);
        Self { message, hint, may_pass: false }
    }
}

/// A start of the gateway that we asked for.
#[derive(Clone, Copy)]
pub struct Launch {
    pub at: Timestamp,
    /// Its number in the supervisor's count.
    pub number: u64,
}

pub enum Verdict {
    Healthy,
    /// Not healthy, but no worse than before.
    Lacking(Failure),
    Worse(Failure),
}

pub struct Proof<'a> {
    pub workspace: &'a Workspace<'a>,
    pub subject: Subject<'a>,
    pub launch: Option<Launch>,
    pub required: &'a Required,
    pub limit: Duration,
}

impl Proof<'_> {
    pub fn wait(&self) -> Verdict {
        let _bar = self.workspace.report.begin("Waiting for the gateway", None);
        let on_disk = OnDisk::inspect(&self.subject);
        let mut failing_since = BTreeMap::new();
        let mut judge = |is_out_of_time| {
            let health = self.subject.assess_gateway(&on_disk);
            // A check that has failed for all of its grace counts too. Its time starts when the gateway is ready.
            let mut overdue = BTreeSet::new();
            for (label, fault) in health
                .plugins
                .iter()
                .filter_map(|(label, it)| Some((label, it.fault.as_ref()?)))
                .filter(|_| health.is_ready)
            {
                let since = failing_since.entry((label.clone(), fault.tier, fault.check)).or_insert_with(Instant::now);
                overdue.extend((since.elapsed() >= fault.grace).then_some(label));
            }
            self.judge(&health, &overdue, is_out_of_time)
        };
        wait_for(self.limit, || judge(false)).or_else(|| judge(true)).expect("there is always a verdict at the limit")
    }

    fn judge(&self, health: &Health, overdue: &BTreeSet<&String>, is_out_of_time: bool) -> Option<Verdict> {
        let ending = self.launch.and_then(|launch| {
            SupervisorRecord::last(self.subject.state)?.last_ending.filter(|it| it.launch >= launch.number)
        });
        if let Some(failure) = self.failure_in_receipts(ending.as_ref().map(|it| it.how.as_str()), is_out_of_time) {
            return Some(Verdict::Worse(failure));
        }
        if let Some(ending) = ending {
            return Some(Verdict::Worse(self.gateway_failure(&format!("the gateway {} as it started", ending.how))));
        }
        let is_up = health.is_ready && health.mismatch.is_none();
        let mut unhealthy = health.plugins.iter().filter(|(_, plugin)| !plugin.status.healthy);
        let is_settled = |(label, plugin): &(&String, &PluginHealth)| {
            plugin.has_failed() || overdue.contains(label) || (is_out_of_time && is_up)
        };
        let mut short =
            unhealthy.clone().filter(|(label, plugin)| plugin.status.tier < self.required.get(*label).copied());
        if let Some((label, _)) = short.find(is_settled) {
            return Some(Verdict::Worse(plugin_failure(label, health)));
        }
        if !is_up {
            let why =
                health.mismatch.as_deref().filter(|_| health.is_ready).unwrap_or("the gateway did not become ready");
            return is_out_of_time.then(|| {
                Verdict::Worse(self.gateway_failure(&format!("{why} in {}", humantime::format_duration(self.limit))))
            });
        }
        if !unhealthy.clone().all(|it| is_settled(&it)) {
            return None;
        }
        Some(unhealthy.next().map_or(Verdict::Healthy, |(label, _)| Verdict::Lacking(plugin_failure(label, health))))
    }

    /// Plugins load before the gateway writes its pid, so their receipts are found by their age.
    fn failure_in_receipts(&self, ending: Option<&str>, is_out_of_time: bool) -> Option<Failure> {
        let (since, generation) = (self.launch?.at.as_microsecond() as f64 / 1e6, self.subject.generation);
        let is_ours = SupervisorRecord::last(self.subject.state).is_some_and(|it| it.child.is_some());
        let receipts = Receipt::all(self.subject.state);
        let fresh = receipts
            .iter()
            .filter(|(_, it)| it.is_gateway && it.author.created >= since && it.generation == generation.id);
        fresh.flat_map(|(_, it)| it.entries.iter().map(|entry| (&it.author, entry))).find_map(
            |(author, (name, entry))| {
                // Nobody reports the end of a gateway that a service started. Ours is reported in a moment, with more to say.
                let ending = ending.or((author.process().is_none() && !is_ours).then_some("ended"));
                let (label, plugin) =
                    generation.content.plugins.iter().find(|(_, plugin)| plugin.entries.contains_key(name))?;
                let place = entry.place.as_ref().map(|place| format!(" ({place})")).unwrap_or_default();
                let why = match (entry.state, ending) {
                    (EntryState::Failed, _) if self.required.contains_key(label) => entry.error.clone()?,
                    (EntryState::Loading, Some(how)) => {
                        format!("the gateway {how} while `{name}` was loading{place}{}", self.last_output())
                    }
                    (EntryState::Loading, None) if is_out_of_time => {
                        format!("it hangs: still loading after {}{place}", humantime::format_duration(self.limit))
                    }
                    _ => return None,
                };
                let hint = entry.traceback.as_ref().and_then(|traceback| self.keep_traceback(label, traceback));
                Some(Failure {
                    message: format!("{label} {} failed to load in the gateway\n  {why}", plugin.version),
                    hint,
                    may_pass: false,
                })
            },
        )
    }

    fn keep_traceback(&self, label: &str, traceback: &str) -> Option<String> {
        let lines: Vec<String> = traceback.lines().map(|line| format!("{label}: {line}")).collect();
        self.workspace.log(Stream::Supervisor).append(&ZonedDateTime::now(), &lines.join("\n")).ok()?;
        Some(format!("see the whole traceback with `hermesctl logs --keyword {label}`"))
    }

    fn gateway_failure(&self, what: &str) -> Failure {
        Failure {
            message: format!("{what}{}", self.last_output()),
            hint: Some("see its output with `hermesctl logs`".into()),
            may_pass: false,
        }
    }

    fn last_output(&self) -> String {
        let log = self.workspace.log(Stream::Gateway);
        let lines = self.launch.map(|launch| log.lines_since(launch.at, &ZonedDateTime::now())).unwrap_or_default();
        lines[lines.len().saturating_sub(6)..].iter().map(|line| format!("\n  | {line}")).collect()
    }
}

pub fn plugin_failure(label: &str, health: &Health) -> Failure {
    let status = &health.plugins[label].status;
    let what = match status.tier {
        None if health.plugins[label].is_set_aside => "is set aside",
        None => "is not installed properly",
        Some(Tier::Installed) => "is not enabled",
        Some(Tier::Enabled) => "failed to load in the gateway",
        Some(Tier::Loaded | Tier::Live) => "is loaded, but not live",
    };
    let fault = health.plugins[label].fault.as_ref();
    let may_pass = fault.is_some_and(|it| it.tier == Tier::Live && !it.is_final && it.remedy == Remedy::Wait);
    let why = status.error.as_deref().unwrap_or_default();
    Failure { message: format!("{label} {} {what}\n  {why}", status.version), hint: status.hint.clone(), may_pass }
}
