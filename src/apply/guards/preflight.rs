//! Finds what would keep the next gateway from working, before the running one is touched: a config
//! that Hermes cannot read, a broken Hermes, or a changed plugin that cannot be imported.

use std::collections::BTreeMap;

use std::time::Duration;

use anyhow::Result;
use rayon::prelude::*;
use serde::Deserialize;
use serde_json::{Value, json};

use crate::apply::journal::Edit;
use crate::apply::plan::GatewayAction;
use crate::apply::proposal::Proposal;
use crate::edit::{Document, Format, atomic, dotenv, text};
use crate::health::{Assessor, Finding, ImportFailure, Need};
use crate::hermes::{CONFIG_FILE, ENV_FILE, Kind};
use crate::model::{GatewayState, Label, problem, with_hint};
use crate::os::{command, files, signals};
use crate::profile::{Context, Profile};
use crate::state::{Content, Plugin, runtime};

const SCRIPT: &str = include_str!("../../../templates/preflight.py");

/// How the import went, with the error of the part that failed.
#[derive(Deserialize)]
#[serde(rename_all = "lowercase")]
enum Verdict {
    Imported,
    Plugin(ImportError),
    Dashboard(ImportError),
}

#[derive(Deserialize)]
struct ImportError {
    error: String,
    needs: Vec<Need>,
}

pub fn check_imports(context: &Context, proposal: &Proposal, limit: Duration) -> Result<()> {
    if !proposal.plan.mode.touches_gateway() {
        return Ok(());
    }
    let health = &proposal.observed.health;
    let assessor = Assessor::new(
        &context.profile,
        &proposal.desired.host,
        &proposal.desired.generation,
    );
    let is_serving = health.is_ready && health.state != GatewayState::Stale;
    if is_serving && proposal.plan.gateway != GatewayAction::Keep {
        if let Some(config) = health.config().filter(|it| it.lost) {
            let what = format!(
                "the gateway is not restarted, since {}",
                config.complaint().unwrap_or_default()
            );
            return Err(problem(what, config.fix()));
        }
        assessor.ensure_hermes_starts()?;
    }
    let labels: Vec<_> = proposal
        .plan
        .changed
        .difference(&proposal.plan.excused)
        .collect();
    if labels.is_empty() {
        return Ok(());
    }
    let _bar = context.report.begin_routine("Checking imports", None);
    let imported = labels
        .par_iter()
        .try_for_each(|label| import(context, proposal, label, limit));
    // A plugin that imports a broken part of Hermes fails too.
    imported.or_else(|error| assessor.ensure_hermes_starts().and(Err(error)))
}

fn import(context: &Context, proposal: &Proposal, label: &Label, limit: Duration) -> Result<()> {
    let profile = &context.profile;
    let scratch = files::scratch_dir()?;
    let home = scratch.path().join(".hermes");
    let verdict = scratch.path().join("verdict");
    files::create_private_dir(&home)?;
    // Some plugins read their settings as they are imported.
    let config = planned_text(profile, proposal, CONFIG_FILE).unwrap_or_default();
    atomic::write_unsynced(&home.join(CONFIG_FILE), config.as_bytes(), files::PRIVATE)?;
    let mut env = profile.env.clone();
    dotenv::load(
        &Document::parse(Format::Env, planned_text(profile, proposal, ENV_FILE))?.tree,
        &mut env,
    );
    let mut env = env.with_user_home(scratch.path());
    env.set("HERMES_HOME", &home);
    env.set("HERMES_DISABLE_LAZY_INSTALLS", "1");

    let plugin = &proposal.desired.generation.content.plugins[label];
    let mut job = job_for(&proposal.desired.generation.content, plugin);
    job["runtime"] = json!(runtime::own_folder(&profile.state));
    job["generation"] = json!(profile.state.generation(&proposal.desired.generation.id));
    job["search_path"] = json!(proposal.desired.host.search_path);
    job["verdict"] = json!(verdict);
    job["is_shadowed"] = json!(!proposal.plan.conflicts.is_empty());
    let mut python = proposal.desired.host.script(&env, SCRIPT);
    let ran = command::run(
        signals::own_group(python.arg(job.to_string()).current_dir(scratch.path())),
        limit,
    )?;
    let verdict = text::read(&verdict)?.map(|text| serde_json::from_str(&text));
    let has_only_files = plugin.entries.values().all(|it| it.kind == Kind::Files);
    let with_hint_for =
        |ImportError { error, needs }| Finding::without_hint(error).with_load_hint(label, &needs);
    let failure = match verdict.transpose()? {
        Some(Verdict::Plugin(error)) => with_hint_for(error),
        Some(Verdict::Dashboard(error)) if has_only_files => with_hint_for(error),
        Some(Verdict::Dashboard(error)) => {
            let Finding { message, hint, .. } = with_hint_for(error);
            let what =
                format!("the dashboard will not be able to load the API of {label}: {message}");
            let hint = hint.map(|hint| format!("\n  {hint}"));
            context.report.warn(&(what + &hint.unwrap_or_default()));
            return Ok(());
        }
        Some(Verdict::Imported) => return Ok(()),
        None if ran.status.is_none() => Finding::without_hint(format!(
            "the import did not finish in {}",
            humantime::format_duration(limit)
        )),
        None => Finding::without_hint(format!("the import ended the process: {}", ran.complaint())),
    };
    let hint = failure
        .hint
        .unwrap_or("choose another version, or have the plugin's author correct it".into());
    let error = ImportFailure {
        label: label.clone(),
        packages: failure.packages,
        message: format!(
            "{label} {} cannot be imported\n{}",
            plugin.version, failure.message
        ),
    };
    Err(with_hint(
        error.into(),
        format!("nothing was changed; {hint}"),
    ))
}

/// What to import. Paths start at the home.
fn job_for(content: &Content, plugin: &Plugin) -> Value {
    let mut folders = BTreeMap::new();
    let mut dashboard_apis = BTreeMap::new();
    for (name, entry) in &plugin.entries {
        let api = entry.dashboard_api();
        dashboard_apis.extend(api.map(|api| (name, entry.folder(name).join(api))));
        folders.insert(name, entry.folder(name));
    }
    let trees = content.trees_of(plugin);
    let trees: BTreeMap<_, _> = trees.map(|(path, tree)| (path, &tree.source)).collect();
    json!({ "entries": folders, "trees": trees, "dashboard_apis": dashboard_apis })
}

fn planned_text(profile: &Profile, proposal: &Proposal, name: &str) -> Option<String> {
    match Edit::of(&proposal.plan.steps, name) {
        Some(edit) => edit.after.text.clone(),
        None => text::read(&profile.home.dir.join(name)).ok()?,
    }
}
