//! All that one round of checks has found in a profile, for those who are told of it.

use crate::health::Health;
use crate::state::{Generation, History, Stability};

/// Plain data, so that what follows from it can be decided purely.
#[derive(Clone, Copy)]
pub struct Observation<'a> {
    pub generation: &'a Generation,
    /// With the faults that only the files show, as `status` has it.
    pub health: &'a Health,
    pub history: &'a History,
    pub stability: &'a Stability,
    /// The version of Hermes.
    pub hermes: &'a str,
    pub is_staged: bool,
    pub is_on_probation: bool,
    /// Why there is no gateway, unless someone has stopped it.
    pub outage: Option<&'a str>,
}
