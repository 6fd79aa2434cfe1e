//! Tells how an apply ended.

use anyhow::Result;
use serde_json::json;

use super::summary::Summary;
use super::{Answer, Exit, Session};
use crate::apply::{ApplyReport, GatewayAction, Workspace};
use crate::health::{Difference, ProblemSubject};
use crate::model::after_change;
use crate::state::Outcome;

pub fn present(session: &Session, workspace: &Workspace, report: &ApplyReport) -> Result<Answer> {
    let id = report.generation.id.short();
    let gateway = match report.gateway {
        GatewayAction::Keep => format!("The gateway already runs generation {id}"),
        GatewayAction::Start => format!("Gateway started with generation {id}"),
        GatewayAction::Restart(_) => format!("Gateway restarted into generation {id}"),
    };
    let (exit, line) = match report.outcome {
        Outcome::Unchanged => (Exit::Done, format!("Nothing to change; generation {id} is in place")),
        Outcome::Proven => (Exit::Done, gateway),
        Outcome::Unverified => (Exit::Done, format!("{gateway}, not verified")),
        Outcome::Staged => (Exit::Done, format!("Staged generation {id}; `hermesctl start` proves it or goes back")),
        Outcome::HandedOver => (
            Exit::Done,
            format!(
                "The supervisor is restarting this gateway into generation {id}, and goes back if that fails; see `hermesctl history` afterwards"
            ),
        ),
        Outcome::RolledBack => (Exit::RolledBack, rolled_back(report)),
        Outcome::LeftInPlace => (Exit::LeftInPlace, left_in_place(workspace, report)),
        Outcome::RollbackFailed => (
            Exit::RollbackFailed,
            format!("Generation {id} is in place. The gateway's state is: {}.", report.health.state),
        ),
    };
    for Difference { plugin, gained, lost } in &report.differences {
        for (sign, verb, items) in [('+', "gained", gained), ('-', "lost", lost)] {
            items
                .lines()
                .iter()
                .for_each(|line| workspace.report.say(&format!("  {sign} {verb:<6} {line} ({plugin})")));
        }
    }
    match &report.failure {
        Some(failure) => session.terminal.fail(failure, Some(&line)),
        None => workspace.report.say(&line),
    }
    let summary = Summary::new(workspace, &report.generation, &report.health, None);
    let summary = if report.outcome == Outcome::Unchanged { summary } else { summary.map_err(after_change) }?;
    let mut json = summary.json();
    json["ok"] = json!(exit == Exit::Done);
    json["outcome"] = json!(report.outcome);
    json["changes"] = json!(report.changes);
    json["differences"] = json!(report.differences);
    json["restarted"] = json!(report.gateway != GatewayAction::Keep);
    json["error"] = json!(report.failure);
    let text = if matches!(exit, Exit::Done | Exit::LeftInPlace) {
        summary.table() + &summary.warnings()
    } else {
        String::new()
    };
    Ok(Answer { exit, json, text })
}

fn left_in_place(workspace: &Workspace, report: &ApplyReport) -> String {
    let id = report.generation.id.short();
    match report.failure.as_ref().and_then(|failure| failure.subject.as_ref()) {
        Some(ProblemSubject::Plugin(_)) => "Package installed, activation failed.".into(),
        _ if workspace.state.journal().exists() => format!("Generation {id} is staged, and not proven."),
        _ => format!("Generation {id} is in place, and the agent is not healthy."),
    }
}

fn rolled_back(report: &ApplyReport) -> String {
    let healthy = report.health.plugins.iter().filter(|(_, plugin)| plugin.status.healthy);
    let serving: Vec<String> = healthy.map(|(label, plugin)| format!("{label} {}", plugin.status.version)).collect();
    let state = match serving.len() {
        0 if !report.had_gateway => "a gateway has been started without the change".into(),
        0 if report.health.plugins.is_empty() => "the gateway is serving as it was before".into(),
        0 => "the gateway is serving again".into(),
        1 => format!("{} is serving again", serving[0]),
        _ => format!("{} are serving again", serving.join(", ")),
    };
    format!("Rolled back to generation {}; {state}.", report.generation.id.short())
}
