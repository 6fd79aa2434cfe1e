//! Finding Hermes, its home and its profile.

use crate::support::*;

on_both_in_ci!(
    every_kind_of_launcher_leads_to_its_python_and_never_to_a_decoy,
    |lab| {
        let venv = lab.venv();
        let dir = lab.dir.clone();
        for name in ["python", "python3", "pip"] {
            lab.write_script(
                dir.join("decoy/bin").join(name),
                &format!("#!/bin/sh\ntouch '{}/decoy-ran'\nexit 1\n", dir.display()),
            );
        }
        let folders = [
            dir.join("decoy/bin"),
            dir.join("bin"),
            fixtures::uv_folder(),
            "/usr/bin".into(),
            "/bin".into(),
        ];
        lab.env
            .insert("PATH", std::env::join_paths(folders).unwrap());
        lab.env.insert("VIRTUAL_ENV", dir.join("decoy").into());
        lab.refused(&["install", "openwolf"])
            .says("cannot find Hermes")
            .says("--hermes");
        assert!(!venv.join("bin/pip").exists());

        std::os::unix::fs::symlink(&venv, dir.join("my venv")).unwrap();
        std::os::unix::fs::symlink(venv.join("bin/hermes"), dir.join("linked")).unwrap();
        let venv = venv.display();
        let wrappers = [
            format!(
                "#!/usr/bin/env bash\nunset PYTHONPATH\nunset PYTHONHOME\nexec \"{venv}/bin/hermes\" \"$@\"\n"
            ),
            format!(
                "#!/bin/sh\nROOT='{venv}'\nexec env A=1 \"$ROOT/bin/python\" \\\n  \"${{ROOT}}/bin/hermes\" \"$@\"\n"
            ),
            "#!/bin/sh\nhere=\"$(dirname \"$0\")\"\nexec \"$here/../my venv/bin/hermes\" \"$@\"\n"
                .into(),
            format!("#!/bin/sh\nexec \"$(echo '{venv}' | cat)/bin/hermes\" \"$@\"\n"),
        ];
        lab.declare("[plugins.openwolf]\n");
        lab.ok(&["plan", "--hermes", "./linked"])
            .says(&format!("Hermes {}", lab.version));
        for wrapper in wrappers {
            lab.write_script(dir.join("bin/hermes"), &wrapper);
            lab.ok(&["plan"]).says(&format!("Hermes {}", lab.version));
        }
        // With no `exec`, the gateway is the wrapper's child.
        lab.write_script(
            dir.join("bin/hermes"),
            "#!/bin/sh\n\"$HOME/../linked\" \"$@\"\nexit $?\n",
        );
        lab.ok(&["apply"]);
        assert_eq!(lab.status()["gateway"]["owner"], "hermesctl");
        lab.ok(&["restart"]);
        lab.ok(&["stop"]);
        wait_until("nothing is left", || lab.processes().is_empty());
        assert!(!dir.join("decoy-ran").exists());
    }
);

in_ci!(
    with_no_uv_a_private_one_is_fetched_or_the_hint_says_how,
    NEWEST,
    |lab| {
        lab.env.insert(
            "PATH",
            std::env::join_paths([lab.venv().join("bin")]).unwrap(),
        );
        let links = lab.env.remove("UV_FIND_LINKS").unwrap();
        lab.refused(&["install", "openwolf", "--no-restart"])
            .says("needs uv")
            .says("install uv");
        lab.env.insert("UV_FIND_LINKS", links);
        lab.env
            .insert("PIP_FIND_LINKS", fixtures::wheelhouse().into());
        lab.ok(&["install", "openwolf", "--no-restart"])
            .says("Fetching uv");
    }
);

on_newest!(an_old_hermes_is_refused_before_any_change, |lab| {
    let venv = lab.dir.join("old");
    fixtures::run(
        fixtures::uv()
            .args(["venv", "--no-project", "--python"])
            .arg(lab.venv())
            .arg(&venv),
    );
    let mut install = fixtures::uv();
    install.args([
        "pip",
        "install",
        "--no-deps",
        "--no-index",
        "hermes-agent==0.13.0",
        "--find-links",
    ]);
    fixtures::run(
        install
            .arg(fixtures::wheelhouse())
            .arg("--python")
            .arg(&venv),
    );
    let launcher = venv.join("bin/hermes");
    lab.refused(&[
        "install",
        "openwolf",
        "--hermes",
        launcher.to_str().unwrap(),
    ])
    .says("Hermes 0.13.0 is too old")
    .says("hermes update");
});

on_both_in_ci!(
    profiles_are_separate_and_may_hold_different_versions,
    |lab| {
        lab.furnish("profiles/work");
        lab.ok(&["install", &notes("1.0", "pass").save(lab)]);
        let pid = lab.gateway();
        let config = lab.read("config.yaml");
        lab.ok(&[
            "install",
            &notes("2.0", "pass").save(lab),
            "--hermes-profile",
            "work",
        ])
        .says("profile work");
        assert_eq!(
            (
                lab.read("notes.loaded").as_str(),
                lab.read("profiles/work/notes.loaded").as_str()
            ),
            ("1.0", "2.0")
        );
        assert_eq!((lab.gateway(), lab.read("config.yaml")), (pid, config));

        lab.write("active_profile", "work\n");
        assert_eq!(lab.status()["profile"], "work");
        std::fs::remove_file(lab.home.join("notes.loaded")).unwrap();
        lab.ok(&["restart", "--hermes-profile", "default"]);
        assert_eq!(
            lab.read("notes.loaded"),
            "1.0",
            "the gateway is pinned to its profile"
        );
        let all = lab.ok(&["status", "--all-profiles", "--json"]).json();
        let version =
            |profile: &str| all["profiles"][profile]["plugins"]["acme-notes"]["version"].clone();
        assert_eq!([version("default"), version("work")], ["1.0", "2.0"]);
        lab.ok(&["stop"]);
        lab.run(&["status", "--all-profiles"]).exits(3);
        lab.ok(&["apply", "--all-profiles"]);
        assert_eq!(lab.gateways(), 2);
    }
);

on_newest!(
    the_home_and_the_file_are_found_as_hermes_would_and_remembered,
    |lab| {
        lab.furnish("../../root/profiles/work");
        let root = lab.dir.join("root");
        let file = lab.write(
            lab.dir.join("team.v2.toml"),
            "[hermes]\nprofile = \"work\"\n[plugins.openwolf]\n",
        );
        lab.ok(&[
            "apply",
            "--no-restart",
            "-f",
            "team.v2.toml",
            "--hermes-home",
            "root",
        ])
        .says("profile work");
        assert!(
            lab.has(root.join("profiles/work/plugins/openwolf"))
                && lab.has(file.with_file_name("pylock.team-v2.toml"))
        );
        lab.env
            .insert("HERMES_HOME", root.join("profiles/work").into());
        lab.ok(&["apply", "--no-restart"]).says("Nothing to change");
        lab.env.insert("HERMES_HOME", root.into());
        lab.run(&["apply"]).exits(1).says("there is no");
        lab.env.insert("HERMES_PROFILE", "work".into());
        lab.ok(&["apply", "--no-restart"]).says("Nothing to change");
        lab.refused(&["apply", "--hermes-profile", "wrok"])
            .says("no profile `wrok`")
            .says("default, work");
    }
);
