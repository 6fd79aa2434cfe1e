//! Keeps one gateway running: a pure state machine decides, and a thin driver acts.

mod announcer;
mod changes;
mod driver;
mod events;
mod generation_reader;
mod home_guard;
mod jobs;
mod listen;
mod machine;
mod monitor;
mod monitors;
mod notifications;
mod observation;
mod outbox;
mod output;
mod parcel;
mod probation;
mod remedies;
mod reports;
mod roster;
#[cfg(test)]
mod simulation;
mod spawn;
mod stabiliser;
mod triage;
pub mod webhook;
mod world;

use std::sync::mpsc::{self, RecvTimeoutError};

use anyhow::Result;

use self::driver::Driver;
use self::events::DriverInput;
use self::home_guard::HomeGuard;
pub use self::jobs::{Job, JobOrder, JobResult, start_job};
use self::listen::Pulse;
use self::monitors::Monitors;
pub use self::notifications::{Message, inert};
pub use self::output::pump;
pub use self::parcel::notify;
use crate::apply::restore;
use crate::lifecycle::{client, pending_requests};
use crate::logs::Echo;
use crate::model::problem;
use crate::os::{ProcessId, Signal, signals};
use crate::profile::Context;
use crate::state::{RunsUnder, SupervisorRecord};

/// With `echoes`, its own log and the gateway's also go to standard output.
pub fn run(context: &Context, runs_under: RunsUnder, echoes: bool) -> Result<()> {
    let state = &context.profile.state;
    // A supervisor whose files were deleted takes its lock again in a moment.
    let is_taken =
        client::find_supervisor(state).is_some_and(|record| record.process != ProcessId::current());
    let guard = if is_taken {
        None
    } else {
        HomeGuard::take(&context.profile.home)?
    };
    let Some(guard) = guard else {
        // To a service manager, failing would mean "try again".
        if runs_under == RunsUnder::Service {
            return Ok(());
        }
        let pid = SupervisorRecord::live(state)
            .map(|record| format!(" (pid {})", record.process.pid))
            .unwrap_or_default();
        return Err(problem(
            format!("a supervisor is already running for this home{pid}"),
            "stop it first with `hermesctl stop`",
        ));
    };
    if let Err(error) = restore::run_if_due(context) {
        context.report.warn(&format!("{error:#}"));
    }
    for (stale, _) in pending_requests(state) {
        fs_err::remove_file(stale)?;
    }
    let (inputs, receiver) = mpsc::channel();
    let sender = inputs.clone();
    signals::listen(move |signal| {
        drop(sender.send(if signal == Signal::Wake {
            DriverInput::Wake
        } else {
            DriverInput::Quit
        }))
    })?;
    if runs_under == RunsUnder::Trial {
        let sender = inputs.clone();
        std::thread::spawn(move || {
            (
                std::io::copy(&mut std::io::stdin(), &mut std::io::sink()),
                sender.send(DriverInput::Quit),
            )
        });
    }
    std::thread::scope(|scope| {
        let (_running, stopped) = mpsc::channel::<()>();
        let calls = inputs.clone();
        let pulse = Pulse::start();
        let shown_pulse = pulse.clone();
        scope.spawn(move || {
            let mut monitors = Monitors::new(context, runs_under, shown_pulse);
            while stopped.recv_timeout(monitors.pause()) == Err(RecvTimeoutError::Timeout) {
                for (profile, call) in monitors.look() {
                    let _ = calls.send(DriverInput::Called(profile, call));
                }
            }
        });
        Driver::new(context, guard, runs_under, echoes.then(Echo::start), inputs)
            .run(&receiver, &pulse);
    });
    Ok(())
}
