//! Repeats the checks, carries out their remedies, and looks for changes. It has a thread of its own, so that a
//! slow check delays no restart.

use std::collections::BTreeMap;
use std::io::Write;
use std::path::Path;
use std::sync::Arc;
use std::time::{Duration, Instant};

use anyhow::Result;
use jiff::{Timestamp, ZonedDateTime};
use serde_json::Value;

use super::changes::Changes;
use super::errands::Errand;
use super::healing::{Healing, Symptom, Treatment};
use crate::activation::{Health, OnDisk, Receipt, first_change, watched};
use crate::apply::{Journal, Workspace};
use crate::control::Lease;
use crate::edit::atomic;
use crate::hermes::Host;
use crate::model::{GatewayState, Sha256, Tier};
use crate::os::{Stamp, files};
use crate::spec::Settings;
use crate::spec::manifest::template::fill_late;
use crate::spec::manifest::{OnChange, Remedy};
use crate::state::{Generation, History, State};

const LOOK_INTERVAL: Duration = Duration::from_secs(1);
/// Tiers 1 and 2 read every file's stamp, so they are repeated on every twelfth round.
const ROUNDS_PER_INSPECTION: u32 = 12;

type Known = (Vec<Option<Stamp>>, Host, Generation);

/// What the monitor wants of the driver.
pub enum Call {
    Log(String),
    Restart,
    Errand(Errand),
}

pub struct Monitor<'a> {
    workspace: &'a Workspace<'a>,
    epoch: Instant,
    settings: Settings,
    next_round: Duration,
    rounds: u32,
    /// The host and the generation, while these stamps stay the same.
    known: Option<Arc<Known>>,
    changes: Changes,
    healing: Healing,
    followed: BTreeMap<String, Sha256>,
    /// What was last said of the files on disk, and of the monitor's own trouble.
    said: Vec<String>,
    retried: Option<Timestamp>,
    /// When the channels were last due, and how many intervals are to pass until they next are.
    following: (Duration, f64),
}

impl<'a> Monitor<'a> {
    pub fn new(workspace: &'a Workspace<'a>) -> Self {
        Self {
            workspace,
            epoch: Instant::now(),
            settings: workspace.state.settings(),
            next_round: Duration::ZERO,
            rounds: 0,
            known: None,
            changes: Changes::default(),
            healing: Healing::default(),
            followed: BTreeMap::new(),
            said: Vec::new(),
            retried: None,
            following: (Duration::ZERO, jitter()),
        }
    }

    pub fn pause(&self) -> Duration {
        self.settings.check_interval.0.min(LOOK_INTERVAL)
    }

    pub fn look(&mut self) -> Vec<Call> {
        let (workspace, now, mut calls) = (self.workspace, self.epoch.elapsed(), Vec::new());
        if Lease::is_held(&workspace.state) {
            self.healing.begin_again(now);
            return calls;
        }
        if self.changes.has_settled(workspace) {
            (self.settings, self.known) = (workspace.state.settings(), None);
            calls.extend(workspace.remembered_file().exists().then_some(Call::Errand(Errand::Apply)));
        }
        if now - self.following.0 >= self.settings.follow_interval.0.mul_f64(self.following.1) {
            self.following = (now, 0.5 + jitter());
            let follows = Generation::current(&workspace.state)
                .is_ok_and(|it| it.origin.wanted.plugins.values().any(|it| it.follows));
            calls.extend(follows.then_some(Call::Errand(Errand::Follow)));
        }
        if now >= self.next_round {
            self.next_round = now + self.settings.check_interval.0.saturating_sub(Duration::from_millis(50));
            if let Err(error) = self.round(now, &mut calls) {
                self.say_once(vec![format!("cannot check the plugins: {error:#}")], &mut calls);
            }
        }
        calls
    }

    fn round(&mut self, now: Duration, calls: &mut Vec<Call>) -> Result<()> {
        let workspace = self.workspace;
        let known = self.known()?;
        let (_, host, generation) = &*known;
        let (subject, followed) = (workspace.subject(host, generation), watched(generation, OnChange::Prove));
        if let Some(name) = first_change(&self.followed, &followed) {
            calls.push(Call::Log(format!("{name} has changed; proving the plugins again")));
            self.healing.begin_again(now);
        }
        self.followed = followed;
        let health = subject.assess_gateway(&OnDisk::default());
        if self.rounds.is_multiple_of(ROUNDS_PER_INSPECTION) {
            self.inspect(OnDisk::inspect(&subject), calls)?;
        }
        self.rounds = self.rounds.wrapping_add(1);
        if !health.is_ready || health.state == GatewayState::Stale || Lease::is_held(&workspace.state) {
            self.healing.begin_again(now);
            return Ok(());
        }
        let is_staged = Journal::load(&workspace.state)?.is_some();
        for treatment in self.healing.step(symptoms(&health, is_staged), self.settings.max_backoff.0, now) {
            match treatment {
                Treatment::Log(line) => calls.push(Call::Log(line)),
                Treatment::Apply(Remedy::Write { path, json }) => write_control_file(Path::new(&path), &json)?,
                // With no room on the disk, the next gateway could prove no more than this one.
                Treatment::Apply(_) if !has_room(&workspace.state) => {
                    calls.push(Call::Log("not now: the disk is full".into()))
                }
                Treatment::Apply(_) if is_staged => calls.push(Call::Errand(Errand::Settle { takeover: false })),
                Treatment::Apply(_) => calls.push(Call::Restart),
            }
        }
        Ok(())
    }

    fn known(&mut self) -> Result<Arc<Known>> {
        let state = &self.workspace.state;
        let stamps = |host: &Host| {
            [host.stamps(), vec![Stamp::of(&state.pointer()), Stamp::of(&state.remembered_path())]].concat()
        };
        if let Some(known) = self.known.clone().filter(|known| known.0 == stamps(&known.1)) {
            return Ok(known);
        }
        let host = self.workspace.remembered_host()?;
        Ok(self.known.insert(Arc::new((stamps(&host), host, Generation::current(state)?))).clone())
    }

    /// Damaged files are ours to restore. A plugin that someone has disabled is theirs to enable.
    fn inspect(&mut self, on_disk: OnDisk, calls: &mut Vec<Call>) -> Result<()> {
        let state = &self.workspace.state;
        let lines = on_disk.faults.iter().map(|(label, fault)| format!("{label}: {}", fault.error)).collect();
        let is_news = self.say_once(lines, calls);
        let due = History::load(state)?
            .holds
            .iter()
            .filter_map(|hold| hold.retry_at)
            .filter(|at| *at <= Timestamp::now())
            .max();
        if (is_news && on_disk.faults.values().any(|fault| fault.tier == Tier::Installed)) || due > self.retried {
            self.retried = self.retried.max(due);
            calls.push(Call::Errand(Errand::Apply));
        }
        state.log_policy().prune(ZonedDateTime::now().date());
        // An apply reads the receipts of gateways that have died.
        if !Lease::is_held(state) {
            Receipt::sweep(state);
        }
        Ok(())
    }

    fn say_once(&mut self, lines: Vec<String>, calls: &mut Vec<Call>) -> bool {
        let before = calls.len();
        calls.extend(lines.iter().filter(|line| !self.said.contains(line)).cloned().map(Call::Log));
        self.said = lines;
        calls.len() > before
    }
}

/// A staged generation waits for a start. If someone else's start has loaded it, it is to be proven now.
fn symptoms(health: &Health, is_staged: bool) -> BTreeMap<String, Option<Symptom>> {
    let restart = |error: &str| Some(Symptom { error: error.into(), grace: LOOK_INTERVAL, remedy: Remedy::Restart });
    let of_gateway = match (&health.mismatch, is_staged) {
        (Some(why), false) => restart(why),
        (None, true) => restart("it runs a staged generation, which is still to be proven"),
        _ => None,
    };
    let plugins = health.plugins.iter().filter(|_| !is_staged && health.mismatch.is_none()).map(|(label, plugin)| {
        let fault = plugin.fault.as_ref().filter(|fault| fault.tier == Tier::Live || fault.is_final);
        (
            label.clone(),
            fault.map(|fault| Symptom { error: fault.error.clone(), grace: fault.grace, remedy: fault.remedy.clone() }),
        )
    });
    plugins.chain([("the gateway".to_owned(), of_gateway)]).collect()
}

/// From 0 to 1, so that a fleet which started together does not ask together.
fn jitter() -> f64 {
    f64::from(getrandom::u32().unwrap_or(u32::MAX / 2)) / f64::from(u32::MAX)
}

fn has_room(state: &State) -> bool {
    tempfile::tempfile_in(state.run("")).and_then(|mut file| file.write_all(b"room")).is_ok()
}

fn write_control_file(path: &Path, json: &Value) -> Result<()> {
    let text =
        fill_late(&json.to_string(), |name| (name == "now").then(|| Timestamp::now().as_millisecond().to_string()));
    files::create_private_dir(path.parent().unwrap_or(path))?;
    atomic::write_unsynced(path, text.as_bytes(), files::PRIVATE)
}
