//! The runtime: our Python that loads a generation inside Hermes, and observes the gateway.
//!
//! Each version has a folder of its own, named by its hash. A generation names the one that runs it
//! in a small file, its link. The link is not hashed into the generation, so an upgrade of hermesctl
//! changes no generation. A journal can still undo it.

use std::collections::BTreeSet;
use std::path::PathBuf;
use std::sync::LazyLock;

use anyhow::Result;

use super::layout::State;
use super::migrate;
use crate::edit::atomic;
use crate::model::{GenerationId, Sha256};
use crate::os::files;
use crate::package::Flaw;

const LINK: &str = include_str!("../../templates/runtime_link.py");
const LINK_MARK: &str = "\n# runtime ";
const MAIN_FILE: &str = "runtime.py";

macro_rules! runtime_files {
    ($($name:literal),+) => {
        &[$(($name, include_str!(concat!("../../templates/runtime/", $name)))),+]
    };
}

/// The name and the text of each file of this release's runtime.
pub const FILES: &[(&str, &str)] = runtime_files!(
    "runtime.py",
    "endings.py",
    "folders.py",
    "needs.py",
    "patches.py",
    "providers.py",
    "secrecy.py",
    "observer/__init__.py",
    "observer/agent.py",
    "observer/declared.py",
    "observer/blocked_turns.py",
    "observer/calls.py",
    "observer/clock.py",
    "observer/errors.py",
    "observer/memory.py",
    "observer/mistakes.py",
    "observer/outcomes.py",
    "observer/own_tools.py",
    "observer/parts.py",
    "observer/provides.py",
    "observer/runner.py",
    "observer/schemas.py",
    "observer/stacks.py",
    "observer/tally.py",
    "observer/turns.py",
    "observer/vitals.py",
    "observer/withheld.py",
    "observer/wrapping.py"
);

static OWN_NAME: LazyLock<String> = LazyLock::new(|| {
    let hashes = FILES.iter().map(|(name, text)| (name, Sha256::of(text)));
    Sha256::of_json(&Vec::from_iter(hashes)).name()
});

pub fn own_folder(state: &State) -> PathBuf {
    state.runtimes().join(&*OWN_NAME)
}

pub fn link_path(state: &State, generation: &GenerationId) -> PathBuf {
    state.generation(generation).join(MAIN_FILE)
}

/// The text of a link to this release's runtime.
pub fn own_link() -> String {
    LINK.replace("@RUNTIME@", &OWN_NAME)
}

/// Writes each file of this release's runtime that is not there as it should be.
pub fn store(state: &State) -> Result<()> {
    let folder = own_folder(state);
    FILES
        .iter()
        .try_for_each(|(name, text)| atomic::write_private_if_different(&folder.join(name), text))
}

pub fn link_to_own(state: &State, generation: &GenerationId) -> Result<()> {
    atomic::write_private_if_different(&link_path(state, generation), &own_link())
}

/// The folders of this release's runtime, and of those that these generations are linked to.
pub fn folders_in_use<'a>(
    state: &State,
    generations: impl Iterator<Item = &'a GenerationId>,
) -> Result<BTreeSet<PathBuf>> {
    let mut folders = BTreeSet::from([own_folder(state)]);
    for generation in generations {
        let link = files::if_present(fs_err::read(link_path(state, generation)))?;
        folders.extend(link.and_then(|link| linked_folder(state, &link)));
    }
    Ok(folders)
}

fn linked_folder(state: &State, link: &[u8]) -> Option<PathBuf> {
    let (_, name) = str::from_utf8(link).ok()?.rsplit_once(LINK_MARK)?;
    Some(state.runtimes().join(name.trim_end()))
}

/// What is wrong with a generation's link, or with its runtime. Of another release's runtime it is
/// known only whether it is there.
pub fn flaw(state: &State, generation: &GenerationId) -> Option<Flaw> {
    let flaw_in = |path: PathBuf, is_sound: &dyn Fn(&[u8]) -> bool| {
        let shown = path.strip_prefix(state.home_dir()).unwrap_or(&path);
        Flaw::of(&path, &shown.display().to_string(), |_| {
            Ok(is_sound(&std::fs::read(&path)?))
        })
    };
    let link = link_path(state, generation);
    let own = own_folder(state);
    let is_link_sound = |found: &[u8]| match linked_folder(state, found) {
        Some(folder) if folder == own => found == own_link().as_bytes(),
        Some(folder) => !files::is_missing(&folder.join(MAIN_FILE)),
        None => migrate::is_carried_runtime(state, generation, found),
    };
    if !std::fs::read(&link).is_ok_and(|found| found == own_link().as_bytes()) {
        return flaw_in(link, &is_link_sound);
    }
    FILES
        .iter()
        .find_map(|(name, text)| flaw_in(own.join(name), &|found| found == text.as_bytes()))
}
