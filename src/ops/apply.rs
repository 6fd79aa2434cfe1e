//! `apply`, `remove` and `update`: a person has the home follow `hermesctl.toml`.
//!
//! The supervisor's automatic apply is in `auto_apply`.

use std::path::Path;

use anyhow::Result;

use super::bundle::Unpacked;
use super::labels::{declared_package, find_declared};
use crate::apply::restore::adopt_clone;
use crate::apply::{ApplyReport, Dangerous, Transaction, apply};
use crate::health::ImportFailure;
use crate::hermes::{HERMES_PACKAGE, Host};
use crate::model::{PartKey, find_cause, problem};
use crate::package::LockMode;
use crate::profile::{ApplyRequest, Context, Refresh, Target};
use crate::spec::{Declaration, SourceEdit, SpecFile, declare, undeclare};

/// Applies the file as it is.
pub fn apply_file(context: &Context, request: ApplyRequest) -> Result<ApplyReport> {
    if let Some(what) = context.profile.ignored_edit() {
        context.report.warn(&what);
    }
    let request = ApplyRequest {
        resets_drift: true,
        ..request
    };
    follow_file(context, request, |_| context.profile.file())
}

/// Replaces the file and its lock with a bundle's, and applies them without the network.
pub fn apply_bundle(context: &Context, path: &Path, request: ApplyRequest) -> Result<ApplyReport> {
    let request = ApplyRequest {
        lock: LockMode::Frozen,
        offline: true,
        resets_drift: true,
        ..request
    };
    // The unpacked files must outlive the apply.
    let mut unpacked = None;
    let host = context.prepare_host().unwrap_or_else(|_| Host::absent());
    follow_file_on(context, host, request, |_| {
        let bundle = unpacked.insert(Unpacked::from(path, context)?);
        Ok(bundle.file.clone())
    })
}

/// Takes plugins out of the file, then applies it.
pub fn remove_plugins(
    context: &Context,
    names: &[String],
    request: ApplyRequest,
) -> Result<ApplyReport> {
    follow_file(context, request, |_| {
        let saved = context.profile.file()?;
        let mut file = saved.clone();
        for name in names {
            let label = find_declared(name, &context.profile, &saved)?;
            file = file.edited(|text| undeclare(text, &label))?;
            if file.spec.plugins.contains_key(&label) {
                return Err(problem(
                    format!(
                        "{} declares {label}",
                        file.layers.place_of(&[PartKey::PLUGINS, &label])
                    ),
                    format!("`hermesctl disable {label}` turns it off for this agent"),
                ));
            }
        }
        Ok(file)
    })
}

/// Takes newer versions of the named plugins, or of everything if none is named.
pub fn update_plugins(
    context: &Context,
    names: &[String],
    request: ApplyRequest,
) -> Result<ApplyReport> {
    let profile = &context.profile;
    follow_file(context, request, |request| {
        let file = profile.file()?;
        let mut labels = Vec::new();
        let mut packages = Vec::new();
        for name in names {
            if name == PartKey::HERMES && !file.spec.plugins.contains_key(name.as_str()) {
                if !file.spec.hermes.has_pin() {
                    let hint = "`hermes update` updates your own; `hermesctl hermes pin VERSION` rehearses that, and can go back";
                    return Err(problem("this profile does not pin Hermes", hint));
                }
                packages.push(HERMES_PACKAGE.parse()?);
                labels.push(name.as_str().into());
                continue;
            }
            let declares = |kind| {
                file.layers
                    .merged()
                    .get(kind)
                    .is_some_and(|it| it.get(name).is_some())
            };
            if !declares(PartKey::PLUGINS)
                && (declares(PartKey::SKILLS) || declares(PartKey::FILES))
            {
                packages.push(Default::default());
                labels.push(name.as_str().into());
                continue;
            }
            let label = find_declared(name, profile, &file)?;
            // A plugin that was never fetched has no package yet. An empty list would mean every
            // package.
            packages.push(declared_package(&label, profile, &file).unwrap_or_default());
            labels.push(label);
        }
        request.lock = LockMode::Update(packages);
        request.refresh = Refresh::Plugins(labels);
        Ok(file)
    })
}

/// Applies the file that `prepare` gives. It runs under the home's lock, so that two commands
/// cannot lose each other's edits, and it may add to the request.
pub fn follow_file(
    context: &Context,
    request: ApplyRequest,
    prepare: impl FnOnce(&mut ApplyRequest) -> Result<SpecFile>,
) -> Result<ApplyReport> {
    follow_file_on(context, context.prepare_host()?, request, prepare)
}

/// The same, given the Hermes in use. That may be absent where the file is going to pin one.
pub fn follow_file_on(
    context: &Context,
    host: Host,
    mut request: ApplyRequest,
    prepare: impl FnOnce(&mut ApplyRequest) -> Result<SpecFile>,
) -> Result<ApplyReport> {
    let transaction = Transaction::begin(context)?;
    adopt_clone(context, &host)?;
    let mut file = prepare(&mut request)?;
    request.may_ask = true;
    loop {
        let result = apply(&transaction, host.clone(), Target::File(&file), &request);
        let consent = result
            .as_ref()
            .err()
            .and_then(|error| consent_to_danger(context, error));
        let Some(declaration) = consent.or_else(|| offer_packages(context, &file, &result)) else {
            return result;
        };
        // The attempt may have saved our edits so far.
        if SpecFile::read(&file.path)?.text == file.text {
            file.saved.clone_from(&file.text);
        }
        file = file.edited(|text| declare(text, &declaration))?;
    }
}

/// The line that gives a plugin the packages that it lacks, if the user says yes to it on a terminal.
fn offer_packages(
    context: &Context,
    file: &SpecFile,
    result: &Result<ApplyReport>,
) -> Option<Declaration> {
    let (label, packages, message) = match result {
        Err(error) => {
            let failure: &ImportFailure = find_cause(error)?;
            (&failure.label, &failure.packages, &failure.message)
        }
        Ok(report) => {
            let failure = report.failure.as_ref()?;
            (failure.plugin()?, &failure.packages, &failure.message)
        }
    };
    let declared = &file.spec.plugins.get(label)?.options().with;
    let names = Vec::from_iter(packages.iter().map(ToString::to_string)).join(", ");
    let question =
        format!("{message}\nAdd {names} to its `with` in hermesctl.toml, and try again?");
    if packages.iter().all(|it| declared.contains(it)) || !context.report.confirm(&question) {
        return None;
    }
    let mut declaration = Declaration::new(label.clone(), SourceEdit::Keep);
    declaration.options.with.clone_from(packages);
    Some(declaration)
}

/// The plugin that the scan has refused, if the user then says yes to it on a terminal.
fn consent_to_danger(context: &Context, error: &anyhow::Error) -> Option<Declaration> {
    let Dangerous { label, concern } = find_cause(error)?;
    let question = format!("{concern}\nInstall it all the same?");
    let mut declaration = Declaration::new(label.clone(), SourceEdit::Keep);
    declaration.options.allows_dangerous = true;
    context.report.confirm(&question).then_some(declaration)
}
