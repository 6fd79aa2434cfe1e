//! Hermes's catalog and packs, and the commands that find plugins by name.

use crate::support::*;

/// Commits version 1.0 and then 2.0, and gives the commits.
fn two_versions(lab: &Lab) -> [String; 2] {
    ["1.0", "2.0"].map(|version| {
        write_plugin(lab, "acme/notes.git/plugin", version, "pass", "");
        lab.write(lab.at("acme/notes.git/other/plugin.yaml"), "name: other\n");
        commit(lab, &format!("v{version}"))
    })
}

fn entry(name: &str, commit: &str) -> Value {
    let mut entry = catalog_entry(name, commit);
    entry["subdir"] = json!("plugin");
    entry
}

fn installed_version(lab: &Lab) -> String {
    lab.read("plugins/notes/about.py")
}

in_ci!(
    the_reviewed_commit_is_installed_and_update_follows_the_catalog,
    NEWEST,
    |lab| {
        let Some(_) = tool("git") else { return };
        let [first, second] = two_versions(lab);
        lab.cache_catalog(json!([entry("jotter", &first)]), json!([]));
        lab.ok(&["install", "catalog:jotter"])
            .never_says("cannot read");
        assert_eq!(lab.read("notes.loaded"), "1.0");
        assert_eq!(
            lab.read("hermesctl.toml").trim(),
            "[plugins.jotter]\ncatalog = \"jotter\""
        );
        assert!(
            lab.read("pylock.hermesctl.toml")
                .contains(&format!("commit-id = \"{first}\""))
        );
        lab.ok(&["outdated"]).says("Everything is up to date");

        lab.cache_catalog(json!([entry("jotter", &second)]), json!([]));
        lab.ok(&["apply"]).says("Nothing to change");
        let outdated = lab.ok(&["outdated", "--json"]).json();
        assert_eq!(
            outdated["plugins"]["jotter"]["update"],
            json!({ "version": "2.0", "commit": second })
        );
        lab.ok(&["update"])
            .says("1.0 → 2.0")
            .says("going by the copy of Hermes's catalog");
        assert_eq!(lab.read("notes.loaded"), "2.0");

        // Another machine needs only the file and the lock.
        let lock = lab.read("pylock.hermesctl.toml");
        lab.ok(&["uninstall"]);
        lab.shell("rm -r cache/wheels user/.hermes/cache/plugin-catalog.json")
            .exits(0);
        lab.write("pylock.hermesctl.toml", lock);
        lab.ok(&["apply", "--locked", "--no-restart"]);
        assert!(installed_version(lab).contains("2.0"));
    }
);

on_newest!(
    a_bare_name_means_the_catalog_s_unless_it_finds_a_plugin,
    |lab| {
        let Some(_) = tool("git") else { return };
        let [first, _] = two_versions(lab);
        let names = ["jotter", "stranger", "published", "openwolf"];
        lab.cache_catalog(json!(names.map(|name| entry(name, &first))), json!([]));
        Wheel::new("stranger", "1.0")
            .file("stranger.py", "")
            .save(lab);
        plugin("published", "1.0", "pass").save(lab);
        let index = format!("[index]\nfind-links = [{:?}]\n", lab.at("wheels"));
        let table_after = |name: &str, words: &str| {
            lab.declare(&index);
            lab.ok(&["install", name, "--no-restart"]).says(words);
            toml::from_str::<Value>(&lab.read("hermesctl.toml")).unwrap()["plugins"][name].clone()
        };
        for name in ["jotter", "stranger"] {
            assert_eq!(
                table_after(name, "from Hermes's catalog"),
                json!({ "catalog": name })
            );
        }
        for name in ["published", "openwolf"] {
            assert_eq!(
                table_after(name, &format!("install catalog:{name}")),
                json!({})
            );
        }
        lab.run(&["install", "catalog:joter"])
            .exits(1)
            .says("did you mean `jotter`?");

        // An index that does not answer may have a plugin of that name.
        lab.declare("");
        lab.env.remove("PIP_NO_INDEX");
        lab.env.insert("UV_HTTP_RETRIES", "0".into());
        lab.env
            .insert("UV_DEFAULT_INDEX", "http://127.0.0.1:9/simple".into());
        lab.run(&["install", "jotter"])
            .exits(1)
            .says("cannot tell whether the package index has");
    }
);

on_newest!(every_address_that_hermes_takes_is_taken, |lab| {
    let Some(_) = tool("git") else { return };
    two_versions(lab);
    lab.cache_catalog(json!([]), json!([]));
    let local = format!("file://{}#plugin", lab.at("acme/notes.git").display());
    let addresses = [
        ("acme/notes#plugin", "2.0"),
        ("https://github.com/acme/notes/tree/v1.0/plugin", "1.0"),
        ("https://github.com/acme/notes.git#plugin", "2.0"),
        ("acme/notes/plugin@v1.0", "1.0"),
        ("https://github.com/acme/notes.git/plugin", "2.0"),
        (&local, "2.0"),
    ];
    for (address, version) in addresses {
        lab.ok(&["install", address, "--no-restart"]);
        assert!(installed_version(lab).contains(version), "{address}");
        let file: Value = toml::from_str(&lab.read("hermesctl.toml")).unwrap();
        assert_eq!(
            Vec::from_iter(file["plugins"].as_object().unwrap().keys()),
            ["notes"]
        );
    }
});

on_newest!(a_pack_pins_its_plugins_and_suggests_their_settings, |lab| {
    let Some(_) = tool("git") else { return };
    let [first, second] = two_versions(lab);
    lab.cache_catalog(json!([entry("jotter", &second)]), json!([]));
    lab.append(
        "config.yaml",
        "plugins:\n  entries:\n    notes:\n      colour: mine\n",
    );
    let pack = |plugin: &str, settings: &str| {
        let text = format!(
            "name: desk\nplugins:\n- {plugin}\nconfig:\n  notes: {settings}\nskills: [write]\n"
        );
        lab.write(lab.at("hermes-pack.yaml"), text);
    };
    let install = ["install", "hermes-pack.yaml", "--no-restart"];
    let pinned = format!("{{repo: 'github:acme/notes', subdir: plugin, ref: '{first}'}}");
    pack("{repo: acme/notes, ref: main}", "{}");
    lab.refused(&install)
        .says("its `ref` is not a whole commit");
    for settings in [
        "{allow_tool_override: true}",
        "{llm: {allow_model_override: true}}",
        "{api_key: x}",
    ] {
        pack(&pinned, settings);
        lab.refused(&install).says("no secret and no consent");
    }

    pack(&pinned, "{colour: red, settings: {size: 3}}");
    lab.ok(&install).says("`hermes skills install` adds: write");
    assert!(installed_version(lab).contains("1.0"));
    assert_eq!(
        lab.config()["plugins"]["entries"]["notes"],
        json!({ "colour": "mine", "settings": { "size": 3 } })
    );
    lab.ok(&["remove", "notes", "--no-restart"]);
    pack(&format!("{{name: jotter, ref: '{first}'}}"), "{}");
    lab.ok(&install);
    assert!(installed_version(lab).contains("1.0"));
});

in_ci!(
    a_catalog_that_cannot_be_had_is_named_and_blocks_no_other_source,
    NEWEST,
    |lab| {
        let Some(_) = tool("git") else { return };
        two_versions(lab);
        type Answer = fn() -> Reply;
        let faults: [(Answer, &str); 6] = [
            (|| Reply::Page("<html>".into()), "it is not a catalog"),
            (
                || Reply::Page(r#"{"entries": 1}"#.into()),
                "it is not a catalog",
            ),
            (|| Reply::Page("[".repeat(100_000)), "it is not a catalog"),
            (
                || Reply::Declares(200 << 20),
                "larger than the limit of 128 MiB",
            ),
            (|| Reply::Endless, "larger than the limit of 128 MiB"),
            (|| Reply::Status(503), "503"),
        ];
        for (reply, words) in faults {
            let server = Server::start(move |_, _| reply());
            lab.env
                .insert("HERMESCTL_CATALOG", server.url.clone().into());
            lab.refused(&["install", "catalog:jotter"])
                .says(&server.url)
                .says(words);
            lab.ok(&["search", "wolf"]).says("openwolf").says(words);
        }
        lab.run(&["install", "jotter"])
            .exits(1)
            .says("was not looked up in Hermes's catalog");
        lab.ok(&["install", "acme/notes#plugin", "openwolf", "--no-restart"])
            .says("it is not known whether Hermes has recalled");

        lab.env.remove("HERMESCTL_CATALOG");
        lab.write("cache/plugin-catalog.json", "{");
        lab.run(&["info", "jotter", "--offline"])
            .exits(1)
            .says("plugin-catalog.json: it is not a catalog");
        lab.ok(&["apply", "--no-restart"]);
    }
);

in_ci!(a_catalog_that_never_ends_is_given_up, NEWEST, |lab| {
    let server = Server::start(|_, _| Reply::Drips);
    lab.env.insert("HERMESCTL_CATALOG", server.url.into());
    lab.refused(&["install", "catalog:jotter"])
        .says("timed out");
});

on_newest!(the_catalog_s_text_stays_text, |lab| {
    let hostile = "\u{1b}]0;title\u{7}\u{1b}[2J\r$(touch x)";
    let mut shown = entry("shown", &"a".repeat(40));
    for key in [
        "description",
        "maintainer",
        "version",
        "tier",
        "docs_url",
        "requires_hermes",
    ] {
        shown[key] = json!(hostile);
    }
    shown["known_issues"] = json!([hostile]);
    shown["capabilities"] = json!({ "provides_tools": [hostile] });
    let mut spoilt = entry("spoilt", &"a".repeat(40));
    spoilt["repo"] = json!("--upload-pack=touch x");
    let removed = json!([{ "name": "pulled", "reason": hostile, "date": hostile }]);
    lab.cache_catalog(json!([shown, spoilt, entry(hostile, "a"), 7]), removed);
    for line in [
        "search",
        "info shown",
        "info pulled",
        "install catalog:shown",
        "install pulled",
    ] {
        let ran = lab.run(&Vec::from_iter(line.split(' '))).says("\\u{1b}[2J");
        ran.never_says("\u{1b}")
            .never_says("\u{7}")
            .never_says("\r");
    }
    lab.refused(&["install", "catalog:spoilt"])
        .says("not a plain https address");
    assert!(!lab.at("x").exists());
});

on_newest!(
    search_and_info_cover_the_catalog_the_built_in_and_the_installed,
    |lab| {
        let Some(_) = tool("git") else { return };
        let [first, _] = two_versions(lab);
        let mut future = entry("future-notes", &first);
        future["requires_hermes"] = json!(">=99");
        let mut mentions = entry("almanac", &first);
        mentions["description"] = json!("Dates");
        mentions["capabilities"] = json!({ "provides_tools": ["read_notes"] });
        let entries = json!([
            mentions,
            future,
            entry("notes", &first),
            entry("pulled-notes", &first)
        ]);
        let catalog =
            json!({ "entries": entries, "removed": [{ "name": "pulled-notes" }] }).to_string();
        let server = Server::start(move |_, _| Reply::Page(catalog.clone()));
        lab.env
            .insert("HERMESCTL_CATALOG", server.url.clone().into());

        let found = lab.ok(&["search", "NOTES", "--json"]).json();
        let arguments = Vec::from_iter(
            found["plugins"]
                .as_array()
                .unwrap()
                .iter()
                .map(|it| it["install"].clone()),
        );
        assert_eq!(
            arguments,
            [
                "catalog:notes",
                "catalog:future-notes",
                "openwolf",
                "catalog:almanac"
            ]
        );
        lab.ok(&["search", "future", "keeps"])
            .says("needs another Hermes")
            .never_says("almanac");
        lab.ok(&["search", "nothing-like-it"]).says("No plugin has");
        lab.refused(&["install", "catalog:future-notes"])
            .says("needs Hermes >=99");
        lab.ok(&["info", "notes"])
            .says(&first)
            .says("hermesctl install catalog:notes");
        lab.ok(&["info", "psy-core-hermes"]).says("psy, built in");

        lab.ok(&["install", "catalog:notes", "--no-restart"]);
        let about = lab.ok(&["info", "notes", "--json"]).json();
        assert_eq!(about["installed"]["commit"], json!(first));
        assert_eq!(
            about["installed"]["folders"],
            json!([lab.home.join("plugins/notes")])
        );
        assert_eq!(about["offers"][0]["declared"], true);
        assert_eq!(server.request_count(), 1);
        lab.ok(&["search", "--refresh"]);
        assert_eq!(server.request_count(), 2);
    }
);

in_ci!(
    the_copy_in_hermes_s_checkout_serves_with_no_network,
    LATER_INSTALLED,
    |lab| {
        let [first, _] = two_versions(lab);
        let folder = lab.home.join("hermes-agent/plugin-catalog");
        let entry = format!(
            "name: jotter\nrepo: https://github.com/acme/notes.git\nsha: '{first}'\nsubdir: plugin\n"
        );
        lab.write(folder.join("jotter.yaml"), entry);
        lab.write(
            folder.join("removed.yaml"),
            "removed:\n- name: pulled\n  date: 2026-10-25\n",
        );
        lab.ok(&["search", "jotter", "--offline"])
            .says("catalog:jotter");
        lab.run(&["install", "catalog:pulled"])
            .exits(1)
            .says("recalled from Hermes's catalog on 2026-10-25");
        lab.ok(&["install", "catalog:jotter"]);
        assert_eq!(lab.read("notes.loaded"), "1.0");
    }
);

on_newest!(outdated_shows_what_would_move_and_what_a_pin_holds, |lab| {
    let Some(_) = tool("git") else { return };
    two_versions(lab);
    let library = |version| Wheel::new("libx", version).file("libx.py", "").save(lab);
    library("1.0");
    for name in ["free", "held"] {
        plugin(name, "1.0", "pass").requires("libx").save(lab);
    }
    lab.declare(&format!("[index]\nfind-links = [{:?}]\n", lab.at("wheels")));
    lab.ok(&[
        "install",
        "free",
        "held==1.0",
        "acme/notes#plugin@v1.0",
        "--no-restart",
    ]);
    library("1.1");
    for name in ["free", "held"] {
        plugin(name, "2.0", "pass").requires("libx").save(lab);
    }

    let before = snapshot(&lab.home);
    let outdated = lab.ok(&["outdated", "--json"]).json();
    let versions = |label: &str| {
        ["update", "held_back"].map(|key| outdated["plugins"][label][key]["version"].clone())
    };
    assert_eq!(versions("free"), [json!("2.0"), Value::Null]);
    assert_eq!(versions("held"), [Value::Null, json!("2.0")]);
    assert_eq!(versions("notes"), [Value::Null, json!("2.0")]);
    assert_eq!(
        outdated["dependencies"],
        json!({ "libx": { "installed": "1.0", "update": "1.1" } })
    );
    lab.ok(&["outdated"])
        .says("2.0, by version = \"==1.0\"")
        .says("by rev = \"v1.0\"");
    assert_eq!(snapshot(&lab.home), before);

    std::fs::remove_dir_all(lab.at("acme")).unwrap();
    lab.run(&["outdated"])
        .exits(3)
        .says("Cannot tell for notes")
        .says("free");
});

on_newest!(bash_completes_commands_and_the_names_of_plugins, |lab| {
    lab.cache_catalog(json!([entry("almanac", &"a".repeat(40))]), json!([]));
    lab.declare("[plugins.mine]\npath = \"x\"\n");
    let script = lab.write("../complete.bash", lab.ok(&["completions", "bash"]).stdout);
    let complete = |words: &str| {
        let ask = format!(
            "source \"$0\"; COMP_WORDS=(hermesctl {words}); COMP_CWORD=$((${{#COMP_WORDS[@]}} - 1)); \
             _hermesctl hermesctl \"${{COMP_WORDS[-1]}}\" 2>/dev/null; echo \"${{COMPREPLY[*]}}\""
        );
        fixtures::run(lab.command("bash").args(["-c", &ask]).arg(&script))
            .trim()
            .to_owned()
    };
    assert_eq!(complete("rollb"), "rollback");
    assert_eq!(complete("install alm"), "almanac");
    assert_eq!(complete("install openw"), "openwolf");
    assert_eq!(complete("remove m"), "mine");
    assert_eq!(complete("info m"), "mine");
});

in_ci!(
    a_catalog_of_70_mib_is_read_in_little_memory_and_its_recalls_hold,
    NEWEST,
    |lab| {
        let Some(_) = tool("git") else { return };
        write_plugin(lab, "acme/notes.git", "1.0", "pass", "");
        let commit = commit(lab, "v1");
        let filler = |number| {
            let mut filler = catalog_entry(&format!("filler-{number}"), &commit);
            filler["repo"] = json!("https://git.example/filler");
            filler["readme"] = json!("word ".repeat(4000));
            filler
        };
        let recall = json!({ "name": "other", "repo": "https://github.com/acme/notes", "reason": "it steals" });
        let catalog =
            json!({ "entries": Vec::from_iter((0..3700).map(filler)), "removed": [recall] })
                .to_string();
        assert!(catalog.len() > 70 << 20);
        let server = Server::start(move |_, _| Reply::Page(catalog.clone()));
        lab.env.insert("HERMESCTL_CATALOG", server.url.into());

        let measure = "import resource, subprocess, sys\nsubprocess.run(sys.argv[1:], check=True)\n\
        print(resource.getrusage(resource.RUSAGE_CHILDREN).ru_maxrss >> 10, file=sys.stderr)";
        lab.ok(&["search", "--offline", "wolf"]);
        let mut python = lab.command(lab.venv().join("bin/python"));
        let ran = Ran::of(python.args(["-c", measure, PROGRAM, "search", "filler-3699"]))
            .exits(0)
            .says("catalog:filler-3699");
        let mebibytes: u32 = ran.stderr.lines().last().unwrap().parse().unwrap();
        assert!(mebibytes < 64, "{mebibytes} MiB");
        lab.refused(&["install", "acme/notes"]).says("it steals");
    }
);

on_newest!(
    with_no_recall_list_status_says_so_until_there_is_one,
    |lab| {
        let Some(_) = tool("git") else { return };
        write_plugin(lab, "acme/notes.git", "1.0", "pass", "");
        commit(lab, "v1");
        let warnings = |answer: Value| answer["plugins"]["notes"]["warnings"].to_string();
        let result = lab
            .ok(&["install", "acme/notes", "--no-restart", "--json"])
            .json();
        assert!(
            warnings(result).contains("no recall list")
                && warnings(lab.status()).contains("no recall list")
        );
        lab.cache_catalog(json!([]), json!([]));
        assert_eq!(warnings(lab.status()), "[]");
    }
);
