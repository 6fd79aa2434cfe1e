//! Ctrl-C, and other requests to end, during a command.
//!
//! A command that has changed nothing ends at once, together with its children. One that is in the
//! middle of a change holds a [`Deferral`], and goes back first. A second request always ends it.

use std::sync::atomic::Ordering::SeqCst;
use std::sync::atomic::{AtomicBool, AtomicUsize};
use std::time::Duration;

use anyhow::Result;

use super::signals::{self, Signal};

/// The exit code that shells give to a command that Ctrl-C has ended.
pub const EXIT_CODE: u8 = 130;
/// How long a command gets to end its children and delete its temporary files.
const GRACE: Duration = Duration::from_millis(500);

static WAS_REQUESTED: AtomicBool = AtomicBool::new(false);
static IS_PENDING: AtomicBool = AtomicBool::new(false);
static DEFERRALS: AtomicUsize = AtomicUsize::new(0);

/// The error of work that was cut short by a request to end.
#[derive(Debug, thiserror::Error)]
#[error("interrupted")]
pub struct Interrupted;

/// While it lives, the first request does not end the process.
pub struct Deferral(());

pub fn listen() -> std::io::Result<()> {
    signals::listen(|signal| {
        if signal != Signal::Stop {
            return;
        }
        let is_first = !WAS_REQUESTED.swap(true, SeqCst);
        IS_PENDING.store(true, SeqCst);
        if is_first && DEFERRALS.load(SeqCst) > 0 {
            return;
        }
        std::thread::sleep(GRACE);
        // The cursor may stand in a progress bar or a prompt.
        eprintln!();
        std::process::exit(EXIT_CODE.into());
    })
}

/// Fails if a request has come already, so that no change begins after one.
pub fn defer() -> Result<Deferral, Interrupted> {
    DEFERRALS.fetch_add(1, SeqCst);
    let deferral = Deferral(());
    check().map(|()| deferral)
}

/// Fails while a request is waiting to be acted on.
pub fn check() -> Result<(), Interrupted> {
    if IS_PENDING.load(SeqCst) {
        Err(Interrupted)
    } else {
        Ok(())
    }
}

/// Takes a waiting request up, so that programs can be run again on the way back. Says whether
/// there was one.
pub fn acknowledge() -> bool {
    IS_PENDING.swap(false, SeqCst)
}

pub fn was_requested() -> bool {
    WAS_REQUESTED.load(SeqCst)
}

impl Drop for Deferral {
    fn drop(&mut self) {
        DEFERRALS.fetch_sub(1, SeqCst);
    }
}
