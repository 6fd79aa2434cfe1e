//! Judges the gateway's process, against its limits and its own past. It does no I/O.

use std::time::Duration;

use super::finding::{Finding, Subject, Vital};
use super::observed::{MemoryGrowth, Spell, VitalsReport, at_place};
use crate::model::Period;
use crate::os::resources::Usage;
use crate::spec::Remedy;

const MIB: u64 = 1 << 20;
/// A short peak passes before anything is restarted for it.
const RESTART_GRACE: Duration = Duration::from_secs(10);
/// A leak has grown by so much, and by so much besides its largest rise, which may be a model's.
const LEAK_MIB: u64 = 500;
const LEAK_BESIDES_LARGEST_MIB: u64 = 300;
/// A stall counts from this share of `stale-after` on.
const STALL_SHARE: f64 = 1.0 / 6.0;
/// A busy processor counts after this many times `stale-after`.
const BUSY_LIMITS: u32 = 2;

const FIND_CAUSE: &str = "if that is a plugin's code, roll the plugin back or remove it";

/// All that is known of the gateway's process at one moment.
#[derive(Clone, Copy)]
pub struct Vitals<'a> {
    pub descriptors: Option<Usage>,
    pub memory: Option<Usage>,
    pub past: &'a VitalsReport,
    pub stale_after: Duration,
}

impl Vitals<'_> {
    pub fn findings(&self) -> Vec<Finding> {
        let memory = self.of_memory_limit().or_else(|| self.of_leak());
        [
            self.of_descriptors(),
            memory,
            self.of_processor(),
            self.of_event_loop(),
        ]
        .into_iter()
        .flatten()
        .collect()
    }

    fn of_descriptors(&self) -> Option<Finding> {
        let Usage { used, limit } = self.descriptors.filter(|it| it.is_near_limit())?;
        Some(cured_by_restart(Finding::harm(
            Subject::Vital(Vital::Descriptors),
            format!(
                "the gateway is running out of descriptors: it has {used} open, and may have {limit}"
            ),
            "the supervisor restarts it between turns; if this comes back, look for a plugin or an MCP server that leaks them",
        )))
    }

    /// A restart does not help a gateway that was nearly this large when it started.
    fn of_memory_limit(&self) -> Option<Finding> {
        let Usage { used, limit } = self.memory.filter(|it| it.is_near_limit())?;
        let subject = Subject::Vital(Vital::Memory);
        let what = format!(
            "the gateway is running out of memory: it has {} MiB, and can have {}",
            used / MIB,
            limit / MIB
        );
        let has_grown = |it: MemoryGrowth| it.growth_mib * 4 >= it.base_mib;
        Some(if self.past.memory.is_some_and(has_grown) {
            let hint = "the supervisor restarts it between turns; if this comes back, give it more, or look for a plugin that leaks";
            cured_by_restart(Finding::harm(subject, what, hint))
        } else {
            Finding::harm(subject, what, "give it more memory")
        })
    }

    fn of_leak(&self) -> Option<Finding> {
        let MemoryGrowth {
            base_mib,
            growth_mib,
            largest_rise_mib,
        } = self.past.memory?;
        let is_large = growth_mib >= LEAK_MIB.max(base_mib);
        let is_gradual = growth_mib >= largest_rise_mib + LEAK_BESIDES_LARGEST_MIB;
        (is_large && is_gradual).then(|| {
            Finding::harm(
                Subject::Vital(Vital::Memory),
                format!(
                    "the gateway's memory has kept growing, from {base_mib} MiB to {}",
                    base_mib + growth_mib
                ),
                "`hermesctl restart` frees it; if this comes back, look for a plugin that leaks",
            )
        })
    }

    fn of_processor(&self) -> Option<Finding> {
        let Spell { seconds, place } = self.past.busy.as_ref()?;
        (*seconds >= (self.stale_after * BUSY_LIMITS).as_secs()).then(|| {
            let what = format!(
                "the gateway has kept a processor busy for {} with no turn running{}",
                Period::seconds(*seconds),
                at_place(place.as_ref())
            );
            Finding::harm(Subject::Vital(Vital::Processor), what, FIND_CAUSE)
        })
    }

    /// One stall may be a plugin's first load of something, so it takes two.
    fn of_event_loop(&self) -> Option<Finding> {
        let shortest = self.stale_after.mul_f64(STALL_SHARE).as_secs();
        let stalls: Vec<&Spell> = self
            .past
            .stalls
            .iter()
            .filter(|it| it.seconds >= shortest)
            .collect();
        let total: u64 = stalls.iter().map(|it| it.seconds).sum();
        let longest = stalls.iter().max_by_key(|it| it.seconds)?;
        (stalls.len() > 1 && total >= self.stale_after.as_secs()).then(|| {
            let what = format!(
                "the gateway's event loop was blocked {} times in five minutes, for up to {}{}",
                stalls.len(),
                Period::seconds(longest.seconds),
                at_place(longest.place.as_ref())
            );
            Finding::harm(Subject::Vital(Vital::EventLoop), what, FIND_CAUSE)
        })
    }
}

fn cured_by_restart(finding: Finding) -> Finding {
    Finding {
        remedy: Remedy::Restart,
        grace: RESTART_GRACE,
        ..finding
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn spell(seconds: u64) -> Spell {
        Spell {
            seconds,
            place: None,
        }
    }

    fn grown(base_mib: u64, growth_mib: u64, largest_rise_mib: u64) -> VitalsReport {
        let memory = Some(MemoryGrowth {
            base_mib,
            growth_mib,
            largest_rise_mib,
        });
        VitalsReport {
            memory,
            ..VitalsReport::default()
        }
    }

    fn stalled(seconds: &[u64]) -> VitalsReport {
        let stalls = seconds.iter().copied().map(spell).collect();
        VitalsReport {
            stalls,
            ..VitalsReport::default()
        }
    }

    fn busy(seconds: u64) -> VitalsReport {
        VitalsReport {
            busy: Some(spell(seconds)),
            ..VitalsReport::default()
        }
    }

    #[test]
    fn only_what_a_restart_cures_gets_one() {
        use Remedy::{Restart, Tell};
        use Vital::*;
        let calm = VitalsReport::default;
        // The percentages are those of the descriptors and of the memory.
        let cases = [
            ("near no limit", (89, 89), calm(), None),
            (
                "descriptors leak",
                (90, 0),
                calm(),
                Some((Descriptors, Restart)),
            ),
            (
                "memory leaks to its limit",
                (0, 90),
                grown(200, 64, 64),
                Some((Memory, Restart)),
            ),
            (
                "it began near the limit",
                (0, 95),
                grown(200, 16, 16),
                Some((Memory, Tell)),
            ),
            (
                "its past is not known",
                (0, 95),
                calm(),
                Some((Memory, Tell)),
            ),
            (
                "memory leaks",
                (0, 0),
                grown(200, 600, 200),
                Some((Memory, Tell)),
            ),
            ("a model is loaded", (0, 0), grown(200, 900, 750), None),
            ("a large gateway grows", (0, 0), grown(2000, 600, 50), None),
            ("a thread spins", (0, 0), busy(60), Some((Processor, Tell))),
            ("an index is built", (0, 0), busy(45), None),
            (
                "the loop is blocked twice",
                (0, 0),
                stalled(&[20, 20]),
                Some((EventLoop, Tell)),
            ),
            ("it is blocked once", (0, 0), stalled(&[29, 2, 2]), None),
            ("it often lags a little", (0, 0), stalled(&[3; 20]), None),
        ];
        for (name, (descriptors, memory), past, expected) in cases {
            let usage = |used| Some(Usage { used, limit: 100 });
            let vitals = Vitals {
                descriptors: usage(descriptors),
                memory: usage(memory),
                past: &past,
                stale_after: Duration::from_secs(30),
            };
            let found: Vec<_> = vitals
                .findings()
                .into_iter()
                .map(|it| (it.subject, it.remedy))
                .collect();
            let expected = expected.map(|(vital, remedy)| (Subject::Vital(vital), remedy));
            assert_eq!(found, Vec::from_iter(expected), "{name}");
        }
    }
}
