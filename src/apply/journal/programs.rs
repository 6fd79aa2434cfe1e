//! Copies of the downloaded programs and the archives that kept generations use, so that going back needs neither
//! the cache nor the network. A program that comes in a wheel is in its site.

use std::collections::BTreeSet;
use std::path::{Path, PathBuf};

use anyhow::Result;

use crate::edit::atomic;
use crate::model::Sha256;
use crate::os::files;
use crate::profile::Profile;
use crate::state::{Generation, Placed, State};

pub fn kept(state: &State, sha256: Sha256) -> Option<PathBuf> {
    let path = state.kept_file(sha256);
    Sha256::of_file(&path)
        .is_ok_and(|found| found == sha256)
        .then_some(path)
}

/// Copies the file at `path`, which is about to be replaced, if it is the downloaded program that
/// `placed` describes.
pub fn keep(state: &State, placed: &Placed, path: &Path) -> Result<()> {
    let Some((sha256, _)) = placed.download() else {
        return Ok(());
    };
    if kept(state, sha256).is_some() {
        return Ok(());
    }
    let Some(bytes) =
        files::if_present(fs_err::read(path))?.filter(|bytes| Sha256::of(bytes) == sha256)
    else {
        return Ok(());
    };
    files::create_private_dir(&state.kept_files())?;
    atomic::write(&state.kept_file(sha256), &bytes, files::PRIVATE)
}

/// Copies the archives that so far lie only in the cache.
pub fn keep_archives(profile: &Profile, generation: &Generation) -> Result<()> {
    let state = &profile.state;
    for placed in generation.content.archives.values() {
        if !state.kept_file(placed.sha256).exists() {
            files::create_private_dir(&state.kept_files())?;
            let bytes = fs_err::read(profile.archive_path(placed.sha256)?)?;
            atomic::write(&state.kept_file(placed.sha256), &bytes, files::PRIVATE)?;
        }
    }
    Ok(())
}

pub fn keep_only(state: &State, generations: &[Generation]) -> Result<()> {
    let names: BTreeSet<String> = generations
        .iter()
        .flat_map(downloads)
        .map(|sha256| sha256.name())
        .collect();
    let mut unused = files::children(&state.kept_files())
        .into_iter()
        .filter(|path| !names.contains(&files::name_of(path)));
    Ok(unused.try_for_each(|path| files::remove(&path))?)
}

/// The hashes of the programs that the generation downloads, and of its archives.
pub fn downloads(generation: &Generation) -> impl Iterator<Item = Sha256> {
    let files = generation.content.files.values();
    let archives = generation
        .origin
        .wanted
        .archives()
        .into_values()
        .map(|it| it.sha256);
    files
        .filter_map(|it| Some(it.placed.download()?.0))
        .chain(archives)
}
