//! The main job on Hermes 0.22, in a plain environment and in its installer's layout.

use rustix::process::Signal;

use crate::support::*;

on_later_in_ci!(
    a_plugin_is_installed_proven_revived_rolled_back_and_taken_out,
    |lab| {
        let config = lab.read("config.yaml");
        lab.ok(&["install", "openwolf", &notes("1.0", "pass").save(lab), "-v"])
            .says("Hermes 0.22.2");
        assert_eq!(lab.read("notes.loaded"), "1.0");
        lab.ok(&["apply"]).says("Nothing to change");

        let first = lab.gateway();
        signal(first, Signal::KILL);
        lab.replaced(first);

        std::fs::remove_file(lab.home.join("notes.loaded")).unwrap();
        lab.run(&["install", &notes("2.0", "raise OSError('no')").save(lab)])
            .exits(4)
            .says("OSError: no");
        assert_eq!(lab.read("notes.loaded"), "1.0");

        lab.ok(&["uninstall"]);
        assert_eq!((lab.read("config.yaml"), lab.gateways()), (config, 0));
    }
);

fn all_five_pass_and_a_bad_upgrade_goes_back(lab: &mut Lab) {
    let plugins = lab.ok(&["apply", "--json"]).json()["plugins"].clone();
    let tiers =
        ["yoooclaw", "psy", "aicq", "a2a-dm", "openwolf"].map(|name| plugins[name]["tier"].clone());
    assert_eq!(tiers, ["live", "live", "live", "live", "loaded"]);
    lab.ok(&["install", &notes("1.0", "pass").save(lab)]);
    lab.run(&["install", &notes("2.0", "raise OSError('no')").save(lab)])
        .exits(4);
    lab.ok(&["doctor"]);
    assert_eq!(lab.read("notes.loaded"), "1.0");
}

/// The launcher drops `PYTHONPATH`, so a2a-dm's redirect to the stand-ins goes into the environment.
fn declare_all_five_in_the_installed_layout(lab: &mut Lab) {
    lab.declare_all_five();
    let redirect = include_str!("../standins/redirect/sitecustomize.py");
    let tools = walk(&lab.root().join("tools"));
    let library = tools
        .iter()
        .find(|it| it.ends_with("lib/python3.14/os.py"))
        .unwrap();
    lab.write(library.with_file_name("sitecustomize.py"), redirect);
}

in_ci!(
    the_five_built_in_plugins_pass_in_the_default_profile,
    LATER_INSTALLED,
    |lab| {
        declare_all_five_in_the_installed_layout(lab);
        all_five_pass_and_a_bad_upgrade_goes_back(lab);
    }
);

in_ci!(
    the_five_built_in_plugins_pass_in_a_served_profile,
    LATER_INSTALLED,
    |lab| {
        lab.enter_profile("work");
        declare_all_five_in_the_installed_layout(lab);
        lab.ok(&["apply", "--no-restart"])
            .says("AGORADIGEST_TOKEN")
            .says("gateway.standalone");
        // These plugins read `os.environ`, so they take the second way out that the warning names.
        lab.write(lab.root().join(".env"), lab.read(".env"));
        lab.run(&["apply"])
            .exits(5)
            .says("the webhook platform is not listening: Hermes does not start it for a profile")
            .never_says("check that port");
        let file = lab.read("hermesctl.toml");
        lab.declare(&file.replace("webhook = true", "webhook = false"));
        all_five_pass_and_a_bad_upgrade_goes_back(lab);
        assert_eq!(lab.status()["served_by"], "default");
        assert_eq!(
            lab.config()["plugins"]["psy"]["db_path"],
            json!(lab.home.join("psy/audit.db"))
        );
    }
);

fn isolated_plugins_are_proven(lab: &mut Lab) {
    lab.append("config.yaml", "plugins:\n  isolation: host\n");
    let body = format!(
        "{}(HOME / 'host').write_text(str(os.getpid()))",
        tool_line("jot", "notes", "")
    );
    lab.ok(&["install", &notes("1.0", &body).save(lab)]);
    let host: u64 = lab.read("host").parse().unwrap();
    assert!(host != lab.healthy() && is_alive(host));
    lab.run(&["install", &notes("2.0", "raise OSError('no')").save(lab)])
        .exits(4)
        .says("OSError: no");
    lab.run(&["install", &pager("1.0", "").save(lab)])
        .exits(4)
        .says("cannot run in the plugin host");
    lab.ok(&["install", "openwolf"]);
    assert_eq!(lab.read("notes.loaded"), "1.0");
}

on_later_in_ci!(
    a_plugin_in_hermess_plugin_host_is_proven_and_rolled_back,
    |lab| {
        isolated_plugins_are_proven(lab);
        assert_eq!(
            lab.status()["plugins"]["acme-notes"]["provides"]["tools"],
            json!(["jot"])
        );
        lab.ok(&["install", &memory_provider("1.0", "True").save(lab), "-v"])
            .says("Hermes starts it on demand");
    }
);

in_ci!(so_is_one_in_a_served_profiles_plugin_host, LATER, |lab| {
    lab.enter_profile("work");
    lab.declare("[env]\nNOTES_TOKEN = \"of-work\"\n");
    isolated_plugins_are_proven(lab);
    lab.ok(&[
        "install",
        &notes("3.0", "assert os.environ['NOTES_TOKEN'] == 'of-work'").save(lab),
    ])
    .never_says("os.environ");
});

in_ci!(a_checkout_with_no_tag_works, LATER_INSTALLED, |lab| {
    let restamp = "cd ~/.hermes/hermes-agent && git tag -d v0.22.2 && rm install-stamp.json && \
        ~/.hermes/tools/python-*/bin/python3 -c \"import pathlib; from hermes_cli.source_stamp import write_source_stamp as it; it(pathlib.Path.cwd())\"";
    lab.shell(restamp).exits(0);
    lab.ok(&["install", "openwolf", "-v"])
        .says("Hermes unknown");
    lab.ok(&["doctor"]);
    lab.ok(&["uninstall"]).never_says("cannot be undone");
    assert!(!lab.has("plugins/openwolf"));
});

in_ci!(
    a_second_root_and_a_trial_get_environments_of_their_own,
    LATER_INSTALLED,
    |lab| {
        lab.env.remove("HERMES_DISABLE_LAZY_INSTALLS");
        let wheel = notes(
            "1.0",
            "import httpx; (HOME / 'library').write_text(httpx.__file__)",
        )
        .save(lab);
        lab.ok(&["install", &wheel]);
        let (first_root, first_gateway) = (lab.home.clone(), lab.gateway());
        // There is no network, so both get the downloads of the first root.
        let downloads = first_root.join("cache/uv");
        std::os::unix::fs::symlink(&downloads, lab.dir.join("cache/hermes-downloads")).unwrap();
        let launcher = first_root.join("../.local/bin/hermes");
        lab.ok(&["try", &wheel, "--hermes", launcher.to_str().unwrap(), "-v"])
            .says("Hermes 0.22.2");

        lab.home = lab.dir.join("second");
        lab.furnish("");
        std::fs::create_dir(lab.home.join("cache")).unwrap();
        std::os::unix::fs::symlink(&downloads, lab.home.join("cache/uv")).unwrap();
        lab.env.insert("HERMES_HOME", lab.home.clone().into());
        lab.ok(&["install", &wheel])
            .says("making its Python environment");
        assert!(lab.read("library").starts_with(lab.home.to_str().unwrap()));
        lab.ok(&["-v", "plan"])
            .says(&format!("Python {}", lab.home.display()));
        assert!(lab.healthy() != first_gateway && is_alive(first_gateway));
    }
);

in_ci!(
    what_hermes_would_refuse_is_named_before_anything_changes,
    LATER,
    |lab| {
        let with_manifest = |line: &str| {
            let manifest = format!("name: notes\n{line}\n");
            notes("1.0", "pass")
                .file("acme_notes/plugin.yaml", &manifest)
                .save(lab)
        };
        lab.refused(&["install", &with_manifest("requires_hermes: '>=99'")])
            .says("acme-notes 1.0 requires Hermes >=99, and this is 0.22.2");
        lab.refused(&["install", &with_manifest("manifest_version: 3")])
            .says("has manifest_version 3, and this Hermes knows only up to 2");
        let config = lab.read("config.yaml");
        lab.append("config.yaml", "model_catalog:\n  enabled: false\n");
        lab.refused(&["install", &with_manifest("manifest_version: 2")])
            .says("model_catalog")
            .says("twice");
        lab.write("config.yaml", config);
        lab.ok(&[
            "install",
            &with_manifest("manifest_version: 2\nrequires_hermes: '0.20'"),
        ]);
    }
);
