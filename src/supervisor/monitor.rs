//! Repeats the checks, carries out their remedies, and looks for changes. It has a thread of its
//! own, so that a slow check delays no restart.

use std::collections::BTreeMap;

use std::panic::AssertUnwindSafe;
use std::path::Path;
use std::rc::Rc;
use std::sync::Arc;
use std::time::{Duration, Instant};

use anyhow::Result;
use jiff::{Timestamp, ZonedDateTime};
use serde_json::Value;

use super::announcer::Announcer;
use super::changes::Changes;
use super::events::MonitorEvent;
use super::jobs::Job;
use super::listen::Board;
use super::probation::{ProbationJudge, gone_back_in_vain};
use super::remedies::{Remedies, Treatment};
use super::triage::{LOOK_INTERVAL, triage};
use super::world::Event;
use crate::apply::{Journal, keep_data_in_step, restore};
use crate::edit::atomic;
use crate::health::{
    Assessor, Baseline, Finding, Health, OnDisk, Probation, Receipt, Survey, Symptom, first_change,
    watched,
};
use crate::hermes::{Home, Host, HostMark, Updater};
use crate::lifecycle::Lease;
use crate::model::{GatewayState, Reporter, Sha256, Tier, explain};
use crate::os::{FileLock, ProcessId, Stamp, fail, files};
use crate::package::Flaw;
use crate::profile::{Context, Profile};
use crate::spec::{ListenAddress, OnChange, Remedy, Settings, fill_late};
use crate::state::{Generation, History, Stability, Wanted};

/// Tiers 1 and 2 read every file's stamp, so they are repeated on every twelfth round.
const ROUNDS_PER_INSPECTION: u32 = 12;

type Known = (Vec<Option<Stamp>>, Host, Generation);

/// Watches one profile.
pub struct Monitor<'a> {
    context: Rc<Context<'a>>,
    epoch: Instant,
    settings: Settings,
    next_round: Duration,
    rounds: u32,
    /// The host and the generation, while these stamps stay the same.
    known: Option<Arc<Known>>,
    changes: Changes,
    remedies: Remedies,
    /// By the id of each running probation.
    judges: BTreeMap<u64, ProbationJudge>,
    announcer: Announcer,
    trouble: Option<String>,
    /// The stamps of our own files at the last round, and when they were last found sound.
    own_files: (Vec<Option<Stamp>>, Vec<Option<Stamp>>),
    followed: BTreeMap<String, Sha256>,
    /// What was last said of the files on disk.
    said: Vec<String>,
    retried: Option<Timestamp>,
    /// The changed Hermes, and its gateway, that a review was last asked for.
    reviewed: Option<(HostMark, Option<ProcessId>)>,
    /// When the channels were last due, and how many intervals are to pass until they next are.
    following: (Duration, f64),
    /// What this look has for the driver so far.
    calls: Vec<MonitorEvent>,
}

impl<'a> Monitor<'a> {
    pub fn new(profile: Profile, report: &'a dyn Reporter, board: Board) -> Self {
        Self {
            settings: profile.state.settings(),
            context: Rc::new(Context::new(profile, report)),
            epoch: Instant::now(),
            next_round: Duration::ZERO,
            rounds: 0,
            known: None,
            changes: Changes::default(),
            remedies: Remedies::default(),
            judges: BTreeMap::new(),
            announcer: Announcer::new(board),
            trouble: None,
            own_files: Default::default(),
            followed: BTreeMap::new(),
            said: Vec::new(),
            retried: None,
            reviewed: None,
            following: (Duration::ZERO, jitter()),
            calls: Vec::new(),
        }
    }

    pub fn home(&self) -> &Home {
        &self.context.profile.home
    }

    pub fn listen_address(&self) -> Option<ListenAddress> {
        self.settings.listen
    }

    /// Why the checks must pause.
    fn interruption(&self) -> Option<&'static str> {
        if self.is_leased() {
            Some("an apply is at work")
        } else {
            Updater::marked(self.home()).map(|_| "Hermes is being updated")
        }
    }

    /// Whether an apply, in any profile of the gateway, is at work.
    fn is_leased(&self) -> bool {
        Lease::is_held(&self.context.profile.gateway_profile().state)
    }

    pub fn pause(&self) -> Duration {
        self.settings.check_interval.0.min(LOOK_INTERVAL)
    }

    /// A panic costs one look. It is reported, and the checks go on.
    pub fn look(&mut self) -> Vec<MonitorEvent> {
        if let Err(panic) = std::panic::catch_unwind(AssertUnwindSafe(|| self.look_once())) {
            let why = panic
                .downcast_ref::<String>()
                .map(String::as_str)
                .or(panic.downcast_ref::<&str>().copied())
                .unwrap_or("it panicked");
            self.note_trouble(Some(format!("hermesctl has a bug: {why}")));
        }
        std::mem::take(&mut self.calls)
    }

    fn note_trouble(&mut self, why: Option<String>) {
        let trouble = why.map(|why| format!("cannot check the plugins: {why}"));
        if let Some(why) = &trouble {
            self.announcer
                .announce_failure(&self.context.profile, why, &self.settings);
        }
        if self.trouble != trouble {
            self.calls.extend(trouble.clone().map(MonitorEvent::Log));
            self.calls
                .push(MonitorEvent::Trouble("checks".into(), trouble.clone()));
            self.trouble = trouble;
        }
    }

    /// Only once they stand still, since a home that is being deleted or restored looks damaged
    /// too.
    fn mend_own_files(&mut self) -> Result<()> {
        let stamps = Stamp::of_all(restore::essential_files(&self.context.profile.state));
        let (last, sound) = &mut self.own_files;
        if stamps == *last && stamps != *sound {
            restore::run_if_due(&self.context)?;
            sound.clone_from(&stamps);
        }
        *last = stamps;
        Ok(())
    }

    fn look_once(&mut self) {
        let context = &*self.context.clone();
        let now = self.epoch.elapsed();

        // The home is being deleted, or someone has deleted our folder. The driver sees to both.
        if !context
            .profile
            .gateway_profile()
            .state
            .supervisor_lock()
            .exists()
        {
            return;
        }
        if let Some(why) = self.interruption() {
            self.remedies.begin_again();
            self.announcer.announce_pause(&context.profile, why);
            if self.announcer.is_watched() {
                self.next_round = now;
            }
            return self
                .calls
                .extend(self.announcer.send(&context.profile, now));
        }
        if self.changes.has_changed(context) {
            self.settings = context.profile.state.settings();
            self.known = None;
            self.calls
                .push(MonitorEvent::FileStill(self.changes.file_stamp()));
            if context.profile.state.file_path().exists() {
                self.calls.push(MonitorEvent::Job(Job::Apply));
            }
        }
        if now - self.following.0 >= self.settings.follow_interval.0.mul_f64(self.following.1) {
            self.following = (now, 0.5 + jitter());
            let generation = Generation::current(&context.profile.state);
            if generation.is_ok_and(|it| has_something_to_ask(context, &it.origin.wanted)) {
                self.calls.push(MonitorEvent::Job(Job::Follow));
            }
        }
        if now >= self.next_round {
            self.next_round = now
                + self
                    .settings
                    .check_interval
                    .0
                    .saturating_sub(Duration::from_millis(50));
            let trouble = self
                .mend_own_files()
                .and_then(|()| self.round(now))
                .err()
                .map(|error| format!("{error:#}"));
            self.note_trouble(trouble);
        }
        self.calls
            .extend(self.announcer.send(&context.profile, now));
    }

    fn round(&mut self, now: Duration) -> Result<()> {
        let context = &*self.context.clone();
        fail::point("monitor", Path::new(""));
        let known = self.known()?;
        let (_, host, generation) = &*known;
        let assessor = Assessor::new(&context.profile, host, generation);
        let followed = watched(generation, OnChange::Prove);
        if let Some(name) = first_change(&self.followed, &followed) {
            self.calls.push(MonitorEvent::Log(format!(
                "{name} has changed; proving the plugins again"
            )));
            self.remedies.begin_again();
        }
        self.followed = followed;
        let mut health = assessor.assess_gateway(&OnDisk::default());
        let has_failure =
            health.mismatch.is_some() || health.plugins.values().any(|it| it.has_failed());
        if health.is_ready && has_failure {
            health = assessor.assess_gateway(&OnDisk::turned_off(&assessor));
        }
        self.treat(&assessor, &health, now)?;
        if health
            .plugins
            .values()
            .any(|it| !it.always_raising().is_empty())
        {
            let holds = History::load(&context.profile.state)?.holds;
            let jobs = gone_back_in_vain(&holds, &health).map(Job::ReleaseHolds);
            self.calls.extend(jobs.map(MonitorEvent::Job));
        }
        self.announcer
            .announce(&context.profile, &assessor, &health, &self.settings)?;
        keep_data_in_step(&context.profile)
    }

    /// Judges the probation, and carries out the remedies that are due.
    fn treat(&mut self, assessor: &Assessor, health: &Health, now: Duration) -> Result<()> {
        let context = &*self.context.clone();
        let Assessor {
            host, generation, ..
        } = *assessor;
        if self.rounds.is_multiple_of(ROUNDS_PER_INSPECTION) {
            self.inspect(OnDisk::inspect(assessor))?;
        }
        self.rounds = self.rounds.wrapping_add(1);
        let is_judgeable = matches!(health.state, GatewayState::Running | GatewayState::Mismatch);
        // A restart does not help a profile that Hermes has its reasons not to serve.
        if !health.is_ready || !is_judgeable || self.is_leased() || assessor.is_turned_away() {
            self.remedies.begin_again();
            return Ok(());
        }
        let is_staged = Journal::load(&context.profile.state)?.is_some();
        let proven = Baseline::stored(&context.profile.state)?;
        if !is_staged && health.is_up() && health.survey != Survey::Pending {
            let worse = self.judge_probation(generation, health, now)?;
            self.calls.extend(worse.map(MonitorEvent::Event));
            if proven
                .as_ref()
                .is_some_and(|it| it.host_change(host).is_some())
            {
                let review = Some((host.mark(), health.gateway));
                if std::mem::replace(&mut self.reviewed, review.clone()) != review {
                    self.calls.push(MonitorEvent::Job(Job::Review));
                }
            } else {
                self.keep_baseline(assessor, health, proven.as_ref())?;
            }
        }
        let findings = triage(health, is_staged, proven.as_ref());
        for treatment in self
            .remedies
            .step(findings, self.settings.max_backoff.0, now)
        {
            match treatment {
                Treatment::Log(line) => self.calls.push(MonitorEvent::Log(line)),
                Treatment::Apply(Remedy::Write { path, json }) => {
                    write_control_file(Path::new(&path), &json)?
                }
                Treatment::Apply(_) => match self.obstacle_to_restart(assessor, health)? {
                    Some(why) => self
                        .calls
                        .push(MonitorEvent::Log(format!("not now: {why}"))),
                    None if is_staged => self
                        .calls
                        .push(MonitorEvent::Job(Job::Settle { takeover: false })),
                    None => self.calls.push(MonitorEvent::Restart),
                },
            }
        }
        Ok(())
    }

    fn judge_probation(
        &mut self,
        generation: &Generation,
        health: &Health,
        now: Duration,
    ) -> Result<Option<Event>> {
        let profile = &self.context.profile;
        let stability = Stability::load(&profile.state)?;
        if !stability.has_running_probation() {
            self.judges.clear();
            return Ok(None);
        }
        let mut running = Probation::in_force(&profile.state, &generation.id)?;
        running.retain(|probation| {
            let progress = stability.progress_of(probation.id);
            progress.is_some_and(|progress| progress.result.is_none())
        });
        let settings = Probation::settings_of(&profile.home);
        for probation in running.iter().rev() {
            let is_edited = settings.is_none() || settings != probation.settings;
            let judge = self.judges.entry(probation.id).or_default();
            if let Some(failure) = judge.step(probation, health, is_edited, now)
                && Updater::find(&profile.home).is_none()
            {
                return Ok(Some(Event::Worse {
                    probation: probation.id,
                    plugin: failure.plugin().map(|label| match profile.served_name() {
                        Some(served) => Stability::served_label(served, label),
                        None => label.clone(),
                    }),
                    reason: profile
                        .gateway_redactor()
                        .hide_secrets(&format!("on probation, {}", failure.message)),
                }));
            }
        }
        Ok(None)
    }

    /// Notes what has begun to work since the proof, so that its loss is noticed too.
    fn keep_baseline(
        &self,
        assessor: &Assessor,
        health: &Health,
        proven: Option<&Baseline>,
    ) -> Result<()> {
        let Assessor {
            state,
            generation,
            host,
            ..
        } = *assessor;
        if proven != Some(&Baseline::updated(proven, &generation.id, health))
            && !generation.is_empty()
            && let Some(_lock) = FileLock::try_take(&state.apply_lock())?
            && Generation::current_id(state)? == generation.id
        {
            Baseline::store(state, &generation.id, health, host)?;
        }
        Ok(())
    }

    /// Why the next gateway would do worse than the one that is running.
    fn obstacle_to_restart(
        &mut self,
        assessor: &Assessor,
        health: &Health,
    ) -> Result<Option<String>> {
        if let Some(updater) = Updater::find(assessor.home) {
            return Ok(Some(format!("{updater} is at work")));
        }
        if !files::has_room(&assessor.state.run("")) {
            return Ok(Some("the disk is full".into()));
        }
        let on_disk = OnDisk::inspect(assessor);
        let config = on_disk.config.as_ref().or(health.config());
        let config = config.and_then(|config| config.complaint());
        let own = on_disk
            .own_flaw
            .clone()
            .map(|(Flaw::Damaged(why) | Flaw::Unreadable(why))| why);
        self.inspect(on_disk)?;
        Ok(config
            .or(own)
            .or_else(|| Some(explain(&assessor.ensure_hermes_starts().err()?).0)))
    }

    fn known(&mut self) -> Result<Arc<Known>> {
        let state = &self.context.profile.state;
        let gateway_state = &self.context.profile.gateway_profile().state;
        let mut own_files = self.context.profile.pointers();
        own_files.extend([state.remembered_path(), gateway_state.remembered_path()]);
        let stamps = |host: &Host| Stamp::of_all(host.stamped_paths().iter().chain(&own_files));
        if let Some(known) = self
            .known
            .clone()
            .filter(|known| known.0 == stamps(&known.1))
        {
            return Ok(known);
        }
        let host = self.context.profile.remembered_host()?;
        Ok(self
            .known
            .insert(Arc::new((stamps(&host), host, Generation::current(state)?)))
            .clone())
    }

    /// Damaged files are ours to restore. A plugin that someone has disabled or removed stays so.
    fn inspect(&mut self, on_disk: OnDisk) -> Result<()> {
        let context = self.context.clone();
        let state = &context.profile.state;
        let mut lines: Vec<_> = on_disk
            .findings
            .iter()
            .map(|(label, finding)| format!("{label}: {}", finding.evidence))
            .collect();
        let is_damaged = |finding: &Finding| {
            finding.tier == Tier::Installed && finding.symptom == Symptom::Fails
        };
        let mut needs_repair = on_disk.findings.values().any(is_damaged);
        if let Some(Flaw::Damaged(why)) = on_disk.own_flaw {
            lines.push(why);
            needs_repair = true;
        }
        let is_news = self.say_once(lines);
        let due = History::load(state)?
            .holds
            .iter()
            .filter_map(|hold| hold.retry_at)
            .filter(|at| *at <= Timestamp::now())
            .max();
        if (is_news && needs_repair) || due > self.retried {
            self.retried = self.retried.max(due);
            self.calls.push(MonitorEvent::Job(Job::Apply));
        }
        state.log_policy().prune(ZonedDateTime::now().date());
        // An apply reads the receipts of gateways that have died.
        if !self.is_leased() {
            let _ = Receipt::sweep(state, |_| true);
        }
        Ok(())
    }

    /// Says whether any of the lines is new.
    fn say_once(&mut self, lines: Vec<String>) -> bool {
        let said = std::mem::replace(&mut self.said, lines.clone());
        let news: Vec<_> = lines.into_iter().filter(|it| !said.contains(it)).collect();
        let is_news = !news.is_empty();
        self.calls.extend(news.into_iter().map(MonitorEvent::Log));
        is_news
    }
}

/// Whether a channel is followed, or the recall list is due.
fn has_something_to_ask(context: &Context, wanted: &Wanted) -> bool {
    wanted.plugins.values().any(|plugin| plugin.follows)
        || (wanted.has_published_folder() && context.catalog_copies(None).is_due())
}

/// From 0 to 1, so that a fleet which started together does not ask together.
fn jitter() -> f64 {
    f64::from(getrandom::u32().unwrap_or(u32::MAX / 2)) / f64::from(u32::MAX)
}

fn write_control_file(path: &Path, json: &Value) -> Result<()> {
    let text = fill_late(&json.to_string(), |name| {
        (name == "now").then(|| Timestamp::now().as_millisecond().to_string())
    });
    files::create_private_dir(path.parent().unwrap_or(path))?;
    atomic::write_unsynced(path, text.as_bytes(), files::PRIVATE)
}
