//! The last findings in each profile, where the monitors leave them for the server to read. An
//! answer made from them runs no check.

use std::collections::BTreeMap;
use std::sync::atomic::{AtomicBool, Ordering};
use std::sync::{Arc, Mutex, MutexGuard};
use std::time::{Duration, Instant};

use jiff::Timestamp;

use crate::health::Health;
use crate::model::{GatewayState, GenerationId, Label};
use crate::spec::Settings;
use crate::supervisor::observation::Observation;

/// A round may be this late, as when a check waits for a server, before its findings are void.
const LATENESS: Duration = Duration::from_secs(60);

/// One profile's findings, or why there are none.
pub type Entry = Result<Reading, &'static str>;

/// Its clones share one board.
#[derive(Clone, Default)]
pub struct Board {
    entries: Arc<Mutex<BTreeMap<String, Entry>>>,
    is_served: Arc<AtomicBool>,
}

/// What one round of checks found.
#[derive(Clone)]
pub struct Reading {
    pub health: Health,
    pub generation: GenerationId,
    pub hermes: String,
    pub pins_hermes: bool,
    pub restarts: u64,
    pub quarantined: Vec<Label>,
    pub holds: usize,
    pub is_on_probation: bool,
    pub last_rollback: Option<Timestamp>,
    /// The notifications and reports that wait to be sent.
    pub unsent: usize,
    pub at: Timestamp,
    void_from: Instant,
}

impl Board {
    pub fn is_served(&self) -> bool {
        self.is_served.load(Ordering::Relaxed)
    }

    /// Keeps the entries of these profiles, and no others. While it is not served, it keeps none.
    pub fn arrange<'a>(&self, profiles: impl Iterator<Item = &'a String>, is_served: bool) {
        self.is_served.store(is_served, Ordering::Relaxed);
        let mut entries = self.lock();
        let mut earlier = std::mem::take(&mut *entries);
        if is_served {
            for name in profiles {
                let entry = earlier
                    .remove(name)
                    .unwrap_or(Err("it has not been checked yet"));
                entries.insert(name.clone(), entry);
            }
        }
    }

    pub fn post(&self, profile: &str, entry: Entry) {
        if let Some(slot) = self.lock().get_mut(profile) {
            *slot = entry;
        }
    }

    /// As things are now: findings that are too old are left out, and a gateway that has ended
    /// since its round is shown as stopped.
    pub fn read(&self) -> BTreeMap<String, Entry> {
        let mut entries = self.lock().clone();
        for entry in entries.values_mut() {
            let Ok(reading) = entry else { continue };
            if Instant::now() >= reading.void_from {
                *entry = Err("its checks have stalled");
            } else if reading.health.gateway.is_some_and(|it| !it.is_alive()) {
                reading.mark_stopped();
            }
        }
        entries
    }

    fn lock(&self) -> MutexGuard<'_, BTreeMap<String, Entry>> {
        self.entries.lock().expect("no holder panics")
    }
}

impl Reading {
    pub fn new(
        observation: &Observation,
        unsent: usize,
        settings: &Settings,
        now: Timestamp,
    ) -> Self {
        let Observation {
            history, stability, ..
        } = observation;
        let last_rollback = history.events.iter().rfind(|it| it.outcome.went_back());
        Self {
            health: observation.health.clone(),
            generation: observation.generation.id.clone(),
            hermes: observation.hermes.to_owned(),
            pins_hermes: observation.generation.content.hermes.is_some(),
            restarts: stability.restarts,
            quarantined: stability.quarantine.keys().cloned().collect(),
            holds: history.holds.len(),
            is_on_probation: observation.is_on_probation,
            last_rollback: last_rollback.map(|event| event.at),
            unsent,
            at: now,
            void_from: Instant::now() + settings.check_interval.0 + LATENESS,
        }
    }

    fn mark_stopped(&mut self) {
        self.health.state = GatewayState::Stopped;
        self.health.gateway = None;
        for plugin in self.health.plugins.values_mut() {
            plugin.status.healthy = false;
        }
    }
}
