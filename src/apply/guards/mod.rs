//! Refuses an apply before it has changed anything.

mod consent;
mod managed;
mod preflight;
mod scan;
mod served;

use std::path::Path;

use anyhow::Result;

pub use self::consent::obtain_consent;
pub use self::preflight::check_imports;
pub use self::scan::{Dangerous, scan_folders, scan_skills};

use self::managed::ensure_ours_to_edit;
use super::journal::{Step, programs};
use super::neighbours::ensure_one_version_each;
use super::plan::GatewayAction;
use super::proposal::Proposal;
use crate::edit::atomic;
use crate::health::{gateway_env, missing_program};
use crate::hermes::{CONFIG_FILE, config};
use crate::model::{Activity, problem};
use crate::package::{Fetcher, site};
use crate::profile::{Context, Profile};
use crate::state::Placed;

/// What becomes of the wheels once they have been unpacked and checked.
#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Unpack {
    Keep,
    Discard,
}

/// Refuses what would only fail halfway, and checks every wheel and program against its hash.
pub fn verify(context: &Context, proposal: &Proposal, unpack: Unpack) -> Result<()> {
    let profile = &context.profile;
    let _stage = Activity::unseen("Verifying");
    let desired = &proposal.desired;
    let fetcher = desired.fetcher(context);
    ensure_ours_to_edit(profile, proposal)?;
    ensure_no_recalled_plugin_returns(context, proposal)?;
    if let Some((config, _)) = proposal
        .observed
        .found
        .documents
        .get(Path::new(CONFIG_FILE))
        && !proposal.plan.changed.is_empty()
        && !desired.is_return()
    {
        config::ensure_accepted(config, &desired.host)?;
    }
    for step in &proposal.plan.steps {
        ensure_step_can_run(profile, step, &fetcher)?;
    }
    ensure_required_programs_exist(profile, proposal)?;
    if !proposal.observed.needs_site {
        return Ok(());
    }
    let folder = if unpack == Unpack::Keep {
        desired.generation.site(&profile.state)
    } else {
        None
    };
    site::build(
        &desired.generation.origin.selection,
        &desired.host.script_python(&profile.env.user_home),
        &fetcher,
        folder.as_deref(),
        context.report,
    )
}

/// Refuses a start or a restart that a shared gateway could not make good.
pub fn ensure_restart_is_possible(profile: &Profile, proposal: &Proposal) -> Result<()> {
    let plan = &proposal.plan;
    if plan.is_idle || !plan.mode.touches_gateway() {
        return Ok(());
    }
    ensure_one_version_each(profile, &proposal.desired.generation)?;
    served::ensure_server_can_load(profile, proposal)
}

/// A generation that is made anew has no such plugin, but a stored one may.
fn ensure_no_recalled_plugin_returns(context: &Context, proposal: &Proposal) -> Result<()> {
    let desired = &proposal.desired;
    if !desired.is_return() {
        return Ok(());
    }
    let recalls = context.catalog_copies(Some(&desired.host)).recalls();
    for (label, plugin) in &desired.generation.content.plugins {
        let wanted = desired.generation.origin.wanted.plugins.get(label);
        let installed = proposal.current().content.plugins.get(label);
        if let Some(recall) = wanted.and_then(|it| it.recall(&plugin.entries, &recalls))
            && installed.is_none_or(|it| it.wheel() != plugin.wheel())
        {
            return Err(recall.refusal(label));
        }
    }
    Ok(())
}

fn ensure_step_can_run(profile: &Profile, step: &Step, fetcher: &Fetcher) -> Result<()> {
    let path = profile.home.dir.join(step.path().unwrap_or(Path::new("")));
    match step {
        Step::Edit(_) => atomic::ensure_writable(&path)?,
        Step::Folder { exists: false, .. } | Step::Run(_) | Step::Disown { .. } => {}
        _ => atomic::ensure_folder_writable(&path)?,
    }
    if let Step::Place { after, .. } = step
        && let Some((sha256, source)) = after.as_ref().and_then(Placed::download)
        && programs::kept(&profile.state, sha256).is_none()
    {
        fetcher.fetch(source, Some(sha256))?;
    }
    Ok(())
}

/// The gateway may be about to get this command's `PATH`, which can lack what its own has.
fn ensure_required_programs_exist(profile: &Profile, proposal: &Proposal) -> Result<()> {
    let plan = &proposal.plan;
    let moves_path = proposal.desired.settings.is_some()
        && (plan.has_writes || plan.gateway != GatewayAction::Keep);
    if !moves_path && plan.changed.is_empty() {
        return Ok(());
    }
    let env_now = gateway_env(&profile.state.launch_env(&profile.env), &profile.home);
    let env_next = if moves_path {
        &gateway_env(&profile.env, &profile.home)
    } else {
        &env_now
    };
    for (label, plugin) in &proposal.desired.generation.content.plugins {
        let Some(finding) = missing_program(plugin, env_next) else {
            continue;
        };
        let works_now = missing_program(plugin, &env_now).is_none();
        if plan.changed.contains(label) || works_now {
            return Err(problem(
                format!("{label} cannot work: {}", finding.evidence),
                finding.hint.unwrap_or_default(),
            ));
        }
    }
    Ok(())
}
