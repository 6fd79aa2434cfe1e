//! The answer of `list`.

use serde::Serialize;

use super::answer::Answer;
use super::table::table;
use crate::model::{PartKey, printable_line};
use crate::ops::{PartLine, Summary};

/// The kinds that are listed, each with its word. Settings are too many.
const KINDS: [(&str, &str); 5] = [
    (PartKey::HERMES, "Hermes"),
    (PartKey::PLUGINS, "plugin"),
    (PartKey::SKILLS, "skill"),
    (PartKey::FILES, "file"),
    (PartKey::CRON, "job"),
];

#[derive(Serialize)]
struct ListJson<'a> {
    parts: Vec<&'a PartLine>,
}

pub fn list_answer(summary: &Summary) -> Answer {
    let all = summary.parts();
    let has_jobs = all.iter().any(|it| it.key.kind == PartKey::CRON);
    let last_column = if has_jobs {
        "VERSION OR SCHEDULE"
    } else {
        "VERSION"
    };
    let mut rows = vec![
        ["NAME", "KIND", "STATE", last_column]
            .map(String::from)
            .to_vec(),
    ];
    let mut parts = Vec::new();
    for (kind, word) in KINDS {
        for part in all.iter().filter(|it| it.key.kind == kind) {
            let name = if kind == PartKey::HERMES {
                kind
            } else {
                &part.key.name
            };
            let version = part.version.as_deref().unwrap_or_default();
            rows.push(vec![
                printable_line(name),
                word.into(),
                part.status.state.to_string(),
                printable_line(version),
            ]);
            parts.push(part);
        }
    }
    for hold in &summary.holds {
        let is_in_place = all.iter().any(|it| it.key == hold.part);
        if is_in_place {
            continue;
        }
        if let Some((_, word)) = KINDS.iter().find(|(kind, _)| *kind == hold.part.kind) {
            let cells = [&hold.part.name, *word, "rolled back", ""];
            rows.push(cells.map(printable_line).to_vec());
        }
    }
    let text = match rows.len() == 1 {
        true => "Nothing is managed here yet. `hermesctl init` takes in what Hermes has.".into(),
        false => table(&rows, ""),
    };
    Answer::done(&ListJson { parts }, text)
}
