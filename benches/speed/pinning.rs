//! A switch of Hermes: how long the agent is down, and what a large database costs the rehearsal.

use std::process::Stdio;
use std::time::Duration;

use rustix::process::Signal;

use crate::figures::time;
use crate::supervising::gap;
use crate::support::*;

const ROUNDS: usize = 3;

fn median(mut measure: impl FnMut(usize) -> Duration) -> f64 {
    let mut samples: Vec<Duration> = (0..ROUNDS).map(&mut measure).collect();
    samples.sort();
    samples[ROUNDS / 2].as_secs_f64()
}

/// Each release differs from the last in its lock, so that its environment is built again.
pub fn switch(_: &mut Lab) {
    let mut lab = Lab::new(LATER_INSTALLED);
    lab.prepare_for_pins();
    lab.env.remove("HERMES_DISABLE_LAZY_INSTALLS");
    let origin = lab.clone_hermes();
    let add_origin = format!("git -C ~/.hermes/hermes-agent remote add origin '{origin}'");
    time(lab.command("sh").args(["-c", &add_origin]));
    let release = |patch: usize| {
        let version = format!("0.22.{patch}");
        lab.tag_hermes(&version, "echo '# A later lock.' >> uv.lock");
        version
    };

    let start = || {
        let mut gateway = lab.command("hermes");
        gateway
            .args(["gateway", "run"])
            .env("HERMES_GATEWAY_MAX_STARTS", "0");
        gateway
            .stdout(Stdio::null())
            .stderr(Stdio::null())
            .spawn()
            .unwrap()
    };
    let mut child = start();
    let restart = median(|_| {
        gap(&lab, |old| {
            signal(old, Signal::TERM);
            child.wait().unwrap();
            child = start();
        })
    });
    signal(child.id().into(), Signal::TERM);
    child.wait().unwrap();

    time(&mut lab.hermesctl(&["install", "openwolf"]));
    let update = median(|round| {
        release(3 + round);
        time(
            lab.command("hermes")
                .args(["update", "--yes", "--no-backup", "--branch", "main"]),
        )
    });
    time(&mut lab.hermesctl(&["apply"]));
    let mut whole = Duration::ZERO;
    let down = median(|round| {
        let version = release(3 + ROUNDS + round);
        gap(&lab, |_| {
            whole = time(&mut lab.hermesctl(&["hermes", "pin", &version]))
        })
    });
    println!(
        "  down for {down:.1} s, of {:.0} s for the whole command",
        whole.as_secs_f64()
    );
    println!(
        "  a bare stop and start {restart:.1} s, ratio {:.2}",
        down / restart
    );
    println!("  hermes update {update:.1} s, ratio {:.2}", down / update);
}

/// The memory is the peak of the largest process, which is Hermes's gateway.
pub fn rehearsal(lab: &mut Lab) {
    lab.prepare_for_pins();
    lab.open_chat();
    time(&mut lab.hermesctl(&["install", &pager("1.0", "").save(lab)]));
    lab.chat("hello");
    lab.publish_hermes("0.19.1", "run_agent.py", "");
    lab.append("hermesctl.toml", "\n[hermes]\nversion = \"0.19.1\"\n");
    time(&mut lab.hermesctl(&["plan"]));
    for chats in [0, 20_000] {
        let numbers = format!(
            "WITH RECURSIVE n(i) AS (SELECT 1 UNION ALL SELECT i + 1 FROM n) SELECT i FROM n LIMIT {chats}"
        );
        lab.sql(&format!(
            "INSERT INTO sessions (id, source, started_at) SELECT 'bulk' || i, 'cli', strftime('%s') FROM ({numbers})"
        ));
        // Reasoning is not indexed for search, which would take an hour to fill.
        lab.sql(
            "INSERT INTO messages (session_id, role, content, reasoning, timestamp) \
             SELECT chat.id, 'assistant', 'an answer', hex(randomblob(5000)), strftime('%s') \
             FROM sessions chat, (VALUES (1), (2), (3), (4), (5), (6), (7), (8), (9), (10)) WHERE chat.id LIKE 'bulk%'",
        );
        let peak = lab.at("peak");
        let mut plan = lab.command("/usr/bin/time");
        let took = time(
            plan.args(["-f", "%M", "-o"])
                .arg(&peak)
                .arg(&lab.program)
                .arg("plan"),
        );
        let size = lab.home.join("state.db").metadata().unwrap().len();
        println!(
            "  a database of {} MB: {:.0} s, {} MiB",
            size / 1_000_000,
            took.as_secs_f64(),
            lab.read(peak).trim().parse::<u64>().unwrap() / 1024
        );
    }
}
