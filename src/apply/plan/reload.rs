//! Whether a running gateway can take a change up without a restart.
//!
//! It can only where plugins are added: a process never mixes two versions of anything.

use std::path::Path;

use serde_json::Value;

use super::planner::Planner;
use crate::apply::journal::Step;
use crate::apply::request::Mode;
use crate::edit::{Claim, Document, Format};
use crate::hermes::{CONFIG_FILE, ENV_FILE, Kind};
use crate::service::Ownership;
use crate::state::{Content, Plugin};

/// The key of `config.yaml` that a reload reads again.
const RELOADED_KEY: &str = "plugins";

pub fn is_enough(planner: &Planner, mode: Mode, steps: &[Step]) -> bool {
    let observed = planner.observed;
    // If the proof fails, it takes a restart to go back.
    let may_restart = matches!(
        observed.owner,
        Some(Ownership::Ours | Ownership::Service(_) | Ownership::Manual { displaced: true })
    );
    observed.can_reload
        && may_restart
        && mode == Mode::Prove
        && !planner.consent.takeover
        && observed.base.host_change(planner.host).is_none()
        && only_adds_plugins(&observed.base.content, &planner.wanted.content)
        && steps
            .iter()
            .all(|step| is_harmless(step, &observed.base.content))
}

fn only_adds_plugins(loaded: &Content, wanted: &Content) -> bool {
    let is_first = *loaded == Content::default();
    let has_same_code = loaded.runtime == wanted.runtime
        && loaded.runtime_modules == wanted.runtime_modules
        && loaded.observer == wanted.observer;
    let mut kept = loaded.plugins.iter();
    let keeps_all = kept.all(|(label, plugin)| wanted.plugins.get(label) == Some(plugin));
    let added = wanted.plugins.iter();
    let mut added = added.filter(|(label, _)| !loaded.plugins.contains_key(*label));
    let other_settings = |content: &'_ Content| -> Vec<Claim> {
        let claims = content.claims_on(CONFIG_FILE).iter();
        let others = claims.filter(|claim| claim.key.first().is_none_or(|it| it != RELOADED_KEY));
        others.cloned().collect()
    };
    let mut old_settings = loaded.claims_on(CONFIG_FILE).iter();
    let keeps_settings = old_settings.all(|claim| wanted.claims_on(CONFIG_FILE).contains(claim));
    (is_first || has_same_code)
        && keeps_all
        && wanted.plugins.len() > loaded.plugins.len()
        && added.all(|(_, plugin)| can_join_late(plugin))
        && keeps_settings
        && other_settings(loaded) == other_settings(wanted)
        && loaded.claims_on(ENV_FILE) == wanted.claims_on(ENV_FILE)
        && loaded.working_dir == wanted.working_dir
}

/// Hermes connects platforms and picks providers only as it starts, and that is also when the
/// supervisor reads the watched files.
fn can_join_late(plugin: &Plugin) -> bool {
    let mut entries = plugin.entries.values();
    plugin.watch.is_empty() && entries.all(|it| it.kind == Kind::General && !it.is_platform())
}

/// False for a step that changes what the gateway or a loaded plugin has already read.
fn is_harmless(step: &Step, loaded: &Content) -> bool {
    match step {
        Step::Edit { before, after, .. } if before.text == after.text => true,
        Step::Edit {
            path,
            before,
            after,
            ..
        } if path == Path::new(CONFIG_FILE) => {
            let trees = Document::trees_to_compare(Format::Yaml, [&before.text, &after.text]);
            let [before, after] = trees.map(without_reloaded_key);
            before == after
        }
        Step::Edit { path, .. } => {
            path != Path::new(ENV_FILE) && !loaded.documents.contains_key(path)
        }
        Step::Move { .. } | Step::Disown { .. } => false,
        _ => true,
    }
}

fn without_reloaded_key(mut config: Value) -> Value {
    if let Some(settings) = config.as_object_mut() {
        settings.shift_remove(RELOADED_KEY);
    }
    config
}
