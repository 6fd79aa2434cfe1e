//! The board in Prometheus's text format. `docs/monitoring.md` lists the metrics.

use std::collections::BTreeMap;
use std::fmt::Display;

use super::board::{Entry, Reading};
use crate::health::{Subject, Symptom, Vital};
use crate::model::{ComponentState, FailureClass, TurnCounts, json_word, printable_line};

/// Each metric's name after `hermesctl_`, and its help. One whose name ends in `_total` is a
/// counter.
const METRICS: [(&str, &str); 25] = [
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
    ("hermes_pinned", "Whether this profile pins Hermes"),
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
        "The calls of a hook or a tool that failed",
    ),
    (
        "plugin_call_running_seconds",
        "How long the oldest running call of a hook or a tool has taken",
    ),
    ("turns_total", "The agent's real turns, by how they ended"),
    (
        "turns_failed_in_a_row",
        "The turns that have failed since the last answered one",
    ),
    (
        "gateway_vital_failing",
        "Whether the gateway's descriptors, memory, processor time, event loop or heartbeat is at fault",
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
        self.flag("hermes_pinned", &[], reading.pins_hermes);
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
        for vital in Vital::ALL {
            let is_failing = health.harm_to(&Subject::Vital(vital)).is_some();
            self.flag(
                "gateway_vital_failing",
                &[("vital", &json_word(vital))],
                is_failing,
            );
        }
        if let Some(turns) = &health.turns {
            self.add_turns(turns);
        }
        for part in health
            .shown_agent()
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

    fn add_turns(&mut self, turns: &TurnCounts) {
        self.add("turns_total", &[("outcome", "answered")], turns.answered);
        for class in FailureClass::ALL {
            let name = json_word(class);
            let count = turns.failed_by_class.get(&class).unwrap_or(&0);
            self.add("turns_total", &[("outcome", &name)], count);
            let is_last = turns
                .last_failure
                .as_ref()
                .is_some_and(|it| it.class == class);
            let in_a_row = if is_last { turns.failed_in_a_row } else { 0 };
            self.add("turns_failed_in_a_row", &[("class", &name)], in_a_row);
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
                let running = calls.timing.running.iter().map(|it| it.seconds).max();
                self.add("plugin_call_running_seconds", &labels, running.unwrap_or(0));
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
