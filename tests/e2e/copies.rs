//! Homes that people and Hermes copy, restore, rename and delete, running or not.

use std::path::Path;

use crate::support::managed_home::{INSIDE, OUTSIDE, OWN_ENV, TOKEN};
use crate::support::*;

const OUTSIDE_FILE: &str = "../.notes/settings.json";

/// The copy is not healthy by the original's gateway, one apply makes it work, and it can be taken
/// apart again.
fn assert_copy_works(lab: &Lab, profile: &str, extra: &[&str]) {
    let home = lab.profile(profile);
    let _ = std::fs::remove_file(home.join("notes.loaded"));
    lab.write(home.join("models_dev_cache.json"), "{}");
    let before = lab.run_in(profile, &["status", "--json"]).exits(3).json();
    assert_eq!(
        (&before["gateway"]["pid"], &before["supervisor"]["pid"]),
        (&Value::Null, &Value::Null)
    );
    lab.run_in(profile, &["stop"])
        .exits(0)
        .says("Nothing was running");

    lab.run_in(profile, if extra.is_empty() { &["apply"] } else { extra })
        .exits(0)
        .never_says("canary");
    assert_eq!(lab.read(home.join("notes.loaded")), "1.0");
    let gateway = lab.gateway_in(&home).unwrap();
    lab.run_in(profile, &["uninstall"]).exits(0);
    assert!(!is_alive(gateway) && !home.join("plugins/notes").exists());
    assert!(!lab.read(home.join("config.yaml")).contains("notes"));
}

on_all_in_ci!(
    clones_and_exports_work_after_one_apply_and_leave_the_original_alone,
    |lab| {
        lab.manage("alpha", &format!("{INSIDE}{OUTSIDE}"));
        let alpha = lab.profile("alpha");
        let archive = lab.at("alpha.tar.gz").display().to_string();
        for state in ["running", "stopped"] {
            let look = || {
                (
                    lab.managed_files(&alpha),
                    lab.read(OUTSIDE_FILE),
                    lab.gateway_in(&alpha),
                )
            };
            let before = look();
            assert_eq!(before.2.is_some(), state == "running");

            for (name, flag) in [("whole", "--clone-all"), ("settings", "--clone")] {
                let name = format!("{name}-{state}");
                lab.run_hermes(&[
                    "profile",
                    "create",
                    &name,
                    flag,
                    "--clone-from",
                    "alpha",
                    "--no-alias",
                ])
                .exits(0);
                assert_copy_works(lab, &name, &[]);
                assert_eq!(lab.read(lab.profile(&name).join(".env")), OWN_ENV);
            }

            let name = format!("imported-{state}");
            lab.run_hermes(&["profile", "export", "alpha", "-o", &archive])
                .exits(0);
            lab.run_hermes(&["profile", "import", &archive, "--name", &name])
                .exits(0);
            let imported = lab.profile(&name);
            assert!(lab.leaks(&imported).is_empty() && !imported.join("hermesctl/.env").exists());
            lab.run_in(&name, &["apply"])
                .exits(1)
                .says("needs its `token`");
            assert_copy_works(lab, &name, &["install", "notes", "--token", TOKEN]);

            assert!(look() == before);
            lab.run_in("alpha", &["status"])
                .exits(if state == "running" { 0 } else { 3 });
            lab.run_in("alpha", &["stop"]).exits(0);
        }
        assert_eq!(lab.leaks(&lab.dir), [] as [&Path; 0]);
    }
);

on_all_in_ci!(
    a_deleted_profile_stays_gone_and_a_renamed_one_works,
    |lab| {
        let is_quiet = |lab: &Lab| lab.processes().is_empty();
        // Hermes 0.22 exits with 1 after it deletes any profile that has a database of sessions.
        lab.run_hermes(&["profile", "create", "unmanaged"]).exits(0);
        lab.write("profiles/unmanaged/state.db", "");
        let usual_code = lab
            .run_hermes(&["profile", "delete", "unmanaged", "--yes"])
            .code;
        assert!(!lab.has("profiles/unmanaged"));

        lab.manage("alpha", INSIDE);
        lab.run_hermes(&["profile", "rename", "alpha", "beta"])
            .exits(0);
        wait_until("the old name's supervisor has ended", || is_quiet(lab));
        assert!(!lab.has("profiles/alpha"));
        lab.run_in("beta", &["apply"]).exits(0).never_says("a copy");
        assert!(lab.gateway_in(&lab.profile("beta")).is_some());

        lab.run_in("beta", &["stop"]).exits(0);
        lab.run_hermes(&["profile", "rename", "beta", "gamma"])
            .exits(0);
        lab.run_in("gamma", &["start"]).exits(0);
        lab.run_hermes(&["profile", "delete", "gamma", "--yes"])
            .exits(usual_code);
        wait_until("its supervisor has ended", || is_quiet(lab));
        assert!(
            ["alpha", "beta", "gamma"]
                .iter()
                .all(|name| !lab.profile(name).exists())
        );

        lab.manage("delta", INSIDE);
        lab.run_in("delta", &["stop"]).exits(0);
        lab.run_hermes(&["profile", "delete", "delta", "--yes"])
            .exits(usual_code);
        assert!(!lab.has("profiles/delta") && is_quiet(lab));
        let listed = lab.ok(&["status", "--all-profiles", "--json"]).json();
        assert_eq!(listed["profiles"], json!({}));
    }
);

on_all_in_ci!(
    a_backup_is_restored_for_another_user_and_over_the_running_original,
    |lab| {
        lab.manage("default", &format!("{INSIDE}{OUTSIDE}"));
        let archive = lab.at("backup.zip").display().to_string();
        let original = lab.home.clone();
        let own_home = lab.env["HOME"].clone();
        let outside = lab.home.join(OUTSIDE_FILE);
        for state in ["running", "stopped"] {
            lab.run_hermes(&["backup", "-o", &archive]).exits(0);
            let look = |lab: &Lab| {
                (
                    lab.managed_files(&original),
                    lab.read(&outside),
                    lab.gateway_in(&original),
                )
            };
            let before = look(lab);

            let user = lab.at(&format!("user-{state}"));
            lab.home = user.join(".hermes");
            lab.env.insert("HOME", user.clone().into());
            std::fs::create_dir(&user).unwrap();
            lab.run_hermes(&["import", &archive, "--force"]).exits(0);
            lab.run(&["status"]).exits(3).says("copied from");
            assert_eq!(mode(lab.home.join("hermesctl")), 0o700);
            lab.run(&["rollback"]).exits(1);
            lab.ok(&["apply"]);
            assert_eq!(lab.read_json(OUTSIDE_FILE)["token"], TOKEN);
            let tool = walk(&lab.home.join("hermesctl/sites"))
                .into_iter()
                .find(|it| it.ends_with("bin/notes-tool"));
            assert_eq!(mode(tool.unwrap()), 0o755);
            lab.ok(&["uninstall"]);
            assert!(lab.read(".env") == OWN_ENV && look(lab) == before);

            lab.home.clone_from(&original);
            lab.env.insert("HOME", own_home.clone());
            lab.ok(&["stop"]);
        }

        // The archive has the record of a supervisor that ended long ago.
        lab.ok(&["start"]);
        let supervisor = lab.supervisor();
        lab.run_hermes(&["import", &archive, "--force"]).exits(0);
        lab.ok(&["apply"]);
        assert_eq!((lab.supervisor(), lab.gateways()), (supervisor, 1));
        lab.ok(&["stop"]);
        wait_until("nothing is left", || lab.processes().is_empty());
    }
);

on_newest!(
    a_copy_made_during_an_apply_undoes_nothing_of_the_originals,
    |lab| {
        lab.without_auto_apply();
        lab.manage("default", &format!("{INSIDE}{OUTSIDE}"));
        let gateway = lab.gateway();
        let supervisor = lab.supervisor();
        lab.ok(&[
            "install",
            "notes",
            "--token",
            "canary-second",
            "--no-restart",
        ]);
        let copy = lab.at("user/copy");
        fixtures::run(lab.command("cp").arg("-a").arg(&lab.home).arg(&copy));
        let mut journal = lab.read_json(copy.join(JOURNAL));
        journal["running"] = std::mem::replace(&mut journal["staged"], json!([]));
        lab.write(copy.join(JOURNAL), journal.to_string());

        let in_copy =
            |args: &[&str]| lab.run(&[args, &["--hermes-home", copy.to_str().unwrap()]].concat());
        in_copy(&["status"])
            .exits(3)
            .says("undoing it")
            .never_says(&format!("pid {supervisor}"));
        in_copy(&["uninstall"]).exits(0);
        assert_eq!(lab.read(copy.join(".env")), OWN_ENV);
        assert_eq!(lab.read_json(OUTSIDE_FILE)["token"], "canary-second");
        assert!(is_alive(gateway) && is_alive(supervisor));
    }
);

in_ci!(
    deleting_our_folder_or_the_home_leaves_one_supervisor_or_none,
    NEWEST,
    |lab| {
        lab.manage("default", INSIDE);
        let supervisor = lab.supervisor();
        let delete =
            |path: &Path| wait_until("it is deleted", || std::fs::remove_dir_all(path).is_ok());
        delete(&lab.home.join("hermesctl"));
        lab.run(&["status"]).exits(3);
        lab.ok(&["install", "notes", "--token", TOKEN, "--takeover"]);
        assert_eq!((lab.supervisor(), lab.gateways()), (supervisor, 1));

        delete(&lab.home.join("hermesctl"));
        lab.ok(&["stop"]);
        wait_until("nothing is left", || lab.processes().is_empty());
        lab.ok(&["uninstall"]);
        assert!(
            !lab.has("plugins/notes")
                && !lab.has("hooks/hermesctl")
                && !lab.read("config.yaml").contains("notes")
        );

        lab.manage("default", INSIDE);
        std::fs::rename(&lab.home, lab.at("elsewhere")).unwrap();
        wait_until("nothing is left", || lab.processes().is_empty());
        assert!(!lab.has("hermesctl"));
    }
);

on_newest!(
    an_automatic_apply_does_not_make_a_renamed_home_again,
    |lab| {
        lab.without_auto_apply();
        lab.manage("default", INSIDE);
        let supervisor = lab.supervisor();
        signal(supervisor, rustix::process::Signal::STOP);
        let order = lab.write(lab.at("order.json"), r#"{"job":"apply"}"#);
        let mut job = lab.hermesctl(&["errand"]);
        job.env("HERMESCTL_AUTO_APPLY", "1")
            .env("HERMESCTL_FAIL_AT", "pause 1 propose");
        let mut job = job
            .stdin(std::fs::File::open(order).unwrap())
            .spawn()
            .unwrap();
        wait_until("it has read the file", || is_paused(job.id().into()));
        std::fs::rename(&lab.home, lab.at("elsewhere")).unwrap();
        signal(job.id().into(), rustix::process::Signal::CONT);
        assert!(!job.wait().unwrap().success());
        assert!(!lab.has("hermesctl") && !lab.has("plugins"));
    }
);

on_newest!(a_takeover_names_the_profiles_that_lose_the_plugin, |lab| {
    let venv = lab.own_hermes();
    let wheel = notes("1.0", "pass").save(lab);
    fixtures::run(
        lab.command("uv")
            .args(["pip", "install", "--offline", &wheel, "--python"])
            .arg(venv),
    );
    lab.write(
        "profiles/work/config.yaml",
        "plugins:\n  enabled: [notes]\n",
    );
    lab.furnish("profiles/idle");
    lab.run(&["install", &wheel])
        .exits(1)
        .says("until you install it in each: work\n");
    lab.ok(&["install", &wheel, "--takeover", "--no-restart"])
        .says("until you install it in each: work\n");
});

on_newest!(only_the_home_needs_to_be_writable, |lab| {
    for name in ["HERMESCTL_CACHE_DIR", "UV_CACHE_DIR"] {
        lab.env.remove(name);
    }
    let [user, temporary] = ["locked", "temporary"].map(|name| lab.at(name));
    for folder in [&user, &temporary] {
        std::fs::create_dir(folder).unwrap();
        if !mount(&["-t", "tmpfs", "-o", "ro"], "tmpfs".as_ref(), folder) {
            return;
        }
    }
    lab.env.extend([
        ("HOME", user.into()),
        ("TMPDIR", temporary.into()),
        ("HERMES_HOME", lab.home.clone().into()),
    ]);
    lab.ok(&["install", "openwolf"]);
    assert!(lab.serving_gateway().is_some());
    lab.ok(&["uninstall"]);
    assert!(!lab.has("hermesctl"));
});
