//! One monitor for each profile that the supervisor looks after. They share a thread.

use std::time::Duration;

use super::events::MonitorEvent;
use super::monitor::Monitor;
use super::roster::Roster;
use crate::profile::Context;

/// The supervisor's second thread.
pub struct Monitors<'a> {
    context: &'a Context<'a>,
    roster: Roster,
    /// That of the supervisor's own profile comes first.
    monitors: Vec<Monitor<'a>>,
}

impl<'a> Monitors<'a> {
    pub fn new(context: &'a Context<'a>) -> Self {
        Self {
            context,
            roster: Roster::default(),
            monitors: vec![Monitor::new(context.profile.clone(), context.report)],
        }
    }

    pub fn pause(&self) -> Duration {
        let pauses = self.monitors.iter().map(Monitor::pause);
        pauses.min().unwrap_or_default()
    }

    /// What each monitor wants of the driver, with the name of its profile.
    pub fn look(&mut self) -> Vec<(String, MonitorEvent)> {
        self.follow_roster();
        let mut calls = Vec::new();
        for monitor in &mut self.monitors {
            let name = monitor.home().profile.clone();
            calls.extend(monitor.look().into_iter().map(|call| (name.clone(), call)));
        }
        calls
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
                self.monitors
                    .push(Monitor::new(profile.clone(), self.context.report));
            }
        }
    }
}
