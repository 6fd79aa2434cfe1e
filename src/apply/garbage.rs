//! Removes the generations, sites, secrets and receipts that nothing needs any more.

use std::collections::BTreeSet;

use anyhow::Result;

use crate::activation::Receipt;
use crate::edit::atomic;
use crate::os::files;
use crate::state::{Generation, History, State, Vault};

/// Keeps the current generation, the last proven ones, and any that a live process has loaded.
pub fn collect(state: &State) -> Result<()> {
    // Undoing a journal may pass through every generation that was staged.
    if state.journal().exists() {
        return Ok(());
    }
    let mut ids: BTreeSet<_> = History::load(state)?.proven.into_iter().collect();
    ids.insert(Generation::current_id(state)?);
    ids.extend(Receipt::sweep(state).into_iter().map(|receipt| receipt.generation));
    let stored = ids.iter().filter(|id| state.generation(id).exists());
    let kept: Vec<Generation> = stored.map(|id| Generation::load(state, id)).collect::<Result<_>>()?;
    let in_use: BTreeSet<_> =
        kept.iter().flat_map(|it| it.site(state).into_iter().chain([state.generation(&it.id)])).collect();
    for folder in [state.generations(), state.sites()].iter().flat_map(|parent| files::children(parent)) {
        if !in_use.contains(&folder) {
            fs_err::remove_dir_all(folder)?;
        }
    }
    in_use.iter().chain([&state.dir]).for_each(|folder| atomic::remove_leftovers(folder));
    let mut vault = Vault::load(state)?;
    vault.keep_only(&kept.iter().map(|it| (&it.content, &it.origin.wanted)).collect::<Vec<_>>())?;
    vault.save(state)
}
