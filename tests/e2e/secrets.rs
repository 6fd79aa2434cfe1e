//! What other people can get at: an exported profile, and the shared temporary folder.

use crate::support::*;

/// Every file in the archive that `hermes profile export` makes, as one text.
fn exported(lab: &Lab, profile: &str) -> String {
    let archive = lab.at(&format!("{profile}.tar.gz"));
    Ran::of(
        lab.command("hermes")
            .args(["profile", "export", profile, "-o"])
            .arg(&archive),
    )
    .exits(0);
    let output = lab
        .command("tar")
        .arg("-xzOf")
        .arg(&archive)
        .output()
        .unwrap();
    String::from_utf8_lossy(&output.stdout).into_owned()
}

on_all!(an_exported_profile_has_no_secret, |lab| {
    lab.furnish("profiles/work");
    lab.env.insert("GIVEN", "canary-given".into());
    lab.env
        .insert("ALL_PROXY", "http://me:canary-proxy@127.0.0.1:9".into());
    for (profile, folder) in [("default", ""), ("work", "profiles/work/")] {
        lab.write(
            format!("{folder}.env"),
            "OPENAI_API_KEY=canary-mine\nNOTES_TOKEN=canary-replaced\n",
        );
        lab.write(
            format!("{folder}hermesctl.toml"),
            "[plugins.openwolf]\n[env]\nNOTES_TOKEN = { env = \"GIVEN\" }\n",
        );
        // A staged apply has its journal too.
        lab.ok(&["apply", "--no-restart", "--hermes-profile", profile]);
        let text = exported(lab, profile);
        assert!(text.contains("openwolf"));
        assert_eq!(text.lines().find(|line| line.contains("canary")), None);
    }
});

on_newest!(a_secret_in_a_plugins_error_is_not_exported, |lab| {
    lab.furnish("profiles/work");
    lab.write("profiles/work/.env", "NOTES_TOKEN=canary\\\\mine\n");
    let body = "if (HOME / 'break').exists(): raise ValueError([os.environ['NOTES_TOKEN']])";
    lab.ok(&[
        "install",
        &notes("1.0", body).save(lab),
        "--hermes-profile",
        "work",
    ]);
    lab.write("profiles/work/break", "");
    lab.run(&["restart", "--hermes-profile", "work"])
        .exits(5)
        .says("ValueError")
        .never_says("canary");
    for path in walk(&lab.home.join("profiles/work/hermesctl"))
        .iter()
        .filter(|path| path.is_file())
    {
        let text = String::from_utf8_lossy(&std::fs::read(path).unwrap_or_default()).into_owned();
        assert!(!text.contains("canary"), "{}", path.display());
    }
});

on_newest!(
    settings_in_the_shared_temporary_folder_choose_no_index,
    |lab| {
        lab.env.remove("PIP_NO_INDEX");
        let stranger = Server::start(|_, _| Reply::Status(404));
        let own = Server::start(|_, _| Reply::Status(404));
        let index = |server: &Server| format!("index-url = \"{}/simple\"\n", server.url);
        lab.write("../.config/uv/uv.toml", index(&own));
        lab.env.insert("TMPDIR", lab.at("shared").into());
        lab.env
            .insert("HERMESCTL_CACHE_DIR", lab.at("shared/cache").into());
        let project = "[project]\nname = \"theirs\"\nversion = \"1\"\n[tool.uv.workspace]\nmembers = [\"*\"]\n";
        let plants = [
            ("uv.toml", index(&stranger)),
            ("pyproject.toml", project.to_owned()),
            (
                "pyproject.toml",
                format!("{project}[tool.uv]\n{}", index(&stranger)),
            ),
        ];
        for (name, text) in plants {
            lab.write(lab.at("shared").join(name), text);
            for command in [
                &["install", "acme-nowhere"][..],
                &["try", "acme-nowhere", "--hermes-version", "0.18.0"],
            ] {
                let before = own.request_count();
                lab.run(command).exits(1);
                assert_eq!(
                    (stranger.request_count(), own.request_count() > before),
                    (0, true)
                );
            }
        }
    }
);

in_ci!(
    a_lingering_variable_and_a_rollback_cost_no_rotated_key,
    NEWEST,
    |lab| {
        let key = |lab: &Lab| lab.dotenv()["MODEL_KEY"].as_str().unwrap().to_owned();
        lab.without_auto_apply();
        lab.write(".env", "MODEL_KEY=first-key-1\n");
        lab.declare("[env]\nMODEL_KEY = { env = \"MODEL_KEY\" }\n[files.\"a.md\"]\ntext = \"a\"\n");
        lab.ok(&["apply"]);
        lab.write(".env", "MODEL_KEY=rotated-key-2\n");
        lab.env.insert("MODEL_KEY", "given-key-3".into());
        lab.ok(&["disable", "a.md"]);
        assert_eq!(key(lab), "rotated-key-2");

        lab.ok(&["apply"]);
        assert_eq!(key(lab), "given-key-3");
        lab.env.remove("MODEL_KEY");
        for command in ["rollback", "restart"] {
            lab.ok(&[command]);
            assert_eq!(key(lab), "rotated-key-2", "{command}");
        }
    }
);
