//! Resolving, and the lock file.

use crate::support::*;

const LOCK: &str = "pylock.hermesctl.toml";

fn locked(lab: &Lab) -> Vec<String> {
    let lock: toml::Table = lab.read(LOCK).parse().unwrap();
    let entry = |it: &toml::Value| {
        format!(
            "{} {}",
            it["name"].as_str().unwrap(),
            it["version"].as_str().unwrap()
        )
    };
    lock["packages"]
        .as_array()
        .unwrap()
        .iter()
        .map(entry)
        .collect()
}

fn declare_with_folder(lab: &Lab, plugins: &str) {
    lab.declare(&format!(
        "[index]\nfind-links = [\"../../wheels\"]\nno-index = true\n{plugins}"
    ));
}

in_ci!(versions_stay_locked_until_an_update, NEWEST, |lab| {
    let publish = |version| {
        notes(version, "pass").requires("acme-base").save(lab);
        Wheel::new("acme-base", version).save(lab);
    };
    publish("1.0");
    declare_with_folder(lab, "[plugins.acme-notes]\n");
    lab.refused(&["apply", "--locked"]).says("hermesctl lock");
    assert_eq!(
        lab.ok(&["lock", "--json"]).json()["packages"]["acme-base"]["version"],
        "1.0"
    );
    assert!(!lab.has("hermesctl") && !lab.has("plugins"));

    publish("2.0");
    notes("3.0", "pass").requires("pydantic<2").save(lab);
    lab.ok(&["apply", "--locked", "--no-restart"]);
    lab.ok(&["install", "openwolf", "--no-restart"]);
    assert_eq!(
        locked(lab),
        ["acme-base 1.0", "acme-notes 1.0", "openwolf-hermes 0.1.0"]
    );
    lab.ok(&["update", "acme-notes"])
        .says("acme-notes 1.0 → 2.0");
    assert_eq!(
        locked(lab),
        ["acme-base 1.0", "acme-notes 2.0", "openwolf-hermes 0.1.0"],
        "3.0 fights Hermes"
    );
    lab.ok(&["update"]);
    assert_eq!(locked(lab)[0], "acme-base 2.0");
    lab.ok(&["remove", "acme-notes", "--offline"]);
    assert_eq!(locked(lab), ["openwolf-hermes 0.1.0"]);
});

on_newest!(
    the_lock_is_pep_751_and_serves_another_machine_without_uv,
    |lab| {
        lab.write(
            "dist/acme_notes-1.0-py3-none-any.whl",
            notes("1.0", "pass").bytes(),
        );
        lab.declare("[plugins.openwolf]\n[plugins.notes]\nwheel = \"./dist/acme_notes-1.0-py3-none-any.whl\"\n");
        let generation = lab.ok(&["apply", "--no-restart", "--json"]).json()["generation"].clone();
        let target = lab.dir.join("target");
        let mut uv = fixtures::uv();
        uv.args(["pip", "install", "--offline", "--python"])
            .arg(lab.venv())
            .arg("--target")
            .arg(&target);
        fixtures::run(uv.arg("-r").arg(lab.home.join(LOCK)));
        assert!(target.join("openwolf_hermes").exists() && target.join("acme_notes").exists());

        let mut other = Lab::new(NEWEST);
        other.env.insert("PATH", lab.venv().join("bin").into());
        for name in [
            "hermesctl.toml",
            LOCK,
            "dist/acme_notes-1.0-py3-none-any.whl",
        ] {
            other.write(name, std::fs::read(lab.home.join(name)).unwrap());
        }
        assert_eq!(
            other
                .ok(&["apply", "--locked", "--offline", "--no-restart", "--json"])
                .json()["generation"],
            generation
        );
    }
);

on_newest!(a_universal_lock_has_other_platforms_packages, |lab| {
    notes("1.0", "pass")
        .requires("acme-windows; sys_platform == 'win32'")
        .save(lab);
    Wheel::new("acme-windows", "1.0").save(lab);
    declare_with_folder(lab, "[plugins.acme-notes]\n");
    lab.ok(&["lock"]);
    assert_eq!(locked(lab), ["acme-notes 1.0"]);
    lab.ok(&["lock", "--universal"]);
    lab.ok(&["apply", "--no-restart"])
        .says("acme-notes 1.0, verified");
    assert_eq!(locked(lab), ["acme-notes 1.0", "acme-windows 1.0"]);
});

in_ci!(a_universal_lock_applies_on_every_hermes, LATER, |lab| {
    let mut maker = Lab::new(NEWEST);
    let venv = maker.own_hermes();
    let base = Wheel::new("acme-base", "1.0").requires("acme-deep");
    let deep = Wheel::new("acme-deep", "1.0").file("acme_deep.py", "");
    fixtures::run(
        fixtures::uv()
            .args(["pip", "install", "--offline", "--python"])
            .arg(venv)
            .args([base.save(lab), deep.save(lab)]),
    );
    Wheel::new("acme-base", "2.0").save(lab);
    notes("1.0", "import acme_deep")
        .requires("acme-base")
        .save(lab);
    plugin("other", "1.0", "pass").save(lab);
    let index = format!("[index]\nfind-links = [{:?}]\n", lab.at("wheels"));
    maker.declare(&format!("{index}[plugins.acme-notes]\n[plugins.other]\n"));
    maker.ok(&["lock", "--universal"]).never_says("warning");
    maker.ok(&["remove", "other", "--no-restart"]);
    assert_eq!(
        locked(&maker),
        ["acme-base 1.0", "acme-deep 1.0", "acme-notes 1.0"]
    );

    for other in [lab, &mut Lab::new(OLDEST)] {
        for name in ["hermesctl.toml", LOCK] {
            other.write(name, maker.read(name));
        }
        other.ok(&["apply", "--locked"]);
        assert_eq!(other.read("notes.loaded"), "1.0");
    }
});

on_newest!(
    an_extra_of_a_package_that_hermes_has_brings_what_it_needs,
    |lab| {
        Wheel::new("PySocks", "1.7.1")
            .file("socks.py", "")
            .save(lab);
        notes("1.0", "pass").requires("requests[socks]").save(lab);
        declare_with_folder(lab, "[plugins.acme-notes]\n");
        lab.ok(&["lock"]);
        assert_eq!(locked(lab), ["acme-notes 1.0", "pysocks 1.7.1"]);
    }
);

on_newest!(a_version_cannot_change_its_bytes_unasked, |lab| {
    let wheel = notes("1.0", "pass").save(lab);
    lab.ok(&["install", &wheel, "--no-restart"]);
    let rebuilt = notes("1.0", "print('other')");
    rebuilt.save(lab);
    lab.refused(&["apply", "--no-restart"])
        .says("wrong sha256")
        .says("hermesctl update");
    let elsewhere = lab.write(lab.dir.join(rebuilt.file_name()), rebuilt.bytes());
    lab.refused(&["install", elsewhere.to_str().unwrap(), "--no-restart"])
        .says("not the same file");
    lab.ok(&["update", "--no-restart"]);
    assert!(lab.read(LOCK).contains(&sha256(&rebuilt.bytes())));
});

on_newest!(
    an_index_with_a_password_and_no_hashes_is_locked_with_hashes_and_no_password,
    |lab| {
        let wheel = notes("1.0", "pass");
        let bytes = wheel.bytes();
        let page = format!("<a href=\"/files/{0}\">{0}</a>", wheel.file_name());
        let server = Server::start(move |head, _| match head {
            _ if !head.contains("Basic bWU6aHVudGVyMjI=") => Reply::Status(401),
            _ if head.contains("/files/") => Reply::Ok(bytes.clone()),
            _ => Reply::Page(page.clone()),
        });
        lab.env.remove("PIP_NO_INDEX");
        lab.env.insert(
            "PIP_INDEX_URL",
            format!("{}/simple", server.url.replace("//", "//me:hunter22@")).into(),
        );
        lab.ok(&["install", "acme-notes", "--no-restart", "-v"])
            .never_says("hunter22");
        assert!(
            lab.read(LOCK).contains(&sha256(&wheel.bytes()))
                && !lab.read(LOCK).contains("hunter22")
        );
    }
);

on_newest!(
    the_secrets_in_a_wheels_address_stay_out_of_the_lock_and_the_file_is_private,
    |lab| {
        let wheel = notes("1.0", "pass");
        let name = wheel.file_name();
        let is_allowed =
            |head: &str| head.contains("?token=canary") && head.contains("Basic bWU6aHVudGVyMjI=");
        let server = Server::start(move |head, _| {
            if is_allowed(head) {
                Reply::Ok(wheel.bytes())
            } else {
                Reply::Status(401)
            }
        });
        lab.ok(&[
            "install",
            &format!(
                "{}/{name}?token=canary",
                server.url.replace("//", "//me:hunter22@")
            ),
            "--no-restart",
        ])
        .never_says("canary");
        assert!(!lab.read(LOCK).contains("canary") && !lab.read(LOCK).contains("hunter22"));
        assert_eq!(mode(lab.home.join("hermesctl.toml")), 0o600);
        for gone in [
            lab.dir.join("cache/wheels"),
            lab.home.join("hermesctl/sites"),
        ] {
            std::fs::remove_dir_all(gone).unwrap();
        }
        lab.ok(&["apply", "--no-restart", "--locked"]);
    }
);
