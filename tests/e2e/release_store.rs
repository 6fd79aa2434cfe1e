//! Publishing, promoting and rolling back, in folders and on a real S3 server.

use std::process::Stdio;

use crate::support::*;

fn release(lab: &Lab, words: &[&str]) -> Ran {
    lab.run(&[&["release"], words, &["--key", "key"]].concat())
}

fn channel(lab: &Lab, store: &str, name: &str) -> Value {
    release(lab, &["status", store, "--json"]).exits(0).json()["channels"][name].clone()
}

/// The same test with both kinds of store. Its arguments are the test store and the production
/// store.
macro_rules! on_both_stores {
    ($name:ident, $body:expr) => {
        mod $name {
            use super::*;
            const BODY: fn(&Lab, &str, &str) = $body;
            on_newest!(folder, |lab| {
                lab.keygen();
                BODY(lab, "./test", "./production");
            });
            in_ci!(bucket, NEWEST, |lab| {
                lab.keygen();
                if lab.start_s3() {
                    BODY(lab, "s3://acme/test", "s3://acme/production");
                }
            });
        }
    };
}

on_both_stores!(
    versions_are_immutable_and_each_kind_of_build_has_its_place,
    |lab, test, production| {
        let publish = |wheel: Wheel, flags: &[&str]| {
            release(
                lab,
                &[
                    &["publish", &lab.build(&wheel, &[]), "--to", test, "--json"],
                    flags,
                ]
                .concat(),
            )
        };
        let folders = ["'a'", "'b'"].map(|body| {
            publish(notes("1.0", body), &["--branch"]).exits(0).json()["folder"].clone()
        });
        assert!(folders[0] != folders[1] && channel(lab, test, "latest")["folder"] == folders[1]);
        release(lab, &["promote", "1.0", "--from", test, "--to", production])
            .exits(1)
            .says("no complete release");

        assert_eq!(
            publish(notes("1.0", "pass"), &[]).exits(0).json()["folder"],
            "v1.0"
        );
        assert_eq!(
            publish(notes("1.0", "pass"), &[]).exits(0).json()["changed"],
            false
        );
        publish(notes("1.0", "'other'"), &[])
            .exits(1)
            .says("with other bytes");
        assert_eq!(
            publish(notes("2.0b1", "pass"), &[]).exits(0).json()["channel"],
            "beta"
        );
        publish(notes("2.0b2", "pass"), &["--channel", "latest"])
            .exits(1)
            .says("never goes to `latest`");
        publish(notes("0.9", "pass"), &[])
            .exits(1)
            .says("--allow-older");
        publish(Wheel::new("other", "3.0"), &[])
            .exits(1)
            .says("holds the releases of acme-notes");
        assert_eq!(channel(lab, test, "latest")["version"], "1.0");

        release(lab, &["promote", "1.0", "--from", test, "--to", production]).exits(0);
        for (store, out) in [(test, "a"), (production, "b")] {
            release(lab, &["verify", store, "--version", "1.0", "--out", out]).exits(0);
        }
        lab.shell("diff -r a b").exits(0);
    }
);

on_both_stores!(
    of_two_racing_promotions_one_wins_cleanly,
    |lab, test, production| {
        for round in 1..=5 {
            let versions = [format!("{round}.0"), format!("{round}.1")];
            versions
                .iter()
                .for_each(|version| drop(lab.publish(&notes(version, "pass"), test)));
            let before = channel(lab, production, "latest")["sequence"]
                .as_u64()
                .unwrap_or(0);
            let promote = |version: &str| {
                release(
                    lab,
                    &[
                        "promote",
                        version,
                        "--from",
                        test,
                        "--to",
                        production,
                        "--allow-older",
                    ],
                )
            };
            let ran = std::thread::scope(|scope| {
                versions
                    .each_ref()
                    .map(|it| scope.spawn(|| promote(it)))
                    .map(|it| it.join().unwrap())
            });
            let winners: Vec<_> = versions
                .iter()
                .zip(&ran)
                .filter(|(_, ran)| ran.code == 0)
                .map(|(version, _)| json!(version))
                .collect();
            ran.into_iter()
                .filter(|ran| ran.code != 0)
                .for_each(|ran| drop(ran.exits(1).says("first, and stands")));
            let now = channel(lab, production, "latest");
            assert!(
                winners.contains(&now["version"])
                    && now["sequence"] == before + winners.len() as u64,
                "{now} after {winners:?}"
            );
            release(lab, &["verify", production]).exits(0);
        }
    }
);

on_both_stores!(
    a_promotion_that_is_killed_leaves_a_whole_release_and_can_be_run_again,
    |lab, test, production| {
        lab.publish(&notes("1.0", "pass"), production);
        // It is killed as it announces its first upload, then its second, and so on to the marker.
        for uploads in 1..=8 {
            let old = channel(lab, production, "latest")["version"].clone();
            let new = format!("2.{uploads}");
            lab.publish(&notes(&new, "pass"), test);
            let promote = ["promote", &new, "--from", test, "--to", production];
            let mut child = lab
                .hermesctl(&["release"])
                .args(promote)
                .args(["--key", "key"])
                .stderr(Stdio::piped())
                .stdout(Stdio::null())
                .spawn()
                .unwrap();
            let mut lines =
                std::io::BufRead::lines(std::io::BufReader::new(child.stderr.take().unwrap()))
                    .map(Result::unwrap);
            lines
                .by_ref()
                .filter(|line| line.starts_with("Uploading"))
                .nth(uploads - 1);
            child.kill().and_then(|()| child.wait()).unwrap();
            let now = channel(lab, production, "latest")["version"].clone();
            assert!(now == old || now == new);
            release(
                lab,
                &["verify", production, "--version", now.as_str().unwrap()],
            )
            .exits(0);
            release(lab, &promote).exits(0);
            release(lab, &["verify", production]).exits(0).says(&new);
        }
    }
);

on_newest!(
    a_promotion_that_fails_before_its_record_moves_nothing,
    |lab| {
        lab.keygen();
        lab.publish(&notes("1.0", "pass"), "production");
        let wheel = notes("2.0", "pass");
        lab.publish(&wheel, "test");
        let promote = || {
            release(
                lab,
                &["promote", "2.0", "--from", "test", "--to", "production"],
            )
        };
        let top = || {
            ["latest", "latest.record", "install.sh", "install.ps1"]
                .map(|name| lab.read(lab.at("production").join(name)))
        };
        let before = top();
        for name in [
            &wheel.file_name(),
            "installer/install.sh",
            "SHA256SUMS.minisig",
        ] {
            let obstacle = lab.at("production/v2.0").join(name);
            std::fs::create_dir_all(&obstacle).unwrap();
            promote().exits(1).says(name);
            assert_eq!(top(), before);
            std::fs::remove_dir(obstacle).unwrap();
        }
        let path = lab.write(
            lab.at("test/v2.0").join(wheel.file_name()),
            notes("2.0", "'altered'").bytes(),
        );
        promote().exits(1).says("differs from its sha256");
        assert_eq!(top(), before);
        lab.write(path, wheel.bytes());
        promote().exits(0);
        assert_eq!(top()[0], "2.0\n");
    }
);

on_newest!(rollback_restores_the_installers_and_walks_back, |lab| {
    lab.keygen();
    ["1.0", "2.0", "3.0"]
        .iter()
        .for_each(|version| drop(lab.publish(&notes(version, "pass"), "store")));
    for (version, sequence) in [("2.0", 4), ("1.0", 5)] {
        release(lab, &["rollback", "--to", "store"])
            .exits(0)
            .says("on a package index");
        assert_eq!(
            (
                lab.read(lab.at("store/latest")),
                channel(lab, "store", "latest")["sequence"].clone()
            ),
            (format!("{version}\n"), json!(sequence))
        );
        lab.shell(&format!(
            "cd store && for it in install.sh install.ps1; do cmp $it v{version}/installer/$it || exit; done"
        ))
        .exits(0);
    }
    release(lab, &["rollback", "--to", "store"])
        .exits(1)
        .says("no earlier release");
    release(lab, &["rollback", "--to", "store", "--version", "3.0"]).exits(0);
    lab.write(lab.at("store/install.sh"), "echo something else\n");
    release(lab, &["verify", "store"])
        .exits(1)
        .says("install.sh");
});

on_newest!(a_key_is_rotated_by_trusting_both_for_a_while, |lab| {
    lab.keygen();
    lab.publish(&notes("1.0", "pass"), "store");
    lab.ok(&["release", "keygen", "--out", "next"]);
    let out = lab.build(&notes("2.0", "pass"), &[]);
    let publish = ["release", "publish", &out, "--to", "store", "--key", "next"];
    lab.run(&publish).exits(1).says("not trusted");
    lab.write(
        lab.at("release.toml"),
        "keys = [\"key.pub\", \"next.pub\"]\n",
    );
    lab.ok(&publish);
    lab.refused(&["install", "--channel", "store", "--public-key", "key.pub"])
        .says("not trusted");
    lab.ok(&[
        "install",
        "--channel",
        "store",
        "--public-key",
        "key.pub",
        "--public-key",
        "next.pub",
        "--no-restart",
    ])
    .says("2.0")
    .never_says("✗");

    // The installer that a rollback restores must trust the key that signs the rollback.
    lab.ok(&["release", "rollback", "--to", "store", "--key", "next"]);
    lab.ok(&["release", "verify", "store"]);
    assert!(
        lab.read(lab.at("store/install.sh"))
            .contains(lab.read(lab.at("next.pub")).lines().last().unwrap())
    );
    lab.ok(&[
        "install",
        "--channel",
        "store",
        "--public-key",
        "next.pub",
        "--no-restart",
    ])
    .says("2.0 → 1.0");
    lab.run(&["install", "openwolf", "--api-key", "x"])
        .exits(2)
        .never_says("--public-key");
});
