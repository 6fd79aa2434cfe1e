//! The two promises: what the first release answered is still answered, and what it stored still
//! opens.
//!
//! `tests/released/v1` holds what commit 584a1d0 wrote. `record_the_first_release` made it, and is
//! run by hand.

use std::collections::BTreeMap;
use std::path::{Path, PathBuf};

use base64::prelude::*;

use crate::support::*;

/// The plugin that the fixtures were recorded with. They hold its hash, so its text must not change.
fn notes(version: &str, body: &str) -> Wheel {
    let code = format!(
        "import os, pathlib, sys, threading, time\n\
         HOME = pathlib.Path(os.environ.get('HERMES_HOME') or pathlib.Path.home() / '.hermes')\n\
         def register(ctx):\n    {}\n    (HOME / 'notes.loaded').write_text('{version}')\n",
        body.replace('\n', "\n    ")
    );
    Wheel::new("acme-notes", version)
        .plugin("notes", "acme_notes")
        .file("acme_notes/__init__.py", &code)
}

const TOKEN: &str = "token-of-the-first-release";
const MANIFEST: &str = r#"schema = 1
[package]
name = "acme-notes"
[inputs.token]
help = "A token"
secret = true
required = true
[[env]]
key = "NOTES_TOKEN"
set = "{token}"
[[json]]
file = "{user-home}/.notes/settings.json"
key = "token"
set = "{token}"
[[checks]]
test.hooks = "notes"
message = "it has no hook"
ok = "hooked"
"#;
const HOOK: &str = "ctx.register_hook('pre_tool_call', lambda **_: None)";
/// Fields whose values differ from run to run, so that only their types are promised.
const VOLATILE: [&str; 9] = [
    "pid",
    "generation",
    "proven",
    "at",
    "time",
    "text",
    "lines",
    "findings",
    "path",
];
/// Fields that hold sentences for people.
const PROSE: [&str; 6] = [
    "message",
    "hint",
    "error",
    "reason",
    "pending_reason",
    "diffs",
];

fn fixture(name: &str) -> PathBuf {
    Path::new(env!("CARGO_MANIFEST_DIR"))
        .join("tests/released/v1")
        .join(name)
}

/// Uses every stored format, and gives each command's exit code and JSON answer.
fn live_through_a_release(lab: &mut Lab) -> BTreeMap<String, Value> {
    lab.without_auto_apply();
    lab.write(".env", "MINE=my-own-value\nNOTES_TOKEN=my-earlier-token\n");
    lab.write(lab.at("notes.toml"), MANIFEST);
    lab.write(lab.at("tidy/plugin.yaml"), "name: tidy\n");
    lab.write(lab.at("tidy/__init__.py"), "def register(ctx): pass\n");
    let build = |version, body| lab.build(&notes(version, body), &["--manifest", "notes.toml"]);
    let [first, second, bad] = [
        build("1.0", HOOK),
        build("2.0", HOOK),
        build("3.0", "raise OSError('no')"),
    ];
    let mut answers = BTreeMap::new();
    let mut ask = |line: &str| {
        let words: Vec<&str> = line.split(' ').chain(["--json"]).collect();
        let ran = lab.run(&words);
        let name = format!("{:02} {}", answers.len(), words[..2].join(" "));
        answers.insert(name, json!({ "exit": ran.code, "answer": ran.json() }));
    };
    let publish = |out| {
        format!("release publish {out} --to store --key key --base-url http://127.0.0.1:9/notes")
    };
    ask("status");
    ask("apply");
    lab.keygen();
    let key = lab
        .read(lab.at("key.pub"))
        .lines()
        .last()
        .unwrap()
        .to_owned();
    ask(&publish(&first));
    ask(&format!(
        "install --channel ./store --public-key {key} --no-follow --token {TOKEN}"
    ));
    ask("install ./tidy");
    ask(&publish(&second));
    ask("update");
    ask("apply");
    ask("rollback");
    ask("plan --check");
    ask("apply --no-restart");
    ask("start");
    ask("update");
    ask(&publish(&bad));
    ask("update");
    for line in [
        "status",
        "status --all-profiles",
        "doctor",
        "history",
        "lock",
        "autostart status",
        "restart",
    ] {
        ask(line);
    }
    ask("release rollback --to store --key key");
    ask("release verify store --key key");
    ask("logs --keyword stopping --limit 1");
    ask("stop");
    ask("status");
    answers
}

/// Fails unless `now` has every field of `promised`, with the same value. It may have more.
fn assert_keeps(promised: &Value, now: &Value, place: &str) {
    let field = place.rsplit('.').next().unwrap();
    let is_loose = VOLATILE.contains(&field) || (PROSE.contains(&field) && !promised.is_object());
    match (promised, now) {
        (Value::Array(promised), Value::Array(now)) if is_loose => {
            let keys = |items: &[Value]| {
                items
                    .first()?
                    .as_object()
                    .map(|it| it.keys().cloned().collect::<Vec<_>>())
            };
            let kept = keys(now).unwrap_or_default();
            assert!(
                keys(promised)
                    .into_iter()
                    .flatten()
                    .all(|key| kept.contains(&key)),
                "{place}"
            );
        }
        _ if is_loose => assert_eq!(
            std::mem::discriminant(promised),
            std::mem::discriminant(now),
            "{place}"
        ),
        (Value::Object(promised), Value::Object(now)) => {
            for (key, value) in promised {
                let place = format!("{place}.{key}");
                assert_keeps(
                    value,
                    now.get(key).unwrap_or_else(|| panic!("{place} is gone")),
                    &place,
                );
            }
        }
        (Value::Array(promised), Value::Array(now)) if promised.len() == now.len() => {
            promised
                .iter()
                .zip(now)
                .for_each(|(promised, now)| assert_keeps(promised, now, place));
        }
        _ => assert_eq!(promised, now, "{place}"),
    }
}

/// What differs between machines, and the names that stand for it in the fixtures.
fn local_words(lab: &Lab) -> Vec<(&'static str, String)> {
    let mut python = lab.command(lab.venv().join("bin/python"));
    let abi = fixtures::run(python.args([
        "-c",
        "import sys; print('cp%d%d' % sys.version_info[:2], end='')",
    ]));
    vec![
        ("@LAB@", lab.dir.display().to_string()),
        (
            "@LAB-URL@",
            lab.dir.display().to_string().replace(' ', "%20"),
        ),
        ("@FIXTURES@", fixtures::root().display().to_string()),
        ("@ABI@", abi),
    ]
}

fn portable(lab: &Lab, text: &str) -> String {
    local_words(lab)
        .iter()
        .fold(text.to_owned(), |text, (name, word)| {
            text.replace(word, name)
        })
}

/// Lays out the files that the first release left, in this lab.
fn restore(lab: &Lab) {
    let stored = std::fs::read_to_string(fixture("files.json")).unwrap();
    let stored = local_words(lab)
        .iter()
        .fold(stored, |text, (name, word)| text.replace(name, word));
    for (path, file) in serde_json::from_str::<BTreeMap<String, Value>>(&stored).unwrap() {
        let bytes = match file["text"].as_str() {
            Some(text) => text.as_bytes().to_vec(),
            None => BASE64_STANDARD
                .decode(file["base64"].as_str().unwrap())
                .unwrap(),
        };
        set_mode(
            lab.write(lab.at(&path), bytes),
            file["mode"].as_u64().unwrap() as u32,
        );
    }
}

#[test]
#[ignore = "it rewrites the fixtures, with the program that HERMESCTL_TEST_RELEASED names"]
fn record_the_first_release() {
    in_lab(NEWEST, |lab| {
        lab.program = released_program();
        let answers = live_through_a_release(lab);
        lab.write(
            lab.at("packed/hermesctl.toml"),
            "[plugins.tidy]\npath = \"../tidy\"\n",
        );
        lab.ok(&[
            "bundle",
            "-f",
            "packed/hermesctl.toml",
            "--out",
            "bundle.zip",
        ]);
        // A staged change leaves a journal.
        lab.append("hermesctl.toml", "[config.notes]\ndepth = 2\n");
        lab.ok(&["apply", "--no-restart"]);

        let ours = [
            "config.yaml",
            ".env",
            "hermesctl.toml",
            "pylock.hermesctl.toml",
            "hermesctl",
            "plugins",
            "hooks",
        ];
        let outside = [
            "store",
            "key.pub",
            "notes.toml",
            "tidy",
            "bundle.zip",
            "user/.notes",
            "user/.local/state/hermesctl",
        ];
        let roots = ours
            .map(|name| lab.home.join(name))
            .into_iter()
            .chain(outside.map(|name| lab.at(name)));
        let is_stored = |path: &PathBuf| {
            path.is_file() && !path.iter().any(|it| it == "__pycache__" || it == "logs")
        };
        let mut files = BTreeMap::new();
        for path in roots.flat_map(|root| walk(&root)).filter(is_stored) {
            let file = match String::from_utf8(std::fs::read(&path).unwrap()) {
                Ok(text) => json!({ "mode": mode(&path), "text": text }),
                Err(error) => {
                    json!({ "mode": mode(&path), "base64": BASE64_STANDARD.encode(error.as_bytes()) })
                }
            };
            files.insert(path.strip_prefix(&lab.dir).unwrap().to_owned(), file);
        }
        for (name, content) in [
            ("answers.json", json!(answers)),
            ("files.json", json!(files)),
        ] {
            lab.write(fixture(name), portable(lab, &format!("{content:#}\n")));
        }
    });
}

on_newest!(every_answer_of_the_first_release_is_still_given, |lab| {
    let promised =
        serde_json::from_str(&std::fs::read_to_string(fixture("answers.json")).unwrap()).unwrap();
    let answers = json!(live_through_a_release(lab));
    assert_keeps(
        &promised,
        &serde_json::from_str(&portable(lab, &answers.to_string())).unwrap(),
        "answers",
    );
});

on_newest!(a_home_of_the_first_release_opens_whole, |lab| {
    lab.without_auto_apply();
    restore(lab);
    let events = lab.read_json("hermesctl/history.json")["events"].clone();
    assert_keeps(
        &events,
        &lab.ok(&["history", "--json"]).json()["events"],
        "events",
    );
    lab.ok(&["manifest", "check", "notes.toml"]);
    lab.ok(&["release", "verify", "store", "--public-key", "key.pub"]);

    // The staged generation is proven as it stands, and the first release's own Python loads it.
    lab.ok(&["start"]).says("replace those keys");
    assert_eq!(
        (lab.read("notes.loaded"), &lab.config()["notes"]["depth"]),
        ("2.0".into(), &json!(2))
    );
    let lock = lab.read("pylock.hermesctl.toml");
    lab.ok(&["apply", "--locked"]);
    assert_eq!(
        (
            lab.read("pylock.hermesctl.toml"),
            &lab.dotenv()["NOTES_TOKEN"]
        ),
        (lock, &json!(TOKEN))
    );
    let oldest = events[0]["generation"].as_str().unwrap();
    lab.ok(&["rollback", oldest]);
    assert_eq!(lab.read("notes.loaded"), "1.0");

    lab.ok(&["uninstall"]);
    assert_eq!(
        lab.read(".env"),
        "MINE=my-own-value\nNOTES_TOKEN=my-earlier-token\n"
    );
    assert!(!lab.has("../.notes/settings.json") && lab.config()["plugins"].is_null());
});

on_newest!(
    a_journal_of_the_first_release_is_undone_after_the_move,
    |lab| {
        lab.without_auto_apply();
        restore(lab);
        let ledger = |lab: &Lab| lab.read("hermesctl/.env/package.json/ledger.json");
        lab.ok(&["lock"]);
        assert!(ledger(lab).contains("depth"));
        let mut journal = lab.read_json(JOURNAL);
        journal["running"] = std::mem::replace(&mut journal["staged"], json!([]));
        lab.write(JOURNAL, journal.to_string());
        lab.run(&["status"]).says("undoing it");
        assert!(
            lab.config()["notes"].is_null()
                && !ledger(lab).contains("depth")
                && !lab.has("hermesctl/ledger.json")
        );
    }
);

on_newest!(
    the_move_of_the_secrets_survives_a_kill_at_each_file,
    |lab| {
        lab.without_auto_apply();
        for number in 1..=3 {
            let _ = std::fs::remove_dir_all(lab.home.join("hermesctl"));
            restore(lab);
            Ran::of(
                lab.hermesctl(&["lock"])
                    .env("HERMESCTL_FAIL_AT", format!("kill {number} migrate")),
            )
            .says("fail point");
            lab.ok(&["lock"]);
            assert!(lab.read(SECRETS).contains(TOKEN) && !lab.has("hermesctl/secrets.json"));
            lab.ok(&["uninstall"]);
            assert_eq!(lab.dotenv()["NOTES_TOKEN"], "my-earlier-token");
        }
    }
);

on_newest!(a_bundle_of_the_first_release_applies, |lab| {
    restore(lab);
    let other = Lab::new(NEWEST);
    let answer = other
        .ok(&["apply", lab.at("bundle.zip").to_str().unwrap(), "--json"])
        .json();
    assert_eq!(answer["plugins"]["tidy"]["tier"], "loaded");
});

in_ci!(
    a_supervisor_of_the_first_release_is_replaced_and_its_gateway_kept_up,
    NEWEST,
    |lab| {
        lab.program = released_program();
        lab.env.insert("GIVEN", TOKEN.into());
        lab.declare("[plugins.openwolf]\n[env]\nNOTES_TOKEN = { env = \"GIVEN\" }\n");
        lab.ok(&["apply"]);
        let supervisor = lab.supervisor();
        let gateway = lab.gateway();

        lab.program = PROGRAM.into();
        lab.ok(&["start"]).says("replace those keys");
        assert!(
            !is_alive(supervisor) && lab.healthy() == gateway && !lab.has("hermesctl/secrets.json")
        );
        signal(gateway, rustix::process::Signal::KILL);
        lab.replaced(gateway);
        assert_eq!(lab.dotenv()["NOTES_TOKEN"], TOKEN);
    }
);

in_ci!(
    a_supervisor_of_the_first_release_that_cannot_be_replaced_keeps_working,
    NEWEST,
    |lab| {
        lab.program = released_program();
        lab.declare("[supervisor]\nautostart = false\nauto-apply = false\n[plugins.openwolf]\n");
        lab.ok(&["apply", "--no-restart"]);
        let supervisor = lab.spawn(&mut lab.hermesctl(&["run", "-q"]));
        wait_until("it is proven", || !lab.has("hermesctl/journal.json"));

        lab.program = PROGRAM.into();
        lab.declare(
            &lab.read("hermesctl.toml")
                .replace("autostart", "probation = \"1m\"\nautostart"),
        );
        lab.ok(&["install", &notes("1.0", "pass").save(lab)])
            .says("runs an older hermesctl");
        let gateway = lab.gateway();
        signal(gateway, rustix::process::Signal::KILL);
        lab.replaced(gateway);
        assert_eq!(lab.supervisor(), supervisor);
    }
);

in_ci!(
    a_folder_of_the_first_release_moves_over_with_what_it_wrote,
    NEWEST,
    |lab| {
        let body = "with open(HERE / 'starts.log', 'a') as log: log.write((HERE / 'settings.txt').read_text())";
        write_plugin(lab, "acme/notes.git", "1.0", body, "");
        lab.write(lab.at("acme/notes.git/settings.txt.example"), "default\n");
        commit(lab, "v1");
        lab.declare("[supervisor]\nauto-apply = false\n");
        let program = std::mem::replace(&mut lab.program, released_program());
        lab.ok(&["install", "acme/notes"]);
        let mut files = walk(&lab.home.join("hermesctl/sites")).into_iter();
        lab.write(
            files
                .find(|path| path.ends_with("notes/settings.txt"))
                .unwrap(),
            "mine\n",
        );
        let lock = lab.read("pylock.hermesctl.toml");

        lab.program = program;
        lab.ok(&["apply", "--locked", "--offline"])
            .says("with its settings and data");
        assert_eq!(lab.read("plugins/notes/starts.log"), "default\nmine\n");
        assert_eq!(lab.read("plugins/notes/about.py"), "VERSION = '1.0'\n");
        assert_eq!(lab.read("pylock.hermesctl.toml"), lock);

        // The way back to that release's generation, and forward again, loses nothing.
        lab.ok(&["rollback"]);
        assert!(!lab.has("plugins/notes/about.py"));
        lab.ok(&["apply"]);
        assert!(
            lab.read("plugins/notes/starts.log")
                .starts_with("default\nmine\n")
        );
        assert_eq!(lab.read("plugins/notes/settings.txt"), "mine\n");
    }
);
