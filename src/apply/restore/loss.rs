//! Tells the user what could not be mended.

use anyhow::Result;
use jiff::Timestamp;

use crate::profile::Context;
use crate::state::{History, Loss};

/// Says now what is gone for good, and leaves it for `doctor` to say again.
pub fn report_loss(context: &Context, what: &str, fix: &str) -> Result<()> {
    context.report.warn(&format!("{what}; {fix}"));
    let loss = Loss {
        at: Timestamp::now(),
        what: what.to_owned(),
        fix: fix.to_owned(),
    };
    History::update(&context.profile.state, |history| history.add_loss(loss))
}
