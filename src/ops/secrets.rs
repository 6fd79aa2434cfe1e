//! Finds every secret that a file needs and this machine lacks, so that they are asked for at once.

use std::collections::BTreeMap;

use anyhow::Result;

use super::labels::manifest_for;
use super::profiles::declared_profiles;
use crate::apply::restore;
use crate::hermes::{DEFAULT_PROFILE, Home, is_variable_name};
use crate::kinds::{config_leaves, secret_in_settings, secrets_named_in};
use crate::model::{Label, Secret, problem};
use crate::os::interrupt;
use crate::profile::{ApplyRequest, Context, Profile};
use crate::spec::{Manifest, NotifySpec, SpecFile, ValueSpec, variable_name};
use crate::state::{Generation, State};

/// A secret that the home does not have.
struct Lacking {
    /// The variable that can give it.
    variable: String,
    purpose: String,
    /// As `label.input`, for one that was once typed.
    input: Option<String>,
}

/// How much `supply_secrets` insists.
#[derive(Clone, Copy, PartialEq)]
pub enum Rebuild {
    /// Each secret that the file names is needed.
    Whole,
    /// A plugin says itself which inputs it cannot do without.
    AsNeeded,
}

/// Asks for what the file and its profiles lack, or with no terminal lists it.
pub fn supply_secrets(
    context: &Context,
    file: &SpecFile,
    mut request: ApplyRequest,
    rebuild: Rebuild,
) -> Result<ApplyRequest> {
    let profile = &context.profile;
    let own = lacking_in(profile, file)?;
    let mut of_profiles = Vec::new();
    for (name, path) in declared_profiles(profile, file)? {
        let home = Home::named(&profile.home.root, &name);
        let mut other = profile.clone();
        (other.state, other.home, other.file_path) = (State::of(&home), home, path);
        of_profiles.extend(lacking_in(&other, &other.file()?)?);
    }
    let value_of = |request: &ApplyRequest, name: &String| {
        request
            .typed
            .get(name)
            .cloned()
            .or(profile.env.get(name).map(Secret::new))
    };
    let unknown = own
        .iter()
        .chain(&of_profiles)
        .filter(|it| value_of(&request, &it.variable).is_none());
    let mut missing: BTreeMap<&String, &Lacking> = unknown.map(|it| (&it.variable, it)).collect();
    if context.report.can_ask() && !missing.is_empty() {
        context.report.say(&format!(
            "This machine lacks these secrets:\n{}",
            listed(&missing)
        ));
        for (name, lacking) in &missing {
            let skip = if lacking.input.is_some() {
                ", or Enter to skip"
            } else {
                ""
            };
            let is_answer = |it: &Secret| lacking.input.is_some() || !it.expose().trim().is_empty();
            let mut answers =
                std::iter::from_fn(|| context.report.ask_secret(&format!("{name}{skip}: ")));
            let answer = answers.find(is_answer).unwrap_or(Secret::new(""));
            interrupt::check()?;
            if is_answer(&answer) {
                request
                    .typed
                    .insert((*name).clone(), Secret::new(answer.expose().trim()));
            }
        }
        context
            .report
            .conceal(request.typed.values().cloned().collect());
    }
    missing.retain(|name, it| {
        !request.typed.contains_key(*name) && (rebuild == Rebuild::Whole || it.input.is_none())
    });
    // A lone one is named by the apply, with its place in the file.
    if missing.len() > usize::from(rebuild == Rebuild::AsNeeded) {
        return Err(problem(
            format!("these variables are not set:\n{}", listed(&missing)),
            "set them for this one command, and their values are kept; or run it on a terminal, to be asked",
        ));
    }
    for lacking in &own {
        let value = value_of(&request, &lacking.variable).filter(|it| !it.expose().is_empty());
        request.given.extend(lacking.input.clone().zip(value));
    }
    Ok(request)
}

fn listed(missing: &BTreeMap<&String, &Lacking>) -> String {
    let width = missing.keys().map(|it| it.len()).max().unwrap_or_default();
    Vec::from_iter(
        missing
            .iter()
            .map(|(name, it)| format!("  {name:<width$}  for {}", it.purpose)),
    )
    .join("\n")
}

fn lacking_in(profile: &Profile, file: &SpecFile) -> Result<Vec<Lacking>> {
    let place = profile.home.in_profile();
    let mut lacking = Vec::new();
    let mut add = |variable: &String, purpose: String| {
        if profile.env.get(variable).is_none() {
            lacking.push(Lacking {
                variable: variable.clone(),
                purpose,
                input: None,
            })
        }
    };
    for (name, value) in &file.spec.env {
        if let ValueSpec::Variable(variable) = value
            && profile.stored_variable(name).is_none()
        {
            add(variable, format!("{name} in .env{place}"));
        }
    }
    for (key, value) in config_leaves(file)? {
        for variable in secrets_named_in(&value)
            .iter()
            .filter(|it| secret_in_settings(profile, &key, &value, it).is_none())
        {
            add(variable, format!("{} in config.yaml{place}", key.join(".")));
        }
    }
    for notify in &file.spec.notify {
        if let NotifySpec::Webhook(ValueSpec::Variable(variable), _) = notify
            && profile
                .state
                .remembered()
                .is_ok_and(|it| it.recipients.is_empty())
        {
            add(variable, "a webhook".into());
        }
    }
    let enabled = || {
        file.spec
            .plugins
            .iter()
            .filter(|(_, it)| it.enabled != Some(false))
    };
    for (label, plugin) in enabled() {
        for (name, value) in &plugin.inputs {
            if let ValueSpec::Variable(variable) = value {
                add(variable, format!("{name} of {label}"));
            }
        }
    }
    if lacking.is_empty() && enabled().all(|(_, it)| it.secrets.is_empty()) {
        return Ok(lacking);
    }
    // The apply mends our damaged files, and then says itself what is lacking.
    let Ok(applied) = Generation::current_wanted(&profile.state) else {
        return Ok(Vec::new());
    };

    lacking.retain(|it| {
        applied
            .values()
            .all(|(_, kept)| kept.variable.as_ref() != Some(&it.variable))
    });
    for (label, plugin) in enabled().filter(|(label, _)| !applied.plugins.contains_key(*label)) {
        let typed = plugin
            .secrets
            .iter()
            .filter(|it| !plugin.inputs.contains_key(*it) && profile.stored_variable(it).is_none());
        lacking.extend(typed.map(|name| Lacking {
            variable: variable_for(profile, label, name),
            purpose: format!("{name} of {label}"),
            input: Some(format!("{label}.{name}")),
        }));
    }
    if !lacking.is_empty() && restore::is_damaged(&profile.state) {
        return Ok(Vec::new());
    }
    Ok(lacking)
}

/// The plugin's own variable where it has one. Each named profile has its own.
fn variable_for(profile: &Profile, label: &Label, input: &str) -> String {
    let in_manifest = || {
        Manifest::shared(&manifest_for(label, Some(profile))?, label)
            .ok()?
            .inputs
            .get(input)?
            .variable
            .clone()
    };
    let own = match is_variable_name(input) {
        true => input.to_owned(),
        false => in_manifest().unwrap_or_else(|| variable_name(&[label.as_str(), input])),
    };
    match profile.home.profile.as_str() {
        DEFAULT_PROFILE => own,
        name => variable_name(&[name, &own]),
    }
}
