//! What the supervisor mends, and what it must leave alone.

use rustix::process::Signal;

use crate::support::*;

in_ci!(
    a_broken_config_does_not_cost_the_running_gateway,
    NEWEST,
    |lab| {
        lab.start_standins();
        lab.declare(QUICK);
        lab.ok(&[
            "install",
            "psy",
            "--allow-anonymous",
            "--psy-binary",
            lab.standin("psy").to_str().unwrap(),
        ]);
        let gateway = lab.gateway();
        let config = lab.read("config.yaml");
        lab.append("config.yaml", "display:\n  skin: [oops\n");
        lab.run(&["status"]).exits(3).says("config.yaml");
        lab.run(&["restart"]).exits(1).says("config.yaml");
        lab.wait_for_log("Hermes's config");
        lab.write("config.yaml", config);
        assert_eq!((lab.healthy(), lab.launches()), (gateway, 1));
    }
);

on_all_in_ci!(a_chat_message_is_no_log_line_of_the_plugins, |lab| {
    lab.open_chat();
    let check = "[[checks]]\ntest.log = { good = \"notes is up\", bad = [\"notes is down\"] }\nmessage = \"it is down\"\n";
    let manifest = lab.write(
        "notes.toml",
        format!("[package]\nname = \"acme-notes\"\n{check}"),
    );
    let wheel = notes(
        "1.0",
        "import logging; logging.getLogger('notes').warning('notes is up')",
    )
    .save(lab);
    lab.ok(&["install", &wheel, "--manifest", manifest.to_str().unwrap()]);
    lab.ok(&["install", &pager("1.0", "").save(lab)]);
    lab.chat("notes is down");
    assert!(lab.read("logs/gateway.log").contains("notes is down"));
    lab.ok(&["status"]);
});

in_ci!(
    a_proven_plugin_that_fails_to_load_once_is_tried_again,
    NEWEST,
    |lab| {
        lab.declare(QUICK);
        let body =
            "if (HOME / 'hiccup').exists(): (HOME / 'hiccup').unlink(); raise OSError('busy')";
        lab.ok(&["install", &notes("1.0", body).save(lab)]);
        lab.write("hiccup", "");
        lab.kill(lab.gateway());
        lab.healthy();
        assert_eq!(
            (lab.has("hiccup"), lab.launches(), lab.events().len()),
            (false, 3, 1)
        );
    }
);

in_ci!(
    the_helpers_of_an_adopted_gateway_end_with_it,
    NEWEST,
    |lab| {
        let body = "import subprocess\n(HOME / 'helper').write_text(str(subprocess.Popen(['sleep', '3600']).pid))";
        lab.ok(&["install", &notes("1.0", body).save(lab)]);
        for is_adopted in [true, false] {
            let gateway = lab.healthy();
            let helper = lab.read("helper").parse().unwrap();
            lab.kill(lab.supervisor());
            if is_adopted {
                lab.ok(&["start"]);
            }
            lab.kill(gateway);
            if !is_adopted {
                lab.ok(&["stop"]);
            }
            wait_until("the helper has ended", || !is_alive(helper));
        }
    }
);

on_all_in_ci!(a_gateway_that_got_a_plain_sigterm_is_started_again, |lab| {
    lab.ok(&["install", "openwolf"]);
    let gateway = lab.gateway();
    signal(gateway, Signal::TERM);
    lab.replaced(gateway);
});

in_ci!(
    our_own_damaged_files_are_not_installed_and_are_put_back,
    NEWEST,
    |lab| {
        lab.declare(&format!("{QUICK}max-backoff = \"1s\"\n"));
        lab.ok(&["install", &notes("1.0", "pass").save(lab)]);
        let runtime = format!(
            "hermesctl/generations/{}/runtime.py",
            lab.status()["generation"].as_str().unwrap()
        );
        for path in [
            runtime.as_str(),
            "hooks/hermesctl/handler.py",
            "plugins/notes/__init__.py",
        ] {
            let text = lab.read(path);
            lab.ok(&["stop"]);
            lab.write(path, "");
            assert_eq!(
                lab.status()["plugins"]["acme-notes"]["tier"],
                Value::Null,
                "{path}"
            );
            lab.spawn(&mut lab.hermesctl(&["run", "-q"]));
            lab.healthy();
            assert!(lab.read(path) == text && lab.launches() <= 2);
        }
    }
);

in_ci!(
    a_dead_supervisor_is_not_healthy_and_an_unreachable_channel_is_named,
    NEWEST,
    |lab| {
        lab.keygen();
        lab.publish(&notes("1.0", "pass"), "store");
        lab.declare("[supervisor]\nfollow-interval = \"1s\"\n");
        let url = lab.serve("store").url;
        lab.ok(&[
            "install",
            "--channel",
            &url,
            "--public-key",
            "key.pub",
            "--follow",
        ]);
        std::fs::rename(lab.at("store"), lab.at("gone")).unwrap();
        let is_named = || {
            lab.ok(&["status"])
                .stdout
                .contains("a followed channel is not being followed")
        };
        wait_until("the channel is named", is_named);
        std::fs::rename(lab.at("gone"), lab.at("store")).unwrap();
        wait_until("it is followed again", || !is_named());

        lab.kill(lab.supervisor());
        lab.run(&["status"])
            .exits(3)
            .says("The supervisor is not running");
        lab.run(&["doctor"]).exits(3).says("✗ supervisor");
    }
);

in_ci!(
    a_panic_in_the_monitor_is_reported_and_the_checks_go_on,
    NEWEST,
    |lab| {
        lab.declare(QUICK);
        lab.ok(&["install", "openwolf"]);
        lab.ok(&["stop"]);
        lab.spawn(
            lab.hermesctl(&["run", "-q"])
                .env("HERMESCTL_FAIL_AT", "panic 2 monitor")
                .stderr(std::process::Stdio::null()),
        );
        lab.wait_for_log("cannot check the plugins: hermesctl has a bug");
        lab.write("plugins/openwolf/__init__.py", "");
        wait_until("the damage is mended", || {
            !lab.read("plugins/openwolf/__init__.py").is_empty()
        });
    }
);
