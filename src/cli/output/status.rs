//! The text of `status`, whose table also ends an apply.

use console::style;

use super::answer::{Answer, Exit};
use super::status_json::StatusJson;
use super::table::table;
use crate::health::{Finding, Health, PluginHealth, Survey};
use crate::hermes::Host;
use crate::lifecycle::Registration;
use crate::model::{ComponentKind, PartKey, PartState, Tier, printable, printable_line};
use crate::ops::{GatewayLine, Summary, UNSUPERVISED, provides_line, turns_line, working_line};
use crate::profile::Profile;
use crate::service::Ownership;
use crate::state::RunsUnder;

/// With `is_verbose`, it lists what each plugin provides.
pub fn status_answer(summary: &Summary, host: &Host, is_verbose: bool) -> Answer {
    let profile = &summary.profile.home.profile;
    let mut text = format!("Hermes {}, profile {profile}\n", host.title());
    let gateway = GatewayLine::of(summary);
    text += &with_hint_line(format!("Gateway {}", gateway.state), gateway.remedy);
    if let Some(line) = turns_line(summary.health) {
        text += &format!("Turns: {line}\n");
    }
    let mut notes = if is_verbose {
        details(summary.health)
    } else {
        String::new()
    };
    notes += &warning_lines(summary.profile, summary.health).concat();
    notes += &health_notes(summary);
    notes += &other_notes(summary);
    let notes = summary.profile.home.address(&notes);
    let text = printable(&text) + &plugin_table(summary) + &printable(&notes);
    Answer::styled(
        Exit::attention_unless(summary.is_ok()),
        &StatusJson::of(summary),
        text,
    )
    .into_prose()
}

pub fn plugin_table(summary: &Summary) -> String {
    let others = part_counts(summary);
    if summary.health.plugins.is_empty() {
        return if others.is_empty() {
            "hermesctl manages no plugins here.\n".into()
        } else {
            others
        };
    }
    let head = [
        "PLUGIN",
        "VERSION",
        "INSTALLED",
        "ENABLED",
        "LOADED",
        "LIVE",
    ];
    let mut rows = vec![head.map(|name| style(name).bold().to_string()).to_vec()];
    for (label, plugin) in &summary.health.plugins {
        rows.push(plugin_row(label, plugin, summary.is_staged));
    }
    table(&rows, "  ") + &others
}

/// A line such as `Skills: 3 live, 1 off` for the skills, the files and the jobs.
fn part_counts(summary: &Summary) -> String {
    let parts = summary.parts();
    let mut text = String::new();
    for (kind, title) in [
        (PartKey::SKILLS, "Skills"),
        (PartKey::FILES, "Files"),
        (PartKey::CRON, "Jobs"),
    ] {
        let count = |state| {
            let count = parts
                .iter()
                .filter(|it| it.key.kind == kind && it.status.state == state)
                .count();
            (count > 0).then(|| format!("{count} {state}"))
        };
        let states = [
            PartState::Live,
            PartState::Installed,
            PartState::Off,
            PartState::Failing,
        ];
        let counts: Vec<String> = states.into_iter().filter_map(count).collect();
        if !counts.is_empty() {
            text += &format!("{title}: {}\n", counts.join(", "));
        }
    }
    text
}

/// What is amiss without being unhealthy.
pub fn warning_lines(profile: &Profile, health: &Health) -> Vec<String> {
    let mut lines = Vec::new();
    for (label, plugin) in &health.plugins {
        for warning in &plugin.warnings {
            lines.push(format!(
                "{label}: {}\n  fix: {}\n",
                warning.message,
                warning.fix()
            ));
        }
    }
    for part in health.components_to_warn_of() {
        // A throwaway home is not meant to have a model.
        let is_expected = profile.is_trial && part.id.kind == ComponentKind::Model;
        if !is_expected && let Some(complaint) = part.complaint() {
            lines.push(format!("Agent: {complaint}\n  fix: {}\n", part.fix()));
        }
    }
    if let Survey::Failed(why) = &health.survey {
        lines.push(format!(
            "Agent: the gateway cannot say how it is, or what the plugins provide: {why}\n"
        ));
    }
    lines
}

fn plugin_row(label: &str, plugin: &PluginHealth, is_staged: bool) -> Vec<String> {
    const TIERS: [Tier; 4] = [Tier::Installed, Tier::Enabled, Tier::Loaded, Tier::Live];
    let status = &plugin.status;

    let first_unreached = TIERS.into_iter().find(|tier| Some(*tier) > status.tier);
    let mut cells = vec![printable_line(label), printable_line(&status.version)];
    for tier in TIERS {
        // Nobody has tried to load a staged plugin yet.
        let was_tried = !is_staged || tier < Tier::Loaded;
        let has_failed = !status.healthy && was_tried && Some(tier) == first_unreached;
        let mark = if Some(tier) <= status.tier {
            style("✓").green()
        } else if has_failed && status.unknown {
            style("?").yellow()
        } else if has_failed {
            style("✗").red()
        } else {
            style("-")
        };
        cells.push(match &status.detail {
            Some(detail) if tier == Tier::Live => format!("{mark} {}", printable_line(detail)),
            _ => mark.to_string(),
        });
    }
    cells
}

/// What each plugin provides, how its calls go, and each component of the agent that works.
fn details(health: &Health) -> String {
    let mut text = String::new();
    for (label, plugin) in &health.plugins {
        text += &format!("{label} {}\n", provides_line(plugin));
        for calls in plugin.status.calls.iter().filter(|calls| calls.calls > 0) {
            text += &format!(
                "  {}: {} calls, {} failed\n",
                calls.item, calls.calls, calls.errors
            );
        }
    }
    for part in health.shown_agent().iter().filter(|part| part.works()) {
        text += &format!("Agent: {}\n", working_line(part, health));
    }
    text
}

/// Why the profile is not healthy.
fn health_notes(summary: &Summary) -> String {
    let health = summary.health;
    let mut text = String::new();
    let of_gateway = health.crash_loop.iter().chain(&health.failed_way_back);
    for Finding { message, hint, .. } in of_gateway
        .chain(summary.findings())
        .chain(&summary.stranded)
    {
        text += &with_hint_line(format!("Not healthy: {message}"), hint.as_deref());
    }
    if summary.has_lost_supervisor {
        text += &with_hint_line(
            format!("The supervisor is {UNSUPERVISED}"),
            Some("run `hermesctl start`"),
        );
    }
    for (label, plugin) in &health.plugins {
        // Where a plugin only waits for the gateway, the gateway's own line says why.
        let is_own_fault = plugin.has_failed() || plugin.status.tier != Some(Tier::Enabled);
        if is_own_fault && let Some(error) = &plugin.status.error {
            text += &with_hint_line(format!("{label}: {error}"), plugin.status.hint.as_deref());
        }
    }
    for part in health.agent.iter().filter(|part| part.lost) {
        text += &with_hint_line(
            format!("Agent: {}", part.complaint().unwrap_or_default()),
            Some(part.fix()),
        );
    }
    text
}

/// What is going on, whether or not the profile is healthy.
fn other_notes(summary: &Summary) -> String {
    let mut text = String::new();
    for trouble in summary.troubles() {
        text += &format!("Supervisor: {trouble}\n");
    }
    if summary.health.gateway.is_some()
        && let Some(line) = summary.probation_line()
    {
        text += &format!("On probation {line}\n");
    }
    for hold in &summary.holds {
        let version = hold.version.as_ref().map(|it| format!(" {it}"));
        let until = match hold.retry_at {
            Some(_) => "it is tried again by itself",
            None => "the next apply or update",
        };
        text += &format!(
            "Held until {until}: {}{}\n  {}\n",
            hold.part,
            version.unwrap_or_default(),
            hold.reason.replace('\n', "\n  ")
        );
    }
    let runs_under = summary.supervisor.as_ref().map(|it| it.runs_under);
    if summary.owner == Some(Ownership::Ours)
        && runs_under != Some(RunsUnder::Foreground)
        && let Some((why, _)) = Registration::load(&summary.profile.state).and_then(|it| it.problem)
        && let Some(why) = why.lines().next()
    {
        text += &format!("It will not come back after a reboot: {why}; see `hermesctl doctor`\n");
    }
    if let Some(change) = &summary.host_change {
        text += &format!("{change}\n");
    }
    if let Some(what) = summary.profile.ignored_edit() {
        text += &format!("{what}\n");
    }
    if let Some(why) = &summary.pending {
        text += &format!("Pending: {why}\n");
    }
    text
}

fn with_hint_line(message: String, hint: Option<&str>) -> String {
    match hint {
        Some(hint) => format!("{message}\n  hint: {hint}\n"),
        None => format!("{message}\n"),
    }
}
