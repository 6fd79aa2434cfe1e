//! Keeps a folder that Hermes's security scan calls dangerous from running without consent.

use std::path::Path;

use anyhow::{Context as _, Result};

use crate::apply::found_archives::FoundArchive;
use crate::apply::proposal::Proposal;
use crate::health::{Scan, ScanVerdict};
use crate::hermes::CONFIG_FILE;
use crate::kinds::allows_dangerous_skill;
use crate::model::{Label, PartKey, problem, with_hint};
use crate::profile::{ApplyRequest, Context};

/// A plugin is refused because the scan calls it dangerous, or could not be run on it.
#[derive(Debug, thiserror::Error)]
#[error("{concern}")]
pub struct Dangerous {
    pub label: Label,
    pub concern: String,
}

/// Scans each new version of a folder, before any of its code runs. One that is installed already
/// keeps running, and `status` names it.
pub fn scan_folders(context: &Context, proposal: &Proposal, request: &ApplyRequest) -> Result<()> {
    let desired = &proposal.desired;
    let generation = &desired.generation;
    let config = proposal
        .observed
        .found
        .documents
        .get(Path::new(CONFIG_FILE));
    let is_on = config.is_some_and(|(config, _)| Scan::is_on(&desired.host, &config.tree));
    if !is_on {
        return Ok(());
    }
    let Some(site) = generation.site(&context.profile.state) else {
        return Ok(());
    };
    for (label, plugin) in &generation.content.plugins {
        let wanted = &generation.origin.wanted.plugins[label];
        let earlier = proposal.current().origin.wanted.plugins.get(label);
        let installed = proposal.current().content.plugins.get(label);
        let is_installed = match installed {
            Some(installed) => installed.wheel() == plugin.wheel(),
            // It was set aside for a while.
            None => earlier.is_some_and(|earlier| earlier.source == wanted.source),
        };
        // A way back must stay open. Only a person's rollback can bring in a plugin that was removed.
        let is_way_back =
            desired.is_return() && (installed.is_some() || !request.initiator.is_person());
        if is_installed || is_way_back || wanted.options.allows_dangerous {
            continue;
        }
        let _bar = context
            .report
            .begin_routine(&format!("Scanning {label}"), None);
        let is_reviewed = wanted.packed().is_some_and(|it| it.catalog.is_some());
        let scan =
            Scan::of(&context.profile.env, &desired.host, plugin, &site).map_err(|error| {
                refusal(
                    label,
                    format!("Hermes's security scan of {label} failed: {error:#}"),
                )
            })?;
        match scan.verdict {
            ScanVerdict::Dangerous => return Err(refusal(label, scan.describe(label))),
            // The catalog's reviewers have read what calls only for caution, and Hermes takes their word.
            ScanVerdict::Caution if !is_reviewed && !desired.is_return() => {
                put_to_user(context, request, scan.describe(label))?
            }
            _ => {}
        }
    }
    Ok(())
}

/// Scans each skill whose files are new to the home.
pub fn scan_skills(context: &Context, proposal: &Proposal, request: &ApplyRequest) -> Result<()> {
    let Proposal {
        desired, observed, ..
    } = proposal;
    let mut parts = Vec::new();
    let mut skills = Vec::new();
    for (part, placed) in &desired.generation.content.archives {
        let is_new = |it: &&FoundArchive| it.wanted != it.written && !it.holds(&it.wanted);
        if let Some(found) = observed.found.archives.get(&placed.path).filter(is_new)
            && part.kind == PartKey::SKILLS
            && !desired.is_return()
            && !allows_dangerous_skill(&desired.generation.origin.wanted.parts[part])
        {
            parts.push(part);
            skills.push(found.wanted.clone());
        }
    }
    if parts.is_empty() {
        return Ok(());
    }
    let _bar = context.report.begin_routine("Scanning the skills", None);
    let scans = Scan::of_skills(&context.profile.env, &desired.host, &skills)
        .context("Hermes's security scan of the skills failed")?;
    let with_verdict = |verdict| {
        parts
            .iter()
            .zip(&scans)
            .filter(move |(_, it)| it.verdict == verdict)
    };
    let describe = |(part, scan): (&&PartKey, &Scan)| scan.describe(&part.to_string().into());
    let blocked: Vec<String> = with_verdict(ScanVerdict::Dangerous).map(describe).collect();
    if !blocked.is_empty() {
        return Err(problem(
            blocked.join("\n"),
            "read those lines; if you trust a skill, add `allow-dangerous = true` to its table",
        ));
    }
    with_verdict(ScanVerdict::Caution)
        .try_for_each(|it| put_to_user(context, request, describe(it)))
}

fn refusal(label: &Label, concern: String) -> anyhow::Error {
    let hint = format!(
        "read its code; if you trust it, install it with --allow-dangerous, or add \
         `allow-dangerous = true` under [plugins.{label}]"
    );
    with_hint(
        Dangerous {
            label: label.clone(),
            concern,
        }
        .into(),
        hint,
    )
}

/// The scan calls for caution with many sound plugins. So that is a question on a terminal, and a
/// warning elsewhere.
fn put_to_user(context: &Context, request: &ApplyRequest, concern: String) -> Result<()> {
    let report = context.report;
    if !request.may_ask || !report.can_ask() {
        report.warn(&concern);
    } else if !report.confirm(&format!("{concern}\nInstall it all the same?")) {
        return Err(problem(
            concern
                .lines()
                .next()
                .unwrap_or_default()
                .trim_end_matches(':'),
            "nothing was changed; read those lines of its code before you say yes",
        ));
    }
    Ok(())
}
