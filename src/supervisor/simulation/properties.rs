//! Seeded random runs of the simulation.

use proptest::collection::vec;
use proptest::prelude::*;
use proptest::sample::select;
use proptest::test_runner::{Config, RngSeed};

use super::*;

fn happening() -> impl Strategy<Value = Happening> {
    use Happening::*;
    let switches = [
        StartsFail,
        StartsHang,
        IgnoresStop,
        Lease,
        ServiceEnabled,
        AskRestart,
        HermesCrashes,
        Busy,
        CanDrain,
        KilledFromOutside,
    ];
    prop_oneof![
        4 => select(&[1, 1, 2, 4, 11, 40, 130][..]).prop_map(Wait),
        4 => select(&[
            Sleep, Crash, Crash, Freeze, StopOnPurpose, StartByHand, AskStart, SupervisorKilled,
            Upgrade, Forgive, Hurry, FoundWorse, ][..]),
        1 => (0..ASKED_JOBS.len()).prop_map(AskJob),
        1 => (select(&[0, 3, 50][..]), 0..job_results().len()).prop_map(|(seconds, result)| JobsEnd(seconds, result)),
        1 => (0..PLUGINS.len(), any::<bool>()).prop_map(|(index, on)| Crashes(index, on)),
        3 => (0..switches.len(), any::<bool>()).prop_map(move |(index, on)| switches[index](on)),
    ]
}

proptest! {
    #![proptest_config(Config {
        cases: 1000,
        rng_seed: RngSeed::Fixed(4),
        failure_persistence: None,
        ..Config::default()
    })]

    #[test]
    fn invariants_hold_and_it_converges_once_faults_stop(happenings in vec(happening(), 0..60)) {
        let mut simulation = Simulation::new();
        for happening in happenings {
            simulation.happen(happening);
        }
        simulation.starts_fail = false;
        simulation.starts_hang = false;
        simulation.ignores_stop = false;
        simulation.world.is_leased = false;
        simulation.world.turns = 0;
        simulation.crashers.clear();
        simulation.hermes_crashes = false;
        simulation.happen(Happening::JobsEnd(0, 0));
        // What is not ours to end, its user ends in the end.
        if simulation.healthy().is_none()
            && simulation.process.as_ref().is_some_and(|process| {
                process.owner != Ownership::Ours && (process.hangs || process.owner != service())
            })
        {
            simulation.end(false);
        }
        simulation.wait(700);
        let needs_a_start = !simulation.machine.wants_gateway() || simulation.world.has_service;
        if simulation.process.is_none() && needs_a_start {
            simulation.happen(Happening::AskStart);
            simulation.wait(10);
        }
        // Each plugin in quarantine gets its next try within this time.
        let is_by_hand = simulation
            .process
            .as_ref()
            .is_some_and(|process| matches!(process.owner, Ownership::Manual { .. }));
        let rounds = if is_by_hand { 0 } else { 60 };
        for _ in 0..rounds {
            let is_done = simulation.quarantined().is_empty()
                && simulation.stability().search.is_none();
            simulation.wait(if is_done { 1 } else { 600 });
        }
        prop_assert!(
            is_by_hand
                || simulation
                    .process
                    .as_ref()
                    .is_some_and(|process| process.left_out.is_empty()),
            "{:?}",
            simulation.process
        );
        // A way back that has failed waits for longer each time.
        while simulation.stability().probations.iter().any(|it| it.has_failed()) {
            prop_assert!(simulation.now < 10 * 86_400, "a failed probation never went back");
            simulation.wait(600);
        }
        simulation.wait(900);
        prop_assert!(simulation.held.is_disjoint(&simulation.acquitted), "a blameless change stays held");
        prop_assert!(simulation.machine.jobs.is_idle());
        let steady = simulation.healthy();
        prop_assert!(steady.is_some(), "{:?}", simulation.process);
        simulation.happen(Happening::Sleep);
        simulation.wait(100);
        prop_assert_eq!(simulation.healthy(), steady);
    }
}
