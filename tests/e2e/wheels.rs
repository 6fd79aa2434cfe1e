//! Verifying and unpacking wheels.

use crate::support::*;

on_both!(
    unsound_wheels_are_refused_by_name_with_nothing_changed,
    |lab| {
        let good = || notes("1.0", "pass");
        let cases = [
            (
                good().file_recorded_as("acme_notes/x.py", "evil", Some("good")),
                "`acme_notes/x.py` differs from its hash in RECORD",
            ),
            (
                good().file_recorded_as("acme_notes/x.py", "", None),
                "`acme_notes/x.py` has no hash in RECORD",
            ),
            (
                good().file("../../../escaped.py", ""),
                "the path `../../../escaped.py` leaves its folder",
            ),
            (
                good().file("acme_notes-1.0.data/data/../../x", ""),
                "leaves its folder",
            ),
            (
                good().file("acme_notes\\..\\..\\x", ""),
                "leaves its folder",
            ),
            (
                good().file(lab.dir.join("absolute.py").to_str().unwrap(), ""),
                "leaves its folder",
            ),
            (
                good().entry_point("console_scripts", "../up", "acme_notes:main"),
                "entry point `../up",
            ),
            (good().header("Version", "2.0"), "describes acme-notes 2.0"),
        ];
        for (wheel, why) in cases {
            lab.refused(&["install", &wheel.save(lab)])
                .says("acme_notes-1.0-py3-none-any.whl")
                .says(why);
        }
        let path = good().save(lab);
        lab.refused(&["install", &path, "--sha256", &"0".repeat(64)])
            .says(&path)
            .says("wrong sha256")
            .says(&sha256(&good().bytes()));
        lab.write(&path, &good().bytes()[..400]);
        lab.refused(&["install", &path])
            .says("acme_notes-1.0-py3-none-any.whl")
            .says("cut short");
        assert!(
            walk(&lab.dir)
                .iter()
                .all(|path| !path.ends_with("escaped.py") && !path.ends_with("absolute.py"))
        );
    }
);

on_both!(
    requirements_that_fight_hermes_are_refused_naming_both_sides,
    |lab| {
        Wheel::new("pydantic", "1.10.0").save(lab);
        Wheel::new("acme-base", "1.0")
            .requires("pyyaml<5")
            .save(lab);
        lab.declare(&format!(
            "[index]\nfind-links = [{:?}]\n",
            lab.dir.join("wheels")
        ));
        let hermes = format!("hermes-agent {}", lab.version);
        let mut cases = vec![
            ("pydantic<2", "pydantic<2", "pydantic 2."),
            ("hermes-agent>=0.20", "hermes-agent>=0.20", &hermes),
            ("acme-base", "pyyaml<5", "pyyaml 6."),
        ];
        cases.extend((lab.version == NEWEST).then_some((
            "websockets>=17",
            "websockets>=17",
            "websockets 15.0.1",
        )));
        for (requirement, wanted, had) in cases {
            lab.refused(&[
                "install",
                &notes("1.0", "pass").requires(requirement).save(lab),
            ])
            .says("acme-notes")
            .says(wanted)
            .says(had);
        }
    }
);

on_newest!(wheels_that_cannot_serve_here_are_refused, |lab| {
    let cases = [
        (
            notes("1.0", "pass").tags("cp27-cp27m-win32"),
            "acme-notes has no wheel for cp3",
        ),
        (
            notes("1.0", "pass").header("Requires-Python", ">=4"),
            "needs Python >=4",
        ),
        (Wheel::new("acme-library", "1.0"), "is not a Hermes plugin"),
    ];
    for (wheel, why) in cases {
        lab.refused(&["install", &wheel.save(lab)]).says(why);
    }
    lab.refused(&["install", "openwolff"])
        .says("did you mean `openwolf`?");
    lab.refused(&["install", "no-such-plugin"])
        .says("no-such-plugin");
    lab.refused(&["install", "./gone-1.0-py3-none-any.whl"])
        .says("cannot read");
    let manifest = lab.write(
        "../m.toml",
        "[package]\nname = \"acme-notes\"\nmin-hermes = \"0.99\"\n",
    );
    lab.refused(&[
        "install",
        &notes("1.0", "pass").save(lab),
        "--manifest",
        manifest.to_str().unwrap(),
    ])
    .says("needs Hermes 0.99");
});

on_both!(wheels_are_unpacked_to_the_specification, |lab| {
    Wheel::new("acme-left", "1.0")
        .file("acme_space/left.py", "SIDE = 'left'")
        .file("ruamel/acme.py", "")
        .save(lab);
    let right = || Wheel::new("acme-right", "1.0");
    right()
        .file("acme_space/right.py", "SIDE = 'any'")
        .save(lab);
    right()
        .tags("cp39-none-win_amd64")
        .file("acme_space/right.py", "SIDE = 'windows'")
        .save(lab);
    let imports = "import subprocess, importlib.metadata, from_purelib, from_platlib, behind_pth, ruamel.yaml, ruamel.acme\n\
        from acme_space import left, right\n\
        said = [subprocess.check_output([name, 'a b'], text=True).strip() for name in ('notes-cli', 'notes-raw', 'notes-sh')]\n\
        (HOME / 'seen').write_text(str([left.SIDE, right.SIDE, importlib.metadata.version('acme-notes'), *said]))";
    let wheel = notes("1.0", imports)
        .requires("acme-left")
        .requires("acme-right")
        .requires("pyyaml>=6")
        .requires("acme-absent; sys_platform == 'win32'")
        .requires("acme-absent; extra == 'more'")
        .entry_point("console_scripts", "notes-cli", "acme_notes.cli:App.main")
        .file(
            "acme_notes/cli.py",
            "import sys\nclass App:\n    def main(): print('cli', sys.argv[1])",
        )
        .file("acme_notes-1.0.data/purelib/from_purelib.py", "")
        .file("acme_notes-1.0.data/platlib/from_platlib.py", "")
        .file(
            "acme_notes-1.0.data/scripts/notes-raw",
            "#!python\nimport sys, from_purelib\nprint('raw', sys.argv[1])",
        )
        .file(
            "acme_notes-1.0.data/scripts/notes-sh",
            "#!/bin/sh\necho sh \"$1\"",
        )
        .file("acme_notes-1.0.data/data/share/notes.txt", "shared")
        .file("acme_notes.pth", "acme_extra\n")
        .file("acme_extra/behind_pth.py", "");
    lab.declare(&format!(
        "[index]\nfind-links = [{:?}]\n",
        lab.dir.join("wheels")
    ));
    lab.ok(&["install", &wheel.save(lab)])
        .says("acme-notes 1.0 and 2 dependencies");
    assert_eq!(
        lab.read("seen"),
        "['left', 'any', '1.0', 'cli a b', 'raw a b', 'sh a b']"
    );
    let files = walk(&lab.home.join("hermesctl/sites"));
    assert!(
        files
            .iter()
            .any(|path| path.ends_with("data/share/notes.txt"))
    );
    assert!(
        !files.iter().any(|path| path.ends_with("yaml")),
        "what Hermes has is not installed again"
    );
});

on_newest!(downloads_are_retried_bounded_and_cached, |lab| {
    let wheel = notes("1.0", "pass");
    let bytes = wheel.bytes();
    let name = wheel.file_name();
    let server = Server::start(move |head, earlier| match earlier {
        _ if head.contains("/missing/") => Reply::Status(404),
        _ if head.contains("/huge/") => Reply::Declares(2 << 30),
        _ if head.contains("/broken/") => Reply::CutOff(bytes.clone()),
        0 => Reply::Status(503),
        1 => Reply::CutOff(bytes.clone()),
        _ => Reply::Ok(bytes.clone()),
    });
    let url = |folder: &str| format!("{}/{folder}/{name}", server.url);
    lab.refused(&["install", &url("good"), "--offline"])
        .says("is not in the cache");
    lab.ok(&["install", &url("good"), "--no-restart"]);
    assert!(
        lab.read("pylock.hermesctl.toml")
            .contains(&sha256(&wheel.bytes()))
    );
    std::fs::remove_dir_all(lab.home.join("hermesctl/sites")).unwrap();
    lab.ok(&["apply", "--no-restart", "--offline", "--locked"]);
    assert_eq!(server.request_count(), 3);

    lab.refused(&["install", &url("missing")]).says("404");
    lab.refused(&["install", &url("huge")])
        .says("limit of 1 GiB");
    assert_eq!(server.request_count(), 5);
    lab.refused(&["install", &url("broken")])
        .says("cannot download");
    assert_eq!(server.request_count(), 8);
    lab.refused(&[
        "install",
        &format!("{}#sha256={}", url("other"), "1".repeat(64)),
    ])
    .says("wrong sha256");
    lab.refused(&["install", &format!("ftp://127.0.0.1/{name}")])
        .says("use https, http or a local file");
});
