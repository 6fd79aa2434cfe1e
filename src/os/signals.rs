//! Sending and receiving signals. Nothing is sent to a process whose pid and start time do not both
//! match.

use std::process::Command;

use super::process::ProcessId;

/// The signals that we send and listen for, on every system.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Signal {
    /// Asks the process to end.
    Stop,
    /// Asks our supervisor to look at its mailbox, or a gateway to drain and be started again.
    Wake,
}

pub use system::*;

#[cfg(unix)]
mod system {
    use std::io::IsTerminal;
    use std::os::unix::process::CommandExt;

    use rustix::process::{self as os, Pid};
    use signal_hook::consts::{SIGHUP, SIGINT, SIGTERM, SIGUSR1};

    use super::*;

    fn matched(process: ProcessId) -> Option<Pid> {
        if !process.is_alive() {
            return None;
        }
        Pid::from_raw(process.pid.try_into().ok()?)
    }

    pub fn send(process: ProcessId, signal: Signal) {
        let signal = if signal == Signal::Stop {
            os::Signal::TERM
        } else {
            os::Signal::USR1
        };
        if let Some(pid) = matched(process) {
            let _ = os::kill_process(pid, signal);
        }
    }

    pub fn kill(process: ProcessId) {
        if let Some(pid) = matched(process) {
            let _ = os::kill_process(pid, os::Signal::KILL);
        }
    }

    /// `kill` takes the group of PID 1 to mean every process, and in a container the gateway can
    /// have that number.
    pub fn kill_group(leader: Pid) {
        if !leader.is_init() {
            let _ = os::kill_process_group(leader, os::Signal::KILL);
        }
    }

    /// Kills the process, and its process group if it leads one.
    pub fn kill_tree(process: ProcessId) {
        if let Some(pid) = matched(process) {
            kill_group(pid);
            let _ = os::kill_process(pid, os::Signal::KILL);
        }
    }

    /// Kills what a process that led a group, and is not our child, has left in that group. While
    /// the group has members no process can get its number. So the caller must know that the leader
    /// has only just ended, or have recognised a member.
    pub fn sweep_group(leader: ProcessId) {
        let is_this_boot = leader.boot == ProcessId::current().boot;
        let group = leader.pid.try_into().ok().and_then(Pid::from_raw);
        if let Some(group) = group
            && is_this_boot
            && ProcessId::of(leader.pid).is_none()
        {
            kill_group(group);
        }
    }

    /// Puts the child in a group of its own, out of reach of the terminal's Ctrl-C.
    pub fn own_group(command: &mut Command) -> &mut Command {
        command.process_group(0)
    }

    /// Calls `handle` on a thread of its own for each signal from now on.
    pub fn listen(mut handle: impl FnMut(Signal) + Send + 'static) -> std::io::Result<()> {
        let mut signals = signal_hook::iterator::Signals::new([SIGINT, SIGTERM, SIGHUP, SIGUSR1])?;
        // Under `nohup` there is no terminal to lose.
        let has_terminal = std::io::stderr().is_terminal();
        let is_wake = move |number| number == SIGUSR1 || (number == SIGHUP && !has_terminal);
        std::thread::spawn(move || {
            for number in signals.forever() {
                handle(if is_wake(number) {
                    Signal::Wake
                } else {
                    Signal::Stop
                });
            }
        });
        Ok(())
    }

    /// A container's first process inherits every orphan, and must reap them. So that this does not
    /// get in the way of waiting for children, it runs `command` as its one child, passes signals
    /// on, and ends as that does.
    pub fn serve_as_init_if_first(command: &mut Command) -> std::io::Result<()> {
        if std::process::id() != 1 {
            return Ok(());
        }
        let child = Pid::from_child(&own_group(command).spawn()?);
        listen(move |signal| {
            ProcessId::of(child.as_raw_nonzero().get() as u32)
                .into_iter()
                .for_each(|child| send(child, signal))
        })?;
        loop {
            if let Some((_, status)) =
                rustix::io::retry_on_intr(|| os::wait(os::WaitOptions::empty()))?
                    .filter(|(pid, _)| *pid == child)
            {
                std::process::exit(status.exit_status().unwrap_or(1));
            }
        }
    }

    /// Replaces this process's program, with the same arguments. It returns only if that fails.
    pub fn run_again(program: &std::path::Path) -> std::io::Error {
        Command::new(program)
            .args(std::env::args_os().skip(1))
            .exec()
    }

    /// Leaves the terminal's session, so that closing the terminal does not end this process.
    pub fn leave_terminal() {
        let _ = os::setsid();
    }

    /// Starts a program that outlives this one, with this one's variables. It calls
    /// `leave_terminal` itself.
    pub fn spawn_detached(command: &mut Command) -> std::io::Result<()> {
        command.spawn().map(drop)
    }
}

/// Windows has no signals: the supervisor polls its mailbox, and Hermes polls its stop marker.
#[cfg(windows)]
mod system {
    use std::os::windows::process::CommandExt;
    use std::process::Stdio;

    use super::*;
    use crate::os::batch;

    const NEW_PROCESS_GROUP: u32 = 0x0000_0200;
    const NO_WINDOW: u32 = 0x0800_0000;
    pub const OWN_GROUP: u32 = NEW_PROCESS_GROUP | NO_WINDOW;

    pub fn send(_: ProcessId, _: Signal) {}

    pub fn sweep_group(_: ProcessId) {}

    pub fn kill(process: ProcessId) {
        taskkill(process, &["/F"]);
    }

    pub fn kill_tree(process: ProcessId) {
        taskkill(process, &["/F", "/T"]);
        // `/T` fails as a whole where it cannot walk the tree.
        kill(process);
    }

    fn taskkill(process: ProcessId, options: &[&str]) {
        if process.is_alive() {
            let mut taskkill = Command::new("taskkill");
            taskkill
                .args(options)
                .args(["/PID", &process.pid.to_string()])
                .stdout(Stdio::null())
                .stderr(Stdio::null());
            let _ = own_group(&mut taskkill).status();
        }
    }

    pub fn own_group(command: &mut Command) -> &mut Command {
        command.creation_flags(OWN_GROUP)
    }

    pub fn listen(mut handle: impl FnMut(Signal) + Send + 'static) -> std::io::Result<()> {
        ctrlc::set_handler(move || handle(Signal::Stop)).map_err(std::io::Error::other)
    }

    pub fn serve_as_init_if_first(_: &mut Command) -> std::io::Result<()> {
        Ok(())
    }

    pub fn run_again(_: &std::path::Path) -> std::io::Error {
        std::io::ErrorKind::Unsupported.into()
    }

    pub fn leave_terminal() {}

    /// The standard library would hand it every pipe that the caller is waiting on. It also leaves
    /// the caller's job, which may end with a terminal, where that job allows it.
    pub fn spawn_detached(command: &mut Command) -> std::io::Result<()> {
        use winsafe::co::CREATE;

        let words = std::iter::once(command.get_program()).chain(command.get_args());
        let words: Vec<String> = words
            .map(|it| batch::quote(&it.to_string_lossy()))
            .collect();
        let create = |more: CREATE| {
            let flags = CREATE::NEW_PROCESS_GROUP | CREATE::NO_WINDOW | more;
            let mut start = winsafe::STARTUPINFO::default();
            let line = words.join(" ");
            winsafe::CreateProcess(
                None,
                Some(&line),
                None,
                None,
                false,
                flags,
                &[],
                None,
                &mut start,
            )
        };
        create(CREATE::BREAKAWAY_FROM_JOB)
            .or_else(|_| create(CREATE::NoValue))
            .map(drop)
            .map_err(|error| std::io::Error::from_raw_os_error(error.raw() as i32))
    }
}

/// Whether the process was ended by another one, and not by a crash of its own. A shell that wraps
/// it reports a signal as 128 more than its number.
#[cfg(unix)]
pub fn is_from_outside(status: std::process::ExitStatus) -> bool {
    use signal_hook::consts::{
        SIGHUP, SIGINT, SIGKILL, SIGQUIT, SIGTERM, SIGUSR1, SIGUSR2, SIGXCPU,
    };
    let signal = std::os::unix::process::ExitStatusExt::signal(&status);
    let signal = signal.or(status.code().map(|code| code - 128));
    matches!(
        signal,
        Some(SIGHUP | SIGINT | SIGKILL | SIGQUIT | SIGTERM | SIGUSR1 | SIGUSR2 | SIGXCPU)
    )
}

/// Windows gives a process that was ended from outside an ordinary exit code.
#[cfg(windows)]
pub fn is_from_outside(_: std::process::ExitStatus) -> bool {
    false
}
