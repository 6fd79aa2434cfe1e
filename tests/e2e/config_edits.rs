//! Edits to `config.yaml`, judged by PyYAML.

use std::os::unix::fs::MetadataExt;

use crate::support::*;

const SHAPES: &[&str] = &[
    "# above\nplugins:\n  # inside\n  enabled:  # beside\n    - tidy  # why\n    # last\n# below\nz: 1\n",
    "plugins:\n  disabled:\n  - radio\n  enabled:\n  - tidy\n",
    "plugins:\n  enabled:\n    - tidy\n\nz: 1\n",
    "plugins:\n    enabled:\n        - tidy\n\nz: 1\n",
    "plugins:\n  enabled: [tidy, 'b']  # flow\n",
    "plugins:\n  enabled: [\n    tidy,  # one\n    b,\n  ]\n",
    "plugins:\n  enabled: [\n  tidy,\n  b\n]\n",
    "plugins: {enabled: [tidy], other: 1}\n",
    "plugins:\n  enabled:\nz: 1\n",
    "plugins:\n  enabled: null  # none yet\n",
    "plugins:\n  enabled: ~\n",
    "plugins:\nz: 1\n",
    "plugins:  # nothing\n  # enabled: [a]\n",
    "plugins:\n  # above\n  enabled: []  # beside\n  # below\n",
    "plugins: {}\n",
    "plugins:\n  other: 1\nz: 1\n",
    "plugins:\n    other: 1\nz: 1\n",
    "z: 1\n",
    "text: |\n  one\n  two\n",
    "text: >-\n  one\n  two",
    "text: |+\n  one\n\n\n",
    "# only a comment\n",
    "# only a comment, unended",
    "",
    "{}\n",
    "---\n",
    "plugins:\r\n  enabled:\r\n    - tidy\r\nz: 1\r\n",
    "# windows\r\nz: 1\r\n",
    "\u{feff}a: 1\nplugins:\n  enabled:\n    - tidy\n",
    "plugins:\n  enabled:\n    - tidy",
    "---\nplugins:\n  enabled:\n    - tidy\n...\n",
    "%YAML 1.1\n---\nz: 1\n...\n",
    "base: &b {x: 1}\nuse: *b\nmerged:\n  <<: *b\n  y: 2\nplugins:\n  enabled: [tidy]\n",
    "plugins:\n  disabled:\n    - notes\n    # about radio\n    - radio\n",
    "plugins:\n  disabled:\n    - radio  # stays\n    - notes\nz: 1\n",
    "plugins:\n  disabled: [a, notes, b]\n",
    "plugins:\r\n  disabled:\r\n    - radio\r\n    - notes\r\n",
    "plugins:\n  disabled:\n    - notes\nz: 1\n",
    "plugins:\n  enabled: [a]\nz: 1\nplugins:\n  enabled: [b]\n  enabled: [tidy]\n",
    "\"plugins\":\n  'enabled':\n    - \"tidy\"\n",
    "名前: \"é😀\"  # 注\non: 010\nday: 2026-01-01\ntoken: ${ACME_KEY}\nplugins:\n  enabled: [tidy]\n",
    "  indented: 1\n  plugins:\n    other: 2\n",
];

fn comments(text: &str) -> Vec<&str> {
    text.lines()
        .filter_map(|line| Some(line.split_once('#')?.1))
        .collect()
}

on_both_in_ci!(
    every_shape_gets_the_right_value_and_comes_back_byte_for_byte,
    |lab| {
        let wheel = notes("1.0", "pass").save(lab);
        for shape in SHAPES {
            println!("shape {shape:?}");
            lab.write("config.yaml", shape);
            let mut expected = lab.config();
            let mut enabled = expected["plugins"]["enabled"]
                .as_array()
                .cloned()
                .unwrap_or_default();
            enabled.push("notes".into());
            expected["plugins"]["enabled"] = enabled.into();
            if let Some(Value::Array(disabled)) = expected["plugins"].get_mut("disabled") {
                disabled.retain(|name| name != "notes");
            }
            lab.ok(&["install", &wheel, "--no-restart"]);
            let edited = lab.read("config.yaml");
            assert_eq!(
                (lab.config(), comments(&edited)),
                (expected, comments(shape)),
                "{edited:?}"
            );
            assert_eq!(
                edited.starts_with('\u{feff}'),
                shape.starts_with('\u{feff}')
            );
            assert_eq!(
                edited.matches("\r\n").count(),
                if shape.contains('\r') {
                    edited.matches('\n').count()
                } else {
                    0
                }
            );
            let is_involved = |line: &&str| {
                ["plugins", "abled", "notes", "{}", "  b"]
                    .iter()
                    .any(|word| line.contains(word))
            };
            assert!(
                shape
                    .lines()
                    .filter(|line| !is_involved(line))
                    .all(|line| edited.lines().any(|it| it == line)),
                "{edited:?}"
            );
            lab.ok(&["remove", "acme-notes", "--no-restart"]);
            assert_eq!(lab.read("config.yaml"), *shape);
        }
    }
);

on_newest!(new_items_follow_the_files_own_style, |lab| {
    let cases = [
        (
            "plugins:\n  disabled:\n  - radio\n  enabled:\n  - tidy\n",
            "  - openwolf\n",
        ),
        (
            "plugins:\n    enabled:\n        - tidy\n",
            "        - openwolf\n",
        ),
        (
            "model:\n  default: x\n",
            "plugins:\n  enabled:\n    - openwolf\n",
        ),
    ];
    for (before, added) in cases {
        lab.write("config.yaml", before);
        lab.ok(&["install", "openwolf", "--no-restart"]);
        assert_eq!(lab.read("config.yaml"), format!("{before}{added}"));
        lab.ok(&["remove", "openwolf", "--no-restart"]);
    }
});

on_both!(awkward_values_and_keys_stay_what_they_are, |lab| {
    let texts = [
        "on",
        "No",
        "y",
        "null",
        "~",
        "",
        "010",
        "0x1F",
        "1_000",
        "12:30",
        "2026-01-01",
        "=",
        "<<",
        "1e3",
        ".inf",
        "a: b",
        "a #b",
        "- x",
        "[x]",
        "{x}",
        "*x",
        "&x",
        "!x",
        "%x",
        "@x",
        "it's \"q\"",
        "C:\\new",
        "two\nlines",
        " padded ",
        "é😀\u{2028}\u{85}\t",
    ];
    let by_key: serde_json::Map<_, _> = texts
        .iter()
        .map(|text| (text.to_string(), json!(text)))
        .collect();
    let values = json!({"list": texts, "keys": by_key, "int": -3, "float": 1e21, "tiny": 2.5e-9, "flag": false, "none": [], "rows": [{"a": [1]}]});
    lab.declare(
        &toml::to_string(
            &json!({"config": {"flow": values, "block": values, "fresh": {"deep": values}}}),
        )
        .unwrap(),
    );
    lab.write(
        "config.yaml",
        "flow: {keys: {k: 1}, list: [old]}\nblock:\n  int: 5  # was\n  keys:\n    k: 1\n  list:\n    - old\n",
    );
    lab.ok(&["apply", "--no-restart"]);
    let mut merged = values.clone();
    merged["keys"]["k"] = json!(1);
    assert_eq!(
        lab.config(),
        json!({"flow": merged, "block": merged, "fresh": {"deep": values}})
    );
    lab.ok(&["apply", "--no-restart"]).says("Nothing to change");
});

on_newest!(
    a_key_taken_out_gives_back_what_was_there_whatever_else_changed,
    |lab| {
        let original =
            "a: 'single'  # mine\nb: 0x1F\nday: 2026-01-01\nplugins:\n  enabled: [tidy]\n";
        lab.write("config.yaml", original);
        lab.declare(
            "[plugins.openwolf]\n[config]\na = 1\nb = 2\nday = 3\nnew.deep.key = 4\nkept = 5\n",
        );
        lab.ok(&["apply", "--no-restart"]);
        lab.write(
            "config.yaml",
            lab.read("config.yaml")
                .replace("openwolf]", "openwolf, mine]")
                + "# later\ntheirs: true\n",
        );
        lab.declare("[config]\nkept = 5\n");
        lab.ok(&["apply", "--no-restart"]);
        let theirs = original.replace("tidy", "tidy, mine");
        assert_eq!(
            lab.read("config.yaml"),
            format!("{theirs}kept: 5\n# later\ntheirs: true\n")
        );
        lab.declare("");
        lab.ok(&["apply", "--no-restart"]);
        assert_eq!(
            lab.read("config.yaml"),
            format!("{theirs}# later\ntheirs: true\n")
        );
    }
);

on_newest!(ownership_survives_hermes_rewriting_the_file, |lab| {
    lab.append(
        "config.yaml",
        "plugins:\n  enabled: [notes]  # mine already\n",
    );
    lab.ok(&[
        "install",
        "openwolf",
        &notes("1.0", "pass").save(lab),
        "--no-restart",
    ]);
    fixtures::run(
        lab.command("hermes")
            .args(["config", "set", "display.compact", "true"]),
    );
    assert!(!lab.read("config.yaml").contains('#'));
    lab.ok(&["apply", "--no-restart"]).says("Nothing to change");
    lab.ok(&["remove", "openwolf", "acme-notes", "--no-restart"]);
    assert_eq!(
        (
            &lab.config()["plugins"]["enabled"],
            &lab.config()["display"]["compact"]
        ),
        (&json!(["notes"]), &json!(true))
    );
});

on_both!(
    a_config_that_cannot_be_edited_safely_is_refused_with_its_line,
    |lab| {
        let bomb = (1..12).fold("a0: &a0 [x, x, x, x]\n".to_owned(), |text, n| {
            format!(
                "{text}a{n}: &a{n} [{}]\n",
                format!("*a{}, ", n - 1).repeat(9)
            )
        });
        let cases = [
            ("a: 1\nmodel: [oops\n", "line 2"),
            ("a:\n  b: 1\n c: 2\n", "line 3"),
            ("a:\n\tb: 1\n", "line 2"),
            ("a:\n\tb: 1\n", "a tab at its start"),
            ("a: \"open\n", "line 1"),
            ("a: 1\nb: *nothing\n", "line 2"),
            ("a: 1\n---\nb: 2\n", "line 2"),
            ("a: 1\nb: \u{1b}\n", "line 2"),
            ("- a list\n", "line 1"),
            ("a: !secret x\n", "line 1"),
            (
                "mine: &list [a]\nplugins:\n  enabled: *list\n",
                "`plugins.enabled` (line 3) shares its value",
            ),
            (
                "plugins:\n  enabled: &list [a]\nmine: *list\n",
                "`plugins.enabled` (line 2) shares its value",
            ),
            ("plugins:\n  - a\n", "`plugins` is not a mapping"),
            (&bomb, "limit of"),
            (&format!("a: {}", "[".repeat(5000)), "limit of"),
        ];
        for (text, why) in cases {
            lab.write("config.yaml", text);
            lab.refused(&["install", "openwolf"])
                .says("config.yaml")
                .says(why);
        }
        assert_eq!(lab.processes(), [""; 0]);
    }
);

on_newest!(an_enabled_that_is_no_list_is_repaired_in_the_open, |lab| {
    lab.declare("[plugins.openwolf]\n");
    let cases = [
        ("'[\"a\",\"b\"]'", json!(["a", "b", "openwolf"])),
        ("a", json!(["a", "openwolf"])),
        ("openwolf", json!(["openwolf"])),
        ("\"a, b\"", json!(["a", "b", "openwolf"])),
        ("true", json!(["openwolf"])),
        ("{a: true, b: false}", json!(["a", "openwolf"])),
    ];
    for (written, repaired) in cases {
        let text = format!("plugins:\n  enabled: {written}\n");
        lab.write("config.yaml", &text);
        lab.declare("[plugins.openwolf]\n");
        lab.run(&["plan", "--check"])
            .exits(3)
            .says("not a list")
            .says("also turns on");
        lab.ok(&["apply", "--no-restart"]);
        assert_eq!(lab.config()["plugins"]["enabled"], repaired);
        lab.ok(&["remove", "openwolf", "--no-restart"]);
        assert_eq!(lab.read("config.yaml"), text);
    }
});

on_newest!(
    placeholders_are_never_expanded_and_others_secrets_never_shown,
    |lab| {
        lab.env.insert("ACME_KEY", "canary-1".into());
        lab.append(
            "config.yaml",
            "plugins: {token: \"${ACME_KEY}\", api_key: sk-canary-2-secret}\n",
        );
        lab.declare("[plugins.openwolf]\n");
        lab.ok(&["plan"]).says("${ACME_KEY}").never_says("canary");
        lab.ok(&["apply", "-v"]).never_says("canary");
        assert!(lab.read("config.yaml").contains("\"${ACME_KEY}\""));
        for path in walk(&lab.home).iter().filter(|path| path.is_file()) {
            assert!(
                !String::from_utf8_lossy(&std::fs::read(path).unwrap()).contains("canary-1"),
                "{}",
                path.display()
            );
        }
    }
);

in_ci!(
    link_mode_and_owner_survive_apply_and_rollback,
    NEWEST,
    |lab| {
        let link = lab.home.join("config.yaml");
        let original = lab.read("config.yaml");
        let real = lab.write("../dots/h.yaml", &original);
        std::fs::remove_file(&link).unwrap();
        std::os::unix::fs::symlink("../dots/h.yaml", &link).unwrap();
        if std::os::unix::fs::chown(&real, Some(1234), Some(4321)).is_err() {
            skip("a file owned by another user needs root");
        }
        let identity = || {
            (
                link.read_link().unwrap(),
                mode(&real),
                real.metadata().map(|it| (it.uid(), it.gid())).unwrap(),
            )
        };
        set_mode(&real, 0o440);
        lab.refused(&["install", "openwolf"])
            .says("h.yaml is read-only");
        set_mode(&real, 0o640);
        let before = identity();
        lab.run(&["install", &notes("1.0", "raise OSError").save(lab)])
            .exits(4);
        assert_eq!((identity(), lab.read(&real)), (before.clone(), original));
        lab.ok(&["install", "openwolf", "--no-restart"]);
        assert_eq!(
            (identity(), &lab.config()["plugins"]["enabled"]),
            (before, &json!(["openwolf"]))
        );
    }
);

on_newest!(
    a_secret_under_config_is_never_shown_and_makes_the_file_private,
    |lab| {
        set_mode(lab.home.join("config.yaml"), 0o644);
        lab.declare(
        "[config]\nmodel.api_key = \"sk-canary-one\"\nproviders = [{ name = \"p\", api_key = \"sk-canary-two\" }]\n",
    );
        lab.ok(&["plan"]).never_says("canary");
        lab.ok(&["apply", "--no-restart"]).never_says("canary");
        assert_eq!(
            (
                &lab.config()["providers"][0]["api_key"],
                mode(lab.home.join("config.yaml"))
            ),
            (&json!("sk-canary-two"), 0o600)
        );

        lab.append("config.yaml", "added_token: their-own-secret\n");
        lab.declare("");
        lab.ok(&["apply", "--no-restart"]);
        assert_eq!(
            mode(lab.home.join("config.yaml")),
            0o600,
            "it has gained a secret that is not ours"
        );
    }
);

on_newest!(what_pasting_leaves_in_a_file_is_named, |lab| {
    let manifest = "[package]\nname = \"openwolf-hermes\"\n[[json]]\nfile = \"a.json\"\nkey = \"a\"\nset = 1\n";
    lab.declare("[plugins.openwolf]\nmanifest = \"a.toml\"\n");
    lab.write("a.toml", manifest);
    lab.write("a.json", "{}");
    for (name, text, cause) in [
        (
            "hermesctl.toml",
            "```toml\nschema = 1\n```\n",
            "a Markdown fence",
        ),
        (
            "hermesctl.toml",
            "schema = \"1\"\n",
            "expected a whole number",
        ),
        (
            "hermesctl.toml",
            "[plugins.a]\npackage = \"\"\n",
            "the name of its package is empty",
        ),
        (
            "a.toml",
            "[package]\nname = \"\"\n",
            "line 2, column 8: `name` is empty",
        ),
        ("config.yaml", "```yaml\na: 1\n```\n", "a Markdown fence"),
        (
            "config.yaml",
            "a: 1\nb:\n  c:\u{a0}\"x\"  # why\n  d: 1\n",
            "a no-break or wide space",
        ),
        ("a.json", "// mine\n{}", "JSON has no comments"),
        ("a.json", "{\"b\": NaN}", "JSON has no NaN"),
        ("a.json", "{“b”: 1}", "curly quotes"),
    ] {
        let sound = lab.read(name);
        lab.write(name, text);
        lab.refused(&["apply", "--no-restart"])
            .says(name)
            .says(cause);
        lab.write(name, sound);
    }
});

in_ci!(
    a_long_config_is_edited_and_given_back_around_an_edit_by_hand,
    NEWEST,
    |lab| {
        let commands: String = (0..20_000)
            .map(|n| format!("  command{n}:\n    run: echo {n:080}  # note\n"))
            .collect();
        let original = format!(
            "{}first: &a 1\nquick_commands:\n{commands}plugins:\n  enabled: [mine]\nlast: *a\n",
            lab.read("config.yaml")
        );
        assert!(original.len() > 2 << 20);
        lab.write("config.yaml", &original);
        lab.declare("[config]\nplugins.notes.folder = 'here'\ndisplay.compact = true\n");
        lab.ok(&["apply", "--no-restart"])
            .says("display.compact = true");
        let written = lab.read("config.yaml");
        let expected = original.replace("[mine]\n", "[mine]\n  notes:\n    folder: here\n")
            + "display:\n  compact: true\n";
        assert!(written == expected);
        assert!(lab.read("hermesctl/.env/package.json/ledger.json").len() < 10_000);

        let by_hand = |text: &str| {
            text.replace("command7:", "seventh:")
                .replace("[mine]", "[mine, more]")
        };
        lab.write("config.yaml", by_hand(&written));
        lab.declare("");
        lab.ok(&["apply", "--no-restart"]);
        assert!(lab.read("config.yaml") == by_hand(&original));
    }
);
