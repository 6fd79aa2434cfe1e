//! Adds to a loaded plugin's health what the agent can use of it, and how its calls go.

use std::collections::BTreeSet;
use std::time::Duration;

use serde_json::Value;

use super::finding::{Finding, Symptom};
use super::load_hints::Need;
use super::observed::{EntrySurvey, ObserverReport};
use super::report::PluginHealth;
use super::timing::{Delay, delay};
use crate::hermes::{Entry, Kind, Platforms};
use crate::model::{Calls, Cause, ErrorKind, Item, ItemKind, Period, Provides, Tier, Withheld};
use crate::state::Plugin;

/// What the time of a plugin's calls is measured against.
pub struct Pace {
    /// How long a hook may run.
    pub limit: Duration,
    /// The hooks and tools that were quick before the last change.
    pub was_quick: BTreeSet<Item>,
}

impl PluginHealth {
    pub fn add_usage(
        &mut self,
        plugin: &Plugin,
        observed: &ObserverReport,
        platforms: &Platforms,
        pace: &Pace,
    ) {
        let counted = plugin
            .entries
            .keys()
            .filter_map(|name| observed.calls.get(name));
        self.add_calls(counted.flatten().cloned().collect(), pace);
        let found = |name| observed.survey.as_ref()?.plugins.get(name);
        if let Some(survey) = plugin.entries.keys().map(found).collect::<Option<Vec<_>>>() {
            self.add_survey(&survey, platforms, !plugin.checks.is_empty());
            let needs = Vec::from_iter(survey.iter().flat_map(|it| it.needs.clone()));
            let promises = |entry: &Entry| {
                entry
                    .about
                    .get("provides_tools")
                    .and_then(Value::as_array)
                    .is_some_and(|it| !it.is_empty())
            };
            let promises_tools = plugin.entries.values().any(promises);
            self.name_needs(&needs, promises_tools);
            if plugin.entries.values().all(|it| it.kind == Kind::Files) {
                self.fail_if_useless();
            } else if plugin.checks.is_empty() {
                self.fail_if_unavailable(promises_tools);
            }
        }
    }

    /// A plugin may go on without a module. That is only a fault where its author requires the
    /// module, or where the plugin is then of no use.
    fn name_needs(&mut self, needs: &[Need], promises_tools: bool) {
        let Some(need) = needs
            .iter()
            .min_by_key(|it| (!it.is_listed, it.packages.is_empty()))
        else {
            return;
        };
        let label = self.label.clone();
        let withheld = &self.status.withheld;
        let has_failed_check = withheld.iter().any(|it| it.cause == Cause::Check);
        // One that only patches Hermes provides nothing, and works.
        let provides_nothing = self.has_nothing_but_failed_checks();
        let is_useless = provides_nothing && (has_failed_check || promises_tools);
        let lacking = Finding {
            symptom: Symptom::Lacks,
            ..Finding::certain(Tier::Live, need.cause(), "").mended_by(&label, need)
        };
        match self.finding.clone() {
            // Its platform or its provider has said that it cannot run.
            Some(own)
                if own.is_certain && matches!(own.symptom, Symptom::Fails | Symptom::Platform) =>
            {
                let evidence = format!("{}; {}", own.evidence, need.cause());
                // The module may be optional, and the cause another.
                let hint = format!(
                    "{}; if that is not the cause, {}",
                    need.hint(&label),
                    own.fix()
                );
                self.fail(Finding {
                    evidence,
                    hint: Some(hint),
                    packages: need.dependencies(),
                    ..own
                });
            }
            Some(_) => {}
            None if need.is_listed || is_useless => self.fail(lacking),
            None if has_failed_check || provides_nothing => self.warn(lacking),
            None => {}
        }
    }

    fn has_nothing_but_failed_checks(&self) -> bool {
        let mut withheld = self.status.withheld.iter();
        self.status.provides == Some(Provides::default())
            && withheld.all(|it| it.cause == Cause::Check)
    }

    /// A plugin's check may depend on a server, so this is told and never acted on.
    fn fail_if_unavailable(&mut self, promises_tools: bool) {
        let is_explained = self.finding.is_some() || !self.status.missing_variables.is_empty();
        if is_explained || !self.has_nothing_but_failed_checks() {
            return;
        }
        let finding = match self.status.withheld.first() {
            Some(first) => {
                let error = format!("the agent can use nothing of it, since {first}");
                Finding::certain(Tier::Live, error, &first.fix)
            }
            // It may have swallowed the error that kept it from registering.
            None if promises_tools => {
                let error = "its plugin.yaml lists tools, and it has registered nothing";
                let hint = "it may need a setting; see `hermesctl logs`, and its documentation";
                Finding::certain(Tier::Live, error, hint)
            }
            None => return,
        };
        self.fail(Finding {
            symptom: Symptom::Unavailable,
            ..finding
        });
    }

    /// A plugin with no code has no proof but what it provides, or would with the user's help.
    fn fail_if_useless(&mut self) {
        let withheld = &self.status.withheld;
        let provides_nothing = self.status.provides == Some(Provides::default());
        let is_own_fault = |it: &Withheld| matches!(it.cause, Cause::Ignored | Cause::Check);
        if !provides_nothing || !withheld.iter().all(is_own_fault) || self.finding.is_some() {
            return;
        }
        let finding = match withheld.iter().find(|it| it.cause == Cause::Check) {
            Some(lacking) => Finding::certain(Tier::Live, lacking.to_string(), &lacking.fix),
            None => Finding::certain(
                Tier::Loaded,
                withheld.first().map_or(
                    "Hermes finds nothing in it that it can use".into(),
                    Withheld::to_string,
                ),
                "see why with `hermesctl logs`, and report it to the plugin's author",
            ),
        };
        self.fail(finding);
    }

    /// The finding is that of the worst, and is the reason that a rollback gives.
    pub(super) fn add_calls(&mut self, calls: Vec<Calls>, pace: &Pace) {
        let mut harms = Vec::new();
        for counted in &calls {
            match delay(counted, pace.limit, pace.was_quick.contains(&counted.item)) {
                Some(Delay::Harm(finding)) => harms.push((counted, finding)),
                Some(Delay::Warning(finding)) => self.warn(finding),
                None => {}
            }
            match of_errors(counted) {
                Some(finding) if counted.keeps_failing() => harms.push((counted, finding)),
                Some(finding) => self.warn(finding),
                None => {}
            }
        }
        harms.sort_by_key(|(_, it)| (!it.is_certain, it.symptom != Symptom::Hangs, it.symptom));
        for (counted, finding) in harms {
            if self.gives_way_to(&finding) {
                self.hanging = (finding.symptom == Symptom::Hangs).then(|| counted.item.clone());
                self.fail(finding);
            } else {
                self.warn(finding);
            }
        }
        self.status.calls = calls;
    }

    /// A hook that hangs holds up the whole agent, so it beats a check of the manifest's that fails.
    fn gives_way_to(&self, other: &Finding) -> bool {
        self.finding.as_ref().is_none_or(|own| {
            matches!(own.symptom, Symptom::Check(_)) && other.symptom == Symptom::Hangs
        })
    }

    fn add_survey(&mut self, survey: &[&EntrySurvey], platforms: &Platforms, has_checks: bool) {
        let mut provides = Provides(
            survey
                .iter()
                .flat_map(|entry| &entry.provides)
                .cloned()
                .collect(),
        );
        for withheld in survey.iter().flat_map(|entry| &entry.withheld) {
            match by_platform_state(withheld, platforms) {
                None => drop(provides.0.insert(withheld.item.clone())),
                Some(withheld) => self.withhold(withheld, has_checks),
            }
        }
        self.name_bad_schemas(&provides);
        self.status.provides = Some(provides);
    }

    /// It is only a warning where the plugin has other tools, or is a platform or a provider.
    fn name_bad_schemas(&mut self, provides: &Provides) {
        let mut bad = self
            .status
            .withheld
            .iter()
            .filter(|it| it.cause == Cause::BadSchema);
        let Some(first) = bad.next() else {
            return;
        };
        let mut message = first.to_string();
        let others: Vec<String> = bad
            .map(|it| it.item.name.escape_debug().to_string())
            .collect();
        if !others.is_empty() {
            message += &format!("; nor can it use {}", others.join(", "));
        }
        let finding = Finding {
            symptom: Symptom::Schema,
            ..Finding::certain(Tier::Live, message, &first.fix)
        };
        let is_of_use = |it: &Item| {
            matches!(
                it.kind,
                ItemKind::Tool | ItemKind::Platform | ItemKind::Provider
            )
        };
        if self.finding.is_some() || provides.0.iter().any(is_of_use) {
            self.warn(finding);
        } else {
            self.fail(finding);
        }
    }

    fn withhold(&mut self, withheld: Withheld, has_checks: bool) {
        match withheld.cause {
            Cause::Failed if self.finding.is_none() => {
                let finding = Finding::certain(Tier::Live, withheld.to_string(), &withheld.fix);
                self.fail(Finding {
                    symptom: Symptom::Platform,
                    ..finding
                });
            }
            // These are named together.
            Cause::BadSchema => {}
            // The plugin's own fault says it.
            Cause::Failed | Cause::Disconnected if self.finding.is_some() => {}
            // Its manifest's checks say which of its platforms have to run.
            Cause::NotStarted | Cause::MissingVariable
                if has_checks && withheld.item.kind == ItemKind::Platform => {}
            _ => self.warn(Finding::new(withheld.to_string(), &withheld.fix)),
        }
        self.status.withheld.push(withheld);
    }
}

/// `None` unless its last call has failed.
fn of_errors(calls: &Calls) -> Option<Finding> {
    let hint = match calls.last_error_kind {
        Some(ErrorKind::ErrorResult) => {
            "see the error with `hermesctl logs`, and check the plugin's settings and servers"
        }
        _ => "see the whole error with `hermesctl logs`, and report it to the plugin's author",
    };
    Some(Finding {
        symptom: Symptom::Calls,
        is_certain: calls.is_broken_by_itself(),
        grace: Period::half_minute().0,
        ..Finding::certain(Tier::Live, calls.complaint()?, hint)
    })
}

/// What Hermes's state file says of a platform beats the observer's guess. `None` if it is
/// connected.
fn by_platform_state(withheld: &Withheld, platforms: &Platforms) -> Option<Withheld> {
    let found = match withheld.item.kind {
        ItemKind::Platform => platforms.get(&withheld.item.name),
        _ => None,
    };
    let Some(platform) = found else {
        return Some(withheld.clone());
    };
    let cause = if platform.is_connected() {
        return None;
    } else if platform.is_off() {
        Cause::SwitchedOff
    } else if platform.has_given_up() {
        Cause::Failed
    } else {
        Cause::Disconnected
    };
    let fix = "check its settings, and see `hermesctl logs`".into();
    Some(Withheld {
        item: withheld.item.clone(),
        cause,
        reason: platform.complaint(),
        fix,
    })
}
