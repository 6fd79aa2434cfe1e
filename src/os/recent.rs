//! What was read ahead of its use.

use std::time::{Duration, Instant};

/// Longer than a command's own work, and shorter than a download, a prompt or another apply.
const LIFETIME: Duration = Duration::from_millis(250);

/// A reading that counts only for a moment.
pub struct Recent<T> {
    value: T,
    read_at: Instant,
}

impl<T> Recent<T> {
    pub fn new(value: T) -> Self {
        let read_at = Instant::now();
        Self { value, read_at }
    }

    /// `None` once it has to be read again.
    pub fn take(self, now: Instant) -> Option<T> {
        (now.duration_since(self.read_at) < LIFETIME).then_some(self.value)
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_reading_lapses() {
        let before = Instant::now();
        assert_eq!(Recent::new(1).take(before), Some(1));
        assert_eq!(Recent::new(1).take(Instant::now() + LIFETIME), None);
    }
}
