//! Reads how a generation is doing in its gateway, and makes the report.

use std::time::Duration;

use super::agent;
use super::assessor::Assessor;
use super::baseline::Baseline;
use super::checks::{Checked, Checker};
use super::compare::lost_item;
use super::finding::{Finding, Symptom};
use super::heartbeat::Heartbeat;
use super::load_hints::load_hint;
use super::on_disk::OnDisk;
use super::probation::Probation;
use super::report::{Health, PluginHealth, Survey};
use super::snapshot::GatewaySnapshot;
use crate::model::{GatewayState, Label, Period, PluginStatus, Tier, explain};
use crate::os::wait_for;
use crate::package::Flaw;
use crate::state::{CRASH_LOOP, Incompatible, Plugin, ProbationResult, Stability};

/// How long a command that only looks waits for a survey that is under way.
const SURVEY_PATIENCE: Duration = Duration::from_secs(5);

impl Assessor<'_> {
    pub fn assess(&self) -> Health {
        self.assess_patiently(&OnDisk::inspect(self))
    }

    /// Waits a moment if the gateway is in the middle of its survey.
    pub fn assess_patiently(&self, on_disk: &OnDisk) -> Health {
        let settled = wait_for(SURVEY_PATIENCE, || {
            let snapshot = self.snapshot_gateway();
            (!snapshot.is_ready || self.survey(&snapshot) != Survey::Pending).then_some(snapshot)
        });
        self.assess_snapshot(settled.unwrap_or_else(|| self.snapshot_gateway()), on_disk)
    }

    /// For callers that ask again and again, and know that the files have not changed.
    pub fn assess_gateway(&self, on_disk: &OnDisk) -> Health {
        self.assess_snapshot(self.snapshot_gateway(), on_disk)
    }

    fn assess_snapshot(&self, mut snapshot: GatewaySnapshot, on_disk: &OnDisk) -> Health {
        let stability = Stability::load(self.state);
        let proven = Baseline::stored(self.state);
        let unreadable = [stability.as_ref().err(), proven.as_ref().err()]
            .into_iter()
            .flatten()
            .next();
        let unknown = snapshot
            .unknown
            .clone()
            .or(unreadable.map(|error| explain(error).0));
        let stability = stability.unwrap_or_default();
        let proven = proven.unwrap_or_default();
        let unknown = match &on_disk.own_flaw {
            Some(Flaw::Unreadable(why)) => unknown.or(Some(why.clone())),
            Some(Flaw::Damaged(why)) => {
                snapshot.mismatch = snapshot.process.map(|_| why.clone());
                unknown
            }
            None => unknown,
        };

        let mut plugins = std::collections::BTreeMap::new();
        for (label, plugin) in &self.generation.content.plugins {
            let mut health = self.assess_plugin(label, plugin, &snapshot, on_disk, &stability);
            let standing = proven
                .as_ref()
                .and_then(|proven| proven.standing_in(&self.generation.id, label));
            if health.finding.is_none()
                && let Some(standing) = standing
                && let Some(finding) = lost_item(standing, &health, |_| true)
            {
                health.fail(finding);
            }
            for warning in on_disk.warnings.get(label).into_iter().flatten() {
                health.warn(&warning.message, &warning.fix);
            }
            self.point_to_withheld_variables(plugin, &mut health);
            plugins.insert(label.clone(), health);
        }
        let incompatible = self.generation.origin.incompatible.iter();
        plugins.extend(incompatible.map(|(label, incompatible)| {
            (
                label.clone(),
                PluginHealth::incompatible(label, incompatible),
            )
        }));

        let survey = snapshot
            .observed()
            .and_then(|observed| observed.survey.as_ref());
        let mut components = agent::components(
            survey,
            snapshot.receipt.as_ref(),
            &snapshot.platforms,
            on_disk,
        );
        agent::mark_losses(&mut components, proven.as_ref());
        Health {
            state: if unknown.is_some() {
                GatewayState::Unknown
            } else {
                self.gateway_state(&snapshot)
            },
            gateway: snapshot.process,
            is_ready: snapshot.is_ready,
            crash_loop: self.crash_loop(&stability),
            failed_way_back: self.failed_way_back(&stability),
            survey: self.survey(&snapshot),
            mismatch: snapshot.mismatch,
            unknown,
            plugins,
            agent: components,
        }
    }

    /// The checks that only `doctor` runs: what passed, and the first failure. They need a live
    /// gateway.
    pub fn examine(&self, plugin: &Plugin) -> (Vec<String>, Option<Finding>) {
        let snapshot = self.snapshot_gateway();
        let Some(checker) = self.checker(&snapshot) else {
            return (Vec::new(), None);
        };
        let checked = checker.run(plugin.checks.iter().filter(|check| check.doctor_only));
        (checked.passed, checked.finding)
    }

    fn gateway_state(&self, snapshot: &GatewaySnapshot) -> GatewayState {
        let Some(process) = snapshot.process else {
            return GatewayState::Stopped;
        };
        let silence = Heartbeat::of(self.state, process).map(|beat| beat.silence());
        if silence.is_some_and(|silence| silence >= self.state.settings().stale_after.0) {
            GatewayState::Stale
        } else if snapshot.mismatch.is_some() && (snapshot.is_ready || snapshot.receipt.is_some()) {
            GatewayState::Mismatch
        } else {
            GatewayState::Running
        }
    }

    fn survey(&self, snapshot: &GatewaySnapshot) -> Survey {
        let is_observed = |receipt| self.has_observer(receipt);
        if !snapshot.receipt.as_ref().is_some_and(is_observed) || snapshot.mismatch.is_some() {
            return Survey::Absent;
        }
        match snapshot
            .observed()
            .and_then(|observed| observed.survey.as_ref())
        {
            Some(survey) if survey.is_current(self.home) => {
                survey.failure.clone().map_or(Survey::Done, Survey::Failed)
            }
            _ => Survey::Pending,
        }
    }

    fn failed_way_back(&self, stability: &Stability) -> Option<Finding> {
        let (probation, reason, setback) = stability.probations.iter().find_map(|it| {
            let Some(ProbationResult::Failed { reason, .. }) = &it.result else {
                return None;
            };
            Some((it.id, reason, it.setback.as_ref()?))
        })?;
        // The record also has the probations of the gateway's other profiles.
        let own = Probation::in_force(self.state, &self.generation.id).ok()?;
        own.iter().any(|it| it.id == probation).then(|| Finding::new(
        format!("{reason}\nGoing back has failed, and is tried again: {}", setback.error),
        "remove that cause, or choose another version with `hermesctl install` or `hermesctl rollback`",
    ))
    }

    fn crash_loop(&self, stability: &Stability) -> Option<Finding> {
        let crashes = stability.crashes_of(&self.generation.id);
        if crashes.len() < CRASH_LOOP {
            return None;
        }
        let last = crashes.last()?;
        let window = self.state.settings().crash_window;
        let what = format!(
            "the gateway is in a crash loop: it has ended unasked {} times within {window}",
            crashes.len()
        );
        Some(match (&stability.hermes_fault, &stability.search) {
            (Some(crash), _) => Finding::new(
                format!(
                    "{what}\n  Hermes itself fails, with none of hermesctl's plugins in it: it {}",
                    crash.how
                ),
                "see `hermesctl logs`, and check Hermes, its config and the plugins \
                 that hermesctl does not manage",
            ),
            (None, Some(_)) => Finding::new(
                format!("{what}, and last {}", last.how),
                "wait: the supervisor is leaving plugins out to find the cause",
            ),
            (None, None) => Finding::new(
                format!("{what}, and last {}", last.how),
                "find the cause with `hermesctl logs`, then run `hermesctl restart`",
            ),
        })
    }

    fn assess_plugin(
        &self,
        label: &Label,
        plugin: &Plugin,
        snapshot: &GatewaySnapshot,
        on_disk: &OnDisk,
        stability: &Stability,
    ) -> PluginHealth {
        let seen = |name: &String| {
            snapshot
                .receipt
                .as_ref()
                .is_some_and(|receipt| receipt.entries.contains_key(name))
        };
        let finding = on_disk
            .findings
            .get(label)
            .cloned()
            .or_else(|| left_out(label, plugin, stability));
        let is_serving =
            snapshot.is_ready && snapshot.unknown.is_none() && snapshot.mismatch.is_none();
        if let Some(gateway) = snapshot.process.filter(|_| is_serving && finding.is_none())
            && self.gets_no_plugins_of_its_own()
            && !plugin.entries.keys().any(seen)
        {
            return self.assess_unloaded(label, plugin, gateway);
        }
        let finding = finding.or_else(|| not_loaded(snapshot, label, plugin));
        let checker = if finding.is_none() {
            self.checker(snapshot)
        } else {
            None
        };
        let mut health = match &checker {
            Some(checker) => {
                let mut checks = plugin
                    .checks
                    .iter()
                    .filter(|check| !check.doctor_only)
                    .peekable();
                PluginHealth::new(
                    label,
                    plugin,
                    if checks.peek().is_some() {
                        checker.run(checks)
                    } else {
                        checker.by_kind(plugin)
                    },
                )
            }
            None => PluginHealth::new(
                label,
                plugin,
                Checked {
                    finding,
                    ..Checked::default()
                },
            ),
        };
        // A manifest has its own inputs, and knows where else the plugin may keep their values.
        if self
            .generation
            .origin
            .wanted
            .plugins
            .get(label)
            .is_some_and(|wanted| wanted.manifest.is_none())
        {
            let found = |name| {
                Some(
                    &snapshot
                        .observed()?
                        .survey
                        .as_ref()?
                        .plugins
                        .get(name)?
                        .unset,
                )
            };
            let in_gateway: Option<Vec<_>> = plugin.entries.keys().map(found).collect();
            let unset =
                in_gateway.unwrap_or_else(|| on_disk.unset.get(label).into_iter().collect());
            for name in unset.into_iter().flatten() {
                health.lacks_variable(label, name);
            }
        }
        if let Some(observed) = checker.and(snapshot.observed()) {
            health.add_usage(plugin, observed, &snapshot.platforms);
        }
        health
    }

    fn checker<'c>(&'c self, snapshot: &'c GatewaySnapshot) -> Option<Checker<'c>> {
        let receipt = snapshot.receipt.as_ref()?;
        Some(Checker {
            assessor: self,
            gateway: snapshot.process?,
            receipt,
            platforms: &snapshot.platforms,
        })
    }
}

/// Tier 3.
fn not_loaded(snapshot: &GatewaySnapshot, label: &Label, plugin: &Plugin) -> Option<Finding> {
    match (&snapshot.unknown, &snapshot.mismatch, &snapshot.receipt) {
        (Some(why), ..) => Some(Finding::unknown(Tier::Loaded, why)),
        (_, Some(why), _) => Some(Finding::for_now(Tier::Loaded, why)),
        (_, _, None) => Some(Finding::for_now(Tier::Loaded, "the gateway is not running")),
        (_, _, Some(receipt)) => {
            let mut finding = receipt.finding(plugin, snapshot.is_ready)?;
            finding.hint = load_hint(label, &finding.evidence).or(finding.hint);
            Some(finding)
        }
    }
}

/// Why the supervisor keeps this plugin out of the gateway, if it does.
fn left_out(label: &Label, plugin: &Plugin, stability: &Stability) -> Option<Finding> {
    if !stability.left_out.contains(label) {
        return None;
    }
    let (error, hint) = match stability.quarantine.get(label) {
        // The supervisor has not yet seen that the plugin has changed.
        Some(quarantine) if quarantine.fingerprint != plugin.fingerprint() => return None,
        Some(quarantine) => {
            let seconds = quarantine
                .retry_at
                .unwrap_or_default()
                .saturating_sub(stability.clock)
                .as_secs();
            let pause = Period::seconds(if seconds > 60 {
                seconds.next_multiple_of(60)
            } else {
                seconds
            });
            (
                format!(
                    "it is in quarantine: with it the gateway kept crashing (it {}), \
                     and without it not",
                    quarantine.how
                ),
                format!(
                    "it is tried again in {pause}, or now with `hermesctl restart`; \
                     `update` or `remove` ends that"
                ),
            )
        }
        None => (
            "it is left out for now, while the supervisor looks for what crashes the gateway"
                .to_owned(),
            "wait a few minutes".to_owned(),
        ),
    };
    Some(Finding {
        symptom: Symptom::LeftOut,
        ..Finding::certain(Tier::Loaded, error, hint)
    })
}

impl PluginHealth {
    pub(super) fn new(
        label: &Label,
        plugin: &Plugin,
        Checked {
            finding,
            passed,
            warnings,
            is_live,
        }: Checked,
    ) -> Self {
        let detail = if is_live || !passed.is_empty() {
            passed.join(", ")
        } else {
            "no live checks declared".into()
        };
        let status = PluginStatus {
            version: plugin.version.clone(),
            tier: Some(if is_live { Tier::Live } else { Tier::Loaded }),
            healthy: true,
            detail: Some(detail).filter(|detail| !detail.is_empty()),
            ..PluginStatus::default()
        };
        let mut health = Self {
            label: label.clone(),
            status,
            finding: None,
            warnings: Vec::new(),
            wheel: plugin.wheel(),
            is_incompatible: false,
        };
        for warning in warnings {
            health.warn(warning, "see the plugin's own documentation");
        }
        if let Some(finding) = finding {
            health.fail(finding);
        }
        health
    }

    fn incompatible(label: &Label, incompatible: &Incompatible) -> Self {
        let Incompatible {
            version, reason, ..
        } = incompatible;
        let finding = if incompatible.is_recalled {
            Finding::recall(Tier::Installed, format!("it is left out: {reason}"))
        } else {
            Finding::certain(
                Tier::Installed,
                format!("it no longer fits this Hermes: {reason}"),
                "`hermesctl update` looks for a version that fits, and `hermesctl remove` takes it out",
            )
        };
        let plugin = Plugin {
            version: version.clone(),
            ..Plugin::default()
        };
        let mut health = Self::new(label, &plugin, Checked::default());
        health.is_incompatible = true;
        health.fail(finding);
        health
    }

    fn lacks_variable(&mut self, label: &Label, name: &str) {
        let name = name.escape_debug().to_string();
        let fix = format!(
            "run `hermesctl install {label}` on a terminal, or with {name} set in its environment"
        );
        self.warn(format!("it requires {name}, which is not set"), fix);
        self.status.missing_variables.push(name);
    }
}
