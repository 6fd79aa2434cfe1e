//! Whether the supervisor itself works, whatever becomes of the gateway.

use std::sync::Arc;
use std::sync::atomic::{AtomicU64, Ordering};
use std::time::Duration;

use crate::os::uptime;

/// The main loop goes round every two seconds. Its longest wait is two minutes, for a home that is
/// being deleted or for a Hermes that is slow to describe itself.
const LONGEST_SILENCE: Duration = Duration::from_secs(180);

/// When the main loop last went round, as the machine's uptime. Its clones share one value.
#[derive(Clone)]
pub struct Pulse(Arc<AtomicU64>);

impl Pulse {
    pub fn start() -> Self {
        Self(Arc::new(uptime().as_secs().into()))
    }

    pub fn beat(&self) {
        self.0.store(uptime().as_secs(), Ordering::Relaxed);
    }

    pub fn is_alive(&self, now: Duration) -> bool {
        now < Duration::from_secs(self.0.load(Ordering::Relaxed)) + LONGEST_SILENCE
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_main_loop_that_has_stopped_is_not_alive() {
        let pulse = Pulse::start();
        assert!(pulse.is_alive(uptime()));
        assert!(!pulse.is_alive(uptime() + LONGEST_SILENCE));
    }
}
