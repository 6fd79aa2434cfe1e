//! Hermes is upgraded, rebuilt or moved to another Python, under plugins that were working.

use std::path::Path;

use rustix::process::Signal;

use crate::support::*;

fn declare(lab: &Lab, automatic: bool, wheels: &[(&str, &Wheel)]) {
    let tables = wheels
        .iter()
        .map(|(label, wheel)| format!("[plugins.{label}]\nwheel = {:?}\n", wheel.save(lab)));
    lab.declare(&format!(
        "{QUICK}auto-apply = {automatic}\n[plugins.openwolf]\n{}",
        tables.collect::<String>()
    ));
}

fn pip_install(venv: &Path, what: &str) {
    fixtures::run(
        fixtures::uv()
            .args(["pip", "install", "--offline", what, "--python"])
            .arg(venv),
    );
}

fn wait_until_settled(lab: &Lab, holds: impl Fn(&Value) -> bool) -> Value {
    eventually("the supervisor has caught up", || {
        Some(lab.status())
            .filter(|it| it["pending"] == false && it["host_change"].is_null() && holds(it))
    })
}

in_ci!(
    an_upgrade_and_then_a_rebuilt_environment_need_no_command,
    OLDEST,
    |lab| {
        let venv = lab.own_hermes();
        let others = std::env::split_paths(&lab.env["PATH"])
            .filter(|folder| !folder.starts_with(lab.venv()));
        lab.env
            .insert("PATH", std::env::join_paths(others).unwrap());
        let says_its_hermes =
            "from hermes_cli import __version__\n(HOME / 'hermes').write_text(__version__)";
        declare(
            lab,
            true,
            &[("notes", &notes("1.0", says_its_hermes).requires("libx"))],
        );
        lab.env.insert(
            "UV_FIND_LINKS",
            format!(
                "{},{}",
                fixtures::wheelhouse().display(),
                lab.at("wheels").display()
            )
            .into(),
        );
        let library = |version| Wheel::new("libx", version).file("libx.py", "");
        library("1.0").save(lab);
        lab.ok(&["apply"]);
        let first = lab.gateway();
        let supervisor = lab.supervisor();
        assert_eq!(lab.read("hermes"), OLDEST);
        library("2.0").save(lab);

        pip_install(&venv, &format!("hermes-agent=={NEWEST}"));
        let status =
            wait_until_settled(lab, |it| it["ok"] == true && it["gateway"]["pid"] != first);
        assert_eq!(
            (
                lab.read("hermes").as_str(),
                &status["plugins"]["openwolf"]["tier"]
            ),
            (NEWEST, &json!("loaded"))
        );

        let second = lab.gateway();
        std::fs::remove_dir_all(&venv).unwrap();
        signal(second, Signal::KILL);
        lab.wait_for_log("could not be started");
        fixtures::install_hermes(&venv, NEWEST, &["--offline"]);
        wait_until_settled(lab, |it| it["ok"] == true && it["gateway"]["pid"] != second);
        assert_eq!((lab.supervisor(), lab.gateways()), (supervisor, 1));
        assert!(lab.read("pylock.hermesctl.toml").contains("libx-1.0"));

        // Another Hermes that stands in meanwhile is left again.
        lab.write_script(
            "../.local/bin/hermes",
            &format!(
                "#!/bin/sh\nexec '{}/bin/hermes' \"$@\"\n",
                lab.venv().display()
            ),
        );
        for (from, to, version) in [
            (&venv, &lab.at("away"), OLDEST),
            (&lab.at("away"), &venv, NEWEST),
        ] {
            std::fs::rename(from, to).unwrap();
            wait_until_settled(lab, |it| it["ok"] == true && lab.read("hermes") == version);
        }
    }
);

in_ci!(
    a_rebuilt_environment_is_reported_and_mended_from_the_cache,
    NEWEST,
    |lab| {
        let venv = lab.own_hermes();
        let wheel = notes("1.0", "pass");
        declare(lab, false, &[("notes", &wheel)]);
        lab.ok(&["apply"]);
        std::fs::remove_file(wheel.save(lab)).unwrap();
        std::fs::rename(&venv, lab.at("old")).unwrap();
        fixtures::install_hermes(&venv, NEWEST, &["--offline"]);
        for command in ["status", "plan"] {
            lab.run(&[command]).says(
                "Hermes has changed since the last apply: its Python environment was rebuilt",
            );
        }
        lab.ok(&["apply", "--offline"]);
        assert_eq!(
            lab.ok(&["status", "--json"]).json()["host_change"],
            Value::Null
        );
    }
);

in_ci!(
    a_plugin_that_no_longer_fits_is_set_aside_until_it_fits_again,
    NEWEST,
    |lab| {
        let venv = lab.own_hermes();
        let library = |version| Wheel::new("libx", version).file("libx.py", "").save(lab);
        pip_install(&venv, &library("2.0"));
        declare(
            lab,
            false,
            &[("notes", &notes("1.0", "import libx").requires("libx>=2"))],
        );
        lab.ok(&["apply"]);

        pip_install(&venv, &library("1.0"));
        lab.run(&["status"])
            .exits(3)
            .says("acme-notes needs libx>=2, but Hermes has libx 1.0");
        lab.ok(&["plan"]).says("notes 1.0 is set aside");
        let answer = lab
            .run(&["apply", "--json"])
            .exits(5)
            .says("no longer fits")
            .says("libx 1.0")
            .json();
        assert_eq!(
            [
                &answer["plugins"]["openwolf"]["tier"],
                &answer["plugins"]["notes"]["tier"]
            ],
            [&json!("loaded"), &Value::Null]
        );
        let pid = lab.gateway();
        lab.run(&["apply"]).exits(5);
        assert_eq!(lab.gateway(), pid);

        lab.declare(
            &lab.read("hermesctl.toml")
                .replace("auto-apply = false", "auto-apply = true"),
        );
        pip_install(&venv, &library("2.1"));
        wait_until_settled(lab, |it| {
            it["ok"] == true && it["plugins"]["notes"]["tier"] == "loaded"
        });

        // One that was also disabled returns disabled.
        pip_install(&venv, &library("1.0"));
        lab.wait_for_error("notes", "no longer fits");
        lab.append("config.yaml", "  disabled: [notes]\n");
        pip_install(&venv, &library("2.1"));
        lab.wait_for_error("notes", "listed in plugins.disabled");
    }
);

in_ci!(
    a_server_that_is_down_sets_no_plugin_aside_and_is_asked_again,
    NEWEST,
    |lab| {
        let venv = lab.own_hermes();
        let wheel = notes("1.0", "pass").save(lab);
        let is_down = lab.at("down");
        let bytes = std::fs::read(&wheel).unwrap();
        let name = wheel.rsplit('/').next().unwrap();
        let server = Server::start(move |_, _| {
            if is_down.exists() {
                Reply::Status(503)
            } else {
                Reply::Ok(bytes.clone())
            }
        });
        lab.declare(&format!(
            "{QUICK}auto-apply = true\n[plugins.notes]\nwheel = \"{}/{name}\"\n",
            server.url
        ));
        lab.ok(&["apply"]);
        lab.shell("touch down && rm -r cache/wheels").exits(0);
        pip_install(
            &venv,
            &Wheel::new("libx", "1.0").file("libx.py", "").save(lab),
        );
        lab.wait_for_log("503");
        assert_eq!(lab.status()["plugins"]["notes"]["tier"], "loaded");

        lab.shell("rm down").exits(0);
        wait_until_settled(lab, |it| it["ok"] == true);
        assert_eq!(lab.launches(), 1);
    }
);

in_ci!(
    another_python_gets_a_clear_error_and_then_wheels_that_fit,
    NEWEST,
    |lab| {
        let Some(other) = fixtures::hermes_on_another_python() else {
            return;
        };
        let point_at = |lab: &Lab, venv: &Path| {
            lab.write_script(
                lab.at("bin/hermes"),
                &format!("#!/bin/sh\nexec '{}/bin/hermes' \"$@\"\n", venv.display()),
            );
        };
        point_at(lab, &lab.venv());
        lab.put_on_path(lab.at("bin"));
        declare(
            lab,
            false,
            &[(
                "notes",
                &notes("1.0", "(HOME / 'python').write_text(sys.version)"),
            )],
        );
        lab.ok(&["apply"]);
        lab.ok(&["stop"]);
        let first = lab.read("python");

        point_at(lab, &other);
        let by_hand = lab.hermes(&["gateway", "run"]);
        wait_until("the gateway is ready", || {
            lab.status()["gateway"]["pid"] == by_hand
        });
        wait_until("Hermes logs why", || {
            lab.read("logs/errors.log")
                .contains("but Hermes now runs on cp3")
        });
        lab.run(&["status"])
            .exits(3)
            .says("its Python went from cp3");
        lab.ok(&["apply", "--takeover", "--offline"]);
        assert_ne!(lab.read("python"), first);
    }
);

in_ci!(
    what_was_switched_off_stays_off_until_a_person_applies,
    NEWEST,
    |lab| {
        declare(lab, true, &[("notes", &notes("1.0", "pass"))]);
        lab.ok(&["apply"]);
        let off = "  disabled: [notes]\n  disabled_by_update:\n    notes: {reason: it needs an older library}\n";
        lab.append("config.yaml", off);
        lab.run(&["status"])
            .exits(3)
            .says("an update of Hermes disabled `notes`: it needs an older library");

        lab.append("hermesctl.toml", "[config]\nvalue = 1\n");
        wait_until("the edit is applied", || {
            lab.read_json("hermesctl/history.json")["events"][1].is_object()
        });
        assert!(lab.read("config.yaml").contains(off) && lab.config()["value"] == 1);
        assert_eq!(
            (&lab.status()["plugins"]["openwolf"]["tier"], lab.launches()),
            (&json!("loaded"), 2)
        );

        lab.ok(&["apply"]);
        assert_eq!(lab.config()["plugins"]["disabled_by_update"], json!({}));
    }
);
