//! Tier 3: what the loader wrote from inside a process.

use std::collections::BTreeMap;
use std::path::PathBuf;

use serde::Deserialize;

use super::Fault;
use crate::edit::versioned;
use crate::hermes::{self, Kind};
use crate::model::{GenerationId, Tier};
use crate::os::{ProcessId, files};
use crate::state::{Plugin, State};

const FOLDER: &str = "receipts";

/// The process that wrote a file.
#[derive(Deserialize)]
pub struct Author {
    pid: u32,
    /// Only Linux tells Python these two.
    start: Option<u64>,
    boot: Option<u32>,
    /// When it loaded the generation, in seconds since 1970.
    pub created: f64,
}

#[derive(Deserialize)]
pub struct Receipt {
    pub author: Author,
    pub is_gateway: bool,
    pub generation: GenerationId,
    pub abi: String,
    /// The versions of the host's packages when the process loaded the generation.
    pub packages: BTreeMap<String, String>,
    pub entries: BTreeMap<String, Entry>,
    /// The awaited texts that the process has logged, the latest last.
    #[serde(default)]
    pub logged: Vec<String>,
}

#[derive(Deserialize)]
pub struct Entry {
    pub state: EntryState,
    pub error: Option<String>,
    pub traceback: Option<String>,
    #[serde(default)]
    pub hooks: u32,
    /// The platforms that it registered.
    #[serde(default)]
    pub platforms: Vec<String>,
    /// What a memory provider last said of itself.
    pub is_available: Option<bool>,
    /// Where a slow `register` was last seen.
    pub place: Option<String>,
}

#[derive(Clone, Copy, PartialEq, Eq, Deserialize)]
#[serde(rename_all = "lowercase")]
pub enum EntryState {
    Loading,
    Loaded,
    Failed,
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
    pub fn of(state: &State, process: ProcessId) -> Option<Self> {
        let path = state.run(FOLDER).join(format!("{}.json", process.pid));
        versioned::read_disposable::<Self>(&path).filter(|receipt| receipt.author.is(process))
    }

    /// Those of ended processes too.
    pub fn all(state: &State) -> Vec<(PathBuf, Self)> {
        let paths = files::children(&state.run(FOLDER))
            .into_iter()
            .filter(|path| path.extension().is_some_and(|it| it == "json"));
        paths.filter_map(|path| Some((path.clone(), versioned::read_disposable(&path)?))).collect()
    }

    /// Deletes those of ended processes, and gives the rest.
    pub fn sweep(state: &State) -> Vec<Self> {
        let (live, ended): (Vec<_>, Vec<_>) =
            Self::all(state).into_iter().partition(|(_, it)| it.author.process().is_some());
        ended.iter().for_each(|(path, _)| drop(std::fs::remove_file(path)));
        live.into_iter().map(|(_, receipt)| receipt).collect()
    }

    /// Hermes loads plugins before it calls itself ready, so by then a missing entry is a failure. Providers
    /// are looked up a moment later, by our hook.
    pub(super) fn fault(&self, plugin: &Plugin, is_ready: bool) -> Option<Fault> {
        let fault = |(name, entry): (&String, &hermes::Entry)| match self.entries.get(name) {
            Some(Entry { state: EntryState::Loaded, .. }) => None,
            Some(Entry { state: EntryState::Failed, error, .. }) => {
                Some(Fault { is_final: true, ..Fault::for_now(Tier::Loaded, error.clone().unwrap_or_default()) })
            }
            None if is_ready && entry.kind == Kind::General => Some(Fault::certain(
                Tier::Loaded,
                format!("the gateway started without loading `{name}`"),
                "run `hermesctl apply`; if that does not help, see Hermes's logs/errors.log",
            )),
            _ => Some(Fault::for_now(Tier::Loaded, format!("the gateway has not finished loading `{name}`"))),
        };
        plugin.entries.iter().filter_map(fault).min_by_key(|fault| !fault.is_final)
    }
}
