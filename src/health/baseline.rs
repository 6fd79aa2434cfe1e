//! What worked at some moment, which is all that a later report has to be compared with.
//!
//! It holds names and no messages, so it can be stored without a secret in it.

use std::collections::{BTreeMap, BTreeSet};

use anyhow::Result;
use serde::{Deserialize, Serialize};

use super::finding::Subject;
use super::report::{Health, PluginHealth, Survey};
use crate::edit::versioned;
use crate::hermes::{Host, HostMark};
use crate::model::{
    Calls, Cause, ComponentId, GenerationId, Item, Label, Sha256, Tier, TurnCounts,
};
use crate::state::{Generation, History, State};

/// What worked before a change: each plugin's standing, and the components of the agent.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(default)]
pub struct Baseline {
    /// The generation that it describes.
    pub generation: Option<GenerationId>,
    /// A plugin that is not here is new, or nothing is known of it.
    pub plugins: BTreeMap<Label, Standing>,
    /// The other parts that were failing.
    #[serde(skip_serializing_if = "BTreeSet::is_empty")]
    pub failing: BTreeSet<Subject>,
    /// The components of the agent that worked.
    pub agent: BTreeSet<ComponentId>,
    /// Whether the agent was surveyed. If not, a part that is missing from `agent` may have worked
    /// all the same.
    pub knows_agent: bool,
    /// Whether the agent had answered a real turn, and was not failing them.
    pub has_answered: bool,
    /// The Hermes that it was last proven on. Only the stored report has it.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub host: Option<HostMark>,
}

/// How one plugin was doing.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(default)]
pub struct Standing {
    pub tier: Option<Tier>,
    pub was_healthy: bool,
    pub wheel: Option<Sha256>,
    /// `None` if the gateway had not said.
    pub provides: Option<BTreeSet<Item>>,
    /// Its hooks and tools that had returned, and those that kept failing or hung.
    pub returned: BTreeSet<Item>,
    pub raised: BTreeSet<Item>,
    /// Those that had always been quick.
    #[serde(skip_serializing_if = "BTreeSet::is_empty")]
    pub quick: BTreeSet<Item>,
}

impl Standing {
    fn of(plugin: &PluginHealth) -> Self {
        let called = |is_wanted: fn(&Calls) -> bool| -> BTreeSet<Item> {
            plugin
                .status
                .calls
                .iter()
                .filter(|calls| is_wanted(calls))
                .map(|calls| calls.item.clone())
                .collect()
        };
        Self {
            tier: plugin.status.tier,
            was_healthy: plugin.status.healthy,
            wheel: plugin.wheel,
            provides: plugin.status.provides.clone().map(|provides| provides.0),
            returned: called(Calls::has_worked),
            raised: called(Calls::keeps_failing)
                .into_iter()
                .chain(plugin.hanging.clone())
                .collect(),
            quick: called(Calls::has_been_quick),
        }
    }

    /// A call that has since been slow, or a tool with a bad schema, is no measure for the next version.
    fn forget_what_is_disproven(&mut self, plugin: &PluginHealth) {
        if let Some(provides) = &mut self.provides {
            for withheld in plugin
                .status
                .withheld
                .iter()
                .filter(|it| it.cause == Cause::BadSchema)
            {
                provides.remove(&withheld.item);
            }
        }
        for calls in plugin
            .status
            .calls
            .iter()
            .filter(|it| it.timing.slow_calls > 0)
        {
            self.quick.remove(&calls.item);
        }
    }

    fn is_better_than(&self, other: &Self) -> bool {
        (self.tier, self.was_healthy, self.provides.is_some())
            > (other.tier, other.was_healthy, other.provides.is_some())
    }
}

impl Baseline {
    pub fn of(generation: &GenerationId, health: &Health) -> Self {
        Self {
            generation: Some(generation.clone()),
            plugins: health
                .plugins
                .iter()
                .map(|(label, plugin)| (label.clone(), Standing::of(plugin)))
                .collect(),
            agent: health
                .agent
                .iter()
                .filter(|component| component.works())
                .map(|component| component.id.clone())
                .collect(),
            failing: health.parts.iter().map(|it| it.subject.clone()).collect(),
            knows_agent: health.survey == Survey::Done,
            has_answered: health
                .turns
                .as_ref()
                .is_some_and(TurnCounts::was_last_answered),
            host: None,
        }
    }

    /// What a change to `generation` must keep up: what its gateway shows now, or else its last
    /// report.
    pub fn before_change(state: &State, generation: &Generation, health: &Health) -> Result<Self> {
        let stored = Self::stored(state)?
            .filter(|stored| stored.generation.as_ref() == Some(&generation.id));
        if health.is_up() && (health.survey != Survey::Pending || stored.is_none()) {
            let mut baseline = Self::of(&generation.id, health);
            baseline.keep_returns_of(stored.as_ref());
            baseline.keep_answer_of(stored.as_ref(), health);
            return Ok(baseline);
        }
        if let Some(stored) = stored {
            return Ok(stored);
        }
        // With no report, all that is known of a proven generation is that its plugins were healthy.
        let mut baseline = Self::default();
        if History::load(state)?.proven.contains(&generation.id) {
            let healthy = Standing {
                tier: Some(Tier::Loaded),
                was_healthy: true,
                ..Standing::default()
            };
            let labels = generation.content.plugins.keys();
            baseline
                .plugins
                .extend(labels.map(|label| (label.clone(), healthy.clone())));
        }
        Ok(baseline)
    }

    /// The last report of the generation that was last in place.
    pub fn stored(state: &State) -> Result<Option<Self>> {
        versioned::read(&state.baseline())
    }

    /// Brings the stored report up to date with a gateway that is up. The caller holds the apply
    /// lock.
    pub fn store(
        state: &State,
        generation: &GenerationId,
        health: &Health,
        host: &Host,
    ) -> Result<()> {
        let stored = Self::stored(state).unwrap_or_default();
        let updated = Self {
            host: Some(host.mark()),
            ..Self::updated(stored.as_ref(), generation, health)
        };
        if stored.as_ref() == Some(&updated) {
            Ok(())
        } else {
            versioned::write(&state.baseline(), &updated)
        }
    }

    /// Within a generation a plugin's standing only rises, and a component of the agent stays for as
    /// long as it is configured. Otherwise a failure would become the new normal.
    pub fn updated(stored: Option<&Self>, generation: &GenerationId, health: &Health) -> Self {
        let mut updated = Self::of(generation, health);
        let Some(stored) = stored else { return updated };
        updated.host.clone_from(&stored.host);
        if stored.generation == updated.generation {
            updated.failing.retain(|part| stored.failing.contains(part));
        }
        for (label, standing) in &mut updated.plugins {
            if let Some(earlier) = stored
                .standing_in(generation, label)
                .filter(|earlier| !standing.is_better_than(earlier))
            {
                *standing = earlier.clone();
            }
        }
        for (label, standing) in &mut updated.plugins {
            let now = Standing::of(&health.plugins[label]);
            standing.returned.extend(now.returned);
            standing.quick.extend(now.quick);
        }
        updated.keep_returns_of(Some(stored));
        updated.keep_answer_of(Some(stored), health);
        for (label, standing) in &mut updated.plugins {
            standing.forget_what_is_disproven(&health.plugins[label]);
        }
        let is_configured = |id: &&ComponentId| {
            !updated.knows_agent
                || health.agent.iter().any(|component| {
                    component.id.kind == id.kind
                        && (component.id == **id || component.id.name.is_empty())
                })
        };
        let kept: Vec<ComponentId> = stored.agent.iter().filter(is_configured).cloned().collect();
        updated.agent.extend(kept);
        updated.knows_agent |= stored.knows_agent && stored.generation == updated.generation;
        updated
    }

    /// A gateway counts calls from its own start, but what a plugin's code has done stays true of it.
    fn keep_returns_of(&mut self, earlier: Option<&Self>) {
        for (label, standing) in &mut self.plugins {
            if let Some(known) = earlier.and_then(|earlier| earlier.plugins.get(label))
                && known.wheel == standing.wheel
            {
                standing.returned.extend(known.returned.iter().cloned());
                standing.quick.extend(known.quick.iter().cloned());
            }
        }
    }

    /// A gateway that has had no turn yet says nothing against the answers of the one before.
    fn keep_answer_of(&mut self, earlier: Option<&Self>, health: &Health) {
        let is_failing = health
            .turns
            .as_ref()
            .is_some_and(|it| it.failed_in_a_row > 0);
        self.has_answered |= !is_failing && earlier.is_some_and(|it| it.has_answered);
    }

    /// How Hermes has changed since this was proven.
    pub fn host_change(&self, host: &Host) -> Option<String> {
        self.host.as_ref()?.change_to(&host.mark())
    }

    pub fn standing_in(&self, generation: &GenerationId, label: &Label) -> Option<&Standing> {
        if self.generation.as_ref() != Some(generation) {
            return None;
        }
        self.plugins.get(label)
    }
}
