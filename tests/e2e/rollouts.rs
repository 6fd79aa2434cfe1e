//! Staged rollouts, reports and yanks, in a store that is a folder.

use crate::support::fleet::{ids_at, machine_report};
use crate::support::*;

const PLAN: &str =
    "[rollout]\nsteps = [{ percent = 10 }, { percent = 40, wait = '1h' }]\nmin-reports = 3\n";

/// Runs a `release` command that signs for the store.
fn release(lab: &Lab, words: &[&str]) -> Ran {
    lab.run(&[&["release"], words, &["--to", "./store", "--key", "key"]].concat())
}

fn publish(lab: &Lab, version: &str, body: &str, flags: &[&str]) -> Ran {
    let build = lab.build(&notes(version, body), &[]);
    release(lab, &[&["publish", &build], flags].concat())
}

fn channels(lab: &Lab) -> Value {
    release(lab, &["status", "--json"]).exits(0).json()["channels"].clone()
}

fn report_url(lab: &Lab) -> String {
    url::Url::from_file_path(lab.at("reports")).unwrap().into()
}

fn updated(lab: &Lab) -> String {
    lab.ok(&["update", "--no-restart"]);
    lab.locked_version()
}

on_newest!(a_machine_takes_a_staged_release_once_it_is_reached, |lab| {
    lab.keygen();
    publish(lab, "1.0", "pass", &["--percent", "10"])
        .exits(1)
        .says("without --percent");
    publish(lab, "1.0", "pass", &[]).exits(0);
    let for_everyone = || {
        ["latest.record", "latest", "install.sh"].map(|name| lab.read(lab.at("store").join(name)))
    };
    let before = for_everyone();
    publish(lab, "2.0", "pass", &["--percent", "0"]).exits(2);
    publish(lab, "2.0", "pass", &["--percent", "10"])
        .exits(0)
        .says("the rest stay at 1.0");
    lab.ok(&[
        "install",
        "--channel",
        "./store",
        "--public-key",
        "key.pub",
        "--no-restart",
    ]);
    lab.set_id(&ids_at("2.0", 20..21).next().unwrap());
    let rollout = |flags: &[&str]| release(lab, &[&["rollout"], flags].concat());

    rollout(&["--percent", "20"]).exits(0);
    assert_eq!(updated(lab), "1.0");
    rollout(&["--percent", "21"]).exits(0);
    rollout(&["--halt"]).exits(0);
    assert_eq!(updated(lab), "1.0", "a halted release reaches nobody new");
    publish(lab, "2.0", "pass", &["--percent", "10"])
        .exits(0)
        .says("stays halted at 21%");
    rollout(&["--percent", "21"])
        .exits(0)
        .says("taken up again");
    assert_eq!(updated(lab), "2.0");
    rollout(&["--percent", "5"]).exits(1).says("never narrowed");
    publish(lab, "2.1", "pass", &["--percent", "50"])
        .exits(1)
        .says("still being rolled out");
    publish(lab, "1.1", "pass", &[])
        .exits(1)
        .says("--allow-older");
    let staged = lab.at("store/latest.staged");
    let open = lab.read(&staged);
    rollout(&["--halt"]).exits(0);
    assert_eq!(updated(lab), "2.0", "and stays with those that have it");
    release(lab, &["verify"]).exits(0).says("v1.0 and v2.0");

    release(lab, &["rollback"])
        .exits(0)
        .says("withdrawn its rollout of 2.0");
    assert_eq!(updated(lab), "1.0");
    release(lab, &["rollback"])
        .exits(1)
        .says("withdrawn already");
    assert_eq!(for_everyone(), before);
    let withdrawn = lab.read(&staged);
    for (text, complaint) in [
        (open.clone(), "replay"),
        (String::new(), "missing"),
        (withdrawn.replacen("withdrawn", "open", 1), "bad signature"),
    ] {
        lab.write(&staged, text);
        lab.run(&["update", "--no-restart"])
            .exits(1)
            .says(complaint);
    }
    lab.write(&staged, withdrawn);
    let record = lab.at("store/latest.record");
    lab.write(&record, open);
    lab.run(&["update", "--no-restart"])
        .exits(1)
        .says("is refused");
    lab.write(&record, &before[0]);

    lab.set_id(&ids_at("2.1", 99..100).next().unwrap());
    publish(lab, "2.1", "pass", &["--percent", "99"]).exits(0);
    assert_eq!(updated(lab), "1.0");
    rollout(&["--percent", "100"]).exits(0).says("everyone");
    assert_eq!(
        (updated(lab), lab.read(lab.at("store/latest"))),
        ("2.1".into(), "2.1\n".into())
    );
    rollout(&["--halt"])
        .exits(1)
        .says("no release is being rolled out");
    rollout(&["--auto"])
        .exits(0)
        .says("No release is being rolled out");
    release(lab, &["verify"]).exits(0);
});

on_newest!(
    a_damaged_staged_record_is_named_and_the_hint_mends_it,
    |lab| {
        lab.keygen();
        publish(lab, "1.0", "pass", &[]).exits(0);
        publish(lab, "2.0", "pass", &["--percent", "10"]).exits(0);
        let channel = ["--channel", "./store", "--public-key", "key.pub"];
        lab.ok(&[&["install", "--no-restart"], &channel[..]].concat());
        lab.set_id(&ids_at("2.0", 0..1).next().unwrap());
        assert_eq!(updated(lab), "2.0");

        let staged = lab.at("store/latest.staged");
        let sound = lab.read(&staged);
        for damage in ["", &sound[..40]] {
            lab.write(&staged, damage);
            for words in [&["status"][..], &["verify"], &["rollout", "--auto"]] {
                release(lab, words).exits(1).says("latest.staged");
            }
            lab.run(&["release", "status", "--to", "./store"])
                .exits(1)
                .says("is damaged");
        }

        std::fs::remove_file(&staged).unwrap();
        publish(lab, "2.1", "pass", &[]).exits(0);
        assert_eq!(updated(lab), "2.1");
        release(lab, &["verify"]).exits(0);
    }
);

on_newest!(
    forged_huge_and_malformed_reports_move_a_rollout_no_further_than_its_plan,
    |lab| {
        lab.keygen();
        publish(
            lab,
            "1.0",
            "pass",
            &["--report-url", "https://me:canary@example.org/"],
        )
        .exits(1)
        .never_says("canary");
        publish(lab, "1.0", "pass", &["--report-url", &report_url(lab)]).exits(0);
        publish(lab, "2.0", "pass", &["--percent", "10"]).exits(0);
        let auto = || release(lab, &["rollout", "--auto", "--json"]);
        auto().exits(1).says("no plan");
        lab.write(lab.at("release.toml"), PLAN);
        let put =
            |id: &str, text: String| lab.write(lab.at(&format!("reports/2.0/{id}.json")), text);
        let passed = |id: &str| machine_report(id, "2.0", "passed").to_string();

        for id in ids_at("2.0", 10..100).take(20) {
            put(&id, passed(&id));
        }
        let reached: Vec<String> = ids_at("2.0", 0..10).take(200).collect();
        let bad = [
            passed(&reached[0]) + &" ".repeat(1 << 20),
            passed(&reached[0]),
            machine_report(&reached[2], "1.0", "passed").to_string(),
            machine_report(&reached[3], "2.0", "superb").to_string(),
            "[".repeat(1000),
            String::new(),
        ];
        for (id, text) in reached.iter().zip(bad) {
            put(id, text);
        }
        put("not-an-id", passed("not-an-id"));
        lab.shell(&format!(
            "cd reports/2.0 && mkfifo {}.json && ln -s /dev/zero {}.json",
            reached[6], reached[7]
        ))
        .exits(0);
        let step = auto().exits(0).json();
        assert_eq!(
            [
                &step["action"],
                &step["reports"]["read"],
                &step["reports"]["ignored"]
            ],
            [&json!("none"), &json!(0), &json!(27)]
        );

        for id in &reached[8..] {
            put(id, passed(id));
        }
        assert_eq!(auto().exits(0).json()["percent"], 40);
        let step = auto().exits(0).says("this step lasts for").json();
        assert_eq!(
            (&step["percent"], &step["changed"]),
            (&json!(40), &json!(false))
        );

        for id in &reached[8..30] {
            put(id, machine_report(id, "2.0", "went-back").to_string());
        }
        assert_eq!(auto().exits(0).json()["action"], "withdrawn");
        release(lab, &["status"])
            .exits(0)
            .says("withdrawn at 40%")
            .says("22 went back")
            .says("crash 22");
        assert_eq!(channels(lab)["latest"]["version"], "1.0");
    }
);

in_ci!(
    a_machine_reports_only_if_it_has_opted_in_and_again_after_probation,
    NEWEST,
    |lab| {
        let collector = Server::webhook();
        let outcomes = || {
            Vec::from_iter(collector.messages().iter().map(|it| {
                format!("{} {} {}", it["version"], it["outcome"], it["error"]).replace('"', "")
            }))
        };
        let wait_for = |line: &str| wait_until(line, || outcomes().iter().any(|it| it == line));
        lab.keygen();
        publish(lab, "1.0", "pass", &["--report-url", &collector.url]).exits(0);
        lab.declare(&format!("{QUICK}follow-interval = \"1s\"\n"));
        let install = [
            "install",
            "--channel",
            "./store",
            "--public-key",
            "key.pub",
            "--follow",
        ];
        lab.ok(&install);
        publish(lab, "1.1", "pass", &[]).exits(0);
        lab.wait_for_version("acme-notes", "1.1");
        assert_eq!(collector.request_count(), 0);

        lab.ok(&[&install[..], &["--report"]].concat());
        wait_for("1.1 proven null");
        let id = lab.read_json("hermesctl/id.json")["id"]
            .as_str()
            .unwrap()
            .to_owned();
        let mut expected = machine_report(&id, "1.1", "proven");
        expected["platform"] = platform().into();
        assert_eq!(collector.messages(), [expected]);
        lab.declare(
            &lab.read("hermesctl.toml")
                .replace("follow-interval", "probation = \"1s\"\nfollow-interval"),
        );
        wait_for("1.1 passed null");

        publish(lab, "2.0", "raise RuntimeError(str(HOME))", &[]).exits(0);
        wait_for("2.0 went-back plugin");
        let lacks_a_package = lab.build(&notes("3.0", "pass").requires("not-anywhere"), &[]);
        release(lab, &["publish", &lacks_a_package]).exits(0);
        wait_for("3.0 refused install");
        assert_eq!(outcomes().len(), 4, "{:?}", outcomes());

        // A copy of the home is another machine.
        release(lab, &["rollback", "--version", "1.1"]).exits(0);
        lab.ok(&["stop"]);
        lab.shell("cp -a user/.hermes copy").exits(0);
        lab.ok(&["apply", "--no-restart", "--hermes-home", "copy"]);
        assert_ne!(lab.read_json(lab.at("copy/hermesctl/id.json"))["id"], id);
    }
);

on_newest!(
    a_yanked_version_leaves_every_channel_and_does_not_come_back,
    |lab| {
        lab.keygen();
        for version in ["1.0", "2.0", "3.0"] {
            publish(lab, version, "pass", &[]).exits(0);
        }
        release(lab, &["yank", "9.0"])
            .exits(1)
            .says("no complete release");
        release(lab, &["yank", "2.0", "--reason", "It loses notes"])
            .exits(0)
            .never_says("moved");
        lab.run(&[
            "release", "promote", "2.0", "--from", "./store", "--to", "./other", "--key", "key",
        ])
        .exits(1)
        .says("It loses notes");
        publish(lab, "2.0", "pass", &["--allow-older"])
            .exits(1)
            .says("was yanked");
        release(lab, &["rollback", "--version", "2.0"])
            .exits(1)
            .says("was yanked");

        publish(lab, "4.0", "pass", &["--percent", "5"]).exits(0);
        release(lab, &["yank", "4.0"])
            .exits(0)
            .says("withdrawn its rollout");
        release(lab, &["yank", "3.0"])
            .exits(0)
            .says("moved from 3.0 to 1.0");
        release(lab, &["yank", "3.0"]).exits(0).never_says("moved");
        release(lab, &["yank", "1.0"])
            .exits(0)
            .says("no earlier release");
        release(lab, &["status"]).exits(0).says("3.0 (yanked)");
        release(lab, &["yank", "2.0", "--undo"]).exits(0);
        publish(lab, "2.0", "pass", &[]).exits(0);
        release(lab, &["verify"]).exits(0);
    }
);

on_newest!(
    a_track_that_should_lead_moves_on_when_latest_overtakes_it,
    |lab| {
        lab.keygen();
        let versions = || {
            let channels = channels(lab);
            ["latest", "beta", "nightly", "lts"]
                .map(|name| channels[name]["version"].as_str().unwrap().to_owned())
                .join(" ")
        };
        publish(lab, "1.0", "pass", &[]).exits(0);
        publish(lab, "1.0", "pass", &["--channel", "lts"]).exits(0);
        publish(lab, "2.0b1", "pass", &[]).exits(0);
        publish(lab, "3.0.dev1", "pass", &["--channel", "nightly"]).exits(0);
        lab.ok(&[
            "install",
            "--channel",
            "./store",
            "--track",
            "beta",
            "--public-key",
            "key.pub",
            "--no-restart",
        ]);
        publish(lab, "2.0", "pass", &["--percent", "50"]).exits(0);
        assert_eq!(versions(), "1.0 2.0b1 3.0.dev1 1.0");
        release(lab, &["rollout", "--percent", "100"])
            .exits(0)
            .says("`beta` has moved");
        assert_eq!(updated(lab), "2.0");
        publish(lab, "3.0", "pass", &[]).exits(0);
        assert_eq!(versions(), "3.0 3.0 3.0 1.0");
        publish(lab, "4.0b1", "pass", &[]).exits(0);
        release(lab, &["rollback"]).exits(0);
        assert_eq!(versions(), "2.0 4.0b1 2.0 1.0");
        release(lab, &["verify"]).exits(0);
    }
);

in_ci!(
    a_withdrawn_release_goes_though_it_had_given_the_agent_a_platform,
    NEWEST,
    |lab| {
        lab.open_chat();
        lab.keygen();
        let publish = |wheel: Wheel, flags: &[&str]| {
            release(
                lab,
                &[&["publish", &lab.build(&wheel, &[])], flags].concat(),
            )
            .exits(0)
        };
        publish(
            pager("1.0", "").file("acme_pager/__init__.py", "def register(ctx): pass"),
            &[],
        );
        lab.ok(&["install", "--channel", "./store", "--public-key", "key.pub"]);
        lab.set_id(&ids_at("2.0", 0..1).next().unwrap());
        for flags in [&["--percent", "10"][..], &[]] {
            publish(pager("2.0", ""), flags);
            lab.ok(&["update"]).says("provides platform");
            release(lab, &["rollback"]).exits(0);
            lab.ok(&["update"]).says("2.0 → 1.0");
            assert_eq!(
                lab.status()["probation"],
                Value::Null,
                "there is no way back to it"
            );
        }
    }
);

on_newest!(
    a_withdrawal_stands_against_a_last_step_that_was_under_way,
    |lab| {
        lab.keygen();
        publish(lab, "1.0", "pass", &[]).exits(0);
        publish(lab, "2.0", "pass", &["--percent", "10"]).exits(0);
        publish(lab, "2.0b1", "pass", &[]).exits(0);
        publish(lab, "3.0b1", "pass", &["--percent", "10"]).exits(0);
        release(lab, &["rollout", "--halt"])
            .exits(1)
            .says("--channel");
        lab.write(lab.at("release.toml"), PLAN);
        let steps = release(lab, &["rollout", "--auto", "--json"])
            .exits(0)
            .says("no report address")
            .json();
        assert_eq!(
            [&steps["channel"], &steps["others"][0]["channel"]],
            ["latest", "beta"]
        );

        // The last step waits for its wheel, which comes through a pipe once the withdrawal is done.
        let wheel = notes("2.0", "pass");
        let pipe = lab.at("store/v2.0").join(wheel.file_name());
        lab.shell(&format!("rm '{0}' && mkfifo '{0}'", pipe.display()))
            .exits(0);
        std::thread::scope(|scope| {
            let last_step = scope
                .spawn(|| release(lab, &["rollout", "--percent", "100", "--channel", "latest"]));
            let mut writer = std::fs::File::options().write(true).open(&pipe).unwrap();
            release(lab, &["rollback"]).exits(0);
            std::io::Write::write_all(&mut writer, &wheel.bytes()).unwrap();
            drop(writer);
            last_step.join().unwrap().exits(1).says("another command");
        });
        assert_eq!(channels(lab)["latest"]["version"], "1.0");
    }
);

in_ci!(
    a_look_at_a_channel_costs_two_requests_and_a_release_two_more,
    NEWEST,
    |lab| {
        lab.keygen();
        publish(lab, "1.0", "pass", &[]).exits(0);
        let store = lab.serve("store");
        lab.declare("[supervisor]\nfollow-interval = \"100d\"\n");
        lab.ok(&[
            "install",
            "--channel",
            &store.url,
            "--public-key",
            "key.pub",
            "--follow",
        ]);
        lab.set_id(&ids_at("2.0", 50..51).next().unwrap());
        let look = || {
            let before = store.request_count();
            lab.run_job("follow").exits(0);
            store.request_count() - before
        };
        assert_eq!(look(), 2);
        publish(lab, "2.0", "pass", &["--percent", "5"]).exits(0);
        assert_eq!(look(), 2);
        release(lab, &["rollout", "--percent", "60"]).exits(0);
        assert_eq!([look(), look()], [4, 2]);
        assert_eq!(lab.read("notes.loaded"), "2.0");
    }
);
