//! What the user, a plugin or Hermes has changed by hand stays until a command asks for ours.

use crate::support::*;

const REQUIRES_TOKEN: &str = "requires_env: [PAGER_REFRESH_TOKEN]\n";

fn rotate(lab: &Lab, from: &str, to: &str) {
    assert!(lab.read(".env").contains(from));
    lab.write(".env", lab.read(".env").replace(from, to));
}

in_ci!(
    a_rotated_secret_is_never_replaced_by_one_that_was_kept,
    NEWEST,
    |lab| {
        lab.without_auto_apply();
        write_plugin(lab, "notes", "1.0", "pass", REQUIRES_TOKEN);
        lab.ok(&[
            "install",
            "./notes",
            "--set",
            "PAGER_REFRESH_TOKEN=first-token",
        ]);
        lab.env.insert("PAGER_REFRESH_TOKEN", "first-token".into());
        lab.ok(&[
            "install",
            "notes",
            "--set",
            "PAGER_REFRESH_TOKEN=second-token",
        ]);
        rotate(lab, "second-token", "rotated-token");
        lab.ok(&["plan", "--check"]);

        std::fs::remove_file(lab.home.join("plugins/notes/about.py")).unwrap();
        let commands = [&["apply"][..], &["rollback"], &["apply"], &["uninstall"]];
        for command in commands {
            lab.ok(command);
            assert_eq!(
                lab.dotenv()["PAGER_REFRESH_TOKEN"],
                "rotated-token",
                "{command:?}"
            );
        }
    }
);

on_newest!(
    a_variable_that_lingers_in_the_shell_does_not_replace_a_rotated_input,
    |lab| {
        lab.without_auto_apply();
        let manifest = "[package]\nname = 'acme-notes'\n[inputs.token]\nsecret = true\nvariable = 'PAGER_TOKEN'\n\
            [[env]]\nkey = 'PAGER_TOKEN'\nset = '{token}'\n";
        let manifest = lab.write(lab.at("manifest.toml"), manifest);
        lab.env.insert("PAGER_TOKEN", "first-token".into());
        let wheel = notes("1.0", "pass").save(lab);
        lab.ok(&[
            "install",
            &wheel,
            "--manifest",
            manifest.to_str().unwrap(),
            "--no-restart",
        ]);
        rotate(lab, "first-token", "rotated-token");
        lab.ok(&["install", "acme-notes", "--no-restart"]);
        assert_eq!(lab.dotenv()["PAGER_TOKEN"], "rotated-token");
    }
);

on_newest!(
    a_seed_from_a_variable_is_replaced_only_by_a_new_one,
    |lab| {
        lab.declare("[env]\nPAGER_TOKEN = { env = \"GIVEN\" }\n");
        let mut apply_with = |given: &str| {
            lab.env.insert("GIVEN", given.into());
            lab.ok(&["apply", "--no-restart"]);
            let found = lab.dotenv()["PAGER_TOKEN"].clone();
            lab.write(".env", "PAGER_TOKEN=rotated-token\n");
            found
        };
        let found = ["first-token", "first-token", "second-token"].map(&mut apply_with);
        assert_eq!(found, ["first-token", "rotated-token", "second-token"]);
    }
);

in_ci!(
    a_secret_that_a_failing_release_rotates_outlives_its_rollback,
    NEWEST,
    |lab| {
        write_plugin(lab, "notes", "1.0", "pass", REQUIRES_TOKEN);
        lab.without_auto_apply();
        lab.ok(&[
            "install",
            "./notes",
            "--set",
            "PAGER_REFRESH_TOKEN=first-token",
        ]);
        let body =
            "(HOME / '.env').write_text('PAGER_REFRESH_TOKEN=rotated-token')\nraise OSError('no')";
        write_plugin(lab, "notes", "2.0", body, REQUIRES_TOKEN);
        lab.run(&[
            "install",
            "notes",
            "--set",
            "PAGER_REFRESH_TOKEN=second-token",
        ])
        .exits(4);
        assert_eq!(lab.dotenv()["PAGER_REFRESH_TOKEN"], "rotated-token");
    }
);

on_newest!(only_apply_sets_other_drift_back_and_shows_it, |lab| {
    lab.declare("[config.notes]\ndepth = 2\n[env]\nNOTES_MODE = \"quiet\"\n");
    lab.ok(&["apply", "--no-restart"]);
    Ran::of(
        lab.command("hermes")
            .args(["config", "set", "notes.depth", "7"]),
    )
    .exits(0);
    rotate(lab, "quiet", "loud");
    let wheel = notes("1.0", "pass").save(lab);
    for command in [
        &["install", &wheel][..],
        &["update"],
        &["remove", "acme-notes"],
    ] {
        lab.ok(&[command, &["--no-restart"]].concat());
        assert_eq!(
            [&lab.config()["notes"]["depth"], &lab.dotenv()["NOTES_MODE"]],
            [&json!(7), &json!("loud")],
            "{command:?}"
        );
    }
    lab.ok(&["apply", "--no-restart"])
        .says("notes.depth = 2, set back from 7")
        .says(r#"NOTES_MODE = "quiet", set back from "loud""#);
    assert_eq!(lab.config()["notes"]["depth"], 2);
});

fn a_plugin_that_hermes_has_removed_or_disabled_stays_so(lab: &mut Lab) {
    let hook = Server::webhook();
    lab.declare(&format!(
        "{QUICK}notify-after = \"6s\"\n{}",
        hook.notify_table()
    ));
    write_plugin(lab, "notes", "1.0", "pass", "");
    lab.ok(&[
        "install",
        "./notes",
        &plugin("tidy", "1.0", "pass").save(lab),
    ]);
    for command in [
        ["plugins", "remove", "notes"],
        ["plugins", "disable", "tidy"],
    ] {
        Ran::of(lab.command("hermes").args(command)).exits(0);
    }
    let gateway = lab.gateway();
    signal(gateway, rustix::process::Signal::TERM);
    wait_until("another gateway serves", || {
        lab.serving_gateway().is_some_and(|it| it != gateway)
    });
    let launches = lab.launches();
    hook.wait_for_notification("failing-check notes");
    assert_eq!(lab.launches(), launches);
    lab.run(&["status"])
        .exits(3)
        .says("`hermesctl remove notes` makes hermesctl.toml agree");

    lab.ok(&["install", &plugin("other", "1.0", "pass").save(lab)]);
    lab.ok(&["update"]);
    let is_healthy = |name: &str| lab.status()["plugins"][name]["healthy"] == true;
    assert!(!lab.has("plugins/notes") && !is_healthy("tidy"));
    lab.ok(&["install", "tidy"]);
    assert!(!lab.has("plugins/notes") && is_healthy("tidy"));
    lab.ok(&["apply"]);
    assert!(is_healthy("notes"));
}

in_ci!(
    removed_or_disabled_repeated_on_oldest,
    OLDEST,
    a_plugin_that_hermes_has_removed_or_disabled_stays_so
);
in_ci!(
    removed_or_disabled_on_the_newest,
    NEWEST,
    a_plugin_that_hermes_has_removed_or_disabled_stays_so
);
in_ci!(
    removed_or_disabled_repeated_on_later,
    LATER_INSTALLED,
    a_plugin_that_hermes_has_removed_or_disabled_stays_so
);

on_newest!(a_secret_manager_that_is_down_sets_nothing_back, |lab| {
    let source = lab.write("manager", "first-token");
    lab.declare("[env]\nPAGER_TOKEN = { command = [\"cat\", \"manager\"] }\n");
    lab.ok(&["apply", "--no-restart"]);
    rotate(lab, "first-token", "rotated-token");
    std::fs::remove_file(source).unwrap();
    lab.ok(&["apply", "--no-restart"])
        .says("the last good value");
    assert_eq!(lab.dotenv()["PAGER_TOKEN"], "rotated-token");
});

in_ci!(
    a_new_secret_is_applied_though_a_failing_release_came_with_it,
    NEWEST,
    |lab| {
        let file = |version: &str, body: &str, token: &str| {
            let wheel = json!(notes(version, body).save(lab));
            format!(
                "{QUICK}[env]\nPAGER_TOKEN = '{token}'\n[plugins.acme-notes]\nwheel = {wheel}\n"
            )
        };
        lab.declare(&file("1.0", "pass", "first-token"));
        lab.ok(&["apply"]);
        lab.declare(&file("2.0", "raise OSError('no')", "second-token"));
        wait_until("the secret has had its own turn", || {
            lab.events().len() == 3
        });
        assert!(lab.dotenv()["PAGER_TOKEN"] == "second-token" && lab.read("notes.loaded") == "1.0");
    }
);

in_ci!(
    a_folder_that_is_being_deleted_is_not_restored,
    NEWEST,
    |lab| {
        lab.without_auto_apply();
        write_plugin(lab, "notes", "1.0", "pass", "");
        lab.ok(&["install", "./notes"]);
        lab.env.remove("HERMESCTL_AUTO_APPLY");
        let folder = lab.home.join("plugins/notes");
        std::fs::remove_file(folder.join("about.py")).unwrap();
        std::thread::scope(|scope| {
            // As in a large folder, the deleting goes on for longer than the job takes to look.
            scope.spawn(|| {
                let start = std::time::Instant::now();
                while start.elapsed().as_secs() < 3 {
                    std::fs::remove_file(lab.write("plugins/notes/more", "")).unwrap();
                    std::thread::sleep(std::time::Duration::from_millis(20));
                }
                assert!(!folder.join("about.py").exists());
                std::fs::remove_dir_all(&folder).unwrap();
            });
            lab.run_job("apply").exits(0);
        });
        assert!(!lab.has("plugins/notes"));
    }
);
