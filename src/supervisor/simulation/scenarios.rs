//! Scripted runs of the simulation.

use super::*;
use crate::os::Hindrance;

#[test]
fn a_gateway_that_can_never_start_is_retried_with_backoff_and_then_given_up() {
    let mut simulation = Simulation::new();
    simulation.world.generation = None;
    simulation.starts_fail = true;
    simulation.wait(3600);
    let pauses: Vec<u64> = simulation
        .spawns
        .windows(2)
        .map(|pair| pair[1] - pair[0] - 1)
        .collect();
    assert_eq!(pauses, [0, 1, 2, 4, 8, 16, 32]);
    assert!(simulation.machine.has_given_up());
}

#[test]
fn only_a_gateway_with_a_beat_is_replaced_for_its_silence() {
    let mut simulation = Simulation::new();
    simulation.wait(11);
    simulation.happen(Happening::Freeze);
    simulation.wait(29);
    assert_eq!(simulation.stops, 0);
    simulation.wait(10);
    assert_eq!(
        (
            simulation.stops,
            simulation.spawns.len(),
            simulation.healthy().is_some()
        ),
        (1, 2, true)
    );

    let mut machine = Machine::default();
    let world = World {
        is_ready: true,
        ..World::default()
    };
    machine.step(Event::Spawned(ProcessId::current()), &world, Duration::ZERO);
    let mut beating = world.clone();
    beating.beat = Some(1);
    machine.step(Event::Tick, &beating, Duration::ZERO);
    assert!((1..2000).all(|second| {
        machine
            .step(Event::Tick, &world, Duration::from_secs(second))
            .is_empty()
    }));
}

#[test]
fn an_upgrade_that_crashes_goes_back_at_the_third_crash_even_across_kills_of_the_supervisor() {
    let mut simulation = Simulation::new();
    simulation.upgrade_crashes = true;
    simulation.happen(Happening::Upgrade);
    while simulation.stability().restarts < 3 {
        assert_eq!(simulation.jobs, []);
        simulation.happen(Happening::SupervisorKilled);
        simulation.wait(1);
    }
    simulation.wait(2000);
    assert_eq!(simulation.jobs, [Job::GoBack(PROBATION)]);
    assert!(simulation.healthy().is_some() && simulation.stability().restarts == 3);
}

#[test]
fn probation_counts_running_time_and_no_end_that_was_asked_for() {
    let mut simulation = Simulation::on_probation();
    for happening in [
        Happening::StopOnPurpose,
        Happening::AskRestart(false),
        Happening::Forgive,
    ]
    .repeat(3)
    {
        simulation.wait(10);
        simulation.happen(happening);
    }
    simulation.happen(Happening::StopOnPurpose);
    simulation.happen(Happening::Sleep);
    simulation.wait(10);
    simulation.happen(Happening::StopOnPurpose);
    simulation.wait(3600);
    simulation.happen(Happening::AskStart);
    assert_eq!(
        (simulation.jobs.len(), simulation.stability().restarts),
        (0, 0)
    );

    for happening in [Happening::Crash, Happening::Freeze, Happening::Crash] {
        simulation.wait(60);
        simulation.happen(happening);
    }
    assert_eq!(simulation.jobs, [Job::GoBack(PROBATION)]);
}

#[test]
fn after_probation_whichever_plugin_crashes_the_gateway_is_found_kept_out_and_tried_again_later_each_time()
 {
    for (index, culprit) in PLUGINS.into_iter().enumerate() {
        let mut simulation = Simulation::on_probation();
        simulation.wait(700);
        simulation.happen(Happening::Crashes(index, true));
        simulation.wait(150);
        assert_eq!(
            (simulation.quarantined(), simulation.jobs.len()),
            (vec![culprit], 0)
        );
        assert_eq!(
            simulation.process.as_ref().unwrap().left_out,
            [culprit.into()].into()
        );

        let mut crashes_at = Vec::new();
        for minute in 0..80 {
            let before = simulation.stability().restarts;
            simulation.wait(60);
            if simulation.stability().restarts > before {
                crashes_at.push(minute);
            }
        }
        let pauses: Vec<u64> = crashes_at
            .windows(2)
            .map(|pair| (pair[1] - pair[0]) / 5 * 5)
            .collect();
        assert_eq!(pauses, [10, 20, 40]);

        simulation.happen(Happening::Crashes(index, false));
        simulation.wait(6000);
        assert!(
            simulation.quarantined().is_empty() && simulation.process.unwrap().left_out.is_empty()
        );
    }
}

#[test]
fn two_culprits_are_both_found_and_an_upgrade_ends_only_its_own_plugins_quarantine() {
    let mut simulation = Simulation::new();
    simulation.crashers = ["notes", "tidy"].into();
    simulation.wait(280);
    assert_eq!(simulation.quarantined(), ["notes", "tidy"]);
    simulation.crashers = ["tidy"].into();
    simulation.happen(Happening::Upgrade);
    simulation.wait(10);
    assert_eq!(simulation.process.unwrap().left_out, ["tidy".into()].into());
}

#[test]
fn where_hermes_itself_crashes_every_plugin_comes_back_and_the_upgrade_is_cleared() {
    let mut simulation = Simulation::on_probation();
    simulation.hermes_crashes = true;
    simulation.wait(1000);
    assert_eq!(
        simulation.jobs,
        [Job::GoBack(PROBATION), Job::ReleaseHolds(PROBATION)]
    );
    let stability = simulation.stability();
    assert!(
        stability.hermes_fault.is_some()
            && stability.left_out.is_empty()
            && stability.crashes.len() >= 3
    );
    let [.., last_but_one, last] = simulation.spawns[..] else {
        unreachable!()
    };
    assert!(
        last - last_but_one >= FUSE + 60,
        "a crash loop has its backoff"
    );

    simulation.happen(Happening::Upgrade);
    simulation.wait(1000);
    assert_eq!(
        simulation.jobs.len(),
        2,
        "the change is not blamed a second time"
    );
}

#[test]
fn a_restart_waits_for_a_turn_until_that_ends_or_time_is_up_or_the_gateway_freezes() {
    use Happening::{Busy, Freeze, Hurry, Wait};
    // What happens after a minute, and whether the gateway then has to be told to stop.
    let cases = [
        (Busy(false), false),
        (Wait(540), true),
        (Hurry, true),
        (Freeze, true),
    ];
    for can_drain in [false, true] {
        for (happening, is_cut_off) in cases {
            let mut simulation = Simulation::new();
            simulation.happen(Happening::CanDrain(can_drain));
            simulation.wait(10);
            let old = simulation.healthy();
            simulation.happen(Busy(true));
            simulation.happen(Happening::AskRestart(false));
            simulation.wait(60);
            assert_eq!((simulation.healthy(), simulation.stops), (old, 0));
            assert_eq!(simulation.process.as_ref().unwrap().is_draining, can_drain);

            simulation.happen(happening);
            simulation.wait(45);
            let new = simulation.healthy();
            assert!(new.is_some() && new != old, "{happening:?}");
            assert_eq!(simulation.stops > 0, is_cut_off || !can_drain);
            assert_eq!(simulation.stability().restarts, 0);
        }
    }
}

#[test]
fn one_freeze_fails_a_probation_only_if_a_changed_plugins_hook_is_behind_it() {
    for (blocker, goes_back) in [
        (None, false),
        (Some("unchanged"), false),
        (Some("notes"), true),
    ] {
        let mut simulation = Simulation::on_probation();
        simulation.wait(20);
        simulation.world.frozen_by =
            blocker.map(|label| (label.into(), crate::health::samples::hook()));
        simulation.happen(Happening::Freeze);
        simulation.wait(60);
        assert_eq!(
            simulation.jobs.contains(&Job::GoBack(PROBATION)),
            goes_back,
            "{blocker:?}"
        );
    }
}

#[test]
fn a_restart_waits_for_no_turn_that_hangs() {
    for can_drain in [false, true] {
        let mut simulation = Simulation::new();
        simulation.happen(Happening::CanDrain(can_drain));
        simulation.wait(10);
        let old = simulation.healthy();
        simulation.happen(Happening::Busy(true));
        simulation.happen(Happening::AskRestart(false));
        simulation.wait(30);
        assert_eq!(simulation.stops, 0);

        simulation.world.has_hung_turn = true;
        simulation.happen(Happening::Busy(false));
        simulation.wait(1);
        assert_eq!(simulation.stops, 1);
        simulation.world.has_hung_turn = false;
        simulation.wait(15);
        assert!(simulation.healthy().is_some_and(|new| Some(new) != old));
    }
}

#[test]
fn crashes_count_only_against_the_profile_that_changed_last() {
    let mut simulation = Simulation::on_probation();
    simulation.wait(60);
    let generation = simulation.world.generation.as_mut().unwrap();
    generation
        .served
        .insert("work".into(), GenerationId::of(&1));
    generation.probations.insert(0, terms(99, "work/notes"));
    for _ in 0..3 {
        simulation.wait(20);
        simulation.happen(Happening::Crash);
    }
    assert_eq!(simulation.jobs, [Job::GoBack(99)]);
    let earlier = simulation.stability().progress_of(PROBATION);
    assert_eq!(earlier.map(|it| (it.crashes, &it.result)), Some((0, &None)));
}

#[test]
fn a_change_that_went_back_in_vain_returns_only_once_the_crashes_have_stopped() {
    let mut simulation = Simulation::new();
    for _ in 0..2 {
        simulation.happen(Happening::Upgrade);
        for _ in 0..3 {
            simulation.wait(10);
            simulation.happen(Happening::Crash);
        }
        simulation.wait(1);
    }
    let mut jobs = vec![Job::GoBack(PROBATION), Job::GoBack(PROBATION + 1)];
    assert_eq!(simulation.jobs, jobs);
    simulation.wait(1000);
    jobs.push(Job::ReleaseHolds(PROBATION));
    assert_eq!(simulation.jobs, jobs);
}

#[test]
fn a_way_back_that_has_failed_is_dropped_once_another_plugin_is_found_to_be_the_culprit() {
    let mut simulation = Simulation::on_probation();
    simulation.crashers = ["tidy"].into();
    simulation.failing_ways_back = 100;
    simulation.wait(280);
    assert_eq!(simulation.quarantined(), ["tidy"]);
    let jobs = simulation.jobs.clone();
    assert_eq!(jobs.last(), Some(&Job::ReleaseHolds(PROBATION)));
    simulation.wait(1000);
    assert_eq!(simulation.jobs, jobs);
}

impl Simulation {
    fn on_probation() -> Self {
        let mut simulation = Self::new();
        simulation.happen(Happening::Upgrade);
        simulation
    }

    /// The plugins that the probation's failure blames, at the moment that it goes back.
    fn blamed_within(&mut self, seconds: u64) -> Option<Vec<String>> {
        while self.going_back().is_none() && self.now < seconds {
            self.wait(1);
        }
        let progress = self.stability().progress_of(self.going_back()?)?;
        let Some(ProbationResult::Failed { blamed, .. }) = &progress.result else {
            return None;
        };
        Some(blamed.iter().flatten().map(ToString::to_string).collect())
    }

    fn is_blame_confirmed(&self) -> bool {
        self.stability()
            .progress_of(PROBATION)
            .is_some_and(|it| it.is_blame_confirmed)
    }
}

#[test]
fn kills_and_a_hindered_gateway_are_told_and_blame_no_plugin_on_probation_or_after_it() {
    for waited in [0, 700] {
        let mut simulation = Simulation::on_probation();
        simulation.wait(waited);
        simulation.crash_cause = CrashCause::Outside;
        for _ in 0..4 {
            simulation.wait(20);
            simulation.happen(Happening::Crash);
        }
        assert_eq!(simulation.stability().crashes.len(), 4);
        for hindrance in [Hindrance::Paused, Hindrance::Starved].repeat(3) {
            simulation.wait(70);
            let frozen = simulation.healthy();
            simulation.world.hindrance = Some(hindrance);
            simulation.happen(Happening::Freeze);
            simulation.wait(100);
            let is_replaced = simulation.process.as_ref().map(|it| it.id) != frozen;
            assert_eq!(is_replaced, hindrance == Hindrance::Paused);
            simulation.wait(250);
            simulation.world.hindrance = None;
        }
        let stability = simulation.stability();
        assert!(
            simulation.jobs.is_empty()
                && stability.left_out.is_empty()
                && stability.search.is_none()
        );
    }
}

#[test]
fn of_several_changed_plugins_only_the_one_that_crashes_goes_back() {
    for culprit in PLUGINS {
        for cause in [CrashCause::Inside, CrashCause::Plugin(culprit.into())] {
            let mut simulation = Simulation::on_probation();
            simulation.world.generation.as_mut().unwrap().probations[0].changed =
                PLUGINS.map(Label::from).into();
            simulation.crashers = [culprit].into();
            let limit = if cause == CrashCause::Inside {
                200
            } else {
                4 * FUSE
            };
            simulation.crash_cause = cause;
            assert_eq!(
                simulation.blamed_within(limit),
                Some(vec![culprit.to_owned()])
            );
            assert!(simulation.is_blame_confirmed());
        }
    }
}

#[test]
fn an_unchanged_plugin_that_ends_the_gateway_says_nothing_of_anothers_release() {
    let mut simulation = Simulation::on_probation();
    simulation.crashers = ["tidy"].into();
    simulation.crash_cause = CrashCause::Plugin("tidy".into());
    simulation.wait(200);
    assert_eq!(
        (simulation.quarantined(), simulation.jobs.len()),
        (vec!["tidy"], 0)
    );
}

#[test]
fn a_blame_for_crashes_is_confirmed_only_by_a_control_that_lasts() {
    for hermes_crashes in [false, true] {
        let mut simulation = Simulation::new();
        simulation.upgrade_crashes = true;
        simulation.hermes_crashes = hermes_crashes;
        simulation.happen(Happening::Upgrade);
        assert!(simulation.blamed_within(100).is_some() && !simulation.is_blame_confirmed());
        simulation.wait(1000);
        assert_eq!(simulation.is_blame_confirmed(), !hermes_crashes);
    }
}

#[test]
fn a_way_back_that_fails_is_tried_again_later_each_time() {
    let mut simulation = Simulation::on_probation();
    simulation.wait(10);
    simulation.failing_ways_back = 3;
    simulation.happen(Happening::FoundWorse);
    let mut attempts = Vec::new();
    for _ in 0..5 {
        simulation.wait(20);
        let progress = simulation.stability().progress_of(PROBATION);
        attempts.push((
            simulation.jobs.len(),
            progress.is_some_and(|it| it.setback.is_some()),
        ));
    }
    assert_eq!(
        attempts,
        [(2, true), (3, true), (3, true), (4, false), (4, false)]
    );
    assert!(!simulation.is_on_probation());
}

#[test]
fn a_blameless_change_is_released_though_the_job_fails_and_the_supervisor_is_killed() {
    let mut simulation = Simulation::on_probation();
    simulation.hermes_crashes = true;
    while simulation.held.is_empty() {
        simulation.wait(1);
    }
    simulation.happen(Happening::JobsEnd(3, 2));
    simulation.wait(1000);
    assert_eq!(simulation.held, [PROBATION].into());
    simulation.happen(Happening::JobsEnd(3, 0));
    simulation.happen(Happening::SupervisorKilled);
    simulation.wait(10);
    assert!(simulation.held.is_empty());
}

#[test]
fn a_way_back_that_meets_the_end_of_its_supervisor_is_taken_by_the_next() {
    let mut simulation = Simulation::on_probation();
    simulation.happen(Happening::FoundWorse);
    simulation.feed(Event::Quit);
    simulation.running_job = None;
    simulation.feed(Event::JobEnded(JobResult::Done));
    simulation.happen(Happening::SupervisorKilled);
    simulation.wait(10);
    assert!(!simulation.is_on_probation());
}

#[test]
fn a_refit_that_hangs_keeps_the_gateway_down_for_45_seconds_at_most() {
    let mut simulation = Simulation::new();
    simulation.wait(20);
    simulation.happen(Happening::JobsEnd(u32::MAX.into(), 0));
    simulation.happen(Happening::AskJob(2));
    simulation.happen(Happening::Crash);
    simulation.wait(44);
    assert!(simulation.process.is_none());
    simulation.wait(3);
    assert!(simulation.process.is_some());
}

#[test]
fn a_clients_gateway_is_adopted_unless_a_new_one_is_owed() {
    let process = ProcessId::current();
    let world = World::default();
    let ended = |end| Event::Ended {
        end,
        was_ready: false,
    };
    let mut machine = Machine::default();
    let mut step = |event| machine.step(event, &world, Duration::ZERO);

    step(Event::Spawned(process));
    assert!(!step(ended(End::TurnedAway)).contains(&Effect::Spawn));
    assert!(!step(Event::Found(process, Ownership::Client)).contains(&Effect::Stop(process)));
    assert!(step(ended(End::Harmless)).contains(&Effect::Spawn));

    step(Event::Spawned(process));
    step(Event::Restart {
        takeover: false,
        patience: Duration::ZERO,
    });
    let leased = World {
        is_leased: true,
        ..World::default()
    };
    let effects = machine.step(
        Event::Found(process, Ownership::Client),
        &leased,
        Duration::ZERO,
    );
    assert!(effects.contains(&Effect::Stop(process)));
    assert!(
        machine
            .step(ended(End::Harmless), &leased, Duration::ZERO)
            .contains(&Effect::Spawn)
    );

    // The driver has found a rival in place of starting ours.
    let mut step = |event| machine.step(event, &leased, Duration::ZERO);
    assert!(step(Event::Found(process, Ownership::Client)).contains(&Effect::Stop(process)));
    assert!(step(ended(End::Harmless)).contains(&Effect::Spawn));
    assert!(machine.stability().crashes.is_empty());
}
