//! `hermes pin` and `hermes unpin`: edit `[hermes]`, then apply.

use std::path::Path;
use std::time::Duration;

use anyhow::{Context as _, Result};

use super::apply::follow_file_on;
use crate::apply::{ApplyReport, installer_for};
use crate::hermes::{HERMES_PACKAGE, Host};
use crate::model::{PartKey, problem};
use crate::os::{Environment, command};
use crate::package::{Given, LockMode};
use crate::profile::{ApplyRequest, Context};
use crate::spec::{HermesSpec, Repository, SpecFile, set_pin};

/// `given` has what the command line says. With no version there, it is that of the Hermes in use, or
/// the newest.
pub fn pin_hermes(
    context: &Context,
    given: &HermesSpec,
    request: ApplyRequest,
) -> Result<ApplyReport> {
    if given.has_pin() {
        given.pin()?;
    }
    // A Hermes that is broken is a good reason to pin another.
    let serving = context.prepare_host().unwrap_or_else(|_| Host::absent());
    follow_file_on(
        context,
        serving.clone(),
        naming_hermes(request),
        |request| {
            let file = SpecFile::read(&context.profile.file_path)?;
            let declared = &file.spec.hermes;
            let mut spec = if declared.has_pin() {
                declared.clone()
            } else {
                as_installed(&context.profile.env, &serving, given)
            };
            overlay(&mut spec, given, &serving, &file, context)?;
            if !spec.has_pin() {
                spec.version = Some(newest(context, &file, &spec, request)?);
            }
            file.edited(|text| set_pin(text, &spec))
        },
    )
}

pub fn unpin_hermes(context: &Context, request: ApplyRequest) -> Result<ApplyReport> {
    let profile = &context.profile;
    follow_file_on(
        context,
        context.prepare_host()?,
        naming_hermes(request),
        |_| {
            let file = SpecFile::read(&profile.file_path)?;
            match profile.pin()?.map(|it| it.owner) {
                _ if file.spec.hermes.has_pin() => {
                    file.edited(|text| set_pin(text, &HermesSpec::default()))
                }
                Some(owner) if owner == profile.home => profile.file(),
                Some(owner) => Err(problem(
                    format!("the profile {} pins Hermes for all profiles", owner.profile),
                    format!("add `--hermes-profile {}`", owner.profile),
                )),
                None => Err(problem(
                    "Hermes is not pinned",
                    "`hermesctl hermes pin` pins it",
                )),
            }
        },
    )
}

fn naming_hermes(request: ApplyRequest) -> ApplyRequest {
    ApplyRequest {
        named: vec![PartKey::HERMES.into()],
        ..request
    }
}

/// The source and the extras of the user's own Hermes, and its version unless another is `given`.
pub fn as_installed(env: &Environment, own: &Host, given: &HermesSpec) -> HermesSpec {
    let mut spec = HermesSpec::default();
    let Some(top) = own.code().and_then(Path::parent) else {
        return spec;
    };
    let mut extras = own.chosen_extras();
    if extras.is_empty() {
        extras = own.installed_extras();
    }
    spec.extras = extras
        .iter()
        .map(ToString::to_string)
        .filter(|it| it != "all")
        .collect();
    let mut version = own.version();
    let git = |arguments: &[&str]| {
        let mut git = env.command(env.which("git")?);
        let ran = command::run(
            git.arg("-C").arg(top).args(arguments),
            Duration::from_secs(30),
        )
        .ok()?;
        ran.succeeded().then(|| ran.stdout.trim().to_owned())
    };
    if top.join(".git").exists() {
        let origin = git(&["config", "remote.origin.url"]).unwrap_or(top.display().to_string());
        let is_fork = !origin.to_lowercase().contains("nousresearch/hermes-agent");
        spec.git = Repository::new(&origin, None, None)
            .ok()
            .filter(|_| is_fork)
            .map(|it| it.without_login().url);
        // The commit is named unless the version's tag stands for it.
        let tags = git(&["tag", "--points-at", "HEAD"]).unwrap_or_default();
        if !tags
            .lines()
            .any(|tag| tag.trim_start_matches('v') == version)
        {
            spec.rev = git(&["rev-parse", "HEAD"]);
        }
    } else if let Some(package) = own
        .distribution
        .as_ref()
        .filter(|it| it.as_str() != HERMES_PACKAGE)
    {
        spec.package = Some(package.to_string());
        version = own.version_of(package).unwrap_or(version);
    }
    if given.has_pin() {
        spec.rev = None;
    } else if version.starts_with(|c: char| c.is_ascii_digit()) {
        spec.version = Some(version.to_owned());
    }
    spec
}

/// Puts what the command line gives in place of what `spec` has.
fn overlay(
    spec: &mut HermesSpec,
    given: &HermesSpec,
    serving: &Host,
    file: &SpecFile,
    context: &Context,
) -> Result<()> {
    if given.has_pin() {
        spec.version.clone_from(&given.version);
        spec.rev.clone_from(&given.rev);
    } else if let Some(pin) = serving.pin.as_ref().filter(|it| it.version != "unknown") {
        spec.version = Some(pin.version.clone());
    }
    if let Some(git) = &given.git {
        let is_path = !git.contains(':');
        spec.git = Some(if is_path {
            file.path_to(&context.profile.env.absolute(git))?
        } else {
            git.clone()
        });
    }
    if given.git.is_some() || given.rev.is_some() {
        spec.package = None;
    }
    if given.package.is_some() {
        spec.package.clone_from(&given.package);
        (spec.git, spec.rev) = (None, None);
    }
    let added = given.extras.iter().filter(|it| !spec.extras.contains(it));
    spec.extras.extend(added.cloned().collect::<Vec<_>>());
    Ok(())
}

fn newest(
    context: &Context,
    file: &SpecFile,
    spec: &HermesSpec,
    request: &ApplyRequest,
) -> Result<String> {
    let any = HermesSpec {
        version: Some("*".into()),
        ..spec.clone()
    };
    let fetcher = context.fetcher(request.offline, Given::of(file));
    let absent = Host::absent();
    let pin = any.pin()?.context("there is no version to pin")?;
    let resolved = installer_for(context, file, &fetcher, &absent).resolve(
        &pin,
        None,
        &LockMode::Keep,
        None,
    )?;
    Ok(resolved.locked.version)
}
