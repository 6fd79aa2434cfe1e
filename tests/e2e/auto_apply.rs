//! What the supervisor applies, undoes and restarts by itself.

use rustix::process::Signal;

use crate::support::*;

fn file(lab: &Lab, wheel: &Wheel, rest: &str) -> String {
    format!(
        "{QUICK}auto-apply = true\n[plugins.notes]\nwheel = {:?}\n{rest}",
        wheel.save(lab)
    )
}

fn wait_for_events(lab: &Lab, count: usize) -> Value {
    let events = || {
        Some(lab.read_json("hermesctl/history.json")["events"].clone())
            .filter(|it| it.as_array().unwrap().len() >= count)
    };
    eventually("it has been applied", events)[count - 1].clone()
}

in_ci!(
    a_saved_file_is_applied_and_a_broken_one_disturbs_nothing,
    NEWEST,
    |lab| {
        let with = |value: u32| {
            file(
                lab,
                &notes("1.0", "pass"),
                &format!("[config]\nvalue = {value}\n"),
            )
        };
        let link = lab.home.join("hermesctl.toml");
        lab.declare(&with(1));
        lab.ok(&["apply"]);
        let saves: [&dyn Fn(String); 4] = [
            &|text| lab.declare(&text),
            &|text| std::fs::rename(lab.write("new.toml", text), &link).unwrap(),
            &|text| {
                std::os::unix::fs::symlink(
                    lab.write("../dots/hermesctl.toml", text),
                    lab.home.join("new.toml"),
                )
                .unwrap();
                std::fs::rename(lab.home.join("new.toml"), &link).unwrap();
            },
            &|text| drop(lab.write("../dots/hermesctl.toml", text)),
        ];
        for (value, save) in (2..).zip(saves) {
            save(with(value));
            let event = wait_for_events(lab, value as usize);
            assert_eq!(
                [&event["command"], &event["outcome"]],
                ["auto-apply", "proven"]
            );
            assert_eq!(
                (&lab.config()["value"], lab.launches()),
                (&json!(value), value.into())
            );
        }

        let pid = lab.gateway();
        lab.declare(&with(5).replace("value = 5", "value = "));
        lab.wait_for_log("correct that line");
        let status = lab
            .ok(&["status", "--json"])
            .says("cannot apply")
            .says("line 9")
            .json();
        assert_eq!(
            (&status["pending"], &status["gateway"]["pid"]),
            (&json!(true), &json!(pid))
        );
        lab.run(&["doctor"]).exits(3).says("line 9");
        lab.declare(&with(6));
        wait_for_events(lab, 6);
        assert_eq!(lab.launches(), 6);
    }
);

in_ci!(
    a_held_upgrade_is_not_retried_by_an_unrelated_edit,
    NEWEST,
    |lab| {
        let bad = notes(
            "2.0",
            "open(HOME / 'tries', 'a').write('x')\nraise OSError('no')",
        );
        lab.declare(&file(lab, &notes("1.0", "pass"), ""));
        lab.ok(&["apply"]);
        lab.declare(&file(lab, &bad, ""));
        assert_eq!(wait_for_events(lab, 2)["outcome"], "rolled-back");
        lab.declare(&file(lab, &bad, "[plugins.openwolf]\n"));
        let event = wait_for_events(lab, 3);
        assert_eq!(
            (&event["outcome"], &event["plugins"]),
            (
                &json!("proven"),
                &json!({"notes": "1.0", "openwolf": "0.1.0"})
            )
        );
        lab.ok(&["status"])
            .says("Held until the next apply or update: plugins.notes 2.0");

        lab.declare(&file(lab, &notes("3.0", "pass"), "[plugins.openwolf]\n"));
        assert_eq!(wait_for_events(lab, 4)["plugins"]["notes"], "3.0");
        assert_eq!(
            (&lab.status()["pending"], lab.read("tries").as_str()),
            (&json!(false), "x")
        );
    }
);

in_ci!(
    a_watched_input_restarts_once_or_is_only_proven_again,
    NEWEST,
    |lab| {
        let watch = |file, kind| {
            format!(
                "[[watch]]\nfile = \"{{hermes-home}}/{file}\"\nkeys = [\"A\"]\non-change = \"{kind}\"\n"
            )
        };
        lab.write(
            "notes.toml",
            format!(
                "[package]\nname = \"acme-notes\"\n{}{}",
                watch(".env", "restart"),
                watch("follows.json", "prove")
            ),
        );
        lab.declare(&file(
            lab,
            &notes("1.0", "pass"),
            "manifest = \"notes.toml\"\n",
        ));
        lab.ok(&["apply"]);
        let pid = lab.gateway();
        lab.write(".env", "UNWATCHED=1\n");
        wait_until("the change is seen", || {
            lab.write(
                "follows.json",
                json!({"A": format!("{:?}", std::time::Instant::now())}).to_string(),
            );
            lab.run(&["logs"])
                .stdout
                .contains("proving the plugins again")
        });
        assert_eq!(lab.gateway(), pid);
        lab.write(".env", "A=1\n");
        lab.replaced(pid);
        lab.ok(&["apply"]).says("Nothing to change");
        assert_eq!(lab.launches(), 2);
    }
);

on_both_in_ci!(
    an_apply_started_by_the_agent_finishes_and_repeating_it_restarts_nothing,
    |lab| {
        // Like a resumed session, each new gateway runs the same command again.
        let agent = format!(
            "import subprocess\ndef obey():\n    while not (HOME / 'order').exists(): time.sleep(0.05)\n\
        \x20   while (HOME / 'hermesctl/run/lease.json').exists(): time.sleep(0.05)\n\
        \x20   subprocess.run([{:?}, 'install', 'openwolf', '--json'], stdout=open(HOME / f'answer-{{os.getpid()}}', 'w'))\n\
        threading.Thread(target=obey, daemon=True).start()",
            env!("CARGO_BIN_EXE_hermesctl")
        );
        lab.ok(&["install", &notes("1.0", &agent).save(lab)]);
        let first = lab.gateway();
        lab.write("order", "");
        let second = lab.replaced(first);
        let answer = format!("answer-{second}");
        wait_until("it has been repeated", || {
            lab.has(&answer) && lab.read(&answer).ends_with("}\n")
        });
        assert_eq!(
            (&lab.read_json(&answer)["outcome"], lab.launches()),
            (&json!("unchanged"), 2)
        );
        assert_eq!(
            (
                &lab.status()["plugins"]["openwolf"]["tier"],
                &lab.status()["pending"]
            ),
            (&json!("loaded"), &json!(false))
        );
    }
);

in_ci!(the_supervisor_undoes_an_apply_that_died, NEWEST, |lab| {
    lab.ok(&["install", &notes("1.0", "pass").save(lab)]);
    let text = lab.read("hermesctl.toml");
    std::fs::remove_file(lab.home.join("notes.loaded")).unwrap();
    let bad = notes("2.0", "(HOME / 'hanging').touch()\ntime.sleep(3600)").save(lab);
    let apply = lab.spawn(&mut lab.hermesctl(&["install", &bad]));
    wait_until("the new version hangs", || lab.has("hanging"));
    signal(apply, Signal::KILL);
    wait_until("the old one is back", || lab.has("notes.loaded"));
    lab.healthy();
    assert_eq!((lab.read("hermesctl.toml"), lab.gateways()), (text, 1));
});

in_ci!(
    a_hand_edit_and_a_stopped_gateway_are_respected,
    NEWEST,
    |lab| {
        lab.declare(&file(lab, &notes("1.0", "pass"), "[config]\nvalue = 1\n"));
        lab.ok(&["apply"]);
        lab.write(
            "config.yaml",
            lab.read("config.yaml")
                .replace("value: 1", "value: by hand"),
        );
        lab.declare(
            &lab.read("hermesctl.toml")
                .replace("auto-apply", "log-days = 7\nauto-apply"),
        );
        lab.wait_for_setting("log-days", 7);
        assert_eq!(
            (&lab.config()["value"], lab.launches()),
            (&json!("by hand"), 1)
        );

        signal(lab.gateway(), Signal::INT);
        wait_until("it rests", || {
            lab.run(&["status"]).stdout.contains("stopped on purpose")
        });
        lab.declare(&file(lab, &notes("2.0", "pass"), ""));
        assert_eq!(
            (&wait_for_events(lab, 2)["outcome"], lab.gateways()),
            (&json!("staged"), 0)
        );
        lab.ok(&["start"]);
        assert_eq!(lab.read("notes.loaded"), "2.0");
    }
);

in_ci!(
    a_supervisor_stopped_during_a_proof_stays_stopped_and_holds_nothing,
    NEWEST,
    |lab| {
        lab.declare(&file(lab, &notes("1.0", "pass"), ""));
        lab.ok(&["apply"]);
        let supervisor = lab.supervisor();
        let slow = "if not (HOME / 'slow').exists(): (HOME / 'slow').touch(); time.sleep(3600)";
        lab.declare(&file(lab, &notes("2.0", slow), ""));
        wait_until("the new version is loading", || lab.has("slow"));
        signal(supervisor, Signal::TERM);
        wait_until("nothing is left", || lab.processes().is_empty());
        assert_eq!(lab.status()["holds"], json!([]));
        lab.ok(&["start"]);
        assert_eq!(lab.read("notes.loaded"), "2.0");
    }
);

in_ci!(
    a_plugin_that_was_given_a_key_stays_held_though_the_key_went_back_with_it,
    NEWEST,
    |lab| {
        let install = |version: &str, key: &str| {
            let yaml = format!("name: pager\nversion: '{version}'\nrequires_env: [PAGER_KEY]\n");
            lab.write(lab.at("pager/plugin.yaml"), yaml);
            lab.write(lab.at("pager/__init__.py"), "def register(ctx): pass\n");
            lab.ok(&["install", "./pager", "--set", &format!("PAGER_KEY={key}")]);
        };
        let version_after_an_edit = |log_days: u32| {
            let file = lab.read("hermesctl.toml");
            let (_, plugins) = file.split_once("[plugins").unwrap();
            lab.declare(&format!(
                "[supervisor]\nlog-days = {log_days}\n[plugins{plugins}"
            ));
            lab.wait_for_setting("log-days", log_days);
            // This waits for the automatic apply to end.
            lab.ok(&["start"]);
            lab.status()["plugins"]["pager"]["version"].clone()
        };
        lab.ok(&["install", "openwolf"]);

        install("1.0", "first");
        lab.ok(&["rollback"]);
        assert_eq!(version_after_an_edit(7), Value::Null);

        install("1.0", "first");
        install("2.0", "second");
        lab.ok(&["rollback"]);
        assert_eq!(version_after_an_edit(8), "1.0");
        assert_eq!(lab.dotenv()["PAGER_KEY"], "first");
    }
);
