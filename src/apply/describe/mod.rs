//! A plan in words, for people and for `--json`. A value that may be secret is never shown.

mod change;
mod parts;
mod summary;

pub use self::change::{ChangeKind, PlannedChange};
pub use self::summary::summary_of;

use std::collections::BTreeSet;
use std::path::{Path, PathBuf};

use serde_json::Value;

use super::desired::Goal;
use super::journal::{Edit, Run, Step, TreeChange, is_in_aside_folder};
use super::plan::EDITS_FOLDER;
use super::proposal::Proposal;
use crate::edit::Format;
use crate::hermes::{CONFIG_FILE, ENV_FILE};
use crate::model::{Label, PartKey, is_named_secret, may_be_secret};
use crate::profile::{Context, Profile};
use crate::spec::as_text;

/// Tells the user what the plan does, and gives that list.
pub fn announce(context: &Context, proposal: &Proposal) -> Vec<PlannedChange> {
    for warning in &proposal.plan.warnings {
        context.report.warn(warning);
    }
    let changes = planned_changes(&context.profile, proposal);
    // That a command edits our own two files goes without saying.
    let own = [
        Some(&context.profile.file_path),
        proposal.desired.lock_path.as_ref(),
    ];
    let own: Vec<String> = own
        .into_iter()
        .flatten()
        .map(|it| context.profile.show(it))
        .collect();
    for change in changes
        .iter()
        .filter(|it| context.report.is_verbose() || !own.contains(&it.subject))
    {
        context.report.say(&change.to_string());
    }
    changes
}

pub fn planned_changes(profile: &Profile, proposal: &Proposal) -> Vec<PlannedChange> {
    let mut changes = Vec::from_iter(hermes(proposal));
    changes.extend(packages(proposal));
    changes.extend(parts::changes(proposal));
    for step in visible_steps(profile, proposal) {
        let mut add = |action, path: &Path, detail| {
            changes.push(PlannedChange::new(action, profile.show(path), detail))
        };
        match step {
            Step::Edit(Edit { path, .. }) | Step::Move { to: path, .. }
                if path.starts_with(EDITS_FOLDER) => {}
            Step::Edit(edit) if edit.format.is_none_or(|it| it == Format::Text) => {
                let action = ChangeKind::between(&edit.before.text, &edit.after.text);
                add(action, &edit.path, String::new())
            }
            Step::Edit(edit) => {
                for detail in keys(edit, &proposal.plan.set_back) {
                    add(ChangeKind::Change, &edit.path, detail);
                }
            }
            Step::Place { path, .. } | Step::Tree(TreeChange { path, .. })
                if proposal.desired.generation.id == proposal.current().id =>
            {
                add(ChangeKind::Change, path, "restored".into())
            }
            // Loaders come and go with their packages.
            Step::Place { path, .. }
                if path.starts_with("plugins") || path.starts_with("hooks") => {}
            Step::Place {
                path,
                before,
                after,
            } => add(ChangeKind::between(before, after), path, String::new()),
            Step::Move { from, to } if is_in_aside_folder(from) => {
                add(ChangeKind::Add, to, "moved back".into())
            }
            Step::Move { from, .. } => add(ChangeKind::Remove, from, "moved aside".into()),
            Step::Run(Run { name, undo, .. }) => {
                let detail = if undo.is_some() { "" } else { "(irreversible)" };
                changes.push(PlannedChange::new(ChangeKind::Run, name.clone(), detail));
            }
            Step::Disown { service } => changes.push(PlannedChange::new(
                ChangeKind::Remove,
                service.to_string(),
                "disabled; `hermesctl uninstall` gives it back",
            )),
            Step::Tree(tree) if tree.adopts.is_some() => add(
                ChangeKind::Add,
                &tree.path,
                "with its settings and data".into(),
            ),
            Step::Tree(_)
            | Step::Folder { .. }
            | Step::Choices(_)
            | Step::Holds { .. }
            | Step::Files(_)
            | Step::Jobs { .. } => {}
        }
    }
    for change in changes
        .iter_mut()
        .filter(|it| it.action != ChangeKind::Remove)
    {
        let mut origins = proposal.desired.origins.iter();
        change.from = origins
            .find(|(part, _)| is_about(change, part, proposal))
            .map(|(_, file)| profile.show(file));
    }
    changes
}

fn is_about(change: &PlannedChange, part: &PartKey, proposal: &Proposal) -> bool {
    let key = change
        .detail
        .trim_start_matches(['+', '~', ' '])
        .split([' ', ','])
        .next();
    let plugin = part
        .label()
        .and_then(|it| proposal.desired.generation.content.plugins.get(it));
    match change.subject.as_str() {
        CONFIG_FILE => part.kind == "config" && key == Some(&part.name),
        ENV_FILE => part.kind == "env" && key == Some(&part.name),
        "Hermes" => *part == PartKey::hermes(),
        subject => {
            subject == part.to_string() || plugin.is_some_and(|it| it.package.as_str() == subject)
        }
    }
}

fn visible_steps<'a>(profile: &Profile, proposal: &'a Proposal) -> impl Iterator<Item = &'a Step> {
    let state = profile.home.relative(&profile.state.dir);
    proposal.plan.steps.iter().filter(move |step| {
        matches!(step, Step::Move { .. })
            || !step.path().is_some_and(|path| path.starts_with(&state))
    })
}

fn hermes(proposal: &Proposal) -> Option<PlannedChange> {
    let from = &proposal.desired.switch.as_ref()?.from;
    let to = &proposal.desired.host;
    let (action, detail) = match &to.pin {
        _ if proposal.desired.goal == Goal::Uninstall => (ChangeKind::Remove, from.title()),
        _ if from.is_absent() => (ChangeKind::Add, format!("{}, verified", to.title())),
        Some(_) => (
            ChangeKind::Change,
            format!("{} → {}, verified", from.version(), to.title()),
        ),
        None => (
            ChangeKind::Change,
            format!("{} → {} (your own)", from.version(), to.version()),
        ),
    };
    Some(PlannedChange::new(action, "Hermes", detail))
}

fn packages(proposal: &Proposal) -> Vec<PlannedChange> {
    let before = &proposal.current().content.plugins;
    let after = &proposal.desired.generation.content.plugins;
    let labels: BTreeSet<&Label> = before.keys().chain(after.keys()).collect();
    let describe = |label| {
        let old = before.get(label);
        let new = after.get(label);
        let with = match new.map_or(0, |new| new.wheels.len() - 1) {
            0 => String::new(),
            1 => " and 1 dependency".into(),
            count => format!(" and {count} dependencies"),
        };
        let detail = match (old, new) {
            (Some(old), None) => old.version.clone(),
            (Some(old), Some(new)) if old.version != new.version => {
                format!("{} → {}{with}, verified", old.version, new.version)
            }
            (Some(old), Some(new))
                if old.wheels == new.wheels
                    && (!proposal.observed.needs_site || before != after) =>
            {
                return None;
            }
            (_, new) => format!("{}{with}, verified", new?.version),
        };
        Some(PlannedChange {
            label: Some(Label::clone(label)),
            ..PlannedChange::new(
                ChangeKind::between(&old, &new),
                new.or(old)?.package.to_string(),
                detail,
            )
        })
    };
    labels.into_iter().filter_map(describe).collect()
}

/// `set_back` has the files and keys whose values were changed by hand.
fn keys(edit: &Edit, set_back: &[(PathBuf, String)]) -> Vec<String> {
    let in_file = set_back.iter().filter(|(file, _)| *file == edit.path);
    let set_back: Vec<&str> = in_file.map(|(_, key)| key.as_str()).collect();
    let [old, new] = edit.trees();
    let is_yaml = edit.format == Some(Format::Yaml);
    let mut lines = Vec::new();
    compare("", Some(&old), Some(&new), is_yaml, &set_back, &mut lines);
    if let (Some(old), Some(new)) = (edit.before.mode, edit.after.mode)
        && old != new
    {
        lines.push(format!("mode {old:04o} → {new:04o}"));
    }
    if lines.is_empty() {
        lines.push("layout".into());
    }
    lines
}

fn compare(
    key: &str,
    old: Option<&Value>,
    new: Option<&Value>,
    shows_values: bool,
    set_back: &[&str],
    lines: &mut Vec<String>,
) {
    let all_are = |kind: fn(&Value) -> bool| {
        [old, new]
            .iter()
            .flatten()
            .all(|value| value.is_null() || kind(value))
    };
    let shows_values = shows_values && !is_named_secret(key);
    if old == new {
    } else if all_are(Value::is_object) {
        let names = [new, old]
            .into_iter()
            .flatten()
            .filter_map(Value::as_object)
            .flat_map(|map| map.keys());
        for name in names.collect::<BTreeSet<_>>() {
            let [old, new] = [old, new].map(|map| map?.get(name));
            compare(
                format!("{key}.{name}").trim_start_matches('.'),
                old,
                new,
                shows_values,
                set_back,
                lines,
            );
        }
    } else if all_are(|value| {
        value
            .as_array()
            .is_some_and(|items| items.iter().all(Value::is_string))
    }) && shows_values
    {
        let [old, new] = [old, new].map(|list| {
            list.and_then(Value::as_array)
                .into_iter()
                .flatten()
                .filter_map(Value::as_str)
                .collect::<Vec<_>>()
        });
        for (sign, these, those) in [("+", &new, &old), ("-", &old, &new)] {
            let items: Vec<&str> = these
                .iter()
                .filter(|item| !those.contains(item))
                .copied()
                .collect();
            if !items.is_empty() {
                lines.push(format!("{key} {sign} {}", items.join(", ")));
            }
        }
    } else if set_back.contains(&key) {
        lines.push(set_back_line(key, old, new, shows_values));
    } else {
        lines.push(match new {
            Some(value) if shows_values => format!("{key} = {value}"),
            _ => format!("{} {key}", ChangeKind::between(&old, &new)),
        });
    }
}

/// The value that goes is someone else's, and is not known to be concealed. So it is shown only if
/// it cannot be a secret.
fn set_back_line(
    key: &str,
    old: Option<&Value>,
    new: Option<&Value>,
    shows_values: bool,
) -> String {
    let is_plain = |value: &&Value| {
        !value.is_array() && !value.is_object() && !may_be_secret(key, &as_text(value))
    };
    let subject = match new {
        Some(new) if shows_values || is_plain(&new) => format!("{key} = {new}"),
        _ => key.to_owned(),
    };
    match old {
        Some(old) if is_plain(&old) => format!("{subject}, set back from {old}"),
        _ => format!("{subject}, set back"),
    }
}

/// A unified diff of each YAML file that changes, with no lines around the change: they may hold
/// secrets. Those of the skills, the files and the jobs follow.
pub fn diffs(profile: &Profile, proposal: &Proposal) -> Vec<String> {
    let diff = |step: &Step| match step {
        Step::Edit(edit) if edit.format == Some(Format::Yaml) => {
            let [old, new] =
                [&edit.before, &edit.after].map(|it| it.text.as_deref().unwrap_or_default());
            let name = profile.show(&edit.path);
            (old != new).then(|| {
                similar::TextDiff::from_lines(old, new)
                    .unified_diff()
                    .context_radius(0)
                    .header(&name, &name)
                    .to_string()
            })
        }
        _ => None,
    };
    let of_parts = proposal
        .plan
        .steps
        .iter()
        .flat_map(|step| parts::diffs(proposal, step));
    visible_steps(profile, proposal)
        .filter_map(diff)
        .chain(of_parts)
        .collect()
}
