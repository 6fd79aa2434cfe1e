//! The lock that lets one command at a time change a home, and who holds it.

use std::fmt;
use std::time::Duration;

use anyhow::Result;

use super::lease::Lease;
use super::protocol::JOB_COMMAND;
use crate::model::{Hint, problem};
use crate::os::{self, FileLock, ProcessId, Signal, holder_of, signals, wait_for};
use crate::profile::{Context, Profile};

/// The commands that take the lock. Nothing else of a holder's arguments is shown, since they may
/// hold a secret.
const COMMANDS: [&str; 13] = [
    "install",
    "remove",
    "apply",
    "update",
    "rollback",
    "start",
    "restart",
    "uninstall",
    "lock",
    "init",
    "autostart",
    "run",
    JOB_COMMAND,
];
/// How long a holder gets to finish, and then to go back once it has been interrupted.
const PATIENCE: Duration = Duration::from_secs(5);
const AS_OWNER: &str = "run hermesctl as the user who owns this Hermes home";

struct LockHolder {
    process: Option<ProcessId>,
    command: Option<&'static str>,
}

/// Waits for as long as the holder takes, and says who that is.
pub fn take(context: &Context) -> Result<FileLock> {
    if let Some(lock) = try_take(&context.profile)? {
        return Ok(lock);
    }
    let holder = LockHolder::of(&context.profile);
    // That apply may be waiting for the gateway to drain, and so for this command.
    if Lease::is_held(&context.profile.state) && context.profile.is_inside_gateway() {
        return Err(problem(
            format!("another apply is at work, and may be about to restart this gateway: {holder}"),
            "see `hermesctl status` in a minute",
        ));
    }
    let announce = || {
        context
            .report
            .say(&format!("Waiting for {holder} to finish"))
    };
    FileLock::take(&context.profile.state.apply_lock(), announce).hint(AS_OWNER)
}

/// Waits no longer than `limit`.
pub fn take_within(context: &Context, limit: Duration) -> Result<FileLock> {
    wait_for(limit, || try_take(&context.profile).transpose()).unwrap_or_else(|| {
        Err(problem(
            format!("{} has not finished", LockHolder::of(&context.profile)),
            "resume it, or end it",
        ))
    })
}

/// Ends a holder that does not finish within seconds. The journal undoes whatever that leaves half
/// done.
pub fn seize(context: &Context) -> Result<FileLock> {
    if let Some(lock) = try_take(&context.profile)? {
        return Ok(lock);
    }
    let holder = LockHolder::of(&context.profile);
    if !holder.is_automatic() {
        context
            .report
            .say(&format!("Waiting for {holder} to finish"));
        if let Ok(lock) = take_within(context, PATIENCE) {
            return Ok(lock);
        }
    }
    LockHolder::of(&context.profile).end(context);
    take_within(context, PATIENCE)
}

/// Ends an automatic apply that holds the lock, since it may be stuck in a download.
pub fn end_automatic_holder(context: &Context) {
    let holder = LockHolder::of(&context.profile);
    if holder.is_automatic() {
        holder.end(context);
    }
}

pub fn is_held_by(profile: &Profile, process: ProcessId) -> bool {
    LockHolder::of(profile).process == Some(process)
}

pub fn try_take(profile: &Profile) -> Result<Option<FileLock>> {
    FileLock::try_take(&profile.state.apply_lock()).hint(AS_OWNER)
}

impl LockHolder {
    fn of(profile: &Profile) -> Self {
        let process = match holder_of(&profile.state.apply_lock(), std::process::id()) {
            os::Holder::Pid(pid) if pid != std::process::id() => ProcessId::of(pid),
            _ => None,
        };
        let words = process.map(ProcessId::command_line).unwrap_or_default();
        let command = words
            .iter()
            .skip(1)
            .find_map(|word| COMMANDS.into_iter().find(|command| command == word));
        Self { process, command }
    }

    fn is_automatic(&self) -> bool {
        self.command == Some(JOB_COMMAND)
    }

    /// Only a hermesctl is ended. Anything else that holds the lock is the user's own doing.
    fn end(&self, context: &Context) {
        let (Some(process), Some(_)) = (self.process, &self.command) else {
            return;
        };
        context.report.say(&format!("Interrupting {self}"));
        signals::send(process, Signal::Stop);
        if !process.wait_for_end(PATIENCE) {
            signals::kill(process);
            process.wait_for_end(PATIENCE);
        }
    }
}

impl fmt::Display for LockHolder {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self.command {
            Some(JOB_COMMAND) => f.write_str("an automatic apply")?,
            Some(command) => write!(f, "`hermesctl {command}`")?,
            None => f.write_str("another hermesctl")?,
        }
        self.process
            .map_or(Ok(()), |process| write!(f, " (pid {})", process.pid))
    }
}
