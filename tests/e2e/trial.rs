//! `hermesctl try`.

use rustix::process::Signal;

use crate::support::*;

/// Lets `try` fetch Hermes from uv's cache, with no Hermes on `PATH` and its scratch folders where
/// we can see them.
fn prepare(lab: &mut Lab) {
    let python = lab.venv().join("bin/python").canonicalize().unwrap();
    let folders = [
        fixtures::uv_folder(),
        python.parent().unwrap().into(),
        "/usr/bin".into(),
        "/bin".into(),
    ];
    lab.env
        .insert("PATH", std::env::join_paths(folders).unwrap());
    lab.env.insert("UV_CACHE_DIR", fixtures::uv_cache().into());
    lab.env.insert(
        "TMPDIR",
        lab.write(lab.dir.join("tmp/.keep"), "")
            .parent()
            .unwrap()
            .into(),
    );
    lab.env.insert("HERMES_HOME", lab.home.clone().into());
    lab.env.remove("PIP_NO_INDEX");
}

fn assert_nothing_is_left(lab: &Lab) {
    wait_until("no process is left", || lab.processes().is_empty());
    assert!(
        !walk(&lab.dir.join("tmp"))
            .iter()
            .any(|path| path.to_str().unwrap().contains("hermesctl-try"))
    );
}

on_both!(
    it_fetches_hermes_proves_the_plugin_and_leaves_nothing,
    |lab| {
        prepare(lab);
        let user = snapshot(&lab.dir.join("user"));
        let ran = lab
            .ok(&[
                "try",
                "openwolf",
                "--offline",
                "--hermes-version",
                lab.version,
            ])
            .says(&format!("Fetching Hermes {}", lab.version));
        let table = "  PLUGIN    VERSION  INSTALLED  ENABLED  LOADED  LIVE\n  openwolf  0.1.0    ✓          ✓        ✓       - no live checks declared\n";
        assert_eq!(ran.stdout, table);
        assert_nothing_is_left(lab);
        assert_eq!(snapshot(&lab.dir.join("user")), user);
    }
);

in_ci!(
    it_fails_as_apply_does_unless_the_tier_asks_for_less,
    NEWEST,
    |lab| {
        prepare(lab);
        let hermes = lab.venv().join("bin/hermes");
        let user = snapshot(&lab.dir.join("user"));
        let bad = notes(
            "1.0",
            "(pathlib.Path.home() / 'litter').touch()\nraise OSError('no')",
        )
        .save(lab);
        lab.run(&["try", &bad, "--hermes", hermes.to_str().unwrap()])
            .exits(4)
            .says("OSError: no");
        lab.ok(&[
            "try",
            &bad,
            "--hermes",
            hermes.to_str().unwrap(),
            "--tier",
            "enabled",
        ]);
        assert_nothing_is_left(lab);
        assert_eq!(snapshot(&lab.dir.join("user")), user);
    }
);

on_newest!(
    it_cleans_up_when_interrupted_and_its_processes_end_when_it_is_killed,
    |lab| {
        prepare(lab);
        let hermes = lab.venv().join("bin/hermes");
        let marker = lab.dir.join("hanging");
        let slow = notes(
            "1.0",
            &format!("pathlib.Path({marker:?}).touch()\ntime.sleep(3600)"),
        )
        .save(lab);
        for way in [Signal::INT, Signal::KILL] {
            let pid = lab.spawn(&mut lab.hermesctl(&[
                "try",
                &slow,
                "-q",
                "--hermes",
                hermes.to_str().unwrap(),
            ]));
            wait_until("the plugin hangs", || std::fs::remove_file(&marker).is_ok());
            signal(pid, way);
            wait_until("no process is left", || lab.processes().is_empty());
            if way == Signal::INT {
                assert_nothing_is_left(lab);
            }
        }
    }
);

in_ci!(
    a_rehearsal_says_which_of_the_homes_plugins_survive_and_uses_no_account,
    LATER,
    |_| {
        let lab = &mut Lab::new(NEWEST);
        lab.declare_all_five();
        let seen = lab.dir.join("seen");
        let nosy = format!(
            "open({seen:?}, 'a').write(repr(dict(os.environ)) + (HOME / 'config.yaml').read_text())"
        );
        let only_on_old = |failure: &str| {
            format!("import importlib.util\nif importlib.util.find_spec('hermes_yaml'): {failure}")
        };
        let wheels = [
            notes("1.0", &nosy),
            plugin("raiser", "1.0", &only_on_old("raise OSError('too new')")),
            plugin("ender", "1.0", &only_on_old("os._exit(3)")),
            plugin("strict", "1.0", "pass").file(
                "strict/plugin.yaml",
                "name: strict\nrequires_hermes: '<0.20'\n",
            ),
        ];
        for (index, wheel) in wheels.iter().enumerate() {
            lab.append(
                "hermesctl.toml",
                &format!("[plugins.own{index}]\nwheel = {:?}\n", wheel.save(lab)),
            );
        }
        lab.append(
            "hermesctl.toml",
            "[env]\nBOT_TOKEN = \"canary\"\n[config.some]\napi_key = \"canary\"\n",
        );
        lab.ok(&["apply"]);
        lab.ok(&["stop"]);
        std::fs::remove_file(&seen).unwrap();
        let (user, keys) = (
            snapshot(&lab.dir.join("user")),
            lab.read(lab.standin("relay-keys")),
        );

        let later = fixtures::hermes(LATER).join("bin/hermes");
        let answer = lab
            .run(&["try", "--json", "--hermes", later.to_str().unwrap()])
            .exits(3)
            .json();
        let plugins = answer["plugins"].as_object().unwrap();
        let lost: Vec<_> = plugins
            .keys()
            .filter(|it| plugins[*it]["survives"] == false)
            .collect();
        assert_eq!(
            (plugins.len(), json!(lost)),
            (9, json!(["own1", "own2", "own3"]))
        );
        let errors = ["own1", "own2", "own3"].map(|it| plugins[it]["error"].as_str().unwrap());
        assert!(
            errors[0].contains("too new")
                && errors[1].contains("ends")
                && errors[2].contains("requires Hermes <0.20")
        );
        assert!(!lab.read(&seen).contains("canary"));
        assert_eq!(snapshot(&lab.dir.join("user")), user);
        assert_eq!(lab.read(lab.standin("relay-keys")), keys);
        assert_eq!(lab.gateways(), 0);
    }
);
