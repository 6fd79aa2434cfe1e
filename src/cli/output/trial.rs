//! What `try` and `dev` say of tools' results, and of several versions of Hermes.

use console::style;
use serde_json::{Map, json};

use super::answer::{Answer, Exit};
use super::table::table;
use crate::hermes::ToolResult;
use crate::model::{printable, printable_line};
use crate::ops::Reload;

fn call_lines(calls: &[ToolResult]) -> String {
    let line = |call: &ToolResult| {
        let mark = if call.has_failed() {
            style("✗").red()
        } else {
            style("→").green()
        };
        format!(
            "{} {mark} {}\n",
            printable_line(&call.tool),
            printable(&call.result)
        )
    };
    calls.iter().map(line).collect()
}

/// A call that gives an error fails the trial.
pub fn with_calls(mut answer: Answer, calls: &[ToolResult]) -> Answer {
    if calls.iter().any(ToolResult::has_failed) {
        answer.exit = Exit::LeftInPlace;
    }
    answer.text += &call_lines(calls);
    answer.is_prose = false;
    answer.with_field("calls", json!(calls))
}

/// One row for each version, with the first reason why it has failed.
pub fn versions_answer(answers: Vec<(String, Answer)>) -> Answer {
    let mut rows = vec![["HERMES", "RESULT", "DETAIL"].map(String::from).to_vec()];
    let mut versions = Map::new();
    let mut exit = Exit::Done;
    for (version, answer) in answers {
        let json = answer.json();
        let calls: Vec<ToolResult> =
            serde_json::from_value(json["calls"].clone()).unwrap_or_default();
        let plugins = json["plugins"].as_object().into_iter().flatten();
        let tiers = plugins.map(|(label, it)| {
            format!(
                "{label} {}",
                it["tier"]
                    .as_str()
                    .or(it["error"].as_str())
                    .unwrap_or("loaded")
            )
        });
        let failed_call = calls
            .iter()
            .find(|it| it.has_failed())
            .map(|it| format!("{}: {}", it.tool, it.result));
        let detail = json["error"]["message"]
            .as_str()
            .map(str::to_owned)
            .or(failed_call);
        let detail = detail.unwrap_or_else(|| {
            Vec::from_iter(tiers.chain(calls.iter().map(|it| format!("{} answered", it.tool))))
                .join(", ")
        });
        let result = if answer.exit == Exit::Done {
            "passes"
        } else {
            "fails"
        };
        rows.push(vec![
            version.clone(),
            result.into(),
            Vec::from_iter(detail.lines().take(2).map(str::trim)).join(": "),
        ]);
        exit = exit.worse_of(answer.exit);
        versions.insert(version, json);
    }
    Answer::new(exit, &json!({ "versions": versions }), table(&rows, ""))
}

pub fn reload_answer(reload: &Reload) -> Answer {
    let time = jiff::ZonedDateTime::now().strftime("%H:%M:%S").to_string();
    let outcome = match &reload.error {
        Some(error) => format!("{} not loaded: {}", style("✗").red(), printable(error)),
        None if reload.registered.is_empty() => {
            format!("{} loaded, and it registers nothing", style("!").yellow())
        }
        None => format!(
            "{} loaded in {:.1} s: {}",
            style("✓").green(),
            reload.seconds,
            printable_line(&reload.registered.join(", "))
        ),
    };
    let mut text = format!("{} {outcome}\n", style(time).dim());
    for block in [&reload.printed]
        .into_iter()
        .chain(&reload.tracebacks)
        .filter(|it| !it.trim().is_empty())
    {
        text += &format!("{}\n", printable(block.trim_end()));
    }
    let works = reload.error.is_none() && !reload.calls.iter().any(ToolResult::has_failed);
    Answer::styled(
        Exit::attention_unless(works),
        reload,
        text + &call_lines(&reload.calls),
    )
}
