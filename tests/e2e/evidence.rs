//! Only evidence against one changed plugin takes anything back, and then only that plugin.

use rustix::process::Signal;

use crate::support::*;

/// A plugin with the tool `lookup`, whose handler gives `code`.
fn with_tool(version: &str, code: &str) -> Wheel {
    let line = tool_line("lookup", "notes", "").replace("'{}', ", &format!("{code}, "));
    notes(version, &line)
}

fn with_hook(name: &str, version: &str, code: &str) -> Wheel {
    plugin(
        name,
        version,
        &format!("ctx.register_hook('pre_llm_call', lambda **_: {code})"),
    )
}

/// The model calls `lookup` three times in each turn. Gives the recipient of notifications.
fn open_chat_with_lookups(lab: &mut Lab) -> Server {
    lab.open_chat();
    lab.offer_tools_directly();
    let calls = [1, 2, 3].map(|number| json!(["lookup", { "try": number }]));
    lab.write(lab.standin("model-calls"), json!(calls).to_string());
    let hook = Server::webhook();
    lab.declare(&format!(
        "{QUICK}notify-after = \"2s\"\n{}",
        hook.notify_table()
    ));
    hook
}

/// Version 1.0 of the tool has returned in one turn. Gives the recipient of notifications.
fn install_working_tool(lab: &mut Lab) -> Server {
    let hook = open_chat_with_lookups(lab);
    lab.ok(&[
        "install",
        &pager("1.0", "").save(lab),
        &with_tool("1.0", "'{}'").save(lab),
    ]);
    lab.chat("it works");
    wait_for_calls(lab, "calls", 3);
    hook
}

fn wait_for_calls(lab: &Lab, field: &str, count: u64) {
    wait_until("the gateway has reported the calls", || {
        lab.status()["plugins"]["acme-notes"]["calls"][0][field] == count
    });
}

fn assert_nothing_went_back(lab: &Lab) {
    let status = lab.status();
    assert_eq!(status["holds"], json!([]));
    assert!(status["probation"].is_object(), "{status}");
    assert!(lab.events().iter().all(|it| it["outcome"] == "proven"));
}

in_ci!(
    a_tool_whose_server_is_down_is_told_and_stays,
    NEWEST,
    |lab| {
        let hook = install_working_tool(lab);
        let closed_port = "__import__('socket').create_connection(('127.0.0.1', 9)) if args['try'] == 1 else args['city']";
        lab.ok(&["install", &with_tool("2.0", closed_port).save(lab)]);
        let gateway = lab.gateway();
        for _ in 0..3 {
            lab.chat("it fails");
        }
        hook.wait_for_notification("failing-check acme-notes");
        lab.run(&["status"])
            .exits(3)
            .says("the tool `lookup` raised");
        assert_nothing_went_back(lab);
        assert_eq!(lab.gateway(), gateway);
    }
);

on_all_in_ci!(
    a_tool_with_a_missing_name_goes_back_after_three_turns_and_cuts_none_off,
    |lab| {
        let hook = install_working_tool(lab);
        lab.ok(&["install", &with_tool("2.0", "misspelt()").save(lab)]);
        lab.chat("one");
        lab.chat("two");
        wait_for_calls(lab, "defect_turns", 2);
        hook.wait_for_notification("failing-check acme-notes");
        assert_nothing_went_back(lab);

        let answers = lab.answers();
        lab.begin_slow_turn(16.0);
        lab.wait_for_event("probation", "rolled-back");
        assert_eq!(
            (lab.read("notes.loaded").as_str(), lab.answers()),
            ("1.0", answers + 1)
        );
    }
);

in_ci!(
    a_first_install_goes_back_to_the_agent_without_the_culprit,
    NEWEST,
    |lab| {
        lab.open_chat();
        lab.declare(&format!("{QUICK}[env]\nNOTES_MODE = \"quiet\"\n"));
        write_plugin(lab, "notes", "1.0", "pass", "");
        lab.ok(&[
            "install",
            &pager("1.0", "").save(lab),
            "./notes",
            &with_hook("bad", "1.0", "1 / 0").save(lab),
        ]);
        for _ in 0..3 {
            lab.chat("hello");
        }
        let event = lab.wait_for_event("probation", "rolled-back");
        assert_eq!(event["changed"], json!(["bad"]));
        lab.healthy();
        let status = lab.status();
        let plugins = Vec::from_iter(status["plugins"].as_object().unwrap().keys());
        assert_eq!(plugins, ["acme-pager", "notes"]);
        assert_eq!(status["holds"].as_array().unwrap().len(), 1);
        assert!(status["probation"].is_object() && lab.dotenv()["NOTES_MODE"] == "quiet");
        lab.chat("still there");
    }
);

in_ci!(
    of_two_upgrades_from_an_index_only_the_bad_one_goes_back,
    NEWEST,
    |lab| {
        lab.open_chat();
        pager("1.0", "").save(lab);
        for name in ["good", "bad"] {
            with_hook(name, "1.0", "None").save(lab);
        }
        let links = lab.at("wheels");
        lab.declare(&format!("{QUICK}[index]\nno-index = true\nfind-links = [{links:?}]\n[plugins.acme-pager]\n[plugins.good]\n[plugins.bad]\n"));
        lab.ok(&["apply"]);
        with_hook("good", "2.0", "None").save(lab);
        with_hook("bad", "2.0", "1 / 0").save(lab);
        lab.ok(&["update"]);
        // A later change must not shield the earlier one.
        lab.ok(&["install", &notes("1.0", "pass").save(lab)]);
        for _ in 0..3 {
            lab.chat("hello");
        }
        lab.wait_for_event("probation", "rolled-back");
        lab.healthy();
        let status = lab.status();
        let versions =
            ["good", "bad", "acme-notes"].map(|name| &status["plugins"][name]["version"]);
        assert_eq!(versions, ["2.0", "1.0", "1.0"]);
        let lock = lab.read("pylock.hermesctl.toml");
        assert!(
            lock.contains("good-2.0") && lock.contains("bad-1.0"),
            "{lock}"
        );
    }
);

in_ci!(
    kills_and_pauses_from_outside_take_nothing_back,
    NEWEST,
    |lab| {
        lab.declare(&format!("{QUICK}max-backoff = \"1s\"\n"));
        lab.ok(&["install", &notes("1.0", "pass").save(lab)]);
        let mut gateway = lab.gateway();
        for number in [Signal::TERM, Signal::KILL, Signal::STOP].repeat(3) {
            signal(gateway, number);
            wait_until("it has ended", || !is_alive(gateway));
            gateway = eventually("another has reported", || {
                let status = lab.status();
                status["gateway"]["pid"]
                    .as_u64()
                    .filter(|_| status["agent"]["surveyed"] == true)
            });
        }
        lab.run(&["status"])
            .exits(3)
            .says("crash loop")
            .never_says("left out");
        assert_nothing_went_back(lab);
        assert_eq!(lab.status()["gateway"]["restarts"], 6);
    }
);

in_ci!(
    a_way_back_that_fails_is_told_and_tried_again,
    NEWEST,
    |lab| {
        let hook = open_chat_with_lookups(lab);
        lab.ok(&[
            "install",
            &pager("1.0", "").save(lab),
            &with_hook("notes", "1.0", "None").save(lab),
        ]);
        let base = lab.status()["generation"].as_str().unwrap().to_owned();
        lab.ok(&["install", &with_hook("notes", "2.0", "1 / 0").save(lab)]);
        let record = format!("hermesctl/generations/{base}/generation.json");
        let sound = lab.read(&record);
        lab.write(
            &record,
            sound.replace(r#""version":"1.0""#, r#""version":"1.1""#),
        );
        for _ in 0..3 {
            lab.chat("hello");
        }
        hook.wait_for_notification("rollback-failed the plugins");
        lab.run(&["status"])
            .exits(3)
            .says("Going back has failed")
            .says("differs from its hash");
        lab.write(&record, sound);
        lab.wait_for_event("probation", "rolled-back");
        lab.healthy();
        hook.wait_for_notification("rollback-failed the plugins over");
    }
);

in_ci!(
    a_release_that_only_came_with_a_failing_one_is_applied_by_itself,
    NEWEST,
    |lab| {
        lab.ok(&[
            "install",
            &plugin("good", "1.0", "pass").save(lab),
            &plugin("bad", "1.0", "pass").save(lab),
        ]);
        plugin("good", "2.0", "pass").save(lab);
        plugin("bad", "2.0", "raise OSError('no')").save(lab);
        lab.declare(&lab.read("hermesctl.toml").replace("-1.0-", "-2.0-"));
        lab.wait_for_event("auto-apply", "proven");
        let status = lab.status();
        assert_eq!(
            ["good", "bad"].map(|name| &status["plugins"][name]["version"]),
            ["2.0", "1.0"]
        );
        assert_eq!(status["holds"].as_array().unwrap().len(), 1);
    }
);

in_ci!(
    a_hook_that_raises_in_the_earlier_version_too_is_put_back_and_nothing_else_goes,
    NEWEST,
    |lab| {
        lab.open_chat();
        lab.declare(QUICK);
        let hook = "ctx.register_hook('pre_llm_call', lambda **_: 1 / 0 if (HOME / 'outage').exists() else None)";
        lab.ok(&[
            "install",
            &pager("1.0", "").save(lab),
            &notes("1.0", hook).save(lab),
        ]);
        lab.chat("it works");
        wait_for_calls(lab, "calls", 1);
        lab.ok(&["install", &notes("2.0", hook).save(lab)]);
        lab.write("outage", "");
        for (version, events) in [("1.0", 3), ("2.0", 4)] {
            for _ in 0..3 {
                lab.chat("it fails");
            }
            wait_until("the other version serves", || {
                lab.events().len() == events && lab.read("notes.loaded") == version
            });
        }
        for _ in 0..3 {
            lab.chat("it still fails");
        }
        wait_for_calls(lab, "errors", 3);
        assert_eq!(
            lab.run(&["status", "--json"]).exits(3).json()["holds"],
            json!([])
        );
    }
);
