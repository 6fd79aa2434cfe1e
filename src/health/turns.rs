//! The turns that a gateway is in the middle of, which a restart would cut off.

use std::time::Duration;

use super::observed::Turns;
use super::receipt::Receipt;
use crate::hermes::{Home, gateway, socket};
use crate::os::{ProcessId, resources};
use crate::state::State;

impl Turns {
    /// By our observer in one of `states`, or else by Hermes's state file, which leaves out
    /// scheduled jobs. A later Hermes also has work of kinds that the observer does not know, and
    /// tells on its socket.
    pub fn of<'a>(
        gateway_home: &Home,
        mut states: impl Iterator<Item = &'a State>,
        process: ProcessId,
    ) -> Self {
        let observed = states.find_map(|state| {
            let observed = Receipt::of(state, process).ok()??.observed?;
            let turns = observed.turns?;
            let hung = observed.hung_turns(state.settings().stale_after.0).count() as u32;
            Some(Self {
                running: turns.running.saturating_sub(hung),
                hung,
                ..turns
            })
        });
        let mut turns = observed.unwrap_or_else(|| Self {
            running: gateway::state_of(gateway_home, process)
                .and_then(|record| record.active_agents)
                .unwrap_or(0),
            ..Self::default()
        });
        if let Some(all) = socket::running_work(gateway_home) {
            turns.running = turns.running.max(all.saturating_sub(turns.hung));
        }
        // With no descriptor left, a gateway can neither end a turn nor say that it has.
        if resources::descriptors(process).is_some_and(|it| it.used >= it.limit) {
            return Self {
                running: 0,
                hung: turns.running + turns.hung,
                ..turns
            };
        }
        turns
    }

    pub fn drain_limit(&self) -> Duration {
        Duration::try_from_secs_f64(self.drain_seconds).unwrap_or_default()
    }
}

/// Such as `2 running turns`.
pub fn running_turns(count: u32) -> String {
    format!("{count} running turn{}", if count == 1 { "" } else { "s" })
}
