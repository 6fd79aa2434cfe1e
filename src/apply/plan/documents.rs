//! Decides what a shared file should hold: the file as it would be without us, with our claims on
//! top.

use std::path::Path;

use anyhow::{Context as _, Result};
use serde_json::Value;

use super::excerpts;
use super::planner::Planner;
use super::result::Plan;
use crate::apply::desired::Goal;
use crate::apply::journal::{Edit, Snapshot, Step};
use crate::edit::{Claim, Document, Format, Rule, atomic, carry};
use crate::hermes::CONFIG_FILE;
use crate::model::Hint;
use crate::os::files;
use crate::profile::secrets_of;
use crate::state::{DocumentRecord, Ledger, Managed, Vault};

/// The edits to the files that we share with others. Each file's record goes into `ledger`, and what
/// the user is to be told into `plan`.
pub fn document_steps(
    planner: &Planner,
    ledger: &mut Ledger,
    plan: &mut Plan,
) -> Result<Vec<Step>> {
    let mut steps = Vec::new();
    if planner.goal != Goal::Uninstall {
        ledger
            .rotated
            .clone_from(&planner.observed.found.ledger.rotated);
    }
    let left_off: Vec<Claim> = planner
        .wanted
        .content
        .plugins
        .keys()
        .flat_map(|label| planner.switches_left_off(label))
        .collect();
    for (path, (current, mode)) in &planner.observed.found.documents {
        let managed = planner.wanted.content.documents.get(path);
        let record = planner.observed.found.ledger.documents.get(path);
        let was_set_once = current.text.is_some()
            && managed.is_some_and(|managed| was_set_once(planner, path, managed));
        let is_kept_by_neighbour = managed.is_none()
            && path.is_absolute()
            && planner
                .observed
                .found
                .neighbours
                .iter()
                .any(|neighbour| neighbour.content.documents.contains_key(path));
        if was_set_once || is_kept_by_neighbour {
            if was_set_once && let Some(record) = record {
                ledger.documents.insert(path.clone(), record.clone());
            }
            continue;
        }
        let before = Snapshot {
            text: current.text.clone(),
            mode: *mode,
        };
        let mut edit = || {
            let own = managed.map_or(&[][..], |managed| &managed.claims);
            let weighed =
                planner.weigh_drift(path, current, || tree_without_us(current, record), own)?;
            ledger.rotated.extend(weighed.rotated);
            let globbed = planner
                .observed
                .found
                .globbed
                .get(path)
                .into_iter()
                .flatten();
            let mut claims: Vec<_> = globbed.cloned().chain(weighed.claims).collect();
            claims.retain(|claim| !left_off.contains(claim));
            let wanted_mode = managed.and_then(|managed| managed.mode);
            let mut reconciled =
                reconcile(current, *mode, record, &claims, wanted_mode, planner.vault)?;
            // With every claim left out, the file is still one that we manage.
            if weighed.leaves_drift && reconciled.after.text == current.text {
                reconciled = Reconciled {
                    after: before.clone(),
                    record: record.cloned(),
                };
            }
            if path == Path::new(CONFIG_FILE) {
                plan.warnings.extend(turn_off_returning_copies(
                    planner,
                    ledger,
                    current,
                    &mut reconciled.after,
                )?);
            }
            plan.set_back
                .extend(weighed.set_back.into_iter().map(|key| (path.clone(), key)));
            anyhow::Ok(reconciled)
        };
        let mut reconciled = edit()
            .with_context(|| format!("cannot edit {}", planner.home.dir.join(path).display()))
            .hint("correct that part of the file, and try again")?;
        let is_anothers = !atomic::can_set_mode(&planner.home.dir.join(path));
        if is_anothers && reconciled.after.text.is_some() && reconciled.after.mode != *mode {
            reconciled.after.mode = *mode;
            plan.warnings.push(format!(
                "others can read the secrets in {}, and only its owner can change that",
                path.display()
            ));
        }
        ledger
            .documents
            .extend(reconciled.record.map(|record| (path.clone(), record)));

        if before != reconciled.after {
            steps.push(Step::Edit(Edit {
                path: path.clone(),
                format: Some(current.format),
                before,
                after: reconciled.after,
            }));
        }
    }
    Ok(steps)
}

/// A plugin that is removed must not go on running as the copy that it had taken over. The ledger
/// does not record this edit, so it stays as the user's own. Gives a warning for each such copy.
fn turn_off_returning_copies(
    planner: &Planner,
    ledger: &Ledger,
    current: &Document,
    after: &mut Snapshot,
) -> Result<Vec<String>> {
    let observed = planner.observed;
    let returning = observed
        .found
        .ledger
        .aside
        .iter()
        .filter(|it| !ledger.aside.contains(it));
    let packages: Vec<_> = returning.flat_map(|aside| &aside.package).collect();
    if packages.is_empty() || planner.goal != Goal::FollowFile {
        return Ok(Vec::new());
    }
    let document = current.parse_alike(after.text.clone())?;
    let mut tree = document.tree.clone();
    let mut warnings = Vec::new();
    let plugins = observed.current.content.plugins.values();
    for (name, entry) in plugins
        .filter(|it| packages.contains(&&it.package))
        .flat_map(|it| &it.entries)
    {
        let is_on = entry.switched_off(name, &tree).is_none();
        if is_on && planner.wanted.content.entry(name).is_none() {
            entry
                .off_switches(name)
                .iter()
                .try_for_each(|claim| claim.enforce(&mut tree))?;
            warnings.push(format!("your own copy of {name} is back, and is turned off\n  to use it, run `hermes plugins enable {name}`"));
        }
    }
    after.text = document.rewritten(&tree, &document)?.text;
    Ok(warnings)
}

/// What the file holds once our claims are taken out, and others' changes are kept.
fn tree_without_us(current: &Document, record: Option<&DocumentRecord>) -> Result<Value> {
    let Some(record) = record.map(|it| excerpts::expand(it, current.text.as_deref())) else {
        return Ok(current.tree.clone());
    };
    let base = current.parse_alike(record.base)?.tree;
    if record.written == current.text {
        return Ok(base);
    }
    Ok(carry(
        &current.parse_alike(record.written)?.tree,
        &current.tree,
        &base,
    ))
}

/// Whether set-once values were written before, so that the file is now the plugin's to change.
fn was_set_once(planner: &Planner, path: &Path, managed: &Managed) -> bool {
    let is_unchanged = planner.observed.current.content.documents.get(path) == Some(managed);
    is_unchanged
        && !managed.set_once.is_empty()
        && managed
            .set_once
            .iter()
            .all(|input| !planner.request.given.contains_key(input))
}

/// What one shared file should hold, and the ledger's record of that.
pub struct Reconciled {
    pub after: Snapshot,
    /// `None` once nothing in the file is ours.
    pub record: Option<DocumentRecord>,
}

pub fn reconcile(
    current: &Document,
    mode: Option<u32>,
    record: Option<&DocumentRecord>,
    claims: &[Claim],
    wanted_mode: Option<u32>,
    vault: &Vault,
) -> Result<Reconciled> {
    let format = current.format;
    let stored = record;
    let record = stored.map(|stored| excerpts::expand(stored, current.text.as_deref()));
    let record = record.as_ref();
    let earlier = record.map_or_else(
        || Ok(current.clone()),
        |record| current.parse_alike(record.base.clone()),
    )?;
    let touched = record.filter(|record| record.written != current.text);
    let base_tree = match touched {
        Some(_) => tree_without_us(current, stored)?,
        None => earlier.tree.clone(),
    };
    let mut intended = base_tree.clone();
    for claim in vault.open_claims(claims, format)?.iter() {
        claim.enforce(&mut intended)?;
    }
    for claim in claims.iter() {
        claim.keep_order(&mut intended, &current.tree);
    }

    let sets_values = claims
        .iter()
        .any(|claim| matches!(claim.rule, Rule::Set(_)));
    let is_as_intended = intended == current.tree && !(current.is_misread() && sets_values);
    // The mode that we tightened is given back only to a file that has gained no secret since.
    let has_new_secret = touched.is_some()
        && (!current.has_same_rest(&earlier)
            || secrets_of(format, &base_tree)
                .iter()
                .any(|secret| !secrets_of(format, &earlier.tree).contains(secret)));
    let base_mode = record.map_or(mode, |record| {
        if mode == record.base_mode.map(private) && !has_new_secret {
            record.base_mode
        } else {
            mode
        }
    });
    let is_private = Vault::has_token(&claims)
        || (format == Format::Env
            && !is_as_intended
            && sets_values
            && !secrets_of(format, &intended).is_empty());
    let new_mode = if claims.is_empty() {
        base_mode
    } else {
        mode.map(|mode| {
            if is_private || wanted_mode == Some(files::PRIVATE) {
                private(mode)
            } else {
                mode
            }
        })
    };
    if is_as_intended && new_mode == mode && !claims.is_empty() {
        let record = stored.cloned().map(excerpts::shrink);
        return Ok(Reconciled {
            after: Snapshot {
                text: current.text.clone(),
                mode,
            },
            record,
        });
    }

    let mut base = if touched.is_some() {
        current.rewritten(&base_tree, &earlier)?
    } else {
        earlier.clone()
    };
    base.text = base
        .text
        .filter(|text| earlier.text.is_some() || !matches!(text.trim(), "" | "{}"));
    let is_base = intended == base.tree && !(base.is_misread() && sets_values);
    let text = if is_base {
        base.text.clone()
    } else {
        current.rewritten(&intended, &base)?.text
    };
    let record = DocumentRecord {
        format,
        base: base.text,
        base_mode,
        written: text.clone(),
        excerpt: None,
    };
    let mode_if_new = match wanted_mode {
        Some(mode) if !is_private => mode,
        _ => files::PRIVATE,
    };
    let mode = if text.is_some() && cfg!(unix) {
        Some(new_mode.unwrap_or(mode_if_new))
    } else {
        None
    };
    Ok(Reconciled {
        after: Snapshot { text, mode },
        record: (!claims.is_empty()).then(|| excerpts::shrink(record)),
    })
}

fn private(mode: u32) -> u32 {
    mode & !0o077
}

#[cfg(test)]
mod tests {
    use proptest::prelude::*;
    use proptest::test_runner::{Config, RngSeed};

    use super::*;
    use crate::edit::file_and_claims;

    proptest! {
        #![proptest_config(Config {
            cases: 2000,
            rng_seed: RngSeed::Fixed(7),
            failure_persistence: None,
            ..Config::default()
        })]

        #[test]
        fn claims_give_the_intended_value_and_dropping_them_gives_the_bytes_back(
            (format, text, claims) in file_and_claims(),
        ) {
            let vault = Vault::default();
            // A file on Windows has no mode.
            let mode = cfg!(unix).then_some(0o644);
            let before = Document::parse(format, Some(text.clone())).unwrap();
            let mut intended = before.tree.clone();
            let is_possible = vault
                .open_claims(&claims, format)
                .unwrap()
                .iter()
                .all(|claim| claim.enforce(&mut intended).is_ok());
            let applied = reconcile(&before, mode, None, &claims, None, &vault);
            prop_assert_eq!(applied.is_ok(), is_possible);
            if let Ok(Reconciled { after, record }) = applied {
                for claim in claims.iter() {
                    claim.keep_order(&mut intended, &before.tree);
                }
                let edited = Document::parse(format, after.text).unwrap();
                prop_assert_eq!(&edited.tree, &intended);
                let undone = reconcile(&edited, after.mode, record.as_ref(), &[], None, &vault)
                    .unwrap()
                    .after;
                prop_assert_eq!((undone.text, undone.mode), (Some(text), mode));
            }
        }

        #[test]
        fn a_focus_on_the_claimed_keys_gives_the_same_values_with_or_without_an_edit_by_hand(
            (format, text, claims) in file_and_claims(),
            edit in proptest::sample::select(&["", "theirs: [1]\n"][..]),
        ) {
            if format != Format::Yaml {
                return Ok(());
            }
            let vault = Vault::default();
            let keys = claims.iter().map(|claim| claim.key[0].clone()).collect();
            let trees = [None, Some(keys)].map(|focus| {
                let before = Document::parse_focused(format, Some(text.clone()), focus).unwrap();
                let applied = reconcile(&before, None, None, &claims, None, &vault).ok()?;
                let written = applied.after.text.unwrap_or_default();
                let edited = before.parse_alike(Some(format!("{written}{edit}"))).ok()?;
                let undone = reconcile(&edited, None, applied.record.as_ref(), &[], None, &vault);
                let texts = [Some(written), undone.unwrap().after.text];
                Some(texts.map(|text| Document::parse(format, text).unwrap().tree))
            });
            prop_assert_eq!(&trees[0], &trees[1]);
        }
    }
}
