//! What a change has to keep up, read before its first step.

use std::path::Path;

use anyhow::Result;
use serde_json::Value;

use crate::apply::journal::Step;
use crate::apply::proposal::Proposal;
use crate::edit::{Document, Format};
use crate::health::{Assessor, Baseline};
use crate::hermes::{CONFIG_FILE, ENV_FILE, MCP_KEY, MODEL_KEYS};
use crate::model::{Component, ComponentKind};
use crate::profile::{Context, Mode};

pub fn read(context: &Context, proposal: &Proposal, mode: Mode) -> Result<Baseline> {
    let observed = &proposal.observed;
    let mut baseline =
        Baseline::before_change(&context.profile.state, &observed.base, &observed.health)?;
    if !baseline.knows_agent && mode == Mode::Prove && !proposal.desired.is_return() {
        baseline.agent.extend(
            parts_at_stake(context, proposal)
                .into_iter()
                .map(|component| component.id),
        );
    }
    Ok(baseline)
}

/// Before the first apply no gateway has our observer. So where the plan touches the model or an
/// MCP server, Hermes is asked from outside whether those work now. If it cannot say, they count as
/// never having worked.
fn parts_at_stake(context: &Context, proposal: &Proposal) -> Vec<Component> {
    let [config_before, config_after] = edit_of(proposal, CONFIG_FILE, Format::Yaml);
    let [env_before, env_after] = edit_of(proposal, ENV_FILE, Format::Env);
    let replaces_variable = env_before
        .as_object()
        .into_iter()
        .flatten()
        .any(|(name, value)| env_after[name] != *value);
    let touches_model = replaces_variable
        || MODEL_KEYS
            .iter()
            .any(|key| config_before[key] != config_after[key]);
    let touches_server =
        |name: &String| config_before[MCP_KEY][name] != config_after[MCP_KEY][name];
    let servers = config_before[MCP_KEY]
        .as_object()
        .into_iter()
        .flat_map(|servers| servers.keys());
    if !touches_model && !servers.into_iter().any(touches_server) {
        return Vec::new();
    }
    let _bar = context.report.begin("Checking the agent as it is", None);
    let components = Assessor::new(
        &context.profile,
        &proposal.desired.host,
        &proposal.observed.base,
    )
    .probe_agent(None)
    .unwrap_or_default();
    let is_at_stake = |component: &Component| {
        component.id.kind != ComponentKind::Mcp || touches_server(&component.id.name)
    };
    components
        .into_iter()
        .filter(|component| component.works() && is_at_stake(component))
        .collect()
}

/// The file's tree before and after the plan. Both are null if the plan leaves it alone.
fn edit_of(proposal: &Proposal, name: &str, format: Format) -> [Value; 2] {
    match proposal
        .plan
        .steps
        .iter()
        .find(|step| step.path() == Some(Path::new(name)))
    {
        Some(Step::Edit { before, after, .. }) => {
            Document::trees_to_compare(format, [&before.text, &after.text])
        }
        _ => Default::default(),
    }
}
