//! `[supervisor] listen`: `/metrics`, `/healthz`, `/livez` and `/status`, for a monitor to read.

mod board;
mod metrics;
mod pages;
mod pulse;
mod server;

use std::collections::{BTreeMap, BTreeSet};

pub use self::board::{Board, Reading};
use self::pages::Pages;
pub use self::pulse::Pulse;
use self::server::Server;
use super::events::MonitorEvent;
use crate::profile::Profile;
use crate::spec::ListenAddress;

/// A server at each address that one of the gateway's profiles asks for. Each shows all of them.
pub struct Listeners {
    pulse: Pulse,
    servers: BTreeMap<ListenAddress, Server>,
    trouble: Option<String>,
}

impl Listeners {
    pub fn new(pulse: Pulse) -> Self {
        Self {
            pulse,
            servers: BTreeMap::new(),
            trouble: None,
        }
    }

    /// Starts and stops servers. An address that is taken is tried again at each call.
    pub fn follow(
        &mut self,
        wanted: &BTreeSet<ListenAddress>,
        own: &Profile,
        board: &Board,
    ) -> Vec<MonitorEvent> {
        self.servers.retain(|address, _| wanted.contains(address));
        let mut lines = Vec::new();
        let mut trouble = None;
        for address in wanted {
            if self.servers.contains_key(address) {
                continue;
            }
            let pages = Pages::new(own.clone(), board.clone(), self.pulse.clone());
            match Server::start(address.0, pages) {
                Ok(server) => {
                    self.servers.insert(*address, server);
                    lines.push(format!(
                        "serving /metrics, /healthz, /livez and /status at http://{address}"
                    ));
                    lines.extend(address.exposure().map(|why| format!("warning: {why}")));
                }
                Err(error) => trouble = Some(format!("cannot listen at {address}: {error}")),
            }
        }
        let mut calls: Vec<_> = lines.into_iter().map(MonitorEvent::Log).collect();
        if trouble != self.trouble {
            calls.extend(trouble.clone().map(MonitorEvent::Log));
            calls.push(MonitorEvent::Trouble("listening".into(), trouble.clone()));
            self.trouble = trouble;
        }
        calls
    }
}
