//! Has what plugins wrote beside their code follow a change.
//!
//! Data is moved or replaced only while no process has the plugin loaded. An apply writes while the
//! old gateway still runs, so what has to wait is noted on the disk. It is done at the first moment
//! that allows it, which is mostly between two gateways.

use std::collections::BTreeSet;
use std::path::{Path, PathBuf};
use std::time::Duration;

use anyhow::{Context as _, Result};

use crate::edit::{atomic, versioned};
use crate::health::Receipt;
use crate::hermes::Home;
use crate::model::{PackageName, problem};
use crate::os::{FileLock, files, wait_for};
use crate::package::site_data::{Handover, Places, REPLACED_DATA};
use crate::profile::Profile;
use crate::state::tree::{self, Users};
use crate::state::{Generation, State};

pub const LEFTOVERS: &str = "plugin-leftovers";
/// The next gateway waits no longer than this for an apply's steps.
const LOCK_LIMIT: Duration = Duration::from_secs(2);

/// While it lives, no other process moves plugins' data in this home.
pub struct DataChange<'a> {
    profile: &'a Profile,
    _lock: FileLock,
}

impl<'a> DataChange<'a> {
    /// Call it before the current generation may change.
    pub fn begin(profile: &'a Profile) -> Result<Self> {
        let state = &profile.state;
        let change = Self {
            profile,
            _lock: FileLock::take(&lock_path(state), || ())?,
        };
        atomic::remove_leftovers(&state.sites());
        if handover_path(state).exists() {
            change.hand_over(is_any_loaded(state))?;
        }
        let current = Generation::current(state)?;
        if let Some(site) = &current.content.site {
            let mut handover = read_handover(state)?;
            handover.leave(site, plugin_packages(&current));
            versioned::write(&handover_path(state), &handover)?;
        }
        Ok(change)
    }

    /// Does all that can be done now.
    pub fn finish(self) -> Result<()> {
        let state = &self.profile.state;
        self.finish_trees()?;
        if self.hand_over(is_any_loaded(state))? {
            return Ok(());
        }
        // The gateway is restarted anyway, and the data moves then.
        if !is_loaded_besides_gateway(state) {
            return Ok(());
        }
        Err(problem(
            "the plugins' data cannot follow them while a Hermes besides the gateway has them loaded",
            "close `hermes chat` and the dashboard, and run the command again",
        ))
    }

    /// For `uninstall`, which is about to delete the sites, whoever still runs from them.
    pub fn finish_for_good(self) -> Result<()> {
        self.finish_trees()?;
        self.hand_over(false).map(drop)
    }

    fn finish_trees(&self) -> Result<()> {
        let Profile { home, state, .. } = self.profile;
        for folder in tree::unfinished(&home.dir) {
            let path = home.relative(&folder);
            tree::finish(&folder, &leftovers_of(home, &path), &users_of(state, &path))
                .with_context(|| format!("cannot move the data in {}", folder.display()))?;
        }
        Ok(())
    }

    /// False if the current site lacks data that is in use.
    fn hand_over(&self, is_loaded: bool) -> Result<bool> {
        let Profile { home, state, .. } = self.profile;
        let current = Generation::current(state)?;
        let places = Places {
            sites: &state.sites(),
            current: current.content.site.as_deref(),
            leftovers: &home.dir.join(LEFTOVERS),
            can_link: cfg!(unix),
        };
        let mut handover = read_handover(state)?;
        if !is_loaded && handover.keep_only_deleted_links(places.sites) {
            versioned::write(&handover_path(state), &handover)?;
        }
        let is_whole = handover
            .run(&places, plugin_packages(&current), is_loaded)
            .context("cannot have the plugins' data follow them")?;
        if handover.sites.is_empty() {
            files::remove(&handover_path(state))?;
        } else {
            versioned::write(&handover_path(state), &handover)?;
        }
        Ok(is_whole)
    }
}

/// Does what earlier changes had to leave for later, if there is any.
pub fn finish_data_changes(profile: &Profile) -> Result<()> {
    let state = &profile.state;
    if !handover_path(state).exists() && tree::unfinished(&profile.home.dir).is_empty() {
        return Ok(());
    }
    match wait_for(LOCK_LIMIT, || {
        FileLock::try_take(&lock_path(state)).transpose()
    }) {
        Some(lock) => DataChange {
            profile,
            _lock: lock?,
        }
        .finish(),
        None => Ok(()),
    }
}

/// The sites that still hold data which the current one needs.
pub fn sites_with_data(state: &State) -> Result<Vec<PathBuf>> {
    let names = read_handover(state)?.sites;
    Ok(names.iter().map(|name| state.sites().join(name)).collect())
}

/// Where the data of the plugin's folder at `path` waits for its return.
pub fn leftovers_of(home: &Home, path: &Path) -> PathBuf {
    let below_plugins: PathBuf = path.iter().skip(1).collect();
    home.dir.join(LEFTOVERS).join(below_plugins)
}

/// Where the older of two files of one name goes, for the plugin's folder at `path`.
pub fn replaced_data_of(home: &Home, path: &Path) -> PathBuf {
    home.dir.join(LEFTOVERS).join(REPLACED_DATA).join(path)
}

/// Of the plugin's folder at `path`, which has the name of its entry in it.
pub fn users_of(state: &State, path: &Path) -> Users {
    let has_it = |receipt: &Receipt| {
        path.iter()
            .skip(1)
            .any(|name| receipt.entries.contains_key(&*name.to_string_lossy()))
    };
    let receipts = Receipt::live(state).filter(|(_, receipt)| has_it(receipt));
    let processes: Vec<_> = receipts.map(|(process, _)| process).collect();
    Users {
        is_loaded: !processes.is_empty() || Receipt::ensure_all_readable(state).is_err(),
        open_files: processes
            .iter()
            .flat_map(|process| process.open_files())
            .collect(),
    }
}

/// Has the gateway and the processes that run from an earlier site see the same data.
pub fn keep_data_in_step(profile: &Profile) -> Result<()> {
    let state = &profile.state;
    if handover_path(state).exists() && is_loaded_besides_gateway(state) {
        finish_data_changes(profile)?;
    }
    Ok(())
}

fn is_loaded_besides_gateway(state: &State) -> bool {
    Receipt::live(state).any(|(_, it)| !it.is_gateway && !it.is_plugin_host)
}

/// Whether any process has the plugins loaded. A receipt that cannot be read counts as one that has.
fn is_any_loaded(state: &State) -> bool {
    Receipt::live(state).next().is_some() || Receipt::ensure_all_readable(state).is_err()
}

fn plugin_packages(generation: &Generation) -> BTreeSet<PackageName> {
    generation
        .content
        .plugins
        .values()
        .map(|it| it.package.clone())
        .collect()
}

fn read_handover(state: &State) -> Result<Handover> {
    Ok(versioned::read_unless_damaged(&handover_path(state))?.unwrap_or_default())
}

fn handover_path(state: &State) -> PathBuf {
    state.sites().join("handover.json")
}

fn lock_path(state: &State) -> PathBuf {
    state.run("data.lock")
}
