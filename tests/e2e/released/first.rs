//! What 0.1, commit 584a1d0, answered and stored.

use std::collections::BTreeMap;

use super::{portable, record, recorded_answers, released_program, restore};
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

        let outside = [
            "store",
            "key.pub",
            "notes.toml",
            "tidy",
            "bundle.zip",
            "user/.notes",
            "user/.local/state/hermesctl",
        ];
        record(lab, "v1", &outside, json!(answers));
    });
}

in_ci!(
    every_answer_of_the_first_release_is_still_given,
    NEWEST,
    |lab| {
        let promised = recorded_answers("v1");
        let answers = json!(live_through_a_release(lab));
        assert_keeps(
            &promised,
            &serde_json::from_str(&portable(lab, &answers.to_string())).unwrap(),
            "answers",
        );
    }
);

on_newest!(a_home_of_the_first_release_opens_whole, |lab| {
    lab.without_auto_apply();
    restore(lab, "v1");
    let events = lab.read_json("hermesctl/history.json")["events"].clone();
    assert_keeps(
        &events,
        &lab.ok(&["history", "--json"])
            .says("replace those keys")
            .json()["events"],
        "events",
    );
    lab.ok(&["manifest", "check", "notes.toml"]);
    lab.ok(&["release", "verify", "store", "--public-key", "key.pub"]);

    // The staged generation is proven as it stands, and the first release's own Python loads it.
    lab.ok(&["start"]);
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

    // That generation runs on its own runtime again, and a freeze still shows.
    let (gateway, beats) = (lab.gateway(), "hermesctl/run/heartbeat.json");
    wait_until("it beats", || {
        lab.has(beats) && lab.read_json(beats)["author"]["pid"] == gateway
    });
    signal(gateway, rustix::process::Signal::STOP);
    wait_until("it is paused", || is_paused(gateway));
    let mut beat = lab.read_json(beats);
    beat["at"] = json!(beat["at"].as_f64().unwrap() - 100.0);
    lab.write(beats, beat.to_string());
    assert_eq!(lab.status()["state"], "stale");
    signal(gateway, rustix::process::Signal::CONT);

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
        restore(lab, "v1");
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
            restore(lab, "v1");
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
    restore(lab, "v1");
    let other = Lab::new(NEWEST);
    let answer = other
        .ok(&["apply", lab.at("bundle.zip").to_str().unwrap(), "--json"])
        .json();
    assert_eq!(answer["plugins"]["tidy"]["tier"], "loaded");
});

in_ci!(
    a_folder_of_the_first_release_moves_over_with_what_it_wrote,
    NEWEST,
    |lab| {
        lab.without_auto_apply();
        restore(lab, "v1");
        lab.ok(&["start"]);
        let generation = lab.status()["generation"].as_str().unwrap().to_owned();
        let record = lab.read_json(format!(
            "hermesctl/generations/{generation}/generation.json"
        ));
        let site = record["site"].as_str().unwrap();
        lab.write(
            format!("hermesctl/sites/{site}/lib/hermesctl_plugins/tidy/settings.txt"),
            "mine\n",
        );
        let lock = lab.read("pylock.hermesctl.toml");

        lab.ok(&["apply", "--locked", "--offline"])
            .says("with its settings and data");
        assert_eq!(lab.read("plugins/tidy/settings.txt"), "mine\n");
        assert_eq!(lab.read("pylock.hermesctl.toml"), lock);

        // The way back to that release's generation, and forward again, loses nothing.
        lab.ok(&["rollback", &generation]);
        assert!(!lab.has("plugins/tidy/.hermesctl/original"));
        lab.ok(&["apply"]);
        assert_eq!(lab.read("plugins/tidy/settings.txt"), "mine\n");
    }
);
