//! hermesctl's own release: its archive, its wheel, its installer and `self update`.

use crate::support::*;

/// The tests' own build needs the C library of the machine that made it.
fn own_glibc(lab: &Lab) -> String {
    let version = lab.shell("getconf GNU_LIBC_VERSION").stdout;
    version.split_whitespace().last().unwrap_or("2.17").into()
}

fn pack(lab: &Lab, pair: &str, flags: &[&str]) -> Ran {
    let mut python = lab.command(lab.venv().join("bin/python"));
    python.arg(concat!(env!("CARGO_MANIFEST_DIR"), "/dist/package.py"));
    Ran::of(python.args([pair, "--hermesctl", PROGRAM]).args(flags))
}

/// Packing a debug build with its symbols would take most of a test's time.
fn stripped_program(lab: &Lab) -> String {
    let path = lab.at("stripped");
    fixtures::run(lab.command("strip").args([PROGRAM, "-o"]).arg(&path));
    path.to_str().unwrap().to_owned()
}

/// Packs a program as that version, and gives the folder.
fn package(lab: &Lab, version: &str, program: &str) -> String {
    let out = format!("out-{version}");
    let flags = [
        "--out",
        &out,
        "--version",
        version,
        "--glibc",
        &own_glibc(lab),
    ];
    pack(lab, &format!("{}={program}", platform()), &flags).exits(0);
    out
}

in_ci!(
    a_program_that_does_not_match_its_tag_is_refused,
    NEWEST,
    |lab| {
        lab.write(lab.at("tool.c"), "int main(void) { return 0; }\n");
        lab.shell("cc -o linked tool.c && cc -static -o static tool.c")
            .exits(0);
        let own = platform();
        let other = if own == "linux-x64" {
            "linux-arm64"
        } else {
            "linux-x64"
        };
        let pack = |pair: &str| pack(lab, pair, &["--out", "out"]);
        pack(&format!("{own}=linked"))
            .exits(1)
            .says("it needs glibc 2.34");
        pack(&format!("{other}=static"))
            .exits(1)
            .says("for the processor");
        pack("win32-x64=static")
            .exits(2)
            .says("not a program for win32-x64");
        let wheel = notes("1.0", "pass").save(lab);
        let binary = format!("{own}=linked");
        lab.run(&[
            "release", "build", "--wheel", &wheel, "--binary", &binary, "--out", "out",
        ])
        .exits(1)
        .says("it needs glibc 2.34");
        assert!(!lab.at("out").exists());
        pack(&format!("{own}=static"))
            .exits(0)
            .says("manylinux_2_17");
    }
);

in_ci!(
    from_its_archive_and_from_its_wheel_it_does_the_main_job,
    NEWEST,
    |lab| {
        let out = package(lab, env!("CARGO_PKG_VERSION"), &stripped_program(lab));
        lab.shell(&format!(
            "mkdir unpacked && tar -xzf {out}/*.tar.gz -C unpacked"
        ))
        .exits(0);
        lab.shell(&format!(
            "uv tool install --offline --python \"$(command -v python)\" {out}/*.whl"
        ))
        .exits(0);
        for program in ["unpacked/hermesctl", "~/.local/bin/hermesctl"] {
            lab.shell(&format!("{program} try openwolf --hermes hermes"))
                .exits(0)
                .says("Gateway started");
        }
    }
);

in_ci!(
    self_update_takes_only_what_is_signed_and_keeps_the_gateway,
    NEWEST,
    |lab| {
        lab.keygen();
        let url = lab.serve("store").url;
        let ship = |version: &str, program: &str| {
            lab.ok(&[
                "release",
                "publish",
                &package(lab, version, program),
                "--to",
                "./store",
                "--key",
                "key",
                "--base-url",
                &url,
            ]);
        };
        lab.run(&["self", "update"])
            .exits(1)
            .says("knows no channel");
        let program = stripped_program(lab);
        ship(env!("CARGO_PKG_VERSION"), &program);
        lab.shell(&format!("curl -fsSL {url}/install.sh | sh"))
            .exits(0)
            .says("up to date");
        let own = |words: &str| lab.shell(&format!("~/.local/bin/hermesctl {words}"));
        own("install openwolf").exits(0);
        let gateway = lab.gateway();
        let old = std::fs::read(&program).unwrap();

        // Bytes after its end make another program that runs the same.
        let new = [&old[..], b"newer"].concat();
        ship("99.0", lab.write(lab.at("newer"), &new).to_str().unwrap());
        own("self update --check")
            .exits(3)
            .says("99.0 is available");
        let archive = format!("v99.0/hermesctl-99.0-{}.tar.gz", platform());
        for (name, complaint) in [
            ("latest.record", "bad signature"),
            ("v99.0/SHA256SUMS", "not the file that was signed"),
            (&archive, "wrong sha256"),
        ] {
            let path = lab.at("store").join(name);
            let sound = std::fs::read(&path).unwrap();
            lab.write(&path, [b" ", &sound[..]].concat());
            own("self update").exits(1).says(complaint);
            lab.write(&path, sound);
        }
        let installed = || std::fs::read(lab.at("user/.local/bin/hermesctl")).unwrap();
        assert!(installed() == old);

        own("self update")
            .exits(0)
            .says("now runs the new hermesctl");
        assert!(installed() == new && lab.healthy() == gateway);
        if cfg!(target_os = "linux") {
            assert!(std::fs::read(format!("/proc/{}/exe", lab.supervisor())).unwrap() == new);
        }
        signal(gateway, rustix::process::Signal::KILL);
        lab.replaced(gateway);
    }
);
