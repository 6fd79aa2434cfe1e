//! A child whose helpers must not outlive it.

use std::io;
use std::process::{Command, ExitStatus};

pub use system::Leader;

#[cfg(unix)]
mod system {
    use std::process::Child;
    use std::time::Duration;

    use rustix::process::{self as os, Pid};

    use super::*;
    use crate::os::signals;

    /// The first process of a group.
    pub struct Leader(Child);

    impl Leader {
        pub fn spawn(mut command: Command) -> io::Result<Self> {
            signals::own_group(&mut command).spawn().map(Self)
        }

        pub fn id(&self) -> u32 {
            self.0.id()
        }

        /// Waits for it, and kills what it leaves in its group. Until it is reaped its pid, and so
        /// the group's, cannot pass to anyone else. A process that is to outlive it leaves the group.
        pub fn wait_and_sweep(mut self, _: impl Fn(ExitStatus) -> bool) -> Option<ExitStatus> {
            let pid = Pid::from_child(&self.0);
            let options = os::WaitIdOptions::EXITED | os::WaitIdOptions::NOWAIT;
            let wait = || os::waitid(os::WaitId::Pid(pid), options);
            while let Ok(status) = rustix::io::retry_on_intr(wait) {
                if status.is_some_and(|it| it.exited() || it.killed() || it.dumped()) {
                    signals::kill_group(pid);
                    break;
                }
                // macOS also answers for a child that is only paused.
                std::thread::sleep(Duration::from_millis(200));
            }
            self.0.wait().ok()
        }
    }
}

#[cfg(windows)]
mod system {
    use process_wrap::std::{ChildWrapper, CommandWrap, CreationFlags, JobObject};

    use super::*;
    use crate::os::signals;

    /// The first process of a job. The job goes on if we end.
    pub struct Leader(Box<dyn ChildWrapper>);

    impl Leader {
        pub fn spawn(command: Command) -> io::Result<Self> {
            let mut command = CommandWrap::from(command);
            command.wrap(CreationFlags(signals::OWN_GROUP));
            command.wrap(JobObject).spawn().map(Self)
        }

        pub fn id(&self) -> u32 {
            self.0.id()
        }

        /// Waits for it, and ends its job if it has crashed. Nothing can leave a job, so after an
        /// orderly end the rest of it stays: that may be an update of Hermes.
        pub fn wait_and_sweep(
            mut self,
            is_crash: impl Fn(ExitStatus) -> bool,
        ) -> Option<ExitStatus> {
            let status = self.0.inner_mut().wait().ok()?;
            if is_crash(status) {
                let _ = self.0.start_kill();
            }
            Some(status)
        }
    }
}
