//! Makes sure that a home is worked on by the user who owns it. Files that anyone else wrote would
//! lock that user out.

use std::path::Path;

use anyhow::Result;

use super::hiding::{command_among, may_hold_secret};
use crate::hermes::{DEFAULT_PROFILE, Home};
use crate::model::problem;
use crate::os::{Environment, User, files, user_id};
use crate::profile::ProfileChoice;
use crate::state::State;

const ROOT: u32 = 0;

/// Root becomes the owner and starts the command again. Any other stranger is refused, unless
/// nobody manages the home yet and its owner lets them write.
pub fn act_as_owner(
    env: &Environment,
    choice: &ProfileChoice,
    cli: fn() -> clap::Command,
) -> Result<()> {
    // A home that cannot be found is reported by the command itself.
    let home = choice
        .home(env)
        .or_else(|_| Home::find(env, choice.home.as_deref(), Some(DEFAULT_PROFILE)));
    let Ok(home) = home else { return Ok(()) };
    let state = State::of(&home);
    let lock = state.apply_lock();
    // Our own lock says who has been managing the home, which may be mounted from a machine with
    // other accounts.
    let Some(owned) = [&lock, &state.dir, &home.dir, &home.root]
        .into_iter()
        .find(|folder| folder.exists())
    else {
        return Ok(());
    };
    if files::owner_of(owned) == Some(user_id()) {
        return Ok(());
    }
    let Some(owner) = User::owning(owned, env) else {
        return Ok(());
    };

    let is_unmanaged_and_open = user_id() != ROOT && *owned != lock && files::can_write(owned);
    if is_unmanaged_and_open || (user_id() == ROOT && !owner.can_reach(&home.dir)) {
        return Ok(());
    }
    let words = env.words();
    let command = command_among(&words, cli);
    if user_id() == ROOT && owner.assume().is_ok() {
        return Err(environment_of(&owner, env, &home).run_again(command).into());
    }
    let owned = if *owned == lock { &state.dir } else { owned };
    Err(refusal(env, &home, owned, &owner, command))
}

/// Leaves out what belongs to root's own login.
fn environment_of(owner: &User, env: &Environment, home: &Home) -> Environment {
    let mut theirs = env.clone();
    let keeps_home =
        home.dir.starts_with(&env.user_home) || files::owner_of(&env.user_home) == Some(owner.id);
    let user_home = if keeps_home {
        &env.user_home
    } else {
        owner.home.as_ref().unwrap_or(&home.root)
    };
    theirs.unset(|name| {
        ["XDG_", "SUDO_", "DBUS_", "SSH_"]
            .iter()
            .any(|prefix| name.starts_with(prefix))
            || matches!(name, "USER" | "LOGNAME" | "MAIL")
    });
    theirs.set("HOME", user_home);
    theirs.set("HERMES_HOME", &home.dir);
    if let Some(name) = &owner.name {
        theirs.set("USER", name);
        theirs.set("LOGNAME", name);
    }
    let runtime = Path::new("/run/user").join(owner.id.to_string());
    if runtime.is_dir() {
        theirs.set("XDG_RUNTIME_DIR", runtime);
    }
    let folders = std::env::split_paths(env.get("PATH").unwrap_or_default());
    if let Ok(path) =
        std::env::join_paths(std::iter::once(user_home.join(".local/bin")).chain(folders))
    {
        theirs.set("PATH", path);
    }
    theirs
}

fn refusal(
    env: &Environment,
    home: &Home,
    owned: &Path,
    owner: &User,
    command: Option<&str>,
) -> anyhow::Error {
    let quoted = |word: &str| shlex::try_quote(word).map(String::from).unwrap_or_default();
    let name = owner
        .name
        .clone()
        .unwrap_or_else(|| format!("#{}", owner.id));
    let words = env.words();
    let arguments = if may_hold_secret(&words) {
        format!("{} ...", command.unwrap_or_default())
    } else {
        words
            .iter()
            .map(|word| quoted(word))
            .collect::<Vec<_>>()
            .join(" ")
    };
    let home_path = quoted(&home.dir.to_string_lossy());
    let as_owner = format!(
        "sudo -H -u {} HERMES_HOME={home_path} hermesctl",
        quoted(&name)
    );
    let hint = if files::owner_of(&home.dir) == Some(user_id()) {
        format!(
            "run `{as_owner} stop`, then take the home back with `sudo chown -R {} {home_path}`",
            user_id()
        )
    } else {
        format!("run it as that user: {as_owner} {arguments}")
    };
    problem(
        format!("{} belongs to the user {name}", owned.display()),
        hint,
    )
}
