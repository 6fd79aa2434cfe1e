//! A named profile on Hermes 0.22, where the default profile's gateway serves it.

use rustix::process::Signal;

use crate::support::*;

/// For the body of a `register`: the gateway ends when the test makes the file `crash`.
const CRASHES_ON_DEMAND: &str = "def end():\n    while not (HOME / 'crash').exists(): time.sleep(0.05)\n\
    \x20   (HOME / 'crash').unlink(); os._exit(3)\nthreading.Thread(target=end, daemon=True).start()";

fn supervisors(lab: &Lab) -> usize {
    let processes = lab.processes();
    processes
        .iter()
        .filter(|it| it.contains("hermesctl run"))
        .count()
}

fn hermes(lab: &Lab, args: &[&str]) -> Ran {
    Ran::of(lab.command("hermes").args(args)).exits(0)
}

on_later_in_ci!(the_main_job_works_under_the_one_supervisor, |lab| {
    lab.enter_profile("work");
    let config = lab.read("config.yaml");
    let hooked = notes("1.0", "ctx.register_hook('pre_llm_call', lambda **_: None)");
    lab.ok(&["install", "openwolf", &hooked.save(lab)])
        .says("provides hook");
    assert_eq!(lab.read("notes.loaded"), "1.0");
    assert_eq!(lab.status()["served_by"], "default");
    assert_eq!((supervisors(lab), lab.gateways()), (1, 1));
    assert!(
        !lab.has("hermesctl/run/supervisor.json") && !lab.root().join("plugins/notes").exists()
    );
    lab.ok(&["apply"]).says("Nothing to change");
    lab.ok(&["doctor"]);

    let first = lab.gateway();
    signal(first, Signal::KILL);
    lab.replaced(first);

    std::fs::remove_file(lab.home.join("notes.loaded")).unwrap();
    lab.run(&["install", &notes("2.0", "raise OSError('no')").save(lab)])
        .exits(4)
        .says("OSError: no");
    assert_eq!(lab.read("notes.loaded"), "1.0");

    notes("3.0", "pass").save(lab);
    lab.declare(&lab.read("hermesctl.toml").replace("notes-1.0", "notes-3.0"));
    lab.wait_for_event("auto-apply", "proven");
    assert_eq!(lab.read("notes.loaded"), "3.0");
    lab.ok(&["rollback"]);
    assert_eq!(lab.read("notes.loaded"), "1.0");
    lab.ok(&["logs"]).says("[work] ");

    let last = lab.gateway();
    lab.ok(&["uninstall"])
        .says("uninstall --hermes-profile default");
    assert!(!is_alive(last) && !lab.has("hermesctl"));
    assert_eq!(lab.read("config.yaml"), config);
    lab.enter_profile("default");
    lab.ok(&["uninstall"]);
    assert_eq!((supervisors(lab), lab.gateways()), (0, 0));
});

in_ci!(
    a_bad_change_in_one_profile_costs_the_other_nothing,
    LATER,
    |lab| {
        lab.declare(QUICK);
        let choosy = plugin(
            "choosy",
            "1.0",
            "assert not (HOME / 'spoilt').exists(), 'spoilt'",
        );
        let with_tool = plugin(
            "clock",
            "1.0",
            &tool_line(
                "clock",
                "clock",
                "check_fn=lambda: 'SPOIL' not in os.environ",
            ),
        );
        lab.ok(&["install", &choosy.save(lab), &with_tool.save(lab)]);
        let default_events = lab.events();

        lab.enter_profile("work");
        lab.declare(QUICK);
        lab.ok(&["install", &notes("1.0", "pass").save(lab)]);
        lab.run(&[
            "install",
            &notes("1.1", "os.environ['SPOIL'] = '1'").save(lab),
        ])
        .exits(4)
        .says("in the profile default: clock");

        // Both profiles are on probation now.
        lab.ok(&["install", &notes("2.0", CRASHES_ON_DEMAND).save(lab)]);
        lab.ok(&["status"]).says("On probation");
        for _ in 0..3 {
            let pid = eventually("a gateway serves", || lab.serving_gateway());
            lab.write("crash", "");
            wait_until("it has crashed", || !is_alive(pid));
        }
        lab.wait_for_event("probation", "rolled-back");
        lab.healthy();
        assert_eq!(lab.read("notes.loaded"), "1.0");

        lab.enter_profile("default");
        lab.healthy();
        assert_eq!(lab.events(), default_events);
        assert_eq!(lab.status()["probation"]["crashes"], 0);

        // Nor does an uninstall in the profile that launches the gateway.
        lab.ok(&["uninstall"])
            .says("run on, for the plugins of the profile work");
        lab.enter_profile("work");
        lab.healthy();
        // The supervisor takes its own profile's file up first.
        lab.declare(
            &lab.read("hermesctl.toml")
                .replace("[supervisor]", "[supervisor]\nlog-days = 7"),
        );
        lab.wait_for_setting("log-days", 7);
        assert!(!lab.root().join("plugins/clock").exists());
    }
);

in_ci!(
    a_crashing_plugin_is_quarantined_in_its_own_profile,
    LATER,
    |lab| {
        lab.declare(&format!("{QUICK}probation = \"0s\"\n"));
        lab.ok(&["install", &plugin("calm", "1.0", "pass").save(lab)]);
        lab.enter_profile("work");
        lab.declare(&format!("{QUICK}probation = \"0s\"\n"));
        lab.ok(&["install", &notes("1.0", CRASHES_ON_DEMAND).save(lab)]);
        for _ in 0..3 {
            let pid = eventually("a gateway serves", || lab.serving_gateway());
            lab.write("crash", "");
            wait_until("it has crashed", || !is_alive(pid));
        }
        lab.wait_for_error("acme-notes", "in quarantine");
        lab.enter_profile("default");
        assert_eq!(lab.status()["plugins"]["calm"]["healthy"], true);
    }
);

in_ci!(
    each_profile_is_judged_by_its_own_platform_model_and_hooks,
    LATER,
    |lab| {
        let refusing = "adapter=type('Choosy', (platform.Pager,), {'connect': lambda self, **options: \
        self._set_fatal_error('x', 'not here', retryable=False) or __import__('asyncio').sleep(0, False) \
        if (self.home / 'refuse').exists() else platform.Pager.connect(self)})";
        let wheel = pager("1.0", refusing).save(lab);
        lab.append("config.yaml", "platforms:\n  pager:\n    enabled: true\n");
        lab.ok(&["install", &wheel]);

        lab.enter_profile("work");
        lab.open_chat();
        lab.declare(&format!("{QUICK}[proof]\nask = true\n"));
        lab.write("refuse", "");
        lab.run(&["install", &wheel, "--timeout", "20s"])
            .exits(5)
            .says("not here");
        assert_eq!(lab.status()["plugins"]["acme-pager"]["tier"], "loaded");
        std::fs::remove_file(lab.home.join("refuse")).unwrap();
        lab.ok(&["restart"]);
        assert_eq!(lab.status()["plugins"]["acme-pager"]["tier"], "live");
        // Only this profile has a model.
        lab.ok(&["doctor", "--ask"])
            .says("from the provider custom");

        lab.declare(&lab.read("hermesctl.toml").replace("ask = true", ""));
        let raising = notes(
            "2.0",
            "ctx.register_hook('pre_llm_call', lambda **_: 1 / 0)",
        );
        lab.ok(&["install", &raising.save(lab)]);
        lab.chat("one");
        lab.chat("two");
        wait_until("its turns are counted", || {
            lab.status()["turns"]["answered"].as_u64() >= Some(2)
        });
        assert_eq!(
            lab.run_in("default", &["status", "--json"]).json()["turns"]["answered"],
            0
        );
        lab.send_message("three");
        lab.wait_for_event("probation", "rolled-back");
    }
);

in_ci!(
    a_memory_provider_is_proven_and_a_parked_profile_is_stopped,
    LATER,
    |lab| {
        lab.enter_profile("work");
        let config = lab.read("config.yaml");
        lab.ok(&["install", &memory_provider("1.0", "True").save(lab), "-v"])
            .says("Hermes starts it on demand");
        lab.run(&["install", &memory_provider("2.0", "False").save(lab)])
            .exits(4)
            .says("says that it is not available");

        let pid = lab.gateway();
        hermes(lab, &["-p", "work", "gateway", "stop"]);
        lab.run(&["status"]).exits(3).says("parked");
        lab.run(&["restart"])
            .exits(1)
            .says("hermes -p work gateway start");
        hermes(lab, &["-p", "work", "gateway", "start"]);
        assert_eq!(lab.healthy(), pid);

        lab.ok(&["remove", "acme-recall"]);
        assert_eq!(lab.read("config.yaml"), config);
        assert!(!lab.has("plugins/hermesctl"));
    }
);

in_ci!(
    a_variable_that_will_not_reach_the_plugin_is_named_first_with_the_way_out,
    LATER,
    |lab| {
        lab.enter_profile("work");
        let wheel = notes("1.0", "os.environ['NOTES_TOKEN']").save(lab);
        lab.declare(&format!(
        "[supervisor]\nauto-apply = false\n[env]\nNOTES_TOKEN = \"canary-of-work\"\n[plugins.notes]\nwheel = {wheel:?}\n"
    ));
        lab.ok(&["plan"])
            .says("reads NOTES_TOKEN from os.environ")
            .says("gateway.standalone: true");
        lab.run(&["apply"])
            .exits(4)
            .says("KeyError")
            .never_says("canary");

        lab.append("config.yaml", "gateway:\n  standalone: true\n");
        lab.ok(&["apply"]).never_says("os.environ");
        assert_eq!(lab.status()["served_by"], Value::Null);
        assert_eq!(lab.read("notes.loaded"), "1.0");
    }
);

in_ci!(
    a_gateway_that_a_named_profile_launched_serves_the_default_one,
    LATER,
    |lab| {
        lab.furnish("profiles/work");
        let by_hand = lab.hermes(&["-p", "work", "gateway", "run", "--force"]);
        wait_until("it serves the default profile", || {
            lab.status()["served_by"] == "work" && lab.status()["ok"] == true
        });
        assert_eq!(lab.gateway(), by_hand);
        lab.ok(&["install", &notes("1.0", "pass").save(lab), "--takeover"]);
        assert_eq!(lab.read("notes.loaded"), "1.0");
        let ours = lab.gateway();
        signal(ours, Signal::KILL);
        lab.replaced(ours);
        assert_eq!(supervisors(lab), 1);
    }
);

in_ci!(
    a_supervisor_whose_profile_becomes_served_hands_it_over,
    LATER,
    |lab| {
        lab.enter_profile("work");
        let config = lab.read("config.yaml");
        lab.append("config.yaml", "gateway:\n  standalone: true\n");
        lab.ok(&["install", &notes("1.0", "pass").save(lab)]);
        let (own, gateway) = (lab.supervisor(), lab.gateway());
        lab.write("config.yaml", config + "plugins:\n  enabled: [notes]\n");
        signal(gateway, Signal::KILL);
        wait_until("its own supervisor has ended", || !is_alive(own));
        lab.replaced(gateway);
        assert_eq!(
            (lab.status()["served_by"].as_str(), supervisors(lab)),
            (Some("default"), 1)
        );
    }
);

in_ci!(hermes_can_delete_a_served_profile_under_us, LATER, |lab| {
    lab.enter_profile("work");
    lab.declare(QUICK);
    lab.ok(&["install", &notes("1.0", "pass").save(lab)]);
    let (pid, work) = (lab.gateway(), lab.home.clone());
    lab.enter_profile("default");
    lab.ok(&["install", &plugin("calm", "1.0", "pass").save(lab)]);
    Ran::of(
        lab.command("hermes")
            .args(["profile", "delete", "work", "--yes"]),
    );
    assert!(!work.exists());
    let beats = || {
        lab.read_json("hermesctl/run/heartbeat.json")["count"]
            .as_u64()
            .unwrap()
    };
    let before = beats();
    wait_until("two more beats have passed", || beats() >= before + 2);
    assert!(!work.join("hermesctl").exists());
    assert_eq!(lab.healthy(), pid);
});

in_ci!(
    profiles_that_follow_one_channel_move_and_go_back_together,
    LATER,
    |lab| {
        lab.keygen();
        lab.publish(&notes("1.0", "pass"), "store");
        let url = lab.serve("store").url;
        let key = lab.read(lab.at("key.pub"));
        for (profile, interval) in [("default", "1h"), ("work", "1s")] {
            lab.enter_profile(profile);
            lab.declare(&format!(
            "{QUICK}follow-interval = {interval:?}\n[plugins.notes]\nchannel = {url:?}\npublic-key = {:?}\nfollow = true\n",
            key.lines().last().unwrap()
        ));
            lab.ok(&["apply"]);
        }
        let both_run = |lab: &mut Lab, version: &str| {
            for profile in ["work", "default"] {
                lab.enter_profile(profile);
                lab.wait_for_version("notes", version);
                wait_until("nothing is staged", || !lab.has(JOURNAL));
                assert_eq!(lab.read("notes.loaded"), version);
            }
        };
        lab.publish(&notes("2.0", "pass"), "store");
        both_run(lab, "2.0");

        // It fails only in the profile that did not ask for it first.
        lab.publish(&notes("3.0", "assert HOME.name == 'work'"), "store");
        lab.enter_profile("work");
        lab.wait_for_event("follow", "rolled-back");
        both_run(lab, "2.0");
        assert_eq!(lab.status()["holds"][0]["version"], "3.0");

        lab.publish(&notes("4.0", CRASHES_ON_DEMAND), "store");
        both_run(lab, "4.0");
        for _ in 0..3 {
            let pid = eventually("a gateway serves", || lab.serving_gateway());
            lab.write("crash", "");
            wait_until("it has crashed", || !is_alive(pid));
        }
        both_run(lab, "2.0");
    }
);

in_ci!(
    a_staged_change_neither_blinds_the_supervisor_nor_slips_in_with_another_restart,
    LATER,
    |lab| {
        lab.declare(QUICK);
        let options = "check_fn=lambda: 'SPOIL' not in os.environ";
        lab.ok(&[
            "install",
            &plugin("clock", "1.0", &tool_line("clock", "clock", options)).save(lab),
        ]);
        lab.enter_profile("work");
        lab.declare(QUICK);
        lab.ok(&["install", &notes("1.0", "pass").save(lab)]);
        lab.ok(&[
            "install",
            &notes("2.0", "os.environ['SPOIL'] = '1'").save(lab),
            "--no-restart",
        ]);

        lab.enter_profile("default");
        let remaining = || lab.status()["probation"]["remaining"].as_u64().unwrap();
        let before = remaining();
        wait_until("the other profile's probation runs on", || {
            remaining() + 10 < before
        });
        lab.ok(&["restart", "--no-verify"]);
        lab.enter_profile("work");
        let event = lab.wait_for_event("start", "rolled-back");
        assert!(
            event["error"]
                .as_str()
                .unwrap()
                .contains("in the profile default"),
            "{event}"
        );
        lab.enter_profile("default");
        lab.healthy();
    }
);
