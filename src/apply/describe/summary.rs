//! A change in a few words, for the history. It has names and versions, and no value.

use std::collections::BTreeSet;

use super::change::ChangeKind;
use crate::model::PartKey;
use crate::state::Generation;

const MOST_NAMED: usize = 20;

/// One phrase for each part that differs, Hermes and the plugins first.
pub fn summary_of(before: &Generation, after: &Generation) -> Vec<String> {
    let mut parts: BTreeSet<PartKey> = after.origin.wanted.differing_parts(&before.origin.wanted);
    let plugins = &after.changed_since(before) | &before.changed_since(after);
    parts.extend(plugins.iter().map(|it| PartKey::plugin(it)));
    parts.extend((!after.has_same_hermes(before)).then(PartKey::hermes));
    let mut parts = Vec::from_iter(parts);
    parts.sort_by_key(|it| (*it != PartKey::hermes(), it.label().is_none()));
    let others = parts.split_off(parts.len().min(MOST_NAMED)).len();
    let phrases = parts.iter().map(|part| phrase(part, [before, after]));
    phrases
        .chain((others > 0).then(|| format!("and {others} more")))
        .collect()
}

fn phrase(part: &PartKey, sides: [&Generation; 2]) -> String {
    let (name, [old, new]) = match part.label() {
        Some(label) => (
            label.to_string(),
            sides.map(|it| Some(it.content.plugins.get(label)?.version.clone())),
        ),
        None if *part == PartKey::hermes() => (
            "Hermes".into(),
            sides.map(|it| Some(it.content.hermes.as_ref()?.version.clone())),
        ),
        None if part.kind == PartKey::CRON => (
            part.to_string(),
            sides.map(|it| Some(it.content.jobs.get(&part.name)?.when().to_owned())),
        ),
        None => (
            part.to_string(),
            sides.map(|it| it.origin.wanted.parts.get(part).map(|_| String::new())),
        ),
    };
    match (&old, &new) {
        (Some(old), Some(new)) if old != new => format!("{name} {old} → {new}"),
        (Some(_), Some(_)) | (None, None) => format!("~ {name}"),
        (_, Some(version)) | (Some(version), _) => {
            format!("{} {name} {version}", ChangeKind::between(&old, &new))
                .trim_end()
                .to_owned()
        }
    }
}
