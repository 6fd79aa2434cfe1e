//! The answer of `try` with no plugin named.

use super::answer::{Answer, Exit};
use super::table::table;
use crate::ops::Rehearsal;

pub fn rehearsal_answer(rehearsal: &Rehearsal) -> Answer {
    let mut rows = vec![["PLUGIN", "VERSION", "SURVIVES"].map(String::from).to_vec()];
    let mut notes = String::new();
    for (label, plugin) in &rehearsal.plugins {
        let version = plugin.version.clone().unwrap_or("-".into());
        let mark = if plugin.survives { "✓" } else { "✗" };
        rows.push(vec![label.to_string(), version, mark.into()]);
        for note in plugin.error.iter().chain(&plugin.unused) {
            notes += &format!("{label}: {}\n", note.replace('\n', "\n  "));
        }
    }
    let all = rehearsal.plugins.len();
    let survivors = rehearsal.plugins.values().filter(|it| it.survives).count();
    let summary = format!(
        "{survivors} of {all} would load on Hermes {}. No account was used, so no connection was tried.",
        rehearsal.hermes
    );
    let text = table(&rows, "  ") + &notes + &summary;
    Answer::new(Exit::attention_unless(survivors == all), rehearsal, text)
}
