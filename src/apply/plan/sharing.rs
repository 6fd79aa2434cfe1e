//! Keeps a plan from harming a profile that shares this one's `plugins` folder.

use std::path::PathBuf;

use anyhow::Result;

use super::files::FilePlan;
use crate::apply::journal::Step;
use crate::apply::shared_paths::{Need, SharedPaths};
use crate::model::problem;

/// What this profile gives up stays for the other. What it would replace is refused.
pub fn protect(shared: &SharedPaths, plan: &mut FilePlan) -> Result<()> {
    let is_free = |step: &Step| needs_at(shared, step).next().is_none();
    plan.removing.retain(is_free);
    let moved = plan.moving_aside.iter().flat_map(|it| needs_at(shared, it));
    let replacing = plan.placing.iter().filter(|step| replaces_content(step));
    let replaced = replacing.flat_map(|it| needs_at(shared, it));
    let mut clashes = moved.chain(replaced.filter(|(_, need)| need.is_managed));
    let Some((path, Need { profile, .. })) = clashes.next() else {
        return Ok(());
    };
    Err(problem(
        format!(
            "the profile {profile} shares this one's plugins folder, and needs {} as it is",
            path.display()
        ),
        format!("remove that plugin from {profile} first, or replace the link by a folder"),
    ))
}

fn needs_at<'a>(
    shared: &'a SharedPaths,
    step: &'a Step,
) -> impl Iterator<Item = (&'a PathBuf, &'a Need)> {
    let path = match step {
        Step::Move { from, .. } => Some(from.as_path()),
        other => other.path(),
    };
    path.into_iter().flat_map(|path| shared.overlapping(path))
}

/// False of a step that only puts back what is missing.
fn replaces_content(step: &Step) -> bool {
    match step {
        Step::Place { before, .. } => before.is_some(),
        Step::Tree(change) => change.before != change.after,
        _ => true,
    }
}
