//! A machine that installs from a channel, and follows it.

use crate::support::*;

/// From a build to a followed rollback, with nothing on the machine but Hermes and curl.
fn whole_story(lab: &mut Lab, test: &str, production: &str, url: &str) {
    lab.keygen();
    lab.env.insert(
        "PATH",
        std::env::join_paths([lab.venv().join("bin"), "/usr/bin".into(), "/bin".into()]).unwrap(),
    );
    lab.env.remove("UV_FIND_LINKS");
    Wheel::new("acme-ink", "1.0")
        .file("acme_ink.py", "")
        .save(lab);
    lab.shell("mkdir needs && mv wheels/acme_ink* needs")
        .exits(0);
    let manifest = "[package]\nname = \"acme-notes\"\n[inputs.token]\nhelp = \"A token\"\nsecret = true\nrequired = true\n[[env]]\nkey = \"NOTES_TOKEN\"\nset = \"{token}\"\n";
    lab.write(lab.at("notes.toml"), manifest);
    let own = format!("{}={PROGRAM}", platform());
    let ship = |version: &str, body: &str| {
        let flags = [
            "--manifest",
            "notes.toml",
            "--dependencies",
            "needs",
            "--hermesctl",
            &own,
        ];
        let flags = &flags[..if version == "1.0" { 6 } else { 4 }];
        let out = lab.build(&notes(version, body).requires("acme-ink"), flags);
        lab.ok(&["release", "publish", &out, "--to", test, "--key", "key"]);
        lab.ok(&[
            "release",
            "promote",
            version,
            "--from",
            test,
            "--to",
            production,
            "--key",
            "key",
            "--base-url",
            url,
        ]);
    };
    ship("1.0", "import acme_ink");
    lab.declare("[supervisor]\nfollow-interval = \"1s\"\n");
    lab.shell(&format!(
        "curl -fsSL {url}/install.sh | bash -s -- --token t0ken-of-mine"
    ))
    .exits(0)
    .says("and 1 dependency");
    assert_eq!(
        (lab.read("notes.loaded"), &lab.dotenv()["NOTES_TOKEN"]),
        ("1.0".into(), &json!("t0ken-of-mine"))
    );
    lab.shell(". ~/.profile && hermesctl status").exits(0);

    ship("2.0", "pass");
    lab.wait_for_version("acme-notes", "2.0");
    ship("3.0", "raise RuntimeError('a bad release')");
    wait_until("3.0 is held", || {
        lab.status()["holds"][0]["version"] == "3.0"
    });
    lab.wait_for_version("acme-notes", "2.0");
    lab.wait_for_log("Rolled back");
    let launches = lab.launches();
    lab.run_job("follow").exits(0);
    assert_eq!(
        lab.launches(),
        launches,
        "a held release is not tried again"
    );

    lab.ok(&[
        "release",
        "rollback",
        "--to",
        production,
        "--key",
        "key",
        "--version",
        "1.0",
    ]);
    lab.wait_for_version("acme-notes", "1.0");
    assert_eq!(
        (lab.read("notes.loaded"), &lab.status()["holds"]),
        ("1.0".into(), &json!([]))
    );
    assert_eq!(lab.dotenv()["NOTES_TOKEN"], "t0ken-of-mine");
}

in_ci!(the_whole_story_on_a_real_s3_server, NEWEST, |lab| {
    if lab.start_s3() {
        whole_story(
            lab,
            "s3://acme/test",
            "s3://acme/production",
            &format!("{S3}/acme/production"),
        );
    }
});

on_both_in_ci!(the_whole_story_in_folders, |lab| {
    let url = lab.serve("production").url;
    whole_story(lab, "./test", "./production", &url);
});

in_ci!(
    altered_bytes_a_bad_signature_and_a_replay_are_refused_and_the_running_version_stays,
    NEWEST,
    |lab| {
        lab.keygen();
        lab.publish(&notes("1.0", "pass"), "store");
        let oldest = lab.read(lab.at("store/latest.record"));
        lab.publish(&notes("2.0", "pass"), "store");
        let url = lab.serve("store").url;
        lab.run(&["install", "--channel", &url])
            .exits(2)
            .says("--public-key");
        lab.ok(&["install", "--oss-base-url", &url, "--public-key", "key.pub"]);
        let pid = lab.gateway();
        let newest = notes("3.0", "pass");
        lab.publish(&newest, "store");
        lab.publish(&notes("9.0", "pass"), "test");
        lab.publish(&notes("9.0b1", "pass"), "store");

        let read = |path: &str| lab.read(lab.at(path));
        let faults = [
            ("latest.record".to_owned(), oldest.into_bytes(), "replay"),
            (
                "latest.record".into(),
                read("store/latest.record")
                    .replacen("3.0", "1.0", 2)
                    .into_bytes(),
                "bad signature",
            ),
            ("latest.record".into(), b"3.0\n".to_vec(), "bad signature"),
            (
                "latest.record".into(),
                read("test/latest.record").into_bytes(),
                "another store",
            ),
            (
                "latest.record".into(),
                read("store/beta.record").into_bytes(),
                "signed for the channel `beta`",
            ),
            (
                "v3.0/SHA256SUMS".into(),
                read("store/v1.0/SHA256SUMS").into_bytes(),
                "not the file that was signed",
            ),
            (
                format!("v3.0/{}", newest.file_name()),
                notes("3.0", "'altered'").bytes(),
                "wrong sha256",
            ),
        ];
        for (name, bytes, complaint) in faults {
            let path = lab.at("store").join(name);
            let sound = std::fs::read(&path).unwrap();
            lab.write(&path, bytes);
            lab.run(&["update"]).exits(1).says(complaint);
            assert_eq!(
                (lab.healthy(), lab.read("notes.loaded")),
                (pid, "2.0".into())
            );
            lab.write(&path, sound);
        }
        lab.ok(&["apply", "--offline"]).says("Nothing to change");
        lab.ok(&["update"]).says("2.0 → 3.0");
        lab.ok(&["release", "rollback", "--to", "store", "--key", "key"]);
        lab.ok(&["update"]).says("3.0 → 2.0");
    }
);

in_ci!(
    a_version_is_one_move_and_a_branch_build_keeps_its_number,
    NEWEST,
    |lab| {
        lab.keygen();
        ["1.0", "2.0"]
            .iter()
            .for_each(|version| drop(lab.publish(&notes(version, "pass"), "store")));
        lab.shell(&format!(
            "PATH={}:$PATH sh store/install.sh --version 1.0",
            PROGRAM.trim_end_matches("hermesctl")
        ))
        .exits(0);
        let pid = lab.gateway();
        lab.run_job("follow").exits(0);
        assert_eq!(
            (lab.gateway(), lab.read("notes.loaded")),
            (pid, "1.0".into()),
            "until the channel next moves"
        );
        for mark in ["a", "b"] {
            let out = lab.build(
                &notes("3.0", &format!("(HOME / 'mark').write_text('{mark}')")),
                &[],
            );
            lab.ok(&[
                "release", "publish", &out, "--to", "store", "--key", "key", "--branch",
            ]);
            lab.run_job("follow").exits(0);
            assert_eq!(lab.read("mark"), mark);
        }
    }
);
