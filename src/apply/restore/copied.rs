//! Ties our state to the home that it lies in, and cuts a copy's ties to the original.

use std::path::Path;

use anyhow::Result;

use super::loss::report_loss;
use crate::apply::journal::Journal;
use crate::edit::versioned;
use crate::health::Receipt;
use crate::hermes::gateway;
use crate::lifecycle::Autostart;
use crate::model::GenerationId;
use crate::os::files;
use crate::package::site;
use crate::profile::{Context, Profile};
use crate::state::{
    Binding, Generation, History, Ledger, Neighbours, Relation, Remembered, SupervisorRecord,
};

pub fn is_due(profile: &Profile) -> bool {
    profile.state.is_copy() || (!profile.state.binding().exists() && is_another_users(profile))
}

pub fn bind(context: &Context) -> Result<()> {
    let Profile {
        env, home, state, ..
    } = &context.profile;
    let stored = Binding::load(state)?;
    let mut binding = Binding::of(&home.dir, &env.user_home)?;
    binding
        .inherited
        .extend(stored.iter().flat_map(|stored| stored.inherited.clone()));
    match stored
        .as_ref()
        .map(|stored| (stored, stored.relation_to(&home.dir)))
    {
        Some((_, Relation::Same)) => {}
        Some((stored, Relation::Moved)) if stored.dir.exists() => {}
        Some((_, Relation::Moved)) => {
            if let Err(error) = Autostart::of(&context.profile).remove_if_misnamed() {
                context.report.warn(&format!(
                    "the autostart under this home's old name remains: {error:#}"
                ));
            }
        }
        Some((original, Relation::Copy)) => binding
            .inherited
            .extend(leave_original(context, Some(&original.dir))?),
        None if is_another_users(&context.profile) => {
            binding.inherited.extend(leave_original(context, None)?)
        }
        None if Autostart::of(&context.profile).is_misnamed() => files::remove(&state.autostart())?,
        None => {}
    }
    // This comes last, so that after a kill the next command does all of the above again.
    if stored.as_ref() != Some(&binding) {
        binding.save(state)?;
    }
    if stored.is_some() && !Neighbours::is_listed(env, home)? && Ledger::reaches_outside_home(state)
    {
        Neighbours::join(env, home)?;
    }
    Ok(())
}

/// The first release did not note its home. But it listed each home that owned anything outside
/// itself.
fn is_another_users(profile: &Profile) -> bool {
    let Profile {
        env, home, state, ..
    } = profile;
    let Some(ledger) = versioned::read_disposable::<Ledger>(&state.ledger()) else {
        return false;
    };
    let mut outside = ledger
        .documents
        .keys()
        .chain(ledger.files.keys())
        .filter(|path| path.is_absolute());
    let is_in_another_folder =
        outside.clone().next().is_some() && !outside.any(|path| path.starts_with(&env.user_home));
    is_in_another_folder && Neighbours::is_listed(env, home).is_ok_and(|is_listed| !is_listed)
}

/// Gives the generations that are of no use here. `original` is `None` if it is only known to be
/// another user's.
fn leave_original(context: &Context, original: Option<&Path>) -> Result<Vec<GenerationId>> {
    let Profile { home, state, .. } = &context.profile;
    let report = context.report;
    let from = original
        .map(|dir| format!(" of {}", dir.display()))
        .unwrap_or_default();
    report.say(&format!(
        "This home is a copy{from}, and from now on is managed on its own"
    ));

    if SupervisorRecord::live(state).is_none() {
        files::remove(&SupervisorRecord::path(state))?;
    }
    let own_gateway = gateway::find(home);
    Receipt::sweep(state, |process| Some(process) == own_gateway)?;
    for path in [
        state.autostart(),
        state.lease(),
        state.probation(),
        state.stability(),
        state.home_id_path(),
        state.outbox(),
    ] {
        files::remove(&path)?;
    }
    forget_outside_paths(context)?;
    forget_choices(context, original.is_some())?;
    for folder in files::children(&state.sites()).iter() {
        site::restamp(folder);
    }

    let stored = files::children(&state.generations());
    let ids = stored
        .iter()
        .filter_map(|folder| serde_json::from_value(files::name_of(folder).into()).ok());
    let generations = ids.filter_map(|id| Generation::load(state, &id).ok());
    let inherited: Vec<_> = generations
        .filter(|generation| is_tied_to(generation, original))
        .map(|generation| generation.id)
        .collect();
    History::update(state, |history| {
        history.results.clear();
        inherited.iter().for_each(|id| history.mark_disproven(id))
    })?;
    Ok(inherited)
}

/// From now on nothing outside the home is ours to change or to give back.
pub fn forget_outside_paths(context: &Context) -> Result<()> {
    let state = &context.profile.state;
    Journal::keep_inside_home(context)?;
    if let Some(mut ledger) = state.read_essential::<Ledger>(&state.ledger())? {
        ledger.keep_inside_home();
        versioned::write(&state.ledger(), &ledger)?;
    }
    Ok(())
}

fn forget_choices(context: &Context, knows_original: bool) -> Result<()> {
    let state = &context.profile.state;
    let Some(stored) = state.read_essential::<serde_json::Value>(&state.remembered_path())? else {
        return Ok(());
    };
    // Where the original is known, reading has already left out what is the original's.
    let mut remembered: Remembered = state.remembered()?;
    remembered.leave_original(knows_original);
    state.write_remembered(remembered)?;
    match stored["file"]
        .as_str()
        .filter(|file| Path::new(file).is_absolute())
    {
        Some(file) => {
            let what = format!("the original follows {file}, and this copy does not");
            report_loss(
                context,
                &what,
                "to share that file, name it once with `hermesctl apply -f`",
            )
        }
        None => Ok(()),
    }
}

/// Whether running or undoing the generation could touch the original's files.
fn is_tied_to(generation: &Generation, original: Option<&Path>) -> bool {
    let content = &generation.content;
    let names_original = |dir: &Path| {
        let quoted = serde_json::json!(dir.to_string_lossy()).to_string();
        let parts = serde_json::json!([
            &content.plugins,
            &content.documents,
            &content.globbed,
            &content.files
        ]);
        parts.to_string().contains(quoted.trim_matches('"'))
    };
    content.reaches_outside_home()
        || content
            .globbed
            .iter()
            .any(|(pattern, _)| pattern.is_absolute())
        || content
            .plugins
            .values()
            .any(|plugin| !plugin.steps.is_empty())
        || original.is_none_or(names_original)
}
