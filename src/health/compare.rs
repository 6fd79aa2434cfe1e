//! The one comparison that says whether a change has made things worse. It does no I/O.
//!
//! `apply`, `run`, `try` and the supervisor's probation all decide by it.

use std::collections::{BTreeMap, BTreeSet};
use std::time::Duration;

use serde::{Deserialize, Serialize};

use super::baseline::{Baseline, Standing};
use super::finding::{Finding, Symptom};
use super::report::{Health, PluginHealth, Survey};
use crate::model::{
    Cause, Component, ComponentId, ComponentState, Item, ItemKind, Label, Period, Provides, Tier,
};
use crate::spec::Remedy;

/// How long something that may still be on its way can be missing before it counts as lost.
const DEFAULT_GRACE: Duration = Duration::from_secs(10);

/// What lies between the two reports.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(default)]
pub struct ChangeScope {
    /// The plugins that are new, or differ.
    pub changed: BTreeSet<Label>,
    /// Whether `[config]`, `[env]` or the working folder differ.
    pub has_settings: bool,
    /// Whether the change switches Hermes. It then goes back as a whole.
    pub has_hermes: bool,
    /// The plugins that the user has disabled or removed with Hermes's own commands.
    pub turned_off: BTreeSet<Label>,
    /// The plugins whose failure is not the change's: they were switched off, or Hermes changed
    /// under them.
    pub excused: BTreeSet<Label>,
    /// Only a plugin's faults count. What else goes missing is expected, after an update of Hermes,
    /// a wish to go back, or the withdrawal of a release.
    pub only_faults: bool,
    /// The changed plugins' hooks and tools that had returned when a later change came. The gateway
    /// that runs after a way back does not know of those calls.
    pub returned: BTreeMap<Label, BTreeSet<Item>>,
}

/// What a plugin provides now and did not before, and the reverse.
#[derive(Clone, Debug, PartialEq, Serialize)]
pub struct Difference {
    pub plugin: Label,
    pub gained: Provides,
    pub lost: Provides,
}

impl ChangeScope {
    /// Whether it is a reason to go back if this plugin does not load.
    pub fn needs_loaded(&self, before: &Baseline, label: &Label) -> bool {
        let had_loaded = before
            .plugins
            .get(label)
            .is_none_or(|standing| standing.tier >= Some(Tier::Loaded));
        !self.excused.contains(label) && (had_loaded || self.changed.contains(label))
    }
}

/// Each reason to go back. What was already failing is none, nor is what is only unknown.
pub fn regressions(before: &Baseline, after: &Health, change: &ChangeScope) -> Vec<Finding> {
    let plugins = after
        .plugins
        .iter()
        .filter_map(|(label, plugin)| plugin_regression(label, plugin, before, change));
    let components = broken_components(before, after).filter(|_| !change.only_faults);
    let is_new =
        |it: &&Finding| it.symptom != Symptom::Unknown && !before.failing.contains(&it.subject);
    plugins
        .chain(after.parts.iter().filter(is_new).cloned())
        .chain(components.map(|component| {
            Finding::from(&Component {
                lost: true,
                ..component.clone()
            })
        }))
        .collect()
}

/// The first thing that worked, and of which it is not known now. That is no reason to go back, and
/// no proof either.
pub fn unproven(before: &Baseline, after: &Health) -> Option<Finding> {
    let again = "run `hermesctl doctor`, which looks again";
    if let Survey::Failed(why) = &after.survey {
        return before.knows_agent.then(|| {
            Finding::new(
                format!("the gateway cannot say how the agent is: {why}"),
                again,
            )
        });
    }
    let has_worked = |id: &ComponentId| {
        before
            .agent
            .iter()
            .any(|known| known == id || (known.kind == id.kind && id.name.is_empty()))
    };
    let component = after
        .agent
        .iter()
        .find(|component| component.state == ComponentState::Unknown && has_worked(&component.id));
    let item = after.plugins.iter().find_map(|(label, plugin)| {
        let provided = before.plugins.get(label)?.provides.as_ref()?;
        let mut withheld = plugin.status.withheld.iter();
        Some(format!(
            "{label}: {}",
            withheld
                .find(|withheld| withheld.cause == Cause::Unknown
                    && provided.contains(&withheld.item))?
        ))
    });
    component
        .and_then(Component::complaint)
        .or(item)
        .map(|message| Finding::new(message, again))
}

/// For each plugin whose items are known on both sides, or which is new or gone, what differs.
pub fn differences(before: &Baseline, after: &Health, change: &ChangeScope) -> Vec<Difference> {
    let none = BTreeSet::new();
    let labels: BTreeSet<&Label> = before.plugins.keys().chain(after.plugins.keys()).collect();
    let difference = |label: &Label| {
        let old = match before.plugins.get(label) {
            Some(standing) => standing.provides.as_ref()?,
            None => change.changed.contains(label).then_some(&none)?,
        };
        let new = match after.plugins.get(label) {
            Some(plugin) => &plugin.status.provides.as_ref()?.0,
            None => &none,
        };
        (old != new).then(|| Difference {
            plugin: label.clone(),
            gained: Provides(new - old),
            lost: Provides(old - new),
        })
    };
    labels.into_iter().filter_map(difference).collect()
}

/// In words, all that worked before and does not now. It is what a change of Hermes has cost.
pub fn losses(before: &Baseline, after: &Health) -> Vec<String> {
    let mut losses = Vec::new();
    let differences = differences(before, after, &ChangeScope::default());
    for (label, plugin) in &after.plugins {
        let was_healthy = before.plugins.get(label).is_some_and(|it| it.was_healthy);
        let difference = differences.iter().find(|it| it.plugin == *label);
        let items = difference.map(|it| it.lost.lines()).unwrap_or_default();
        losses.extend(items.iter().map(|line| format!("{label}: {line}")));
        if let Some(finding) = &plugin.finding
            && was_healthy
            && items.is_empty()
        {
            let why = finding.evidence.lines().next().unwrap_or_default();
            losses.push(format!("the plugin {label}: {why}"));
        }
    }
    losses.extend(broken_components(before, after).map(|it| it.id.to_string()));
    losses
}

/// The components of the agent that worked before, and fail now.
fn broken_components<'a>(
    before: &Baseline,
    after: &'a Health,
) -> impl Iterator<Item = &'a Component> {
    let failing = after
        .agent
        .iter()
        .filter(|it| it.state == ComponentState::Failing);
    failing.filter(|it| before.agent.contains(&it.id))
}

fn plugin_regression(
    label: &Label,
    plugin: &PluginHealth,
    before: &Baseline,
    change: &ChangeScope,
) -> Option<Finding> {
    if change.excused.contains(label) || plugin.is_incompatible {
        return None;
    }
    let standing = before.plugins.get(label);
    let is_changed = change.changed.contains(label);
    // A call may reach an import that the last version lacked too, and had not come to.
    let is_lack_new = is_changed && plugin.status.calls.iter().all(|it| it.calls == 0);
    let is_evidence = |finding: &&Finding| match finding.symptom {
        Symptom::Lacks => is_lack_new,
        Symptom::Unavailable => false,
        _ => true,
    };
    let Some(finding) = plugin.finding.as_ref().filter(is_evidence) else {
        let mut worse = plugin.clone();
        if change.only_faults {
            return None;
        }
        worse.fail(hidden_regression(standing?, plugin, is_changed)?);
        return worse.finding;
    };
    let was_healthy = standing
        .is_some_and(|standing| standing.was_healthy && standing.tier >= Some(Tier::Loaded));
    let is_worse = match finding.symptom {
        Symptom::Unknown | Symptom::LeftOut | Symptom::Slow => false,
        Symptom::Hangs => {
            is_changed && finding.is_certain && hangs_only_since_change(plugin, standing)
        }
        Symptom::Schema => is_changed && was_healthy,
        Symptom::Calls => {
            let returned = change.returned.get(label).cloned().unwrap_or_default();
            is_changed && is_mended_by_going_back(plugin, standing, &returned)
        }
        _ if finding.tier <= Tier::Loaded => change.needs_loaded(before, label),
        _ => was_healthy,
    };
    is_worse.then(|| finding.clone())
}

/// Whether a hook or a tool of this changed plugin is broken by itself, and did better before.
/// `standing` is `None` for a new plugin. `returned` has worked with this version in an earlier gateway.
fn is_mended_by_going_back(
    plugin: &PluginHealth,
    standing: Option<&Standing>,
    returned: &BTreeSet<Item>,
) -> bool {
    let did_better = |item: &Item| match standing {
        _ if returned.contains(item) => false,
        Some(standing) if standing.raised.contains(item) => false,
        // Hermes calls a hook by itself, so an agent that never saw it raise did better.
        Some(standing) => item.kind != ItemKind::Tool || standing.returned.contains(item),
        // Going back would remove the plugin, and with it whatever of it works.
        None => item.kind != ItemKind::Tool && !plugin.works_in_part() && returned.is_empty(),
    };
    let mut calls = plugin.status.calls.iter();
    calls.any(|calls| calls.is_broken_by_itself() && did_better(&calls.item))
}

/// A hook that hangs stops each turn, so a new plugin goes for it even if the rest of it works. It
/// stays if that very hook has worked.
fn hangs_only_since_change(plugin: &PluginHealth, standing: Option<&Standing>) -> bool {
    let has_worked = |item: &Item| {
        plugin
            .status
            .calls
            .iter()
            .any(|it| it.item == *item && it.has_worked())
    };
    plugin.hanging.as_ref().is_some_and(|item| match standing {
        Some(standing) => !standing.raised.contains(item),
        None => !has_worked(item),
    })
}

/// What makes a plugin worse than it was, though it would be healthy as a new install.
fn hidden_regression(
    standing: &Standing,
    plugin: &PluginHealth,
    is_changed: bool,
) -> Option<Finding> {
    let has_new_code = standing.wheel != plugin.wheel;
    let withheld = &plugin.status.withheld;
    let is_registered = |item: &Item| withheld.iter().any(|it| it.item == *item);
    // A changed plugin may provide other things, but not leave a chat unanswered, unless its own
    // inputs ask for that.
    let has_bad_schema = |item: &Item| {
        withheld
            .iter()
            .any(|it| it.item == *item && it.cause == Cause::BadSchema)
    };
    let must_stay = |item: &Item| {
        !is_changed
            || has_bad_schema(item)
            || (item.kind == ItemKind::Platform && (has_new_code || is_registered(item)))
    };
    lost_item(standing, plugin, must_stay).or_else(|| {
        let is_lower =
            standing.tier == Some(Tier::Live) && plugin.status.tier == Some(Tier::Loaded);
        let is_wished = !has_new_code || withheld.iter().any(|it| it.cause == Cause::SwitchedOff);
        let error = "it was live, and now nothing shows more than that it loads";
        let finding = Finding::certain(
            Tier::Live,
            error,
            "if that is meant, apply it with --no-verify",
        );
        (is_lower && !is_wished).then_some(Finding {
            is_certain: false,
            grace: DEFAULT_GRACE,
            remedy: Remedy::Tell,
            ..finding
        })
    })
}

/// The first item that the plugin provided and no longer does. What the user has switched off is
/// not lost.
pub fn lost_item(
    standing: &Standing,
    plugin: &PluginHealth,
    must_stay: impl Fn(&Item) -> bool,
) -> Option<Finding> {
    let missing = standing
        .provides
        .as_ref()?
        .difference(&plugin.status.provides.as_ref()?.0);
    missing.filter(|item| must_stay(item)).find_map(|item| {
        let Some(withheld) = plugin
            .status
            .withheld
            .iter()
            .find(|withheld| withheld.item == *item)
        else {
            let hint = "if that is meant, apply the change with --no-verify";
            return Some(loss(
                format!("it no longer registers {item}"),
                hint,
                DEFAULT_GRACE,
                false,
            ));
        };
        let (grace, is_transient) = match withheld.cause {
            Cause::SwitchedOff | Cause::Unknown => return None,
            // The same code had the same schema when a baseline was stored that does not show it.
            Cause::BadSchema if standing.wheel == plugin.wheel => return None,
            // A backend's check was not run when some baselines were stored.
            Cause::Check if item.is_backend() && standing.wheel == plugin.wheel => return None,
            Cause::Disconnected => (Period::half_minute().0, true),
            Cause::Check => (DEFAULT_GRACE, true),
            // Later versions of Hermes start a platform after they call themselves ready.
            _ if item.kind == ItemKind::Platform && withheld.cause != Cause::Failed => {
                (DEFAULT_GRACE, false)
            }
            _ => (Duration::ZERO, false),
        };
        Some(loss(
            withheld.to_string(),
            &withheld.fix,
            grace,
            is_transient,
        ))
    })
}

fn loss(error: String, hint: &str, grace: Duration, is_transient: bool) -> Finding {
    let remedy = if is_transient {
        Remedy::Wait
    } else {
        Remedy::Tell
    };
    Finding {
        symptom: Symptom::Loss,
        is_certain: grace.is_zero(),
        grace,
        remedy,
        ..Finding::certain(Tier::Live, error, hint)
    }
}

#[cfg(test)]
mod tests;
