//! Tells how an apply ended.

use anyhow::Result;
use serde::Serialize;

use super::answer::{Answer, Exit};
use super::status::{plugin_table, warning_lines};
use super::status_json::StatusJson;
use super::terminal::Terminal;
use crate::apply::{ApplyReport, GatewayAction, PlannedChange};
use crate::health::{Difference, Finding};
use crate::model::{ComponentKind, ComponentState, ItemKind, Reporter, after_change, printable};
use crate::ops::Summary;
use crate::profile::{Context, Profile};
use crate::state::{Outcome, State};

/// The answer of every command that applies.
#[derive(Serialize)]
struct OutcomeJson<'a> {
    #[serde(flatten)]
    status: StatusJson<'a>,
    outcome: Outcome,
    changes: &'a [PlannedChange],
    differences: &'a [Difference],
    update_losses: &'a [String],
    restarted: bool,
    reloaded: bool,
    error: Option<&'a Finding>,
}

pub fn outcome_answer(
    terminal: &Terminal,
    context: &Context,
    report: &ApplyReport,
) -> Result<Answer> {
    for Difference {
        plugin,
        gained,
        lost,
    } in &report.differences
    {
        if !gained.0.is_empty() {
            terminal.say(&format!(
                "  + {plugin} provides {}",
                gained.lines().join("; ")
            ));
        }
        // Its own line says that a plugin has gone.
        if !report.generation.content.plugins.contains_key(plugin) {
            continue;
        }
        for line in lost.lines() {
            terminal.say(&format!("  - lost   {line} ({plugin})"));
        }
    }
    let gains_tool = |it: &Difference| it.gained.0.iter().any(|item| item.kind == ItemKind::Tool);
    if report.gateway == GatewayAction::Reload && report.differences.iter().any(gains_tool) {
        terminal.say("Hermes offers the new tools in new chats; `/new` starts one");
    }
    for loss in &report.update_losses {
        terminal.warn(&format!("lost with the change of Hermes: {loss}"));
    }
    let headline = headline(&context.profile, report);
    // The apply has done its part, but must not be taken for a sign that the agent works.
    let has_worked = matches!(report.outcome, Outcome::Proven | Outcome::Unchanged);
    let harm = if has_worked && report.health.is_up() {
        report.health.harms.first()
    } else {
        None
    };
    match (&report.failure, harm) {
        (Some(failure), _) => terminal.fail(failure, Some(&headline)),
        (None, Some(harm)) => terminal.fail(
            harm,
            Some(&format!("{headline}, and the agent is not healthy.")),
        ),
        (None, None) => terminal.say(&headline),
    }

    // The summary takes some reading, and the usual answer has no need of it.
    let summary = || match Summary::new(context, &report.generation, &report.health, None) {
        Err(error) if report.outcome != Outcome::Unchanged => Err(after_change(error)),
        summary => summary,
    };
    let exit = match report.outcome {
        _ if harm.is_some() => Exit::LeftInPlace,
        Outcome::Unchanged
        | Outcome::Proven
        | Outcome::Unverified
        | Outcome::Staged
        | Outcome::HandedOver => Exit::Done,
        Outcome::RolledBack => Exit::RolledBack,
        Outcome::LeftInPlace => Exit::LeftInPlace,
        Outcome::RollbackFailed => Exit::RollbackFailed,
    };
    let shows_table = exit == Exit::LeftInPlace || terminal.verbose || context.profile.is_trial;
    let mut text = String::new();
    if matches!(exit, Exit::Done | Exit::LeftInPlace) {
        if shows_table {
            text += &plugin_table(&summary()?);
        }
        let warnings =
            context.new_warnings("health", warning_lines(&context.profile, &report.health));
        text += &printable(&context.profile.home.address(&warnings.concat()));
    }
    // Besides `--json`, only a trial's table of versions needs the JSON.
    if !terminal.json && !context.profile.is_trial {
        return Ok(Answer::styled(exit, &serde_json::Map::new(), text).into_prose());
    }
    let summary = summary()?;
    let json = OutcomeJson {
        status: StatusJson::of(&summary),
        outcome: report.outcome,
        changes: &report.changes,
        differences: &report.differences,
        update_losses: &report.update_losses,
        restarted: report.gateway.starts_a_process(),
        reloaded: report.gateway == GatewayAction::Reload,
        error: report.failure.as_ref().or(harm),
    };
    Ok(Answer::styled(exit, &json, text).into_prose())
}

fn headline(profile: &Profile, report: &ApplyReport) -> String {
    let place = profile.home.in_profile();
    let gateway = match report.gateway {
        GatewayAction::Keep if report.changes.is_empty() => "The gateway already runs this",
        GatewayAction::Keep | GatewayAction::Reload => "Applied with no restart",
        GatewayAction::Start => "Gateway started",
        GatewayAction::Restart(_) => "Gateway restarted",
    };
    let mut components = report.health.agent.iter();
    let has_no_model = components
        .any(|it| it.id.kind == ComponentKind::Model && it.state == ComponentState::Failing);
    match report.outcome {
        Outcome::Unchanged => format!("Nothing to change{place}"),
        Outcome::Proven if has_no_model && !profile.is_trial => {
            format!("{gateway}{place}. The change is proven, but the agent has no model that works")
        }
        Outcome::Proven if report.health.harms.is_empty() => {
            format!("{gateway}{place}, and its checks pass")
        }
        Outcome::Proven => format!("{gateway}{place}"),
        Outcome::Unverified => format!("{gateway}{place}, not verified"),
        Outcome::Staged => format!("Staged{place}; `hermesctl start` proves it or goes back"),
        Outcome::HandedOver => {
            "The supervisor is restarting this gateway, and goes back if that fails; \
                                see `hermesctl history` afterwards"
                .into()
        }
        Outcome::RolledBack => rolled_back(report),
        Outcome::LeftInPlace => left_in_place(&profile.state, report).into(),
        Outcome::RollbackFailed => format!("The gateway's state is: {}.", report.health.state),
    }
}

fn left_in_place(state: &State, report: &ApplyReport) -> &'static str {
    let is_plugins = |it: &Finding| it.plugin().is_some() && !it.is_outage_of_gateway();
    match &report.failure {
        Some(failure) if is_plugins(failure) => "Package installed, activation failed.",
        _ if state.journal().exists() => "The change is staged, and not proven.",
        _ => "The change is in place, and the agent is not healthy.",
    }
}

fn rolled_back(report: &ApplyReport) -> String {
    let healthy = report
        .health
        .plugins
        .iter()
        .filter(|(_, plugin)| plugin.status.healthy);
    let serving: Vec<String> = healthy
        .map(|(label, plugin)| format!("{label} {}", plugin.status.version))
        .collect();
    let state = match serving.len() {
        0 if !report.had_gateway => "a gateway has been started without the change".into(),
        0 if report.health.plugins.is_empty() => "the gateway is serving as it was before".into(),
        0 => "the gateway is serving again".into(),
        1 => format!("{} is serving again", serving[0]),
        _ => format!("{} are serving again", serving.join(", ")),
    };
    format!("Rolled back; {state}.")
}
