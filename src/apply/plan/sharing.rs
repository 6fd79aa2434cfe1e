//! Keeps a plan from harming a profile whose `plugins` folder is the same as this one's, by a link.

use std::collections::BTreeMap;
use std::path::{Path, PathBuf};

use anyhow::Result;
use serde_json::Value;

use super::files::FilePlan;
use crate::apply::journal::Step;
use crate::edit::{Document, lookup};
use crate::hermes::{CONFIG_FILE, ENABLED_KEY, Home};
use crate::model::problem;
use crate::state::{Generation, State};

const PLUGINS: &str = "plugins";

/// The paths in a shared `plugins` folder that another profile needs.
#[derive(Default)]
pub struct SharedPaths(BTreeMap<PathBuf, Need>);

struct Need {
    profile: String,
    /// Whether its generation has the path. Otherwise it only enables what lies there.
    is_managed: bool,
}

impl SharedPaths {
    pub fn read(home: &Home) -> Result<Self> {
        let real_folder = |home: &Home| home.dir.join(PLUGINS).canonicalize().ok();
        let Some(own) = real_folder(home) else {
            return Ok(Self::default());
        };
        let mut needs = BTreeMap::new();
        for other in home.with_siblings() {
            if other == *home || real_folder(&other).as_ref() != Some(&own) {
                continue;
            }
            let need = |is_managed| Need {
                profile: other.profile.clone(),
                is_managed,
            };
            let config = Document::peek(&other.dir.join(CONFIG_FILE));
            let enabled = lookup(&config, &ENABLED_KEY).and_then(Value::as_array);
            for name in enabled.into_iter().flatten().filter_map(Value::as_str) {
                needs
                    .entry(Path::new(PLUGINS).join(name))
                    .or_insert(need(false));
            }
            let content = Generation::current(&State::of(&other))?.content;
            for path in content.files.into_keys().chain(content.trees.into_keys()) {
                if path.starts_with(PLUGINS) {
                    needs.insert(path, need(true));
                }
            }
        }
        Ok(Self(needs))
    }

    /// What this profile gives up stays for the other. What it would replace is refused.
    pub(super) fn protect(&self, plan: &mut FilePlan) -> Result<()> {
        let is_free = |step: &Step| self.needs_at(step).next().is_none();
        plan.removing.retain(is_free);
        let moved = plan.moving_aside.iter().flat_map(|it| self.needs_at(it));
        let replacing = plan.placing.iter().filter(|step| replaces_content(step));
        let replaced = replacing.flat_map(|it| self.needs_at(it));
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

    fn needs_at<'a>(&'a self, step: &'a Step) -> impl Iterator<Item = (&'a PathBuf, &'a Need)> {
        let path = match step {
            Step::Move { from, .. } => Some(from.as_path()),
            other => other.path(),
        };
        let overlaps = move |needed: &Path| {
            path.is_some_and(|it| it.starts_with(needed) || needed.starts_with(it))
        };
        self.0.iter().filter(move |(needed, _)| overlaps(needed))
    }
}

/// False of a step that only puts back what is missing.
fn replaces_content(step: &Step) -> bool {
    match step {
        Step::Place { before, .. } => before.is_some(),
        Step::Tree(change) => change.before != change.after,
        _ => true,
    }
}
