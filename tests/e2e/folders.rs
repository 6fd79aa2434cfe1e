//! Plugins that are folders, from Git or from a checkout.

use crate::support::*;

on_both_in_ci!(a_git_plugin_installs_upgrades_and_rolls_back, |lab| {
    let Some(_) = tool("git") else { return };
    Wheel::new("libx", "1.0").file("libx.py", "").save(lab);
    lab.declare(&format!("[index]\nfind-links = [{:?}]\n", lab.at("wheels")));
    write_plugin(
        lab,
        "acme/notes.git",
        "1.0",
        "import libx",
        "python_dependencies: [libx]\n",
    );
    let first = commit(lab, "v1");
    lab.ok(&["install", "acme/notes"])
        .says("1.0 and 1 dependency, verified");
    let lock = lab.read("pylock.hermesctl.toml");
    assert!(
        lock.contains(&format!("commit-id = \"{first}\"")) && lock.contains("libx-1.0"),
        "{lock}"
    );
    assert_eq!(
        (
            &lab.status()["plugins"]["notes"]["tier"],
            lab.read("notes.loaded").as_str()
        ),
        (&json!("loaded"), "1.0")
    );

    write_plugin(lab, "acme/notes.git", "2.0", "pass", "");
    commit(lab, "v2");
    lab.ok(&["apply"]).says("Nothing to change");
    lab.ok(&["update"]).says("1.0 → 2.0");

    write_plugin(
        lab,
        "acme/notes.git",
        "3.0",
        "raise OSError('no folder set')",
        "",
    );
    commit(lab, "v3");
    lab.run(&["update"]).exits(4).says("OSError: no folder set");
    assert_eq!(lab.read("notes.loaded"), "2.0");

    std::fs::remove_dir_all(lab.at("acme")).unwrap();
    lab.ok(&["rollback"]);
    assert_eq!(
        (
            lab.read("notes.loaded").as_str(),
            lab.read("pylock.hermesctl.toml")
        ),
        ("1.0", lock)
    );
});

on_newest!(
    a_tag_and_a_subfolder_are_locked_to_a_commit_and_its_content,
    |lab| {
        let Some(_) = tool("git") else { return };
        write_plugin(lab, "acme/notes.git/plugins/notes", "1.0", "pass", "");
        commit(lab, "v1");
        write_plugin(lab, "acme/notes.git/plugins/notes", "2.0", "pass", "");
        commit(lab, "v2");
        lab.refused(&["install", "acme/notes"])
            .says("it has no plugin.yaml")
            .says("plugins/notes");
        lab.refused(&["install", "acme/notes/plugins/notes@v9"])
            .says("no branch, tag or commit `v9`");
        lab.ok(&["install", "acme/notes/plugins/notes@v1", "--no-restart"])
            .says("1.0, verified");

        // Another machine, with the same file and lock, after the tag was moved.
        lab.shell("cd acme/notes.git && git tag -f v1 v2").exits(0);
        let elsewhere = |lock: String| {
            lab.ok(&["uninstall"]);
            std::fs::remove_dir_all(lab.at("cache/wheels")).unwrap();
            lab.write("pylock.hermesctl.toml", lock);
            lab.run(&["apply", "--locked", "--no-restart"])
        };
        let lock = lab.read("pylock.hermesctl.toml");
        elsewhere(lock.clone()).exits(0).says("1.0, verified");
        let content = lock
            .lines()
            .find(|line| line.starts_with("content = "))
            .unwrap();
        elsewhere(lock.replace(content, &format!("content = {:?}", sha256(b""))))
            .exits(1)
            .says("differ from their hash in the lock");
    }
);

in_ci!(a_checkout_is_taken_as_it_is_at_each_apply, NEWEST, |lab| {
    lab.without_auto_apply();
    write_plugin(lab, "checkout", "1.0", "pass", "");
    lab.write(lab.at("checkout/.env"), "TOKEN=canary-of-the-checkout\n");
    lab.ok(&["install", "./checkout"]);
    lab.ok(&["apply"]).says("Nothing to change");
    assert!(
        !walk(&lab.home.join("hermesctl/sites"))
            .iter()
            .any(|path| path.ends_with(".env"))
    );

    lab.write(lab.at("checkout/about.py"), "VERSION = 'edited'\n");
    assert_eq!(lab.status()["pending"], true);
    lab.ok(&["apply"]);
    assert_eq!(lab.read("notes.loaded"), "edited");
    lab.write(lab.at("checkout/about.py"), "VERSION = \n");
    lab.run(&["apply"]).exits(1).says("SyntaxError");
    lab.ok(&["rollback"]);
    assert_eq!(lab.read("notes.loaded"), "1.0");
});

on_newest!(
    a_folder_that_hermes_could_not_load_is_refused_before_any_write,
    |lab| {
        lab.without_auto_apply();
        lab.write(lab.at("nested/plugin.yaml"), "name: notes\n");
        lab.write(
            lab.at("nested/acme/__init__.py"),
            "def register(ctx): pass\n",
        );
        lab.refused(&["install", "./nested"])
            .says("no __init__.py beside its plugin.yaml");
        write_plugin(
            lab,
            "future",
            "1.0",
            "pass",
            "requires_hermes: \">=0.99\"\n",
        );
        lab.refused(&["install", "./future"])
            .says("hermes-agent 0.19.0");

        let Some(_) = tool("git") else { return };
        write_plugin(lab, "acme/notes.git", "1.0", "pass", "");
        std::os::unix::fs::symlink(lab.home.join("config.yaml"), lab.at("acme/notes.git/copy"))
            .unwrap();
        commit(lab, "v1");
        lab.refused(&["install", "acme/notes"])
            .says("the link `copy` leads out of the repository");
    }
);

on_newest!(
    a_checkout_that_holds_the_file_and_its_lock_comes_to_rest,
    |lab| {
        write_plugin(lab, "checkout", "1.0", "pass", "");
        lab.shell(&format!(
            "cd checkout && '{PROGRAM}' -f mine.toml install . --no-restart"
        ))
        .exits(0);
        let lock = lab.read(lab.at("checkout/pylock.mine.toml"));
        lab.ok(&["apply", "--locked", "--no-restart"])
            .says("Nothing to change");
        assert!(
            !walk(&lab.home.join("hermesctl/sites"))
                .iter()
                .any(|path| path.ends_with("mine.toml"))
        );

        // As on a system without modes: the same files in another wheel.
        set_mode(lab.at("checkout/about.py"), 0o755);
        lab.ok(&["apply", "--locked", "--no-restart"])
            .says("Staged");
        assert_eq!(lab.read(lab.at("checkout/pylock.mine.toml")), lock);
    }
);

on_newest!(
    folders_of_one_name_are_told_apart_by_the_plugins_in_them,
    |lab| {
        for folder in ["ann/plugin", "bob/plugin", "fork/plugin"] {
            write_plugin(lab, folder, "1.0", "pass", "");
        }
        lab.write(lab.at("bob/plugin/plugin.yaml"), "name: tidy\n");
        for folder in ["./ann/plugin", "./bob/plugin", "./fork/plugin"] {
            lab.ok(&["install", folder, "--no-restart"]);
        }
        let file: Value = toml::from_str(&lab.read("hermesctl.toml")).unwrap();
        assert_eq!(
            file["plugins"],
            json!({"notes": {"path": lab.at("fork/plugin")}, "tidy": {"path": lab.at("bob/plugin")}})
        );
    }
);

on_newest!(
    dependencies_and_examples_follow_the_rules_of_hermes_s_installer,
    |lab| {
        lab.without_auto_apply();
        let reads_its_settings = "open(pathlib.Path(__file__).with_name('settings.txt'))";
        write_plugin(
            lab,
            "checkout",
            "1.0",
            reads_its_settings,
            "python_runtime: external\npip_dependencies: [absent]\n",
        );
        lab.write(lab.at("checkout/settings.txt.example"), "");
        lab.ok(&["install", "./checkout"]);

        write_plugin(
            lab,
            "checkout",
            "2.0",
            "pass",
            "pip_dependencies: [absent]\n",
        );
        lab.write(
            lab.at("checkout/pyproject.toml"),
            "[project]\ndependencies = ['libx @ https://x.example/libx.zip', 'hermes-agent<0.1']\n",
        );
        lab.ok(&["apply", "--no-restart"])
            .says("libx is named by a URL, and is not installed");
    }
);

on_newest!(
    what_a_plugin_wrote_beside_its_code_is_never_deleted,
    |lab| {
        write_plugin(
            lab,
            "checkout",
            "1.0",
            "pathlib.Path(__file__).with_name('notes.db').write_text('mine')",
            "",
        );
        lab.ok(&["install", "./checkout"]);
        lab.ok(&["uninstall"])
            .says("are kept in ~/.hermes/plugin-leftovers");
        let kept: Vec<_> = walk(&lab.home.join("plugin-leftovers"))
            .into_iter()
            .filter(|it| it.is_file())
            .collect();
        assert!(
            kept.len() == 1 && kept[0].ends_with("notes/notes.db") && lab.read(&kept[0]) == "mine",
            "{kept:?}"
        );
    }
);

on_newest!(a_token_in_a_repository_s_address_is_not_shown, |lab| {
    let Some(_) = tool("git") else { return };
    let address = Server::start(|_, _| Reply::Status(401))
        .url
        .replace("://", "://canary_token@")
        + "/notes.git";
    lab.refused(&["install", &address])
        .says("could not read Password")
        .never_says("canary_token");
});
