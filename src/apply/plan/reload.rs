//! Whether a running gateway can take a change up without a restart.
//!
//! It can only where plugins are added: a process never mixes two versions of anything.

use std::path::Path;

use serde_json::Value;

use super::planner::Planner;
use crate::apply::journal::Step;
use crate::edit::Claim;
use crate::hermes::{CONFIG_FILE, ENV_FILE, RELOADED_KEY};
use crate::kinds::{Activation, activation};
use crate::model::PartKey;
use crate::profile::Mode;
use crate::state::{Content, Generation};

pub fn is_enough(planner: &Planner, mode: Mode, steps: &[Step]) -> bool {
    let observed = planner.observed;
    // If the proof fails, it takes a restart to go back.
    let may_restart = observed.owner.as_ref().is_some_and(|it| !it.is_by_hand());
    observed.can_reload
        && may_restart
        && mode == Mode::Prove
        && !planner.consent.takeover
        && observed.base.host_change(planner.host).is_none()
        && can_reload_parts(&observed.base, planner.wanted)
        && keeps_claims(&observed.base.content, &planner.wanted.content)
        && steps
            .iter()
            .all(|step| is_harmless(step, &observed.base.content))
}

/// The runtime takes up another generation only as Hermes loads a new plugin, so there must be one.
fn can_reload_parts(loaded: &Generation, wanted: &Generation) -> bool {
    let mut parts = wanted
        .origin
        .wanted
        .differing_settings(&loaded.origin.wanted);
    // A plugin's wheels may differ though the file asks for the same.
    let plugins = &wanted.changed_since(loaded) | &loaded.changed_since(wanted);
    parts.extend(plugins.iter().map(|label| PartKey::plugin(label)));
    let can_reload =
        |part| activation(part, &loaded.content, &wanted.content) == Activation::Reload;
    !plugins.is_empty() && parts.iter().all(can_reload)
}

/// A new plugin's manifest may claim keys too.
fn keeps_claims(loaded: &Content, wanted: &Content) -> bool {
    let other_settings = |content: &'_ Content| -> Vec<Claim> {
        let claims = content.claims_on(CONFIG_FILE).iter();
        let others = claims.filter(|claim| claim.key.first().is_none_or(|it| it != RELOADED_KEY));
        others.cloned().collect()
    };
    let mut old_settings = loaded.claims_on(CONFIG_FILE).iter();
    let keeps_settings = old_settings.all(|claim| wanted.claims_on(CONFIG_FILE).contains(claim));
    keeps_settings
        && other_settings(loaded) == other_settings(wanted)
        && loaded.claims_on(ENV_FILE) == wanted.claims_on(ENV_FILE)
}

/// False for a step that changes what the gateway or a loaded plugin has already read.
fn is_harmless(step: &Step, loaded: &Content) -> bool {
    match step {
        Step::Edit(edit) if !edit.changes_text() => true,
        Step::Edit(edit) if edit.path == Path::new(CONFIG_FILE) => {
            let [before, after] = edit.trees().map(without_reloaded_key);
            before == after
        }
        Step::Edit(edit) => {
            edit.path != Path::new(ENV_FILE) && !loaded.documents.contains_key(&edit.path)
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
