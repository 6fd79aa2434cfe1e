//! The lines and the diffs of a plan that are about skills, files and jobs.

use std::collections::BTreeSet;

use super::change::{ChangeKind, PlannedChange};
use crate::apply::journal::Step;
use crate::apply::proposal::Proposal;
use crate::edit::text;
use crate::hermes::cron::ScheduledJob;
use crate::model::PartKey;
use crate::package::Archive;

pub fn changes(proposal: &Proposal) -> Vec<PlannedChange> {
    let [before, after] = [proposal.current(), &proposal.desired.generation].map(|it| &it.content);
    let mut written = BTreeSet::new();
    let mut jobs = BTreeSet::new();
    for step in &proposal.plan.steps {
        match step {
            Step::Files(change) => drop(written.insert(&change.part)),
            Step::Jobs { changes } => jobs.extend(changes.iter().map(|it| &it.label)),
            _ => {}
        }
    }
    let mut changes = Vec::new();
    for part in BTreeSet::from_iter(before.archives.keys().chain(after.archives.keys())) {
        let sides = [before, after].map(|it| it.archives.get(part));
        let is_seed = sides[1].is_some_and(|it| it.is_seed);
        changes.extend(line(
            part,
            sides,
            written.contains(part),
            if is_seed { "once" } else { "" },
        ));
    }
    for label in BTreeSet::from_iter(before.jobs.keys().chain(after.jobs.keys())) {
        let sides = [before, after].map(|it| it.jobs.get(label));
        let schedule = sides[1].map_or("", ScheduledJob::when);
        changes.extend(line(
            &PartKey::new(PartKey::CRON, label),
            sides,
            jobs.contains(label),
            schedule,
        ));
    }
    changes
}

fn line<T: PartialEq>(
    part: &PartKey,
    [old, new]: [Option<T>; 2],
    is_written: bool,
    detail: &str,
) -> Option<PlannedChange> {
    let detail = match (old == new, is_written) {
        (true, false) => return None,
        (true, true) => "restored",
        (false, true) => detail,
        (false, false) if new.is_none() => "left in place",
        (false, false) => "as it is in the home",
    };
    Some(PlannedChange::new(
        ChangeKind::between(&old, &new),
        part.to_string(),
        detail,
    ))
}

/// A skill that is new or gone as a whole has only its line.
pub fn diffs(proposal: &Proposal, step: &Step) -> Vec<String> {
    match step {
        Step::Files(change) if change.after.is_some() => {
            let found = &proposal.observed.found.archives[&change.path];
            if change.part.kind == PartKey::SKILLS && found.now.0.is_empty() {
                return Vec::new();
            }
            let diff = |name: &String| {
                let [old, new] = [&found.now, &found.wanted]
                    .map(|it| it.0.get(name).map_or(&[][..], |it| &it.bytes));
                text::diff(
                    &Archive::path_of(&change.path, name).display().to_string(),
                    old,
                    new,
                )
            };
            change.names.iter().filter_map(diff).collect()
        }
        Step::Jobs { changes } => {
            let diffs = changes.iter().filter_map(|it| {
                text::diff(
                    &format!("cron.{}", it.label),
                    as_text(it.before.as_ref()).as_bytes(),
                    as_text(Some(it.after.as_ref()?)).as_bytes(),
                )
            });
            diffs.collect()
        }
        _ => Vec::new(),
    }
}

fn as_text(job: Option<&ScheduledJob>) -> String {
    let fields = serde_json::json!(job);
    let set = fields
        .as_object()
        .into_iter()
        .flatten()
        .filter(|(key, value)| {
            *key == "enabled"
                || !(value.is_null() || **value == false || **value == serde_json::json!([]))
        });
    set.map(|(key, value)| format!("{key} = {value}\n"))
        .collect()
}
