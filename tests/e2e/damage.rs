//! Our own files, emptied or deleted; a lock that is held for ever; and what an undo may not depend
//! on.

use std::process::Stdio;

use rustix::process::Signal;

use crate::support::managed_home::{INSIDE, OWN_ENV, TOKEN};
use crate::support::*;

const PRIVATE: &str = "hermesctl/.env/package.json";

fn own_files(lab: &Lab) -> Vec<String> {
    let generation = lab.read_json("hermesctl/current.json")["generation"]
        .as_str()
        .unwrap()
        .to_owned();
    let private = ["ledger", "secrets", "variables"].map(|name| format!("{PRIVATE}/{name}.json"));
    let open =
        ["current", "remembered", "history", "home"].map(|name| format!("hermesctl/{name}.json"));
    let of_generation = ["generation", "origin"]
        .map(|name| format!("hermesctl/generations/{generation}/{name}.json"));
    [&private[..], &open, &of_generation].concat()
}

in_ci!(each_file_comes_back_from_its_spare_copy, NEWEST, |lab| {
    lab.without_auto_apply();
    lab.manage("default", INSIDE);
    let gateway = lab.gateway();
    for path in own_files(lab) {
        let sound = lab.read(&path);
        for damage in [Some(""), Some("{\"schema\":1,\"gen"), None] {
            match damage {
                Some(text) => drop(lab.write(&path, text)),
                None => std::fs::remove_file(lab.home.join(&path)).unwrap(),
            }
            lab.ok(&["apply"]).says("Nothing to change");
            assert_eq!(lab.read(&path), sound);
        }
    }
    assert_eq!(lab.gateway(), gateway);

    // With nobody there, the supervisor mends them before it starts the next gateway.
    for path in own_files(lab) {
        lab.write(path, "");
    }
    std::fs::remove_file(lab.home.join("notes.loaded")).unwrap();
    lab.kill(gateway);
    wait_until("the plugin is loaded again", || lab.has("notes.loaded"));
    lab.write("hermesctl/remembered.json", "");
    lab.ok(&["stop"]);
    lab.ok(&["uninstall"]);
    assert_eq!(lab.read(".env"), OWN_ENV);
});

in_ci!(damage_during_an_apply_loses_nothing, NEWEST, |lab| {
    lab.without_auto_apply();
    lab.manage("default", INSIDE);
    let dotenv = lab.read(".env");
    let mut damages: Vec<Vec<String>> = own_files(lab).into_iter().map(|it| vec![it]).collect();
    damages.push(own_files(lab));
    for paths in damages {
        for is_deleted in [false, true] {
            let events = lab.read_json("hermesctl/history.json")["events"].clone();
            std::fs::remove_file(lab.home.join("../.local/bin/notes-tool")).unwrap();
            let mut apply = lab.hermesctl(&["apply"]);
            let apply = lab.spawn(apply.env("HERMESCTL_FAIL_AT", "pause 1 before commit"));
            wait_until("the apply is at work", || is_paused(apply));
            for path in &paths {
                if is_deleted {
                    std::fs::remove_file(lab.home.join(path)).unwrap();
                } else {
                    lab.write(path, "");
                }
            }
            signal(apply, Signal::CONT);
            wait_until("it has ended", || !is_alive(apply));

            lab.ok(&["apply"]).never_says("is forgotten");
            assert_eq!(lab.read(".env"), dotenv, "{paths:?}");
            let history = lab.read_json("hermesctl/history.json");
            assert_eq!(history["events"][0], events[0], "{paths:?}");
        }
    }
    lab.ok(&["uninstall"]);
    assert_eq!(lab.read(".env"), OWN_ENV);
});

in_ci!(
    with_no_spare_copy_no_value_is_lost_and_doctor_names_what_is,
    NEWEST,
    |lab| {
        lab.without_auto_apply();
        let losses = [
            ("ledger.json", Some("what your files held before")),
            ("secrets.json", None),
            ("current.json", None),
            (
                "remembered.json",
                Some("settings of the last apply are forgotten"),
            ),
            ("history.json", Some("the holds")),
            ("origin.json", Some("the current generation is lost")),
        ];
        for (name, loss) in losses {
            lab.manage("default", &INSIDE.replace("required = true\n", ""));
            lab.ok(&["stop"]);
            let token = lab.dotenv()["NOTES_TOKEN"].clone();
            lab.write(
                own_files(lab)
                    .into_iter()
                    .find(|path| path.ends_with(name))
                    .unwrap(),
                "",
            );
            std::fs::remove_dir_all(lab.home.join(PRIVATE).join("spare")).unwrap();

            lab.ok(&["apply", "--no-restart"]).says("is damaged");
            assert_eq!(lab.dotenv()["NOTES_TOKEN"], token, "{name}");
            let findings = lab.run(&["doctor", "--json"]).json()["findings"].clone();
            let about_state = findings
                .as_array()
                .unwrap()
                .iter()
                .find(|finding| finding["subject"] == "state");
            assert_eq!(about_state.is_some(), loss.is_some(), "{name}");
            assert!(loss.is_none_or(|loss| {
                about_state.unwrap()["message"]
                    .as_str()
                    .unwrap()
                    .contains(loss)
            }));
            lab.ok(&["uninstall"]);
            assert!(
                !lab.has("plugins/notes") && !lab.read("config.yaml").contains("notes"),
                "{name}"
            );
        }
    }
);

in_ci!(stop_and_uninstall_get_past_whatever_hangs, NEWEST, |lab| {
    let server = Server::start(|_, _| Reply::Drips);
    lab.manage("default", INSIDE);
    let slow = format!("{}/acme_slow-1.0-py3-none-any.whl", server.url);
    let good = lab.read("hermesctl.toml");
    lab.append(
        "hermesctl.toml",
        &format!("[plugins.slow]\nwheel = {slow:?}\n"),
    );
    wait_until("the automatic apply downloads", || {
        server.request_count() > 0
    });
    let log = lab.at("waiting.log");
    let waiter = lab.spawn(
        lab.hermesctl(&["lock"])
            .stderr(std::fs::File::create(&log).unwrap()),
    );
    wait_until("it names the holder", || {
        lab.read(&log)
            .contains("Waiting for an automatic apply (pid")
    });
    lab.kill(waiter);
    lab.ok(&["stop"]);
    wait_until("nothing is left", || lab.processes().is_empty());

    lab.declare(&good);
    lab.ok(&["start"]);
    signal(lab.supervisor(), Signal::STOP);
    lab.ok(&["stop"]).says("does not answer");
    wait_until("nothing is left", || lab.processes().is_empty());

    let before = server.request_count();
    let holder = lab.spawn(lab.hermesctl(&["install", &slow]).stderr(Stdio::null()));
    wait_until("it downloads", || server.request_count() > before);
    lab.ok(&["uninstall"])
        .says(&format!("Waiting for `hermesctl install` (pid {holder})"));
    assert!(!lab.has("hermesctl") && !is_alive(holder));
});

in_ci!(
    uninstall_needs_no_hermes_and_no_undo_step_to_work,
    NEWEST,
    |lab| {
        let venv = lab.own_hermes();
        let step = "[[steps]]\nname = \"mark\"\ncommand.run = [\"true\"]\nundo.run = [\"false\"]\n";
        lab.manage("default", &format!("{INSIDE}{step}"));
        std::fs::remove_dir_all(venv).unwrap();
        lab.env.insert("PATH", "/usr/bin:/bin".into());
        lab.ok(&["uninstall"])
            .says("could not undo the step to mark");
        assert!(lab.read(".env") == OWN_ENV && !lab.has("hermesctl") && lab.gateways() == 0);
    }
);

in_ci!(
    a_start_that_waits_for_an_uninstall_keeps_its_own_state,
    NEWEST,
    |lab| {
        lab.manage("default", INSIDE);
        let mut uninstall = lab.hermesctl(&["uninstall"]);
        let uninstall = lab.spawn(uninstall.env("HERMESCTL_FAIL_AT", "pause 1 before commit"));
        wait_until("it has undone everything", || {
            lab.read(".env") == OWN_ENV && is_paused(uninstall)
        });
        let log = lab.at("start.log");
        let mut start = lab
            .hermesctl(&["start"])
            .stderr(std::fs::File::create(&log).unwrap())
            .spawn()
            .unwrap();
        wait_until("the start waits", || {
            lab.read(&log).contains("Waiting for `hermesctl uninstall`")
        });
        signal(uninstall, Signal::CONT);
        assert!(start.wait().unwrap().success());
        wait_until("the uninstall has ended", || !is_alive(uninstall));
        lab.ok(&["stop"]).says("Stopped");
        wait_until("nothing is left", || lab.processes().is_empty());
    }
);

in_ci!(
    uninstall_asks_before_it_deletes_a_secret_that_was_given_once,
    NEWEST,
    |lab| {
        lab.manage("default", INSIDE);
        let screen = on_terminal(lab, &["uninstall"], "This deletes notes's token", "y");
        assert!(
            screen.contains("Go on? [y/N]") && !screen.contains(TOKEN) && !lab.has("hermesctl"),
            "{screen}"
        );
        lab.manage("default", INSIDE);
        assert!(
            !on_terminal(lab, &["uninstall", "--yes"], "", "").contains("Go on?")
                && !lab.has("hermesctl")
        );
    }
);

in_ci!(
    a_refused_install_leaves_the_holds_and_settings,
    NEWEST,
    |lab| {
        lab.ok(&["install", &notes("1.0", "pass").save(lab)]);
        lab.ok(&["install", &notes("2.0", "pass").save(lab)]);
        lab.ok(&["rollback"]);
        let step =
            "[package]\nname = \"other\"\n[[steps]]\nname = \"fail\"\ncommand.run = [\"false\"]\n";
        let (other, manifest) = (
            plugin("other", "1.0", "pass").save(lab),
            lab.write("other.toml", step),
        );
        let look = |lab: &Lab| {
            (
                lab.status()["holds"].clone(),
                lab.read(format!("{PRIVATE}/variables.json")),
            )
        };
        let before = look(lab);
        lab.put_on_path(lab.at("another"));
        let install = ["install", &other, "--manifest", manifest.to_str().unwrap()];

        lab.run(&install).exits(1).says("cannot fail");
        assert!(look(lab) == before && before.0[0]["part"] == "plugins.acme-notes");
        Ran::of(
            lab.hermesctl(&install)
                .env("HERMESCTL_FAIL_AT", "kill 1 before step"),
        )
        .exits(-1);
        lab.ok(&["lock"]);
        assert!(look(lab) == before && lab.read("notes.loaded") == "1.0");
        lab.ok(&["install", &other])
            .says("plugins.acme-notes stays held")
            .says("rolled back by request");
        assert!(lab.status()["holds"] == before.0 && lab.read("notes.loaded") == "1.0");
        lab.ok(&["install", "acme-notes"]);
        assert!(lab.status()["holds"] == json!([]) && lab.read("notes.loaded") == "2.0");
    }
);

in_ci!(
    programs_come_back_with_no_cache_and_no_server_and_so_do_the_files_that_they_displaced,
    NEWEST,
    |lab| {
        lab.without_auto_apply();
        let program = |version: &str| format!("#!/bin/sh\necho {version}\n");
        let gone = lab.at("server-is-gone");
        let is_gone = gone.clone();
        let server = Server::start(move |head, _| match head.split(['/', ' ']).nth(2) {
            Some(version) if !is_gone.exists() => Reply::Page(program(version)),
            _ => Reply::Status(404),
        });
        let declare = |version: &str, body: &str| {
            let download = format!(
                "url = \"{}/{version}\", sha256 = \"{}\"",
                server.url,
                sha256(program(version).as_bytes())
            );
            let binary = "path = \"{user-home}/bin/tool\"\nshims = [\"{user-home}/bin/shim\"]";
            let platforms = ["linux-x64", "linux-arm64", "darwin-x64", "darwin-arm64"];
            let platforms = platforms
                .map(|name| format!("platforms.{name} = {{ {download} }}\n"))
                .concat();
            lab.write(
                "notes.toml",
                format!("[package]\nname = \"acme-notes\"\n[[binaries]]\n{binary}\n{platforms}"),
            );
            lab.declare(&format!(
                "[plugins.notes]\nwheel = {:?}\nmanifest = \"notes.toml\"\n",
                notes(version, body).save(lab)
            ));
        };
        set_mode(lab.write("../bin/tool", [0x7f, 0xff, 0, 1]), 0o750);
        set_mode(lab.write("../bin/shim", "echo mine\n"), 0o711);
        let own = snapshot(&lab.home.join("../bin"));
        let forget_cache = || std::fs::remove_dir_all(lab.at("cache/wheels")).unwrap();

        declare("1.0", "pass");
        lab.ok(&["apply"]).says("moved aside");
        forget_cache();
        declare("2.0", "raise OSError('no')");
        lab.run(&["apply"]).exits(4);
        assert_eq!(lab.read("../bin/shim"), program("1.0"));
        declare("3.0", "pass");
        lab.ok(&["apply"]);
        forget_cache();
        lab.write(gone, "");
        lab.ok(&["rollback"]);
        assert_eq!(lab.read("../bin/shim"), program("1.0"));
        lab.ok(&["uninstall"]);
        assert_eq!(snapshot(&lab.home.join("../bin")), own);
    }
);
