//! The settings that keep a later Hermes from deleting chats.
//!
//! An apply writes while a gateway runs, and so does its undoing. A Hermes that started in between
//! would find these settings missing. So they go in before the journal's first step, and come out only
//! once that Hermes has ended.

use anyhow::Result;

use crate::apply::journal::{Edit, Snapshot, Step, effects};
use crate::apply::plan::rewritten;
use crate::apply::proposal::Proposal;
use crate::hermes::CONFIG_FILE;
use crate::profile::Context;
use crate::state::Rewrite;

const KEY: &str = "sessions";

/// What the plan changes under that key.
pub fn safeguard_in(proposal: &Proposal) -> Option<Rewrite> {
    let trees = Edit::of(&proposal.plan.steps, CONFIG_FILE)?.trees();
    let [before, after] = trees.map(|mut tree| {
        if let Some(settings) = tree.as_object_mut() {
            settings.retain(|key, _| key == KEY);
        }
        tree
    });
    after.get(KEY)?;
    Rewrite::between(CONFIG_FILE.into(), before, after)
}

/// Makes the change at once, with no record in the journal.
pub fn write_now(context: &Context, rewrite: &Rewrite) -> Result<()> {
    let before = Snapshot::read(&context.profile.home.dir.join(&rewrite.path))?;
    let after = rewritten(&before, rewrite)?;
    let path = rewrite.path.clone();
    effects::run(
        &Step::Edit(Edit {
            path,
            format: rewrite.format(),
            before,
            after,
        }),
        context,
    )
}
