//! Moves the profiles of one gateway together, where the supervisor changes a package that several
//! of them have. One process cannot hold two versions of it.

use anyhow::Result;

use crate::apply::{ApplyReport, Transaction, VersionClash, apply, stage_beside, undo_partners};
use crate::health::Finding;
use crate::hermes::Host;
use crate::model::is_caused_by;
use crate::profile::{ApplyRequest, Context, Target};
use crate::spec::SpecFile;
use crate::state::Generation;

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
                stage_beside(transaction, &partner, host, Target::File(&file), request)?;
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
