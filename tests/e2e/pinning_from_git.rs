//! `[hermes] version`, from Git and with Hermes's own package manager. The repository is a clone of
//! 0.22 as its installer lays it out.

use crate::support::*;

pinning_in_ci!(
    three_versions_and_back_lose_nothing,
    LATER_INSTALLED,
    |lab| {
        let origin = lab.clone_hermes();
        lab.open_chat();
        lab.append(
            "config.yaml",
            "delegation:\n  max_iterations: 50  # enough\n_config_version: 23\n",
        );
        let wheel = pager("1.0", "").save(lab);
        lab.declare(&format!(
            "{QUICK}[hermes]\nversion = \"0.14.0\"\n\n[plugins.pager]\nwheel = {wheel:?}\n"
        ));
        lab.ok(&["apply"]);
        let mut said = Vec::new();
        let mut chat_on = |version: &str| {
            assert_eq!(lab.pinned_version_of(lab.healthy()).unwrap(), version);
            lab.run_hermes(&["--version"]).says(version);
            let text = format!("message {} on {version}", said.len());
            lab.have_model_call(
                "memory",
                json!({ "action": "add", "target": "memory", "content": text }),
            );
            lab.chat(&text);
            lab.write(
                "auth.json",
                json!({ "version": 1, "providers": {}, "note": text }).to_string(),
            );
            said.push(text);
            let [chats, memories] = [
                json!(lab.said()).to_string(),
                lab.read("memories/MEMORY.md"),
            ];
            assert!(
                said.iter()
                    .all(|it| chats.contains(it) && memories.contains(it)),
                "{chats}\n{memories}"
            );
        };
        chat_on(OLDEST);
        let first_config = lab.read("config.yaml");

        lab.ok(&["hermes", "pin", NEWEST]).says("0.14.0 → 0.19.0");
        chat_on(NEWEST);
        lab.age_chats();
        let to_later = ["hermes", "pin", LATER, "--git", &origin];
        lab.run(&to_later)
            .exits(1)
            .says("would delete 2 chats")
            .says("`sessions.auto_prune = false` under [config]")
            .says("allow-data-loss = \"0.22.2\"");
        lab.append(
            "hermesctl.toml",
            "\n[config]\nsessions.auto_prune = false\n",
        );
        lab.ok(&to_later).says("delegation.max_iterations = 250");
        assert!(
            lab.read("config.yaml")
                .contains("max_iterations: 250  # enough")
        );
        chat_on(LATER);

        for version in [NEWEST, OLDEST] {
            let login = lab.read("auth.json");
            lab.ok(&["rollback"]);
            assert_eq!(lab.read("auth.json"), login);
            chat_on(version);
        }
        assert_eq!(lab.read("config.yaml"), first_config);
        lab.ok(&["history"])
            .says("0.19.0 → 0.22.2")
            .says("0.22.2 → 0.19.0");
    }
);

pinning_in_ci!(
    the_users_own_checkout_is_pinned_and_given_back,
    LATER_INSTALLED,
    |lab| {
        let origin = lab.clone_hermes();
        lab.shell(&format!(
            "git -C ~/.hermes/hermes-agent remote add origin '{origin}'"
        ))
        .exits(0);
        lab.ok(&["install", "openwolf"]);
        let own = || {
            [
                ".local/bin",
                ".hermes/tools/facts.json",
                ".hermes/hermes-agent/.hermes",
            ]
            .map(|it| snapshot(&lab.user_home().join(it)))
        };
        let before = own();

        lab.ok(&["hermes", "pin"]);
        assert!(lab.read("hermesctl.toml").contains("version = \"0.22.2\""));
        let gateway = lab.healthy();
        assert_eq!(lab.pinned_version_of(gateway).unwrap(), LATER);
        lab.run_hermes(&["update", "--yes"])
            .exits(2)
            .says("hermesctl hermes pin");
        lab.ok(&["outdated"]).says("up to date");

        lab.tag_hermes("0.22.3", "echo 'not toml' >> pm/uv.lock");
        lab.ok(&["outdated"])
            .says("0.22.3")
            .says("by version = \"0.22.2\"");
        lab.run(&["hermes", "pin", "0.22.3"])
            .exits(1)
            .says("cannot build Hermes 0.22.3");
        lab.run(&["hermes", "pin", "0.30.0"])
            .exits(1)
            .says("has no Hermes 0.30.0")
            .says("0.22.3, 0.22.2");
        lab.tag_hermes("0.22.2", "echo >> cli.py");
        lab.run(&["update"])
            .exits(1)
            .says("the tag of Hermes 0.22.2 has moved");
        assert_eq!(
            (lab.healthy(), lab.built_versions()),
            (gateway, vec![LATER.to_owned()])
        );

        lab.ok(&["hermes", "unpin"]).says("(your own)");
        assert_eq!(lab.pinned_version_of(lab.healthy()), None);
        assert_eq!(own(), before);
        assert!(!lab.read("hermesctl.toml").contains("[hermes]"));
        lab.ok(&["uninstall"]);
        assert_eq!(
            (
                lab.built_versions().len(),
                walk(&lab.home.join("installs"))
                    .iter()
                    .filter(|it| it.parent().unwrap().ends_with("installs"))
                    .count()
            ),
            (0, 1)
        );
    }
);

pinning_in_ci!(
    repeated_update_follows_a_range_with_a_served_profile,
    LATER_INSTALLED,
    |lab| {
        let origin = lab.clone_hermes();
        lab.ok(&["hermes", "pin", "0.22.*", "--git", &origin]);
        lab.enter_profile("work");
        lab.ok(&["install", &notes("1.0", "pass").save(lab)]);
        lab.enter_profile("default");
        let launches = lab.launches();
        lab.tag_hermes("0.22.3", "echo >> cli.py");
        lab.tag_hermes("0.23.0", "echo >> cli.py");
        lab.ok(&["apply"]).says("Nothing to change");

        lab.ok(&["update"]).says("0.22.2 → 0.22.3");
        assert_eq!(lab.pinned_version_of(lab.healthy()).unwrap(), "0.22.3");
        lab.run_in("work", &["status"])
            .exits(0)
            .says("0.22.3 (pinned)");
        assert_eq!(lab.launches(), launches + 1);
        lab.ok(&["rollback"]);
        lab.run_in("work", &["status"])
            .exits(0)
            .says("0.22.2 (pinned)");
    }
);
