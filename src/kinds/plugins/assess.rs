//! Works out how far each plugin is proven, and the first thing that is wrong with it.

use std::collections::{BTreeMap, BTreeSet};

use crate::health::{
    Assessor, Checked, Checker, Finding, GatewaySnapshot, OnDisk, Pace, PluginHealth, Probation,
    Symptom, lost_item,
};
use crate::kinds::kind::Evidence;
use crate::model::{Item, Label, Period, Tier};
use crate::state::{Incompatible, Plugin, Stability};

pub fn plugins(evidence: &Evidence) -> BTreeMap<Label, PluginHealth> {
    let Evidence {
        assessor,
        gateway,
        on_disk,
        stability,
        proven,
    } = *evidence;
    let generation = assessor.generation;
    let mut plugins = BTreeMap::new();
    for (label, plugin) in &generation.content.plugins {
        let mut health = assessor.assess_plugin(label, plugin, gateway, on_disk, stability);
        if health.finding.is_none()
            && let Some(standing) =
                proven.and_then(|proven| proven.standing_in(&generation.id, label))
            && let Some(finding) = lost_item(standing, &health, |_| true)
        {
            health.fail(finding);
        }
        for warning in on_disk.warnings.get(label).into_iter().flatten() {
            health.warn(warning.clone());
        }
        assessor.point_to_withheld_variables(plugin, &mut health);
        plugins.insert(label.clone(), health);
    }
    for (label, incompatible) in &generation.origin.incompatible {
        plugins.insert(
            label.clone(),
            PluginHealth::incompatible(label, incompatible),
        );
    }
    plugins
}

impl Assessor<'_> {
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
        if let Some(gateway) = snapshot.process
            && is_serving
            && finding.is_none()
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
        let checks: Vec<_> = plugin.checks.iter().filter(|it| !it.doctor_only).collect();
        let checked = match &checker {
            Some(checker) if checks.is_empty() => checker.by_kind(plugin),
            Some(checker) => checker.run(checks.into_iter()),
            None => Checked {
                finding,
                ..Checked::default()
            },
        };
        let mut health = PluginHealth::new(label, plugin, checked);
        // A manifest has its own inputs, and knows where else the plugin may keep their values.
        let wanted = self.generation.origin.wanted.plugins.get(label);
        if wanted.is_some_and(|it| it.manifest.is_none()) {
            let survey = snapshot.observed().and_then(|it| it.survey.as_ref());
            let found = |name| Some(&survey?.plugins.get(name)?.unset);
            let in_gateway: Option<Vec<_>> = plugin.entries.keys().map(found).collect();
            let unset =
                in_gateway.unwrap_or_else(|| on_disk.unset.get(label).into_iter().collect());
            for name in unset.into_iter().flatten() {
                health.lacks_variable(label, name);
            }
        }
        if let Some(observed) = checker.and(snapshot.observed()) {
            let mut calls = plugin
                .entries
                .keys()
                .filter_map(|name| observed.calls.get(name))
                .flatten();
            let pace = Pace {
                limit: observed.hook_limit(snapshot.stale_after),
                was_quick: if calls.any(|it| it.timing.slow_in_a_row > 0) {
                    self.quick_before_change(label)
                } else {
                    BTreeSet::new()
                },
            };
            health.add_usage(plugin, observed, &snapshot.platforms, &pace);
        }
        health
    }

    /// Empty if that is not known.
    fn quick_before_change(&self, label: &Label) -> BTreeSet<Item> {
        let probation = Probation::of(self.state, &self.generation.id).unwrap_or_default();
        let standing = probation.and_then(|mut it| it.baseline.plugins.remove(label));
        standing.map(|it| it.quick).unwrap_or_default()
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
            let finding = receipt.finding(plugin, snapshot.is_ready)?;
            let entries = plugin
                .entries
                .keys()
                .filter_map(|it| receipt.entries.get(it));
            let needs = Vec::from_iter(entries.flat_map(|it| it.needs.clone()));
            Some(finding.with_load_hint(label, &needs))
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
            let pause = Period::roughly(seconds);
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
        self.warn(Finding::new(
            format!("it requires {name}, which is not set"),
            fix,
        ));
        self.status.missing_variables.push(name);
    }
}
