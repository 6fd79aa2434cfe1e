//! Removes the generations, sites, runtimes, secrets, receipts and versions of Hermes that nothing
//! needs any more.

use std::collections::BTreeSet;
use std::io;
use std::path::Path;

use anyhow::Result;
use tracing::debug;

use crate::apply::journal::{LEFTOVERS, programs, sites_with_data};
use crate::edit::atomic;
use crate::health::{Probation, Receipt};
use crate::hermes::{Host, Pinned};
use crate::model::{Sha256, is_caused_by};
use crate::os::files;
use crate::package::{cache, collect_hermes, site_data};
use crate::profile::{Context, Profile};
use crate::state::{Generation, History, State, Vault, runtime};

/// Keeps the current generation, the last proven ones, those that a probation may go back to, and
/// any that a live process has loaded. `tried` is the one that the apply was about, and `host` its Hermes.
pub fn collect(context: &Context, tried: &Generation, host: &Host) -> Result<()> {
    let state = &context.profile.state;
    // Undoing a journal may pass through every generation that was staged.
    if state.journal().exists() {
        return Ok(());
    }
    // If it was damaged during this apply, its site and secrets must last until it is mended.
    let current = Generation::current(state)?;
    let mut ids: BTreeSet<_> = History::load(state)?.proven.into_iter().collect();
    ids.extend(
        Probation::all(state)?
            .into_iter()
            .map(|probation| probation.base),
    );
    Receipt::ensure_all_readable(state)?;
    let mut loaded_runtimes = Vec::new();
    let _ = Receipt::sweep(state, |_| true);
    for (_, receipt) in Receipt::live(state) {
        ids.extend(receipt.earlier_generations);
        ids.insert(receipt.generation);
        loaded_runtimes.extend(receipt.runtime.map(|name| state.runtimes().join(name)));
    }
    ids.remove(&current.id);
    let mut kept = vec![current];
    for id in ids.iter().filter(|id| state.generation(id).exists()) {
        match Generation::load(state, id) {
            Ok(generation) => kept.push(generation),
            Err(error) if is_caused_by::<io::Error>(&error) => return Err(error),
            Err(_) => {
                context.report.warn(&format!(
                    "generation {} is damaged, and cannot be returned to",
                    id.short()
                ));
                History::update(state, |history| history.mark_disproven(id))?;
            }
        }
    }
    let in_use: BTreeSet<_> = kept
        .iter()
        .flat_map(|generation| {
            generation
                .site(state)
                .into_iter()
                .chain([state.generation(&generation.id)])
        })
        .chain(sites_with_data(state)?)
        .collect();
    for folder in [state.generations(), state.sites()]
        .iter()
        .flat_map(|parent| files::children(parent))
    {
        // File managers leave files of their own there.
        if !in_use.contains(&folder) && folder.is_dir() && !files::is_discarded(&folder) {
            keep_strays(context, &folder)?;
            match files::remove_folder(&folder) {
                // A process that has left no receipt still runs from it.
                Err(error) if cfg!(windows) => debug!("left for the next apply: {error}"),
                result => result?,
            }
        }
    }
    let mut runtimes = runtime::folders_in_use(state, kept.iter().map(|it| &it.id))?;
    runtimes.extend(loaded_runtimes);
    for folder in files::children(&state.runtimes()) {
        if folder.is_dir() && !runtimes.contains(&folder) {
            files::remove_folder(&folder)?;
        }
    }
    for folder in in_use
        .iter()
        .chain([&state.sites(), &state.dir, &state.private_dir()])
    {
        atomic::remove_leftovers(folder);
    }
    // The profile that pins Hermes may have built one that no generation names yet.
    let is_follower = context
        .profile
        .pin()?
        .is_some_and(|it| it.owner != context.profile.home);
    if !is_follower {
        collect_pinned(context, host.pin.as_ref())?;
    }
    programs::keep_only(state, &kept)?;
    let in_cache = kept.iter().flat_map(cached_files).collect();
    // The cache is shared, and may be someone else's to change.
    if let Err(error) = cache::prune(
        &context.package_env.cache_dir(),
        &context.profile.home.dir,
        in_cache,
        cached_files(tried),
    ) {
        debug!("could not prune the cache: {error:#}");
    }

    let mut vault = Vault::load(state)?;
    let users: Vec<_> = kept.iter().map(Generation::token_holders).collect();
    vault.keep_only(&users)?;
    vault.save(state)
}

/// Keeps each Hermes that a stored generation of any profile pins, and the one that has just been `tried`.
pub fn collect_pinned(context: &Context, tried: Option<&Pinned>) -> Result<()> {
    let Profile { env, home, .. } = &context.profile;
    if !Pinned::folder_for_all(env, home).exists() {
        return Ok(());
    }
    let mut pins = Vec::from_iter(tried.cloned());
    for state in home.with_siblings().iter().map(State::of) {
        for folder in files::list(&state.generations())?
            .iter()
            .filter(|it| it.is_dir())
        {
            if let Ok(id) = serde_json::from_value(files::name_of(folder).into()) {
                pins.extend(Generation::pin_of(&state, &id)?);
            }
        }
    }
    collect_hermes(env, home, &pins.into_iter().map(|it| it.folder).collect())
}

fn cached_files(generation: &Generation) -> BTreeSet<Sha256> {
    let wheels = generation
        .origin
        .selection
        .wheels
        .values()
        .map(|wheel| wheel.sha256);
    wheels.chain(programs::downloads(generation)).collect()
}

/// What a plugin wrote into a site that is about to go is the user's data.
pub fn keep_strays(context: &Context, site: &Path) -> Result<()> {
    let kept = context
        .profile
        .home
        .dir
        .join(LEFTOVERS)
        .join(jiff::Timestamp::now().as_nanosecond().to_string());
    if site_data::move_all(site, &kept)? {
        let shown = context.profile.env.show(&kept);
        context.report.warn(&format!(
            "files that a plugin wrote beside an old copy of its code are kept in {shown}"
        ));
    }
    Ok(())
}
