//! How a profile is doing, for `status`, `doctor` and the end of an apply.

mod lines;
mod parts;
mod pending;

use anyhow::Result;
use serde::Serialize;

pub use self::lines::{GatewayLine, UNSUPERVISED, provides_line, turns_line, working_line};
pub use self::parts::PartLine;
pub use self::pending::HOME_IS_EDITED;
use self::pending::why_pending;
use crate::apply::restore::{CloneSource, orphaned_plugins};
use crate::apply::{Journal, unapplied};
use crate::health::{Finding, Health, Probation};
use crate::hermes::Host;
use crate::model::{GenerationId, Period};
use crate::profile::{Context, Profile};
use crate::service::{self, Ownership};
use crate::state::{Generation, History, Hold, Stability, State, SupervisorRecord};

/// The health of a profile, and all else that a user should know about it.
pub struct Summary<'a> {
    pub profile: &'a Profile,
    pub generation: &'a Generation,
    pub health: &'a Health,
    pub owner: Option<Ownership>,
    pub supervisor: Option<SupervisorRecord>,
    pub holds: Vec<Hold>,
    /// Why `apply` has work to do, or cannot do it.
    pub pending: Option<String>,
    pub host_change: Option<String>,
    pub probation: Option<OnProbation>,
    /// Whether a supervisor that should be running is not.
    pub has_lost_supervisor: bool,
    /// Set if plugins are turned on here, and cannot load for want of our files.
    pub stranded: Option<Finding>,
    /// Set if the file declares a part that is neither running nor held.
    pub unapplied: Option<Finding>,
    pub stability: Stability,
    pub is_staged: bool,
}

/// A probation that has not ended.
#[derive(Serialize)]
pub struct OnProbation {
    /// The generation that it would go back to.
    base: GenerationId,
    /// In seconds of running time.
    remaining: u64,
    crashes: usize,
}

impl<'a> Summary<'a> {
    /// Given the host, it also compares `hermesctl.toml` with what is in place.
    pub fn new(
        context: &'a Context,
        generation: &'a Generation,
        health: &'a Health,
        host: Option<&Host>,
    ) -> Result<Self> {
        let profile = &context.profile;
        let state = &profile.state;
        let holds = History::load(state)?.holds;
        let journal = Journal::load(state)?;
        let is_staged = journal
            .as_ref()
            .is_some_and(|journal| !journal.is_interrupted());
        let is_managed = profile.file_path.exists() || !generation.is_empty();
        let pending = match (journal, host) {
            _ if is_staged => {
                Some("this generation is staged; `hermesctl start` proves it or goes back".into())
            }
            (Some(_), _) => Some("an apply is at work".into()),
            (None, Some(host)) if is_managed => why_pending(context, host),
            (None, _) => None,
        };

        let owner = health
            .gateway
            .map(|gateway| service::ownership(&profile.env, profile.gateway_home(), gateway));
        let last = SupervisorRecord::last(&profile.gateway_profile().state);
        let supervisor = last.clone().filter(|record| record.process.is_alive());
        // After a `stop`, or in another boot, a gateway that someone else runs has no supervisor to
        // lose.
        let was_supervised = last.is_some_and(|record| {
            !record.is_quitting
                && health
                    .gateway
                    .is_some_and(|gateway| gateway.boot == record.process.boot)
        });
        let stability = Stability::load(state).unwrap_or_default();
        Ok(Self {
            profile,
            generation,
            health,
            has_lost_supervisor: supervisor.is_none()
                && (was_supervised || owner == Some(Ownership::Ours)),
            owner,
            supervisor,
            unapplied: host.and_then(|_| unapplied(profile, generation, &holds)),
            holds,
            pending,
            host_change: host.and_then(|host| generation.host_change(host)),
            probation: on_probation(state, generation, &stability),
            stranded: host.and_then(|host| stranded(profile, host, generation)),
            stability,
            is_staged,
        })
    }

    pub fn is_ok(&self) -> bool {
        self.health.is_ok()
            && !self.has_lost_supervisor
            && self.stranded.is_none()
            && self.unapplied.is_none()
    }

    /// What is wrong, apart from the gateway itself, the plugins and the agent's lost components.
    pub fn findings(&self) -> Vec<&Finding> {
        let Health { parts, harms, .. } = self.health;
        parts.iter().chain(harms).chain(&self.unapplied).collect()
    }

    /// What keeps the supervisor from part of its work.
    pub fn troubles(&self) -> Vec<&String> {
        self.supervisor
            .iter()
            .flat_map(|record| record.troubles_of(self.profile.served_name()))
            .collect()
    }

    pub fn probation_line(&self) -> Option<String> {
        let OnProbation {
            remaining, crashes, ..
        } = self.probation.as_ref()?;
        let remaining = Period::roughly(*remaining);
        let so_far = match crashes {
            0 => String::new(),
            1 => "; the gateway has crashed once so far".into(),
            _ => format!("; the gateway has crashed {crashes} times so far"),
        };
        Some(format!(
            "for {remaining} more of running time, in which it may still go back by itself{so_far}"
        ))
    }
}

fn stranded(profile: &Profile, host: &Host, generation: &Generation) -> Option<Finding> {
    if let Some(source) = CloneSource::of(profile, host) {
        let why = format!(
            "this profile is a clone of `{}`, and its plugins are not installed here",
            source.home.profile
        );
        return Some(Finding::new(why, "run `hermesctl apply`"));
    }
    let orphans = Vec::from_iter(orphaned_plugins(&profile.home, generation));
    if orphans.is_empty() {
        return None;
    }
    let why = format!(
        "these plugins have lost the files that hermesctl kept for them: {}",
        orphans.join(", ")
    );
    let fix = if profile.file_path.exists() {
        "run `hermesctl apply`"
    } else {
        "install them with `hermesctl install`, or take them out with `hermesctl uninstall`"
    };
    Some(Finding::new(why, fix))
}

fn on_probation(
    state: &State,
    generation: &Generation,
    stability: &Stability,
) -> Option<OnProbation> {
    let probation = Probation::of(state, &generation.id).ok()??;
    if probation.is_over(stability) {
        return None;
    }
    let progress = stability.progress_of(probation.id);
    let watched = progress
        .map(|progress| progress.watched)
        .unwrap_or_default();
    Some(OnProbation {
        base: probation.base,
        remaining: state
            .settings()
            .probation
            .0
            .saturating_sub(watched)
            .as_secs(),
        crashes: progress.map_or(0, |progress| progress.crashes),
    })
}
