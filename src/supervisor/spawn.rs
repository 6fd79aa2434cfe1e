//! Starts the gateway, and learns when it ends.

use std::path::PathBuf;
use std::process::{Child, ExitStatus, Stdio};

use anyhow::{Context as _, Result};
use jiff::ZonedDateTime;

use crate::hermes::{gateway, shared, socket};
use crate::logs::Stream;
use crate::os::{Leader, ProcessId, signals};
use crate::profile::Profile;
use crate::state::SupervisorRecord;

/// `on_exit` is called from another thread.
pub fn spawn(
    profile: &Profile,
    working_dir: Option<PathBuf>,
    record: &SupervisorRecord,
    echoes: bool,
    on_exit: impl FnOnce(Option<ExitStatus>) + Send + 'static,
) -> Result<ProcessId> {
    let Profile {
        env, home, state, ..
    } = profile;
    let host = profile.remembered_host()?;
    let mut command = gateway::command(&state.launch_env(env), &host, home, record.is_forced);
    command.env(gateway::LAUNCH_VARIABLE, record.launch_mark());
    if let Some(folder) = working_dir {
        command.current_dir(folder);
    }
    gateway::clear_leftovers(home);
    if shared::is_standalone(home) {
        socket::rescan_profiles(home);
    }
    let (output, input) = std::io::pipe()?;
    // The reader comes first, so that a gateway never lacks one, whenever the supervisor is killed.
    let reader = output
        .try_clone()
        .and_then(|output| read_output(profile, output, echoes));
    match reader {
        Ok(mut reader) => {
            drop(output);
            std::thread::spawn(move || reader.wait().map(drop))
        }
        Err(error) => {
            let line = format!(
                "the gateway's output is not being logged, since hermesctl cannot be \
                 run again: {error}"
            );
            let _ = profile
                .log(Stream::Supervisor)
                .append(&ZonedDateTime::now(), &line);
            std::thread::spawn(move || std::io::copy(&mut &output, &mut std::io::sink()).map(drop))
        }
    };
    command.stdout(input.try_clone()?).stderr(input);
    let child = Leader::spawn(command)
        .with_context(|| format!("cannot run {}", host.launcher.display()))?;
    // One that is already gone matches no identity, and its exit arrives like any other.
    let process = ProcessId::of(child.id()).unwrap_or(ProcessId {
        pid: child.id(),
        start: 0,
        boot: 0,
    });
    std::thread::spawn(move || on_exit(child.wait_and_sweep(gateway::is_crash)));
    Ok(process)
}

/// The reader is a process of its own: if it died with the supervisor, every `print` in the gateway
/// would raise.
fn read_output(
    profile: &Profile,
    output: std::io::PipeReader,
    echoes: bool,
) -> std::io::Result<Child> {
    let mut command = profile.home.own_command(&profile.env, "pump-output");
    command.stdin(output).stderr(Stdio::null());
    if echoes {
        command.arg("--echo");
    } else {
        command.stdout(Stdio::null());
    }
    signals::own_group(&mut command).spawn()
}
