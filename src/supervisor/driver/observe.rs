//! What the driver reads of the gateway and the home, before the state machine decides.

use std::time::{Duration, Instant};

use super::Driver;
use crate::apply::Journal;
use crate::health::{Heartbeat, Receipt, Turns, frozen_by};
use crate::hermes::{DEFAULT_PROFILE, Updater, gateway, service_names};
use crate::lifecycle::Lease;
use crate::model::{Item, Label, Manager};
use crate::os::{ProcessId, Stamp};
use crate::profile::Profile;
use crate::service::{self, Ownership};
use crate::state::{Generation, RunsUnder};
use crate::supervisor::jobs::{Job, Task};
use crate::supervisor::world::{End, Event};

/// Looking for another service runs a program, except under systemd.
const SERVICE_INTERVAL: Duration =
    Duration::from_secs(if cfg!(target_os = "linux") { 2 } else { 30 });

impl Driver<'_> {
    pub(super) fn notice(&mut self) -> Option<Event> {
        let Profile { env, home, .. } = &self.context.profile;
        if let Some((process, _)) = self.machine.gateway() {
            return (!self.has_child && !process.is_alive()).then(|| self.ended(None));
        }
        // A child of the last supervisor may not have written its pid yet.
        let child = self.record.child.filter(|child| child.is_alive());
        let process =
            child.or_else(|| gateway::find(home).filter(|found| Some(*found) != self.inner))?;
        let owner = if child.is_some() {
            Ownership::Ours
        } else {
            service::ownership(&self.context.profile.state.launch_env(env), home, process)
        };
        if self
            .record
            .watched
            .as_ref()
            .is_none_or(|(known, _)| *known != process)
        {
            self.record.watched = Some((process, self.watched()));
        }
        self.inner = None;
        // Whoever waits for a new gateway gets this one, which is not ours to replace.
        if self.machine.owes_start() && matches!(owner, Ownership::Manual { .. }) {
            self.record.launches += 1;
        }
        self.launch = self.record.launches;
        self.last_owner = None;
        self.tracked_since = Some(process.started_at());
        Some(Event::Found(process, owner))
    }

    pub(super) fn observe(&mut self, event: &Event) {
        let Profile {
            env, home, state, ..
        } = &self.context.profile;
        let stamp = Stamp::of(&state.remembered_path());
        if self.settings_stamp != stamp
            && let Ok(remembered) = state.remembered()
        {
            self.settings_stamp = stamp;
            self.world.settings = remembered.settings;
            self.launch_env = state.launch_env(env);
        }
        // What one profile has staged must not end the watch over another's plugins.
        let is_committed =
            |it: &Profile| it.state.pointer().exists() && !it.state.journal().exists();
        self.world.is_staged = self.has_journal() && !self.profiles().any(is_committed);
        // Looking through all processes costs too much for each tick.
        self.world.is_updating = match event {
            Event::Ended {
                end: End::Crash(..),
                ..
            } => Updater::find(home).is_some(),
            _ => Updater::marked(home).is_some(),
        };
        self.generation_reader.refresh(
            &self.context.profile,
            &self.roster.served,
            &mut self.world.generation,
        );
        let tracked = if matches!(event, Event::Ended { .. }) {
            None
        } else {
            self.machine.gateway()
        };
        if let Some((process, owner)) = tracked {
            self.inner = self
                .inner
                .or_else(|| gateway::find(home).filter(|found| found.descends_from(process)));
            if let Ownership::Service(service) = owner {
                self.last_owner = Some((
                    service.clone(),
                    process
                        .parent()
                        .or(self.last_owner.take().and_then(|(_, parent)| parent)),
                ));
            }
        }
        let inner = tracked.and(self.inner);
        // Each profile with plugins of ours beats, and any of them shows that the gateway is alive.
        let beats = self
            .profiles()
            .filter_map(|it| Heartbeat::of(&it.state, inner?));
        self.world.beat = beats.map(|beat| beat.count).reduce(u64::wrapping_add);
        // Our hook beats only in a gateway that has started, which tells even where Hermes's state
        // file does not.
        let has_started = self.world.is_ready || self.world.beat.is_some();
        let is_ready = inner.is_some_and(|inner| has_started || gateway::is_ready(home, inner));
        if let Some(inner) = inner
            && is_ready
            && !self.world.is_ready
        {
            let listed = gateway::served_profiles(home, inner, false);
            self.record.is_forced =
                home.profile != DEFAULT_PROFILE && listed.iter().any(|it| it == DEFAULT_PROFILE);
        }
        self.world.is_ready = is_ready;
        self.world.hindrance = match tracked {
            Some((process, _)) if self.machine.is_late(&self.world.settings) => {
                self.hindrance_watch.look(inner.unwrap_or(process))
            }
            _ => None,
        };
        self.world.frozen_by = match inner {
            Some(inner) if self.machine.is_late(&self.world.settings) => self.frozen_by(inner),
            _ => None,
        };
        let may_restart = matches!(event, Event::Restart { .. } | Event::Quit)
            || self.machine.is_waiting_for_turns()
            || self.service.is_some();
        let turns = match inner {
            Some(inner) if may_restart => {
                Turns::of(home, self.profiles().map(|it| &it.state), inner)
            }
            _ => Turns::default(),
        };
        self.world.turns = turns.running;
        self.world.has_hung_turn = turns.hung > 0;
        // Windows has no signal to ask for it with.
        self.world.drain_limit = if cfg!(unix) {
            turns.drain_limit()
        } else {
            Duration::ZERO
        };

        if !matches!(event, Event::Tick | Event::Spawned(_))
            || self
                .service_seen
                .is_none_or(|at| at.elapsed() >= SERVICE_INTERVAL)
        {
            self.service = service::enabled_service(&self.launch_env, home);
            self.service_seen = Some(Instant::now());
        }
        // An owner that cannot be asked whether it will start the next gateway is presumed to,
        // while it lives.
        let is_asked = matches!(event, Event::Start | Event::Restart { .. });
        self.last_owner.take_if(|(owner, parent)| {
            let can_be_asked = service_names(env, home, owner.manager).contains(&owner.name);
            let is_taken = || {
                state
                    .remembered()
                    .is_ok_and(|remembered| remembered.taken.contains(owner))
            };
            tracked.is_none()
                && ((is_asked && can_be_asked)
                    || !parent.is_some_and(ProcessId::is_alive)
                    || is_taken())
        });
        self.world.service_needs_prompting = self
            .service
            .as_ref()
            .is_some_and(|service| service.manager == Manager::Tasks);
        let has_gateway = tracked.is_some();
        let is_served =
            !has_gateway && !self.record.is_forced && self.context.profile.find_server().is_some();
        if is_served && !self.is_served {
            self.machine
                .jobs
                .add(Task::new(&home.profile, Job::JoinServer));
        }
        self.is_served = is_served;
        let is_anothers_turn = || {
            self.last_owner.is_some()
                || (self.machine.wants_gateway() && gateway::runs_elsewhere(home))
        };
        self.world.has_service =
            self.service.is_some() || is_served || (!has_gateway && is_anothers_turn());
        if !matches!(event, Event::Tick | Event::Ended { .. })
            || self.world.stop_allowance.is_zero()
        {
            self.world.stop_allowance = gateway::stop_allowance(home);
        }
        self.world.is_leased = Lease::is_held(state);
        if !self.world.is_leased {
            self.settle_journals(has_gateway);
        }
    }

    fn frozen_by(&self, process: ProcessId) -> Option<(Label, Item)> {
        self.profiles().find_map(|Profile { home, state, .. }| {
            let (label, hook) = frozen_by(state, process)?;
            Some((self.in_gateway(&home.profile, label), hook))
        })
    }

    /// An apply that died is undone at once. A staged one is proven or reverted before any gateway
    /// starts with it. A journal that cannot be settled waits for its next try, so that it does not
    /// keep the gateway down.
    fn settle_journals(&mut self, has_gateway: bool) {
        if self.record.runs_under == RunsUnder::Trial {
            return;
        }
        let now = self.epoch.elapsed();
        for profile in self.machine.jobs.take_due_settlings(now) {
            self.settled_journals.remove(&profile);
        }
        let is_about_to_start =
            !has_gateway && self.machine.wants_gateway() && !self.world.has_service;
        for Profile { home, state, .. } in
            std::iter::once(&self.context.profile).chain(&self.roster.served)
        {
            let stamp = Stamp::of(&state.journal());
            let is_due = || {
                Journal::load(state)
                    .ok()
                    .flatten()
                    .is_some_and(|journal| journal.needs_settling() || is_about_to_start)
            };
            if stamp.is_some()
                && self.settled_journals.get(&home.profile) != Some(&stamp)
                && is_due()
            {
                self.settled_journals.insert(home.profile.clone(), stamp);
                let task = Task::new(&home.profile, Job::Settle { takeover: false });
                // During an update, a job at the end of the queue would wait for the updater.
                if self.world.is_updating {
                    self.machine.jobs.add_first(task);
                } else {
                    self.machine.jobs.add(task);
                }
            }
        }
    }

    fn has_journal(&self) -> bool {
        self.profiles().any(|it| it.state.journal().exists())
    }

    /// Any command undoes an apply that died, but not every command then restarts the gateway.
    pub(super) fn is_stuck_in_an_undone_generation(&self) -> bool {
        let is_left_to_us = !self.world.is_ready
            && !self.world.is_leased
            && !self.machine.is_stopping()
            && !self.machine.jobs.holds_up_gateway();
        is_left_to_us
            && !self.has_journal()
            && self
                .record
                .child
                .is_some_and(|child| child.is_alive() && self.is_starting_another_generation(child))
    }

    /// Such a gateway may hang in a plugin that has been rolled back since.
    pub(super) fn is_starting_another_generation(&self, child: ProcessId) -> bool {
        let home = &self.context.profile.home;
        let has_loaded_another = |Profile { state, .. }: &Profile| {
            Receipt::live(state).any(|(author, receipt)| {
                let is_its = receipt.is_gateway && author.descends_from(child);
                is_its && Generation::current(state).is_ok_and(|it| !receipt.serves(&it))
            })
        };
        let is_ready = gateway::find(home).is_some_and(|process| gateway::is_ready(home, process));
        !is_ready && self.profiles().any(has_loaded_another)
    }
}
