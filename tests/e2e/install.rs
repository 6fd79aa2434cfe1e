//! Installing, applying again, and removing.

use std::collections::BTreeMap;
use std::path::PathBuf;

use crate::support::*;

/// When each of our files, and each that we edit, was last written. Those that the gateway and the
/// supervisor write by themselves are left out, and so is the folder that holds them.
fn write_times(lab: &Lab) -> BTreeMap<PathBuf, std::time::SystemTime> {
    let roots = [
        "hermesctl",
        "plugins",
        "hooks",
        "config.yaml",
        ".env",
        "hermesctl.toml",
        "pylock.hermesctl.toml",
    ];
    let is_ours = |path: &PathBuf| {
        let folder = lab.home.join("hermesctl");
        let is_written_meanwhile = ["run", "logs", "probation.json", "stability.json"]
            .iter()
            .any(|name| path.starts_with(folder.join(name)));
        *path != folder && !is_written_meanwhile
    };
    let paths = roots
        .iter()
        .flat_map(|root| walk(&lab.home.join(root)))
        .filter(is_ours);
    paths
        .map(|path| (path.clone(), path.metadata().unwrap().modified().unwrap()))
        .collect()
}

on_both!(openwolf_loads_and_only_a_managed_change_restarts, |lab| {
    let venv = snapshot(&lab.venv());
    lab.ok(&["install", "openwolf"])
        .says("+ openwolf 0.1.0, verified")
        .says("plugins.enabled + openwolf");
    let status = lab.ok(&["status", "--json"]).json();
    assert_eq!(
        (&status["schema"], &status["ok"], &status["pending"]),
        (&json!(1), &json!(true), &json!(false))
    );
    assert_eq!(
        (&status["state"], &status["gateway"]["owner"]),
        (&json!("running"), &json!("hermesctl"))
    );
    let plugin = &status["plugins"]["openwolf"];
    assert_eq!(
        (&plugin["version"], &plugin["tier"], &plugin["error"]),
        (&json!("0.1.0"), &json!("loaded"), &Value::Null)
    );
    assert_eq!(status["generation"].as_str().unwrap().len(), 24);
    assert_eq!(
        status["gateway"]["pid"],
        lab.read_json("gateway.pid")["pid"]
    );
    assert!(
        lab.read("logs/agent.log")
            .contains("[openwolf] Hermes plugin registered")
    );
    assert_eq!(mode(lab.home.join("hermesctl")), 0o700);

    let pid = lab.gateway();
    let written = write_times(lab);
    lab.ok(&["apply"]).says("Nothing to change");
    lab.ok(&["plan", "--check"]).says("Nothing to change");
    assert_eq!(write_times(lab), written);

    lab.append(
        "config.yaml",
        "# a note to myself\ndisplay:\n  compact: true\n",
    );
    lab.append("hermesctl.toml", "# another\n");
    assert_eq!(lab.ok(&["apply", "--json"]).json()["restarted"], false);
    assert_eq!((lab.gateway(), lab.launches()), (pid, 1));

    // The supervisor would otherwise apply this change before `plan` could show it.
    lab.append(
        "hermesctl.toml",
        "[supervisor]\nauto-apply = false\n[config.plugins.openwolf]\ndepth = 2\n",
    );
    lab.run(&["plan", "--check"])
        .exits(3)
        .says("+    depth: 2")
        .says("The gateway restarts");
    assert_eq!(lab.status()["pending"], true);
    lab.ok(&["apply"]).says("Gateway restarted");
    lab.ok(&["apply"]);
    assert_ne!(lab.gateway(), pid);
    assert_eq!(lab.launches(), 2);
    assert_eq!(snapshot(&lab.venv()), venv);
});

on_both!(remove_gives_the_files_back_and_keeps_the_data, |lab| {
    let config = "# Mine\nplugins:\n    disabled:\n    - notes  # too noisy\n    - radio\n\nmodel_catalog: {enabled: false}";
    lab.write("config.yaml", config);
    lab.declare("# My plugins\n");
    lab.ok(&[
        "install",
        &notes("1.0", "(HOME / 'notes.db').write_text('data')").save(lab),
    ]);
    assert_eq!(
        lab.config()["plugins"],
        json!({"disabled": ["radio"], "enabled": ["notes"]})
    );
    std::fs::remove_file(lab.home.join("notes.loaded")).unwrap();

    lab.ok(&["remove", "acme_notes"]).says("- acme-notes 1.0");
    assert_eq!(
        (
            lab.read("config.yaml").as_str(),
            lab.read("hermesctl.toml").as_str()
        ),
        (config, "# My plugins\n")
    );
    assert!(
        [
            "plugins",
            "hooks/hermesctl",
            ".env",
            "pylock.hermesctl.toml",
            "notes.loaded"
        ]
        .iter()
        .all(|it| !lab.has(it))
    );
    assert_eq!(lab.read("notes.db"), "data");
    assert_eq!(lab.ok(&["status", "--json"]).json()["plugins"], json!({}));
    lab.run(&["remove", "acme-notes"])
        .exits(1)
        .says("has no plugin `acme-notes`");
});

on_both!(a_second_discovery_leaves_the_plugin_loaded, |lab| {
    let body = "def again():\n\
        \x20   while not (HOME / 'go').exists(): time.sleep(0.05)\n\
        \x20   from hermes_cli import plugins\n\
        \x20   plugins.discover_plugins(force=True)\n\
        \x20   found = [p for p in plugins.get_plugin_manager().list_plugins() if p['name'] == 'notes']\n\
        \x20   (HOME / 'found').write_text(str([(p['source'], p['enabled']) for p in found]))\n\
        if not (HOME / 'go').exists(): threading.Thread(target=again, daemon=True).start()";
    lab.ok(&["install", &notes("1.0", body).save(lab)]);
    std::fs::remove_file(lab.home.join("notes.loaded")).unwrap();
    lab.write("go", "");
    wait_until("the discovery is over", || {
        lab.has("found") && !lab.read("found").is_empty()
    });
    assert_eq!(
        (
            lab.read("found").as_str(),
            lab.read("notes.loaded").as_str()
        ),
        ("[('user', True)]", "1.0")
    );
    assert_eq!(
        lab.ok(&["status", "--json"]).json()["plugins"]["acme-notes"]["tier"],
        "loaded"
    );
});

on_both!(
    an_entry_point_that_names_a_function_loads_with_a_warning,
    |lab| {
        let wheel = Wheel::new("acme-notes", "1.0").plugin("notes", "acme_notes:setup");
        let wheel = wheel
            .file("acme_notes.py", "def setup(ctx): pass")
            .save(lab);
        lab.declare(&format!("[plugins.notes]\nwheel = {wheel:?}\n"));
        lab.ok(&["plan"])
            .says("warning: the entry point `notes = acme_notes:setup` names a function");
        assert_eq!(
            lab.ok(&["apply", "--json"]).json()["plugins"]["notes"]["tier"],
            "loaded"
        );
    }
);

on_both!(a_live_gateway_never_sees_two_versions, |lab| {
    let body = "def later():\n\
        \x20   while not (HOME / 'go').exists(): time.sleep(0.05)\n\
        \x20   from hermes_cli import plugins\n\
        \x20   plugins.discover_plugins(force=True)\n\
        \x20   from acme_notes import lazy\n\
        \x20   (HOME / 'lazy').write_text(lazy.VERSION)\n\
        if not (HOME / 'go').exists(): threading.Thread(target=later, daemon=True).start()";
    let version = |version| {
        notes(version, body)
            .file("acme_notes/lazy.py", &format!("VERSION = '{version}'"))
            .save(lab)
    };
    lab.ok(&["install", &version("1.0")]);
    lab.ok(&["install", &version("2.0"), "--no-restart"]);
    lab.ok(&["install", &version("3.0"), "--no-restart"]);
    lab.write("go", "");
    wait_until("the late import is done", || {
        lab.has("lazy") && !lab.read("lazy").is_empty()
    });
    assert_eq!(
        (lab.read("lazy").as_str(), lab.read("notes.loaded").as_str()),
        ("1.0", "1.0")
    );
    assert_eq!(
        lab.run(&["status", "--json"]).exits(3).json()["state"],
        "mismatch"
    );
    lab.ok(&["apply"]);
    assert_eq!(lab.read("notes.loaded"), "3.0");
});

in_ci!(
    status_names_each_kind_of_drift_and_apply_mends_it,
    NEWEST,
    |lab| {
        lab.without_auto_apply();
        lab.ok(&["install", &notes("1.0", "pass").save(lab)]);
        let module = walk(&lab.home.join("hermesctl/sites"))
            .into_iter()
            .find(|it| it.ends_with("acme_notes/__init__.py"))
            .unwrap();
        let drifts = [
            (
                module.clone(),
                lab.read(&module).replace("pass", "True"),
                Value::Null,
                "acme_notes/__init__.py was changed",
            ),
            (
                "plugins/notes/__init__.py".into(),
                lab.read("plugins/notes/__init__.py") + "#",
                Value::Null,
                "was changed",
            ),
            (
                "config.yaml".into(),
                lab.read("config.yaml") + "  disabled: [notes]\n",
                json!("installed"),
                "plugins.disabled",
            ),
        ];
        for (path, text, tier, error) in drifts {
            lab.write(path, text);
            let status = lab.run(&["status", "--json"]).exits(3).says(error).json();
            assert_eq!(
                (&status["plugins"]["acme-notes"]["tier"], &status["pending"]),
                (&tier, &json!(true))
            );
            lab.ok(&["apply", "--offline"]);
            lab.ok(&["status"]);
        }
    }
);

on_newest!(an_apply_with_nothing_to_do_starts_no_python, |lab| {
    let calls = lab.dir.join("calls");
    let python = format!(
        "#!/bin/sh\necho >> '{}'\nexec '{}/bin/python' \"$@\"\n",
        calls.display(),
        lab.venv().display()
    );
    let python = lab.write_script(lab.dir.join("bin/python"), &python);
    let launcher = format!(
        "#!/bin/sh\nexec '{}' '{}/bin/hermes' \"$@\"\n",
        python.display(),
        lab.venv().display()
    );
    let launcher = lab.write_script(lab.dir.join("bin/hermes"), &launcher);
    lab.ok(&[
        "install",
        "openwolf",
        "--hermes",
        launcher.to_str().unwrap(),
    ]);
    std::fs::remove_file(&calls).unwrap();
    lab.ok(&["apply"]);
    lab.ok(&["status"]);
    assert!(!calls.exists());
});

on_newest!(plan_changes_nothing_in_the_home, |lab| {
    lab.declare("[plugins.openwolf]\n[env]\nNOTES_TOKEN = \"canary-7-token\"\n");
    let before = snapshot(&lab.home);
    let plan = lab
        .run(&["plan", "--check", "--json"])
        .exits(3)
        .says("+ NOTES_TOKEN")
        .never_says("canary-7")
        .json();
    assert_eq!(
        (&plan["gateway"], &plan["changes"][0]["subject"]),
        (&json!("start"), &json!("openwolf-hermes"))
    );
    assert_eq!(snapshot(&lab.home), before);
});

on_newest!(mistakes_in_the_file_are_named_with_their_line, |lab| {
    let cases = [
        (
            "[plugins.openwolf]\nverison = \"1\"\n",
            "line 2, column 1: unknown key `verison`",
            "did you mean `version`?",
        ),
        ("[plugin.openwolf]\n", "line 1", "did you mean `plugins`?"),
        ("[plugins.openwolf\n", "line 1", "correct that line"),
        (
            "[plugins.openwolf]\nversion = \"newest\"\n",
            "line 2",
            "is not a version",
        ),
        (
            "[env]\nA = { evn = \"B\" }\n",
            "line 2",
            "{ env = \"VARIABLE\" }",
        ),
        (
            "[env]\n\"A B\" = \"1\"\n",
            "A B under [env]",
            "letters, digits",
        ),
        (
            "[plugins.openwolf]\n[plugins.openwolf-hermes]\n",
            "are both openwolf-hermes",
            "keep one",
        ),
        (
            "[plugins.notes]\nwheel = \"notes.whl\"\n",
            "not the name of a wheel",
            "keep the name",
        ),
        (
            "[config]\na\u{a0}= 1\n",
            "line 2",
            "a no-break or wide space",
        ),
        (
            "[config]\ra = 1\r",
            "line 1",
            "a carriage return with no line feed",
        ),
        (
            "[supervisor]\nstale-after = \"6s\"\n",
            "take a healthy gateway for frozen",
            "twice the heartbeat-interval",
        ),
        ("schema = 2\n", "has format 2", "upgrade hermesctl"),
    ];
    for (text, what, hint) in cases {
        lab.declare(text);
        lab.refused(&["apply"]).says(what).says(hint);
    }
    let answer = lab.refused(&["apply", "--json"]).json();
    assert_eq!(
        (&answer["ok"], &answer["error"]["hint"]),
        (&json!(false), &json!("upgrade hermesctl"))
    );
    lab.run(&["apply", "--no-such-flag"]).exits(2);
});

on_newest!(
    install_and_remove_keep_the_files_comments_and_line_ends,
    |lab| {
        let wheel = notes("1.0", "pass").save(lab);
        let text = "\u{feff}# Top\r\n[plugins.openwolf]\r\nversion = \">=0.1\"  # why\r\n\r\n# Settings\r\n[config]\r\na = 1\r\n";
        lab.declare(text);
        lab.ok(&["install", "openwolf-hermes==0.1.0", &wheel, "--no-restart"]);
        assert!(lab.read("hermesctl.toml").starts_with(
            "\u{feff}# Top\r\n[plugins.openwolf]\r\nversion = \"==0.1.0\"  # why\r\n"
        ));
        lab.ok(&["remove", "acme-notes", "openwolf", "--no-restart"]);
        assert_eq!(
            lab.read("hermesctl.toml"),
            "\u{feff}# Top\r\n\r\n# Settings\r\n[config]\r\na = 1\r\n"
        );
    }
);

on_newest!(someone_elses_plugin_folder_is_never_overwritten, |lab| {
    lab.write("plugins/openwolf/__init__.py", "def register(ctx): pass\n");
    lab.refused(&["install", "openwolf"])
        .says("plugins/openwolf")
        .says("did not put there");
});
