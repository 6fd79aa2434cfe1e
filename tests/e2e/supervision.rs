//! Starting, restarting and stopping the gateway.

use rustix::process::Signal;

use crate::support::*;

on_both!(
    a_crashed_gateway_comes_back_and_stop_leaves_nothing,
    |lab| {
        lab.ok(&[
            "install",
            &notes(
                "1.0",
                "import subprocess; subprocess.Popen(['sleep', '3600'])",
            )
            .save(lab),
        ]);
        for way in [Signal::KILL, Signal::USR1] {
            let pid = lab.gateway();
            signal(pid, way);
            wait_until("it has ended", || !is_alive(pid));
            assert_ne!(lab.healthy(), pid);
        }
        assert_eq!((lab.launches(), lab.gateways()), (3, 1));
        lab.run(&["run"]).exits(1).says("already running");

        lab.ok(&["stop"]);
        assert!(lab.has_stopped_as_planned());
        wait_until("nothing is left", || lab.processes().is_empty());
        let status = lab.run(&["status", "--json"]).exits(3).json();
        assert_eq!(
            (&status["state"], &status["plugins"]["acme-notes"]["tier"]),
            (&json!("stopped"), &json!("enabled"))
        );
        lab.ok(&["stop"]).says("Nothing was running");
        lab.ok(&["start"]);
        let pid = lab.gateway();
        lab.ok(&["start"]);
        assert_eq!(lab.gateway(), pid);
        lab.ok(&["restart"]);
        assert_ne!(lab.gateway(), pid);
    }
);

on_both_in_ci!(a_stale_pid_file_stops_nothing_and_harms_nobody, |lab| {
    lab.ok(&["install", "openwolf", "--no-restart"]);
    let sleeper = lab.spawn(lab.command("sleep").arg("3600"));
    let start = std::fs::read_to_string(format!("/proc/{sleeper}/stat"))
        .map(|it| it.split(' ').nth(21).unwrap().parse::<u64>().unwrap());
    let record = |pid: u64, start: Option<u64>| json!({"pid": pid, "kind": "hermes-gateway", "argv": ["hermes", "gateway", "run"], "start_time": start});
    let stale = [
        record(4_000_000, Some(1)),
        record(sleeper, None),
        record(sleeper, start.ok()),
        json!(sleeper),
    ]
    .map(|it| it.to_string());
    for text in stale.iter().map(String::as_str).chain(["", "{\"pid\": "]) {
        lab.write("gateway.pid", text);
        lab.ok(&["start"]);
        assert_eq!((lab.launches(), lab.gateways()), (1, 1));
        lab.ok(&["stop"]);
        assert!(is_alive(sleeper));
    }
});

on_both_in_ci!(a_frozen_gateway_is_stale_and_is_replaced_once, |lab| {
    let block = "import asyncio, pathlib, time\n\
        def poll():\n    flag = pathlib.Path(__file__).parent / 'block'\n    if flag.exists(): flag.unlink(); time.sleep(3600)\n    handle(0, 0)\n\
        def handle(event, context): asyncio.get_running_loop().call_later(0.1, poll)\n";
    lab.write("hooks/blocker/handler.py", block);
    lab.write(
        "hooks/blocker/HOOK.yaml",
        "name: blocker\nevents: [\"gateway:startup\"]\n",
    );
    lab.declare(QUICK);
    lab.ok(&["install", "openwolf"]);
    for is_blocked in [false, true] {
        let pid = lab.gateway();
        wait_until("it beats", || {
            lab.has("hermesctl/run/heartbeat.json")
                && lab.read_json("hermesctl/run/heartbeat.json")["count"].as_u64() > Some(4)
        });
        if is_blocked {
            drop(lab.write("hooks/blocker/block", ""))
        } else {
            signal(pid, Signal::STOP)
        }
        wait_until("it is stale", || lab.status()["state"] == "stale");
        lab.replaced(pid);
    }
    assert_eq!(lab.launches(), 3);
});

on_newest!(
    an_old_state_file_or_anothers_heartbeat_is_no_sign_of_death,
    |lab| {
        lab.declare(&QUICK.replace("500ms", "1h").replace("8s", "2h"));
        lab.ok(&["install", "openwolf"]);
        wait_until("it has beaten", || lab.has("hermesctl/run/heartbeat.json"));
        let mut state = lab.read_json("gateway_state.json");
        state["updated_at"] = json!("2020-01-01T00:00:00+00:00");
        lab.write("gateway_state.json", state.to_string());
        lab.ok(&["status"]);
        let mut beat = lab.read_json("hermesctl/run/heartbeat.json");

        beat["uptime"] = json!(-10_000);
        lab.write("hermesctl/run/heartbeat.json", beat.to_string());
        lab.run(&["doctor"])
            .exits(3)
            .says("frozen")
            .says("fix: run `hermesctl restart`");
        beat["author"]["pid"] = json!(1);
        lab.write("hermesctl/run/heartbeat.json", beat.to_string());
        lab.ok(&["status"]);
    }
);

on_both_in_ci!(
    a_killed_supervisor_leaves_a_working_gateway_for_the_next_to_adopt,
    |lab| {
        let body = "def chatter():\n    while True: print('tick', (HOME / 'later').exists(), flush=True); time.sleep(0.2)\n\
        threading.Thread(target=chatter, daemon=True).start()";
        lab.ok(&["install", &notes("1.0", body).save(lab)]);
        let kill_supervisor = || {
            let supervisor = lab.supervisor();
            signal(supervisor, Signal::KILL);
            wait_until("it has ended", || !is_alive(supervisor));
        };
        let pid = lab.gateway();
        kill_supervisor();
        lab.write("later", "");
        lab.wait_for_log("tick True");
        lab.run(&["status"]).exits(3).says("without its supervisor");
        lab.ok(&["apply"]);
        assert_eq!(
            (lab.gateway(), &lab.status()["gateway"]["owner"]),
            (pid, &json!("hermesctl"))
        );
        signal(pid, Signal::KILL);
        lab.replaced(pid);
        kill_supervisor();
        lab.ok(&["stop"]);
        wait_until("nothing is left", || lab.processes().is_empty());
    }
);

/// Runs a supervisor that dies just as it has started a gateway. The gateway is paused, so that it
/// has written no pid file when the next command looks. Gives its pid.
fn leave_unrecorded_gateway(lab: &Lab) -> u64 {
    let mut supervisor = lab.hermesctl(&["run", "-q"]);
    supervisor.env("HERMESCTL_FAIL_AT", "kill 1 unrecorded");
    assert_eq!(supervisor.status().unwrap().code(), None);
    let line = eventually("the gateway is there", || {
        lab.processes()
            .into_iter()
            .find(|it| it.contains(" gateway run"))
    });
    let pid = line.split_whitespace().next().unwrap().parse().unwrap();
    signal(pid, Signal::STOP);
    pid
}

in_ci!(
    a_gateway_that_its_supervisor_had_no_time_to_record_is_still_ours,
    NEWEST,
    |lab| {
        lab.ok(&["install", &notes("1.0", "pass").save(lab)]);
        lab.ok(&["stop"]);
        let pid = leave_unrecorded_gateway(lab);
        lab.spawn(&mut lab.hermesctl(&["run", "-q"]));
        lab.wait_for_log(&format!("adopted the gateway (pid {pid})"));
        signal(pid, Signal::CONT);
        assert_eq!((lab.healthy(), lab.gateways()), (pid, 1));
        notes("2.0", "pass").save(lab);
        lab.declare(&lab.read("hermesctl.toml").replace("notes-1.0", "notes-2.0"));
        lab.wait_for_event("auto-apply", "proven");
        assert_eq!(lab.read("notes.loaded"), "2.0");
        lab.ok(&["stop"]);

        // With no successor, a command knows it too.
        signal(leave_unrecorded_gateway(lab), Signal::CONT);
        lab.ok(&["stop"]);
        wait_until("nothing is left", || lab.processes().is_empty());
    }
);

in_ci!(each_exit_code_gets_its_own_answer, NEWEST, |lab| {
    let body = "def end():\n    while not ((HOME / 'exit').exists() and (code := (HOME / 'exit').read_text())): time.sleep(0.05)\n\
        \x20   (HOME / 'exit').unlink(); os._exit(int(code))\nthreading.Thread(target=end, daemon=True).start()";
    lab.declare(ONLY_RESTARTS);
    lab.ok(&["install", &notes("1.0", body).save(lab)]);
    for code in ["0", "1", "75"] {
        let pid = lab.gateway();
        lab.write("exit", code);
        lab.replaced(pid);
    }
    lab.write("exit", "78");
    lab.wait_for_log("meant to end");
    wait_until("status says so", || {
        lab.run(&["status"])
            .stdout
            .contains("stopped on purpose: it exited with code 78")
    });
    assert_eq!(lab.launches(), 4);
});

in_ci!(
    a_gateway_that_can_never_start_is_reported_and_left,
    NEWEST,
    |lab| {
        lab.declare(&format!("{ONLY_RESTARTS}max-failed-starts = 3\n"));
        lab.ok(&[
            "install",
            &notes("1.0", "if (HOME / 'broken').exists(): os._exit(9)").save(lab),
        ]);
        lab.write("broken", "");
        signal(lab.gateway(), Signal::KILL);
        wait_until("it has given up", || {
            lab.run(&["status"]).stdout.contains("cannot start")
        });
        lab.run(&["doctor"])
            .exits(3)
            .says("exited with code 9")
            .says("fix: find the cause with `hermesctl logs`");
        assert_eq!(lab.launches(), 4);
        std::fs::remove_file(lab.home.join("broken")).unwrap();
        lab.ok(&["start"]);
    }
);

on_newest!(
    as_a_containers_first_process_it_reaps_orphans_and_stops_on_sigterm,
    |lab| {
        if !is_isolated() {
            return skip("this needs a PID namespace");
        }
        let orphan = "import subprocess; subprocess.run(['sh', '-c', '(sleep 0.2; touch \"$HERMES_HOME/orphaned\") &'])";
        lab.ok(&["install", &notes("1.0", orphan).save(lab), "--no-restart"]);
        let mut container = lab.command("unshare");
        container.args([
            "--pid",
            "--fork",
            "--mount-proc",
            env!("CARGO_BIN_EXE_hermesctl"),
            "run",
            "-q",
        ]);
        let mut container = container.spawn().unwrap();
        let children = |pid: u64| {
            fixtures::run(
                lab.command("ps")
                    .args(["-o", "pid=", "--ppid", &pid.to_string()]),
            )
        };
        wait_until("it is proven", || lab.has("orphaned") && !lab.has(JOURNAL));
        let first: u64 = children(container.id().into()).trim().parse().unwrap();
        wait_until("only the supervisor is left under it", || {
            children(first).lines().count() == 1
        });
        signal(first, Signal::TERM);
        assert_eq!(container.wait().unwrap().code(), Some(0));
        assert!(lab.has_stopped_as_planned());
        std::fs::remove_dir_all(lab.home.join("hermesctl/run")).unwrap();
    }
);

on_newest!(uninstall_takes_everything_back_and_keeps_the_data, |lab| {
    lab.start_standins();
    let config = lab.read("config.yaml");
    lab.declare("[env]\nA_TOKEN = \"canary\"\n");
    let psy = lab.standin("psy").display().to_string();
    lab.ok(&[
        "install",
        "yoooclaw",
        "psy",
        "--api-key",
        "ock_canary",
        "--actor-id",
        "me",
        "--psy-binary",
        &psy,
    ]);
    let data = lab.write("../.yoooclaw/profiles/default/notifications/1.json", "{}");
    lab.ok(&["uninstall"]).says("are kept");
    assert_eq!((lab.read("config.yaml"), lab.gateways()), (config, 0));
    let gone = [
        "hermesctl",
        "plugins",
        "hooks/hermesctl",
        ".env",
        "skills/devops/psy-core-trust-layer",
        "../.yoooclaw/credentials.json",
        "../.local/bin",
        "../.local/state/hermesctl",
    ];
    assert_eq!(gone.iter().find(|path| lab.has(path)), None);
    assert!(lab.has(data) && lab.has("hermesctl.toml") && lab.has("pylock.hermesctl.toml"));
    wait_until("none of ours is left", || {
        !lab.processes()
            .iter()
            .any(|command| command.contains("/hermesctl "))
    });
    lab.ok(&["uninstall"]).says("has nothing");
});

on_newest!(run_in_the_foreground_stops_its_gateway_on_sigterm, |lab| {
    lab.write("../project/readme", "");
    lab.declare("[supervisor]\nworking-dir = \"~/project\"\n");
    lab.ok(&[
        "install",
        &notes("1.0", "print('in', os.getcwd())").save(lab),
        "--no-restart",
    ]);
    let supervisor = lab.spawn(&mut lab.hermesctl(&["run", "-q"]));
    lab.healthy();
    assert_eq!(lab.status()["supervisor"]["pid"], supervisor);
    signal(supervisor, Signal::TERM);
    wait_until("nothing is left", || lab.processes().is_empty());
    let logs: String = walk(&lab.home.join("hermesctl/logs"))
        .iter()
        .filter(|it| it.is_file())
        .map(|it| lab.read(it))
        .collect();
    assert!(
        logs.contains(&format!("in {}", lab.dir.join("user/project").display())),
        "{logs}"
    );
});

in_ci!(
    a_supervisor_survives_a_hangup_under_nohup_and_the_loss_of_its_program,
    NEWEST,
    |lab| {
        lab.ok(&[
            "install",
            &notes("1.0", "print('hello from', os.getpid())").save(lab),
            "--no-restart",
        ]);
        let copy = lab.dir.join("download");
        fixtures::run(
            lab.command("cp")
                .arg(env!("CARGO_BIN_EXE_hermesctl"))
                .arg(&copy),
        );
        let supervisor = lab.spawn(
            lab.command(&copy)
                .arg("run")
                .stderr(std::process::Stdio::null()),
        );
        wait_until("it is proven", || lab.status()["pending"] == false);
        let pid = lab.healthy();
        std::fs::remove_file(copy).unwrap();
        signal(supervisor, Signal::HUP);
        signal(pid, Signal::KILL);
        let pid = lab.replaced(pid);
        assert_eq!(lab.supervisor(), supervisor);
        if cfg!(target_os = "linux") {
            lab.wait_for_log(&format!("hello from {pid}"));
        }
    }
);

in_ci!(
    a_suspended_command_does_not_keep_the_gateway_down,
    NEWEST,
    |lab| {
        let body = "if (HOME / 'slow').exists():\n    (HOME / 'slow').unlink(); (HOME / 'pid').write_text(str(os.getpid())); time.sleep(3600)";
        lab.ok(&["install", &notes("1.0", body).save(lab)]);
        lab.write("slow", "");
        let restart = lab.spawn(&mut lab.hermesctl(&["restart"]));
        let pid = eventually("the new gateway is loading", || {
            std::fs::read_to_string(lab.home.join("pid"))
                .ok()?
                .parse()
                .ok()
        });
        signal(restart, Signal::STOP);
        signal(pid, Signal::KILL);
        lab.replaced(pid);
        signal(restart, Signal::KILL);
    }
);

on_newest!(
    a_gateway_that_cannot_write_its_heartbeat_is_not_taken_for_frozen,
    |lab| {
        lab.declare(QUICK);
        lab.ok(&["install", "openwolf"]);
        let pid = lab.gateway();
        wait_until("it beats", || lab.has("hermesctl/run/heartbeat.json"));
        // A folder in the place of its temporary file fails the write, as a full disk would.
        wait_until("the write is blocked", || {
            std::fs::create_dir(lab.home.join(format!("hermesctl/run/heartbeat.{pid}.tmp"))).is_ok()
        });
        wait_until("it has withdrawn its beat", || {
            !lab.has("hermesctl/run/heartbeat.json")
        });
        lab.run(&["status"])
            .exits(3)
            .says("can no longer write its heartbeat")
            .never_says("frozen");
        std::fs::remove_dir(lab.home.join(format!("hermesctl/run/heartbeat.{pid}.tmp"))).unwrap();
        assert_eq!(lab.healthy(), pid);
    }
);
