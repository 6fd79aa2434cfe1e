//! Brings a home that an earlier release manages up to date: first its supervisor, then its files.

use std::time::Duration;

use anyhow::Result;

use super::client;
use super::protocol::SupervisorRequest;
use super::supervision::Supervision;
use crate::os::wait_for;
use crate::profile::{Context, Profile};
use crate::state::{RunsUnder, SupervisorRecord};

pub const EXPORT_ADVICE: &str = "an archive that `hermes profile export` made of this profile under hermesctl 0.1 \
    holds the keys in its .env; if you shared one, replace those keys";

/// How long a supervisor may take to start its program again.
const RENEWAL_LIMIT: Duration = Duration::from_secs(3);

/// Moves the secrets out of the reach of exports, unless an older supervisor still looks for them
/// in their old place. The caller holds the apply lock.
pub fn move_secrets(context: &Context) -> Result<()> {
    let state = &context.profile.state;
    if state.has_exposed_files() && older_supervisor(&context.profile).is_none() {
        state.move_exposed_files()?;
        context.report.warn(EXPORT_ADVICE);
    }
    Ok(())
}

/// Has this program take the place of an older supervisor. The gateway keeps running, and is
/// adopted.
pub fn replace_older_supervisor(context: &Context) -> Result<()> {
    let profile = context.profile.gateway_profile();
    let Some(older) = older_supervisor(profile) else {
        return Ok(());
    };
    match older.runs_under {
        RunsUnder::Service => Supervision::new(context).sync_autostart()?,
        RunsUnder::Detached => drop(client::dismiss(&profile.home, SupervisorRequest::Leave)?),
        // Ending it would end its container. It can only start its own program again, which may be
        // the new one.
        RunsUnder::Foreground | RunsUnder::Trial => {
            client::send(&profile.state, older.process, SupervisorRequest::Renew)?;
            if wait_for(RENEWAL_LIMIT, || {
                older_supervisor(profile).is_none().then_some(())
            })
            .is_none()
            {
                context.report.warn(&format!(
                    "the supervisor (pid {}) runs an older hermesctl; until you start it again with this one, \
                     it goes by that version's rules",
                    older.process.pid
                ));
            }
        }
    }
    Supervision::new(context).ensure_supervisor().map(drop)
}

fn older_supervisor(profile: &Profile) -> Option<SupervisorRecord> {
    SupervisorRecord::live(&profile.state).filter(SupervisorRecord::is_older)
}
