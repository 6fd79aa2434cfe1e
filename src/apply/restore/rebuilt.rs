//! Makes up for files of ours that have no spare copy, from what is still in the home.
//!
//! Where in doubt a value counts as the user's, and so stays where it is.

use std::path::Path;

use anyhow::Result;
use serde_json::json;

use super::loss::report_loss;
use super::orphans;
use crate::edit::{Claim, Document, Format, Rule, dotenv, lookup, versioned};
use crate::hermes::{CONFIG_FILE, ENABLED_KEY, MEMORY_KEY};
use crate::model::{GenerationId, Secret};
use crate::os::files;
use crate::profile::{Context, Profile};
use crate::state::{
    Binding, DocumentRecord, FileRecord, Generation, History, Ledger, Placed, State, Vault,
};

pub fn is_due(profile: &Profile) -> bool {
    has_lost_generation(&profile.state)
        || has_lost_ledger(profile)
        || has_lost_secrets(&profile.state)
}

pub fn rebuild(context: &Context) -> Result<()> {
    if has_lost_generation(&context.profile.state) {
        rebuild_pointer(context)?;
    }
    if has_lost_ledger(&context.profile) {
        rebuild_ledger(context)?;
    }
    if has_lost_secrets(&context.profile.state) {
        rebuild_secrets(context)?;
    }
    Ok(())
}

/// A file with a spare copy is not lost, even if it was deleted after the others were put back.
fn is_lost(state: &State, path: &Path) -> bool {
    files::is_missing(path) && files::is_missing(&state.spare_of(path))
}

fn has_lost_generation(state: &State) -> bool {
    match Generation::current_id(state) {
        _ if state.journal().exists() => false,
        Ok(_) if is_lost(state, &state.pointer()) => {
            History::load(state).is_ok_and(|history| !history.proven.is_empty())
                && state.ledger().exists()
        }
        Ok(id) => {
            Generation::files(state, &id)
                .iter()
                .any(|path| is_lost(state, path))
                && id != Generation::empty().id
        }
        Err(_) => false,
    }
}

fn has_lost_ledger(profile: &Profile) -> bool {
    let Profile { home, state, .. } = profile;
    is_lost(state, &state.ledger())
        && !state.journal().exists()
        && !orphans::generated_files(home).is_empty()
}

fn has_lost_secrets(state: &State) -> bool {
    // Most homes have never had a secret, and the text tells that sooner than parsing does.
    let may_have_token = |id| {
        let [_, origin] = Generation::files(state, &id);
        std::fs::read_to_string(origin).is_ok_and(|json| Vault::is_token_in(&json))
    };
    is_lost(state, &state.secrets())
        && Generation::current_id(state).is_ok_and(may_have_token)
        && Generation::current(state)
            .is_ok_and(|generation| Vault::has_token(&generation.origin.wanted))
}

/// Points at the last proven generation that is whole.
fn rebuild_pointer(context: &Context) -> Result<()> {
    let state = &context.profile.state;
    let proven = History::load(state)?.proven;
    let whole = proven
        .iter()
        .rev()
        .find_map(|id| Generation::load(state, id).ok())
        .unwrap_or_else(Generation::empty);
    let lost: Vec<&GenerationId> = proven
        .iter()
        .rev()
        .take_while(|id| **id != whole.id)
        .collect();
    let had_pointer = state.pointer().exists();
    whole.make_current(state)?;
    if lost.is_empty() && !had_pointer {
        return Ok(());
    }
    History::update(state, |history| {
        lost.iter().for_each(|id| history.mark_disproven(id))
    })?;
    // The next apply would take a value that was given once out of its file.
    leave_values_to_user(&context.profile, |_| true)?;
    report_loss(
        context,
        "the current generation is lost; its settings stay in their files, and count as yours",
        "run `hermesctl apply`, and give any input again that it asks for",
    )
}

fn rebuild_ledger(context: &Context) -> Result<()> {
    let Profile { home, state, .. } = &context.profile;
    let mut ledger = Ledger::default();
    let generation = Generation::current(state)?;
    let is_inherited = Binding::is_inherited(state, &generation.id);
    let ours = |placed| FileRecord {
        placed,
        prior: None,
    };
    for (path, placement) in generation.content.files {
        if path.is_relative() || !is_inherited {
            ledger.files.insert(path, ours(placement.placed));
        }
    }
    for (path, text) in orphans::generated_files(home) {
        ledger.folders.extend(path.parent().map(ToOwned::to_owned));
        ledger.files.insert(path, ours(Placed::Text(text)));
    }
    ledger.trees.extend(orphans::trees(home));
    ledger.documents.extend(
        config_record(&context.profile)
            .ok()
            .map(|record| (CONFIG_FILE.into(), record)),
    );
    versioned::write(&state.ledger(), &ledger)?;
    report_loss(
        context,
        "it is no longer known what your files held before hermesctl changed them",
        "removing a plugin turns it off, and leaves its settings for you to take out",
    )
}

/// Only the lines that turn our loaders on are certain to be ours.
fn config_record(profile: &Profile) -> Result<DocumentRecord> {
    let path = profile.home.dir.join(CONFIG_FILE);
    let current = Document::read(&path, Format::Yaml)?;
    let mut without = current.tree.clone();
    for name in orphans::loader_names(&profile.home) {
        Claim::new(&ENABLED_KEY, Rule::Remove(json!(name))).enforce(&mut without)?;
        if lookup(&without, &MEMORY_KEY) == Some(&json!(name)) {
            Claim::new(&MEMORY_KEY, Rule::Unset).enforce(&mut without)?;
        }
    }
    Ok(DocumentRecord {
        format: Format::Yaml,
        base: current.rewritten(&without, &current)?.text,
        base_mode: files::mode_at(&path),
        written: current.text,
        excerpt: None,
    })
}

/// A secret that was written to a file as it is can be read back from there.
fn rebuild_secrets(context: &Context) -> Result<()> {
    let Profile { home, state, .. } = &context.profile;
    let generation = Generation::current(state)?;
    let is_inherited = Binding::is_inherited(state, &generation.id);
    let mut vault = Vault::default();
    for (path, managed) in generation
        .content
        .documents
        .iter()
        .filter(|(path, _)| path.is_relative() || !is_inherited)
    {
        let Ok(document) = Document::read(&home.dir.join(path), managed.format) else {
            continue;
        };
        for claim in &managed.claims {
            if let Rule::Set(token) = &claim.rule
                && let Some(token) = token.as_str()
                && let Some(found) =
                    lookup(&document.tree, &claim.key).and_then(|value| value.as_str())
            {
                let secret = if managed.format == Format::Env {
                    dotenv::from_literal(found)
                } else {
                    found.to_owned()
                };
                vault.relearn(token, &Secret::new(secret));
            }
        }
    }
    versioned::write(&state.secrets(), &vault)?;

    let wanted = &generation.origin.wanted;
    let lost: Vec<&str> = wanted
        .values()
        .filter(|(_, provided)| !vault.can_open(&provided.value))
        .map(|(name, _)| name.as_str())
        .collect();
    if lost.is_empty() {
        return Ok(());
    }
    let documents = &generation.content.documents;
    leave_values_to_user(&context.profile, |path| {
        documents
            .get(path)
            .is_some_and(|managed| vault.open_claims(&managed.claims, managed.format).is_err())
    })?;
    let what = format!(
        "the stored values of these secrets are lost: {}",
        lost.join(", ")
    );
    report_loss(
        context,
        &what,
        "give them again with `hermesctl install PLUGIN`, or through their variables",
    )
}

/// Makes what these files hold now what they go back to.
fn leave_values_to_user(profile: &Profile, is_affected: impl Fn(&Path) -> bool) -> Result<()> {
    let path = profile.state.ledger();
    let Some(mut ledger) = profile.state.read_essential::<Ledger>(&path)? else {
        return Ok(());
    };
    let had_config = ledger.documents.contains_key(Path::new(CONFIG_FILE));
    ledger.documents.retain(|path, _| !is_affected(path));
    if had_config && let Ok(record) = config_record(profile) {
        ledger.documents.entry(CONFIG_FILE.into()).or_insert(record);
    }
    versioned::write(&path, &ledger)
}
