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

#[cfg(test)]
pub mod sample {
    use super::*;
    use crate::health::{PluginHealth, report};

    /// Owns what an observation borrows. Its one plugin is `notes`.
    pub struct Scene {
        pub generation: Generation,
        pub health: Health,
        pub history: History,
        pub stability: Stability,
        pub is_on_probation: bool,
        pub outage: Option<&'static str>,
    }

    impl Scene {
        pub fn with(plugin: PluginHealth) -> Self {
            Self {
                generation: Generation::empty(),
                health: report(Some(plugin), Vec::new()),
                history: History::default(),
                stability: Stability::default(),
                is_on_probation: false,
                outage: None,
            }
        }

        pub fn observation(&self) -> Observation<'_> {
            Observation {
                generation: &self.generation,
                health: &self.health,
                history: &self.history,
                stability: &self.stability,
                hermes: "0.19.0",
                is_staged: false,
                is_on_probation: self.is_on_probation,
                outage: self.outage,
            }
        }
    }
}
