//! Tier 3: what the loader wrote from inside a process.

use std::collections::BTreeMap;
use std::path::{Path, PathBuf};
use std::time::Duration;

use anyhow::Result;
use serde::Deserialize;
use serde_json::{Value, json};

use super::finding::{Finding, Symptom};
use super::load_hints::Need;
use super::observed::ObserverReport;
use crate::edit::versioned;
use crate::hermes::{self, Kind};
use crate::model::{GenerationId, Tier};
use crate::os::{ProcessId, files};
use crate::spec::Remedy;
use crate::state::{Generation, Plugin, State};

/// A gateway that another service has started shows the last one's `running` for a moment, before it
/// loads any plugin.
const INHERITED_STATE: Duration = Duration::from_secs(5);
const FOLDER: &str = "receipts";

/// The process that wrote a file.
#[derive(Clone, PartialEq, Deserialize)]
pub struct Author {
    pid: u32,
    /// Only Linux tells Python these two.
    start: Option<u64>,
    boot: Option<u32>,
    /// When it loaded the generation: in seconds since 1970, and as the machine's uptime.
    pub(super) created: f64,
    pub(super) uptime: Option<f64>,
}

/// One process's own account of the generation and the plugins that it has loaded.
#[derive(Deserialize)]
pub struct Receipt {
    pub author: Author,
    pub is_gateway: bool,
    /// Whether the process is the child that a Hermes with `plugins.isolation` loads plugins in.
    #[serde(default)]
    pub is_plugin_host: bool,
    /// The folder of the runtime that wrote it, if that has one of its own.
    pub runtime: Option<String>,
    pub generation: GenerationId,
    /// As in that generation's content.
    pub loads_as: Option<GenerationId>,
    /// Those that it had loaded before it reloaded. It may still import from their folders.
    #[serde(default)]
    pub earlier_generations: Vec<GenerationId>,
    pub abi: String,
    /// The versions of the host's packages when the process loaded the generation.
    pub packages: BTreeMap<String, String>,
    /// The commit that Hermes's checkout was at then.
    pub revision: Option<String>,
    /// The folder that it imports Hermes's dependencies from.
    pub library: Option<PathBuf>,
    pub entries: BTreeMap<String, ReceiptEntry>,
    /// The awaited texts that the process has logged, the latest last.
    #[serde(default)]
    pub logged: Vec<String>,
    /// The time of each platform's entry that an earlier gateway left in Hermes's state file.
    pub(super) inherited_platforms: Option<BTreeMap<String, String>>,
    pub(super) observed: Option<ObserverReport>,
}

/// How the loading of one entry point went.
#[derive(Deserialize)]
pub struct ReceiptEntry {
    pub state: EntryState,
    pub error: Option<String>,
    pub traceback: Option<String>,
    /// Of one that has failed.
    #[serde(default)]
    pub needs: Vec<Need>,
    #[serde(default)]
    pub hooks: u32,
    /// The platforms that it registered.
    #[serde(default)]
    pub platforms: Vec<String>,
    /// What a memory provider last said of itself.
    pub is_available: Option<bool>,
    /// Where a slow `register` was last seen.
    pub place: Option<String>,
    /// The runtime did not load it, at the supervisor's wish.
    #[serde(default)]
    pub is_left_out: bool,
}

/// How far an entry point's `register` has got.
#[derive(Clone, Copy, PartialEq, Eq, Deserialize)]
#[serde(rename_all = "lowercase")]
pub enum EntryState {
    Loading,
    Loaded,
    Failed,
    /// This Hermes lacks what it would be asked with.
    Unknown,
}

impl Author {
    /// `None` once it has ended.
    pub fn process(&self) -> Option<ProcessId> {
        ProcessId::of(self.pid).filter(|process| self.is(*process))
    }

    pub(super) fn is(&self, process: ProcessId) -> bool {
        self.pid == process.pid
            && match self.start {
                Some(start) => start == process.start && self.boot.unwrap_or(0) == process.boot,
                None => self.created >= process.started_at().as_second() as f64,
            }
    }
}

impl Receipt {
    /// Whether the process has loaded this generation, or one that differs only in what takes no restart.
    pub fn serves(&self, generation: &Generation) -> bool {
        self.generation == generation.id
            || self.loads_as.as_ref().unwrap_or(&self.generation) == generation.loads_as()
    }

    pub fn of(state: &State, process: ProcessId) -> Result<Option<Self>> {
        let path = Self::path_of(state, process.pid);
        Ok(Self::read(&path)?.filter(|receipt| receipt.author.is(process)))
    }

    /// What the observer wrote must not be able to spoil the rest.
    fn read(path: &Path) -> Result<Option<Self>> {
        versioned::read(path).or_else(|_| {
            let Some(mut receipt) = versioned::read::<Value>(path)? else {
                return Ok(None);
            };
            if let Some(observed) = receipt.get_mut("observed")
                && let Err(error) = ObserverReport::deserialize(&*observed)
            {
                let failure = format!("its report cannot be read: {error}");
                let survey = json!({ "agent": [], "plugins": {}, "failure": failure });
                *observed = json!({ "is_started": true, "survey": survey });
            }
            versioned::from_value(receipt, path)
        })
    }

    fn path_of(state: &State, pid: u32) -> PathBuf {
        state.run(FOLDER).join(format!("{pid}.json"))
    }

    /// The gateway's own, together with that of its plugin host.
    pub fn of_gateway(state: &State, gateway: ProcessId) -> Result<Option<Self>> {
        let own = Self::of(state, gateway)?;
        // A command that the agent runs may have a plugin host too, which is then the younger.
        let own_path = Self::path_of(state, gateway.pid);
        let others = Self::paths(state).filter(|path| *path != own_path);
        let hosts = others.filter_map(|path| {
            let receipt = Self::read(&path).ok()??;
            let process = receipt.is_plugin_host.then(|| receipt.author.process())??;
            process.descends_from(gateway).then_some((process, receipt))
        });
        let host = hosts.min_by_key(|(process, _)| process.start);
        Ok(match (own, host) {
            (Some(own), Some((_, host))) => Some(own.with_plugin_host(host)),
            (own, host) => own.or(host.map(|(_, receipt)| receipt)),
        })
    }

    fn with_plugin_host(mut self, host: Self) -> Self {
        if host.generation != self.generation {
            return self;
        }
        for (name, entry) in host.entries {
            if entry.state == EntryState::Failed || !self.entries.contains_key(&name) {
                self.entries.insert(name, entry);
            }
        }
        self.logged.extend(host.logged);
        if let (Some(own), Some(hosts)) = (&mut self.observed, host.observed) {
            own.calls.extend(hosts.calls);
        }
        self
    }

    /// Fails if the receipt of a live process cannot be read, since then it is not known which
    /// generations are in use.
    pub fn ensure_all_readable(state: &State) -> Result<()> {
        for path in files::list(&state.run(FOLDER))? {
            let pid = files::name_of(&path)
                .strip_suffix(".json")
                .and_then(|pid| pid.parse().ok());
            if let Some(process) = pid.and_then(ProcessId::of) {
                Self::of(state, process)?;
            }
        }
        Ok(())
    }

    /// Those of ended processes too.
    pub fn all(state: &State) -> impl Iterator<Item = Self> {
        Self::paths(state).filter_map(|path| Self::read(&path).ok()?)
    }

    /// Those of the processes that still run.
    pub fn live(state: &State) -> impl Iterator<Item = (ProcessId, Self)> {
        Self::all(state).filter_map(|receipt| Some((receipt.author.process()?, receipt)))
    }

    fn paths(state: &State) -> impl Iterator<Item = PathBuf> {
        files::json_files(&state.run(FOLDER))
    }

    /// Deletes all but those of the live processes that `stays` picks.
    pub fn sweep(state: &State, stays: impl Fn(ProcessId) -> bool) -> std::io::Result<()> {
        for receipt in Self::all(state) {
            if !receipt.author.process().is_some_and(&stays) {
                files::remove(&Self::path_of(state, receipt.author.pid))?;
            }
        }
        Ok(())
    }

    /// Hermes loads plugins before it calls itself ready, so by then a missing entry is a failure.
    /// Providers are looked up a moment later, by our hook.
    pub fn finding(&self, plugin: &Plugin, is_ready: bool) -> Option<Finding> {
        let finding = |(name, entry): (&String, &hermes::Entry)| match self.entries.get(name) {
            Some(ReceiptEntry {
                state: EntryState::Loaded,
                ..
            }) => None,
            Some(ReceiptEntry {
                is_left_out: true, ..
            }) => Some(Finding {
                symptom: Symptom::LeftOut,
                remedy: Remedy::Restart,
                grace: Duration::ZERO,
                ..Finding::certain(
                    Tier::Loaded,
                    "this gateway was started without it",
                    "run `hermesctl restart`",
                )
            }),
            Some(ReceiptEntry {
                state: EntryState::Failed,
                error,
                ..
            }) => Some(Finding {
                is_certain: true,
                ..Finding::for_now(Tier::Loaded, error.clone().unwrap_or_default())
            }),
            Some(ReceiptEntry {
                state: EntryState::Unknown,
                error,
                ..
            }) => Some(Finding {
                hint: Some(
                    "upgrade hermesctl; until then it changes nothing because of this".into(),
                ),
                ..Finding::unknown(Tier::Loaded, error.as_deref().unwrap_or_default())
            }),
            None if is_ready && entry.kind == Kind::General => Some(self.not_tried(name)),
            _ => Some(Finding::for_now(
                Tier::Loaded,
                format!("the gateway has not finished loading `{name}`"),
            )),
        };
        plugin
            .entries
            .iter()
            .filter_map(finding)
            .min_by_key(|finding| !finding.is_certain)
    }

    fn not_tried(&self, name: &str) -> Finding {
        let refusal = self.observed.as_ref().and_then(|it| it.refusals.get(name));
        let error = match refusal {
            Some(refusal) => format!("Hermes did not load `{name}`: {}", refusal.error),
            None => format!("the gateway started without loading `{name}`"),
        };
        let hint = "run `hermesctl apply`; if that does not help, see Hermes's logs/errors.log";
        let finding = Finding::certain(Tier::Loaded, error, hint);
        if self.observed.as_ref().is_some_and(|it| it.is_started) {
            return finding;
        }
        Finding {
            is_certain: false,
            grace: INHERITED_STATE,
            ..finding
        }
    }
}
