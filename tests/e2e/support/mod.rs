mod chat;
pub mod fixtures;
pub mod fleet;
pub mod isolation;
mod lab;
pub mod managed_home;
mod parity;
pub mod pinning;
mod publishing;
mod ran;
mod repositories;
mod server;
mod standins;
mod terminal;
mod wheel;
mod whole_agent;

use std::collections::BTreeMap;
use std::path::{Path, PathBuf};
use std::time::{Duration, Instant};

pub use chat::{pager, plugin, tool_line};
pub use fixtures::{LATER, LATER_INSTALLED, NEWEST, NONE_YET, OLDEST, STAND_IN, WITH_MCP};
pub use isolation::{is_isolated, isolated, report, skip, tool};
pub use lab::Lab;
pub use publishing::{PROGRAM, S3, platform};
pub use ran::Ran;
pub use repositories::{catalog_entry, commit, write_plugin};
pub use serde_json::{Value, json};
pub use server::{Reply, Server, free_address, http_client, http_get};
pub use terminal::{on_terminal, on_terminal_exiting};
pub use wheel::{Wheel, memory_provider, notes, sha256};

pub const JOURNAL: &str = "hermesctl/.env/package.json/journal.json";
pub const SECRETS: &str = "hermesctl/.env/package.json/secrets.json";

/// Settings under which the supervisor notices things quickly, yet not so quickly that a busy
/// machine trips it.
pub const QUICK: &str =
    "[supervisor]\nheartbeat-interval = \"500ms\"\nstale-after = \"8s\"\ncheck-interval = \"1s\"\n";

/// For tests that end the gateway again and again: the supervisor suspects no plugin.
pub const ONLY_RESTARTS: &str = "[supervisor]\nprobation = \"0s\"\ncrash-window = \"0s\"\n";

// `cargo test` must end within two minutes. So it runs only the main paths, and the tests that take
// a second or two, on 0.19. Any other test takes one of the macros whose names end in `in_ci`.
//
// `.ci/run` must end within 25 minutes. So it runs a slow test once, on one Hermes. A test with
// `repeated` in its name does the same on another Hermes or with other seeds, and needs `--repeats`.

/// A test against 0.19.
macro_rules! on_newest {
    ($name:ident, $body:expr) => {
        #[test]
        fn $name() {
            in_lab(NEWEST, $body);
        }
    };
}

/// A test that only `.ci/run` runs: it is slow, or needs what only that script sets up.
macro_rules! in_ci {
    ($name:ident, $hermes:expr, $body:expr) => {
        #[test]
        #[ignore = "only .ci/run runs it"]
        fn $name() {
            in_lab($hermes, $body);
        }
    };
}

/// A slow test of a pinned Hermes, for a user whose own is `$own`.
macro_rules! pinning_in_ci {
    ($name:ident, $own:expr, $body:expr) => {
        #[test]
        #[ignore = "only .ci/run runs it"]
        fn $name() {
            pinning::in_pinning_lab($own, $body);
        }
    };
}

/// The same test against 0.19, and in CI against 0.14 too.
macro_rules! on_both {
    ($name:ident, $body:expr) => {
        mod $name {
            use super::*;

            in_ci!(oldest, OLDEST, $body);
            on_newest!(newest, $body);
        }
    };
}

/// A slow test against 0.19, with a repeat on 0.14.
macro_rules! on_both_in_ci {
    ($name:ident, $body:expr) => {
        mod $name {
            use super::*;

            in_ci!(newest, NEWEST, $body);
            in_ci!(repeated_on_oldest, OLDEST, $body);
        }
    };
}

/// The same test against 0.19, and in CI against 0.14 and 0.22 too.
macro_rules! on_all {
    ($name:ident, $body:expr) => {
        mod $name {
            use super::*;

            in_ci!(oldest, OLDEST, $body);
            on_newest!(newest, $body);
            in_ci!(later, LATER, $body);
        }
    };
}

/// A slow test against 0.19, with repeats on 0.14 and 0.22.
macro_rules! on_all_in_ci {
    ($name:ident, $body:expr) => {
        mod $name {
            use super::*;

            in_ci!(newest, NEWEST, $body);
            in_ci!(repeated_on_oldest, OLDEST, $body);
            in_ci!(repeated_on_later, LATER, $body);
        }
    };
}

/// A test against Hermes 0.22 in its installer's layout, with a repeat in a plain environment.
macro_rules! on_later_in_ci {
    ($name:ident, $body:expr) => {
        mod $name {
            use super::*;

            in_ci!(installed, LATER_INSTALLED, $body);
            in_ci!(repeated_on_plain, LATER, $body);
        }
    };
}

pub fn in_lab(hermes: &'static str, body: fn(&mut Lab)) {
    if !is_isolated() {
        fixtures::ensure_hermes(hermes);
    }
    isolated(|| body(&mut Lab::new(hermes)));
}

#[track_caller]
pub fn eventually<T>(what: &str, mut ask: impl FnMut() -> Option<T>) -> T {
    let start = Instant::now();
    loop {
        let asked = Instant::now();
        if let Some(answer) = ask() {
            return answer;
        }
        assert!(
            start.elapsed() < Duration::from_secs(120),
            "gave up waiting until {what}"
        );
        // Asking may run a program, which must not starve what is waited for.
        std::thread::sleep(
            (asked.elapsed() * 8).clamp(Duration::from_millis(50), Duration::from_millis(500)),
        );
    }
}

#[track_caller]
pub fn wait_until(what: &str, mut holds: impl FnMut() -> bool) {
    eventually(what, || holds().then_some(()));
}

pub fn is_alive(pid: u64) -> bool {
    let ps = std::process::Command::new("ps")
        .args(["-o", "stat=", "-p", &pid.to_string()])
        .output()
        .unwrap();
    ps.status.success() && !ps.stdout.trim_ascii().starts_with(b"Z")
}

pub fn is_paused(pid: u64) -> bool {
    let ps = std::process::Command::new("ps")
        .args(["-o", "stat=", "-p", &pid.to_string()])
        .output()
        .unwrap();
    ps.stdout.trim_ascii().starts_with(b"T")
}

pub fn signal(pid: u64, signal: rustix::process::Signal) {
    rustix::process::kill_process(rustix::process::Pid::from_raw(pid as i32).unwrap(), signal)
        .unwrap();
}

pub fn mode(path: impl AsRef<Path>) -> u32 {
    std::os::unix::fs::PermissionsExt::mode(&path.as_ref().metadata().unwrap().permissions())
        & 0o7777
}

pub fn set_mode(path: impl AsRef<Path>, mode: u32) {
    std::fs::set_permissions(path, std::os::unix::fs::PermissionsExt::from_mode(mode)).unwrap();
}

/// Every path at or below `root`, without following links.
pub fn walk(root: &Path) -> Vec<PathBuf> {
    let children = std::fs::read_dir(root)
        .into_iter()
        .flatten()
        .filter(|_| !root.is_symlink());
    let below = children.flat_map(|child| walk(&child.unwrap().path()));
    root.symlink_metadata()
        .ok()
        .map(|_| root.to_owned())
        .into_iter()
        .chain(below)
        .collect()
}

/// The mode and the hash of everything at or below `root`.
pub fn snapshot(root: &Path) -> BTreeMap<PathBuf, String> {
    let describe = |path: PathBuf| match path.read_link() {
        Ok(target) => (path, format!("-> {}", target.display())),
        Err(_) => (
            path.clone(),
            format!(
                "{:o} {}",
                mode(&path),
                sha256(&std::fs::read(&path).unwrap_or_default())
            ),
        ),
    };
    walk(root).into_iter().map(describe).collect()
}

/// Numbers that look random, and are the same in every run.
pub fn dice() -> impl FnMut(u64) -> u64 {
    use proptest::prelude::Rng;
    let mut source = proptest::test_runner::TestRng::deterministic_rng(
        proptest::test_runner::RngAlgorithm::ChaCha,
    );
    move |sides| source.next_u64() % sides
}

/// A field of a process's `status` on Linux, such as `VmRSS` in KiB.
pub fn process_figure(pid: u64, field: &str) -> u64 {
    let status = std::fs::read_to_string(format!("/proc/{pid}/status")).unwrap();
    let line = status
        .lines()
        .find_map(|line| line.strip_prefix(field)?.strip_prefix(':'))
        .unwrap();
    line.split_whitespace().next().unwrap().parse().unwrap()
}

/// Runs `mount`, which is safe only in a test's own namespace. False if there is none.
pub fn mount(options: &[&str], from: &Path, to: &Path) -> bool {
    if is_isolated() {
        fixtures::run(
            std::process::Command::new("mount")
                .args(options)
                .args([from, to]),
        );
    } else {
        skip("mounting needs a namespace");
    }
    is_isolated()
}
