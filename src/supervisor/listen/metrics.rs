//! The board in Prometheus's text format. `docs/monitoring.md` lists the metrics.

use std::collections::BTreeMap;
use std::fmt::Display;

use super::board::{Entry, Reading};
use crate::health::Symptom;
use crate::model::{ComponentState, json_word, printable_line};

/// Each metric's name after `hermesctl_`, and its help. One whose name ends in `_total` is a
/// counter.
const METRICS: [(&str, &str); 20] = [
    (
        "info",
        "The versions of hermesctl and Hermes, and the generation",
    ),
    (
        "healthy",
        "Whether the gateway, the plugins and the agent are all healthy",
    ),
    (
        "checked",
        "Whether there are findings; there are none during an apply",
    ),
    ("last_check_timestamp_seconds", "When the checks last ran"),
    ("gateway_up", "Whether a gateway is serving this generation"),
    ("gateway_start_time_seconds", "When the gateway started"),
    ("gateway_restarts_total", "The gateway's unasked ends"),
    (
        "gateway_crash_loop",
        "Whether the gateway is in a crash loop",
    ),
    ("plugin_info", "The version of each plugin"),
    ("plugin_healthy", "Whether the plugin is healthy"),
    (
        "plugin_tier",
        "The highest tier passed: 1 installed, 2 enabled, 3 loaded, 4 live",
    ),
    ("plugin_quarantined", "Whether the plugin is in quarantine"),
    (
        "plugin_recalled",
        "Whether Hermes's catalog has recalled the plugin",
    ),
    ("plugin_calls_total", "The calls of a hook or a tool"),
    (
        "plugin_call_errors_total",
        "The calls of a hook or a tool that raised",
    ),
    (
        "agent_part_working",
        "Whether a component of the agent works",
    ),
    (
        "on_probation",
        "Whether the generation may still go back by itself",
    ),
    ("holds", "The parts of hermesctl.toml that are held back"),
    (
        "last_rollback_timestamp_seconds",
        "When a change was last rolled back",
    ),
    (
        "unsent_messages",
        "The notifications and reports that wait to be sent",
    ),
];

/// The samples so far, by metric. Each has its labels, and then its value.
struct Samples<'a> {
    by_metric: BTreeMap<&'static str, BTreeMap<String, String>>,
    profile: &'a str,
}

/// `hide` takes secrets out of a name that a plugin or the user has chosen.
pub fn render(entries: &BTreeMap<String, Entry>, hide: &dyn Fn(&str) -> String) -> String {
    let mut samples = Samples {
        by_metric: BTreeMap::new(),
        profile: "",
    };
    for (profile, entry) in entries {
        samples.profile = profile;
        samples.flag(
            "healthy",
            &[],
            entry.as_ref().is_ok_and(|it| it.health.is_ok()),
        );
        samples.flag("checked", &[], entry.is_ok());
        if let Ok(reading) = entry {
            samples.add_home(reading, hide);
            samples.add_plugins(reading, hide);
        }
    }
    let mut text = String::new();
    for (name, help) in METRICS {
        let Some(found) = samples.by_metric.get(name) else {
            continue;
        };
        let kind = if name.ends_with("_total") {
            "counter"
        } else {
            "gauge"
        };
        text += &format!("# HELP hermesctl_{name} {help}.\n# TYPE hermesctl_{name} {kind}\n");
        for (labels, value) in found {
            text += &format!("hermesctl_{name}{{{labels}}} {value}\n");
        }
    }
    text
}

impl Samples<'_> {
    fn add_home(&mut self, reading: &Reading, hide: &dyn Fn(&str) -> String) {
        let health = &reading.health;
        let versions = [
            ("version", env!("CARGO_PKG_VERSION")),
            ("hermes_version", &reading.hermes),
            ("generation", reading.generation.short()),
        ];
        self.add("info", &versions, 1);
        self.add("last_check_timestamp_seconds", &[], reading.at.as_second());
        self.flag("gateway_up", &[], health.is_up());
        if let Some(gateway) = health.gateway {
            self.add(
                "gateway_start_time_seconds",
                &[],
                gateway.started_at().as_second(),
            );
        }
        self.add("gateway_restarts_total", &[], reading.restarts);
        self.flag("gateway_crash_loop", &[], health.crash_loop.is_some());
        self.flag("on_probation", &[], reading.is_on_probation);
        self.add("holds", &[], reading.holds);
        if let Some(at) = reading.last_rollback {
            self.add("last_rollback_timestamp_seconds", &[], at.as_second());
        }
        self.add("unsent_messages", &[], reading.unsent);
        for part in health
            .agent
            .iter()
            .filter(|it| it.state != ComponentState::Unknown)
        {
            let labels = [
                ("kind", &*json_word(part.id.kind)),
                ("name", &hide(&part.id.name)),
            ];
            self.flag("agent_part_working", &labels, part.works());
        }
    }

    fn add_plugins(&mut self, reading: &Reading, hide: &dyn Fn(&str) -> String) {
        for (label, health) in &reading.health.plugins {
            let status = &health.status;
            let plugin = ("plugin", label.as_str());
            self.add("plugin_info", &[plugin, ("version", &status.version)], 1);
            self.flag("plugin_healthy", &[plugin], status.healthy);
            self.add(
                "plugin_tier",
                &[plugin],
                status.tier.map_or(0, |tier| tier as u8 + 1),
            );
            self.flag(
                "plugin_quarantined",
                &[plugin],
                reading.quarantined.contains(label),
            );
            self.flag(
                "plugin_recalled",
                &[plugin],
                health.shows(Symptom::Recalled),
            );
            for calls in &status.calls {
                let labels = [
                    plugin,
                    ("kind", &json_word(calls.item.kind)),
                    ("name", &hide(&calls.item.name)),
                ];
                self.add("plugin_calls_total", &labels, calls.calls);
                self.add("plugin_call_errors_total", &labels, calls.errors);
            }
        }
    }

    fn flag(&mut self, metric: &'static str, labels: &[(&str, &str)], value: bool) {
        self.add(metric, labels, u8::from(value));
    }

    fn add(&mut self, metric: &'static str, labels: &[(&str, &str)], value: impl Display) {
        debug_assert!(METRICS.iter().any(|(name, _)| *name == metric));
        let all = [&[("profile", self.profile)], labels].concat();
        let pairs: Vec<String> = all
            .iter()
            .map(|(name, value)| format!("{name}=\"{}\"", escape(value)))
            .collect();
        self.by_metric
            .entry(metric)
            .or_default()
            .insert(pairs.join(","), value.to_string());
    }
}

fn escape(value: &str) -> String {
    printable_line(value)
        .replace('\\', "\\\\")
        .replace('"', "\\\"")
}
