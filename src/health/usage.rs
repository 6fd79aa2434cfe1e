//! Adds to a loaded plugin's health what the agent can use of it, and how its calls go.

use super::finding::{Finding, Symptom};
use super::observed::{EntrySurvey, ObserverReport};
use super::report::PluginHealth;
use crate::hermes::{Kind, Platforms};
use crate::model::{Calls, Cause, ItemKind, Period, Provides, Tier, Withheld};
use crate::state::Plugin;

impl PluginHealth {
    pub fn add_usage(&mut self, plugin: &Plugin, observed: &ObserverReport, platforms: &Platforms) {
        let counted = plugin
            .entries
            .keys()
            .filter_map(|name| observed.calls.get(name));
        self.add_calls(counted.flatten().cloned().collect());
        let found = |name| observed.survey.as_ref()?.plugins.get(name);
        if let Some(survey) = plugin.entries.keys().map(found).collect::<Option<Vec<_>>>() {
            self.add_survey(&survey, platforms, !plugin.checks.is_empty());
            if plugin.entries.values().all(|it| it.kind == Kind::Files) {
                self.fail_if_useless();
            }
        }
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

    pub(super) fn add_calls(&mut self, calls: Vec<Calls>) {
        let hint =
            "see the whole error with `hermesctl logs`, and report it to the plugin's author";
        // The fault is that of the first, and is the reason that a rollback gives.
        let mut worst_first = Vec::from_iter(&calls);
        worst_first.sort_by_key(|counted| !counted.is_broken_by_itself());
        for counted in worst_first {
            let Some(complaint) = counted.complaint() else {
                continue;
            };
            if counted.keeps_raising() && self.finding.is_none() {
                self.fail(Finding {
                    symptom: Symptom::Calls,
                    is_certain: counted.is_broken_by_itself(),
                    grace: Period::half_minute().0,
                    ..Finding::certain(Tier::Live, complaint, hint)
                });
            } else {
                self.warn(Finding::new(complaint, hint));
            }
        }
        self.status.calls = calls;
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
        self.status.provides = Some(provides);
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
