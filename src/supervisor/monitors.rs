//! One monitor for each profile that the supervisor looks after. They share a thread.

use std::collections::BTreeSet;
use std::time::Duration;

use super::events::MonitorEvent;
use super::listen::{Board, Listeners, Pulse};
use super::monitor::Monitor;
use super::roster::Roster;
use crate::profile::Context;
use crate::spec::ListenAddress;
use crate::state::RunsUnder;

/// An address for an image's health check, which must answer whatever the file says.
const LISTEN_VARIABLE: &str = "HERMESCTL_LISTEN";

/// The supervisor's second thread.
pub struct Monitors<'a> {
    context: &'a Context<'a>,
    roster: Roster,
    /// That of the supervisor's own profile comes first.
    monitors: Vec<Monitor<'a>>,
    board: Board,
    /// `None` in a trial, which must not answer in the place of the real home.
    listeners: Option<Listeners>,
}

impl<'a> Monitors<'a> {
    pub fn new(context: &'a Context<'a>, runs_under: RunsUnder, pulse: Pulse) -> Self {
        let board = Board::default();
        Self {
            context,
            roster: Roster::default(),
            monitors: vec![Monitor::new(
                context.profile.clone(),
                context.report,
                board.clone(),
            )],
            board,
            listeners: (runs_under != RunsUnder::Trial).then(|| Listeners::new(pulse)),
        }
    }

    pub fn pause(&self) -> Duration {
        let pauses = self.monitors.iter().map(Monitor::pause);
        pauses.min().unwrap_or_default()
    }

    /// What each monitor wants of the driver, with the name of its profile.
    pub fn look(&mut self) -> Vec<(String, MonitorEvent)> {
        self.follow_roster();
        let own = &self.context.profile.home.profile;
        let listening = self.follow_listen().into_iter();
        let mut calls: Vec<_> = listening.map(|call| (own.clone(), call)).collect();
        for monitor in &mut self.monitors {
            let name = monitor.home().profile.clone();
            calls.extend(monitor.look().into_iter().map(|call| (name.clone(), call)));
        }
        calls
    }

    fn follow_listen(&mut self) -> Vec<MonitorEvent> {
        let Some(listeners) = &mut self.listeners else {
            return Vec::new();
        };
        let mut addresses: BTreeSet<_> = self
            .monitors
            .iter()
            .filter_map(Monitor::listen_address)
            .collect();
        let of_image = self.context.profile.env.get(LISTEN_VARIABLE);
        let of_image = of_image.and_then(|it| it.parse::<ListenAddress>().ok());
        if let Some(address) = of_image
            && addresses.iter().all(|it| it.0.port() != address.0.port())
        {
            addresses.insert(address);
        }
        let profiles = self.monitors.iter().map(|it| &it.home().profile);
        self.board.arrange(profiles, !addresses.is_empty());
        listeners.follow(&addresses, &self.context.profile, &self.board)
    }

    fn follow_roster(&mut self) {
        let own = &self.context.profile;
        self.roster.refresh(own);
        let served = &self.roster.served;
        self.monitors.retain(|monitor| {
            *monitor.home() == own.home || served.iter().any(|it| it.home == *monitor.home())
        });
        for profile in served {
            if self.monitors.iter().all(|it| *it.home() != profile.home) {
                self.monitors.push(Monitor::new(
                    profile.clone(),
                    self.context.report,
                    self.board.clone(),
                ));
            }
        }
    }
}
