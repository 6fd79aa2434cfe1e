//! What `try` and `dev` say of tools' results, and of several versions of Hermes.

use console::style;
use serde_json::{Map, json};

use super::answer::{Answer, Exit};
use super::table::table;
use super::terminal::Terminal;
use crate::health::Finding;
use crate::hermes::{Exercise, ToolResult};
use crate::model::{printable, printable_line};
use crate::ops::Reload;

fn exercise_lines(exercise: &Exercise) -> String {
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
    let tracebacks = exercise.tracebacks.iter().map(|it| printable(it) + "\n");
    let problem = |text: &String| format!("{} {}\n", style("✗").red(), printable(text));
    tracebacks
        .chain(exercise.calls.iter().map(line))
        .chain(exercise.problems.iter().map(problem))
        .collect()
}

/// A call that gives an error fails the trial, and so does a hook that raises.
pub fn with_calls(terminal: &Terminal, mut answer: Answer, exercise: &Exercise) -> Answer {
    if let Some(failure) = exercise.first_failure() {
        let failure = Finding::new(
            failure,
            "`hermesctl dev` repeats a call at each save, and --keep leaves this home with its logs",
        );
        terminal.fail(
            &failure,
            Some("The plugin loads, but it has failed its trial."),
        );
        answer.exit = Exit::LeftInPlace;
        answer = answer.with_field("error", json!(failure));
    }
    answer.text += &exercise_lines(exercise);
    answer.is_prose = false;
    answer
        .with_field("calls", json!(exercise.calls))
        .with_field("problems", json!(exercise.problems))
        .with_field("tracebacks", json!(exercise.tracebacks))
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
        let detail = json["error"]["message"].as_str().map(str::to_owned);
        let detail = detail.unwrap_or_else(|| {
            Vec::from_iter(tiers.chain(calls.iter().map(|it| format!("{} answered", it.tool))))
                .join(", ")
        });
        let result = match answer.exit {
            Exit::Done => "passes",
            _ if json["tried"] == false => "not run",
            _ => "fails",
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
            match reload.exercise.first_failure().is_none() {
                true => style("✓").green(),
                false => style("!").yellow(),
            },
            reload.seconds,
            printable_line(&reload.registered.join(", "))
        ),
    };
    let mut text = format!("{} {outcome}\n", style(time).dim());
    if !reload.printed.trim().is_empty() {
        text += &format!("{}\n", printable(reload.printed.trim_end()));
    }
    let works = reload.error.is_none() && reload.exercise.first_failure().is_none();
    Answer::styled(
        Exit::attention_unless(works),
        reload,
        text + &exercise_lines(&reload.exercise),
    )
}
