//! yoooclaw in a real gateway: each row of its snapshot's failures, and its profiles.

use rustix::process::Signal;

use crate::support::*;

const CREDENTIALS: &str = "../.yoooclaw/credentials.json";
const SNAPSHOT: &str = "../.yoooclaw/hermes-plugin/lifecycle.json";
const WRITER_LOCK: &str = "../.yoooclaw/profiles/default/writer.lock";
const INSTALL: [&str; 4] = ["install", "yoooclaw==0.10.0", "--api-key", "ock_first"];
const FAILED: &str = "Package installed, activation failed.";

fn installed(lab: &mut Lab) -> u64 {
    lab.start_standins();
    lab.ok(&[&INSTALL[..], &["-v"]].concat())
        .says("✓ relay connected, writer lock held")
        .never_says("ock_first");
    lab.gateway()
}

on_both_in_ci!(
    a_rejected_new_key_rolls_back_with_the_old_credentials,
    |lab| {
        installed(lab);
        let credentials = lab.read(CREDENTIALS);
        lab.run(&["install", "yoooclaw", "--api-key", "ock_bad_new"])
            .exits(4)
            .says("rejected the API key")
            .never_says("ock_bad_new");
        assert_eq!(
            (
                lab.read(CREDENTIALS),
                &lab.status()["plugins"]["yoooclaw"]["tier"]
            ),
            (credentials, &json!("live"))
        );
        lab.ok(&["apply"]).says("Nothing to change");
        lab.ok(&[
            "install",
            "yoooclaw",
            "--api-key",
            "ock_bad_staged",
            "--no-restart",
        ]);
        lab.run(&["start"]).exits(4).says("rejected the API key");
        assert_eq!(lab.read_json(CREDENTIALS)["apiKey"], "ock_first");
    }
);

in_ci!(
    a_first_install_whose_writer_lock_is_held_fails_and_heals_when_it_is_free,
    NEWEST,
    |lab| {
        lab.start_standins();
        let holder = lab.hold(WRITER_LOCK);
        lab.run(&INSTALL)
            .exits(5)
            .says(FAILED)
            .says("writer lock")
            .says(&format!("pid {} (e2e", std::process::id()));
        let pid = lab.gateway();
        assert_eq!(
            lab.run(&["status", "--json"]).exits(3).json()["plugins"]["yoooclaw"]["tier"],
            "loaded"
        );
        drop(holder);
        assert_eq!(lab.healthy(), pid, "the control file needs no restart");
        assert!(
            lab.read_json(SNAPSHOT)["lastControlRequestId"]
                .as_str()
                .unwrap()
                .starts_with("hermesctl-")
        );
    }
);

in_ci!(
    a_relay_that_is_down_at_the_start_is_named_and_waited_for,
    NEWEST,
    |lab| {
        lab.start_standins();
        lab.switch("relay-down", true);
        lab.run(&INSTALL)
            .exits(5)
            .says(FAILED)
            .says("the relay cannot be reached");
        lab.switch("relay-down", false);
        lab.healthy();
        assert_eq!(lab.launches(), 1);
    }
);

in_ci!(
    a_rejected_first_key_and_a_taken_relay_each_have_their_own_message,
    NEWEST,
    |lab| {
        lab.start_standins();
        lab.run(&["install", "yoooclaw", "--api-key", "ock_bad_first"])
            .exits(5)
            .says(FAILED)
            .says("rejected the API key");
        let _other = lab.hold("../.yoooclaw/standalone-relay.flock");
        lab.run(&["install", "yoooclaw", "--api-key", "ock_good"])
            .exits(5)
            .says("already using this account's relay");
    }
);

in_ci!(
    one_rejected_key_of_two_is_live_and_degraded_unless_it_is_ours,
    NEWEST,
    |lab| {
        lab.start_standins();
        lab.write(
            CREDENTIALS,
            r#"{"apiKeys": [{"label": "work", "key": "ock_bad_work"}]}"#,
        );
        lab.ok(&INSTALL)
            .says("degraded: the relay rejected the key labelled `work`");
        lab.write(
            CREDENTIALS,
            lab.read(CREDENTIALS)
                .replace("ock_bad_work", "ock_good_work"),
        );
        lab.ok(&["restart"]).never_says("degraded");
        lab.run(&["install", "yoooclaw", "--api-key", "ock_bad_new"])
            .exits(4)
            .says("rejected the API key");
    }
);

in_ci!(
    a_later_outage_or_change_of_key_is_never_rolled_back,
    NEWEST,
    |lab| {
        let pid = installed(lab);
        let generation = lab.status()["generation"].clone();
        lab.switch("relay-down", true);
        lab.wait_for_error("yoooclaw", "the relay cannot be reached");
        lab.switch("relay-down", false);
        assert_eq!(lab.healthy(), pid);

        lab.write(
            CREDENTIALS,
            lab.read(CREDENTIALS).replace("ock_first", "ock_by_hand"),
        );
        wait_until("the plugin uses the new key", || {
            lab.read(lab.standin("relay-keys")).contains("ock_by_hand")
        });
        assert_eq!(lab.healthy(), pid);
        lab.ok(&["apply"]).says("Nothing to change");
        assert!(lab.read(CREDENTIALS).contains("ock_by_hand"));
        assert_eq!(lab.status()["generation"], generation);
        lab.ok(&INSTALL);
        assert!(
            !lab.read(CREDENTIALS).contains("ock_by_hand"),
            "a key that is given again is written again"
        );
    }
);

in_ci!(
    a_snapshot_counts_only_when_fresh_and_from_this_gateway,
    NEWEST,
    |lab| {
        let pid = installed(lab);
        let real = lab.read_json(SNAPSHOT);
        signal(pid, Signal::STOP);
        let forgeries = [
            ("pid", json!(1), "from another process"),
            ("heartbeatAt", json!("2026-01-01T00:00:00Z"), "stale"),
            ("status", json!("mismatch"), "mismatch"),
        ];
        for (key, value, error) in forgeries {
            let mut forged = real.clone();
            forged[key] = value;
            lab.write(SNAPSHOT, forged.to_string());
            lab.run(&["status"]).exits(3).says(error);
        }
        lab.write(SNAPSHOT, real.to_string());
        let supervisor = lab.status()["supervisor"]["pid"].as_u64().unwrap();
        signal(supervisor, Signal::STOP);
        signal(pid, Signal::KILL);
        wait_until("it has ended", || lab.status()["state"] == "stopped");
        assert_eq!(
            lab.status()["plugins"]["yoooclaw"]["tier"],
            "enabled",
            "though the snapshot still says connected"
        );
        signal(supervisor, Signal::CONT);
        assert_ne!(lab.healthy(), pid);
    }
);

in_ci!(
    an_upgrade_counts_only_after_a_restart_and_its_child_interpreter_works,
    NEWEST,
    |lab| {
        let pid = installed(lab);
        let code = "import subprocess\n\
        run = lambda *words: subprocess.run([sys.executable, *words], input='', capture_output=True, text=True)\n\
        worker = run('-m', 'yoooclaw_hermes.install', '--help')\n\
        other = subprocess.check_output(['env'], text=True)\n\
        upload = run('-m', 'yoooclaw_hermes.runtime.transfer.upload_worker')\n\
        (HOME / 'children').write_text(str([worker.returncode, 'No module' in upload.stderr, 'hermesctl/sites' not in other]))";
        lab.ok(&["install", "yoooclaw", "--version", "0.11.0", "--no-restart"]);
        let status = lab.run(&["status", "--json"]).exits(3).json();
        assert_eq!(
            (&status["state"], &status["plugins"]["yoooclaw"]["tier"]),
            (&json!("mismatch"), &json!("enabled"))
        );
        lab.ok(&["install", &notes("1.0", code).save(lab)]);
        assert_ne!(lab.gateway(), pid);
        assert_eq!(
            lab.read_json(SNAPSHOT)["components"]["pluginVersion"],
            "0.11.0"
        );
        assert_eq!(
            lab.read("children"),
            "[0, False, True]",
            "its modules run, and nothing leaks to other programs"
        );
        assert!(
            lab.home
                .join("../.local/bin/yc")
                .canonicalize()
                .unwrap()
                .ends_with("bin/0.12.2/yoooclaw")
        );
    }
);

in_ci!(
    the_profile_input_switches_the_relay_and_the_plugins_own_switch_stands,
    NEWEST,
    |lab| {
        let pid = installed(lab);
        let file = lab.read("hermesctl.toml");
        lab.run(&["install", "yoooclaw", "--profile", "tset"])
            .exits(1)
            .says("`tset` is not known")
            .says("test, development");
        assert_eq!((lab.healthy(), lab.read("hermesctl.toml")), (pid, file));

        lab.ok(&["install", "yoooclaw", "--set", "profile=development"]);
        let pid = lab.gateway();
        let components = lab.read_json(SNAPSHOT)["components"].clone();
        assert_eq!(
            [&components["profile"], &components["relayEnv"]],
            ["development"; 2]
        );

        fixtures::run(lab.command("hermes").args(["yoooclaw", "env", "test"]));
        wait_until("the gateway has followed", || {
            lab.read_json(SNAPSHOT)["profile"] == "test" && lab.status()["ok"] == true
        });
        lab.ok(&["apply"]).says("Nothing to change");
        assert_eq!(
            (
                lab.read("../.yoooclaw/active-profile").trim(),
                lab.gateway()
            ),
            ("test", pid)
        );
    }
);

in_ci!(
    a_second_hermes_profile_works_but_never_takes_the_first_ones_key_or_relay,
    NEWEST,
    |lab| {
        lab.start_standins();
        lab.furnish("profiles/work");
        lab.write("profiles/work/.env", "YOOOCLAW_API_KEY=stale\n");
        lab.write(".env", "YOOOCLAW_APP_RELAY_URL=stale\n");
        lab.ok(&[
            "install",
            "yoooclaw",
            "--api-key",
            "ock_work",
            "--hermes-profile",
            "work",
            "-v",
        ])
        .says("writer lock held");
        assert_eq!(
            [lab.read("profiles/work/.env"), lab.read(".env")],
            ["HERMES_PROFILE=work\n", "YOOOCLAW_APP_RELAY_URL=stale\n"]
        );

        let credentials = lab.read(CREDENTIALS);
        lab.run(&["install", "yoooclaw", "--api-key", "ock_work"])
            .exits(1)
            .says("profile `work`")
            .says("--yoooclaw-home");
        lab.run(&[
            "install",
            "yoooclaw",
            "--api-key",
            "ock_home",
            "--no-enable-app",
        ])
        .exits(1)
        .says("profile `work`")
        .says("credentials.json");
        lab.ok(&[
            "install",
            "yoooclaw",
            "--api-key",
            "ock_work",
            "--no-enable-app",
            "--no-restart",
        ]);
        lab.ok(&["remove", "yoooclaw", "--no-restart"]);
        lab.ok(&[
            "install",
            "yoooclaw",
            "--api-key",
            "ock_home",
            "--yoooclaw-home",
            "second",
            "-v",
        ])
        .says("writer lock held");
        assert_eq!(lab.read(CREDENTIALS), credentials);
        assert_eq!(
            lab.read_json("../../second/credentials.json")["apiKey"],
            "ock_home"
        );
        assert_eq!(
            lab.ok(&["status", "--all-profiles", "--json"]).json()["profiles"]["work"]["pending"],
            false
        );
    }
);
