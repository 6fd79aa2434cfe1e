//! A planned restart waits for running turns.

use rustix::process::Signal;

use crate::support::*;

/// A gateway with a chat and `notes` 1.0, in the middle of a turn. Gives its pid.
fn busy_gateway(lab: &mut Lab, settings: &str, seconds: f64) -> u64 {
    lab.open_chat();
    lab.declare(&format!("[supervisor]\n{settings}"));
    let wheels = [pager("1.0", "").save(lab), notes("1.0", "pass").save(lab)];
    lab.ok(&["install", &wheels[0], &wheels[1]]);
    lab.begin_slow_turn(seconds);
    lab.gateway()
}

on_all_in_ci!(a_turn_of_25_seconds_survives_an_automatic_apply, |lab| {
    let old = busy_gateway(lab, "", 25.0);
    notes("2.0", "pass").save(lab);
    lab.declare(&lab.read("hermesctl.toml").replace("notes-1.0", "notes-2.0"));
    lab.wait_for_log("the restart waits for 1 running turn");
    lab.run(&["status"]).says("restarts after 1 running turn");
    // Only the old gateway can have given this answer, since the new one is started after it.
    wait_until("the agent has answered", || lab.answers() == 1);
    assert_eq!(lab.read("notes.loaded"), "1.0");
    lab.wait_for_event("auto-apply", "proven");
    assert_ne!(lab.gateway(), old);
    assert_eq!(lab.read("notes.loaded"), "2.0");
    if lab.version == LATER {
        lab.wait_for_log("exited with code 75");
    }
});

on_all_in_ci!(
    a_restart_says_what_it_waits_for_and_waits_no_longer_than_it_may,
    |lab| {
        let old = busy_gateway(lab, "turn-timeout = \"2s\"\n", 600.0);
        lab.append("config.yaml", "agent:\n  restart_drain_timeout: 0\n");
        lab.ok(&["restart"])
            .says("Waiting for 1 running turn to end, for 2s at most");
        lab.wait_for_log("cutting off 1 running turn");
        assert!(!is_alive(old));
    }
);

in_ci!(a_wait_can_be_called_off_or_cut_short, NEWEST, |lab| {
    let old = busy_gateway(lab, "", 600.0);
    let upgrade = notes("2.0", "pass").save(lab);
    let is_waiting =
        |lab: &Lab| lab.read_json("hermesctl/run/supervisor.json")["awaited_turns"] == 1;
    let mut install = lab.hermesctl(&["install", &upgrade]).spawn().unwrap();
    wait_until("it waits", || is_waiting(lab));
    signal(install.id().into(), Signal::INT);
    assert_eq!(install.wait().unwrap().code(), Some(130));
    assert!(!is_waiting(lab));
    assert_eq!(lab.healthy(), old);

    let mut install = lab.hermesctl(&["install", &upgrade]).spawn().unwrap();
    wait_until("it waits again", || is_waiting(lab));
    lab.ok(&["restart", "--now"]).never_says("running turn");
    assert!(install.wait().unwrap().success());
    assert_eq!(lab.read("notes.loaded"), "2.0");
});

in_ci!(
    the_way_back_from_a_raising_hook_lets_the_running_turn_end,
    NEWEST,
    |lab| {
        lab.open_chat();
        lab.declare(QUICK);
        let wheels = [pager("1.0", "").save(lab), notes("1.0", "pass").save(lab)];
        lab.ok(&["install", &wheels[0], &wheels[1]]);
        let raising = notes(
            "2.0",
            "ctx.register_hook('pre_llm_call', lambda **_: 1 / 0)",
        );
        lab.ok(&["install", &raising.save(lab)]);
        lab.chat("one");
        lab.chat("two");
        let answers = lab.answers();
        lab.begin_slow_turn(16.0);
        lab.wait_for_event("probation", "rolled-back");
        assert_eq!(lab.read("notes.loaded"), "1.0");
        assert_eq!(lab.answers(), answers + 1);
    }
);
