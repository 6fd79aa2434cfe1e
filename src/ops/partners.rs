//! Moves the profiles of one gateway together, where the supervisor changes a package that several
//! of them have. One process cannot hold two versions of it.

use anyhow::Result;

use crate::apply::{
    ApplyReport, ApplyRequest, Mode, Target, Transaction, VersionClash, apply, note_file,
    undo_partners,
};
use crate::health::{Finding, Probation};
use crate::hermes::Host;
use crate::model::is_caused_by;
use crate::profile::Context;
use crate::spec::SpecFile;
use crate::state::{Generation, History, HoldTerms};

/// Follows this profile's channels. Where another profile stands in the way, that one follows its
/// own first, as far as staging.
pub fn follow_together(
    transaction: &Transaction,
    host: &Host,
    file: &SpecFile,
    request: &ApplyRequest,
) -> Result<ApplyReport> {
    let context = transaction.context;
    let follow = || apply(transaction, host.clone(), Target::File(file), request);
    match follow() {
        Err(error) if is_caused_by::<VersionClash>(&error) => {}
        result => return result,
    }
    let current = Generation::current(&context.profile.state)?;
    let stage_all = || {
        for other in context.profile.others_in_gateway() {
            let wanted = Generation::current(&other.state)?.origin.wanted;
            if wanted.plugins.values().any(|plugin| plugin.follows) {
                let partner = Context::new(other, context.report);
                let file = partner.profile.file()?;
                stage(transaction, &partner, host, Target::File(&file), request)?;
            }
        }
        Ok(())
    };
    stage_all().and_then(|()| follow()).or_else(|error| {
        // The cause may pass, so the partners try again later.
        let failure = Finding {
            is_transient: true,
            ..Finding::from(&error)
        };
        undo_partners(context, &current, &failure)?;
        Err(error)
    })
}

/// Before this profile returns to `base`, stages the way back of each other profile that moved with
/// it. Their changes are held on the same `terms`.
pub fn stage_ways_back(
    transaction: &Transaction,
    host: &Host,
    base: &Generation,
    terms: &HoldTerms,
) -> Result<()> {
    let context = transaction.context;
    for other in context.profile.others_in_gateway() {
        let current = Generation::current(&other.state)?;
        let probation = Probation::of(&other.state, &current.id)?;
        let Some(probation) = probation.filter(|_| current.clash_with(base).is_some()) else {
            continue;
        };
        let own_base = Generation::load(&other.state, &probation.base)?;
        if own_base.clash_with(base).is_some() {
            continue;
        }
        let partner = Context::new(other, context.report);
        History::update(&partner.profile.state, |history| {
            history.hold(&current, &own_base, terms);
        })?;
        note_file(&partner.profile)?;
        let request = ApplyRequest::automatic("probation");
        stage(
            transaction,
            &partner,
            host,
            Target::Stored(&own_base),
            &request,
        )?;
    }
    Ok(())
}

fn stage(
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
