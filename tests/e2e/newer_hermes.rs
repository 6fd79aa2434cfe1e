//! What Hermes does after 0.19 and cannot be made to show at will, as stand-ins around the real
//! 0.19.

use std::io::{BufRead, BufReader, Write};
use std::path::PathBuf;

use crate::support::*;

/// Installs an environment as Hermes's package manager does, and has the launcher pick it from now
/// on.
fn switch_environment(lab: &Lab, name: &str) -> PathBuf {
    let venv = lab.home.join("installs/main/environments").join(name);
    std::fs::create_dir_all(venv.with_file_name("")).unwrap();
    // A gateway that still had bytecode to write would fill the folder while it is being deleted.
    fixtures::copy_hermes(NEWEST, &venv);
    lab.write(
        "installs/main/facts.json",
        json!({"packages": {"venv": {"environment": venv}}}).to_string(),
    );
    venv
}

in_ci!(
    a_launcher_that_picks_its_own_environment_is_followed,
    NEWEST,
    |lab| {
        let first = switch_environment(lab, "first");
        let python = first.join("bin/python").canonicalize().unwrap();
        let install = lab.home.join("installs/main");
        let words = [
            python.to_str().unwrap(),
            "-I",
            "-c",
            include_str!("../standins/launcher.py"),
            install.to_str().unwrap(),
        ];
        lab.fake_program(
            "hermes",
            &format!("exec {} \"$@\"", shlex::try_join(words).unwrap()),
        );

        let body = "import yaml\n(HOME / 'yaml').write_text(yaml.__file__)";
        let wheel = notes("1.0", body).requires("pyyaml").save(lab);
        lab.declare(&format!(
            "{QUICK}auto-apply = true\n[plugins.openwolf]\n[plugins.notes]\nwheel = {wheel:?}\n"
        ));
        lab.ok(&["apply", "-v"])
            .says("Hermes 0.19.0")
            .says("+ notes 1.0, verified");
        assert!(lab.read("yaml").contains("environments/first"));

        let old = lab.gateway();
        switch_environment(lab, "second");
        std::fs::remove_dir_all(first).unwrap();
        lab.replaced(old);
        assert!(lab.read("yaml").contains("environments/second"));
    }
);

on_newest!(
    a_loader_repeats_capabilities_and_declares_no_dependencies,
    |lab| {
        let manifest = "name: notes\nrequires_env: [NOTES_HOME]\npython_dependencies: [requests]\npip_dependencies: [requests]\n";
        let wheel = notes("1.0", "pass").entry_point(
            "hermes_agent.plugin_capabilities",
            "notes.tools.override",
            "acme_notes",
        );
        lab.ok(&[
            "install",
            &wheel.file("acme_notes/plugin.yaml", manifest).save(lab),
        ]);
        let loader = lab.read("plugins/notes/plugin.yaml");
        assert!(
            loader.contains(r#""capabilities": ["tools.override"]"#)
                && loader.contains("NOTES_HOME"),
            "{loader}"
        );
        assert!(
            !loader.contains("dependencies") && !lab.has("plugins/notes/pyproject.toml"),
            "{loader}"
        );
    }
);

in_ci!(
    a_plugin_that_hermes_stopped_waiting_for_is_not_loaded,
    NEWEST,
    |lab| {
        lab.ok(&["install", &notes("1.0", "pass").save(lab)]);
        let slow = notes("2.0", "ctx._load_abandoned = True").save(lab);
        lab.run(&["install", &slow])
            .exits(4)
            .says("longer than plugins.load_timeout_seconds");
    }
);

on_newest!(
    the_control_socket_finds_a_gateway_whose_files_are_gone,
    |lab| {
        lab.ok(&["install", "openwolf"]);
        let pid = lab.gateway();
        let mut identity = lab.read_json("gateway.pid");
        identity["served_profiles"] = json!(["default", "work"]);
        for name in ["gateway.pid", "gateway.lock"] {
            std::fs::remove_file(lab.home.join(name)).unwrap();
        }
        assert_eq!(lab.status()["state"], "stopped");
        let listener =
            std::os::unix::net::UnixListener::bind(lab.home.join("gateway.sock")).unwrap();
        std::thread::spawn(move || {
            for mut stream in listener.incoming().flatten() {
                let request: Value =
                    serde_json::from_str(&BufReader::new(&stream).lines().next().unwrap().unwrap())
                        .unwrap();
                assert_eq!(request["verb"], "identify");
                let _ = writeln!(
                    stream,
                    "{}",
                    json!({"ok": true, "id": request["id"], "result": identity})
                );
            }
        });
        assert_eq!(lab.healthy(), pid);

        // Such a gateway also serves the other profiles, whatever the setting says.
        lab.furnish("profiles/work");
        lab.append("config.yaml", "gateway:\n  multiplex_profiles: false\n");
        assert_eq!(
            lab.run(&["status", "--json", "--hermes-profile", "work"])
                .json()["served_by"],
            "default"
        );
    }
);
