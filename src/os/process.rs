//! Process identity. A pid alone names nothing, since pids are reused.

use std::time::Duration;

use jiff::Timestamp;
use serde::{Deserialize, Serialize};

/// One process, told from any later one with the same pid.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct ProcessId {
    pub pid: u32,
    /// Clock ticks since boot on Linux; elsewhere, seconds since 1970.
    pub start: u64,
    /// The first 32 bits of Linux's boot id, since ticks repeat from boot to boot.
    pub boot: u32,
}

impl ProcessId {
    /// The process that has this pid now. A zombie counts as gone.
    pub fn of(pid: u32) -> Option<Self> {
        system::inspect(pid).map(|(id, _)| id)
    }

    pub fn current() -> Self {
        Self::of(std::process::id()).expect("this process is running")
    }

    /// Every process that this user can see.
    pub fn all() -> Vec<Self> {
        system::pids().into_iter().filter_map(Self::of).collect()
    }

    /// Those whose command line passes. Nothing else is read of the others.
    pub fn with_command_line(passes: impl Fn(&[String]) -> bool) -> impl Iterator<Item = Self> {
        let pids = system::pids().into_iter();
        pids.filter(move |pid| passes(&system::command_line(*pid)))
            .filter_map(Self::of)
    }

    pub fn is_alive(self) -> bool {
        Self::of(self.pid) == Some(self)
    }

    pub fn program_name(self) -> Option<String> {
        Some(crate::os::files::name_of(
            self.command_line().first()?.as_ref(),
        ))
    }

    /// False if the process is still alive after `limit`.
    pub fn wait_for_end(self, limit: Duration) -> bool {
        super::wait_for(limit, || (!self.is_alive()).then_some(())).is_some()
    }

    /// Whether this is `ancestor`, or was started by it through any number of steps.
    /// Whether the container that it runs in would end with it, if it is that container's command.
    pub fn is_in_container(self) -> bool {
        let inits = [
            "s6-svscan",
            "tini",
            "docker-init",
            "podman-init",
            "catatonit",
            "dumb-init",
        ];
        let init = Self::of(1).and_then(Self::program_name);
        self.pid == 1 || init.is_some_and(|name| inits.contains(&name.as_str()))
    }

    pub fn descends_from(self, ancestor: Self) -> bool {
        std::iter::successors(system::inspect(self.pid), |(_, parent)| {
            system::inspect(*parent)
        })
        .take(64)
        .any(|(id, _)| id == ancestor)
    }

    pub fn parent(self) -> Option<Self> {
        Self::of(system::inspect(self.pid)?.1)
    }

    pub fn command_line(self) -> Vec<String> {
        system::command_line(self.pid)
    }

    /// Whether it was started with the variable, given as `NAME=value`.
    pub fn has_variable(self, variable: &str) -> bool {
        system::has_variable(self.pid, variable)
    }

    /// The real paths of the files that it has open. Only Linux tells.
    pub fn open_files(self) -> Vec<std::path::PathBuf> {
        let descriptors = super::files::children(format!("/proc/{}/fd", self.pid).as_ref());
        descriptors
            .iter()
            .flat_map(|link| link.read_link())
            .collect()
    }

    /// Only Linux tells.
    pub fn is_another_users(self) -> bool {
        let owner = || super::files::owner_of(format!("/proc/{}", self.pid).as_ref());
        cfg!(target_os = "linux") && owner().is_some_and(|owner| owner != user_id())
    }

    pub fn started_at(self) -> Timestamp {
        system::started_at(self)
    }

    /// Whether a live member of the group that this process led has the variable, given as
    /// `NAME=value`. Only Linux tells.
    pub fn has_group_member_with(self, variable: &str) -> bool {
        system::has_group_member_with(self.pid, variable)
    }
}

#[cfg(unix)]
pub fn user_id() -> u32 {
    rustix::process::getuid().as_raw()
}

/// Only Unix's service managers ask.
#[cfg(windows)]
pub fn user_id() -> u32 {
    u32::MAX
}

#[cfg(target_os = "linux")]
mod system {
    use std::fs::{read, read_to_string};
    use std::sync::LazyLock;

    use super::*;
    use crate::os::proc_stat::ProcStat;

    static BOOT: LazyLock<u32> = LazyLock::new(|| {
        let id = read_to_string("/proc/sys/kernel/random/boot_id").unwrap_or_default();
        id.get(..8)
            .and_then(|digits| u32::from_str_radix(digits, 16).ok())
            .unwrap_or(0)
    });

    /// The process and its parent's pid.
    pub fn inspect(pid: u32) -> Option<(ProcessId, u32)> {
        let stat = ProcStat::read(format!("/proc/{pid}"))?;
        let field = |number| stat.field(number);
        // While other threads are still ending, the process keeps its files and locks.
        if matches!(field(3)?, "Z" | "X") && field(20)? == "1" {
            return None;
        }
        Some((
            ProcessId {
                pid,
                start: field(22)?.parse().ok()?,
                boot: *BOOT,
            },
            field(4)?.parse().ok()?,
        ))
    }

    pub fn pids() -> Vec<u32> {
        let folders = crate::os::files::children("/proc".as_ref());
        folders
            .iter()
            .filter_map(|folder| crate::os::files::name_of(folder).parse().ok())
            .collect()
    }

    pub fn has_variable(pid: u32, variable: &str) -> bool {
        let variables = read(format!("/proc/{pid}/environ")).unwrap_or_default();
        variables
            .split(|byte| *byte == 0)
            .any(|found| found == variable.as_bytes())
    }

    pub fn has_group_member_with(group: u32, variable: &str) -> bool {
        let is_member = |pid: &u32| {
            const GROUP_FIELD: usize = 5;
            ProcStat::read(format!("/proc/{pid}"))
                .is_some_and(|stat| stat.field(GROUP_FIELD) == Some(&group.to_string()))
        };
        let mut members = pids().into_iter().filter(is_member);
        members.any(|pid| has_variable(pid, variable))
    }

    pub fn command_line(pid: u32) -> Vec<String> {
        let bytes = read(format!("/proc/{pid}/cmdline")).unwrap_or_default();
        String::from_utf8_lossy(&bytes)
            .split_terminator('\0')
            .map(str::to_owned)
            .collect()
    }

    pub fn started_at(process: ProcessId) -> Timestamp {
        let uptime = rustix::time::clock_gettime(rustix::time::ClockId::Boottime);
        let uptime_ms = uptime.tv_sec * 1000 + uptime.tv_nsec / 1_000_000;
        let start_ms = (process.start * 1000 / rustix::param::clock_ticks_per_second()) as i64;
        Timestamp::now() - jiff::SignedDuration::from_millis(uptime_ms - start_ms)
    }
}

#[cfg(not(target_os = "linux"))]
mod system {
    use sysinfo::{
        Pid, Process, ProcessRefreshKind, ProcessStatus, ProcessesToUpdate, System, UpdateKind,
    };

    use super::*;

    fn with_process<T>(
        pid: u32,
        wanted: ProcessRefreshKind,
        read: impl FnOnce(&Process) -> T,
    ) -> Option<T> {
        let mut system = System::new().ok()?;
        let pid = Pid::from_u32(pid);
        system.refresh_processes_specifics(ProcessesToUpdate::Some(&[pid]), true, wanted);
        system
            .process(pid)
            .filter(|process| process.status() != ProcessStatus::Zombie)
            .map(read)
    }

    /// The process and its parent's pid.
    pub fn inspect(pid: u32) -> Option<(ProcessId, u32)> {
        with_process(pid, ProcessRefreshKind::nothing(), |process| {
            (
                ProcessId {
                    pid,
                    start: process.start_time(),
                    boot: 0,
                },
                process.parent().map_or(0, Pid::as_u32),
            )
        })
    }

    pub fn pids() -> Vec<u32> {
        let Ok(mut system) = System::new() else {
            return Vec::new();
        };
        system.refresh_processes_specifics(
            ProcessesToUpdate::All,
            true,
            ProcessRefreshKind::nothing(),
        );
        system.processes().keys().map(|pid| pid.as_u32()).collect()
    }

    pub fn has_variable(pid: u32, variable: &str) -> bool {
        let wanted = ProcessRefreshKind::nothing().with_environ(UpdateKind::Always);
        let has_it = |process: &Process| process.environ().iter().any(|found| found == variable);
        with_process(pid, wanted, has_it).unwrap_or_default()
    }

    pub fn has_group_member_with(_: u32, _: &str) -> bool {
        false
    }

    pub fn command_line(pid: u32) -> Vec<String> {
        let words = |process: &Process| {
            process
                .cmd()
                .iter()
                .map(|word| word.to_string_lossy().into_owned())
                .collect()
        };
        with_process(
            pid,
            ProcessRefreshKind::nothing().with_cmd(UpdateKind::Always),
            words,
        )
        .unwrap_or_default()
    }

    pub fn started_at(process: ProcessId) -> Timestamp {
        Timestamp::from_second(process.start as i64).unwrap_or_default()
    }
}
