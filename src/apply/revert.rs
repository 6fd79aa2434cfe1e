//! The one way back from a change that has been committed. `rollback`, a failed probation and a
//! failed soak all take it. A change that is not committed yet is undone in `execute/undo.rs`.

use std::collections::BTreeSet;

use anyhow::Result;

use super::desired::mixed_generation;
use super::execute::ApplyReport;
use super::switch::{apply, host_of};
use super::transaction::Transaction;
use crate::health::Probation;
use crate::hermes::Host;
use crate::model::{PartKey, is_caused_by};
use crate::package::Unavailable;
use crate::profile::{ApplyRequest, Context, Mode, Target};
use crate::state::{Generation, HoldTerms};

/// The parts that go back.
pub enum Parts {
    All,
    Only(BTreeSet<PartKey>),
}

/// Makes `parts` as they are in the generation `to`, and holds what they were for the reason `why`.
/// It is an apply like any other, so its journal undoes both if it fails or dies.
pub fn revert(
    transaction: &Transaction,
    host: &Host,
    parts: &Parts,
    to: &Generation,
    why: &HoldTerms,
    request: &ApplyRequest,
) -> Result<ApplyReport> {
    let target = match parts {
        Parts::All => to.clone(),
        Parts::Only(parts) => with_parts_of(transaction.context, host, parts, to)?,
    };
    if !request.initiator.is_person() {
        stage_partners(transaction, host, &target, why, request)?;
    }
    apply(
        transaction,
        host.clone(),
        Target::Reverted(&target, why),
        request,
    )
}

/// The current generation, with these parts as `earlier` has them.
fn with_parts_of(
    context: &Context,
    host: &Host,
    parts: &BTreeSet<PartKey>,
    earlier: &Generation,
) -> Result<Generation> {
    let current = Generation::current(&context.profile.state)?;
    let before = &earlier.origin.wanted;
    let wanted = current.origin.wanted.with_parts_of(before, parts);
    let plugins = parts.iter().filter_map(PartKey::label).cloned().collect();
    let has_hermes = parts.contains(&PartKey::hermes());
    let has_its_code =
        current.changed_since(earlier).is_subset(&plugins) && current.has_same_hermes(earlier);
    if wanted == *before && (has_hermes || has_its_code) {
        return Ok(earlier.clone());
    }
    let host = &if has_hermes {
        host_of(context, earlier, host)?
    } else {
        host.clone()
    };
    mixed_generation(context, host, &wanted, [&current, earlier], &plugins).or_else(|error| {
        // Releases that need each other go back together, if nothing else goes with them.
        let may_pass =
            is_caused_by::<Unavailable>(&error) || is_caused_by::<std::io::Error>(&error);
        let has_same_plugins = wanted.plugins.keys().eq(before.plugins.keys());
        if !may_pass
            && has_same_plugins
            && wanted.parts == before.parts
            && (has_hermes || current.has_same_hermes(earlier))
        {
            Ok(earlier.clone())
        } else {
            Err(error)
        }
    })
}

/// One process cannot hold two versions of a package. So each other profile of the gateway that moved
/// with this one has its own way back staged first.
fn stage_partners(
    transaction: &Transaction,
    host: &Host,
    target: &Generation,
    why: &HoldTerms,
    request: &ApplyRequest,
) -> Result<()> {
    let context = transaction.context;
    for other in context.profile.others_in_gateway() {
        let current = Generation::current(&other.state)?;
        let Some(probation) = Probation::of(&other.state, &current.id)? else {
            continue;
        };
        if current.clash_with(target).is_none() {
            continue;
        }
        let base = Generation::load(&other.state, &probation.base)?;
        if base.clash_with(target).is_none() {
            let partner = Context::new(other, context.report);
            let request = ApplyRequest::automatic(request.command);
            stage_beside(
                transaction,
                &partner,
                host,
                Target::Reverted(&base, why),
                &request,
            )?;
        }
    }
    Ok(())
}

/// Stages a change in another profile of this transaction's gateway.
pub fn stage_beside(
    transaction: &Transaction,
    partner: &Context,
    host: &Host,
    target: Target,
    request: &ApplyRequest,
) -> Result<()> {
    let name = &partner.profile.home.profile;
    partner
        .report
        .say(&format!("In the profile {name}, which shares the gateway:"));
    let request = ApplyRequest {
        mode: Mode::Stage,
        ..request.clone()
    };
    apply(
        &transaction.beside(partner)?,
        host.clone(),
        target,
        &request,
    )
    .map(drop)
}
