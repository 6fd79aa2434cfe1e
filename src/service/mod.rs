//! Who owns the gateway.

use crate::control::SupervisorRecord;
use crate::model::Owner;
use crate::os::ProcessId;
use crate::state::State;

pub fn owner_of(state: &State, gateway: ProcessId) -> Owner {
    match SupervisorRecord::last(state) {
        Some(record) if record.started(gateway) => Owner::Hermesctl,
        _ => Owner::Manual,
    }
}
