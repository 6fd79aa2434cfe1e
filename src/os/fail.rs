//! Places where a debug build can be made to die or to pause, to test what a crash leaves. A
//! release build has none.

use std::path::Path;

/// With `HERMESCTL_FAIL_AT="kill 3 undo"`, the process dies at the third point that has `undo` in
/// its name or path. With `pause` it stops until it is continued, and with `panic` the thread
/// panics.
#[cfg(all(unix, debug_assertions))]
pub fn point(name: &str, path: &Path) {
    use std::sync::atomic::{AtomicUsize, Ordering};

    use rustix::process::{Signal, getpid, kill_process};

    static PASSED: AtomicUsize = AtomicUsize::new(0);
    let Ok(order) = std::env::var("HERMESCTL_FAIL_AT") else {
        return;
    };
    let [action, number, text] = order.splitn(3, ' ').collect::<Vec<_>>()[..] else {
        return;
    };
    let here = format!("{name} {}", path.display());
    if here.contains(text) && number.parse() == Ok(PASSED.fetch_add(1, Ordering::SeqCst) + 1) {
        eprintln!("fail point: {here}");
        assert_ne!(action, "panic", "as the fail point asks");
        let _ = kill_process(
            getpid(),
            if action == "pause" {
                Signal::STOP
            } else {
                Signal::KILL
            },
        );
    }
}

#[cfg(not(all(unix, debug_assertions)))]
pub fn point(_: &str, _: &Path) {}
