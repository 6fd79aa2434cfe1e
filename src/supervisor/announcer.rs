//! Passes what the monitor finds in one profile on to those outside: to the board that `listen`
//! serves, and to the outbox. While nobody is there to tell, it reads next to nothing.

use std::path::PathBuf;
use std::time::{Duration, Instant};

use anyhow::Result;
use jiff::Timestamp;

use super::events::MonitorEvent;
use super::listen::{Board, Reading};
use super::notifications::Timing;
use super::observation::Observation;
use super::outbox::Outbox;
use super::world::Moment;
use crate::apply::{Journal, unapplied};
use crate::health::{Assessor, Finding, Health, OnDisk, Probation};
use crate::hermes::{CONFIG_FILE, ENV_FILE};
use crate::os::Stamp;
use crate::package::CatalogCopies;
use crate::profile::Profile;
use crate::spec::Settings;
use crate::state::{Feedback, History, Idle, Recipient, Stability, State, SupervisorRecord};

/// Files that were sound, and whose main stamps stand still, are inspected again this often.
const INSPECTION_INTERVAL: Duration = Duration::from_secs(60);

/// Speaks for one profile.
#[derive(Default)]
pub struct Announcer {
    board: Board,
    recipients: Cached<Vec<Recipient>>,
    feedback: Cached<Feedback>,
    history: Cached<History>,
    /// `None` until there is something to send.
    outbox: Option<Outbox>,
    /// As the driver was last told.
    troubles: Vec<String>,
    /// When the files were last found sound, and their stamps then.
    last_sound: Option<(Instant, Vec<Option<Stamp>>)>,
    last_round: Option<Instant>,
    /// What the file declares in vain, while these stamps stay the same.
    unapplied: (Vec<Option<Stamp>>, Option<Finding>),
}

/// What a file held, for as long as its stamp stays the same.
#[derive(Default)]
struct Cached<T> {
    stamp: Option<Stamp>,
    value: T,
}

impl Announcer {
    pub fn new(board: Board) -> Self {
        Self {
            board,
            ..Self::default()
        }
    }

    pub fn is_watched(&self) -> bool {
        self.board.is_served()
    }

    /// After a round of checks. `health` has only what the gateway shows.
    pub fn announce(
        &mut self,
        profile: &Profile,
        assessor: &Assessor,
        health: &Health,
        settings: &Settings,
    ) -> Result<()> {
        self.refresh(&profile.state)?;
        if self.outbox.is_none() && !self.is_watched() {
            return Ok(());
        }
        let state = &profile.state;
        let mut with_files = match self.faults_on_disk(assessor) {
            Some(on_disk) => assessor.assess_gateway(&on_disk),
            None => health.clone(),
        };
        let timing = self.timing(settings);
        self.history
            .refresh(state.history(), || History::load(state))?;
        with_files.harms.extend(self.unapplied(profile, assessor));
        let stability = Stability::load(state)?;
        let probation = Probation::of(state, &assessor.generation.id)?;
        let outage = if health.gateway.is_none() {
            outage(assessor.gateway_state)
        } else {
            None
        };
        let observation = Observation {
            generation: assessor.generation,
            health: &with_files,
            history: &self.history.value,
            stability: &stability,
            hermes: assessor.host.version(),
            is_staged: Journal::load(state)?.is_some(),
            is_on_probation: probation.is_some_and(|it| !it.is_over(&stability)),
            outage: outage.as_deref(),
        };
        if let Some(outbox) = &mut self.outbox {
            outbox.add_messages(profile, &self.recipients.value, Ok(&observation), timing);
            outbox.add_reports(profile, &self.feedback.value, &observation, timing.now)?;
        }
        if self.board.is_served() {
            let unsent = self.outbox.as_ref().map_or(0, Outbox::waiting);
            let reading = Reading::new(&observation, unsent, settings, timing.now);
            self.board.post(&profile.home.profile, Ok(reading));
        }
        Ok(())
    }

    /// After a round that could not be run.
    pub fn announce_failure(&mut self, profile: &Profile, why: &str, settings: &Settings) {
        self.board
            .post(&profile.home.profile, Err("the checks cannot be run"));
        let timing = self.timing(settings);
        // Whoever was to be told before is told, if the files that say so are what cannot be read.
        let _ = self.refresh(&profile.state);
        if let Some(outbox) = &mut self.outbox {
            outbox.add_messages(profile, &self.recipients.value, Err(why), timing);
        }
    }

    /// While the checks pause, the last ones no longer show how things are.
    pub fn announce_pause(&mut self, profile: &Profile, why: &'static str) {
        self.board.post(&profile.home.profile, Err(why));
    }

    /// Gets on with what waits in the outbox.
    pub fn send(&mut self, profile: &Profile, now: Moment) -> Vec<MonitorEvent> {
        let Some(outbox) = &mut self.outbox else {
            return Vec::new();
        };
        let lines = outbox.send(profile, now);
        let mut calls: Vec<_> = lines.into_iter().map(MonitorEvent::Log).collect();
        let troubles = outbox.troubles();
        if troubles != self.troubles {
            for index in 0..troubles.len().max(self.troubles.len()) {
                let subject = format!("sending-{index}");
                calls.push(MonitorEvent::Trouble(subject, troubles.get(index).cloned()));
            }
            self.troubles = troubles;
        }
        calls
    }

    fn refresh(&mut self, state: &State) -> Result<()> {
        self.recipients.refresh(state.remembered_path(), || {
            Ok(state.remembered()?.recipients)
        })?;
        self.feedback
            .refresh(state.history(), || Feedback::load(state))?;
        let recipients = &self.recipients.value;
        let feedback = &self.feedback.value;
        if self.outbox.is_none() && !(recipients.is_empty() && feedback.results.is_empty()) {
            self.outbox = Some(Outbox::open(state)?);
        }
        if let Some(outbox) = &mut self.outbox {
            outbox.keep_only(recipients, feedback, Timestamp::now());
        }
        Ok(())
    }

    /// A pause between rounds, as during an apply, counts for no more than two of them.
    fn timing(&mut self, settings: &Settings) -> Timing {
        let last = self.last_round.replace(Instant::now());
        let elapsed = last.map(|last| last.elapsed()).unwrap_or_default();
        Timing {
            now: Timestamp::now(),
            elapsed: elapsed.min(settings.check_interval.0 * 2),
            patience: settings.notify_after.0,
        }
    }

    fn unapplied(&mut self, profile: &Profile, assessor: &Assessor) -> Option<Finding> {
        let state = &profile.state;
        let stamps = Stamp::of_all([profile.file_path.clone(), state.pointer(), state.history()]);
        if self.unapplied.0 != stamps {
            let found = unapplied(profile, assessor.generation, &self.history.value.holds);
            self.unapplied = (stamps, found);
        }
        self.unapplied.1.clone()
    }

    /// `None` if the files are sound.
    fn faults_on_disk(&mut self, assessor: &Assessor) -> Option<OnDisk> {
        let home = &assessor.home.dir;
        let recall_lists = CatalogCopies::of(assessor.env, assessor.home, Some(assessor.host));
        let mut paths = vec![
            home.join(CONFIG_FILE),
            home.join(ENV_FILE),
            assessor.state.pointer(),
        ];
        paths.extend(recall_lists.watched_paths());
        let stamps = Stamp::of_all(paths);
        if let Some((at, known)) = &self.last_sound
            && *known == stamps
            && at.elapsed() < INSPECTION_INTERVAL
        {
            return None;
        }
        let on_disk = OnDisk::inspect(assessor);
        if on_disk.is_sound() {
            self.last_sound = Some((Instant::now(), stamps));
            None
        } else {
            self.last_sound = None;
            Some(on_disk)
        }
    }
}

impl<T> Cached<T> {
    fn refresh(&mut self, path: PathBuf, load: impl FnOnce() -> Result<T>) -> Result<()> {
        let stamp = Stamp::of(&path);
        if stamp != self.stamp {
            self.value = load()?;
            self.stamp = stamp;
        }
        Ok(())
    }
}

/// Why there is no gateway, unless someone has stopped it.
fn outage(gateway_state: &State) -> Option<String> {
    let record = SupervisorRecord::last(gateway_state)?;
    let ending = record.last_ending?;
    match record.idle? {
        Idle::GivenUp => Some(format!(
            "it cannot start, and is no longer being tried: it {}",
            ending.how
        )),
        Idle::Resting if ending.was_stopped => None,
        Idle::Resting | Idle::Waiting => Some(format!("it is not running: it {}", ending.how)),
    }
}
