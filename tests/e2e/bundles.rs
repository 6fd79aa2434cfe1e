//! `bundle`, for a machine with no network, and `init`, for one that has plugins already.

use crate::support::*;

on_newest!(a_bundle_is_all_that_another_machine_needs, |lab| {
    lab.write(lab.at("tidy/plugin.yaml"), "name: tidy\n");
    lab.write(lab.at("tidy/__init__.py"), "def register(ctx): pass\n");
    lab.write(
        "notes.toml",
        "[package]\nname = \"acme-notes\"\n[[config]]\nkey = \"notes.depth\"\nset = 2\n",
    );
    let wheel = notes("1.0", "import libx").requires("libx").save(lab);
    Wheel::new("libx", "1.0").file("libx.py", "").save(lab);
    let wheel = format!(
        "~/{}",
        lab.shell(&format!("cp '{wheel}' user && cd user && ls *.whl"))
            .exits(0)
            .stdout
            .trim()
    );
    lab.declare(&format!(
        "[hermes]\nlauncher = \"hermes\"\n[index]\nfind-links = [{:?}]\n[plugins.openwolf]\n[plugins.tidy]\npath = {:?}\n[plugins.notes]\nwheel = {wheel:?}\nmanifest = \"notes.toml\"\n",
        lab.at("wheels"),
        lab.at("tidy"),
    ));
    lab.ok(&["bundle"]).says("libx-1.0");
    let bundle = lab.at("hermesctl-bundle.zip");
    assert_eq!(mode(&bundle), 0o600);
    lab.shell("rm -r wheels tidy user").exits(0);

    let mut other = Lab::new(NEWEST);
    other.env.remove("UV_FIND_LINKS");
    other.env.insert(
        "PATH",
        format!("{}/bin:/usr/bin:/bin", other.venv().display()).into(),
    );
    let mut bytes = std::fs::read(&bundle).unwrap();
    bytes[200] ^= 1;
    other
        .refused(&[
            "apply",
            other.write(other.at("bad.zip"), bytes).to_str().unwrap(),
        ])
        .says("not a sound bundle");

    other.declare("# Mine\n");
    let answer = other
        .ok(&["apply", bundle.to_str().unwrap(), "--json"])
        .json();
    assert!(
        ["openwolf", "tidy", "notes"]
            .iter()
            .all(|label| answer["plugins"][label]["tier"] == "loaded")
    );
    assert_eq!(other.config()["notes"]["depth"], 2);
    assert!(
        mode(other.home.join("hermesctl.toml")) == 0o600
            && !other.read("hermesctl.toml").contains("launcher")
    );
    other.ok(&["apply", "--offline"]).says("Nothing to change");
    let replaced = walk(&other.home)
        .into_iter()
        .find(|it| it.to_str().unwrap().contains(".replaced-"))
        .unwrap();
    assert_eq!(other.read(replaced), "# Mine\n");
});

in_ci!(
    init_declares_what_hermes_has_and_takeover_adopts_it,
    NEWEST,
    |lab| {
        let Some(_) = tool("git") else { return };
        let venv = lab.own_hermes();
        let mut pip = fixtures::uv();
        pip.args([
            "pip",
            "install",
            "--no-index",
            "openwolf-hermes",
            "--find-links",
        ])
        .arg(fixtures::wheelhouse());
        fixtures::run(pip.arg("--python").arg(venv));
        for (folder, name) in [
            (lab.at("tidy"), "tidy"),
            (lab.home.join("plugins/mine"), "mine"),
        ] {
            lab.write(folder.join("plugin.yaml"), format!("name: {name}\n"));
            lab.write(folder.join("__init__.py"), "def register(ctx): pass\n");
        }
        let commit = "git init -q && git add -A && git -c user.name=test -c user.email=test@example.invalid commit -qm first";
        lab.shell(&format!(
            "cd tidy && {commit} && git clone -q . ../user/.hermes/plugins/tidy"
        ))
        .exits(0);
        lab.append(
            "config.yaml",
            "plugins:\n  enabled: [openwolf, tidy, mine, gone]\n",
        );

        lab.write("plugins/tidy/settings.txt", "mine");
        lab.ok(&["init"])
            .says("path = \"hermesctl.d/plugins/tidy\"");
        lab.shell("cd user/.hermes && rm -r hermesctl.* plugins/tidy/settings.txt")
            .exits(0);
        lab.write("plugins/tidy/__pycache__/old.pyc", "");

        assert_eq!(
            lab.ok(&["init", "--json"]).json()["plugins"],
            json!(["mine", "openwolf", "tidy"])
        );
        let text = lab.read("hermesctl.toml");
        assert!(
            text.contains("[plugins.tidy]\ngit = ") && text.contains("enabled = [\"gone\"]"),
            "{text}"
        );
        lab.run(&["init"]).exits(1).says("already exists");
        let answer = lab.ok(&["apply", "--takeover", "--json"]).json();
        assert_eq!(
            [
                &answer["plugins"]["openwolf"]["tier"],
                &answer["plugins"]["tidy"]["tier"]
            ],
            ["loaded", "loaded"]
        );
    }
);

on_newest!(
    init_takes_no_package_of_the_user_s_own_for_one_of_an_index,
    |lab| {
        let venv = lab.own_hermes();
        let wheel = notes("1.0", "pass").save(lab);
        fixtures::run(
            fixtures::uv()
                .args(["pip", "install", "--no-index", &wheel, "--python"])
                .arg(venv),
        );
        lab.append("config.yaml", "plugins:\n  enabled: [notes]\n");
        lab.ok(&["init"])
            .says("came from no index")
            .never_says("[plugins.acme-notes]");
    }
);
