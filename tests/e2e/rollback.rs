//! Going back: by itself when an upgrade is worse, and on request.

use crate::support::*;

const FILES: [&str; 3] = ["config.yaml", ".env", "pylock.hermesctl.toml"];

fn declare(lab: &Lab, wheel: &Wheel, setting: &str) {
    let wheel = wheel.save(lab);
    let values = format!(
        "[config.plugins.notes]\nfolder = \"{setting}\"\n[env]\nNOTES_TOKEN = \"token-{setting}\"\n"
    );
    lab.declare(&format!("[plugins.notes]\nwheel = {wheel:?}\n{values}"));
}

/// Upgrades a working notes 1.0 to `bad`, and checks that 1.0 serves afterwards with its settings.
fn upgrade_to(lab: &Lab, bad: Wheel, exit: i32, error: &str) {
    declare(lab, &notes("1.0", "pass"), "old");
    lab.ok(&["apply"]);
    let files = FILES.map(|name| lab.read(name));
    let before = lab.status();
    declare(lab, &bad, "new");
    // An automatic apply that came first would keep the settings, and take back only the plugin.
    lab.append("hermesctl.toml", "[supervisor]\nauto-apply = false\n");
    let timeout = if error.contains("hangs") || error.contains("did not finish") {
        "12s"
    } else {
        "10m"
    };
    let ran = lab
        .run(&["apply", "--timeout", timeout])
        .exits(exit)
        .says(error);

    let after = lab.ok(&["status", "--json"]).json();
    assert_eq!(
        (&after["generation"], &after["plugins"]),
        (&before["generation"], &before["plugins"])
    );
    assert_eq!(
        (FILES.map(|name| lab.read(name)), lab.read("notes.loaded")),
        (files, "1.0".into())
    );
    assert_eq!((&after["pending"], lab.gateways()), (&json!(true), 1));
    wait_until("the rejected secret is forgotten", || {
        !lab.read(SECRETS).contains("token-new")
    });
    if exit == 4 {
        ran.says("notes 2.0 failed to load in the gateway")
            .says("notes 1.0 is serving again");
        let held: Vec<_> = after["holds"]
            .as_array()
            .unwrap()
            .iter()
            .map(|hold| hold["part"].as_str().unwrap())
            .collect();
        assert_eq!(
            held,
            [
                "config.plugins.notes.folder",
                "env.NOTES_TOKEN",
                "plugins.notes"
            ]
        );
    } else {
        assert_eq!(
            after["gateway"]["pid"], before["gateway"]["pid"],
            "preflight costs no downtime"
        );
    }
}

on_both!(a_plugin_that_raises_after_registering_a_hook, |lab| {
    let body = "ctx.register_hook('pre_tool_call', print)\nraise RuntimeError('no folder set')";
    upgrade_to(
        lab,
        notes("2.0", body),
        4,
        "RuntimeError: no folder set (acme_notes/__init__.py:5)",
    );
    lab.ok(&["history"])
        .says("rolled back")
        .says("no folder set");
    declare(lab, &notes("1.0", "pass"), "old");
    assert_eq!(
        lab.ok(&["apply", "--json"]).json()["pending"],
        false,
        "an explicit apply clears the holds"
    );
});

on_both_in_ci!(a_plugin_that_calls_sys_exit, |lab| upgrade_to(
    lab,
    notes("2.0", "sys.exit('bad licence')"),
    4,
    "SystemExit: bad licence"
));

on_both_in_ci!(a_plugin_that_kills_the_process, |lab| {
    upgrade_to(
        lab,
        notes("2.0", "os._exit(7)"),
        4,
        "the gateway exited with code 7 while `notes` was loading",
    );
});

on_both_in_ci!(a_plugin_that_hangs, |lab| {
    upgrade_to(
        lab,
        notes("2.0", "time.sleep(3600)"),
        4,
        "it hangs: still loading after 12s (acme_notes/__init__.py:4)",
    );
});

on_both!(a_plugin_that_fails_to_import, |lab| {
    let bad = notes("2.0", "pass").file("acme_notes/__init__.py", "import no_such_module");
    upgrade_to(
        lab,
        bad,
        1,
        "ModuleNotFoundError: No module named 'no_such_module' (acme_notes/__init__.py:1)",
    );
});

in_ci!(
    imports_that_hang_crash_or_offer_no_register_are_caught_by_preflight,
    NEWEST,
    |lab| {
        let cases = [
            (
                "import time; time.sleep(3600)",
                "2s",
                "the import did not finish in 2s",
            ),
            (
                "import os; os._exit(0)",
                "60s",
                "the import ended the process",
            ),
            (
                "def setup(ctx): pass",
                "60s",
                "`notes = acme_notes` has no register() function",
            ),
            ("def register(:", "60s", "SyntaxError"),
        ];
        for (code, timeout, error) in cases {
            let wheel = notes("1.0", "pass")
                .file("acme_notes/__init__.py", code)
                .save(lab);
            lab.refused(&["install", &wheel, "--timeout", timeout])
                .says(error);
        }
    }
);

on_newest!(preflight_has_the_settings_but_not_the_real_home, |lab| {
    let code = "import os, pathlib\nassert os.environ['NOTES_DIR'] == 'x'\n(pathlib.Path.home() / 'litter').touch()\nraise KeyError('end')";
    lab.declare("[env]\nNOTES_DIR = \"x\"\n");
    lab.refused(&[
        "install",
        &notes("1.0", "pass")
            .file("acme_notes/__init__.py", code)
            .save(lab),
    ])
    .says("KeyError: 'end'");
    assert!(!lab.has("../litter"));
});

on_both_in_ci!(
    a_first_install_that_fails_leaves_the_empty_generation,
    |lab| {
        let config = lab.read("config.yaml");
        lab.run(&[
            "install",
            &notes("1.0", "raise ValueError('never')").save(lab),
        ])
        .exits(4)
        .says("ValueError: never");
        assert_eq!(lab.read("config.yaml"), config);
        assert!(
            ["hermesctl.toml", "pylock.hermesctl.toml", "plugins"]
                .iter()
                .all(|it| !lab.has(it))
        );
        assert_eq!(lab.ok(&["status", "--json"]).json()["plugins"], json!({}));
    }
);

in_ci!(
    a_setting_that_breaks_an_unchanged_plugin_goes_back_without_showing_the_secret,
    NEWEST,
    |lab| {
        let body = "if os.environ['NOTES_TOKEN'] != 'token-old': raise ValueError('refused ' + os.environ['NOTES_TOKEN'])";
        declare(lab, &notes("1.0", body), "old");
        lab.ok(&["apply"]);
        declare(lab, &notes("1.0", body), "new");
        lab.run(&["apply"])
            .exits(4)
            .says("ValueError: refused [redacted]")
            .never_says("token-new");
        assert_eq!(lab.dotenv()["NOTES_TOKEN"], "token-old");
        // The supervisor reads the rejected value again whenever the file changes.
        lab.append("hermesctl.toml", "[supervisor]\nlog-days = 77\n");
        lab.wait_for_setting("log-days", 77);
        lab.ok(&["stop"]);
        for path in walk(&lab.home.join("hermesctl"))
            .iter()
            .filter(|path| path.is_file())
        {
            assert!(
                !String::from_utf8_lossy(&std::fs::read(path).unwrap()).contains("token-new"),
                "{}",
                path.display()
            );
        }
    }
);

in_ci!(when_the_way_back_fails_too_the_exit_is_6, NEWEST, |lab| {
    lab.ok(&[
        "install",
        &notes(
            "1.0",
            "assert not (HOME / 'migrated').exists(), 'newer data'",
        )
        .save(lab),
    ]);
    let bad = notes(
        "2.0",
        "(HOME / 'migrated').touch()\nraise OSError('halfway')",
    )
    .save(lab);
    lab.run(&["install", &bad])
        .exits(6)
        .says("OSError: halfway")
        .says("Going back failed too")
        .says("newer data");
    assert_eq!(
        lab.run(&["status", "--json"]).exits(3).json()["plugins"]["acme-notes"]["version"],
        "1.0"
    );
});

in_ci!(
    others_edits_survive_between_read_and_write_and_before_the_undo,
    NEWEST,
    |lab| {
        // The import, in preflight, runs between our read and our write. `register` runs before the
        // undo.
        let config = lab.home.join("config.yaml");
        let code = format!(
            "import pathlib\nconfig = pathlib.Path({config:?})\n\
         config.write_text(config.read_text().replace('default: first', 'default: second'))\n\
         def register(ctx):\n    config.write_text(config.read_text() + 'late: true  # by hand\\n')\n    raise OSError('no')\n"
        );
        lab.append("config.yaml", "model:\n  default: first\n");
        let expected =
            lab.read("config.yaml").replace("first", "second") + "late: true  # by hand\n";
        lab.run(&[
            "install",
            &notes("1.0", "pass")
                .file("acme_notes/__init__.py", &code)
                .save(lab),
        ])
        .exits(4);
        assert_eq!(lab.read("config.yaml"), expected);
    }
);

in_ci!(
    rollback_walks_back_offline_and_old_generations_are_collected,
    NEWEST,
    |lab| {
        let mut ids = Vec::new();
        for number in 1..=6 {
            // A file manager's own file must not stop the last collection.
            if number == 6 {
                lab.write("hermesctl/sites/.DS_Store", "");
            }
            declare(
                lab,
                &notes(&format!("{number}.0"), "pass"),
                &format!("v{number}"),
            );
            ids.push(
                lab.ok(&["apply", "--json"]).json()["generation"]
                    .as_str()
                    .unwrap()
                    .to_owned(),
            );
        }
        std::fs::remove_file(lab.home.join("hermesctl/sites/.DS_Store")).unwrap();
        let count = |folder| {
            lab.home
                .join("hermesctl")
                .join(folder)
                .read_dir()
                .unwrap()
                .count()
        };
        assert_eq!((count("generations"), count("sites")), (5, 5));
        for gone in ["wheels", "cache/wheels"] {
            std::fs::remove_dir_all(lab.dir.join(gone)).unwrap();
        }
        let serves = |number: u32| {
            assert_eq!(lab.read("notes.loaded"), format!("{number}.0"));
            assert_eq!(
                lab.config()["plugins"]["notes"]["folder"],
                format!("v{number}")
            );
            assert_eq!(lab.dotenv()["NOTES_TOKEN"], format!("token-v{number}"));
            assert!(
                lab.read("pylock.hermesctl.toml")
                    .contains(&format!("version = \"{number}.0\""))
            );
        };
        for number in [5, 4] {
            lab.ok(&["rollback"]);
            serves(number);
        }
        assert_eq!(
            lab.ok(&["status", "--json"])
                .says("rolled back by request")
                .json()["pending"],
            true
        );
        lab.ok(&["rollback", &ids[1][..8]]);
        serves(2);
        lab.run(&["rollback"])
            .exits(1)
            .says("no earlier proven generation");
        lab.run(&["rollback", &ids[0]])
            .exits(1)
            .says("choose one of");
        lab.ok(&["rollback", &ids[5]]);
        serves(6);
    }
);

in_ci!(
    whoever_starts_a_staged_generation_proves_or_reverts_it,
    NEWEST,
    |lab| {
        lab.ok(&["install", &notes("1.0", "pass").save(lab), "--no-restart"])
            .says("Staged");
        assert_eq!(
            (
                lab.status()["plugins"]["acme-notes"]["tier"].as_str(),
                lab.processes().len()
            ),
            (Some("enabled"), 0)
        );
        lab.ok(&["start"]);
        assert_eq!(lab.status()["pending"], false);
        lab.ok(&["stop"]);

        let file = lab.read("hermesctl.toml");
        lab.ok(&[
            "install",
            &notes("2.0", "raise OSError('no')").save(lab),
            "--no-restart",
        ]);
        lab.spawn(&mut lab.hermesctl(&["run", "-q"]));
        lab.healthy();
        assert_eq!(
            (
                lab.status()["plugins"]["acme-notes"]["version"].as_str(),
                lab.read("hermesctl.toml")
            ),
            (Some("1.0"), file)
        );
    }
);

in_ci!(the_next_command_undoes_an_apply_that_died, NEWEST, |lab| {
    declare(lab, &notes("1.0", "pass"), "old");
    lab.ok(&["apply"]);
    let files = FILES.map(|name| lab.read(name));
    let bad = notes("2.0", "(HOME / 'hanging').touch()\ntime.sleep(3600)").save(lab);
    let apply = lab.spawn(&mut lab.hermesctl(&["install", &bad]));
    wait_until("the new version hangs", || lab.has("hanging"));
    signal(apply, rustix::process::Signal::KILL);
    lab.ok(&["apply"]);
    assert_eq!(
        (FILES.map(|name| lab.read(name)), lab.read("notes.loaded")),
        (files, "1.0".into())
    );
    assert_eq!(lab.gateways(), 1);
});

on_newest!(
    a_save_of_the_file_during_an_apply_is_never_written_over,
    |lab| {
        let file = lab.home.join("hermesctl.toml");
        let wheel = notes("1.0", "pass");
        let name = wheel.file_name();
        let saves = file.clone();
        let server = Server::start(move |_, earlier| {
            std::fs::write(
                &saves,
                std::fs::read_to_string(&saves).unwrap() + &format!("# save {earlier}\n"),
            )
            .unwrap();
            Reply::Ok(wheel.bytes())
        });
        lab.declare("# mine\n");
        lab.run(&[
            "install",
            &format!("{}/a/{name}", server.url),
            "--no-restart",
        ])
        .exits(1)
        .says("changed while hermesctl was at work");
        assert_eq!(lab.read(&file), "# mine\n# save 0\n");
        lab.declare(&format!(
            "[plugins.notes]\nwheel = \"{}/b/{name}\"\n",
            server.url
        ));
        lab.ok(&["apply", "--no-restart"]);
        assert!(lab.read(&file).ends_with("# save 1\n"));
    }
);

on_newest!(
    what_shows_on_disk_costs_no_restart_and_a_narrower_path_is_refused,
    |lab| {
        let path = lab.env["PATH"].clone();
        lab.fake_program("notes-helper", "");
        let manifest = lab.write(
        "m.toml",
        "[package]\nname = \"acme-notes\"\n[[requires]]\nany = [\"notes-helper\"]\nhint = \"get it\"\n",
    );
        lab.ok(&[
            "install",
            &notes("1.0", "pass").save(lab),
            "--manifest",
            manifest.to_str().unwrap(),
        ]);
        let wide = lab.env.insert("PATH", path).unwrap();
        lab.run(&["install", "openwolf"])
            .exits(1)
            .says("cannot find the program `notes-helper`");
        lab.ok(&["apply"]);

        lab.env.insert("PATH", wide);
        lab.append("hermesctl.toml", "[env]\nHERMES_SAFE_MODE = 1\n");
        lab.run(&["apply"]).exits(4).says("HERMES_SAFE_MODE");
        assert_eq!((lab.launches(), &lab.status()["ok"]), (1, &json!(true)));
    }
);
