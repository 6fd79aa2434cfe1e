//! `hermesctl history`.

use anyhow::Result;
use jiff::tz::TimeZone;
use serde_json::json;

use super::Answer;
use super::terminal::table;
use crate::apply::{Transaction, Workspace};
use crate::state::{Generation, History, HistoryEvent};

pub fn run(workspace: &Workspace) -> Result<Answer> {
    Transaction::recover(workspace)?;
    let (history, current) = (History::load(&workspace.state)?, Generation::current_id(&workspace.state)?);
    let row = |event: &HistoryEvent| {
        let mark = if event.generation == current {
            "*"
        } else if history.proven.contains(&event.generation) {
            "+"
        } else {
            " "
        };
        let plugins: Vec<String> = event.plugins.iter().map(|(label, version)| format!("{label} {version}")).collect();
        let error = event
            .error
            .iter()
            .map(|error| format!(": {}", error.lines().take(2).map(str::trim).collect::<Vec<_>>().join(": ")));
        vec![
            event.at.to_zoned_datetime(TimeZone::system()).strftime("%Y-%m-%d %H:%M:%S").to_string(),
            event.command.clone(),
            format!("{}{mark}", event.generation.short()),
            json!(event.outcome).as_str().unwrap_or_default().replace('-', " "),
            plugins.join(", ") + &error.collect::<String>(),
        ]
    };
    let head = ["WHEN", "COMMAND", "GENERATION", "OUTCOME", "PLUGINS"].map(String::from).to_vec();
    let rows: Vec<_> = std::iter::once(head).chain(history.events.iter().map(row)).collect();
    let text = match history.events.is_empty() {
        true => "Nothing has been applied yet.".into(),
        false => table(&rows, "") + "* in place now   + kept, for `hermesctl rollback GENERATION`",
    };
    Ok(Answer::done(json!({ "generation": current, "proven": history.proven, "events": history.events }), text))
}
