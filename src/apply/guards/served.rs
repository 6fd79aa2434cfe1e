//! Refuses what the gateway that serves this profile is known not to load.

use anyhow::Result;

use crate::apply::proposal::Proposal;
use crate::hermes::Kind;
use crate::model::problem;
use crate::profile::Profile;
use crate::state::Generation;

pub fn ensure_server_can_load(profile: &Profile, proposal: &Proposal) -> Result<()> {
    let Some(server) = &profile.server else {
        return Ok(());
    };
    let name = &server.home.profile;
    let host = &proposal.desired.host;
    if profile.is_parked() {
        let own = &profile.home.profile;
        return Err(problem(
            format!("the profile {own} is parked, so the gateway does not serve it"),
            format!("start it with `hermes -p {own} gateway start`, or add --no-restart"),
        ));
    }
    let theirs = Generation::current(&server.state)?;
    if !theirs.is_empty() && proposal.desired.switch.is_none() {
        let their_host = server.remembered_host()?;
        if their_host.python != host.python {
            return Err(problem(
                format!(
                    "the gateway of the profile {name} serves this one, and runs on {}",
                    their_host.launcher.display()
                ),
                format!("leave out --hermes and `launcher`, or change the Hermes of {name} first"),
            ));
        }
    }
    if host.features.loads_each_profile {
        return Ok(());
    }
    for label in &proposal.plan.changed {
        let plugin = &proposal.desired.generation.content.plugins[label];
        let is_general = plugin.entries.values().any(|it| it.kind == Kind::General);
        if is_general && !theirs.origin.selection.wheels.contains_key(&plugin.package) {
            return Err(problem(
                format!(
                    "{label} would never load: on this Hermes, the shared gateway loads only the \
                     plugins of the profile {name}"
                ),
                format!("install it in {name} first, or update Hermes"),
            ));
        }
    }
    Ok(())
}
