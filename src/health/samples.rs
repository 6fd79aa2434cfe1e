//! Reports for the table tests of the decisions that are made from them.

use super::baseline::Baseline;
use super::checks::Checked;
use super::compare::ChangeScope;
use super::finding::Finding;
use super::report::{Health, PluginHealth, Survey};
use super::usage::Pace;
use crate::model::{
    CallTiming, Calls, Cause, Component, ComponentId, ComponentKind, ComponentState, GatewayState,
    GenerationId, Item, ItemKind, Period, Provides, RunningCall, Sha256, Tier, Withheld,
};
use crate::state::Plugin;

pub fn item(kind: ItemKind, name: &str) -> Item {
    Item {
        kind,
        name: name.into(),
    }
}

pub fn tool() -> Item {
    item(ItemKind::Tool, "lookup")
}

pub fn platform() -> Item {
    item(ItemKind::Platform, "pager")
}

pub fn loaded(items: &[Item]) -> PluginHealth {
    let mut plugin = PluginHealth::new(&"notes".into(), &Plugin::default(), Checked::default());
    plugin.status.provides = Some(Provides(items.iter().cloned().collect()));
    plugin
}

pub fn live(items: &[Item]) -> PluginHealth {
    let mut plugin = loaded(items);
    plugin.status.tier = Some(Tier::Live);
    plugin
}

pub fn upgraded(plugin: PluginHealth) -> PluginHealth {
    PluginHealth {
        wheel: Some(Sha256::of("another wheel")),
        ..plugin
    }
}

pub fn failing(finding: Finding) -> PluginHealth {
    let mut plugin = PluginHealth::new(&"notes".into(), &Plugin::default(), Checked::default());
    plugin.fail(finding);
    plugin
}

pub fn failing_at(tier: Tier) -> PluginHealth {
    failing(Finding::certain(tier, "no", "mend it"))
}

pub fn withheld(item: Item, cause: Cause) -> PluginHealth {
    let mut plugin = loaded(&[]);
    plugin.status.withheld.push(Withheld {
        item,
        cause,
        reason: "why".into(),
        fix: "how".into(),
    });
    plugin
}

pub fn hook() -> Item {
    item(ItemKind::Hook, "pre_llm_call")
}

/// Its errors came last. They are neither known to be defects, nor to come from outside.
pub fn calls(item: Item, calls: u64, errors: u64) -> Calls {
    Calls {
        item,
        calls,
        errors,
        errors_in_a_row: errors,
        last_error: None,
        is_outage: false,
        defect_turns: 0,
        argument_turns: 0,
        last_error_kind: None,
        timing: CallTiming::default(),
    }
}

/// It has not failed. Only a hook is awaited.
pub fn timed(item: Item, timing: CallTiming) -> Calls {
    let is_awaited = item.kind == ItemKind::Hook;
    let count = timing.quick_calls + timing.slow_calls;
    Calls {
        timing: CallTiming {
            is_awaited,
            ..timing
        },
        ..calls(item, count, 0)
    }
}

pub fn running(seconds: u64) -> RunningCall {
    RunningCall {
        seconds,
        ..RunningCall::default()
    }
}

pub fn with_calls(calls: &[Calls]) -> PluginHealth {
    let items: Vec<Item> = calls.iter().map(|it| it.item.clone()).collect();
    let mut plugin = loaded(&items);
    let pace = Pace {
        limit: Period::half_minute().0,
        was_quick: Default::default(),
    };
    plugin.add_calls(calls.to_vec(), &pace);
    plugin
}

/// A plugin whose hook has been called so often.
pub fn called(count: u64, errors: u64) -> PluginHealth {
    with_calls(&[calls(hook(), count, errors)])
}

pub fn report(plugin: Option<PluginHealth>, agent: Vec<Component>) -> Health {
    Health {
        state: GatewayState::Running,
        gateway: None,
        is_ready: true,
        mismatch: None,
        unknown: None,
        crash_loop: None,
        failed_way_back: None,
        survey: Survey::Done,
        plugins: plugin
            .map(|plugin| ("notes".into(), plugin))
            .into_iter()
            .collect(),
        parts: Vec::new(),
        part_statuses: Default::default(),
        agent,
        turns: None,
        harms: Vec::new(),
    }
}

pub fn baseline(health: &Health) -> Baseline {
    Baseline::of(&GenerationId::of(&"before"), health)
}

pub fn change(is_changed: bool) -> ChangeScope {
    ChangeScope {
        changed: is_changed.then(|| "notes".into()).into_iter().collect(),
        ..ChangeScope::default()
    }
}

pub fn model(state: ComponentState) -> Vec<Component> {
    vec![Component::new(
        ComponentId::only(ComponentKind::Model),
        state,
        None,
    )]
}
