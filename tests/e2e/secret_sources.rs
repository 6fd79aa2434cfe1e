//! The ways in which a secret reaches us, and the places where it must not show.

use std::path::Path;
use std::sync::Arc;
use std::sync::atomic::{AtomicUsize, Ordering};

use crate::support::managed_home::{INSIDE, TOKEN};
use crate::support::*;

const NOWHERE: [&Path; 0] = [];

in_ci!(
    a_secret_in_a_flag_is_in_no_process_list_log_or_record,
    NEWEST,
    |lab| {
        lab.manage("default", INSIDE);
        // The plugin sees the list while the command waits for the proof, and spells the secret in
        // every way.
        let body = "import json, subprocess, urllib.parse\n\
        (HOME / 'processes').write_bytes(subprocess.check_output(['ps', 'axww']))\n\
        secret = os.environ['NOTES_TOKEN']\n\
        forms = [secret, repr(secret), json.dumps(secret), str(secret.encode()), urllib.parse.quote(secret)]\n\
        print(*forms, 'x' * 100, sep='\\n')\n\
        for length in range(65520, 65537, 4): print('x' * length + secret)";
        let wheel = notes("2.0", body).save(lab);
        lab.ok(&["install", &wheel, "--token", &format!("{TOKEN}1")])
            .never_says("canary");
        assert!(lab.read("processes").contains("hermesctl install"));
        lab.wait_for_log("[redacted]");

        let commands = [
            "status -v",
            "status --json",
            "doctor",
            "history --json",
            "plan",
            "logs",
            "bundle",
            "lock",
            "stop",
        ];
        for command in commands {
            lab.run(&command.split(' ').collect::<Vec<_>>())
                .never_says("canary");
        }
        assert_eq!(lab.leaks(&lab.dir), NOWHERE);
        let ledger = lab.read("hermesctl/.env/package.json/ledger.json");
        assert!(ledger.contains("canary-replaced") && !ledger.contains("canary-mine"));
    }
);

in_ci!(
    a_command_gives_a_secret_and_a_failure_keeps_the_last_good_one,
    NEWEST,
    |lab| {
        let vault = |body: &str| {
            lab.write_script(
                "vault",
                &format!("#!/bin/sh\necho \"$1\" >> asked\n{body}\n"),
            )
        };
        let declare = |item: &str| {
            let source = format!("{{ command = [\"./vault\", {item:?}], timeout = \"2s\" }}");
            lab.declare(&format!(
                "[supervisor]\nauto-apply = false\n[env]\nNOTES_PIN = {source}\n"
            ));
        };
        let apply = || lab.run(&["apply", "--no-restart"]).never_says("canary");
        declare("a b; $c");
        vault("printf 'canary-partial'; echo 'it is locked' >&2; exit 3");
        apply()
            .exits(1)
            .says("exit status: 3: it is locked")
            .says("NOTES_PIN");
        vault("echo canary-one");
        apply().exits(0);

        let failures = [
            ("printf canary-partial; exit 1", "ended with"),
            (
                "sleep 600 & echo $! > sleeper; wait",
                "did not finish in 2s",
            ),
            ("true", "printed nothing"),
            ("printf '\\377'", "not text"),
        ];
        for (body, why) in failures {
            vault(body);
            apply().exits(0).says(why).says("the last good value stays");
            assert_eq!(lab.dotenv()["NOTES_PIN"], "canary-one");
        }
        assert!(!is_alive(lab.read("sleeper").trim().parse().unwrap()));
        vault("echo canary-two");
        apply().exits(0);
        assert_eq!(lab.dotenv()["NOTES_PIN"], "canary-two");

        // Another item has no last good value, and a look asks for none.
        lab.ok(&["start"]);
        declare("other");
        vault("exit 1");
        let asked = lab.read("asked");
        assert!(
            lab.status()["pending"] == true
                && lab.read("asked") == asked
                && asked.starts_with("a b; $c\n")
        );
        apply().exits(1);
        assert_eq!(lab.leaks(&lab.dir), NOWHERE);
        lab.declare("[env]\nA = { command = \"vault read\" }\n");
        apply()
            .exits(1)
            .says("line 2")
            .says("expected { command = [");
    }
);

in_ci!(
    an_indexs_login_and_signatures_reach_no_argument_and_no_lock,
    NEWEST,
    |lab| {
        lab.without_auto_apply();
        let wheel = notes("1.0", "pass");
        let name = wheel.file_name();
        let bytes = wheel.bytes();
        let signature = Arc::new(AtomicUsize::new(1));
        let valid = signature.clone();
        let server = Server::start(move |head, _| {
            let address = format!(
                "/files/{name}?signature=canary-{}",
                valid.load(Ordering::SeqCst)
            );
            match head.split(' ').nth(1).unwrap() {
                "/links/" if head.to_lowercase().contains("authorization: basic") => Reply::Page(
                    format!("<a href=\"{address}#sha256={}\">{name}</a>", sha256(&bytes)),
                ),
                "/links/" => Reply::Status(401),
                asked if asked == address => Reply::Ok(bytes.clone()),
                _ => Reply::Status(403),
            }
        });
        let uv = fixtures::uv_folder().join("uv");
        lab.fake_program(
            "uv",
            &format!(
                "echo \"$@\" >> '{}'\nexec '{}' \"$@\"",
                lab.at("uv.log").display(),
                uv.display()
            ),
        );
        lab.env.insert(
            "PIP_FIND_LINKS",
            (server.url.replace("//", "//me:canary-password@") + "/links/").into(),
        );
        lab.env.insert("UV_PUBLISH_TOKEN", "canary-publish".into());
        lab.env.insert("UV_NO_CACHE", "1".into());

        lab.ok(&["install", "acme-notes"]).never_says("canary");
        assert!(lab.read(lab.at("uv.log")).contains("compile") && lab.leaks(&lab.dir).is_empty());
        let variables =
            std::fs::read(format!("/proc/{}/environ", lab.gateway())).unwrap_or_default();
        let stored = lab.read("hermesctl/.env/package.json/variables.json");
        assert!(
            !String::from_utf8_lossy(&variables).contains("canary-publish")
                && !stored.contains("canary-publish")
        );

        // Another machine has only the lock, and the signature has run out.
        lab.ok(&["uninstall"]);
        std::fs::remove_dir_all(lab.at("cache")).unwrap();
        signature.store(2, Ordering::SeqCst);
        lab.ok(&["apply", "--locked", "--no-restart"])
            .never_says("canary");
    }
);

on_newest!(a_folders_ignored_secrets_are_not_packed, |lab| {
    let files = [
        ("plugin.yaml", "name: tidy\n"),
        ("__init__.py", "def register(ctx): pass\n"),
        (".gitignore", ".env.*\nbuilt/\n"),
        (".env.local", "KEY=canary\n"),
        ("built/words.txt", "needed\n"),
    ];
    for (name, text) in files {
        lab.write(lab.at("tidy").join(name), text);
    }
    lab.ok(&["install", "./tidy", "--no-restart"])
        .says("are left out: .env.local");
    let installed = walk(&lab.home.join("hermesctl/sites"));
    assert!(
        installed
            .iter()
            .any(|path| path.ends_with("built/words.txt"))
    );
    assert_eq!(lab.leaks(&lab.home), NOWHERE);

    lab.append(
        "hermesctl.toml",
        "[env]\nNOTES_TOKEN = \"written-out-here\"\n",
    );
    lab.run(&["doctor"])
        .says("it spells out secrets")
        .says("NOTES_TOKEN")
        .never_says("written-out-here");
});
