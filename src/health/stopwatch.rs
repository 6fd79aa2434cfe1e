//! Measures how long each finding has lasted. It does no I/O.

use std::collections::BTreeMap;
use std::time::Duration;

use super::finding::FindingKey;

/// Time counts for a key only in the rounds in which that key is seen.
pub struct Stopwatch<K = FindingKey> {
    /// When this round began, and how long after the round before.
    now: Duration,
    elapsed: Duration,
    timings: BTreeMap<K, Timing>,
}

struct Timing {
    lasted: Duration,
    last_seen: Duration,
}

impl<K> Default for Stopwatch<K> {
    fn default() -> Self {
        Self {
            now: Duration::ZERO,
            elapsed: Duration::ZERO,
            timings: BTreeMap::new(),
        }
    }
}

impl<K: Ord> Stopwatch<K> {
    /// `now` is a reading of any clock that only goes forward.
    pub fn begin_round(&mut self, now: Duration) {
        self.elapsed = now.saturating_sub(self.now);
        self.now = now;
    }

    /// Notes that the key is seen in this round, and says how long it has lasted. That begins at zero.
    pub fn see(&mut self, key: K) -> Duration {
        let fresh = Timing {
            lasted: Duration::ZERO,
            last_seen: self.now,
        };
        let timing = self.timings.entry(key).or_insert(fresh);
        if timing.last_seen != self.now {
            timing.lasted += self.elapsed;
            timing.last_seen = self.now;
        }
        timing.lasted
    }

    /// Each other key begins at zero when it is next seen.
    pub fn retain(&mut self, mut goes_on: impl FnMut(&K) -> bool) {
        self.timings.retain(|key, _| goes_on(key));
    }

    pub fn clear(&mut self) {
        self.timings.clear();
    }
}
