//! The one-command installers, as a store has them.

use crate::support::*;

/// Publishes a release that carries hermesctl, and gives the store's address.
fn publish(lab: &Lab, wheel: &str, url: &str) {
    lab.ok(&[
        "release",
        "build",
        "--wheel",
        wheel,
        "--out",
        "out",
        "--hermesctl",
        &format!("{}={PROGRAM}", platform()),
    ]);
    lab.ok(&[
        "release",
        "publish",
        "out",
        "--to",
        "./store",
        "--key",
        "key",
        "--base-url",
        url,
    ]);
}

on_newest!(
    a_script_that_is_cut_off_or_gets_another_binary_does_nothing,
    |lab| {
        lab.keygen();
        publish(
            lab,
            &notes("1.0", "pass").save(lab),
            &lab.serve("store").url,
        );
        let before = snapshot(&lab.at("user"));
        let script = lab.read(lab.at("store/install.sh"));
        for length in (0..script.trim_end().len())
            .step_by(37)
            .chain([script.trim_end().len() - 1])
        {
            lab.command("sh")
                .args(["-c", &script[..length]])
                .output()
                .unwrap();
        }
        assert_eq!(snapshot(&lab.at("user")), before);
        lab.write(
            lab.at(&format!("store/v1.0/hermesctl-{}", platform())),
            "#!/bin/sh\ntouch ~/ran\n",
        );
        lab.shell("sh store/install.sh")
            .exits(1)
            .says("does not have its sha256");
        assert!(!lab.has("../ran") && walk(&lab.at("user/.local/bin")).len() == 1);

        lab.publish(&notes("2.0", "pass"), "store");
        lab.shell("sh store/install.sh")
            .exits(1)
            .says("there is none on PATH");
    }
);

in_ci!(
    the_installer_takes_over_its_own_plugin_and_updates_when_run_again,
    NEWEST,
    |lab| {
        lab.keygen();
        let venv = lab.own_hermes();
        let url = lab.serve("store").url;
        fixtures::run(
            fixtures::uv()
                .args([
                    "pip",
                    "install",
                    "--offline",
                    &notes("0.1", "pass").save(lab),
                    "--python",
                ])
                .arg(venv),
        );
        for version in ["1.0", "2.0"] {
            publish(lab, &notes(version, "pass").save(lab), &url);
            lab.shell(&format!("curl -fsSL {url}/install.sh | sh"))
                .exits(0);
            assert_eq!(lab.read("notes.loaded"), version);
        }
        assert_eq!(lab.read("../.profile").matches("export PATH").count(), 1);
        assert!(lab.read("hermesctl.toml").contains("follow = true"));
    }
);

in_ci!(the_installer_does_what_its_help_says, NEWEST, |lab| {
    lab.keygen();
    publish(
        lab,
        &notes("1.0", "pass").save(lab),
        &lab.serve("store").url,
    );
    let before = snapshot(&lab.at("user"));
    lab.shell("sh store/install.sh --help")
        .exits(0)
        .says("--no-follow")
        .says("starts with your machine")
        .never_says("--rev");
    assert_eq!(snapshot(&lab.at("user")), before);

    let by_hand = lab.hermes(&["gateway", "run"]);
    wait_until("it serves", || lab.serving_gateway() == Some(by_hand));
    lab.shell("setsid --wait sh store/install.sh")
        .exits(0)
        .says("started by hand")
        .says("Automatic updates are on")
        .says(".profile");
    assert!(is_alive(by_hand) && lab.has("plugins/notes"));

    let wheel = notes("2.0", "pass");
    let flags = format!(
        "--package {:?} --sha256 {}",
        wheel.save(lab),
        sha256(&wheel.bytes())
    );
    lab.shell(&format!("sh store/install.sh --takeover {flags}"))
        .exits(0)
        .never_says("Automatic updates");
    assert_eq!(lab.read("notes.loaded"), "2.0");
});

in_ci!(powershell_runs_install_ps1, NEWEST, |lab| {
    let Some(powershell) = tool("pwsh") else {
        return;
    };
    lab.keygen();
    let url = lab.serve("store").url;
    publish(lab, &notes("1.0", "pass").save(lab), &url);
    for name in [
        "POWERSHELL_TELEMETRY_OPTOUT",
        "DOTNET_SYSTEM_GLOBALIZATION_INVARIANT",
    ] {
        lab.env.insert(name, "1".into());
    }
    lab.env
        .extend(std::env::var_os("DOTNET_ROOT").map(|root| ("DOTNET_ROOT", root)));
    let run =
        |arguments: &[&str]| Ran::of(lab.command(&powershell).arg("-NoProfile").args(arguments));
    run(&["-File", "store/install.ps1", "--help"])
        .exits(0)
        .says("--no-follow");
    assert!(!lab.has("../.local/bin"));
    let script =
        format!("& ([scriptblock]::Create((Invoke-RestMethod {url}/install.ps1))) --timeout 90s");
    run(&["-Command", &script]).exits(0).says("Gateway started");
    assert_eq!(lab.read("notes.loaded"), "1.0");

    publish(
        lab,
        &notes("2.0", "raise RuntimeError('bad')").save(lab),
        &url,
    );
    run(&["-File", "store/install.ps1"]).exits(4);
    std::fs::remove_file(lab.at("user/.local/bin/hermesctl")).unwrap();
    lab.write(
        lab.at(&format!("store/v2.0/hermesctl-{}", platform())),
        "another",
    );
    run(&["-File", "store/install.ps1"]).exits(1).says("sha256");
    assert!(!lab.has("../.local/bin/hermesctl"));
});

in_ci!(
    yoooclaws_own_updater_moves_once_and_keeps_the_profile_the_key_and_the_channel,
    NEWEST,
    |lab| {
        lab.keygen();
        lab.start_standins();
        lab.furnish("profiles/work");
        let url = lab.serve("store").url;
        let real = |version: &str| {
            let is_it = |path: &std::path::PathBuf| {
                path.to_string_lossy()
                    .contains(&format!("yoooclaw_hermes_plugin-{version}"))
            };
            walk(&fixtures::wheelhouse())
                .into_iter()
                .find(is_it)
                .unwrap()
                .display()
                .to_string()
        };
        publish(lab, &real("0.10.0"), &url);
        // It stands in for the chat command, which makes the same call inside the gateway.
        let trigger = "def wait():\n    while not (HOME / 'update').exists(): time.sleep(0.1)\n    (HOME / 'update').unlink()\n    \
        import yoooclaw_hermes.update as it\n    (HOME / 'answer').write_text(repr(it.get_update_manager().start_update()))\n\
        threading.Thread(target=wait, daemon=True).start()";
        lab.ok(&[
            "install",
            &notes("1.0", trigger).save(lab),
            "--hermes-profile",
            "work",
            "--no-restart",
        ]);
        lab.shell(&format!(
        "curl -fsSL {url}/install.sh | bash -s -- --api-key ock_first --hermes-profile work --no-follow"
    ))
    .exits(0);
        let file = lab.read("profiles/work/hermesctl.toml");

        publish(lab, &real("0.11.0"), &url);
        lab.write("profiles/work/update", "");
        println!(
            "{}",
            eventually("the updater answers", || std::fs::read_to_string(
                lab.home.join("profiles/work/answer")
            )
            .ok())
        );
        assert!(!lab.has("hermesctl"));
        lab.env.insert("HERMES_PROFILE", "work".into());
        lab.wait_for_version("yoooclaw", "0.11.0");
        assert_eq!(lab.read("profiles/work/hermesctl.toml"), file);
        assert_eq!(
            lab.read_json("../.yoooclaw/credentials.json")["apiKey"],
            "ock_first"
        );
        assert!(!lab.has("hermesctl"));
    }
);
