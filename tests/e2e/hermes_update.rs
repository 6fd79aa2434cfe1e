//! Hermes's own updater and package manager, in its installer's layout.

use std::process::Stdio;

use crate::support::*;

/// Gives the checkout an `origin` that is one release ahead. `edit` is a shell command that makes
/// that release's changes.
fn publish_update(lab: &Lab, edit: &str) {
    let script = format!(
        "set -e; git clone -q ~/.hermes/hermes-agent origin; git -C ~/.hermes/hermes-agent remote add origin \"$PWD/origin\"\n\
         cd origin; echo '# A later lock.' >> uv.lock; {edit}\n\
         git -c user.name=test -c user.email=test@localhost commit -qam 0.22.3; git tag v0.22.3"
    );
    lab.shell(&script).exits(0);
}

fn update(lab: &Lab) -> Ran {
    let arguments = ["update", "--yes", "--no-backup", "--branch", "main"];
    Ran::of(lab.command("hermes").args(arguments)).exits(0)
}

in_ci!(
    a_real_update_restarts_once_and_ends_proven_in_every_profile,
    LATER_INSTALLED,
    |lab| {
        lab.env.remove("HERMES_DISABLE_LAZY_INSTALLS");
        lab.ok(&["install", "openwolf"]);
        lab.enter_profile("work");
        lab.ok(&["install", &notes("1.0", "pass").save(lab)]);
        let launches = lab.launches();
        publish_update(lab, "true");
        lab.enter_profile("default");
        update(lab).says("back to their external supervisor");
        for profile in ["default", "work"] {
            lab.enter_profile(profile);
            let event = lab.wait_for_event("hermes-update", "proven");
            assert_eq!(event["hermes"], "0.22.3");
            assert_eq!(lab.events().len(), 2);
            lab.ok(&["history"]).says("0.22.2").says("0.22.3");
            lab.ok(&["apply"]).says("Nothing to change");
        }
        assert_eq!(lab.launches(), launches + 1);
    }
);

in_ci!(
    what_an_update_costs_is_reported_and_rolls_nothing_back,
    LATER_INSTALLED,
    |lab| {
        lab.env.remove("HERMES_DISABLE_LAZY_INSTALLS");
        let hooked = notes(
            "1.0",
            "ctx.register_hook('on_session_reset', lambda **_: None)",
        );
        let strict = plugin("strict", "1.0", "pass").file(
            "strict/plugin.yaml",
            "name: strict\nrequires_hermes: '<=0.22.2'\n",
        );
        lab.ok(&["install", &hooked.save(lab), &strict.save(lab)]);
        let launches = lab.launches();
        publish_update(
            lab,
            "sed -i 's/\"on_session_reset\",//' hermes_cli/plugins.py",
        );
        update(lab);
        let lost = eventually("the losses are recorded", || {
            lab.events()
                .iter()
                .find_map(|event| event.get("lost").map(Value::to_string))
        });
        assert!(
            lost.contains("on_session_reset") && lost.contains("the plugin strict"),
            "{lost}"
        );
        lab.ok(&["history"])
            .says("on Hermes 0.22.3, lost ")
            .never_says("rolled back");
        lab.run(&["status"])
            .exits(3)
            .says("requires Hermes <=0.22.2");
        assert_eq!(lab.launches(), launches + 1);
    }
);

in_ci!(
    a_new_environment_costs_no_restart_and_no_program,
    LATER_INSTALLED,
    |lab| {
        lab.env.remove("HERMES_DISABLE_LAZY_INSTALLS");
        let with_program = notes("1.0", "pass")
            .file(
                "acme_notes/program.py",
                "def main():\n    import sys, httpx; print(sys.prefix)",
            )
            .entry_point(
                "console_scripts",
                "notes-program",
                "acme_notes.program:main",
            );
        lab.ok(&["install", &with_program.save(lab)]);
        let program = walk(&lab.home.join("hermesctl/sites"))
            .into_iter()
            .find(|it| it.ends_with("notes-program"));
        let environment = |lab: &Lab| {
            Ran::of(&mut lab.command(program.as_ref().unwrap()))
                .exits(0)
                .stdout
        };
        let (pid, old) = (lab.gateway(), environment(lab));

        lab.shell("hermes pm repair").exits(0);
        assert_ne!(environment(lab), old);
        lab.wait_for_event("hermes-update", "proven");
        assert_eq!(lab.healthy(), pid);

        // The gateway still runs in the old environment, so its deletion does cost a restart.
        std::fs::remove_dir_all(old.trim()).unwrap();
        lab.replaced(pid);
        lab.wait_for_log("the Python environment that the gateway runs in has been deleted");
        lab.ok(&["stop"]);
        environment(lab);
    }
);

in_ci!(
    a_command_waits_for_an_updater_known_by_its_marker_or_its_arguments,
    NEWEST,
    |lab| {
        let script = "#!/bin/sh\nread line\n";
        for (version, program) in [("1.0", "desktop-updater"), ("2.0", "hermes")] {
            let updater = lab.write_script(lab.dir.join("elsewhere").join(program), script);
            let mut updater = lab.command(updater);
            let mut updater = updater.arg("update").stdin(Stdio::piped()).spawn().unwrap();
            // The marker stays, as a killed updater's does.
            if program != "hermes" {
                let now = jiff::Timestamp::now().as_second();
                lab.write(
                    ".hermes-update-in-progress",
                    format!("{}\n{now}\n", updater.id()),
                );
            }
            let said = std::fs::File::create(lab.dir.join("said")).unwrap();
            let wheel = notes(version, "pass").save(lab);
            let mut install = lab
                .hermesctl(&["install", &wheel])
                .stderr(said)
                .spawn()
                .unwrap();
            wait_until("it waits", || {
                lab.read(lab.dir.join("said"))
                    .contains("Waiting for `hermes update`")
            });
            assert!(install.try_wait().unwrap().is_none());
            drop(updater.stdin.take());
            updater.wait().unwrap();
            assert!(install.wait().unwrap().success());
            assert_eq!(lab.read("notes.loaded"), version);
        }
    }
);
