//! The vocabulary of manifests, inputs, and copies that shadow a plugin.

use std::io::Write;
use std::process::Stdio;

use crate::support::*;

const HEAD: &str = "[package]\nname = \"acme-notes\"\n";

fn declare(lab: &Lab, wheel: &Wheel, manifest: &str) {
    lab.write("notes.toml", format!("{HEAD}{manifest}"));
    lab.declare(&format!(
        "[plugins.notes]\nwheel = {:?}\nmanifest = \"notes.toml\"\n",
        wheel.save(lab)
    ));
}

on_newest!(manifest_check_gives_the_line_and_column, |lab| {
    let cases = [
        (
            "[[chekcs]]\n",
            "line 3, column 3: unknown key `chekcs`",
            "did you mean `checks`?",
        ),
        (
            "[[env]]\nkey = \"A\"\nset = \"{hermes-hmoe}\"\n",
            "line 5, column 7: unknown name `hermes-hmoe`",
            "`hermes-home`",
        ),
        (
            "[[env]]\nkey = \"A\"\nset = 1\nwhen = \"!absent\"\n",
            "line 6, column 8: unknown name `absent`",
            "[inputs]",
        ),
        (
            "\n[[config]]\nkey = \"a\"\nset = 1\nunset = true\n",
            "line 4, column 1",
            "exactly one of",
        ),
        (
            "[inputs.n]\ntype = \"integer\"\ndefault = \"x\"\n",
            "line 3, column 9",
            "not of its type",
        ),
        (
            "[inputs.k]\nsecret = true\n[[checks]]\ntest.platform = \"p\"\nmessage = \"{k}\"\n",
            "line 7, column 11",
            "would be shown",
        ),
        (
            "[[checks]]\ntest.platfrom = \"p\"\nmessage = \"m\"\n",
            "line 4",
            "did you mean `platform`?",
        ),
        (
            "[[checks]]\ntest.platform = \"p\"\nmessage = \"m\"\ngrace = \"soon\"\n",
            "line 6",
            "not a time",
        ),
    ];
    for (text, place, why) in cases {
        let path = lab.write("m.toml", format!("{HEAD}{text}"));
        lab.run(&["manifest", "check", path.to_str().unwrap()])
            .exits(1)
            .says(place)
            .says(why);
    }
    assert_eq!(
        lab.ok(&["manifest", "show"]).stdout,
        "a2a-dm\naicq\nopenwolf\npsy\nyoooclaw\n"
    );
    let copy = lab.write(
        "copy.toml",
        lab.ok(&["manifest", "show", "psy-core-hermes"]).stdout,
    );
    lab.ok(&["manifest", "check", copy.to_str().unwrap()])
        .says("valid manifest for psy-core-hermes");
});

on_newest!(inputs_are_flags_variables_and_keys_in_the_file, |lab| {
    let manifest = "[inputs.folder]\nhelp = \"Where notes go\"\nvariable = \"NOTES_FOLDER\"\n\
        [inputs.count]\ntype = \"integer\"\ndefault = 3\n[inputs.loud]\ntype = \"boolean\"\n\
        [[config]]\nkey = \"notes.folder\"\nset = \"{folder}\"\n[[config]]\nkey = \"notes.count\"\nset = \"{count}\"\n\
        [[config]]\nkey = \"notes.modes\"\nadd = \"loud {{x} {count}\"\nwhen = [\"loud\", \"count!=3\"]\n";
    declare(lab, &notes("1.0", "pass"), manifest);
    lab.ok(&["install", "notes", "--help"])
        .says("--folder <VALUE>")
        .says("Where notes go [env: NOTES_FOLDER]")
        .says("--no-loud");
    lab.ok(&["install", "yoooclaw", "--help"])
        .says("--api-key <SECRET>")
        .says("--no-enable-app");
    lab.ok(&["install", "notes", "--no-restart", "--loud"]);
    assert_eq!(lab.config()["notes"], json!({"count": 3}));
    lab.env.insert("NOTES_FOLDER", "on: {count} #$(x)".into());
    lab.ok(&["install", "notes", "--no-restart", "--set", "notes.count=7"]);
    assert_eq!(
        lab.config()["notes"],
        json!({"count": 7, "folder": "on: {count} #$(x)", "modes": ["loud {x} 7"]})
    );
    assert!(
        lab.read("hermesctl.toml")
            .contains("inputs = { loud = true, count = 7, folder = \"on: {count} #$(x)\" }")
    );
    lab.refused(&["install", "notes", "--count", "many"])
        .says("`count`")
        .says("not a whole number");
    lab.refused(&["install", "notes", "--set", "cuont=1"])
        .says("did you mean `count`?");
    lab.run(&["install", "openwolf", "--folder", "x"]).exits(2);
});

on_newest!(
    a_missing_secret_is_asked_for_unechoed_and_then_kept,
    |lab| {
        declare(
            lab,
            &notes("1.0", "pass"),
            "[inputs.token]\nsecret = true\nrequired = true\n[[env]]\nkey = \"T\"\nset = \"{token}\"\n",
        );
        let mut piped = lab
            .hermesctl(&["apply"])
            .stdin(Stdio::piped())
            .stderr(Stdio::null())
            .spawn()
            .unwrap();
        let _ = piped.stdin.take().unwrap().write_all(b"not-an-answer\n");
        assert_eq!(piped.wait().unwrap().code(), Some(1));
        let screen = on_terminal(
            lab,
            &["apply", "--no-restart"],
            "notes token",
            "typed-canary",
        );
        assert!(!screen.contains("typed-canary"), "{screen}");
        assert!(on_terminal(lab, &["apply", "--no-restart", "-v"], "", "").contains("\u{1b}[32m"));
        lab.ok(&["apply", "--no-restart"]).says("Nothing to change");
        assert_eq!(lab.dotenv()["T"], "typed-canary");
        lab.env.insert("NO_COLOR", "1".into());
        assert!(!on_terminal(lab, &["apply", "--no-restart", "-v"], "", "").contains("\u{1b}[32m"));
    }
);

in_ci!(
    a_copy_that_appears_later_is_never_healthy_and_a_yes_moves_it_aside,
    NEWEST,
    |lab| {
        let venv = lab.own_hermes();
        lab.ok(&["install", "openwolf"]);
        let mut install = fixtures::uv();
        fixtures::run(
            install
                .args([
                    "pip",
                    "install",
                    "--no-index",
                    "openwolf-hermes",
                    "--find-links",
                ])
                .arg(fixtures::wheelhouse())
                .arg("--python")
                .arg(venv),
        );
        let status = lab
            .run(&["status", "--json"])
            .exits(3)
            .says("shadows it")
            .json();
        assert_eq!(status["plugins"]["openwolf"]["tier"], "installed");
        on_terminal(lab, &["apply"], "[y/N]", "y");
        lab.ok(&["status"]);

        lab.write("plugins/wolf-fork/plugin.yaml", "name: openwolf\n");
        lab.run(&["status"])
            .exits(3)
            .says("plugins/wolf-fork is also called `openwolf`");
        lab.ok(&["apply", "--takeover"]);
        lab.ok(&["remove", "openwolf", "--no-restart"]);
        assert!(lab.has("plugins/wolf-fork/plugin.yaml"));
    }
);

on_newest!(
    binaries_and_files_are_verified_installed_and_taken_away,
    |lab| {
        let program = "#!/bin/sh\necho tool\n";
        let server = Server::start(move |_, _| Reply::Page(program.into()));
        let platforms = ["linux-x64", "linux-arm64", "darwin-x64", "darwin-arm64"];
        let with = |hash: &str, listed: &str| {
            let artifacts: Value = platforms
                .iter()
                .map(|it| (*it, json!({"path": "tool", "sha256": listed})))
                .collect();
            let wheel = notes("1.0", "pass")
                .file("acme_notes/bin/tool", program)
                .file("acme_notes/SKILL.md", "# Notes\n");
            let wheel = wheel.file(
                "acme_notes/bin/list.json",
                &json!({"version": "7", "artifacts": artifacts}).to_string(),
            );
            let downloads: String = platforms
                .iter()
                .map(|it| {
                    format!(
                        "platforms.{it} = {{ url = \"{}/tool\", sha256 = \"{hash}\" }}\n",
                        server.url
                    )
                })
                .collect();
            let rest = "[[binaries]]\nchecksums = \"acme_notes/bin/list.json\"\npath = \"tools/{@version}/inner\"\n\
            [[files]]\npath = \"skills/notes/SKILL.md\"\nfrom = \"acme_notes/SKILL.md\"\n";
            declare(
                lab,
                &wheel,
                &format!("[[binaries]]\npath = \"{{user-home}}/tools/outer\"\n{downloads}{rest}"),
            );
        };
        let right = sha256(program.as_bytes());
        let wrong = "0".repeat(64);
        with(&wrong, &right);
        lab.refused(&["apply"]).says("/tool has the wrong sha256");
        with(&right, &wrong);
        lab.refused(&["apply"])
            .says("`acme_notes/bin/tool` differs from its hash");
        with(&right, &right);
        lab.ok(&["apply", "--no-restart"]);
        lab.write("tools/7/inner", "damaged");
        lab.ok(&["apply", "--no-restart"]).says("restored");
        for path in ["tools/7/inner", "../tools/outer"] {
            assert_eq!(
                fixtures::run(&mut lab.command(lab.home.join(path))),
                "tool\n"
            );
        }
        assert_eq!(lab.read("skills/notes/SKILL.md"), "# Notes\n");
        lab.ok(&["remove", "notes", "--no-restart"]);
        assert!(
            ["tools", "../tools", "skills"]
                .iter()
                .all(|it| !lab.has(it))
        );
    }
);

in_ci!(
    steps_are_judged_deferred_when_staged_and_undone,
    NEWEST,
    |lab| {
        let steps = "[[steps]]\nname = \"mark\"\ncommand.run = [\"touch\", \"marked; $x\"]\nundo.run = [\"rm\", \"marked; $x\"]\n\
        [[steps]]\nname = \"skip\"\ncommand.run = [\"false\"]\nif = { file = \"{hermes-home}/answer.json\", key = \"skip\", equals = false }\n\
        [[steps]]\nname = \"ask\"\ncommand.run = [\"cat\", \"answer.json\"]\ncommand.expect = { ok = true }\n";
        lab.write("answer.json", "{\"ok\": false}");
        declare(lab, &notes("1.0", "pass"), steps);
        lab.ok(&["plan"]).says("> mark\n").says("(irreversible)");
        lab.run(&["apply"])
            .exits(1)
            .says("cannot ask")
            .says("does not have ok = true");
        assert!(!lab.has("marked; $x") && !lab.has("plugins"));

        lab.ok(&["apply", "--no-restart"]);
        assert!(!lab.has("marked; $x"));
        lab.run(&["start"]).exits(4).says("cannot ask");
        assert!(!lab.has("marked; $x") && !lab.has("plugins"));
        lab.write("answer.json", "{\"ok\": true}");
        lab.ok(&["apply"]);
        assert!(lab.has("marked; $x"));
        lab.ok(&["remove", "notes"]);
        assert!(!lab.has("marked; $x"));
    }
);

on_both_in_ci!(http_command_and_log_checks_decide_the_fourth_tier, |lab| {
    // A check on loopback must not go to the proxy.
    lab.env.remove("NO_PROXY");
    let down = lab.home.join("down");
    let server = Server::start(move |_, _| {
        if down.exists() {
            Reply::Status(500)
        } else {
            Reply::Page(String::new())
        }
    });
    let check = |test: &str, name| {
        format!(
            "[[checks]]\ntest.{test}\nmessage = \"no {name}\"\nok = \"{name}\"\ngrace = \"2s\"\n"
        )
    };
    let http = format!("http = \"{}/health\"", server.url);
    let checks = check(&http, "server")
        + &check("command.run = [\"test\", \"-e\", \"notes.loaded\"]", "file")
        + &check("log.good = \"notes is up\"", "log");
    declare(
        lab,
        &notes(
            "1.0",
            "import logging; logging.getLogger('notes').warning('notes is %s', 'up')",
        ),
        &checks,
    );
    lab.ok(&["apply", "-v"]).says("✓ server, file, log");
    declare(lab, &notes("2.0", "pass"), &checks);
    lab.run(&["apply"])
        .exits(4)
        .says("is loaded, but not live")
        .says("no log");
    std::fs::remove_file(lab.home.join("notes.loaded")).unwrap();
    lab.run(&["status"]).exits(3).says("no file");
    lab.write("down", "");
    lab.run(&["status"]).exits(3).says("no server").says("500");
});
