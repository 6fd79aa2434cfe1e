//! The other profiles that this supervisor looks after, since its gateway serves them.

use crate::hermes::shared::PARKED_FILE;
use crate::hermes::{CONFIG_FILE, ENV_FILE, Home, gateway, shared};
use crate::os::{ProcessId, Stamp};
use crate::profile::Profile;
use crate::state::{State, SupervisorRecord};

/// The served profiles in which an apply has been made.
#[derive(Default)]
pub struct Roster {
    /// All that the answer depends on, as it was when the answer was last worked out.
    inputs: Vec<Inputs>,
    pub served: Vec<Profile>,
}

#[derive(PartialEq)]
struct Inputs {
    home: Home,
    stamps: [Option<Stamp>; 5],
    supervisor: Option<ProcessId>,
    is_deleted: bool,
}

impl Roster {
    /// It is cheap while nothing changes.
    pub fn refresh(&mut self, own: &Profile) {
        let homes = own.home.with_siblings();
        let inputs = if homes.len() > 1 {
            homes.into_iter().map(Inputs::of).collect()
        } else {
            Vec::new()
        };
        if inputs == self.inputs {
            return;
        }
        self.inputs = inputs;
        self.served = own.others_in_gateway();
        // A profile that still has a supervisor of its own is that one's, until it has left.
        self.served.retain(|other| {
            own.server.is_none()
                && other.is_managed()
                && SupervisorRecord::live(&other.state).is_none()
        });
    }
}

impl Inputs {
    fn of(home: Home) -> Self {
        let state = State::of(&home);
        let paths = [
            home.dir.join(CONFIG_FILE),
            home.dir.join(ENV_FILE),
            home.dir.join(PARKED_FILE),
            home.dir.join(gateway::PID_FILE),
            state.remembered_path(),
        ];
        Self {
            stamps: paths.map(|path| Stamp::of(&path)),
            supervisor: SupervisorRecord::live(&state).map(|record| record.process),
            is_deleted: shared::is_deleted(&home),
            home,
        }
    }
}
