//! Measures the verdict: what hermesctl tells and does when something happens to a real gateway.
//!
//! Its arguments choose runs by words in their names, such as `0.19`, `after`, a batch or an event.
//! `docs/verdict.md` has the method.

#[cfg(target_os = "linux")]
#[allow(unused, reason = "the tests use the rest")]
#[path = "../../tests/e2e/support/mod.rs"]
mod support;

#[cfg(target_os = "linux")]
mod event;
#[cfg(target_os = "linux")]
mod scene;
#[cfg(target_os = "linux")]
mod schedule;
#[cfg(target_os = "linux")]
mod score;
#[cfg(target_os = "linux")]
mod watch;

#[cfg(target_os = "linux")]
fn main() {
    let words = std::env::args()
        .skip(1)
        .filter(|word| !word.starts_with('-'));
    if !schedule::measure(&words.collect::<Vec<_>>()) {
        std::process::exit(1);
    }
}

#[cfg(not(target_os = "linux"))]
fn main() {
    eprintln!("The benchmark runs only on Linux.");
    std::process::exit(1);
}
