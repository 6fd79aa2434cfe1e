//! What every check of health is given.

use crate::hermes::{Home, Host};
use crate::os::Environment;
use crate::profile::Profile;
use crate::state::{Generation, State};

/// Assesses a generation against the Hermes that should be running it. `assess` has the main entry
/// point.
#[derive(Clone, Copy)]
pub struct Assessor<'a> {
    pub env: &'a Environment,
    pub home: &'a Home,
    /// The same, unless another profile's gateway serves this one.
    pub gateway_home: &'a Home,
    pub state: &'a State,
    /// The state that has the gateway's supervisor.
    pub gateway_state: &'a State,
    pub host: &'a Host,
    pub generation: &'a Generation,
}

impl<'a> Assessor<'a> {
    pub fn new(profile: &'a Profile, host: &'a Host, generation: &'a Generation) -> Self {
        Self {
            env: &profile.env,
            home: &profile.home,
            gateway_home: profile.gateway_home(),
            state: &profile.state,
            gateway_state: &profile.gateway_profile().state,
            host,
            generation,
        }
    }
}
