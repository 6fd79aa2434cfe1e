//! What differs between operating systems: processes, signals, locks and file identity.

mod across_mounts;
pub mod batch;
pub mod command;
mod environment;
pub mod fail;
pub mod files;
mod folder_id;
mod helpers;
mod hindrance;
mod holder;
pub mod interrupt;
mod lock;
pub mod moving;
mod proc_stat;
pub mod process;
mod recent;
pub mod resources;
pub mod signals;
mod sparing;
mod stamp;
#[cfg(test)]
mod tests;
#[cfg(unix)]
mod user;

use std::time::{Duration, Instant};

pub use self::across_mounts::are_on_two_mounts;
pub use self::environment::Environment;
pub use self::files::{PRIVATE, READABLE, if_present};
pub use self::folder_id::FolderId;
pub use self::helpers::Leader;
pub use self::hindrance::{Hindrance, HindranceWatch};
pub use self::holder::{
    Holder, holder_even_if_deleted, holder_of, is_held, is_held_elsewhere, is_locked_by,
};
pub use self::lock::FileLock;
pub use self::process::ProcessId;
#[cfg(unix)]
pub use self::process::user_id;
pub use self::recent::Recent;
pub use self::signals::Signal;
pub use self::sparing::read_sparingly;
pub use self::stamp::Stamp;
#[cfg(unix)]
pub use self::user::User;

/// Asks until there is an answer or `limit` has passed.
pub fn wait_for<T>(limit: Duration, mut ask: impl FnMut() -> Option<T>) -> Option<T> {
    let start = Instant::now();
    loop {
        let asked = Instant::now();
        if let Some(answer) = ask() {
            return Some(answer);
        }
        if start.elapsed() >= limit {
            return None;
        }
        std::thread::sleep(pause_after(start.elapsed(), asked.elapsed()));
    }
}

/// The pause makes a wait at most a little longer. On a slow machine it also leaves the processor to
/// what is waited for.
fn pause_after(waited: Duration, cost_of_asking: Duration) -> Duration {
    let usual = (waited / 50).clamp(Duration::from_millis(1), Duration::from_millis(50));
    usual.max((cost_of_asking * 15).min(Duration::from_millis(200)))
}

/// The time on a clock that all of this machine's processes share, and that nobody can set. The
/// runtime that we put into Hermes reads the same one.
#[cfg(unix)]
pub fn uptime() -> Duration {
    Duration::try_from(rustix::time::clock_gettime(
        rustix::time::ClockId::Monotonic,
    ))
    .unwrap_or_default()
}

#[cfg(windows)]
pub fn uptime() -> Duration {
    Duration::from_secs(sysinfo::System::uptime().unwrap_or_default())
}

/// Runs the first on a thread of its own while the second runs on this one.
pub fn alongside<A: Send, B>(
    first: impl FnOnce() -> A + Send,
    second: impl FnOnce() -> B,
) -> (A, B) {
    std::thread::scope(|scope| {
        let first = scope.spawn(first);
        let second = second();
        (
            first
                .join()
                .unwrap_or_else(|panic| std::panic::resume_unwind(panic)),
            second,
        )
    })
}

#[test]
fn a_pause_grows_with_the_wait_and_with_the_cost_of_asking() {
    for (waited, cost, pause) in [
        (0, 0, 1),
        (1000, 0, 20),
        (60_000, 1, 50),
        (0, 4, 60),
        (0, 900, 200),
    ] {
        let [waited, cost, pause] = [waited, cost, pause].map(Duration::from_millis);
        assert_eq!(pause_after(waited, cost), pause);
    }
}
