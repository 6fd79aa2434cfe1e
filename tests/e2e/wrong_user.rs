//! Root, and other strangers, in a home that is someone else's.

use std::os::unix::fs::MetadataExt;
use std::process::Command;

use crate::support::*;

const OWNER: u32 = 10000;

fn as_user(uid: u32) -> Vec<String> {
    vec![
        "/usr/bin/setpriv".into(),
        format!("--reuid={uid}"),
        format!("--regid={uid}"),
        "--clear-groups".into(),
    ]
}

/// Makes all of it `OWNER`'s. False if that cannot be done here.
fn give_lab_away(lab: &Lab) -> bool {
    let python = lab.venv().join("bin/python").canonicalize().unwrap();
    let is_open = |path: &std::path::Path| path.ancestors().all(|it| mode(it) & 0o001 != 0);
    let mut chown = Command::new("chown");
    chown
        .args(["-R", &format!("{OWNER}:{OWNER}")])
        .arg(&lab.dir);
    let is_given = cfg!(target_os = "linux")
        && is_open(&python)
        && is_open(&lab.venv())
        && chown.output().unwrap().status.success();
    if is_given {
        set_mode(&lab.dir, 0o755);
    } else {
        skip("it needs root, and a Python that every user can run");
    }
    is_given
}

in_ci!(
    root_acts_as_the_owner_and_a_stranger_is_refused,
    NEWEST,
    |lab| {
        let wheels = [
            notes("1.0", "pass").save(lab),
            notes("2.0", "pass").save(lab),
        ];
        if !give_lab_away(lab) {
            return;
        }
        let assert_all_is_the_owners = |lab: &Lab| {
            let is_anothers = |path: &std::path::PathBuf| {
                path.symlink_metadata()
                    .is_ok_and(|found| found.uid() != OWNER)
            };
            assert_eq!(walk(&lab.dir).into_iter().find(is_anothers), None);
            assert_eq!(
                process_figure(lab.serving_gateway().unwrap(), "Uid"),
                u64::from(OWNER)
            );
        };

        lab.ok(&["install", &wheels[0]]);
        assert_all_is_the_owners(lab);
        lab.wrapper = as_user(OWNER);
        lab.ok(&["restart"]);

        // Root has a home of its own now, as under `sudo` or `docker exec`.
        lab.wrapper.clear();
        let mut as_root = lab.hermesctl(&["install", &wheels[1]]);
        Ran::of(
            as_root
                .env("HOME", "/nonexistent")
                .env("HERMES_HOME", &lab.home),
        )
        .exits(0);
        assert_eq!(lab.read("notes.loaded"), "2.0");
        assert_all_is_the_owners(lab);

        lab.wrapper = as_user(OWNER + 1);
        for command in ["status", "apply", "stop", "uninstall"] {
            let hint = format!(
                "sudo -H -u '#{OWNER}' HERMES_HOME='{}' hermesctl {command}",
                lab.home.display()
            );
            lab.run(&[command]).exits(1).says(&hint);
        }
        lab.wrapper = as_user(OWNER);
        lab.ok(&["stop"]);
        for name in ["config.yaml", "hermesctl.toml", "hermesctl/history.json"] {
            let path = lab.home.join(name);
            let before = mode(&path);
            set_mode(&path, 0);
            lab.run(&["apply", "--no-restart"])
                .exits(1)
                .says(name)
                .says("hint: check its owner and its permissions");
            set_mode(&path, before);
        }
        lab.ok(&["uninstall"]);
    }
);

in_ci!(
    a_home_and_its_files_may_be_anothers_who_lets_us_write,
    NEWEST,
    |lab| {
        let wheel = notes("1.0", "pass").save(lab);
        if !give_lab_away(lab) {
            return;
        }
        lab.write(".env", "KEPT=1\n");
        let theirs = ["config.yaml", ".env", "plugins", ""].map(|name| lab.home.join(name));
        std::fs::create_dir(&theirs[2]).unwrap();
        for path in &theirs {
            std::os::unix::fs::chown(path, Some(OWNER + 1), Some(OWNER + 1)).unwrap();
            set_mode(path, if path.is_dir() { 0o1777 } else { 0o666 });
        }
        let owners_and_modes = || {
            theirs
                .each_ref()
                .map(|it| (it.metadata().unwrap().uid(), mode(it)))
        };
        let before = (
            owners_and_modes(),
            lab.read("config.yaml"),
            lab.read(".env"),
        );
        lab.wrapper = as_user(OWNER);
        let file = lab.write(
            lab.at("own.toml"),
            format!("[env]\nADDED = '2'\nADDED_TOKEN = 'made-up-token'\n[plugins.notes]\nwheel = {wheel:?}\n"),
        );
        lab.ok(&["apply", "-f", file.to_str().unwrap()])
            .says("others can read the secrets in .env");
        lab.ok(&["status"]).never_says("Pending");
        assert_eq!(
            (lab.read("notes.loaded"), &lab.dotenv()["ADDED"]),
            ("1.0".into(), &json!("2"))
        );
        lab.ok(&["uninstall"]);
        assert_eq!(
            (
                owners_and_modes(),
                lab.read("config.yaml"),
                lab.read(".env")
            ),
            before
        );
    }
);
