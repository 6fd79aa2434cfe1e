//! Tier 4: a manifest's checks, against the live gateway.

use std::collections::BTreeMap;
use std::path::Path;
use std::time::Duration;

use anyhow::Result;
use jiff::Timestamp;
use serde_json::Value;

use super::assessor::Assessor;
use super::finding::{Finding, Symptom};
use super::invoke::invoke;
use super::receipt::Receipt;
use super::report::PluginHealth;
use crate::edit::{Document, select};
use crate::hermes::{Kind, Platforms, shared};
use crate::model::{Label, Period, PluginStatus, Tier, explain};
use crate::os::{Holder, ProcessId, holder_of, uptime};
use crate::package;
use crate::spec::{Check, Field, Remedy, Test, as_text, fill_late};
use crate::state::{Plugin, Vault};

const HTTP_LIMIT: Duration = Duration::from_secs(5);
/// A plugin's clock may be this far ahead of ours, or round up by this much.
const CLOCK_SLACK_SECONDS: f64 = 5.0;

/// Runs manifests' checks against one gateway.
pub struct Checker<'a> {
    pub assessor: &'a Assessor<'a>,
    pub gateway: ProcessId,
    pub receipt: &'a Receipt,
    pub platforms: &'a Platforms,
}

/// The result of one plugin's checks.
#[derive(Default)]
pub struct Checked {
    pub finding: Option<Finding>,
    pub passed: Vec<String>,
    pub warnings: Vec<String>,
    /// Whether anything was shown beyond its loading.
    pub is_live: bool,
}

enum Miss {
    /// With anything that the check's own message cannot know.
    Failed(Option<String>),
    /// Another process has the lock. No remedy helps until it lets go.
    HeldBy(u32),
    /// Hermes never starts the platform for a served profile.
    NotForServedProfile,
}

impl PluginHealth {
    pub fn new(label: &Label, plugin: &Plugin, checked: Checked) -> Self {
        let is_live = checked.is_live;
        let detail = if is_live || !checked.passed.is_empty() {
            checked.passed.join(", ")
        } else {
            "no live checks declared".into()
        };
        let status = PluginStatus {
            version: plugin.version.clone(),
            tier: Some(if is_live { Tier::Live } else { Tier::Loaded }),
            healthy: true,
            detail: (!detail.is_empty()).then_some(detail),
            ..PluginStatus::default()
        };
        let mut health = Self {
            label: label.clone(),
            status,
            finding: None,
            warnings: Vec::new(),
            wheel: plugin.wheel(),
            is_incompatible: false,
            hanging: None,
        };
        for warning in checked.warnings {
            health.warn(Finding::new(warning, "see the plugin's own documentation"));
        }
        if let Some(finding) = checked.finding {
            health.fail(finding);
        }
        health
    }
}

impl Checker<'_> {
    /// Stops at the first failure, since later checks usually depend on earlier ones.
    pub fn run<'c>(&self, checks: impl Iterator<Item = &'c Check>) -> Checked {
        let mut checked = Checked {
            is_live: true,
            ..Checked::default()
        };
        // Checks of one file see the same moment of it.
        let mut trees = BTreeMap::new();
        for (index, check) in checks.enumerate() {
            let read = |file: &Option<&String>| {
                file.map_or(Ok(Value::Null), |file| Document::tree_of(Path::new(file)))
            };
            let result = match trees.entry(file_of(&check.test)).or_insert_with_key(read) {
                Ok(tree) => {
                    let fill = |text: &str| fill_late(text, |key| select(tree, key).map(as_text));
                    let tested = self
                        .test(&check.test, tree)
                        .map_err(|miss| self.finding(index, check, miss, fill));
                    tested.map(|()| check.ok.as_deref().map(fill))
                }
                Err(error) => Err(Finding::unknown(Tier::Live, explain(error).0)),
            };
            match result {
                Ok(message) => checked.passed.extend(message),
                Err(finding) if check.warning => checked.warnings.push(finding.evidence),
                Err(finding) => {
                    return Checked {
                        finding: Some(finding),
                        ..checked
                    };
                }
            }
        }
        checked
    }

    /// With no checks to go by, what Hermes itself can tell of a plugin of its kind.
    pub fn by_kind(&self, plugin: &Plugin) -> Checked {
        let mut checked = Checked::default();
        for (name, entry) in &plugin.entries {
            let Some(seen) = self.receipt.entries.get(name) else {
                continue;
            };
            match entry.kind {
                _ if seen.is_available == Some(false) => {
                    let error = format!(
                        "`{name}` says that it is not available, so Hermes goes without it"
                    );
                    let hint = match entry.kind {
                        Kind::Memory => {
                            "give it its settings, under [env] or with `hermes memory setup`"
                        }
                        _ => "give it its settings, under [env] or [config]",
                    };
                    checked.finding = Some(Finding::certain(Tier::Live, error, hint));
                }
                kind => checked.passed.extend(readiness_of(kind).map(str::to_owned)),
            }
            for platform in &seen.platforms {
                match self.platforms.get(platform).filter(|found| !found.is_off()) {
                    Some(found) if found.is_connected() => {
                        checked
                            .passed
                            .push(format!("platform {platform} connected"));
                        checked.is_live = true;
                    }
                    Some(found) => {
                        let error = format!(
                            "the platform `{platform}` is not connected: {}",
                            found.complaint()
                        );
                        checked.finding = Some(Finding {
                            symptom: Symptom::Platform,
                            is_certain: found.has_given_up(),
                            grace: Period::half_minute().0,
                            ..Finding::certain(
                                Tier::Live,
                                error,
                                "check its settings, and see `hermesctl logs`",
                            )
                        });
                    }
                    None => checked
                        .passed
                        .push(format!("platform {platform} registered, and not started")),
                }
            }
        }
        checked
    }

    fn finding(
        &self,
        index: usize,
        check: &Check,
        miss: Miss,
        fill: impl Fn(&str) -> String,
    ) -> Finding {
        let cause = self
            .receipt
            .logged
            .iter()
            .rev()
            .find_map(|text| check.causes.iter().find(|cause| cause.log == *text));
        let message = fill(cause.map_or(&check.message, |cause| &cause.message));
        let remedy = cause
            .and_then(|cause| cause.remedy.clone())
            .unwrap_or_else(|| check.remedy.clone());
        let hint = cause
            .and_then(|cause| cause.hint.as_deref())
            .or(check.hint.as_deref())
            .map(&fill);
        let (error, remedy, hint) = match miss {
            Miss::Failed(None) => (message, remedy, hint),
            Miss::Failed(Some(detail)) => (format!("{message}: {detail}"), remedy, hint),
            Miss::NotForServedProfile => (
                format!("{message}: Hermes does not start it for a profile that shares a gateway"),
                Remedy::Tell,
                Some(
                    "turn off the plugin's use of it, or give this profile a gateway of its own, \
                     with `gateway.standalone: true` in its config.yaml"
                        .into(),
                ),
            ),
            Miss::HeldBy(pid) => {
                let program = ProcessId::of(pid).and_then(ProcessId::program_name);
                let program = program.unwrap_or_default();
                let heals = if matches!(remedy, Remedy::Wait | Remedy::Tell) {
                    ""
                } else {
                    "; the supervisor does the rest"
                };
                (
                    format!("{message}: another process holds it, pid {pid} ({program})"),
                    Remedy::Tell,
                    Some(format!("stop that process{heals}")),
                )
            }
        };
        let is_certain = remedy == Remedy::Tell || cause.is_some_and(|cause| cause.fatal);
        Finding {
            hint,
            is_certain,
            symptom: Symptom::Check(index),
            grace: check.grace.0,
            remedy,
            ..Finding::for_now(Tier::Live, error)
        }
    }

    fn test(&self, test: &Test, tree: &Value) -> Result<(), Miss> {
        let Assessor {
            home,
            state,
            env,
            host,
            generation,
            ..
        } = self.assessor;
        let ensure = |holds: bool| {
            if holds {
                Ok(())
            } else {
                Err(Miss::Failed(None))
            }
        };
        let because = |error: anyhow::Error| Miss::Failed(Some(format!("{error:#}")));
        match test {
            Test::Json(Field { key, equals, .. }) => {
                let mut expected = equals.clone().unwrap_or_default();
                if Vault::has_token(&expected) {
                    Vault::load(state)
                        .and_then(|vault| vault.open_in(&mut expected, str::to_owned))
                        .map_err(because)?;
                }
                ensure(select(tree, key) == Some(&expected))
            }
            Test::Pid(Field { key, .. }) => {
                ensure(select(tree, key).map(as_text) == Some(self.gateway.pid.to_string()))
            }
            Test::Age { key, max, .. } => {
                let written = select(tree, key).and_then(seconds_since_1970);
                ensure(written.is_some_and(|written| {
                    self.clocks().any(|clock| clock.is_fresh(written, max.0))
                }))
            }
            Test::Lock { path, .. } => {
                match holder_of(
                    Path::new(&fill_late(path, |key| select(tree, key).map(as_text))),
                    self.gateway.pid,
                ) {
                    Holder::Nobody => Err(Miss::Failed(None)),
                    Holder::Pid(pid) if pid != self.gateway.pid => Err(Miss::HeldBy(pid)),
                    _ => Ok(()),
                }
            }
            Test::Platform(name) => match self.platforms.get(name) {
                Some(found) if found.is_connected() => Ok(()),
                None if self.assessor.is_served() && shared::is_single_listener(name) => {
                    Err(Miss::NotForServedProfile)
                }
                found => Err(Miss::Failed(
                    found.map(|found| format!("Hermes says `{}`", found.state)),
                )),
            },
            Test::Log { good, bad } => {
                let last = self
                    .receipt
                    .logged
                    .iter()
                    .rfind(|text| good.as_ref() == Some(text) || bad.contains(text));
                ensure(last == good.as_ref())
            }
            Test::Hooks(entry) => ensure(
                self.receipt
                    .entries
                    .get(entry)
                    .is_some_and(|entry| entry.hooks > 0),
            ),
            Test::Http(url) => Vault::load(state)
                .and_then(|vault| get(vault.open(url)?.expose()))
                .map_err(because),
            Test::Command(command) => {
                let site = generation.site(state).unwrap_or_default();
                invoke(command, &state.launch_env(env), home, &host.python, &site).map_err(because)
            }
        }
    }

    /// The wall clock as it is, and as it would be had nobody set it since the gateway started. A
    /// time that a plugin has written was read from one of the two.
    fn clocks(&self) -> impl Iterator<Item = Clock> {
        let now = Timestamp::now().as_duration().as_secs_f64();
        let gateway_age = now - self.gateway.started_at().as_duration().as_secs_f64();
        let author = &self.receipt.author;
        let unstepped = author
            .uptime
            .map(|then| author.created + uptime().as_secs_f64() - then);
        unstepped
            .into_iter()
            .chain([now])
            .map(move |now| Clock { now, gateway_age })
    }
}

/// In seconds.
struct Clock {
    now: f64,
    gateway_age: f64,
}

impl Clock {
    /// Whether `written` is since the gateway started, no older than `max`, and not in the future.
    fn is_fresh(&self, written: f64, max: Duration) -> bool {
        let oldest = self.now - self.gateway_age.min(max.as_secs_f64());
        (oldest.floor()..=self.now + CLOCK_SLACK_SECONDS).contains(&written)
    }
}

/// What is said of a plugin of this kind that has loaded, and is available.
fn readiness_of(kind: Kind) -> Option<&'static str> {
    Some(match kind {
        Kind::Memory | Kind::Context | Kind::ComputerUse => {
            "available; Hermes starts it on demand, with each conversation"
        }
        Kind::Cron => "available, and chosen to run scheduled jobs",
        Kind::Model => "registered; Hermes uses it on demand, for a model that names it",
        Kind::Files => "in place; it has no code for the gateway",
        Kind::General => return None,
    })
}

fn file_of(test: &Test) -> Option<&String> {
    match test {
        Test::Json(Field { file, .. }) | Test::Pid(Field { file, .. }) | Test::Age { file, .. } => {
            Some(file)
        }
        Test::Lock { file, .. } => file.as_ref(),
        _ => None,
    }
}

/// A number may count seconds, or thousandths, millionths or billionths of them. Its size tells
/// which.
fn seconds_since_1970(time: &Value) -> Option<f64> {
    const YEAR_5000: f64 = 1e11;
    match time.as_f64().or_else(|| time.as_str()?.parse().ok()) {
        Some(number) => [1.0, 1e3, 1e6, 1e9]
            .into_iter()
            .map(|unit| number / unit)
            .find(|seconds| *seconds < YEAR_5000),
        None => Some(
            time.as_str()?
                .parse::<Timestamp>()
                .ok()?
                .as_duration()
                .as_secs_f64(),
        ),
    }
}

fn get(url: &str) -> anyhow::Result<()> {
    let response = package::direct_client(&url.parse()?)?
        .get(url)
        .timeout(HTTP_LIMIT)
        .send();
    response
        .and_then(|response| response.error_for_status())
        .map(drop)
        .map_err(|error| error.without_url().into())
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::*;

    #[test]
    fn a_time_is_fresh_or_stale_in_any_unit() {
        let clock = Clock {
            now: 1_800_000_100.0,
            gateway_age: 80.0,
        };
        let cases = [
            (json!(1_800_000_090), true),
            (json!(1_800_000_090_000_u64), true),
            (json!(1_800_000_090_000_000_000_u64), true),
            (json!("1800000090.5"), true),
            (json!("2027-01-15T08:01:30Z"), true),
            (json!(1_800_000_030), false),
            (json!(1_800_000_030_000_u64), false),
            (json!(1_800_003_700), false),
            (json!("soon"), false),
        ];
        for (time, is_fresh) in cases {
            let found = seconds_since_1970(&time)
                .is_some_and(|it| clock.is_fresh(it, Duration::from_secs(60)));
            assert_eq!(found, is_fresh, "{time}");
        }
        assert!(
            !clock.is_fresh(1_800_000_010.0, Duration::from_secs(600)),
            "an earlier gateway wrote it"
        );
    }
}
