//! Moves the root's other profiles along with the one that pins Hermes.

use std::time::Duration;

use anyhow::Result;

use crate::apply::desired::compose_again;
use crate::apply::pipeline;
use crate::apply::transaction::Transaction;
use crate::hermes::Host;
use crate::model::{Silent, explain};
use crate::profile::{ApplyRequest, Context, Mode, Profile, Target};
use crate::service::{self, Ownership};
use crate::state::Generation;

const LOCK_LIMIT: Duration = Duration::from_secs(120);

/// The parts that the profile has now, composed for `host`. Edits to its file wait for its own apply.
pub fn fitted(follower: &Context, host: &Host) -> Result<Generation> {
    let current = Generation::current(&follower.profile.state)?;
    let file = follower
        .profile
        .file_or_empty()?
        .with_lock(current.origin.lock.clone());
    compose_again(follower, host, &file, &current.origin.wanted, &current)
}

/// The profiles of this gateway get their plugins for `host` before it restarts.
pub fn prepare_served(transaction: &Transaction, followers: &[Profile], host: &Host) -> Result<()> {
    let own = &transaction.context.profile;
    let served = followers
        .iter()
        .filter(|it| it.is_managed() && it.gateway_home() == own.gateway_home());
    for follower in served {
        move_to(transaction, follower, host, Mode::Write)?;
    }
    Ok(())
}

/// Brings each to the Hermes that the switch has ended on. A failure is told, and undoes nothing.
pub fn follow(transaction: &Transaction, followers: &[Profile], request: &ApplyRequest) {
    let report = transaction.context.report;
    for follower in followers {
        let name = &follower.home.profile;
        let owner =
            service::find_gateway(&follower.env, follower.gateway_home()).map(|(_, owner)| owner);
        let is_ours = matches!(owner, Some(Ownership::Ours | Ownership::Client));
        let is_shared = follower.gateway_home() == transaction.context.profile.gateway_home();
        if follower.is_managed() {
            let restarts = is_ours && request.mode.touches_gateway();
            let mode = if restarts { request.mode } else { Mode::Write };
            let _bar = report.begin(&format!("Moving the profile {name} along"), None);
            if let Err(error) = follower
                .host()
                .and_then(|host| move_to(transaction, follower, &host, mode))
            {
                report.warn(&format!(
                    "in the profile {name}: {}\n  see `hermesctl status --hermes-profile {name}`",
                    explain(&error).0
                ));
            }
        }
        if owner.is_some() && !is_ours && !is_shared {
            report.warn(&format!(
                "hermesctl does not run the gateway of the profile {name}, so that keeps the Hermes it has\n  \
                 to move it too, run `hermesctl restart --takeover --hermes-profile {name}`"
            ));
        }
    }
}

fn move_to(transaction: &Transaction, follower: &Profile, host: &Host, mode: Mode) -> Result<()> {
    let context = Context::new(follower.clone(), &Silent);
    let own = if follower.gateway_home() == transaction.context.profile.gateway_home() {
        transaction.beside(&context)?
    } else {
        Transaction::begin_within(&context, LOCK_LIMIT)?
    };
    let request = ApplyRequest {
        mode,
        ..ApplyRequest::automatic("hermes-update")
    };
    let report = pipeline::apply(
        &own,
        host.clone(),
        None,
        Target::Stored(&fitted(&context, host)?),
        &request,
    )?;
    report
        .failure
        .map_or(Ok(()), |failure| anyhow::bail!(failure.message))
}
