//! Chooses the Hermes that an apply is for, and builds it if it is a pinned one that is not there.

use anyhow::{Context as _, Result};

use super::own_install::{folder_for_commands, own_hermes};
use crate::apply::desired::holds_against;
use crate::hermes::{HERMES_PACKAGE, Host, Pinned};
use crate::kinds::{declared_pin, pin_fingerprint};
use crate::model::{Hint, Label, PartKey, problem};
use crate::package::{Fetcher, Given, HermesInstaller, Lock, LockMode, LockedHermes};
use crate::profile::{ApplyRequest, Context, Refresh, RootPin};
use crate::spec::{HermesPin, HermesSource, SpecFile};
use crate::state::Generation;

/// The Hermes for a file, and that file with this Hermes in its lock.
pub struct Choice {
    pub host: Host,
    pub file: SpecFile,
}

/// `serving` is the Hermes in use, which may be absent. Nothing in the home is changed.
pub fn choose_hermes(
    context: &Context,
    serving: &Host,
    file: &SpecFile,
    request: &ApplyRequest,
) -> Result<Choice> {
    let profile = &context.profile;
    let pin = file.hermes_pin()?;
    let root = profile.pin()?;
    let lock = file.lock_text()?;
    let in_lock = Lock::hermes_in(lock.as_deref(), &file.lock_path)
        .hint("delete the lock, and `hermesctl lock` makes a new one")?;
    let (host, locked) = match (root, &pin) {
        (None, None) => (working(context, serving)?, None),
        (Some(root), _) if root.owner != profile.home => {
            ensure_agrees(pin.as_ref(), &root)?;
            (working(context, serving)?, None)
        }
        _ => {
            let current = Generation::current(&profile.state)?;
            let in_use = Lock::hermes_in(current.origin.lock.as_deref(), &file.lock_path)?;
            let is_as_applied = in_lock == in_use
                && declared_pin(&current.origin.wanted)
                    == pin.as_ref().map(HermesPin::without_login)
                && current
                    .content
                    .hermes
                    .as_ref()
                    .is_some_and(|it| it.is_for(&profile.home))
                && matches!(
                    lock_mode(pin.as_ref(), request),
                    LockMode::Keep | LockMode::Frozen
                );
            match &pin {
                _ if is_as_applied || is_held(context, pin.as_ref(), request)? => {
                    (host_of(context, &current, serving)?, in_use)
                }
                Some(pin) => install(
                    context,
                    serving,
                    file,
                    request,
                    pin,
                    [in_lock.as_ref(), in_use.as_ref()],
                    &current,
                )?,
                None => (own_hermes(profile)?, None),
            }
        }
    };
    let file = if locked == in_lock {
        file.clone()
    } else {
        file.with_lock(Lock::text_with_hermes(lock, locked, &file.lock_path)?)
    };
    Ok(Choice { host, file })
}

/// Whether the file or its lock asks for another Hermes than `current` was made with.
pub fn is_switch_pending(file: &SpecFile, current: &Generation) -> Result<bool> {
    let locked = |text: Option<&str>| Lock::hermes_in(text, &file.lock_path);
    let declared = file.hermes_pin()?.map(|it| it.without_login());
    Ok(declared != declared_pin(&current.origin.wanted)
        || locked(file.lock_text()?.as_deref())? != locked(current.origin.lock.as_deref())?)
}

/// The Hermes that a stored generation runs on. A pinned one that has gone is built again.
pub fn host_of(context: &Context, generation: &Generation, serving: &Host) -> Result<Host> {
    let profile = &context.profile;
    let Some(pin) = &generation.content.hermes else {
        let leaves_pin = profile.pin()?.is_some_and(|it| it.owner == profile.home);
        return if leaves_pin {
            own_hermes(profile)
        } else {
            working(context, serving)
        };
    };
    if serving.pin.as_ref() == Some(pin) {
        return Ok(serving.clone());
    }
    if let Ok(host) = Host::of_pinned(&profile.env, pin) {
        return Ok(host);
    }
    let file = profile.file_or_empty()?;
    let stored =
        declared_pin(&generation.origin.wanted).context("the generation has no [hermes]")?;
    // Only the file has the login of a repository.
    let in_file = file
        .hermes_pin()
        .ok()
        .flatten()
        .filter(|it| it.without_login() == stored);
    let locked = Lock::hermes_in(generation.origin.lock.as_deref(), &file.lock_path)?;
    let fetcher = context.fetcher(false, Given::of(&file));
    let installer = installer_for(context, &file, &fetcher, serving);
    let python = python_of(generation);
    let resolved = installer.resolve(
        &in_file.unwrap_or(stored),
        locked.as_ref(),
        &LockMode::Keep,
        python.as_deref(),
    )?;
    installer.build(&resolved, pin)
}

pub fn installer_for<'a>(
    context: &'a Context,
    file: &'a SpecFile,
    fetcher: &'a Fetcher<'a>,
    serving: &'a Host,
) -> HermesInstaller<'a> {
    HermesInstaller {
        env: &context.package_env,
        home: &context.profile.home,
        file,
        fetcher,
        serving,
    }
}

/// `serving`, or why it is absent.
fn working(context: &Context, serving: &Host) -> Result<Host> {
    if serving.is_absent() {
        context.profile.host()
    } else {
        Ok(serving.clone())
    }
}

/// `in_lock` is what the file's lock has, and `in_use` what the `current` generation was made with.
fn install(
    context: &Context,
    serving: &Host,
    file: &SpecFile,
    request: &ApplyRequest,
    pin: &HermesPin,
    [in_lock, in_use]: [Option<&LockedHermes>; 2],
    current: &Generation,
) -> Result<(Host, Option<LockedHermes>)> {
    let profile = &context.profile;
    let fetcher = context.fetcher(request.offline, Given::of(file));
    let installer = installer_for(context, file, &fetcher, serving);
    let mode = lock_mode(Some(pin), request);
    // A lock that was deleted is no reason to move.
    let old = in_lock.or(in_use.filter(|_| mode != LockMode::Frozen));
    let python = serving.python_version().or(python_of(current));
    let resolved = installer.resolve(pin, old, &mode, python.as_deref())?;
    let in_place = current
        .content
        .hermes
        .as_ref()
        .filter(|it| it.is_for(&profile.home));
    let pinned = Pinned {
        version: resolved.locked.version.clone(),
        commit: resolved.locked.commit.clone(),
        folder: match in_place {
            Some(pinned) => pinned.folder.with_file_name(resolved.folder_name()),
            None => {
                Pinned::folder_for_all(&profile.env, &profile.home).join(resolved.folder_name())
            }
        },
        commands: in_place.map_or_else(
            || folder_for_commands(profile, serving),
            |it| it.commands.clone(),
        ),
    };
    Ok((installer.build(&resolved, &pinned)?, Some(resolved.locked)))
}

/// Such as `3.11`.
fn python_of(generation: &Generation) -> Option<String> {
    Some(format!("3.{}", generation.content.abi.strip_prefix("cp3")?))
}

/// `update` moves Hermes within its range. Only `update hermes` moves its dependencies too.
fn lock_mode(pin: Option<&HermesPin>, request: &ApplyRequest) -> LockMode {
    match (&request.lock, &request.refresh) {
        (LockMode::Update(_), Refresh::Plugins(names)) if names.is_empty() => {
            let package = match pin.map(|it| &it.source) {
                Some(HermesSource::Index(package)) => Some(package.clone()),
                _ => HERMES_PACKAGE.parse().ok(),
            };
            LockMode::Update(Vec::from_iter(package))
        }
        (LockMode::Update(_), refresh) if refresh.covers(&Label::from(PartKey::HERMES)) => {
            LockMode::Update(Vec::new())
        }
        (LockMode::Update(_), _) => LockMode::Keep,
        (mode, _) => mode.clone(),
    }
}

/// Whether Hermes stays as it is, whatever the file says.
fn is_held(context: &Context, pin: Option<&HermesPin>, request: &ApplyRequest) -> Result<bool> {
    let asked = pin.map(pin_fingerprint);
    let holds = holds_against(&context.profile.state, request)?;
    let is_rejected = holds
        .iter()
        .any(|it| it.part == PartKey::hermes() && it.fingerprint == asked);
    Ok(is_rejected || request.refresh == Refresh::Followed)
}

fn ensure_agrees(pin: Option<&HermesPin>, root: &RootPin) -> Result<()> {
    let version = &root.pin.version;
    if pin.is_none_or(|pin| {
        version.parse().is_ok_and(|it| pin.version.contains(&it)) || pin.version.is_empty()
    }) {
        return Ok(());
    }
    let owner = &root.owner.profile;
    Err(problem(
        format!(
            "the profile {owner} pins Hermes {version} for all profiles, and this one asks for another"
        ),
        format!("move them together with `hermesctl hermes pin VERSION --hermes-profile {owner}`"),
    ))
}
