//! Each shape of plugin gives Hermes the same under hermesctl as when it is installed by hand.

use std::collections::BTreeSet;

use crate::support::*;

/// A folder of `tests/shapes`, the plugin's folder in it, its label, and the first Hermes in our
/// tests that loads it.
const SHAPES: [(&str, &str, &str, &str); 13] = [
    ("general", "", "general", OLDEST),
    ("platform", "", "platform", OLDEST),
    ("memory", "", "memory", OLDEST),
    ("two-kinds", "", "two-kinds", OLDEST),
    ("model", "", "model", OLDEST),
    ("context", "", "context", OLDEST),
    ("cron", "", "cron", NEWEST),
    ("dashboard", "", "dashboard-only", OLDEST),
    ("desktop-pane", "", "desktop-pane", OLDEST),
    ("language", "", "language", LATER),
    ("portable", "", "portable", LATER),
    (
        "for-many-agents",
        ".hermes-plugin",
        "for-many-agents",
        OLDEST,
    ),
    ("family", "member", "member", OLDEST),
];

/// Installs each shape that this Hermes loads. Gives what Hermes finds when that is done by hand.
fn install_both_ways(lab: &Lab) -> BTreeSet<String> {
    let mut by_hand = Lab::new(lab.version);
    let baseline = by_hand.registered();
    let mut arguments = vec!["install".to_owned()];
    for (name, inner, _, first_hermes) in SHAPES {
        let checkout = lab.shape(name);
        if lab.version < first_hermes {
            lab.refused(&["install", checkout.to_str().unwrap()])
                .says(&format!("which Hermes {} does not load", lab.version));
            continue;
        }
        assert!(by_hand.install_by_hand(&checkout, inner));
        let named = if inner.starts_with('.') { "" } else { inner };
        arguments.push(checkout.join(named).display().to_string());
    }
    lab.ok(&Vec::from_iter(arguments.iter().map(String::as_str)));
    let expected = by_hand.registered();
    assert_eq!(lab.registered(), expected);
    &expected - &baseline
}

on_all_in_ci!(
    every_shape_is_found_as_by_hand_and_proven_by_what_it_provides,
    |lab| {
        let added = install_both_ways(lab);
        let status = lab.status();
        // A label, a list of what it provides, a name in that, and the line that Hermes's own code gives.
        let evidence = [
            ("general", "tools", "general_tool", "tool general_tool"),
            ("general", "skills", "greet", "skill general:greet"),
            (
                "general",
                "dashboard_tabs",
                "general-tab",
                "dashboard-route general-tab /where",
            ),
            (
                "memory",
                "providers",
                "memory:remember",
                "memory remember available",
            ),
            (
                "two-kinds",
                "hooks",
                "post_tool_call",
                "hook post_tool_call",
            ),
            ("model", "providers", "model:Shaped-Model", "model shaped"),
            ("cron", "providers", "cron:clock", "cron clock available"),
            (
                "dashboard-only",
                "dashboard_tabs",
                "dashboard-only",
                "dashboard-tab dashboard-only",
            ),
            (
                "desktop-pane",
                "desktop_parts",
                "desktop-pane",
                "desktop-part",
            ),
            ("language", "languages", "eo", "language eo"),
            ("portable", "skills", "wave", "mcp-server"),
            (
                "for-many-agents",
                "skills",
                "plan",
                "skill for-many-agents:plan",
            ),
            ("member", "tools", "member_tool", "tool member_tool"),
        ];
        for (label, list, name, line) in evidence {
            if SHAPES.iter().any(|it| it.2 == label && lab.version < it.3) {
                continue;
            }
            let provided = status["plugins"][label]["provides"][list].as_array();
            assert!(
                provided.unwrap().contains(&json!(name)),
                "{label}: {status:#}"
            );
            // 0.14 has a dashboard only with an extra.
            let can_be_asked = lab.version != OLDEST || !line.starts_with("dashboard");
            assert!(
                !can_be_asked || added.iter().any(|it| it.starts_with(line)),
                "{line}: {added:#?}"
            );
        }
        assert!(added.contains("platform shaped") && added.contains("context-engine shaped"));
        if lab.version != OLDEST {
            assert!(
                lab.read("logs/gateway.log")
                    .contains("the platform says hello")
            );
        }

        // What the user has to choose is not said to be in use.
        lab.ok(&["status"])
            .says("add `engine = \"shaped\"` under [config.context]")
            .says("memory.provider is `remember`");
        lab.ok(&["apply"]).says("Nothing to change");
    }
);

on_both_in_ci!(every_shape_rolls_back_and_leaves_nothing_behind, |lab| {
    rolls_back_and_leaves_nothing(lab)
});

in_ci!(every_shape_rolls_back_repeated_on_later, LATER, |lab| {
    rolls_back_and_leaves_nothing(lab)
});

fn rolls_back_and_leaves_nothing(lab: &Lab) {
    let config = lab.read("config.yaml");
    install_both_ways(lab);
    let registered = lab.registered();
    let files = || {
        let mut files = snapshot(&lab.home.join("plugins"));
        files.retain(|path, _| {
            !path.ends_with("files.json") && !path.to_string_lossy().contains("__pycache__")
        });
        files
    };
    let before = files();

    for (name, inner, ..) in SHAPES {
        lab.write(lab.at(name).join(inner).join("news/2.0.txt"), "new");
    }
    let code = lab.at("family/member/__init__.py");
    lab.write(
        &code,
        lab.read(&code) + "    raise OSError('no folder set')\n",
    );
    lab.run(&["apply"])
        .exits(4)
        .says("OSError: no folder set (member/member/__init__.py:");
    assert_eq!(files(), before);
    assert_eq!(lab.registered(), registered);

    lab.ok(&["uninstall"]);
    assert_eq!(lab.read("config.yaml"), config);
    assert!(!lab.has("plugins") && !lab.has("plugin-leftovers"));
}

in_ci!(
    a_plugin_that_gives_hermes_nothing_is_not_called_healthy,
    LATER,
    |lab| {
        let portable = lab.shape("portable");
        lab.write(portable.join("plugin.json"), r#"{"name": "portable"}"#);
        lab.run(&["install", "./portable"])
            .exits(4)
            .says("Hermes finds nothing in it");

        let language = lab.shape("language");
        std::fs::remove_dir_all(language.join("locales")).unwrap();
        lab.run(&["install", "./language"]).exits(4);

        let dashboard = lab.shape("dashboard");
        lab.write(
            dashboard.join("dashboard/api.py"),
            "import absent_package\n",
        );
        lab.run(&["install", "./dashboard"])
            .exits(1)
            .says("which package has `absent_package`");
        assert!(!lab.has("plugins/portable") && !lab.has("plugins/language"));
    }
);

on_both_in_ci!(
    a_wheel_of_two_kinds_leaves_the_user_s_memory_provider,
    |lab| {
        let provider = lab.read(lab.shape("two-kinds").join("provider.py"));
        let wheel = notes(
            "1.0",
            "ctx.register_hook('pre_tool_call', lambda **_: None)",
        )
        .file("acme_notes/memory.py", &provider)
        .entry_point(
            "hermes_agent.memory_providers",
            "notes",
            "acme_notes.memory",
        )
        .save(lab);
        lab.append("config.yaml", "memory:\n  provider: holographic\n");
        lab.ok(&["install", &wheel])
            .says("add `provider = \"notes\"` under [config.memory]");
        assert_eq!(lab.config()["memory"]["provider"], "holographic");
        assert_eq!(lab.read("notes.loaded"), "1.0");

        // With none of the user's, it is chosen.
        lab.write(
            "config.yaml",
            lab.read("config.yaml").replace("holographic", "''"),
        );
        lab.ok(&["apply"]);
        assert!(lab.registered().contains("memory two-kinds available"));
        assert_eq!(
            lab.status()["plugins"]["acme-notes"]["provides"]["providers"],
            json!(["memory:notes"])
        );
    }
);

in_ci!(
    a_wheel_brings_its_dashboard_its_commands_and_its_note,
    NEWEST,
    |lab| {
        Wheel::new("libx", "1.0").file("libx.py", "").save(lab);
        lab.declare(&format!("[index]\nfind-links = [{:?}]\n", lab.at("wheels")));
        let api =
            "import libx\n".to_owned() + &lab.read(lab.shape("dashboard").join("dashboard/api.py"));
        let wheel = notes("1.0", "pass")
            .requires("libx")
            .file(
                "acme_notes/dashboard/manifest.json",
                r#"{"name": "notes", "entry": "a.js", "api": "api.py"}"#,
            )
            .file("acme_notes/dashboard/a.js", "// The tab.")
            .file("acme_notes/dashboard/api.py", &api)
            .file("acme_notes/after-install.md", "Run `notes-setup`.\u{1b}[2J")
            .file(
                "acme_notes/setup.py",
                "import libx\ndef main(): print('set up')",
            )
            .entry_point("console_scripts", "notes-setup", "acme_notes.setup:main");
        lab.ok(&["install", &wheel.save(lab)])
            .says("| Run `notes-setup`.")
            .never_says("\u{1b}[2J");
        assert!(lab.registered().contains("dashboard-route notes /where"));
        let command = lab.at("user/.local/bin/notes-setup");
        assert_eq!(fixtures::run(&mut lab.command(&command)), "set up\n");
        lab.ok(&["apply"]).never_says("notes-setup`");

        lab.ok(&["remove", "acme-notes", "--no-restart"]);
        assert!(!lab.has(&command) && !lab.has("plugins"));
    }
);

in_ci!(
    a_wheel_that_only_carries_a_folder_installs_that_folder,
    NEWEST,
    |lab| {
        let code = "import acme_tool\ndef register(ctx): ctx.register_hook('pre_tool_call', acme_tool.hook)\n";
        let wheel = Wheel::new("acme-tool", "1.0")
            .file("acme_tool/__init__.py", "def hook(**_): pass\n")
            .file("acme_tool/for-hermes/plugin.yaml", "name: tool\n")
            .file("acme_tool/for-hermes/__init__.py", code)
            .file("acme_tool/tests/sample/plugin.yaml", "name: sample\n")
            .file("acme_tool/tests/sample/__init__.py", code);
        lab.ok(&["install", &wheel.save(lab)]);
        assert_eq!(lab.config()["plugins"]["enabled"], json!(["tool"]));
        assert!(lab.registered().contains("hook pre_tool_call 1"));
    }
);

on_all_in_ci!(
    a_package_with_a_plugin_in_a_subfolder_is_whichever_this_hermes_loads,
    |lab| {
        let checkout = lab.shape("for-many-agents");
        let package = lab.read(lab.shape("portable").join("plugin.json"));
        lab.write(
            checkout.join("plugin.json"),
            package.replace("portable", "for-many-agents"),
        );
        lab.ok(&["install", "./for-many-agents", "--no-restart"]);
        let mut by_hand = Lab::new(lab.version);
        assert!(by_hand.install_by_hand(&checkout, ""));
        let registered = by_hand.registered();
        assert!(
            registered
                .iter()
                .any(|line| line.starts_with("skill") && line.contains(":plan"))
        );
        assert_eq!(lab.registered(), registered);
    }
);
