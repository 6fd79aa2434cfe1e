//! Tier 4: a manifest's checks, against the live gateway.

use std::collections::BTreeMap;
use std::path::Path;
use std::time::Duration;

use jiff::Timestamp;
use serde_json::Value;

use super::{Fault, Receipt, Subject, invoke};
use crate::edit::{Document, select};
use crate::hermes::{Kind, gateway};
use crate::model::{Period, Tier};
use crate::os::{Holder, ProcessId, files, holder_of};
use crate::package;
use crate::spec::manifest::template::{as_text, fill_late};
use crate::spec::manifest::{Check, Field, Remedy, Test};
use crate::state::{Plugin, Vault};

const HTTP_LIMIT: Duration = Duration::from_secs(5);

pub struct Checker<'a> {
    pub subject: &'a Subject<'a>,
    pub gateway: ProcessId,
    pub receipt: &'a Receipt,
    pub now: Timestamp,
}

#[derive(Default)]
pub struct Checked {
    pub fault: Option<Fault>,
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
}

impl Checker<'_> {
    /// Stops at the first failure, since later checks usually depend on earlier ones.
    pub fn run<'c>(&self, checks: impl Iterator<Item = &'c Check>) -> Checked {
        let mut checked = Checked { is_live: true, ..Checked::default() };
        // Checks of one file see the same moment of it.
        let mut trees = BTreeMap::new();
        for (index, check) in checks.enumerate() {
            let peek = |file: &Option<&String>| file.map(|file| Document::peek(Path::new(file))).unwrap_or_default();
            let tree = &*trees.entry(file_of(&check.test)).or_insert_with_key(peek);
            let fill = |text: &str| fill_late(text, |key| select(tree, key).map(as_text));
            match self.test(&check.test, tree).map_err(|miss| self.fault(index, check, miss, fill)) {
                Ok(()) => checked.passed.extend(check.ok.as_deref().map(fill)),
                Err(fault) if check.warning => checked.warnings.push(fault.error),
                Err(fault) => return Checked { fault: Some(fault), ..checked },
            }
        }
        checked
    }

    /// With no checks to go by, what Hermes itself can tell of a plugin of its kind.
    pub fn by_kind(&self, plugin: &Plugin) -> Checked {
        let (mut checked, record) =
            (Checked::default(), gateway::state_of(self.subject.gateway_home, self.gateway).unwrap_or_default());
        for (name, entry) in &plugin.entries {
            let Some(seen) = self.receipt.entries.get(name) else { continue };
            match entry.kind {
                Kind::Memory if seen.is_available == Some(false) => {
                    let error = format!("`{name}` says that it is not available, so Hermes goes without it");
                    checked.fault = Some(Fault::certain(
                        Tier::Live,
                        error,
                        "give it its settings, under [env] or with `hermes memory setup`",
                    ));
                }
                Kind::Memory => {
                    checked.passed.push("available; Hermes starts it on demand, with each conversation".into())
                }
                Kind::Model => {
                    checked.passed.push("registered; Hermes uses it on demand, for a model that names it".into())
                }
                Kind::General => {}
            }
            for platform in &seen.platforms {
                match record.platform_state(platform, self.gateway) {
                    Some("connected") => {
                        checked.passed.push(format!("platform {platform} connected"));
                        checked.is_live = true;
                    }
                    Some(state) => {
                        let fault = Fault::certain(
                            Tier::Live,
                            format!("Hermes says that its platform {platform} is `{state}`"),
                            "check its settings, and see `hermesctl logs`",
                        );
                        checked.fault =
                            Some(Fault { is_final: state == "fatal", grace: Period::half_minute().0, ..fault });
                    }
                    None => checked
                        .passed
                        .push(format!("platform {platform} registered; Hermes starts it once it is configured")),
                }
            }
        }
        checked
    }

    fn fault(&self, index: usize, check: &Check, miss: Miss, fill: impl Fn(&str) -> String) -> Fault {
        let cause =
            self.receipt.logged.iter().rev().find_map(|text| check.causes.iter().find(|cause| cause.log == *text));
        let message = fill(cause.map_or(&check.message, |cause| &cause.message));
        let remedy = cause.and_then(|cause| cause.remedy.clone()).unwrap_or_else(|| check.remedy.clone());
        let hint = cause.and_then(|cause| cause.hint.as_deref()).or(check.hint.as_deref()).map(&fill);
        let (error, remedy, hint) = match miss {
            Miss::Failed(None) => (message, remedy, hint),
            Miss::Failed(Some(detail)) => (format!("{message}: {detail}"), remedy, hint),
            Miss::HeldBy(pid) => {
                let words = ProcessId::of(pid).map(ProcessId::command_line).unwrap_or_default();
                let program = words.first().map(|program| files::name_of(Path::new(program))).unwrap_or_default();
                let heals =
                    if matches!(remedy, Remedy::Wait | Remedy::Tell) { "" } else { "; the supervisor does the rest" };
                (
                    format!("{message}: another process holds it, pid {pid} ({program})"),
                    Remedy::Tell,
                    Some(format!("stop that process{heals}")),
                )
            }
        };
        let is_final = remedy == Remedy::Tell || cause.is_some_and(|cause| cause.fatal);
        Fault { tier: Tier::Live, error, hint, is_final, check: index, grace: check.grace.0, remedy }
    }

    fn test(&self, test: &Test, tree: &Value) -> Result<(), Miss> {
        let Subject { home, gateway_home, state, env, host, generation } = self.subject;
        let ensure = |holds: bool| if holds { Ok(()) } else { Err(Miss::Failed(None)) };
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
                let second = select(tree, key).and_then(seconds_since_1970);
                let oldest = self.gateway.started_at().as_second().max(self.now.as_second() - max.0.as_secs() as i64);
                ensure(second >= Some(oldest))
            }
            Test::Lock { path, .. } => {
                match holder_of(Path::new(&fill_late(path, |key| select(tree, key).map(as_text))), self.gateway.pid) {
                    Holder::Nobody => Err(Miss::Failed(None)),
                    Holder::Pid(pid) if pid != self.gateway.pid => Err(Miss::HeldBy(pid)),
                    _ => Ok(()),
                }
            }
            Test::Platform(name) => {
                let record = gateway::state_of(gateway_home, self.gateway).unwrap_or_default();
                match record.platform_state(name, self.gateway) {
                    Some("connected") => Ok(()),
                    found => Err(Miss::Failed(found.map(|found| format!("Hermes says `{found}`")))),
                }
            }
            Test::Log { good, bad } => {
                let last = self.receipt.logged.iter().rfind(|text| good.as_ref() == Some(text) || bad.contains(text));
                ensure(last == good.as_ref())
            }
            Test::Hooks(entry) => ensure(self.receipt.entries.get(entry).is_some_and(|entry| entry.hooks > 0)),
            Test::Http(url) => Vault::load(state).and_then(|vault| get(vault.open(url)?.expose())).map_err(because),
            Test::Command(command) => {
                let site = generation.site(state).unwrap_or_default();
                invoke(command, &state.launch_env(env), home, &host.python, &site).map_err(because)
            }
        }
    }
}

fn file_of(test: &Test) -> Option<&String> {
    match test {
        Test::Json(Field { file, .. }) | Test::Pid(Field { file, .. }) | Test::Age { file, .. } => Some(file),
        Test::Lock { file, .. } => file.as_ref(),
        _ => None,
    }
}

fn seconds_since_1970(time: &Value) -> Option<i64> {
    time.as_f64().map(|seconds| seconds as i64).or_else(|| Some(time.as_str()?.parse::<Timestamp>().ok()?.as_second()))
}

fn get(url: &str) -> anyhow::Result<()> {
    let response = package::client().map_err(anyhow::Error::msg)?.get(url).timeout(HTTP_LIMIT).send();
    response.and_then(|it| it.error_for_status()).map(drop).map_err(|error| error.without_url().into())
}
