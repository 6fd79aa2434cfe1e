//! The built-in plugins other than yoooclaw, and all five together, against stand-in servers.

use crate::support::*;

in_ci!(
    one_apply_brings_all_five_to_health_and_a_chat_turn_fires_their_hooks,
    NEWEST,
    |lab| {
        lab.declare_all_five();
        let venv = snapshot(&lab.venv());
        lab.ok(&["plan"])
            .never_says("canary")
            .says("standalone YoooClaw daemon (irreversible)");
        let plugins = lab
            .ok(&["apply", "--json", "-v"])
            .never_says("canary")
            .json()["plugins"]
            .clone();
        let tiers = ["yoooclaw", "psy", "aicq", "a2a-dm", "openwolf"]
            .map(|name| plugins[name]["tier"].as_str().unwrap());
        assert_eq!(tiers, ["live", "live", "live", "live", "loaded"]);
        assert_eq!(
            plugins["a2a-dm"]["detail"],
            "leader, stream up, webhook listening"
        );
        lab.ok(&["apply"]).says("Nothing to change");
        lab.ok(&["status"])
            .says("✓ relay connected, writer lock held");
        lab.ok(&["doctor"]).says("psy's own doctor passes");
        assert_eq!(snapshot(&lab.venv()), venv);

        lab.write(
        lab.standin("relay-send"),
        r#"{"type":"req","id":"1","method":"chat.send","params":{"message":"hi","sessionKey":"main"}}"#,
    );
        let holds =
            |path, text| std::fs::read_to_string(path).is_ok_and(|found| found.contains(text));
        wait_until("psy has audited the memory", || {
            holds(lab.home.join("psy/audit.db.jsonl"), "\"result\"")
        });
        wait_until("openwolf has noted the read", || {
            holds(lab.standin(".wolf/memory.md"), "note.txt")
        });
        lab.ok(&["apply"]).says("Nothing to change");
        assert_eq!(lab.launches(), 1);

        lab.ok(&["history", "--json"]).never_says("canary");
        let public = [
            lab.home.join("hermesctl.toml"),
            lab.home.join("pylock.hermesctl.toml"),
            lab.home.join("hermesctl/history.json"),
        ];
        let ours = ["logs", "generations", "run"]
            .iter()
            .flat_map(|folder| walk(&lab.home.join("hermesctl").join(folder)));
        for path in ours.chain(public).filter(|path| path.is_file()) {
            assert!(
                !String::from_utf8_lossy(&std::fs::read(&path).unwrap_or_default())
                    .contains("canary"),
                "{}",
                path.display()
            );
        }
    }
);

on_both_in_ci!(
    psy_needs_an_actor_and_its_program_and_is_not_live_without_hooks,
    |lab| {
        lab.start_standins();
        let program = lab.standin("psy").display().to_string();
        let config = lab.read("config.yaml");
        lab.refused(&["install", "psy"])
            .says("psy needs its `actor-id`")
            .says("--allow-anonymous");
        lab.refused(&[
            "install",
            "psy",
            "--allow-anonymous",
            "--psy-binary",
            "./absent",
        ])
        .says("cannot find the program");
        lab.ok(&[
            "install",
            "psy",
            "--allow-anonymous",
            "--psy-binary",
            &program,
        ]);
        assert_eq!(
            lab.config()["plugins"]["psy"],
            json!({"enabled": true, "allow_anonymous": true, "psy_binary": program})
        );
        assert!(lab.has("skills/devops/psy-core-trust-layer/SKILL.md"));
        assert_eq!(
            fixtures::run(
                lab.command(lab.home.join("../.local/bin/psy-core-hermes"))
                    .arg("--version")
            )
            .trim(),
            "0.1.4"
        );

        lab.write_script(&program, "#!/bin/sh\nexit 1\n");
        lab.run(&["doctor"]).exits(3).says("psy's own doctor fails");
        lab.append(
            "hermesctl.toml",
            "[config.plugins.psy]\nactor = \"misspelt\"\n",
        );
        lab.run(&["apply"])
            .exits(4)
            .says("registered no hooks")
            .says("is invalid");

        lab.declare(lab.read("hermesctl.toml").split("[config").next().unwrap());
        lab.ok(&["remove", "psy"]);
        assert_eq!(lab.read("config.yaml"), config);
        assert!(
            !lab.has("skills/devops/psy-core-trust-layer")
                && !lab.has("../.local/bin/psy-core-hermes")
        );

        let skill = lab.write("skills/devops/psy-core-trust-layer/SKILL.md", "my own");
        for actor in ["one", "two"] {
            lab.ok(&[
                "install",
                "psy",
                "--actor-id",
                actor,
                "--psy-binary",
                &program,
            ]);
        }
        lab.ok(&["remove", "psy"]);
        assert_eq!(lab.read(skill), "my own");
    }
);

in_ci!(aicq_is_restarted_when_it_stops_redialling, NEWEST, |lab| {
    let url = lab.start_standins();
    lab.ok(&[
        "install",
        "aicq",
        "--server-url",
        &url,
        "--set",
        "master-number=42",
    ]);
    assert_eq!(
        lab.dotenv(),
        json!({"AICQ_SERVER_URL": url, "AICQ_MASTER_NUMBER": "42"})
    );
    let pid = lab.gateway();
    lab.switch("aicq-down", true);
    lab.wait_for_error("aicq", "stopped redialling");
    lab.switch("aicq-down", false);
    assert_ne!(lab.healthy(), pid);
});

in_ci!(
    a2a_dm_is_live_only_as_the_leader_with_its_stream_up,
    NEWEST,
    |lab| {
        lab.start_standins();
        let leader = lab.hold("a2a-dm-ws.lock");
        let holder = format!("another process holds it, pid {}", std::process::id());
        lab.run(&[
            "install",
            "a2a-dm",
            "--token",
            "bt_secret",
            "--bot-id",
            "lab",
        ])
        .exits(5)
        .says("leader lock")
        .says(&holder);
        assert!(!lab.read("hermesctl.toml").contains("bt_secret"));
        drop(leader);
        let pid = lab.healthy();
        lab.switch("stream-down", true);
        lab.wait_for_error("a2a-dm", "event stream is down");
        lab.switch("stream-down", false);
        assert_eq!(lab.healthy(), pid);
    }
);
