//! Reads all that planning needs to know, so that planning itself reads nothing.

use std::sync::Arc;

use anyhow::Result;
use jiff::Timestamp;
use serde_json::Value;

use super::desired::Desired;
use super::found_home::{FoundHome, unknown};
use super::journal::{Journal, Snapshot};
use crate::edit::Document;
use crate::health::{Assessor, Health, OnDisk};
use crate::hermes::{ENV_FILE, agent, config};
use crate::lifecycle::client;
use crate::model::Service;
use crate::os::ProcessId;
use crate::package::{Damage, Flaw};
use crate::profile::{Consent, Profile};
use crate::service::{self, Ownership};
use crate::state::{Binding, Generation, History, Idle, SupervisorRecord, runtime};

/// The home and its gateway as they are, as far as the plan depends on them.
pub struct Observed {
    pub at: Timestamp,
    pub current: Arc<Generation>,
    /// Of the current generation.
    pub health: Health,
    pub owner: Option<Ownership>,
    /// The service that would start the next gateway. It is looked for only under `--takeover`.
    pub enabled_service: Option<Service>,
    /// The other profile whose gateway serves this one.
    pub server: Option<Server>,
    /// Whether the gateway is serving `base`, and could be asked to load more plugins.
    pub can_reload: bool,
    /// Whether this command runs inside the gateway, so that a restart would end it.
    pub is_inside_gateway: bool,
    /// Whether there is no gateway, and no supervisor that wants one.
    pub is_stopped_on_purpose: bool,
    /// Whether the site of the wanted generation has to be built.
    pub needs_site: bool,
    /// Whether our own Python for the current generation has to be put back.
    pub needs_code: bool,
    /// The link of `base`, if that leads to the runtime of another hermesctl.
    pub outdated_link: Option<Snapshot>,
    /// Whether the current generation was written and is still to be proven.
    pub is_staged: bool,
    /// Whether that is because a supervisor died during its proof.
    pub is_unfinished: bool,
    /// The generation that going back returns to: the current one, unless that is staged.
    pub base: Arc<Generation>,
    /// Whether `base` was made for the home that this one was copied from.
    pub is_inherited: bool,
    /// Whether a part of the wanted generation has been rejected before.
    pub was_rejected: bool,
    pub found: FoundHome,
}

/// The profile that launches a shared gateway.
pub struct Server {
    pub name: String,
    /// The trees of its `.env` and of this profile's, unless this profile's plugins get their own.
    pub variables: Option<[Value; 2]>,
}

/// How the current generation is doing, and in which gateway. What is wanted has no part in it.
pub struct Serving {
    health: Health,
    own_flaw: Option<Flaw>,
    owner: Option<Ownership>,
    is_inside_gateway: bool,
}

impl Serving {
    pub fn read(profile: &Profile, assessor: &Assessor, damage: &Damage) -> Self {
        let on_disk = OnDisk::given(assessor, damage);
        let health = assessor.assess_patiently(&on_disk);
        Self {
            owner: health.gateway.map(|gateway| owner_of(profile, gateway)),
            is_inside_gateway: match health.gateway {
                Some(gateway) => agent::is_inside(&profile.env, &profile.home, gateway),
                // A gateway may run, and leave this profile out.
                None => profile.is_inside_gateway(),
            },
            own_flaw: on_disk.own_flaw,
            health,
        }
    }
}

impl Observed {
    /// `damage` is that of the current generation's site.
    pub fn new(
        profile: &Profile,
        desired: &Desired,
        current: Arc<Generation>,
        damage: Damage,
        serving: Serving,
        found: Result<FoundHome>,
        consent: &Consent,
    ) -> Result<Self> {
        let Profile {
            env, home, state, ..
        } = profile;
        let host = &desired.host;
        let wanted = &desired.generation;
        let health = serving.health;
        let damage = if wanted.content.site == current.content.site {
            damage
        } else {
            wanted.damage(state)
        };

        let own_flaw = if wanted.id == current.id {
            serving.own_flaw
        } else {
            None
        };
        let unreadable = damage
            .values()
            .chain(&own_flaw)
            .find_map(|flaw| match flaw {
                Flaw::Unreadable(why) => Some(why),
                Flaw::Damaged(_) => None,
            });
        if let Some(why) = unreadable {
            return Err(unknown(why));
        }
        if health.gateway.is_none()
            && let Some(why) = &health.unknown
        {
            return Err(unknown(why));
        }

        let found = found?;
        let staged = Journal::load(state)?.filter(|journal| !journal.staged.is_empty());
        let base = staged.as_ref().map_or_else(
            || Ok(current.clone()),
            |journal| Generation::load(state, &journal.base).map(Arc::new),
        )?;
        let isolates_plugins = || config::isolates_plugins(home);
        let serves_base = || match &staged {
            Some(_) => Assessor::new(profile, host, &base)
                .assess_gateway(&OnDisk::default())
                .is_proven(),
            None => health.is_proven(),
        };
        let link = Snapshot::read(&runtime::link_path(state, &base.id)).ok();
        let outdated_link =
            link.filter(|it| !base.is_empty() && it.text != Some(runtime::own_link()));
        // The socket that takes the request is a named pipe on Windows.
        let can_reload = cfg!(unix)
            && host.features.reloads_plugins
            && outdated_link.is_none()
            && wanted.id != base.id
            && serves_base()
            && !isolates_plugins();
        let gateway_state = &profile.gateway_profile().state;
        Ok(Self {
            at: Timestamp::now(),
            enabled_service: consent
                .takeover
                .then(|| service::enabled_service(env, home))
                .flatten(),
            server: profile.server.as_deref().map(|server| Server {
                name: server.home.profile.clone(),
                variables: (!isolates_plugins())
                    .then(|| [&server.home, home].map(|it| Document::peek(&it.dir.join(ENV_FILE)))),
            }),
            can_reload,
            is_inside_gateway: serving.is_inside_gateway,
            is_stopped_on_purpose: health.gateway.is_none()
                && (profile.is_parked()
                    || SupervisorRecord::live(gateway_state)
                        .is_none_or(|record| record.idle == Some(Idle::Resting))),
            is_inherited: Binding::is_inherited(state, &base.id),
            was_rejected: wanted.id != base.id
                && History::load(state)?.has_rejected(&wanted.origin.wanted),
            base,
            owner: serving.owner,
            is_staged: staged.is_some(),
            is_unfinished: staged.is_some_and(|journal| journal.is_unfinished),
            current,
            health,
            needs_site: !damage.is_empty(),
            needs_code: own_flaw.is_some(),
            outdated_link,
            found,
        })
    }
}

fn owner_of(profile: &Profile, gateway: ProcessId) -> Ownership {
    let profile = profile.gateway_profile();
    let look = || service::ownership(&profile.env, &profile.home, gateway);
    match look() {
        // A restored backup hides our supervisor until that has written its record again.
        Ownership::Manual { .. } if client::find_supervisor(&profile.state).is_some() => look(),
        owner => owner,
    }
}
