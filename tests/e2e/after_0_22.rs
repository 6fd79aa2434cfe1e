//! Hermes after 0.22, as stand-ins on top of the real 0.22: `tests/standins/after_0_22`.

use crate::support::*;

/// `honours` is what holds its clients back.
fn become_later(lab: &mut Lab, honours: &str) {
    let python = lab.own_hermes().join("bin/python");
    let patch = concat!(
        env!("CARGO_MANIFEST_DIR"),
        "/tests/standins/after_0_22/patch.py"
    );
    fixtures::run(lab.command(python).arg(patch).arg(&lab.home).arg(honours));
}

fn start_client(lab: &mut Lab) -> u64 {
    let mut client = lab.command(lab.at("own/bin/python"));
    lab.spawn(
        client
            .args(["-m", "hermes_cli.gateway_runtime"])
            .arg(&lab.home),
    )
}

/// The client has started the first gateway. Gives how many more it started.
fn upgrade_beside_a_client(lab: &mut Lab, honours: &str, upgrades: u32) -> usize {
    become_later(lab, honours);
    start_client(lab);
    eventually("the client's gateway serves", || lab.serving_gateway());
    assert_eq!(lab.status()["gateway"]["owner"], "client");
    for number in 0..=upgrades {
        let version = format!("1.{number}");
        lab.ok(&["install", &notes(&version, "pass").save(lab)]);
        assert_eq!(lab.read("notes.loaded"), version);
    }
    let status = lab.status();
    assert_eq!(
        (&status["ok"], &status["probation"]["crashes"]),
        (&json!(true), &json!(0))
    );
    // A client's gateway that has lost the race stands by for the lock.
    assert!(lab.gateways() == 1 || honours == "nothing");
    wait_until("no update seems to run", || {
        !lab.has(".hermes-update-in-progress")
    });
    lab.read("client-starts").lines().count() - 1
}

in_ci!(the_launch_lock_holds_a_client_back, LATER, |lab| {
    assert_eq!(upgrade_beside_a_client(lab, "lock", 1), 0);
});

in_ci!(repeated_twenty_times_with_the_launch_lock, LATER, |lab| {
    assert_eq!(upgrade_beside_a_client(lab, "lock", 20), 0);
});

in_ci!(repeated_twenty_times_with_the_marker, LATER, |lab| {
    assert_eq!(upgrade_beside_a_client(lab, "marker", 20), 0);
});

in_ci!(
    repeated_twenty_times_with_a_client_that_nothing_holds_back,
    LATER,
    |lab| {
        assert!(upgrade_beside_a_client(lab, "nothing", 20) > 0);
        for number in 0..3 {
            let broken = notes(&format!("2.{number}"), "raise RuntimeError('broken')").save(lab);
            lab.run(&["install", &broken]).says("olled back");
            lab.ok(&["status"]).says("1.20");
        }
        report(&format!(
            "a client's gateway was adopted {} times",
            adoptions(lab)
        ));
    }
);

fn adoptions(lab: &Lab) -> usize {
    let log = lab.ok(&[
        "logs",
        "--keyword",
        "which a client of Hermes started",
        "--limit",
        "1000",
    ]);
    log.stdout.lines().count()
}

in_ci!(
    a_client_that_wins_is_adopted_and_its_idle_exit_is_no_stop,
    LATER,
    |lab| {
        become_later(lab, "nothing");
        // Our gateway is slow to start, so the client's always has the lock first.
        let hermes = lab.at("own/bin/hermes");
        let wait = format!(
            "while [ -e '{}' ]; do sleep 0.05; done",
            lab.at("slow").display()
        );
        let script = format!(
            "case $* in *'gateway run'*) {wait} ;; esac\nexec '{}' \"$@\"",
            hermes.display()
        );
        lab.fake_program("hermes", &script);
        lab.write(lab.at("slow"), "");
        let mut install = lab.hermesctl(&["install", &notes("1.0", "pass").save(lab)]);
        let installing = std::thread::spawn(move || Ran::of(&mut install));
        lab.wait_for_log("started the gateway");
        let client = start_client(lab);
        let theirs = eventually("the client's gateway serves", || lab.serving_gateway());
        lab.kill(client);
        std::fs::remove_file(lab.at("slow")).unwrap();
        installing.join().unwrap().exits(0);
        lab.wait_for_log("which a client of Hermes started");
        let status = lab.status();
        assert_eq!(
            (&status["gateway"]["pid"], &status["probation"]["crashes"]),
            (&json!(theirs), &json!(0))
        );

        lab.write("busy", "");
        let restart = lab.spawn(&mut lab.hermesctl(&["restart"]));
        lab.wait_for_log("the restart waits for 1 running turn");
        signal(restart, rustix::process::Signal::INT);
        wait_until("the command has ended", || !is_alive(restart));

        lab.write("go-idle", "");
        lab.replaced(theirs);
        assert_eq!(lab.status()["gateway"]["owner"], "hermesctl");
    }
);

in_ci!(
    a_served_profile_and_a_new_capability_are_read_from_it,
    LATER,
    |lab| {
        become_later(lab, "marker");
        lab.enter_profile("work");
        let body = "getattr(ctx, 'register_memory' + '_provider')(None); assert ctx.has_capability('llm.side_question')";
        write_plugin(
            lab,
            "notes",
            "1.0",
            body,
            "kind: standalone\ncapabilities: [llm.side_question]\n",
        );
        lab.run(&["install", "./notes", "--allow", "llm.side_questions"])
            .exits(1)
            .says("is not a capability; this Hermes has")
            .says("llm.side_question, ");
        lab.ok(&["install", "./notes", "--allow", "llm.side_question"]);
        assert_eq!(lab.read("notes.loaded"), "1.0");
        assert_eq!(
            lab.config()["plugins"]["entries"]["notes"],
            json!({ "granted_capabilities": ["llm.side_question"] })
        );
        wait_until("the gateway has the profile's lock", || {
            lab.has("gateway.lock")
        });
        assert_eq!(lab.ok(&["status", "--json"]).json()["served_by"], "default");
    }
);
