//! Living beside gateways that others start, and beside Hermes's own commands.

use rustix::process::Signal;

use crate::support::*;

on_both_in_ci!(
    a_gateway_run_by_hand_is_restarted_only_with_consent,
    |lab| {
        let pid = lab.hermes(&["gateway", "run"]);
        assert_eq!(
            (lab.healthy(), &lab.status()["gateway"]["owner"]),
            (pid, &json!("manual"))
        );
        let config = lab.read("config.yaml");
        lab.run(&["install", "openwolf"])
            .exits(1)
            .says(&format!("pid {pid}"))
            .says("did not start it")
            .says("--takeover");
        lab.run(&["restart"]).exits(1);
        lab.run(&["stop"]).exits(1).says("left running");
        assert!(is_alive(pid) && lab.read("config.yaml") == config);
        lab.ok(&["install", "openwolf", "--takeover"]);
        lab.replaced(pid);
        assert_eq!(lab.status()["gateway"]["owner"], "hermesctl");
    }
);

in_ci!(
    a_gateway_run_by_hand_is_watched_and_taken_over_when_it_dies,
    NEWEST,
    |lab| {
        lab.ok(&["install", "openwolf", "--no-restart"]);
        let pid = lab.hermes(&["gateway", "run"]);
        lab.healthy();
        lab.ok(&["apply"]).says("already runs");
        assert_eq!((lab.gateway(), lab.launches()), (pid, 0));
        signal(pid, Signal::KILL);
        lab.replaced(pid);
        assert_eq!(lab.status()["gateway"]["owner"], "hermesctl");
    }
);

on_both_in_ci!(
    hermes_gateway_stop_and_restart_get_what_they_ask_for,
    |lab| {
        if !is_isolated() {
            return skip(
                "`hermes gateway stop` can end another home's gateway, so this needs a PID namespace",
            );
        }
        lab.ok(&["install", "openwolf"]);
        let ours = lab.gateway();
        let theirs = lab.hermes(&["gateway", "restart"]);
        assert_eq!((lab.replaced(ours), lab.launches()), (theirs, 1));
        lab.wait_for_log("started by hand");
        lab.append("hermesctl.toml", "[config]\nchanged = true\n");
        lab.ok(&["apply"]);
        lab.replaced(theirs);

        lab.hermes(&["gateway", "stop"]);
        wait_until("it rests", || {
            lab.run(&["status"]).stdout.contains("stopped on purpose")
        });
        assert_eq!((lab.launches(), lab.gateways()), (2, 0));
        lab.ok(&["apply"]).says("Gateway started");
    }
);

on_both_in_ci!(a_restart_asked_for_in_a_chat_comes_back_under_us, |lab| {
    lab.start_standins();
    lab.declare("[env]\nGATEWAY_ALLOW_ALL_USERS = true\n");
    lab.ok(&["install", "yoooclaw", "--api-key", "ock_chat"]);
    let pid = lab.gateway();
    lab.write(
        lab.standin("relay-send"),
        r#"{"type":"req","id":"1","method":"chat.send","params":{"message":"/restart","sessionKey":"main"}}"#,
    );
    lab.replaced(pid);
    lab.wait_for_log("exited with code 75");
    assert_eq!(
        (lab.launches(), &lab.status()["gateway"]["owner"]),
        (2, &json!("hermesctl"))
    );
});

in_ci!(
    another_supervisor_is_named_and_restarted_through_and_never_rivalled,
    NEWEST,
    |lab| {
        let script = "#!/bin/sh\nwhile [ ! -e \"$0.stop\" ]; do hermes gateway run --replace >/dev/null 2>&1; done\n";
        let other = lab.write_script(lab.dir.join("supervisord"), script);
        let parent = lab.spawn(&mut lab.command(&other));
        let pid = lab.healthy();
        lab.ok(&["status"])
            .says(&format!("run by supervisord (pid {parent})"));
        lab.ok(&["install", &notes("1.0", "pass").save(lab)]);
        let pid = lab.replaced(pid);
        lab.run(&["install", &notes("2.0", "os._exit(3)").save(lab)])
            .exits(4)
            .says("while `notes` was loading");
        let pid = lab.replaced(pid);
        signal(pid, Signal::KILL);
        let pid = lab.replaced(pid);
        assert_eq!(lab.status()["gateway"]["owner"], "service");
        lab.ok(&["logs", "--keyword", "started the gateway"])
            .says("No log lines match");
        lab.run(&["stop"]).exits(1).says("its own tools");
        lab.write(other.with_extension("stop"), "");
        signal(pid, Signal::KILL);
    }
);

in_ci!(
    another_profiles_pid_in_our_files_gets_no_signal,
    NEWEST,
    |lab| {
        lab.furnish("profiles/work");
        lab.ok(&["install", "openwolf", "--hermes-profile", "work"]);
        lab.ok(&["install", "openwolf"]);
        let home = lab.gateway();
        let work = lab.read_json("profiles/work/gateway.pid");
        lab.write("gateway.pid", work.to_string());
        assert_eq!(lab.gateway(), home);
        lab.ok(&["restart"]);
        assert!(!is_alive(home));
        assert_eq!(
            lab.ok(&["status", "--json", "--hermes-profile", "work"])
                .json()["gateway"]["pid"],
            work["pid"]
        );
    }
);
