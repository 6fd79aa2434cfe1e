//! What a person should read after a change: a new plugin's note from its author, and what is still unproven.

use crate::edit::text;
use crate::hermes::MODEL_KEYS;
use crate::model::{PartKey, printable};
use crate::package::LIB_FOLDER;
use crate::profile::Context;
use crate::state::Generation;

const NOTE_FILE: &str = "after-install.md";
const LINES_SHOWN: usize = 80;

/// A provider takes any model's name until a turn asks for it.
pub fn show_untried_model(context: &Context, before: &Generation, after: &Generation) {
    let model_settings = |generation: &Generation| {
        let parts = generation.origin.wanted.parts_of(PartKey::CONFIG);
        let of_model = parts.filter(|(key, _)| {
            MODEL_KEYS
                .iter()
                .any(|it| key.split('.').next() == Some(it))
        });
        Vec::from_iter(of_model.map(|(_, part)| part.fingerprint))
    };
    if model_settings(before) != model_settings(after) {
        context
            .report
            .say("No turn has tried the model yet; `hermesctl doctor --ask` does");
    }
}

pub fn show_notes(context: &Context, before: &Generation, after: &Generation) {
    let Some(site) = after.site(&context.profile.state) else {
        return;
    };
    let plugins = after.content.plugins.iter();
    for (label, plugin) in plugins.filter(|(label, _)| !before.content.plugins.contains_key(*label))
    {
        for entry in plugin.entries.values() {
            let folder = site.join(LIB_FOLDER).join(entry.source());
            let paths = [
                folder.join(entry.inner()).join(NOTE_FILE),
                folder.join(NOTE_FILE),
            ];
            let Some(path) = paths.iter().find(|path| path.is_file()) else {
                continue;
            };
            match text::read(path) {
                Ok(note) => {
                    let note = indented(&note.unwrap_or_default(), &context.profile.show(path));
                    context
                        .report
                        .say(&format!("From the author of {label}:\n{note}"));
                }
                Err(error) => context.report.warn(&format!("{error:#}")),
            }
        }
    }
}

/// The margin keeps the author's words from passing for ours.
fn indented(note: &str, path: &str) -> String {
    let note = printable(text::without_bom(note).trim());
    let lines = note.lines().take(LINES_SHOWN);
    let mut shown: Vec<String> = lines
        .map(|line| format!("  | {line}").trim_end().into())
        .collect();
    if note.lines().count() > LINES_SHOWN {
        shown.push(format!("  The rest is in {path}"));
    }
    shown.join("\n")
}
