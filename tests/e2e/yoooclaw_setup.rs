//! What yoooclaw's install script used to do, and taking over from it.

use crate::support::*;

const CREDENTIALS: &str = "../.yoooclaw/credentials.json";
const STAGE: [&str; 5] = [
    "install",
    "yoooclaw",
    "--api-key",
    "Bearer ock_new",
    "--no-restart",
];

fn wheel() -> std::path::PathBuf {
    walk(&fixtures::wheelhouse())
        .into_iter()
        .find(|it| {
            it.to_str()
                .unwrap()
                .contains("yoooclaw_hermes_plugin-0.10.0")
        })
        .unwrap()
}

in_ci!(the_key_is_merged_without_losing_any_other, NEWEST, |lab| {
    let ours = json!({"label": "default", "key": "ock_new", "default": true});
    let cases = [
        (json!({}), json!([ours])),
        (
            json!({"token": "ock_old", "note": 1}),
            json!([{"label": "legacy", "key": "ock_old", "default": false}, ours]),
        ),
        (json!({"apiKey": "ock_new"}), json!([ours])),
        (
            json!({"apiKeys": ["odd", {"label": "work", "key": "ock_w", "default": true, "x": 1}]}),
            json!(["odd", {"label": "work", "key": "ock_w", "default": false, "x": 1}, ours]),
        ),
        (
            json!({"apiKeys": [{"label": "default", "key": "ock_old"}]}),
            json!([ours]),
        ),
        (
            json!({"apiKeys": [{"label": "default", "key": "ock_old", "default": true}, {"label": "work", "key": "ock_new"}]}),
            json!([{"label": "default", "key": "ock_old", "default": false}, {"label": "work", "key": "ock_new", "default": true}]),
        ),
    ];
    for (before, keys) in cases {
        set_mode(lab.write(CREDENTIALS, before.to_string()), 0o644);
        lab.ok(&STAGE).never_says("ock_");
        let mut expected = before.clone();
        expected["apiKeys"] = keys;
        expected["apiKey"] = json!("ock_new");
        assert_eq!(
            (lab.read_json(CREDENTIALS), mode(lab.home.join(CREDENTIALS))),
            (expected, 0o600)
        );
        assert!(!lab.read("hermesctl.toml").contains("ock_"));
        lab.ok(&["remove", "yoooclaw", "--no-restart"]);
        assert_eq!(lab.read(CREDENTIALS), before.to_string());
    }
    for (broken, why) in [
        ("{\n\"apiKey\": \"ock_old\",\n", "line 3"),
        ("{\"apiKeys\": \"ock_old\"}", "not a list"),
    ] {
        lab.write(CREDENTIALS, broken);
        lab.refused(&STAGE)
            .says("credentials.json")
            .says(why)
            .never_says("ock_");
        assert_eq!(lab.read(CREDENTIALS), broken);
    }
    lab.write(CREDENTIALS, "{\"apiKey\": \"ock_old\"}");
    lab.ok(&["install", "yoooclaw", "--no-restart"]);
    assert_eq!(
        lab.read(CREDENTIALS),
        "{\"apiKey\": \"ock_old\"}",
        "with no key given, the one that is there will do"
    );
});

on_newest!(stale_variables_go_and_legacy_brokers_are_repaired, |lab| {
    let stale = "export YOOOCLAW_API_KEY=a\nYOOOCLAW_APP_API_KEY = b\nMINE=1\nYOOOCLAW_APP_ALLOWED_USERS=c\n\
        YOOOCLAW_APP_ALLOW_ALL_USERS=d\nYOOOCLAW_APP_RELAY_URL=e\nYOOOCLAW_API_KEY=f\n";
    lab.write(".env", stale);
    let relay =
        |suffix| format!("wss://openclaw-service{suffix}.yoooclaw.com/message/messages/ws/plugin");
    let cases = [
        ("default", "wss://broker-test.yoooclaw.com/ws", relay("")),
        ("development", "wss://broker.yoooclaw.com", relay("-dev")),
        ("mine", "broker-test.yoooclaw.com/x", relay("-test")),
        ("other", "wss://broker.yoooclaw.com/ws", relay("")),
        (
            "port",
            "wss://broker.yoooclaw.com:8443/ws",
            "wss://broker.yoooclaw.com:8443/ws".into(),
        ),
    ];
    let path = |profile| format!("../.yoooclaw/profiles/{profile}/config.json");
    for (profile, url, _) in &cases {
        lab.write(
            path(*profile),
            json!({"relay": {"url": url}, "kept": true}).to_string(),
        );
    }
    lab.write(path("broken"), "{");
    lab.ok(&STAGE);
    assert_eq!(lab.read(".env"), "MINE=1\n");
    for (profile, _, url) in &cases {
        assert_eq!(
            lab.read_json(path(*profile)),
            json!({"relay": {"url": url}, "kept": true})
        );
    }
    lab.ok(&["apply", "--no-restart"]).says("Nothing to change");
});

on_newest!(
    its_commands_are_linked_beside_hermes_and_never_over_anothers_file,
    |lab| {
        let wrapper = lab.write_script(
            lab.dir.join("bin/hermes"),
            &format!(
                "#!/bin/sh\nexec '{}/bin/hermes' \"$@\"\n",
                lab.venv().display()
            ),
        );
        lab.write("../../bin/yc", "another tool");
        lab.ok(&[
            &STAGE[..],
            &["--version", "0.10.0", "--hermes", wrapper.to_str().unwrap()],
        ]
        .concat())
            .says("bin/yc is left out");
        assert!(
            fixtures::run(lab.command(lab.dir.join("bin/yoooclaw")).arg("--version"))
                .contains("0.11.0-beta.0")
        );
        assert!(lab.has("../.yoooclaw/hermes-plugin/shims/yc"));

        lab.env
            .insert("YOOOCLAW_HERMES_CLI_LINK_DIR", lab.dir.join("links").into());
        lab.ok(&STAGE);
        assert!(lab.has("../../links/yc") && !lab.has("../../bin/yoooclaw"));
        set_mode(lab.write("../../sealed/file", "").parent().unwrap(), 0o555);
        lab.ok(&[&STAGE[..], &["--link-dir", "sealed"]].concat())
            .says("cannot be written to");
        set_mode(lab.dir.join("sealed"), 0o755);
        lab.env.insert("YOOOCLAW_HERMES_INSTALL_CLI", "0".into());
        lab.ok(&STAGE);
        assert!(!lab.has("../../links") && !lab.has("../.yoooclaw/hermes-plugin"));
        assert_eq!(lab.read("../../bin/yc"), "another tool");
    }
);

on_both_in_ci!(
    tools_only_is_healthy_and_the_scripts_other_flags_work,
    |lab| {
        lab.start_standins();
        lab.switch("relay-down", true);
        lab.refused(&["install", "yoooclaw"])
            .says("needs its `api-key`")
            .says("YOOOCLAW_API_KEY");
        lab.refused(&["install", "yoooclaw", "--skip-install"])
            .says("has not installed it");
        lab.refused(&["install", "yoooclaw", "--package", "openwolf-hermes"])
            .says("not a package of yoooclaw");
        let python = lab.venv().join("bin/python");
        let wheel = wheel();
        lab.ok(&[
            "install",
            "yoooclaw",
            "--no-enable-app",
            "--python",
            python.to_str().unwrap(),
            "--package",
            wheel.to_str().unwrap(),
        ]);
        assert_eq!(
            (&lab.config()["plugins"]["enabled"], &lab.status()["ok"]),
            (&json!(["yoooclaw"]), &json!(true))
        );

        let unverified = lab
            .ok(&[
                "install",
                "yoooclaw",
                "--skip-install",
                "--enable-app",
                "--api-key",
                "ock_k",
                "--no-start-daemon",
                "--json",
            ])
            .json();
        assert_eq!(
            (
                &unverified["outcome"],
                &unverified["plugins"]["yoooclaw"]["version"]
            ),
            (&json!("unverified"), &json!("0.10.0"))
        );
        assert_eq!(
            lab.config()["plugins"]["enabled"],
            json!(["yoooclaw", "yoooclaw_app"])
        );
        lab.env.extend([
            ("YOOOCLAW_HERMES_ENABLE_APP", "0".into()),
            ("YOOOCLAW_HERMES_START_DAEMON", "0".into()),
        ]);
        assert_eq!(
            lab.ok(&["install", "yoooclaw", "--json"]).json()["outcome"],
            "unverified"
        );
        lab.healthy();
        assert_eq!(lab.config()["plugins"]["enabled"], json!(["yoooclaw"]));
    }
);

in_ci!(
    a_standalone_daemon_is_turned_off_and_stopped_or_the_install_is_refused,
    NEWEST,
    |lab| {
        lab.start_standins();
        lab.ok(&STAGE);
        let program = lab.dir.join("yoooclaw");
        std::fs::copy(lab.home.join("../.local/bin/yoooclaw"), &program).unwrap();
        lab.ok(&["remove", "yoooclaw", "--no-restart"]);
        let cli = |lab: &Lab, words: &str| {
            lab.command(&program)
                .args(["--format", "json"])
                .args(words.split(' '))
                .output()
                .unwrap()
        };
        let settings = lab.write("../settings.json", "{\"relay\": {\"enabled\": false}}");
        let mut init = lab.command(&program);
        fixtures::run(
            init.args([
                "config",
                "init",
                "--non-interactive",
                "--no-autostart",
                "--from-file",
            ])
            .arg(settings),
        );
        wait_until("the daemon runs", || {
            cli(lab, "daemon status").status.success()
        });
        // The program's test manager starts nothing, so the daemon is real and the record of its
        // autostart is written here.
        let record = json!({"version": 1, "desired": "enabled", "manager": "systemd", "unit": "yoooclaw-daemon.service", "executable": program});
        lab.write("../.yoooclaw/autostart.json", record.to_string());

        // A unit that exists while its manager is out of reach cannot be turned off.
        let manager = lab.env.remove("YOOOCLAW_AUTOSTART_TEST_DIR").unwrap();
        lab.write(
            "../.config/systemd/user/yoooclaw-daemon.service",
            "[Service]\n",
        );
        lab.fake_program("systemctl", "echo 'Failed to connect to bus' >&2; exit 1");
        let config = lab.read("config.yaml");
        lab.run(&STAGE[..4])
            .exits(1)
            .says("could not be disabled")
            .says("daemon autostart disable");
        assert!(
            lab.read("config.yaml") == config
                && !lab.has("plugins")
                && cli(lab, "daemon status").status.success()
        );

        lab.env.insert("YOOOCLAW_AUTOSTART_TEST_DIR", manager);
        lab.ok(&STAGE[..4]);
        lab.ok(&["status"]).says("writer lock held");
        assert_eq!(
            lab.read_json("../.yoooclaw/autostart.json")["desired"],
            "disabled"
        );
        assert!(!cli(lab, "daemon status").status.success());
    }
);

in_ci!(
    a_real_pip_install_and_the_vendors_folder_are_taken_over_and_given_back,
    NEWEST,
    |lab| {
        lab.start_standins();
        let venv = lab.own_hermes();
        let mut pip = lab.command(fixtures::root().join("tools/bin/pip"));
        pip.arg("--python").arg(venv.join("bin/python")).args([
            "install",
            "yoooclaw-hermes-plugin==0.10.0",
            "--find-links",
        ]);
        fixtures::run(pip.arg(fixtures::wheelhouse()));
        fixtures::run(lab.command(venv.join("bin/python")).args([
            "-m",
            "yoooclaw_hermes.install",
            "--api-key",
            "ock_from_pip",
        ]));
        lab.write("plugins/yoooclaw/plugin.yaml", "name: yoooclaw\n");
        lab.write("plugins/yoooclaw/deps/kept.txt", "the vendor's");
        let sources = || {
            let mut files = [snapshot(&venv), snapshot(&lab.home.join("plugins"))]
                .into_iter()
                .flatten()
                .collect::<Vec<_>>();
            files.retain(|(path, _)| !path.to_str().unwrap().contains("__pycache__"));
            files
        };
        let before = sources();

        lab.declare("[plugins.yoooclaw]\n");
        lab.ok(&["plan"])
            .says("yoooclaw-hermes-plugin 0.10.0 is installed in Hermes's own Python")
            .says("plugins/yoooclaw")
            .says("--takeover");
        lab.run(&["status"])
            .exits(3)
            .says("shadows yoooclaw")
            .says("--takeover");
        lab.refused(&["apply"]).says("--takeover");
        let bad = notes("1.0", "raise OSError('no')").save(lab);
        lab.run(&["install", &bad, "--takeover"]).exits(4);
        assert_eq!(sources(), before);

        let plugin =
            lab.ok(&["apply", "--takeover", "--json"]).json()["plugins"]["yoooclaw"].clone();
        assert_eq!([&plugin["version"], &plugin["tier"]], ["0.11.0", "live"]);
        lab.ok(&["apply"]).says("Nothing to change");
        let stray = lab.write("plugins/yoooclaw/.DS_Store", "");
        lab.ok(&["remove", "yoooclaw"]).says("moved back");
        std::fs::remove_file(stray).unwrap();
        assert_eq!(sources(), before);
        assert_eq!(lab.read_json(CREDENTIALS)["apiKey"], "ock_from_pip");
    }
);

in_ci!(a_trial_never_uses_the_real_folders, NEWEST, |lab| {
    lab.start_standins();
    let hermes = lab.write_script(
        lab.dir.join("real/hermes"),
        &format!(
            "#!/bin/sh\nexec '{}/bin/hermes' \"$@\"\n",
            lab.venv().display()
        ),
    );
    lab.env
        .insert("YOOOCLAW_HOME", lab.dir.join("real/data").into());
    let before = [
        snapshot(&lab.dir.join("real")),
        snapshot(&lab.dir.join("user")),
    ];
    lab.ok(&[
        "try",
        "yoooclaw",
        "--api-key",
        "ock_trial",
        "--hermes",
        hermes.to_str().unwrap(),
    ])
    .says("writer lock held");
    assert_eq!(
        [
            snapshot(&lab.dir.join("real")),
            snapshot(&lab.dir.join("user"))
        ],
        before
    );
    lab.ok(&[
        "try",
        "yoooclaw",
        "--api-key",
        "ock_bad",
        "--tier",
        "loaded",
        "--hermes",
        hermes.to_str().unwrap(),
    ]);
});

on_newest!(a_key_that_the_user_deleted_stays_deleted, |lab| {
    lab.write(
        CREDENTIALS,
        r#"{"apiKeys": [{"label": "old", "key": "ock_revoked", "default": true}]}"#,
    );
    lab.ok(&STAGE);
    let mut credentials = lab.read_json(CREDENTIALS);
    credentials["apiKeys"].as_array_mut().unwrap().remove(0);
    lab.write(CREDENTIALS, credentials.to_string());
    lab.ok(&[
        "install",
        "yoooclaw",
        "--api-key",
        "ock_next",
        "--no-restart",
    ]);
    assert_eq!(
        lab.read_json(CREDENTIALS)["apiKeys"],
        json!([{"label": "default", "key": "ock_next", "default": true}])
    );
});

in_ci!(
    several_staged_generations_can_all_be_undone,
    NEWEST,
    |lab| {
        lab.ok(&STAGE);
        lab.ok(&[
            "install",
            &notes("1.0", "raise OSError('no')").save(lab),
            "--no-restart",
        ]);
        lab.ok(&["remove", "yoooclaw", "--no-restart"]);
        lab.run(&["start"]).exits(4);
        assert!(!lab.has("../.yoooclaw") && !lab.has("hermesctl.toml"));
    }
);
