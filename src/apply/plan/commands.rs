//! Plans the commands that manifests ask for.

use super::planner::Planner;
use crate::apply::desired::Goal;
use crate::apply::journal::{Run, Step, StepCommand};
use crate::model::Label;
use crate::spec::manifest;
use crate::state::{Generation, State};

/// Takes back the steps that are no longer wanted, then runs those of each changed plugin.
pub fn command_steps(planner: &Planner) -> Vec<Step> {
    // The steps of an inherited generation were run for another home.
    let nothing = Generation::empty();
    let base = if planner.observed.is_inherited {
        &nothing
    } else {
        &planner.observed.base
    };
    let state = State::of(planner.home);
    // No plugin may stand in the way of an uninstall.
    let may_fail = planner.goal == Goal::Uninstall;
    let has = |generation: &Generation, label: &Label, step: &manifest::SetupStep| {
        generation
            .content
            .plugins
            .get(label)
            .is_some_and(|plugin| plugin.steps.iter().any(|other| other.name == step.name))
    };
    let undo_of = |step: &manifest::SetupStep| {
        step.undo.clone().map(StepCommand::Invoke).or(step
            .creates
            .clone()
            .map(|path| StepCommand::Delete(planner.home.dir.join(path))))
    };
    let run = |generation: &Generation, name, action, undo: Option<StepCommand>, hint| {
        Step::Run(Run {
            name,
            python: planner.host.python.clone(),
            site: generation.site(&state).unwrap_or_default(),
            action: Box::new(action),
            undo: undo.map(Box::new),
            hint,
            may_fail,
        })
    };
    let mut steps = Vec::new();
    for (label, plugin) in &base.content.plugins {
        for step in plugin
            .steps
            .iter()
            .rev()
            .filter(|step| !has(planner.wanted, label, step))
        {
            let redo = Some(StepCommand::Invoke(step.command.clone()));
            steps.extend(step.undo.clone().map(StepCommand::Invoke).map(|undo| {
                run(
                    base,
                    format!("undo the step to {}", step.name),
                    undo,
                    redo,
                    None,
                )
            }));
        }
    }
    for label in &planner.wanted.changed_since(base) {
        let plugin = &planner.wanted.content.plugins[label];
        for step in plugin
            .steps
            .iter()
            .filter(|step| planner.observed.found.is_due(label, step))
        {
            // Going back to a generation that has the step too must leave its effect in place.
            let action = StepCommand::Invoke(step.command.clone());
            let undo = undo_of(step).map(|undo| {
                if has(base, label, step) {
                    action.clone()
                } else {
                    undo
                }
            });
            steps.push(run(
                planner.wanted,
                step.name.clone(),
                action,
                undo,
                step.hint.clone(),
            ));
        }
    }
    steps
}
