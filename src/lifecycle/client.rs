//! Starting the supervisor, and asking things of it.

use std::process::{Child, Stdio};
use std::time::Duration;

use anyhow::{Context as _, Result};
use jiff::Timestamp;

use super::protocol::{MAILBOX, SupervisorRequest};
use crate::edit::versioned;
use crate::hermes::{GATEWAY_MARK, Home, gateway};
use crate::model::{Hint, problem};
use crate::os::{Environment, ProcessId, Signal, holder_even_if_deleted, signals, wait_for};
use crate::state::{RunsUnder, State, SupervisorRecord, is_for_publishing};

const ANSWER_LIMIT: Duration = Duration::from_secs(30);
/// A person who wants it to stop should not wait long for a supervisor that hangs.
const QUIT_ANSWER_LIMIT: Duration = Duration::from_secs(5);
/// How long a supervisor may take to notice that its files were deleted or replaced, and to write
/// them again.
const REPUBLISH_LIMIT: Duration = Duration::from_secs(6);

/// Starts a supervisor in the background. A trial's ends when the returned child is dropped or this
/// process dies.
pub fn launch(
    env: &Environment,
    home: &Home,
    runs_under: RunsUnder,
) -> Result<(SupervisorRecord, Child)> {
    let mut env = env.clone();
    env.unset(is_for_publishing);
    let mut command = home.own_command(&env, "run");
    command.current_dir(if env.user_home.is_dir() {
        &env.user_home
    } else {
        &home.dir
    });
    command
        .env_remove(GATEWAY_MARK)
        .stdout(Stdio::null())
        .stderr(Stdio::null());
    match runs_under {
        RunsUnder::Trial => command.arg("--trial").stdin(Stdio::piped()),
        _ => command.arg("--detach"),
    };
    if cfg!(windows) {
        signals::own_group(&mut command);
    }
    let mut child = command.spawn().context("cannot start the supervisor")?;
    if runs_under != RunsUnder::Trial {
        child.wait()?;
    }
    let record = await_supervisor(&State::of(home), ANSWER_LIMIT)
        .context("the supervisor did not start")
        .hint("run `hermesctl run` to see why")?;
    Ok((record, child))
}

pub fn await_supervisor(state: &State, limit: Duration) -> Option<SupervisorRecord> {
    wait_for(limit, || SupervisorRecord::live(state))
}

/// The supervisor of this home, even if someone has just deleted or replaced its files.
pub fn find_supervisor(state: &State) -> Option<SupervisorRecord> {
    SupervisorRecord::live(state).or_else(|| {
        let lock = state.supervisor_lock();
        let holder = holder_even_if_deleted(&lock, "run")?;
        wait_for(REPUBLISH_LIMIT, || {
            let record = SupervisorRecord::live(state);
            (record.is_some() || !holder.is_alive()).then_some(record)
        })?
    })
}

/// Returns once the supervisor has taken the request up.
pub fn send(state: &State, supervisor: ProcessId, request: SupervisorRequest) -> Result<()> {
    let path = state.run(MAILBOX).join(format!(
        "{}-{}.json",
        Timestamp::now().as_nanosecond(),
        std::process::id()
    ));
    versioned::write_unsynced(&path, &request)?;
    signals::send(supervisor, Signal::Wake);
    let limit = if request == SupervisorRequest::Quit {
        QUIT_ANSWER_LIMIT
    } else {
        ANSWER_LIMIT
    };
    wait_for(limit, || {
        (!path.exists() || !supervisor.is_alive()).then_some(())
    });
    match std::fs::remove_file(&path) {
        Ok(()) => Err(problem(
            format!("the supervisor (pid {}) does not answer", supervisor.pid),
            "end that process if it is still there, then run `hermesctl start`",
        )),
        Err(_) => Ok(()),
    }
}

/// Asks the supervisor to `Quit` or to `Leave`, and waits until it has. False if there was none.
pub fn dismiss(home: &Home, request: SupervisorRequest) -> Result<bool> {
    let state = State::of(home);
    let Some(SupervisorRecord { process, .. }) = SupervisorRecord::live(&state) else {
        return Ok(false);
    };
    let sent = send(&state, process, request);
    let limit = if sent.is_ok() {
        gateway::stop_allowance(home) + ANSWER_LIMIT
    } else {
        Duration::ZERO
    };
    if process.wait_for_end(limit) {
        return Ok(true);
    }
    Err(problem(
        format!("the supervisor (pid {}) did not stop", process.pid),
        "end that process yourself",
    ))
}
