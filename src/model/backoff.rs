//! The pause before something that has failed is tried again.

use std::time::Duration;

/// Each pause is twice as long as the one before, up to a limit.
#[derive(Clone, Copy)]
pub struct Backoff {
    pub first: Duration,
    pub longest: Duration,
}

impl Backoff {
    pub const fn seconds(first: u64, longest: u64) -> Self {
        Self {
            first: Duration::from_secs(first),
            longest: Duration::from_secs(longest),
        }
    }

    /// The pause that follows `earlier` others.
    pub fn nth(self, earlier: u32) -> Duration {
        self.first
            .saturating_mul(2u32.saturating_pow(earlier))
            .min(self.longest)
    }

    /// The pause that follows `last`, or the first one.
    pub fn after(self, last: Option<Duration>) -> Duration {
        last.map_or(self.first, |pause| pause.saturating_mul(2))
            .min(self.longest)
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn pauses_double_up_to_the_longest() {
        let backoff = Backoff::seconds(5, 30);
        let mut last = None;
        for (earlier, seconds) in [(0, 5), (1, 10), (2, 20), (3, 30), (u32::MAX, 30)] {
            let pause = backoff.after(last);
            assert_eq!(
                [pause, backoff.nth(earlier)],
                [Duration::from_secs(seconds); 2]
            );
            last = Some(pause);
        }
    }
}
