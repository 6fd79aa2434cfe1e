//! The answer of `history`.

use jiff::tz::TimeZone;
use serde::Serialize;

use super::answer::Answer;
use super::table::table;
use crate::model::{GenerationId, json_word};
use crate::state::{History, HistoryEvent};

/// How many of an event's changes its row names. The JSON has all.
const MOST_CHANGES: usize = 3;

#[derive(Serialize)]
struct HistoryJson<'a> {
    generation: &'a GenerationId,
    proven: &'a [GenerationId],
    events: &'a [HistoryEvent],
}

pub fn history_answer(history: &History, current: &GenerationId) -> Answer {
    let json = HistoryJson {
        generation: current,
        proven: &history.proven,
        events: &history.events,
    };
    if history.events.is_empty() {
        return Answer::done(&json, "Nothing has been applied yet.");
    }
    let mut rows = vec![
        ["WHEN", "WHO", "COMMAND", "OUTCOME", "ID", "CHANGE"]
            .map(String::from)
            .to_vec(),
    ];
    let mut last_hermes = None;
    for event in &history.events {
        let mark = if event.generation == *current {
            '*'
        } else if history.proven.contains(&event.generation) {
            '+'
        } else {
            ' '
        };
        rows.push(event_row(event, mark, last_hermes));
        if !event.outcome.went_back() {
            last_hermes = event.hermes.as_ref();
        }
    }
    Answer::done(
        &json,
        table(&rows, "") + "* in place now   + kept, for `hermesctl rollback ID`",
    )
}

/// `last_hermes` is the version that the event before has left.
fn event_row(event: &HistoryEvent, mark: char, last_hermes: Option<&String>) -> Vec<String> {
    let plugins: Vec<String> = event
        .plugins
        .iter()
        .map(|(label, version)| format!("{label} {version}"))
        .collect();
    // An earlier hermesctl noted only what was in place.
    let mut changes = if event.by.is_some() {
        event.changes.clone()
    } else {
        plugins
    };
    if let (Some(before), Some(now)) = (event.hermes_before.as_ref().or(last_hermes), &event.hermes)
        && !before.is_empty()
        && before != now
    {
        changes.retain(|it| !it.split(' ').any(|word| word == "Hermes"));
        changes.insert(0, format!("Hermes {before} → {now}"));
    }
    if changes.len() > MOST_CHANGES + 1 {
        let others = changes.split_off(MOST_CHANGES).len();
        changes.push(format!("and {others} more"));
    }
    let mut details = changes.join(", ");
    if event.lost.is_empty() {
        for line in event.error.iter().flat_map(|error| error.lines().take(2)) {
            details += &format!(": {}", line.trim());
        }
    } else {
        let hermes = event.hermes.as_deref().unwrap_or_default();
        details += &format!("; on Hermes {hermes}, lost {}", event.lost.join("; "));
    }
    vec![
        event
            .at
            .to_zoned_datetime(TimeZone::system())
            .strftime("%Y-%m-%d %H:%M:%S")
            .to_string(),
        event.by.clone().unwrap_or_default(),
        event.command.clone(),
        json_word(event.outcome).replace('-', " "),
        format!("{}{mark}", event.generation.short()),
        details.trim_start_matches([':', ';', ' ']).to_owned(),
    ]
}
