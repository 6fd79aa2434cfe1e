//! Removes the generations, sites, secrets and receipts that nothing needs any more.

use std::collections::BTreeSet;
use std::path::Path;

use anyhow::Result;

use super::Workspace;
use crate::edit::atomic;
use crate::health::{Probation, Receipt};
use crate::os::files;
use crate::package::site;
use crate::state::{Generation, History, Vault};

/// Keeps the current generation, the last proven ones, those that a probation may go back to, and any that a live process has loaded.
pub fn collect(workspace: &Workspace) -> Result<()> {
    let state = &workspace.state;
    // Undoing a journal may pass through every generation that was staged.
    if state.journal().exists() {
        return Ok(());
    }
    let mut ids: BTreeSet<_> = History::load(state)?.proven.into_iter().collect();
    ids.insert(Generation::current_id(state)?);
    ids.extend(Probation::all(state)?.into_iter().map(|probation| probation.base));
    Receipt::ensure_all_readable(state)?;
    ids.extend(Receipt::sweep(state).into_iter().map(|receipt| receipt.generation));
    let stored = ids.iter().filter(|id| state.generation(id).exists());
    let kept: Vec<Generation> = stored.map(|id| Generation::load(state, id)).collect::<Result<_>>()?;
    let in_use: BTreeSet<_> =
        kept.iter().flat_map(|it| it.site(state).into_iter().chain([state.generation(&it.id)])).collect();
    for folder in [state.generations(), state.sites()].iter().flat_map(|parent| files::children(parent)) {
        // File managers leave files of their own there.
        if !in_use.contains(&folder) && folder.is_dir() {
            keep_strays(workspace, &folder)?;
            fs_err::remove_dir_all(folder)?;
        }
    }
    in_use.iter().chain([&state.dir, &state.private_dir()]).for_each(|folder| atomic::remove_leftovers(folder));
    let mut vault = Vault::load(state)?;
    vault.keep_only(&kept.iter().map(|it| (&it.content, &it.origin.wanted)).collect::<Vec<_>>())?;
    vault.save(state)
}

/// What a plugin wrote into a site that is about to go is the user's data.
pub fn keep_strays(workspace: &Workspace, site: &Path) -> Result<()> {
    let kept = workspace.home.dir.join("plugin-leftovers").join(jiff::Timestamp::now().as_nanosecond().to_string());
    if site::move_strays(site, &kept)? {
        let shown = workspace.env.show(&kept);
        workspace.report.warn(&format!("files that a plugin wrote beside an old copy of its code are kept in {shown}"));
    }
    Ok(())
}
