//! What becomes of the files that users and plugins write into a plugin's folder.

use crate::support::*;

/// It reads a setting, and logs each start beside its code.
const TRACER: &str = "with open(HERE / 'starts.log', 'a') as log:\n    \
    log.write(VERSION + ' ' + (HERE / 'settings.txt').read_text() + '\\n')";

fn write_tracer(lab: &Lab, folder: &str, version: &str) {
    write_plugin(lab, folder, version, TRACER, "");
    lab.write(
        lab.at(folder).join("settings.txt.example"),
        format!("default-{version}"),
    );
}

fn last_start(lab: &Lab) -> String {
    let log = lab.read("plugins/notes/starts.log");
    log.lines().last().unwrap().to_owned()
}

on_both_in_ci!(settings_and_data_beside_the_code_stay_in_use, |lab| {
    lab.without_auto_apply();
    write_tracer(lab, "notes", "1.0");
    lab.ok(&["install", "./notes"]);
    lab.write("plugins/notes/settings.txt", "mine");
    lab.ok(&["status"]).never_says("settings.txt");
    lab.ok(&["install", &plugin("other", "1.0", "pass").save(lab)]);
    assert_eq!(last_start(lab), "1.0 mine");

    write_tracer(lab, "notes", "2.0");
    lab.ok(&["apply"])
        .says("settings.txt stays as it was changed here");
    assert_eq!(last_start(lab), "2.0 mine");
    assert_eq!(
        lab.read("plugins/notes/settings.txt.example"),
        "default-2.0"
    );

    lab.ok(&["remove", "notes", "--no-restart"])
        .says("return with the plugin");
    // The data stays in place for as long as the gateway has the plugin loaded.
    assert!(lab.has("plugins/notes/starts.log") && !lab.has("plugins/notes/plugin.yaml"));
    lab.ok(&["stop"]);
    assert!(!lab.has("plugins/notes"));
    lab.ok(&["install", "./notes", "--no-restart"]);
    assert_eq!(lab.read("plugins/notes/settings.txt"), "mine");
    assert!(
        lab.read("plugins/notes/starts.log")
            .starts_with("1.0 default-1.0\n")
    );
    assert!(!lab.has("plugin-leftovers"));
});

in_ci!(
    an_edit_to_the_code_is_shown_and_goes_with_its_version,
    NEWEST,
    |lab| {
        lab.without_auto_apply();
        write_plugin(lab, "notes", "1.0", "pass", "");
        lab.ok(&["install", "./notes"]);
        lab.write("plugins/notes/about.py", "VERSION = 'edited'\n");
        lab.ok(&["restart"]);
        assert_eq!(lab.read("notes.loaded"), "edited");
        lab.ok(&["status"])
            .says("plugins/notes/about.py differs from the locked version");

        write_plugin(lab, "notes", "2.0", "pass", "");
        lab.ok(&["apply"])
            .says("the edit is kept as .hermesctl/edits/");
        assert_eq!(lab.read("notes.loaded"), "2.0");
        lab.ok(&["rollback"]);
        assert_eq!(lab.read("notes.loaded"), "edited");

        // A file that is gone, or code that is empty, is damage.
        write_plugin(lab, "notes", "1.0", "pass", "");
        lab.write("plugins/notes/about.py", "");
        std::fs::remove_file(lab.home.join("plugins/notes/plugin.yaml")).unwrap();
        lab.run(&["status"])
            .exits(3)
            .says("plugins/notes/about.py was changed");
        lab.ok(&["apply"]).says("restored");
        assert_eq!(lab.read("notes.loaded"), "1.0");

        // Code that is written over our starter is an edit of the file that it starts.
        let code = lab
            .read(lab.at("notes/__init__.py"))
            .replace("(VERSION)", "('written over')");
        lab.write("plugins/notes/__init__.py", code);
        lab.ok(&["apply"]);
        assert_eq!(lab.read("notes.loaded"), "written over");
    }
);

on_newest!(
    a_running_gateway_imports_no_module_of_a_staged_version,
    |lab| {
        let body = "import threading, time\n\
        def later():\n    while not (HOME / 'go').exists(): time.sleep(0.05)\n    \
        from .lazy import part\n    (HOME / 'part').write_text(f'{part.VERSION} {part.__file__}')\n    \
        os.rename(HOME / 'part', HOME / 'lazy.loaded')\n\
        threading.Thread(target=later, daemon=True).start()";
        let write = |version: &str| {
            write_plugin(lab, "notes", version, body, "");
            lab.write(lab.at("notes/lazy/__init__.py"), "");
            lab.write(
                lab.at("notes/lazy/part.py"),
                format!("VERSION = '{version}'\n"),
            );
        };
        lab.declare("[supervisor]\nauto-apply = false\n");
        write("1.0");
        lab.ok(&["install", "./notes"]);
        write("2.0");
        lab.ok(&["apply", "--no-restart"]);
        let part = lab.home.join("plugins/notes/lazy/part.py");
        assert!(lab.read(&part).contains("2.0"));

        lab.write("go", "");
        wait_until("it has imported the module", || lab.has("lazy.loaded"));
        assert_eq!(lab.read("lazy.loaded"), format!("1.0 {}", part.display()));
    }
);

in_ci!(
    a_takeover_keeps_the_tab_the_settings_and_the_data,
    NEWEST,
    |lab| {
        write_tracer(lab, "notes", "1.0");
        std::fs::rename(
            lab.shape("dashboard").join("dashboard"),
            lab.at("notes/dashboard"),
        )
        .unwrap();
        assert!(lab.install_by_hand(&lab.at("notes"), ""));
        lab.write("plugins/notes/settings.txt", "mine");
        lab.write("plugins/notes/gone_since.py", "");
        let by_hand = lab.registered();
        assert!(by_hand.contains("dashboard-route dashboard-only /where"));

        lab.refused(&["install", "./notes"]).says("--takeover");
        lab.ok(&["install", "./notes", "--takeover"])
            .says("with its settings and data");
        assert_eq!(lab.registered(), by_hand);
        assert!(lab.read("plugins/notes/starts.log").lines().count() > 2);
        assert_eq!(last_start(lab), "1.0 mine");
        assert!(!lab.has("plugins/notes/gone_since.py"));

        lab.ok(&["uninstall"]);
        assert!(lab.has("plugins/notes/gone_since.py") && !lab.has("plugins/notes/.hermesctl"));
        assert_eq!(lab.registered(), by_hand);
    }
);

fn kill_a_change_of_folder_at_each(lab: &Lab, point: &str) {
    write_tracer(lab, "notes", "1.0");
    lab.write(lab.at("notes/becomes-a-folder"), "");
    lab.ok(&["install", "./notes", "--no-restart"]);
    lab.write("plugins/notes/settings.txt", "mine");
    lab.write("plugins/notes/about.py", "VERSION = 'edited'\n");
    let contents = || {
        let mut files = snapshot(&lab.home.join("plugins"));
        files.retain(|path, _| path.is_file() && !path.ends_with("files.json"));
        files
    };
    let before = contents();
    lab.shell("cp -R notes notes-1.0 && rm notes/becomes-a-folder")
        .exits(0);
    write_tracer(lab, "notes", "2.0");
    lab.write(lab.at("notes/becomes-a-folder/file"), "");

    // Files elsewhere are written by the first try alone, so counting them would skip points.
    let point = format!("{point} {}", lab.home.join("plugins").display());
    let mut kills = 0;
    for number in 1.. {
        let mut apply = lab.hermesctl(&["apply", "--no-restart"]);
        apply.env("HERMESCTL_FAIL_AT", format!("kill {number} {point}"));
        if Ran::of(&mut apply).code == 0 {
            break;
        }
        kills += u32::from(contents() != before);
        lab.shell("mv notes notes-2.0 && mv notes-1.0 notes")
            .exits(0);
        lab.ok(&["apply", "--no-restart"]);
        assert_eq!(contents(), before, "after kill {number}, {point}");
        lab.shell("mv notes notes-1.0 && mv notes-2.0 notes")
            .exits(0);
    }
    assert!(
        kills >= 4,
        "only {kills} kills came in the middle of the change"
    );
    assert!(lab.has("plugins/notes/becomes-a-folder/file"));
}

on_newest!(
    a_change_of_folder_that_is_killed_after_any_file_is_undone,
    |lab| kill_a_change_of_folder_at_each(lab, "after rename")
);

on_newest!(
    a_change_of_folder_that_is_killed_while_it_writes_any_file_is_undone,
    |lab| kill_a_change_of_folder_at_each(lab, "before rename")
);

in_ci!(
    each_profile_of_a_gateway_imports_its_own_folder,
    LATER,
    |lab| {
        write_plugin(lab, "notes", "1.0", "pass", "");
        lab.ok(&["install", "./notes"]);
        lab.enter_profile("work");
        write_plugin(lab, "work/notes", "2.0", "pass", "");
        lab.ok(&["install", "./work/notes"]);
        assert_eq!(lab.gateways(), 1);
        assert_eq!(lab.read("notes.loaded"), "2.0");
        assert_eq!(lab.read(lab.root().join("notes.loaded")), "1.0");
    }
);

in_ci!(a_folder_is_proven_in_hermes_s_plugin_host, LATER, |lab| {
    lab.append("config.yaml", "plugins:\n  isolation: host\n");
    for name in ["general", "memory", "language"] {
        lab.shape(name);
    }
    lab.ok(&["install", "./general", "./memory", "./language"]);
    let plugins = &lab.status()["plugins"];
    assert_eq!(
        plugins["general"]["provides"]["tools"],
        json!(["general_tool"])
    );
    assert_eq!(
        plugins["memory"]["provides"]["providers"],
        json!(["memory:remember"])
    );
    assert_eq!(plugins["language"]["provides"]["languages"], json!(["eo"]));
});

in_ci!(
    hermes_s_package_manager_leaves_a_folder_s_dependencies_to_us,
    LATER_INSTALLED,
    |lab| {
        Wheel::new("libx", "1.0").file("libx.py", "").save(lab);
        lab.declare(&format!("[index]\nfind-links = [{:?}]\n", lab.at("wheels")));
        write_plugin(lab, "notes", "1.0", "import libx", "");
        let project = "[project]\nname = 'notes'\nversion = '1.0'\ndependencies = ['libx']\n";
        lab.write(lab.at("notes/pyproject.toml"), project);
        lab.ok(&["install", "./notes"]);
        lab.shell("hermes pm repair").exits(0);
        assert_eq!(lab.config()["plugins"], json!({ "enabled": ["notes"] }));
        lab.ok(&["restart"]);
    }
);

in_ci!(
    a_copy_of_the_folder_works_where_hermesctl_is_not,
    NEWEST,
    |lab| {
        lab.shape("general");
        lab.ok(&["install", "./general", "--no-restart"]);
        let mut elsewhere = Lab::new(lab.version);
        assert!(elsewhere.install_by_hand(&lab.home.join("plugins/general"), ""));
        assert_eq!(elsewhere.registered(), lab.registered());
    }
);

on_newest!(a_folder_that_is_not_ours_needs_a_takeover, |lab| {
    write_plugin(lab, "notes", "1.0", "pass", "");
    let mut other = Lab::new(lab.version);
    other.without_auto_apply();
    other.ok(&["install", lab.at("notes").to_str().unwrap(), "--no-restart"]);
    let theirs = other.home.join("plugins/notes");
    let before = snapshot(&theirs);
    lab.ok(&["install", "openwolf", "--no-restart"]);
    for making in [
        format!("ln -s {theirs:?} ~/.hermes/plugins/notes"),
        format!("cp -R {theirs:?} ~/.hermes/plugins/notes"),
        "mkdir ~/.hermes/plugins/notes && cp -R notes ~/.hermes/plugins/notes/plugin".into(),
    ] {
        lab.shell(&making).exits(0);
        lab.refused(&["install", "./notes", "--no-restart"])
            .says("--takeover");
        lab.shell("rm -r ~/.hermes/plugins/notes").exits(0);
    }
    assert_eq!(snapshot(&theirs), before);
});

on_newest!(a_version_that_comes_and_goes_takes_no_file_with_it, |lab| {
    write_plugin(lab, "notes", "1.0", "pass", "");
    lab.write(lab.at("notes/prompts/first.txt"), "shipped");
    lab.ok(&["install", "./notes", "--no-restart"]);
    lab.write("plugins/notes/helper.py", "# mine\n");
    lab.shell("mv ~/.hermes/plugins/notes/prompts own && ln -s \"$PWD/own\" ~/.hermes/plugins/notes/prompts")
        .exits(0);
    let linked = snapshot(&lab.at("own"));

    let helper = lab.write(lab.at("notes/helper.py"), "# shipped\n");
    lab.write(lab.at("notes/prompts/first.txt"), "shipped again");
    lab.ok(&["apply", "--no-restart"]).says("is a link");
    assert_eq!(lab.read("plugins/notes/helper.py"), "# shipped\n");
    std::fs::remove_file(helper).unwrap();
    lab.ok(&["apply", "--no-restart"]);
    assert_eq!(lab.read("plugins/notes/helper.py"), "# mine\n");
    lab.ok(&["remove", "notes", "--no-restart"]);
    assert_eq!(snapshot(&lab.at("own")), linked);
});

on_newest!(a_second_takeover_keeps_the_newer_data, |lab| {
    write_plugin(lab, "notes", "1.0", "pass", "");
    lab.shell("mkdir ~/.hermes/plugins && cp -R notes ~/.hermes/plugins")
        .exits(0);
    let state = lab.write("plugins/notes/state.json", "old");
    let take_over = ["install", "./notes", "--takeover", "--no-restart"];
    lab.ok(&take_over);
    std::fs::remove_file(&state).unwrap();
    lab.write(&state, "new");
    lab.ok(&["remove", "notes", "--no-restart"]);
    lab.ok(&take_over);
    assert_eq!(lab.read(&state), "new");
});

on_newest!(a_provider_s_scripts_run_on_any_python, |lab| {
    let folder = lab.shape("memory");
    lab.write(folder.join("words.py"), "GREETING = 'hello'\n");
    let script = "#!/usr/bin/python3\nif __name__ == '__main__':\n    import words\n    print(words.GREETING)\n";
    lab.write_script(folder.join("greet.py"), script);
    lab.ok(&["install", "./memory", "--no-restart"]);
    lab.shell("~/.hermes/plugins/*/greet.py")
        .exits(0)
        .says("hello");
    lab.ok(&["apply", "--no-restart"]).never_says("restored");
});

in_ci!(a_tab_that_cannot_be_shown_is_not_healthy, NEWEST, |lab| {
    lab.without_auto_apply();
    let folder = lab.shape("dashboard").join("dashboard");
    let manifest = |script: &str| json!({ "name": "another-name", "entry": script }).to_string();
    lab.write(folder.join("manifest.json"), manifest("\u{1b}[2J"));
    let ran = lab.run(&["install", "./dashboard"]);
    ran.exits(5).says("it has no").never_says("\u{1b}");

    lab.write(folder.join("manifest.json"), manifest("dist/index.js"));
    lab.ok(&["apply"]);
    let config = lab.read("config.yaml");
    lab.write(
        "config.yaml",
        config.replace("plugins:\n", "plugins:\n  disabled: [another-name]\n"),
    );
    lab.run(&["status"]).exits(3).says("plugins.disabled");
});

in_ci!(
    a_general_plugin_that_offers_a_provider_unasked_leaves_the_user_s,
    LATER,
    |lab| {
        lab.append("config.yaml", "memory:\n  provider: holographic\n");
        let folder = lab.shape("memory");
        lab.write(
            folder.join("plugin.yaml"),
            "name: remember\nkind: standalone\n",
        );
        let code = lab.read(folder.join("__init__.py"));
        let code = code.replace("__name__.startswith(\"_hermes_user_memory.\")", "True");
        let hook = "    ctx.register_hook('pre_llm_call', lambda **_: None)\n";
        lab.write(folder.join("__init__.py"), code + hook);
        lab.ok(&["install", "./memory"]);
        assert_eq!(lab.config()["memory"]["provider"], "holographic");
    }
);
