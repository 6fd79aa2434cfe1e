//! Round after round of random change and killing. `HERMESCTL_SOAK_ROUNDS` says how many.

use rustix::process::Signal;

use crate::support::*;

#[derive(Debug)]
struct Use {
    memory_kib: u64,
    descriptors: usize,
    threads: u64,
}

/// The least of several looks, since the supervisor may be in the middle of a check.
fn use_of(pid: u64) -> Use {
    let least = |look: &dyn Fn() -> u64| (0..200).map(|_| look()).min().unwrap();
    Use {
        memory_kib: least(&|| process_figure(pid, "RssAnon")),
        descriptors: least(&|| {
            std::fs::read_dir(format!("/proc/{pid}/fd"))
                .unwrap()
                .count() as u64
        }) as usize,
        threads: least(&|| process_figure(pid, "Threads")),
    }
}

/// Leaves out the logs and the history, which have caps of their own, and the gateway's own files.
fn disk_use(lab: &Lab) -> u64 {
    let paths = [lab.home.join("hermesctl"), lab.at("cache")]
        .map(|folder| walk(&folder))
        .concat();
    let is_capped = |path: &&std::path::PathBuf| {
        path.ends_with("history.json") || path.iter().any(|part| part == "logs")
    };
    paths
        .iter()
        .filter(|path| !is_capped(path))
        .flat_map(|path| path.metadata())
        .map(|it| it.len())
        .sum()
}

in_ci!(it_ends_healthy_and_nothing_has_grown, STAND_IN, |lab| {
    if !cfg!(target_os = "linux") {
        return skip("it measures through /proc");
    }
    let rounds = std::env::var("HERMESCTL_SOAK_ROUNDS").map_or(20, |it| it.parse().unwrap());
    // Each wheel is new, and large enough for one that stayed behind to show.
    let apply = |lab: &Lab, fails: bool, value: u64| {
        let ballast: String = (0..800)
            .map(|line| sha256(format!("{value} {line}").as_bytes()))
            .collect();
        let wheel = notes(
            &format!("1.{value}"),
            if fails { "raise OSError('no')" } else { "pass" },
        );
        let plugin = format!(
            "[plugins.notes]\nwheel = {:?}\n",
            wheel.file("acme_notes/data", &ballast).save(lab)
        );
        let values =
            format!("[config]\nvalue = {value}\n[env]\nNOTES_TOKEN = \"secret-number-{value}\"\n");
        lab.declare(&format!(
            "{ONLY_RESTARTS}check-interval = \"1s\"\nmax-backoff = \"1s\"\n{plugin}{values}"
        ));
        lab.run(&["apply"]).exits(if fails { 4 } else { 0 });
    };
    // This fills the places for generations, and those for wheels that are no longer used.
    (0..7).for_each(|value| apply(lab, false, 1_000_000 + value));
    let disk = disk_use(lab);
    let mut roll = dice();
    let mut halfway = None;

    for round in 0..rounds {
        let gateway = lab.healthy();
        // One supervisor lives from the first quarter on, so that it is warm at halfway and a
        // leak would show.
        match roll(if round < rounds / 4 { 4 } else { 3 }) {
            0 | 1 => apply(lab, roll(3) == 2, round),
            2 => {
                signal(gateway, Signal::KILL);
                lab.replaced(gateway);
            }
            _ => {
                let supervisor = lab.supervisor();
                signal(supervisor, Signal::KILL);
                wait_until("it is gone", || !is_alive(supervisor));
                lab.ok(&["start"]);
                assert_eq!(lab.gateway(), gateway);
            }
        }
        if round == rounds / 2 {
            lab.ok(&["restart"]);
            halfway = Some(use_of(lab.supervisor()));
        }
    }

    lab.ok(&["restart"]);
    wait_until(
        "only the supervisor, the gateway and its output's reader are left",
        || lab.processes().len() == 3,
    );
    let before = halfway.unwrap();
    let supervisor = lab.supervisor();
    let mut after = use_of(supervisor);
    // A check that is at work holds some more, and a leak never gives them back.
    wait_until("it has no more descriptors or threads than halfway", || {
        after = use_of(supervisor);
        after.descriptors <= before.descriptors && after.threads <= before.threads
    });
    let disk_after = disk_use(lab);
    report(&format!(
        "after {rounds} rounds: from {before:?} to {after:?}; disk from {disk} to {disk_after} bytes"
    ));
    assert!(after.memory_kib <= before.memory_kib + 512);
    assert!(disk_after <= disk + disk / 10);
    assert!(lab.read_json(SECRETS)["secrets"].as_object().unwrap().len() <= 6);
    lab.ok(&["stop"]);
    wait_until("nothing is left", || lab.processes().is_empty());
});
