//! What the supervisor does after the proof: probation, crash loops and quarantine.

use crate::support::*;

/// For the body of a `register`: the gateway ends when the test makes the file `crash`, which is
/// used up.
const CRASHES_ON_DEMAND: &str = "def end():\n    while not (HOME / 'crash').exists(): time.sleep(0.05)\n\
    \x20   (HOME / 'crash').unlink(); os._exit(3)\nthreading.Thread(target=end, daemon=True).start()";
/// The same, but each gateway ends soon after it is ready, for as long as the file is there.
const KEEPS_CRASHING: &str = "def end():\n    while not (HOME / 'crash').exists() or \
    f'\"pid\":{os.getpid()},' not in (HOME / 'hermesctl/run/heartbeat.json').read_text().replace(' ', ''): time.sleep(0.05)\n\
    \x20   os._exit(3)\nthreading.Thread(target=end, daemon=True).start()";

fn crash(lab: &Lab) {
    let pid = eventually("a gateway serves", || lab.serving_gateway());
    lab.write("crash", "");
    wait_until("it has crashed", || !is_alive(pid));
}

on_all!(
    an_upgrade_that_keeps_crashing_after_its_proof_goes_back_and_is_held,
    |lab| {
        let hook = Server::webhook();
        lab.declare(&hook.notify_table());
        lab.ok(&["install", &notes("1.0", "pass").save(lab)]);
        lab.ok(&["install", &notes("2.0", CRASHES_ON_DEMAND).save(lab)]);
        lab.ok(&["status"]).says("On probation for 10m");
        for _ in 0..3 {
            crash(lab);
        }
        let event = lab.wait_for_event("probation", "rolled-back");
        assert!(
            event["error"]
                .as_str()
                .unwrap()
                .contains("ended unasked 3 times"),
            "{event}"
        );
        lab.healthy();
        let status = lab.status();
        assert_eq!(
            (
                lab.read("notes.loaded").as_str(),
                &status["holds"][0]["version"]
            ),
            ("1.0", &json!("2.0"))
        );
        assert_eq!(status["gateway"]["restarts"], 3);
        hook.wait_for_notification("rollback acme-notes");
        assert_eq!(hook.notifications().len(), 1, "one incident is one message");
    }
);

in_ci!(
    of_two_releases_that_came_together_only_the_one_that_crashes_goes_back_and_is_reported,
    NEWEST,
    |lab| {
        lab.keygen();
        let collectors = [("notes", Server::webhook()), ("tidy", Server::webhook())];
        for (name, collector) in &collectors {
            let store = format!("./{name}-store");
            let build = lab.build(&plugin(name, "1.0", "pass"), &[]);
            let to_store = [
                "--to",
                &store,
                "--key",
                "key",
                "--report-url",
                &collector.url,
            ];
            lab.ok(&[&["release", "publish", &build], &to_store[..]].concat());
            lab.ok(&[
                "install",
                "--channel",
                &store,
                "--public-key",
                "key.pub",
                "--report",
            ]);
        }
        lab.publish(&plugin("notes", "2.0", CRASHES_ON_DEMAND), "./notes-store");
        lab.publish(&plugin("tidy", "2.0", "pass"), "./tidy-store");
        lab.ok(&["update"]);
        for _ in 0..3 {
            crash(lab);
        }
        let went_back = |collector: &Server| {
            collector
                .messages()
                .into_iter()
                .find(|it| it["outcome"] == "went-back")
        };
        let report = eventually("the publisher is told", || went_back(&collectors[0].1));
        assert_eq!([&report["version"], &report["error"]], ["2.0", "crash"]);
        lab.wait_for_version("notes", "1.0");
        lab.wait_for_version("tidy", "2.0");
        assert_eq!(went_back(&collectors[1].1), None);
    }
);

on_all_in_ci!(
    a_hook_that_raises_in_every_chat_turn_is_rolled_back,
    |lab| {
        lab.open_chat();
        lab.declare(QUICK);
        let with_hook = |version, code| {
            notes(
                version,
                &format!("ctx.register_hook('pre_llm_call', lambda **_: {code})"),
            )
        };
        lab.ok(&[
            "install",
            &pager("1.0", "").save(lab),
            &with_hook("1.0", "(HOME / 'called').touch()").save(lab),
        ]);
        lab.ok(&["install", &with_hook("2.0", "1 / 0").save(lab)]);
        lab.chat("one");
        lab.chat("two");
        wait_until("the gateway has reported both calls", || {
            lab.status()["plugins"]["acme-notes"]["calls"][0]["errors"] == 2
        });
        lab.ok(&["status"]).says("ZeroDivisionError");
        lab.send_message("three");
        let event = lab.wait_for_event("probation", "rolled-back");
        assert!(
            event["error"]
                .as_str()
                .unwrap()
                .contains("the hook `pre_llm_call` raised at each of its 3 calls"),
            "{event}"
        );
        lab.healthy();
        lab.chat("four");
        assert!(lab.has("called"));
    }
);

in_ci!(
    a_probation_ends_and_asked_for_restarts_do_not_count_against_it,
    NEWEST,
    |lab| {
        lab.ok(&["install", &notes("1.0", "pass").save(lab)]);
        for _ in 0..3 {
            lab.ok(&["restart"]);
        }
        assert_eq!(lab.status()["probation"]["crashes"], 0);
        lab.append("hermesctl.toml", "[supervisor]\nprobation = \"1s\"\n");
        lab.wait_for_log("has passed its probation");
        assert_eq!(lab.status()["probation"], Value::Null);
    }
);

in_ci!(
    a_later_crash_loop_ends_in_quarantine_and_the_plugin_comes_back_once_it_is_well,
    OLDEST,
    |lab| {
        let hook = Server::webhook();
        lab.declare(&format!(
            "{QUICK}probation = \"0s\"\nquarantine = \"15s\"\nnotify-after = \"5s\"\n{}",
            hook.notify_table()
        ));
        // The runtime does not see whose code makes this call.
        let unseen = KEEPS_CRASHING.replace("os._exit", "__import__('posix')._exit");
        lab.ok(&["install", &notes("1.0", &unseen).save(lab)]);
        // The innocent one has changed last, so it is left out first.
        lab.ok(&[
            "install",
            &plugin(
                "tidy",
                "1.0",
                "(HOME / 'tidy.pid').write_text(str(os.getpid()))",
            )
            .save(lab),
        ]);
        lab.write("crash", "");
        lab.wait_for_log("starting it without tidy");
        lab.run(&["status"]).exits(3).says("crash loop");
        lab.wait_for_log("acme-notes, which is now in quarantine");
        lab.run(&["status"])
            .exits(3)
            .says("acme-notes: it is in quarantine");
        wait_until("the agent serves with the other plugin", || {
            lab.serving_gateway()
                .is_some_and(|pid| lab.read("tidy.pid") == pid.to_string())
        });
        lab.wait_for_log("acme-notes still crashes the gateway");
        std::fs::remove_file(lab.home.join("crash")).unwrap();
        lab.healthy();
        assert!(
            lab.events()
                .iter()
                .all(|event| event["outcome"] == "proven")
        );
        hook.wait_for_notification("quarantine acme-notes over");
        hook.wait_for_notification("crash-loop the gateway over");
        let mut told = hook.notifications();
        told.sort();
        assert_eq!(
            told,
            [
                "crash-loop the gateway",
                "crash-loop the gateway over",
                "quarantine acme-notes",
                "quarantine acme-notes over"
            ]
        );
    }
);

in_ci!(
    crashes_with_none_of_our_plugins_name_hermes_and_hold_nothing,
    OLDEST,
    |lab| {
        let hook = "import os, pathlib, threading, time\n\
        def end():\n    while not (pathlib.Path(os.environ['HERMES_HOME']) / 'crash').exists(): time.sleep(0.05)\n\
        \x20   print('out of descriptors', flush=True); os._exit(4)\n\
        def handle(event, context): timer = threading.Timer(3, end); timer.daemon = True; timer.start()\n";
        lab.write("hooks/faulty/handler.py", hook);
        lab.write(
            "hooks/faulty/HOOK.yaml",
            "name: faulty\nevents: [\"gateway:startup\"]\n",
        );
        lab.declare(&format!("{QUICK}probation = \"0s\"\n"));
        lab.ok(&["install", &notes("1.0", "pass").save(lab)]);
        lab.write("crash", "");
        lab.wait_for_log("Hermes itself fails");
        lab.run(&["status"])
            .exits(3)
            .says("Hermes itself fails")
            .says("out of descriptors")
            .never_says("quarantine");
        std::fs::remove_file(lab.home.join("crash")).unwrap();
        lab.ok(&["restart"]);
        assert_eq!(lab.ok(&["status", "--json"]).json()["holds"], json!([]));
    }
);

in_ci!(
    a_soak_fails_a_plugin_that_crashes_after_its_proof,
    NEWEST,
    |lab| {
        let hermes = lab.venv().join("bin/hermes");
        let soak = |wheel: Wheel, length| {
            lab.run(&[
                "try",
                &wheel.save(lab),
                "--hermes",
                hermes.to_str().unwrap(),
                "--soak",
                length,
            ])
        };
        let after_the_proof = "def end():\n    while not (HOME / 'hermesctl/history.json').exists() or \
        '\"outcome\"' not in (HOME / 'hermesctl/history.json').read_text(): time.sleep(0.05)\n\
        \x20   time.sleep(1); os._exit(3)\nthreading.Thread(target=end, daemon=True).start()";
        soak(notes("1.0", after_the_proof), "2m")
            .exits(4)
            .says("it failed its soak")
            .says("exited with code 3");
        soak(notes("2.0", "pass"), "3s")
            .exits(0)
            .says("It has kept working for 3s");
    }
);
