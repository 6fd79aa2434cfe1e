//! The Hermes that the user has installed, and the place of its command.

use std::path::{Path, PathBuf};

use anyhow::Result;

use crate::hermes::{Host, Pinned};
use crate::kinds::program_behind;
use crate::model::{explain, problem};
use crate::os::files;
use crate::profile::Profile;
use crate::state::{Ledger, Placed};

/// As it will be once a pin has given its command back.
pub fn own_hermes(profile: &Profile) -> Result<Host> {
    let none = || {
        problem(
            "there is no Hermes of your own to go back to",
            "install one, and name it with `--hermes PATH`; or keep the pin",
        )
    };
    let launcher = profile.own_launcher().map_err(|_| none())?;
    let is_ours = program_behind(&launcher).is_some()
        || profile
            .pin()?
            .is_some_and(|it| launcher.starts_with(it.pin.commands));
    let (found_at, launcher) = match displaced(profile, &launcher)? {
        Some(aside) => (aside, launcher),
        None if is_ours => {
            let further = next_on_path(profile).ok_or_else(none)?;
            (further.clone(), further)
        }
        None => (launcher.clone(), launcher),
    };
    let mut host = Host::observe(&profile.env, &found_at, &profile.home).map_err(|error| {
        let what = format!("your own Hermes does not work: {}", explain(&error).0);
        problem(what, "repair it, as with its installer; or keep the pin")
    })?;
    host.launcher = launcher;
    Ok(host)
}

/// Where the command lies that ours has taken the place of.
fn displaced(profile: &Profile, command: &Path) -> Result<Option<PathBuf>> {
    let Profile { home, state, .. } = profile;
    let ledger: Ledger = state.read_essential(&state.ledger())?.unwrap_or_default();
    let path = home.relative(command);
    if let Some(Placed::Link(target)) = ledger.files.get(&path).and_then(|it| it.prior.as_ref()) {
        return Ok(Some(command.with_file_name("").join(target)));
    }
    let aside = ledger.aside.iter().rfind(|it| it.from == path);
    Ok(aside.map(|it| home.dir.join(&it.to)))
}

fn next_on_path(profile: &Profile) -> Option<PathBuf> {
    let env = &profile.env;
    let mut all = which::which_in_all("hermes", env.get("PATH"), &env.working_dir).ok()?;
    all.find(|it| program_behind(it).is_none())
}

/// The folder for the commands of a pinned Hermes: that of the `serving` one, if they can go there.
pub fn folder_for_commands(profile: &Profile, serving: &Host) -> PathBuf {
    let Profile { env, home, .. } = profile;
    let is_another_roots = |folder: &Path| {
        let program = program_behind(&folder.join("hermes"));
        program.is_some_and(|it| it.exists() && !it.starts_with(Pinned::folder_for_all(env, home)))
    };
    // Of a checkout's own `.hermes/bin`, as of any folder that is not on `PATH`, nothing is replaced.
    let beside = Some(serving.command_folder(env)).filter(|it| is_on_path(profile, it));
    let mut folders = beside
        .into_iter()
        .chain([env.user_home.join(".local").join("bin")]);
    let usable = folders.find(|it| files::can_fill(it) && !is_another_roots(it));
    usable.unwrap_or_else(|| home.root.join("bin"))
}

fn is_on_path(profile: &Profile, folder: &Path) -> bool {
    std::env::split_paths(profile.env.get("PATH").unwrap_or_default()).any(|it| it == folder)
}

/// `None` if `hermes`, as the user types it, is the pinned one.
pub fn path_advice(profile: &Profile, pin: &Pinned) -> Option<String> {
    let env = &profile.env;
    let folder = env.show(&pin.commands);
    let problem = match env.which("hermes") {
        Some(found)
            if program_behind(&found) == Some(pin.launcher())
                || found.starts_with(&pin.commands) =>
        {
            return None;
        }
        Some(found) => format!(
            "`hermes` on your PATH is still {}, and the pinned one is in {folder}",
            env.show(&found)
        ),
        None => format!("`hermes` is in {folder}, which is not on your PATH"),
    };
    let quoted = shlex::try_quote(&pin.commands.to_string_lossy())
        .ok()?
        .into_owned();
    Some(format!(
        "{problem}\n  to mend that, add this to your shell's profile: export PATH={quoted}:\"$PATH\""
    ))
}
