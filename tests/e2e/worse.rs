//! When a change counts as worse, and when a failure is nobody's fault.

use crate::support::*;

on_all_in_ci!(an_upgrade_that_silences_the_chat_goes_back, |lab| {
    lab.open_chat();
    lab.ok(&["install", &pager("1.0", "").save(lab)]);
    for (version, arguments) in [
        ("2.0", "adapter=lambda config: 1 / 0"),
        ("3.0", "check=lambda: False"),
    ] {
        lab.run(&["install", &pager(version, arguments).save(lab)])
            .exits(4)
            .says("the platform `pager` is not connected");
    }
    lab.chat("are you there?");
});

in_ci!(a_dead_gateways_last_word_proves_nothing, LATER, |lab| {
    lab.ok(&["install", "openwolf"]);
    let supervisor = lab.supervisor();
    let gateway = lab.gateway();
    lab.kill(supervisor);
    lab.kill(gateway);
    let taken = std::net::TcpListener::bind("127.0.0.1:0").unwrap();
    let port = taken.local_addr().unwrap().port();
    let key = "0123456789abcdef".repeat(4);
    lab.append(
        "hermesctl.toml",
        &format!("[env]\nAPI_SERVER_ENABLED = true\nAPI_SERVER_PORT = {port}\nAPI_SERVER_KEY = \"{key}\"\n"),
    );
    lab.run(&["apply"]).exits(4).says("exited with code 78");
    assert!(lab.serving_gateway().is_some() && !lab.has(".env"));
});

in_ci!(a_stopped_gateway_has_a_baseline_too, NEWEST, |lab| {
    lab.start_standins();
    lab.ok(&["install", "yoooclaw", "--api-key", "ock_first"]);
    lab.ok(&["stop"]);
    lab.run(&["install", "yoooclaw", "--api-key", "ock_bad"])
        .exits(4)
        .says("rejected the API key");
    assert_eq!(
        lab.status()["holds"][0]["version"],
        Value::Null,
        "only the key was rejected"
    );

    lab.ok(&["stop"]);
    lab.ok(&[
        "install",
        "yoooclaw",
        "--api-key",
        "ock_bad_too",
        "--no-restart",
    ]);
    lab.spawn(&mut lab.hermesctl(&["run", "-q"]));
    lab.wait_for_event("start", "rolled-back");
    lab.healthy();
    assert_eq!(
        lab.read_json("../.yoooclaw/credentials.json")["apiKey"],
        "ock_first"
    );
});

in_ci!(
    the_documented_container_command_starts_the_agent_though_a_secret_is_missing,
    NEWEST,
    |lab| {
        let secret = lab.write("token", "canary");
        lab.declare("[plugins.openwolf]\n[env]\nNOTES_TOKEN = { file = \"token\" }\n");
        lab.ok(&["apply"]);
        lab.ok(&["stop"]);
        std::fs::remove_file(secret).unwrap();
        let command = include_str!("../../docs/containers.md")
            .lines()
            .find(|line| line.contains("exec hermesctl run"))
            .unwrap();
        lab.put_on_path(lab.program.parent().unwrap().into());
        lab.spawn(lab.command("sh").args(["-c", command]));
        lab.healthy();
        lab.ok(&["status"]).says("cannot apply");
    }
);

in_ci!(
    a_first_install_that_fails_does_not_claim_an_earlier_gateway,
    NEWEST,
    |lab| {
        lab.run(&["install", &notes("1.0", "raise OSError('no')").save(lab)])
            .exits(4)
            .never_says("as it was before");
    }
);

in_ci!(
    an_outage_during_an_upgrade_blames_no_plugin,
    NEWEST,
    |lab| {
        let down = lab.home.join("down");
        let server =
            Server::start(move |_, _| Reply::Status(if down.exists() { 503 } else { 200 }));
        let check = format!(
            "[[checks]]\ntest.http = \"{}\"\nmessage = \"no server\"\ngrace = \"3s\"\n",
            server.url
        );
        let manifest = lab.write(
            "notes.toml",
            format!("[package]\nname = \"acme-notes\"\n{check}"),
        );
        lab.declare("[supervisor]\ncheck-interval = \"1h\"\n");
        lab.ok(&[
            "install",
            &notes("1.0", "pass").save(lab),
            "--manifest",
            manifest.to_str().unwrap(),
        ]);

        let began = std::time::Instant::now();
        let earlier = server.request_count();
        let upgrade = notes("2.0", "(HOME / 'down').touch()").save(lab);
        lab.run(&["install", &upgrade])
            .exits(5)
            .says("no plugin is blamed");
        let requests = (server.request_count() - earlier) as u64;
        assert!(
            requests <= began.elapsed().as_secs() + 10,
            "the check ran {requests} times"
        );
        std::fs::remove_file(lab.home.join("down")).unwrap();
        lab.healthy();
        assert_eq!(
            (lab.read("notes.loaded").as_str(), &lab.status()["holds"]),
            ("2.0", &json!([]))
        );
    }
);

in_ci!(
    a_users_own_stop_during_a_proof_blames_no_plugin,
    NEWEST,
    |lab| {
        if !is_isolated() {
            return skip("`hermes gateway stop` needs a PID namespace");
        }
        let check = "[[checks]]\ntest.command.run = [\"test\", \"!\", \"-e\", \"slow\"]\nmessage = \"not yet\"\ngrace = \"5m\"\n";
        let manifest = lab.write(
            "notes.toml",
            format!("[package]\nname = \"acme-notes\"\n{check}"),
        );
        lab.ok(&[
            "install",
            &notes("1.0", "pass").save(lab),
            "--manifest",
            manifest.to_str().unwrap(),
        ]);
        let upgrade = notes("2.0", "(HOME / 'slow').touch()").save(lab);
        std::thread::scope(|scope| {
            let apply = scope.spawn(|| lab.run(&["install", &upgrade, "--timeout", "5m"]));
            wait_until("the new gateway runs", || {
                lab.has("slow") && lab.serving_gateway().is_some()
            });
            Ran::of(lab.command("hermes").args(["gateway", "stop"])).exits(0);
            apply
                .join()
                .unwrap()
                .exits(5)
                .says("the gateway was stopped before the proof");
        });
        assert_eq!((&lab.status()["holds"], lab.gateways()), (&json!([]), 0));
    }
);

in_ci!(
    a_broken_hermes_is_named_and_costs_no_working_gateway,
    NEWEST,
    |lab| {
        let venv = lab.own_hermes();
        lab.ok(&["install", &notes("1.0", "pass").save(lab)]);
        let gateway = lab.gateway();
        let module = walk(&venv)
            .into_iter()
            .find(|path| path.ends_with("site-packages/gateway/run.py"))
            .unwrap();
        let text = lab.read(&module);
        // The file may be a link into uv's cache.
        std::fs::remove_file(&module).unwrap();
        lab.write(&module, format!("{text}\nimport no_such_module\n"));

        let upgrade = notes("2.0", "pass").save(lab);
        for command in [&["install", &upgrade][..], &["restart"]] {
            lab.run(command)
                .exits(1)
                .says("Hermes itself")
                .says("no_such_module");
        }
        lab.run(&["doctor"]).exits(3).says("✗ Hermes");
        assert_eq!(lab.serving_gateway(), Some(gateway));

        lab.ok(&["stop"]);
        lab.run(&["install", &upgrade])
            .exits(5)
            .says("Hermes itself")
            .never_says("acme-notes 2.0 failed");
        assert_eq!(lab.status()["holds"], json!([]));
        lab.write(&module, text);
        lab.ok(&["start"]);
        assert_eq!(lab.read("notes.loaded"), "2.0");
    }
);

in_ci!(
    a_dead_supervisors_last_word_does_not_turn_rollback_off_for_a_served_profile,
    NEWEST,
    |lab| {
        lab.furnish("profiles/work");
        let at_work =
            |lab: &Lab, args: &[&str]| lab.run(&[args, &["--hermes-profile", "work"]].concat());
        at_work(lab, &["install", "openwolf"]).exits(0);
        at_work(lab, &["stop"]).exits(0);
        assert_eq!(
            lab.read_json("profiles/work/hermesctl/run/supervisor.json")["is_quitting"],
            true
        );
        lab.append("config.yaml", "gateway:\n  multiplex_profiles: true\n");
        let body = "assert not (HOME / 'profiles/work/plugins/recall').exists(), 'it cannot live with recall'";
        lab.ok(&["install", &notes("1.0", body).save(lab)]);
        at_work(lab, &["install", &memory_provider("1.0", "True").save(lab)])
            .exits(4)
            .says("it cannot live with recall");
        lab.ok(&["status"]);
    }
);
