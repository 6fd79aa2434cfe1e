//! `release build`, `keygen` and `init`.

use std::io::Read;
use std::path::Path;

use crate::support::*;

const PLATFORMS: [(&str, &str); 5] = [
    ("darwin-arm64", "macosx_11_0_arm64"),
    ("darwin-x64", "macosx_10_12_x86_64"),
    ("linux-arm64", "manylinux_2_17_aarch64"),
    ("linux-x64", "manylinux_2_17_x86_64"),
    ("win32-x64", "win_amd64"),
];

fn members(wheel: &Path) -> std::collections::BTreeMap<String, Vec<u8>> {
    let mut archive = zip::ZipArchive::new(std::fs::File::open(wheel).unwrap()).unwrap();
    let read = |index| {
        let mut member = archive.by_index(index).unwrap();
        let mut bytes = Vec::new();
        member.read_to_end(&mut bytes).unwrap();
        (member.name().unwrap().into_owned(), bytes)
    };
    let count = zip::ZipArchive::new(std::fs::File::open(wheel).unwrap())
        .unwrap()
        .len();
    (0..count).map(read).collect()
}

fn program(platform: &str) -> String {
    format!("#!/bin/sh\necho tool for {platform}\n")
}

in_ci!(
    each_platform_gets_a_wheel_with_only_its_own_executable_and_pip_takes_it,
    NEWEST,
    |lab| {
        let mut flags = vec!["--binary-version=1.4.0".to_owned()];
        for (platform, _) in PLATFORMS {
            lab.write(lab.at(&format!("tool-{platform}")), program(platform));
            flags.push(format!("--binary={platform}=tool-{platform}"));
        }
        let flags: Vec<&str> = flags.iter().map(String::as_str).collect();
        let out = lab.build(&notes("1.0", "pass"), &flags);
        let index = lab.read_json(lab.at(&out).join("cli-wheel-index.json"));
        for (at, (platform, tag)) in PLATFORMS.into_iter().enumerate() {
            let name = format!("acme_notes-1.0-py3-none-{tag}.whl");
            let files = members(&lab.at(&out).join(&name));
            let path = format!(
                "bin/{platform}/tool{}",
                if platform == "win32-x64" { ".exe" } else { "" }
            );
            let expected = json!({ "cliVersion": "1.4.0", "artifacts": { platform: { "path": path, "sha256": sha256(program(platform).as_bytes()) } } });
            assert_eq!(
                serde_json::from_slice::<Value>(&files["acme_notes/cli/manifest.json"]).unwrap(),
                expected
            );
            assert_eq!(
                files
                    .keys()
                    .filter(|it| it.contains("/bin/"))
                    .collect::<Vec<_>>(),
                [&format!("acme_notes/cli/{path}")]
            );
            assert!(
                index["wheels"]
                    .as_array()
                    .unwrap()
                    .iter()
                    .any(|it| it["platform"] == platform && it["file"] == name)
            );

            let mut pip = lab.command(fixtures::root().join("tools/bin/pip"));
            pip.args([
                "install",
                "--no-index",
                "--only-binary=:all:",
                "--platform",
                tag,
                "--find-links",
                &out,
                "acme-notes",
            ]);
            fixtures::run(pip.args(["--target", &format!("pip{at}")]));
            assert_eq!(
                lab.shell(&format!("pip{at}/acme_notes/cli/{path}"))
                    .stdout
                    .trim(),
                format!("tool for {platform}")
            );
        }
        lab.shell(&format!(
            "cd {out} && (sha256sum -c SHA256SUMS || shasum -c SHA256SUMS)"
        ))
        .exits(0);

        let first = lab.read(lab.at(&out).join("SHA256SUMS"));
        lab.shell(&format!("rm -r {out} && touch -t 202001010000 tool-*"))
            .exits(0);
        lab.env.insert("TZ", "Asia/Tokyo".into());
        assert_eq!(
            lab.read(
                lab.at(&lab.build(&notes("1.0", "pass"), &flags))
                    .join("SHA256SUMS")
            ),
            first
        );
        lab.ok(&["try", "--release", &out, "--hermes", "hermes"])
            .says("acme-notes 1.0, verified");
    }
);

on_newest!(
    a_wheel_with_no_binaries_passes_through_and_a_download_must_be_pinned,
    |lab| {
        let wheel = notes("1.0", "pass");
        let path = wheel.save(lab);
        let build = |flags: &[&str]| {
            lab.run(
                &[
                    &["release", "build", "--wheel", &path, "--out", "out"],
                    flags,
                ]
                .concat(),
            )
        };
        build(&[]).exits(0).says("need hermesctl on PATH");
        assert_eq!(
            std::fs::read(lab.at("out").join(wheel.file_name())).unwrap(),
            wheel.bytes()
        );
        build(&["--expect-version", "v1.1"])
            .exits(1)
            .says("version 1.0, not 1.1");

        lab.write(lab.at("assets/v2/tool"), "the tool");
        let url = lab.serve("assets").url;
        build(&["--binary", &format!("linux-x64={url}/v2/tool")])
            .exits(1)
            .says("has no sha256");
        let pin = |hash: String| {
            let line = format!(
                "platforms.linux-x64 = {{ from = \"{url}/v{{version}}/tool\", sha256 = \"{hash}\" }}"
            );
            lab.write(
                lab.at("release.toml"),
                format!("[binaries]\nversion = \"2\"\n{line}\n"),
            );
        };
        pin(sha256(b"another"));
        build(&[]).exits(1).says("wrong sha256");
        pin(sha256(b"the tool"));
        build(&[]).exits(0);
        assert!(
            !lab.at("out").join(wheel.file_name()).exists(),
            "the earlier build is replaced"
        );
        let files = members(&lab.at("out/acme_notes-1.0-py3-none-manylinux_2_17_x86_64.whl"));
        assert_eq!(files["acme_notes/cli/bin/linux-x64/tool"], b"the tool");
    }
);

on_newest!(
    the_real_yoooclaw_reads_the_checksums_that_a_build_writes,
    |lab| {
        let is_it = |path: &std::path::PathBuf| {
            path.to_string_lossy()
                .contains("yoooclaw_hermes_plugin-0.10.0")
        };
        let wheel = walk(&fixtures::wheelhouse())
            .into_iter()
            .find(is_it)
            .unwrap();
        let original = members(&wheel);
        let (list, _) = original
            .iter()
            .find(|(name, _)| name.ends_with("cli/manifest.json"))
            .unwrap();
        lab.write(lab.at("cli"), program("this machine"));
        let binary = format!("{}=cli", platform());
        lab.ok(&[
            "release",
            "build",
            "--wheel",
            wheel.to_str().unwrap(),
            "--binary",
            &binary,
            "--out",
            "out",
        ]);
        let built = walk(&lab.at("out")).into_iter().find(is_it).unwrap();
        let shape = |bytes: &[u8]| {
            let list: Value = serde_json::from_slice(bytes).unwrap();
            (
                list["cliVersion"].is_string(),
                list["artifacts"][platform()]["path"].clone(),
            )
        };
        assert_eq!(shape(&members(&built)[list]), shape(&original[list]));
        lab.ok(&[
            "install",
            built.to_str().unwrap(),
            "--no-enable-app",
            "--api-key",
            "ock_a",
            "--no-restart",
        ]);
        lab.shell("~/.local/bin/yoooclaw")
            .says("tool for this machine");
    }
);

on_newest!(
    minisign_and_hermesctl_take_each_others_keys_and_signatures,
    |lab| {
        let Some(minisign) = tool("minisign") else {
            return;
        };
        let minisign = minisign.display();
        lab.keygen();
        assert_eq!(mode(lab.at("key")), 0o600);
        lab.run(&["release", "keygen", "--out", "key"])
            .exits(1)
            .says("already exists");
        lab.publish(&notes("1.0", "pass"), "store");
        lab.shell(&format!(
            "{minisign} -V -p key.pub -m store/v1.0/SHA256SUMS"
        ))
        .exits(0);
        let split = "head -n 1 store/latest.record >record && tail -n +2 store/latest.record >record.minisig";
        lab.shell(&format!("{split} && {minisign} -V -p key.pub -m record"))
            .exits(0)
            .says("acme-notes latest 1.0");
        lab.shell(&format!(
            "echo >>record; {minisign} -V -p key.pub -m record"
        ))
        .exits(1);
        lab.shell(&format!(
            "{minisign} -S -s key -m record </dev/null && {minisign} -V -p key.pub -m record"
        ))
        .exits(0);

        lab.shell(&format!("{minisign} -G -W -s theirs -p theirs.pub"))
            .exits(0);
        let out = lab.build(&notes("1.0", "pass"), &[]);
        lab.env
            .insert("HERMESCTL_SIGNING_KEY", lab.read(lab.at("theirs")).into());
        lab.ok(&["release", "publish", &out, "--to", "other"]);
        lab.shell(&format!(
            "{minisign} -V -p theirs.pub -m other/v1.0/SHA256SUMS"
        ))
        .exits(0);
    }
);

on_newest!(
    init_writes_settings_that_load_and_workflows_that_pass_actionlint,
    |lab| {
        lab.keygen();
        lab.ok(&["release", "init", "--public-key", "key.pub"]);
        lab.run(&["release", "status", "test"])
            .exits(1)
            .says("has no location");
        lab.write(
            lab.at("release.toml"),
            lab.read(lab.at("release.toml")).replacen(
                "location = \"\"",
                "location = \"stores/test\"",
                1,
            ),
        );
        lab.publish(&notes("1.0", "pass"), "test");
        lab.ok(&["release", "init", "--force"])
            .says("release.toml (kept)");
        lab.ok(&["release", "verify", "test"]);
        let Some(actionlint) = tool("actionlint") else {
            return;
        };
        lab.put_on_path(actionlint.with_file_name(""));
        lab.shell("set -- .github/workflows/*.yml; [ $# = 5 ] && actionlint \"$@\"")
            .exits(0);
    }
);

on_newest!(a_release_that_has_secrets_in_it_is_refused, |lab| {
    lab.ok(&["release", "keygen", "--out", "release.key"]);
    let wheel = notes("1.0", "pass")
        .file("acme_notes/backup.txt", &lab.read(lab.at("release.key")))
        .file("acme_notes/defaults.env", "COLOUR=blue\n")
        .save(lab);
    let build = [
        "release",
        "build",
        "--wheel",
        &wheel,
        "--out",
        "out",
        "--attach",
        "release.key",
    ];
    lab.run(&build)
        .exits(1)
        .says("acme_notes/backup.txt, acme_notes/defaults.env, release.key");
    lab.write(
        lab.at("release.toml"),
        "public-files = [\"acme_notes/defaults.env\"]\n",
    );
    lab.run(&build)
        .exits(1)
        .says("acme_notes/backup.txt, release.key");
    assert!(!lab.at("out").exists());
});
