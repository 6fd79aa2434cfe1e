//! The supervisor is killed at seeded moments of automatic applies, and started again.

use std::process::Stdio;
use std::time::{Duration, Instant};

use rustix::process::Signal;

use crate::support::*;

const KILLS_PER_TEST: u64 = 25;

fn start_supervisor(lab: &mut Lab) -> u64 {
    lab.spawn(lab.hermesctl(&["run", "-q"]).stderr(Stdio::null()))
}

/// The tests have one sequence of numbers between them.
fn kill_repeatedly(lab: &mut Lab, part: u64, kills: u64) {
    let mut roll = dice();
    for _ in 0..part * KILLS_PER_TEST * 3 {
        roll(2);
    }
    let declare = |lab: &Lab, version: &str| {
        let body = format!("(HOME / f'{{os.getpid()}}.version').write_text('{version}')");
        lab.declare(&format!(
            "[plugins.notes]\nwheel = {:?}\n",
            notes(version, &body).save(lab)
        ));
    };
    let serves = |lab: &Lab, version: &str| {
        let loaded = lab
            .serving_gateway()
            .map(|pid| std::fs::read_to_string(lab.home.join(format!("{pid}.version"))));
        loaded.is_some_and(|it| it.is_ok_and(|it| it == version)) && !lab.has(JOURNAL)
    };
    let has_begun = |lab: &Lab| lab.has("hermesctl/run/lease.json");
    declare(lab, "0.1");
    lab.ok(&["apply", "--no-restart"]);
    let mut supervisor = start_supervisor(lab);
    wait_until("the first version serves", || {
        serves(lab, "0.1") && !has_begun(lab)
    });

    // One undisturbed apply shows over what span the kills are to be spread.
    declare(lab, "0.2");
    wait_until("the apply has begun", || has_begun(lab));
    let began = Instant::now();
    wait_until("the second version serves", || {
        serves(lab, "0.2") && !has_begun(lab)
    });
    let span = began.elapsed();
    let mut longest = Duration::ZERO;

    for round in 1..=kills {
        let version = format!("{round}.0");
        declare(lab, &version);
        wait_until("the apply has begun", || has_begun(lab));
        // Squaring gives the early moments, in which files are written and processes change, more
        // of the kills.
        std::thread::sleep(span.mul_f64((roll(1000) as f64 / 1000.0).powi(2)));
        let errands = lab
            .processes()
            .into_iter()
            .filter(|line| line.contains(" errand "));
        signal(supervisor, Signal::KILL);
        // A service manager ends the supervisor's children with it.
        if roll(2) == 0 {
            let pids = errands.map(|line| line.split_whitespace().next().unwrap().to_owned());
            lab.command("kill")
                .arg("-KILL")
                .args(pids)
                .output()
                .unwrap();
        }
        wait_until("the supervisor has ended", || !is_alive(supervisor));
        std::thread::sleep(Duration::from_millis(roll(1000)));
        supervisor = start_supervisor(lab);
        let restarted = Instant::now();
        wait_until("a gateway serves", || lab.serving_gateway().is_some());
        longest = longest.max(restarted.elapsed());
        wait_until(&format!("{version} is proven"), || {
            serves(lab, &version) && lab.status()["pending"] == false
        });
        wait_until(&format!("one gateway is left, with {version}"), || {
            lab.gateways() == 1 && serves(lab, &version)
        });
        assert_eq!(lab.status()["holds"], json!([]), "{version}");
    }
    report(&format!(
        "after {kills} kills, the longest wait for a gateway was {longest:.1?}"
    ));
}

in_ci!(on_the_stand_in, STAND_IN, |lab| kill_repeatedly(
    lab,
    0,
    KILLS_PER_TEST
));
in_ci!(repeated_once, STAND_IN, |lab| kill_repeatedly(
    lab,
    1,
    KILLS_PER_TEST
));
in_ci!(repeated_twice, STAND_IN, |lab| kill_repeatedly(
    lab,
    2,
    KILLS_PER_TEST
));
in_ci!(repeated_three_times, STAND_IN, |lab| kill_repeatedly(
    lab,
    3,
    KILLS_PER_TEST
));
in_ci!(on_the_real_hermes, NEWEST, |lab| kill_repeatedly(lab, 4, 5));
