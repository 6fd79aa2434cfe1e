//! Runs one job as a child process.

use std::io::{self, BufRead, BufReader, Write};
use std::process::{Child, Stdio};

use super::job::{JobOrder, JobResult};
use crate::hermes::{GATEWAY_MARK, Home};
use crate::lifecycle::JOB_COMMAND;
use crate::os::{Environment, ProcessId, signals};
use crate::state::State;

/// Another thread calls `on_line` for each line that the job prints, and then `on_end`.
pub fn start_job(
    env: &Environment,
    home: &Home,
    order: JobOrder,
    on_line: impl Fn(String) + Send + 'static,
    on_end: impl FnOnce(JobResult) + Send + 'static,
) -> Option<ProcessId> {
    let mut command = home.own_command(&State::of(home).launch_env(env), JOB_COMMAND);
    command
        .env_remove(GATEWAY_MARK)
        .stdin(Stdio::piped())
        .stdout(Stdio::piped())
        .stderr(Stdio::piped());
    let child = signals::own_group(&mut command).spawn();
    let process = child.as_ref().ok().and_then(|it| ProcessId::of(it.id()));
    std::thread::spawn(move || {
        let result = child.and_then(|child| await_result(child, &order, &on_line));
        on_end(result.unwrap_or_else(|error| {
            let error = format!("cannot run {}: {error}", command.get_program().display());
            on_line(error.clone());
            JobResult::Failed(error)
        }))
    });
    process
}

fn await_result(
    mut child: Child,
    order: &JobOrder,
    on_line: impl Fn(String),
) -> io::Result<JobResult> {
    if let Some(mut input) = child.stdin.take() {
        // This fails only if the child has died, which shows below.
        let _ = input.write_all(&serde_json::to_vec(order)?);
    }
    if let Some(printed) = child.stderr.take() {
        BufReader::new(printed)
            .lines()
            .map_while(Result::ok)
            .for_each(on_line);
    }
    let output = child.wait_with_output()?;
    Ok(serde_json::from_slice(&output.stdout).unwrap_or(JobResult::Killed))
}
