//! What a change has to keep up, read before its first step.

use anyhow::Result;

use crate::apply::journal::Edit;
use crate::apply::proposal::Proposal;
use crate::health::{Assessor, Baseline};
use crate::hermes::{CONFIG_FILE, ENV_FILE, MCP_KEY, MODEL_KEYS};
use crate::model::{Component, ComponentKind};
use crate::os::files;
use crate::profile::{Context, Mode};

pub fn read(context: &Context, proposal: &Proposal, mode: Mode) -> Result<Baseline> {
    let observed = &proposal.observed;
    let mut baseline =
        Baseline::before_change(&context.profile.state, &observed.base, &observed.health)?;
    let has_hermes = !proposal.desired.serving_host().is_absent();
    if has_hermes && !baseline.knows_agent && mode == Mode::Prove && !proposal.desired.is_return() {
        baseline.agent.extend(
            parts_at_stake(context, proposal)
                .into_iter()
                .map(|component| component.id),
        );
    }
    Ok(baseline)
}

/// Before the first apply no gateway has our observer. So where the plan touches the model, the terminal's backend or an
/// MCP server, Hermes is asked from outside whether those work now. If it cannot say, they count as
/// never having worked.
fn parts_at_stake(context: &Context, proposal: &Proposal) -> Vec<Component> {
    // Both trees are null for a file that the plan leaves alone.
    let trees_of = |name| Edit::of(&proposal.plan.steps, name).map(Edit::trees);
    let [config_before, config_after] = trees_of(CONFIG_FILE).unwrap_or_default();
    let [env_before, env_after] = trees_of(ENV_FILE).unwrap_or_default();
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
    let touches_terminal =
        config_before["terminal"]["backend"] != config_after["terminal"]["backend"];
    if !touches_model && !touches_terminal && !servers.into_iter().any(touches_server) {
        return Vec::new();
    }
    let _bar = context
        .report
        .begin_routine("Checking the agent as it is", None);
    let soul = context.profile.home.dir.join("SOUL.md");
    let had_no_soul = files::is_missing(&soul);
    let components = Assessor::new(
        &context.profile,
        proposal.desired.serving_host(),
        &proposal.observed.base,
    )
    .probe_agent(None)
    .unwrap_or_default();
    // Hermes has just written its default one, and the plan counts on finding none.
    if had_no_soul {
        let _ = files::remove(&soul);
    }
    let is_at_stake = |component: &Component| {
        component.id.kind != ComponentKind::Mcp || touches_server(&component.id.name)
    };
    components
        .into_iter()
        .filter(|component| component.works() && is_at_stake(component))
        .collect()
}
