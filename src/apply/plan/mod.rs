//! From the desired and the observed state to a list of steps. Nothing here reads or writes.
//!
//! A plan is not changed once it is made, so `hermesctl plan` shows exactly what `apply` runs.

mod archives;
mod commands;
mod documents;
mod drift;
mod excerpts;
mod files;
mod folders;
mod gateway;
mod jobs;
mod planner;
mod reload;
mod result;
mod rewrites;
mod sharing;
#[cfg(test)]
mod tests;
mod trees;

use std::collections::BTreeSet;
use std::path::Path;

use anyhow::Result;
use serde_json::{Value, json};

use self::commands::command_steps;
use self::documents::document_steps;
use self::folders::folder_steps;
pub use self::gateway::GatewayAction;
use self::gateway::Takeover;
pub use self::planner::EDITS_FOLDER;
use self::planner::Planner;
pub use self::result::Plan;
use self::rewrites::add_rewrites;
pub use self::rewrites::rewritten;
use super::desired::{Desired, Goal};
use super::journal::{Edit, Step};
use super::neighbours::ensure_no_clash;
use super::observe::Observed;
use crate::edit::{Document, Format, versioned};
use crate::hermes::shared::WithheldVariables;
use crate::hermes::{CONFIG_FILE, ENV_FILE, Home, config};
use crate::model::Label;
use crate::os::{PRIVATE, READABLE};
use crate::profile::{ApplyRequest, Consent, Mode, RestartPolicy};
use crate::service::Ownership;
use crate::state::{Ledger, State, runtime};

pub fn make_plan(
    home: &Home,
    desired: &Desired,
    observed: &Observed,
    request: &ApplyRequest,
    consent: &Consent,
) -> Result<Plan> {
    let planner = Planner {
        home,
        host: &desired.host,
        wanted: &desired.generation,
        observed,
        vault: &desired.vault,
        unanswered: &desired.unanswered,
        goal: desired.goal,
        request,
        consent,
    };
    let mut plan = match desired.goal {
        Goal::Run(policy) => plan_for_running(&planner, policy),
        _ => plan_for_writing(&planner, desired)?,
    };
    if planner.is_automatic_apply() && only_reverts_hand_edits(&planner, &plan.steps) {
        plan.steps.clear();
    }
    let has_writes = plan.steps.iter().any(|step| step.path().is_some())
        || observed.needs_site
        || observed.needs_code;
    let mode = mode_of(&planner, has_writes);

    let is_asked_to_restart = desired.goal == Goal::Run(RestartPolicy::Always);
    if matches!(plan.gateway, GatewayAction::Restart(_))
        && !is_asked_to_restart
        && reload::is_enough(&planner, mode, &plan.steps)
    {
        plan.gateway = GatewayAction::Reload;
    }

    let takeover = if mode.touches_gateway() {
        gateway::takeover(observed, consent, &plan.gateway)
    } else {
        Takeover::default()
    };
    plan.steps.extend(takeover.steps);
    plan.warnings.extend(takeover.warnings);
    if takeover.replaces_gateway && plan.gateway == GatewayAction::Keep {
        plan.gateway = GatewayAction::Restart("it is being taken over".into());
    }

    let needs_proof = observed.is_staged || request.proves_again;
    let has_gateway_work =
        mode.touches_gateway() && (plan.gateway != GatewayAction::Keep || needs_proof);
    let is_idle = !has_writes && !has_gateway_work;
    let hands_over = !is_idle && mode.touches_gateway() && observed.is_inside_gateway;
    if hands_over || mode == Mode::Stage {
        // Whoever starts the staged generation runs these.
        plan.steps
            .retain(|step| !matches!(step, Step::Run(_) | Step::Disown { .. }));
    }

    let labels = desired.generation.content.plugins.keys();
    Ok(Plan {
        mode,
        replaces_gateway: takeover.replaces_gateway,
        blocked_by: takeover.blocked_by,
        has_writes,
        is_idle,
        hands_over,

        excused: planner.excused(),
        turned_off: labels
            .filter(|label| planner.stays_off(label))
            .cloned()
            .collect(),
        ..plan
    })
}

/// An automatic apply does not start a gateway that was stopped on purpose, or restart one that is
/// run by hand.
fn mode_of(planner: &Planner, has_writes: bool) -> Mode {
    let observed = planner.observed;
    let is_run_by_hand = observed.owner == Some(Ownership::Manual { displaced: false });
    let may_restart = has_writes && !is_run_by_hand && !observed.is_stopped_on_purpose;
    if planner.is_automatic_apply() && !may_restart {
        Mode::Stage
    } else {
        planner.request.mode
    }
}

/// A value that someone changed by hand is theirs until they ask for an apply, or we would fight
/// them.
fn only_reverts_hand_edits(planner: &Planner, steps: &[Step]) -> bool {
    let current = &planner.observed.current;
    let is_unchanged =
        planner.wanted.id == current.id && planner.wanted.origin.lock == current.origin.lock;
    is_unchanged
        && !steps
            .iter()
            .any(|step| matches!(step, Step::Place { .. } | Step::Tree(_) | Step::Move { .. }))
}

fn plan_for_running(planner: &Planner, policy: RestartPolicy) -> Plan {
    Plan {
        steps: if planner.observed.is_inherited {
            Vec::new()
        } else {
            command_steps(planner)
        },
        gateway: gateway::action_for_running(planner.observed, policy),
        ..Plan::default()
    }
}

fn plan_for_writing(planner: &Planner, desired: &Desired) -> Result<Plan> {
    let Planner {
        wanted,
        observed,
        home,
        ..
    } = *planner;
    ensure_no_clash(&wanted.content, planner.vault, &observed.found.neighbours)?;
    let mut ledger = Ledger::default();
    let mut plan = Plan {
        changed: wanted.changed_since(&observed.base),
        ..Plan::default()
    };
    let mut file_plan = planner.plan_files(&mut ledger);
    sharing::protect(&observed.found.shared_paths, &mut file_plan)?;
    let moves_plugins = !file_plan.moving_aside.is_empty();
    planner.plan_archives(&mut ledger, &mut file_plan);
    planner.plan_jobs(&mut ledger, &mut file_plan)?;
    plan.warnings = file_plan.warnings;
    let edits = document_steps(planner, &mut ledger, &mut plan)?;
    let written = file_plan
        .placing
        .iter()
        .chain(&edits)
        .filter_map(Step::path);
    let (new_folders, spare_folders) = folder_steps(planner, &mut ledger, written);
    let changes_text = |step: &Step| matches!(step, Step::Edit(edit) if edit.changes_text());
    let changes_code = |step: &Step| matches!(step, Step::Files(it) if wanted.content.archives.get(&it.part).is_some_and(|it| it.needs_restart));
    let repairs_values = moves_plugins
        || edits.iter().any(changes_text)
        || file_plan.placing.iter().any(changes_code);

    let state = State::of(home);
    let replace = |path: &Path, text: Option<String>, mode: u32| {
        let path = home.relative(path);
        Step::replace(path.clone(), &observed.found.plain[&path], text, mode)
    };
    // In this order a gateway that starts midway never finds a loader without its generation.
    let mut steps = Vec::from_iter(desired.file_edit.clone());
    steps.extend(file_plan.moving_aside);
    steps.extend(command_steps(planner));
    if let Some(path) = &desired.lock_path {
        steps.extend(replace(path, wanted.origin.lock.clone(), READABLE));
    }
    steps.extend(file_plan.removing);
    let runtime_step = runtime_step(planner, &state);
    let switches_runtime = runtime_step.is_some();
    steps.extend(runtime_step);
    if wanted.id != observed.current.id {
        steps.extend(replace(&state.pointer(), Some(wanted.pointer()?), PRIVATE));
    }
    steps.extend(
        [
            new_folders,
            file_plan.placing,
            edits,
            spare_folders,
            file_plan.moving_back,
        ]
        .concat(),
    );
    if ledger != observed.found.ledger {
        steps.extend(replace(
            &state.ledger(),
            Some(versioned::render(&ledger)?),
            PRIVATE,
        ));
    }

    if let Some(switch) = &desired.switch {
        add_rewrites(&mut steps, &switch.rewrites, &observed.found.plain)?;
        steps.extend(replace(&state.upgrades(), switch.upgrades.text()?, PRIVATE));
    }
    plan.steps = steps;
    plan.gateway = gateway::action_after_writing(planner, repairs_values, switches_runtime);
    plan.conflicts = file_plan.conflicts;
    plan.warnings
        .extend(warnings_about_hermes(planner, &plan.changed));
    plan.warnings
        .extend(withheld_variables_warning(planner, &plan));
    Ok(plan)
}

/// Gives this release's runtime to a generation that stays. That takes a restart and a proof, so only
/// a person's command does it. Any other generation is linked as it is stored.
fn runtime_step(planner: &Planner, state: &State) -> Option<Step> {
    let Planner {
        wanted,
        observed,
        request,
        ..
    } = planner;
    let stays = wanted.id == observed.current.id && wanted.id == observed.base.id;
    let can_prove = request.mode.touches_gateway() && !observed.is_inside_gateway;
    if !stays || observed.needs_code || !request.initiator.is_person() || !can_prove {
        return None;
    }
    let path = planner
        .home
        .relative(&runtime::link_path(state, &wanted.id));
    Step::replace(
        path,
        observed.outdated_link.as_ref()?,
        Some(runtime::own_link()),
        PRIVATE,
    )
}

fn warnings_about_hermes(planner: &Planner, changed: &BTreeSet<Label>) -> Vec<String> {
    let plugins = &planner.wanted.content.plugins;
    let entries = changed.iter().flat_map(|label| &plugins[label].entries);
    let mut warnings = Vec::new();
    if !planner.host.features.calls_entry_points {
        warnings
            .extend(entries.filter_map(|(name, entry)| config::entry_point_warning(name, entry)));
    }
    if let Some((document, _)) = planner.observed.found.documents.get(Path::new(CONFIG_FILE))
        && !plugins.is_empty()
    {
        warnings.extend(config::enabling_warning(&document.tree));
        let lacking = |label| capabilities_warning(planner, label, &document.tree);
        warnings.extend(changed.iter().filter_map(lacking));
    }
    warnings
}

fn capabilities_warning(planner: &Planner, label: &Label, config: &Value) -> Option<String> {
    let options = &planner.wanted.origin.wanted.plugins.get(label)?.options;
    let known = &planner.host.features.capabilities;
    let plugin = &planner.wanted.content.plugins[label];
    let lacking = plugin.capabilities_not_granted(known, options, config);
    let names: Vec<String> = lacking.iter().map(ToString::to_string).collect();
    (!names.is_empty()).then(|| {
        format!(
            "{label} asks for {}, and goes without\n  to allow that, add `capabilities = {}` \
             under [plugins.{label}]",
            names.join(" and "),
            json!(&lacking | &options.capabilities)
        )
    })
}

/// Whether a plugin asks Hermes for its variables or reads `os.environ` cannot be told from
/// outside, so this is only a warning.
fn withheld_variables_warning(planner: &Planner, plan: &Plan) -> Option<String> {
    let server = planner.observed.server.as_ref()?;
    let [launchers, own] = server.variables.as_ref()?;
    let edited = Edit::of(&plan.steps, ENV_FILE).and_then(|edit| {
        Some(
            Document::parse(Format::Env, edit.after.text.clone())
                .ok()?
                .tree,
        )
    });
    let content = &planner.wanted.content;
    let names = content
        .plugins
        .iter()
        .filter(|(label, _)| edited.is_some() || plan.changed.contains(*label))
        .flat_map(|(_, plugin)| content.variables_for(plugin));
    let withheld =
        WithheldVariables::among(names.collect(), edited.as_ref().unwrap_or(own), launchers)?;
    Some(format!(
        "{}\n  to mend that, {}",
        withheld.problem(&server.name),
        WithheldVariables::way_out(&server.name)
    ))
}
