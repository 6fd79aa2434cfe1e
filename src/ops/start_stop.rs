//! `start`, `restart` and `stop`.

use anyhow::Result;

use crate::apply::{ApplyReport, Transaction, apply};
use crate::hermes::gateway;
use crate::lifecycle::elsewhere::ensure_not_elsewhere;
use crate::lifecycle::{Supervision, SupervisorRequest, client};
use crate::model::{after_change, problem};
use crate::profile::{ApplyRequest, Context, Profile, RestartPolicy, Target};
use crate::service::{self, Ownership, Verb, managers};
use crate::state::SupervisorRecord;

/// How `stop` has ended.
pub enum Stopped {
    Now,
    /// Nothing was running.
    Already,
    /// The gateway ends once this command has.
    Soon,
}

/// Runs the current generation as it stands, and proves it.
pub fn start_gateway(
    context: &Context,
    policy: RestartPolicy,
    request: ApplyRequest,
) -> Result<ApplyReport> {
    let host = context.prepare_host()?;
    if request.is_urgent {
        // An apply that is waiting for turns holds the lock.
        Supervision::new(context).hurry()?;
    }
    let transaction = Transaction::begin(context)?;
    let request = ApplyRequest {
        forgives: true,
        ..request
    };
    apply(&transaction, host, Target::Running(policy), &request)
}

pub fn stop_gateway(context: &Context) -> Result<Stopped> {
    let profile = &context.profile;
    ensure_not_elsewhere(profile)?;
    let Profile {
        env, home, state, ..
    } = profile;
    let supervisor = SupervisorRecord::live(state);
    if let Some(server) = &profile.server
        && supervisor.is_none()
    {
        let what = format!(
            "one gateway serves the profiles {}",
            profile.gateway_profiles().join(", ")
        );
        return Err(problem(
            what,
            format!(
                "to stop it for all of them, add `--hermes-profile {}`",
                server.home.profile
            ),
        ));
    }
    // Waiting would keep the gateway from draining, since it is waiting for this command. And a
    // container's end would kill the command.
    if let Some(supervisor) = supervisor
        && (profile.is_inside_gateway() || supervisor.ends_its_container())
    {
        client::send(state, supervisor.process, SupervisorRequest::Quit)?;
        return Ok(Stopped::Soon);
    }

    let _bar = context.report.begin_routine("Stopping", None);
    let has_stopped_ours = Supervision::own(context).stop_ours()?;
    let Some(process) = gateway::find(home) else {
        return Ok(if has_stopped_ours {
            Stopped::Now
        } else {
            Stopped::Already
        });
    };
    let Ownership::Service(owner) = service::ownership(env, home, process) else {
        let what = format!(
            "the gateway (pid {}) was started by hand, so it was left running",
            process.pid
        );
        let error = problem(
            what,
            "stop it with Ctrl-C in its terminal, or with `hermes gateway stop`",
        );
        return Err(if has_stopped_ours {
            after_change(error)
        } else {
            error
        });
    };
    managers::act(env, &owner, Verb::Stop)?;
    if process.wait_for_end(gateway::stop_allowance(home)) {
        return Ok(Stopped::Now);
    }
    Err(problem(
        format!("{owner} did not stop the gateway"),
        "stop it with that service's own tools",
    ))
}
