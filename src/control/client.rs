//! Starting the supervisor, and asking things of it.

use std::process::{Child, Stdio};
use std::time::Duration;

use anyhow::{Context, Result};
use jiff::Timestamp;

use super::protocol::MAILBOX;
use super::{Request, SupervisorRecord};
use crate::edit::versioned;
use crate::hermes::{Home, gateway};
use crate::model::problem;
use crate::os::signals::{self, Signal};
use crate::os::{Environment, ProcessId, wait_for};
use crate::state::State;

const ANSWER_LIMIT: Duration = Duration::from_secs(30);

/// Starts a supervisor in the background. A `tied` one ends when the returned child is dropped or this process dies.
pub fn launch(env: &Environment, home: &Home, tied: bool) -> Result<(SupervisorRecord, Child)> {
    let state = State::of(home);
    let mut command = home.own_command(env, "run");
    command.arg("--detached");
    command
        .current_dir(if env.user_home.is_dir() { &env.user_home } else { &home.dir })
        .stdout(Stdio::null())
        .stderr(Stdio::null());
    if tied {
        command.arg("--until-stdin-closes").stdin(Stdio::piped());
    }
    let mut child = signals::detached(&mut command).spawn().context("cannot start the supervisor")?;
    let answer = wait_for(ANSWER_LIMIT, || match SupervisorRecord::live(&state) {
        None if child.try_wait().is_ok_and(|status| status.is_none()) => None,
        record => Some(record),
    });
    let record =
        answer.flatten().ok_or_else(|| problem("the supervisor did not start", "run `hermesctl run` to see why"))?;
    Ok((record, child))
}

/// Returns once the supervisor has taken the request up.
pub fn send(state: &State, supervisor: ProcessId, request: Request) -> Result<()> {
    let path = state.run(MAILBOX).join(format!("{}-{}.json", Timestamp::now().as_nanosecond(), std::process::id()));
    versioned::write_unsynced(&path, &request)?;
    signals::send(supervisor, Signal::Wake);
    wait_for(ANSWER_LIMIT, || (!path.exists() || !supervisor.is_alive()).then_some(()));
    match std::fs::remove_file(&path) {
        Ok(()) => Err(problem(
            format!("the supervisor (pid {}) does not answer", supervisor.pid),
            "end that process if it is still there, then run `hermesctl start`",
        )),
        Err(_) => Ok(()),
    }
}

/// Stops the supervisor and its gateway, and waits for both. False if there was none.
pub fn shut_down(home: &Home) -> Result<bool> {
    let state = State::of(home);
    let Some(SupervisorRecord { process, .. }) = SupervisorRecord::live(&state) else { return Ok(false) };
    send(&state, process, Request::Quit)?;
    let ended = wait_for(gateway::stop_allowance(home) + ANSWER_LIMIT, || (!process.is_alive()).then_some(true));
    ended.ok_or_else(|| {
        problem(format!("the supervisor (pid {}) did not stop", process.pid), "end that process yourself")
    })
}
