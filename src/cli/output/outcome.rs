//! Tells how an apply ended.

use anyhow::Result;
use serde::Serialize;

use super::answer::{Answer, Exit};
use super::status::{plugin_table, warning_lines};
use super::status_json::StatusJson;
use super::terminal::Terminal;
use crate::apply::{ApplyReport, GatewayAction, PlannedChange};
use crate::health::{Difference, Finding};
use crate::model::{ItemKind, Reporter, after_change, printable};
use crate::ops::Summary;
use crate::profile::Context;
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
        for line in gained.lines() {
            terminal.say(&format!("  + gained {line} ({plugin})"));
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
    let headline = headline(&context.profile.state, report);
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

    let summary = match Summary::new(context, &report.generation, &report.health, None) {
        Err(error) if report.outcome != Outcome::Unchanged => return Err(after_change(error)),
        summary => summary?,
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
    let text = match exit {
        Exit::Done | Exit::LeftInPlace => {
            plugin_table(&summary) + &printable(&warning_lines(&summary))
        }
        _ => String::new(),
    };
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
    Ok(Answer::styled(exit, &json, text))
}

fn headline(state: &State, report: &ApplyReport) -> String {
    let id = report.generation.id.short();
    let gateway = match report.gateway {
        GatewayAction::Keep => format!("The gateway already runs generation {id}"),
        GatewayAction::Reload => format!("Gateway loaded generation {id}, with no restart"),
        GatewayAction::Start => format!("Gateway started with generation {id}"),
        GatewayAction::Restart(_) => format!("Gateway restarted into generation {id}"),
    };
    match report.outcome {
        Outcome::Unchanged => format!("Nothing to change; generation {id} is in place"),
        Outcome::Proven => gateway,
        Outcome::Unverified => format!("{gateway}, not verified"),
        Outcome::Staged => {
            format!("Staged generation {id}; `hermesctl start` proves it or goes back")
        }
        Outcome::HandedOver => format!(
            "The supervisor is restarting this gateway into generation {id}, and goes back if that fails; \
             see `hermesctl history` afterwards"
        ),
        Outcome::RolledBack => rolled_back(report),
        Outcome::LeftInPlace => left_in_place(state, report),
        Outcome::RollbackFailed => {
            format!(
                "Generation {id} is in place. The gateway's state is: {}.",
                report.health.state
            )
        }
    }
}

fn left_in_place(state: &State, report: &ApplyReport) -> String {
    let id = report.generation.id.short();
    let is_plugins = |it: &Finding| it.plugin().is_some() && !it.is_outage_of_gateway();
    match &report.failure {
        Some(failure) if is_plugins(failure) => "Package installed, activation failed.".into(),
        _ if state.journal().exists() => format!("Generation {id} is staged, and not proven."),
        _ => format!("Generation {id} is in place, and the agent is not healthy."),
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
    format!(
        "Rolled back to generation {}; {state}.",
        report.generation.id.short()
    )
}
