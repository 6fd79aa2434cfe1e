//! How much a process uses of what it may use. Only Linux shows this.

use std::fs;
use std::path::{Path, PathBuf};

use super::process::ProcessId;

const CGROUPS: &str = "/sys/fs/cgroup";
/// From this share of a limit on, a process is near it.
const NEAR: f64 = 0.9;

/// Descriptors, or bytes.
#[derive(Clone, Copy, Debug, PartialEq)]
pub struct Usage {
    pub used: u64,
    pub limit: u64,
}

impl Usage {
    pub fn is_near_limit(self) -> bool {
        self.share() >= NEAR
    }

    fn share(self) -> f64 {
        self.used as f64 / self.limit as f64
    }
}

pub fn descriptors(process: ProcessId) -> Option<Usage> {
    let limit = figure(&read(process, "limits")?, "Max open files")?;
    let used = fs::read_dir(folder(process).join("fd")).ok()?.count() as u64;
    Some(Usage { used, limit })
}

/// Against whichever limit is nearest: the process's own, its control group's, or the machine's.
pub fn memory(process: ProcessId) -> Option<Usage> {
    let of_groups = limit_files(&read(process, "cgroup").unwrap_or_default())
        .into_iter()
        .filter_map(|path| fs::read_to_string(path).ok()?.trim().parse().ok());
    nearest_memory_limit(
        &read(process, "status")?,
        &read(process, "limits")?,
        &fs::read_to_string("/proc/meminfo").ok()?,
        of_groups.min(),
    )
}

fn nearest_memory_limit(
    status: &str,
    limits: &str,
    machine: &str,
    of_group: Option<u64>,
) -> Option<Usage> {
    let bytes = |text, name| Some(figure(text, name)? * 1024);
    let resident = bytes(status, "RssAnon:")?;
    let free = bytes(machine, "MemAvailable:")? + bytes(machine, "SwapFree:")?;
    let pairs = [
        (Some(resident), Some(resident + free)),
        (Some(resident), of_group),
        (
            bytes(status, "VmSize:"),
            figure(limits, "Max address space"),
        ),
        (bytes(status, "VmData:"), figure(limits, "Max data size")),
    ];
    let usages = pairs.into_iter().filter_map(|(used, limit)| {
        Some(Usage {
            used: used?,
            limit: limit?,
        })
    });
    usages.max_by(|a, b| a.share().total_cmp(&b.share()))
}

/// The files with the memory limit of the process's control group, and of each group above it.
fn limit_files(memberships: &str) -> Vec<PathBuf> {
    let mut files = Vec::new();
    for line in memberships.lines() {
        let (root, name, group) = match line.splitn(3, ':').collect::<Vec<_>>()[..] {
            [_, "", group] => ("", "memory.max", group),
            [_, "memory", group] => ("memory", "memory.limit_in_bytes", group),
            _ => continue,
        };
        let groups = Path::new(group.trim_start_matches('/')).ancestors();
        files.extend(groups.map(|it| Path::new(CGROUPS).join(root).join(it).join(name)));
    }
    files
}

/// The first number on the line that begins with `name`. `None` where that is "unlimited".
fn figure(text: &str, name: &str) -> Option<u64> {
    let rest = text.lines().find_map(|line| line.strip_prefix(name))?;
    rest.split_whitespace().next()?.parse().ok()
}

fn read(process: ProcessId, name: &str) -> Option<String> {
    fs::read_to_string(folder(process).join(name)).ok()
}

fn folder(process: ProcessId) -> PathBuf {
    PathBuf::from(format!("/proc/{}", process.pid))
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn the_nearest_limit_on_memory_counts() {
        let status = "VmSize:\t 4000 kB\nVmData:\t 2000 kB\nRssAnon:\t 1000 kB\n";
        let roomy = "MemAvailable: 9000 kB\nSwapFree: 0 kB\n";
        let unlimited = "Max address space   unlimited  unlimited  bytes\n";
        let cases = [
            ("the machine", unlimited, roomy, None, (1000, 10_000)),
            (
                "its swap",
                unlimited,
                "MemAvailable: 0 kB\nSwapFree: 50 kB\n",
                None,
                (1000, 1050),
            ),
            (
                "a container",
                unlimited,
                roomy,
                Some(2048 * 1024),
                (1000, 2048),
            ),
            (
                "ulimit -v",
                "Max address space   4608000  unlimited  bytes\n",
                roomy,
                None,
                (4000, 4500),
            ),
        ];
        for (name, limits, machine, of_group, expected) in cases {
            let found = nearest_memory_limit(status, limits, machine, of_group).unwrap();
            assert_eq!((found.used / 1024, found.limit / 1024), expected, "{name}");
        }
    }

    #[test]
    fn every_control_group_above_the_process_may_limit_it() {
        let found = limit_files("3:cpu:/a\n2:memory:/\n0::/user.slice/agent\n");
        let expected = [
            "memory/memory.limit_in_bytes",
            "user.slice/agent/memory.max",
            "user.slice/memory.max",
            "memory.max",
        ];
        assert_eq!(found, expected.map(|it| Path::new(CGROUPS).join(it)));
    }
}
