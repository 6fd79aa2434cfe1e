//! An apply is killed, runs out of room, or meets another writer. The fail points are those of the
//! debug build.

use std::path::Path;
use std::process::Stdio;
use std::time::Instant;

use rustix::process::Signal;

use crate::support::*;

const FILES: [&str; 7] = [
    "config.yaml",
    ".env",
    "hermesctl.toml",
    "pylock.hermesctl.toml",
    "notes.json",
    "plugins/notes/plugin.yaml",
    "hermesctl/current.json",
];

type Texts = [Option<String>; FILES.len()];

fn texts(lab: &Lab) -> Texts {
    FILES.map(|name| std::fs::read_to_string(lab.home.join(name)).ok())
}

/// Two versions of a plugin, whose manifest makes every file differ between them.
struct Upgrade {
    wheels: [String; 2],
    old: Texts,
    new: Texts,
}

impl Upgrade {
    /// Leaves the old version running. The new one fails to load while the home has a file called
    /// `broken`.
    fn prepare(lab: &Lab) -> Self {
        let edit = |table: &str, key: &str| {
            format!("[[{table}]]\nkey = \"{key}\"\nset = \"{{version}}\"\n")
        };
        let edits = [
            edit("config", "notes.version"),
            edit("env", "NOTES_VERSION"),
            edit("json", "version"),
        ]
        .concat();
        let manifest = format!(
            "[package]\nname = \"acme-notes\"\n{edits}file = \"{{hermes-home}}/notes.json\"\n"
        );
        lab.write("notes.toml", manifest);
        lab.write(".env", "# Mine\nOTHER=1\n");
        let wheels = [
            notes("1.0", "pass"),
            notes("2.0", "assert not (HOME / 'broken').exists()"),
        ]
        .map(|it| it.save(lab));
        lab.declare(&format!(
            "{QUICK}[plugins.notes]\nmanifest = \"notes.toml\"\nwheel = {:?}\n",
            wheels[0]
        ));
        let [new, old] = [1, 0].map(|index| {
            lab.ok(&["install", &wheels[index]]);
            texts(lab)
        });
        assert!(old.iter().zip(&new).all(|(old, new)| old != new));
        Self { wheels, old, new }
    }

    fn run(&self, lab: &Lab, fail_at: &str) -> Ran {
        Ran::of(
            lab.hermesctl(&["install", &self.wheels[1]])
                .env("HERMESCTL_FAIL_AT", fail_at),
        )
    }

    #[track_caller]
    fn assert_whole(&self, lab: &Lab) {
        for (index, text) in texts(lab).iter().enumerate() {
            assert!(
                *text == self.old[index] || *text == self.new[index],
                "{} is now {text:?}",
                FILES[index]
            );
        }
    }

    /// Runs the next command, and says whether that ended on the new generation. The old one is
    /// then put back.
    #[track_caller]
    fn recover(&self, lab: &Lab, command: &str) -> bool {
        self.assert_whole(lab);
        lab.ok(&[command]);
        let now = texts(lab);
        let version = lab.ok(&["status", "--json"]).json()["plugins"]["notes"]["version"].clone();
        assert!(now == self.old || now == self.new, "{now:#?}");
        assert_eq!((version == "2.0", lab.gateways()), (now == self.new, 1));
        assert!(!lab.has(JOURNAL));
        if now == self.new {
            lab.ok(&["install", &self.wheels[0]]);
        }
        now == self.new
    }
}

fn assert_no_leftovers(lab: &Lab) {
    let paths = walk(&lab.home)
        .into_iter()
        .filter(|path| !path.starts_with(lab.home.join("hermesctl/run")));
    let leftovers: Vec<_> = paths
        .filter(|path| path.to_str().unwrap().contains(".hermesctl-tmp"))
        .collect();
    assert!(leftovers.is_empty(), "{leftovers:?}");
}

in_ci!(
    killed_at_every_point_it_ends_on_the_old_or_the_new_generation,
    STAND_IN,
    |lab| {
        let upgrade = Upgrade::prepare(lab);
        let mut ends = Vec::new();
        for point in 1.. {
            let ran = upgrade.run(lab, &format!("kill {point} "));
            if ran.code == 0 {
                break;
            }
            ran.says("fail point");
            ends.push(upgrade.recover(lab, ["apply", "start"][point % 2]));
        }
        assert!(
            ends.len() > 30 && ends.is_sorted() && !ends[0] && ends[ends.len() - 1],
            "{ends:?}"
        );
        assert_no_leftovers(lab);
    }
);

in_ci!(
    killed_while_going_back_it_ends_on_the_old_generation,
    STAND_IN,
    |lab| {
        let upgrade = Upgrade::prepare(lab);
        lab.write("broken", "");
        for point in 1.. {
            let ran = upgrade.run(lab, &format!("kill {point} undo"));
            if ran.code == 4 {
                assert!(point > FILES.len());
                break;
            }
            ran.says("fail point");
            assert!(!upgrade.recover(lab, ["apply", "start"][point % 2]));
        }
        assert_no_leftovers(lab);
    }
);

in_ci!(
    killed_while_undoing_an_apply_that_died_it_still_ends_on_the_old_generation,
    NEWEST,
    |lab| {
        let upgrade = Upgrade::prepare(lab);
        lab.ok(&["stop"]);
        for point in 1.. {
            upgrade
                .run(
                    lab,
                    "kill 1 after step hermesctl/.env/package.json/ledger.json",
                )
                .says("fail point");
            assert_eq!(texts(lab), upgrade.new);
            let ran = Ran::of(
                lab.hermesctl(&["history"])
                    .env("HERMESCTL_FAIL_AT", format!("kill {point} ")),
            );
            upgrade.assert_whole(lab);
            lab.ok(&["history"]);
            assert_eq!(texts(lab), upgrade.old);
            if ran.code == 0 {
                assert!(point > 2 * FILES.len());
                break;
            }
        }
        assert_no_leftovers(lab);
    }
);

in_ci!(
    killed_at_every_point_of_a_first_install_it_leaves_the_home_as_it_was,
    NEWEST,
    |lab| {
        let own = |lab: &Lab| {
            let mut files = snapshot(&lab.home);
            files.retain(|path, _| !path.starts_with(lab.home.join("hermesctl")));
            files
        };
        let before = own(lab);
        let wheel = notes("1.0", "pass").save(lab);
        for point in 1.. {
            let mut install = lab.hermesctl(&["install", &wheel, "--no-restart"]);
            Ran::of(install.env("HERMESCTL_FAIL_AT", format!("kill {point} "))).says("fail point");
            lab.ok(&["history"]);
            if lab.has(JOURNAL) {
                assert!(point > 30);
                break;
            }
            assert_eq!(own(lab), before);
            std::fs::remove_dir_all(lab.home.join("hermesctl")).unwrap();
        }
        lab.ok(&["start"]);
        assert_eq!(lab.read("notes.loaded"), "1.0");
    }
);

fn kill_at_random_moments(lab: &Lab, kills: usize) {
    let upgrade = Upgrade::prepare(lab);
    let start = Instant::now();
    let mut roll = dice();
    upgrade.run(lab, "").exits(0);
    let whole = start.elapsed();
    assert!(upgrade.recover(lab, "apply"));
    for _ in 0..kills {
        let mut install = lab
            .hermesctl(&["install", &upgrade.wheels[1]])
            .stderr(Stdio::null())
            .stdout(Stdio::null())
            .spawn()
            .unwrap();
        // The files are written early on, so early moments are favoured.
        std::thread::sleep(whole.mul_f64((roll(1100) as f64 / 1000.0).powi(2)));
        install.kill().and_then(|()| install.wait()).unwrap();
        upgrade.recover(lab, "apply");
    }
}

in_ci!(
    killed_at_random_moments_it_ends_on_the_old_or_the_new_generation,
    STAND_IN,
    |lab| kill_at_random_moments(lab, 15)
);
in_ci!(the_same_holds_for_the_real_hermes, OLDEST, |lab| {
    kill_at_random_moments(lab, 4)
});

in_ci!(
    with_any_room_too_small_on_the_disk_nothing_is_lost,
    NEWEST,
    |lab| {
        let upgrade = Upgrade::prepare(lab);
        lab.ok(&["stop"]);
        lab.shell("cp -a user/.hermes saved").exits(0);
        if !mount(
            &["-t", "tmpfs", "-o", "size=16m"],
            Path::new("tmpfs"),
            &lab.home,
        ) {
            return;
        }
        lab.shell("cp -a saved/. user/.hermes").exits(0);
        for pages in 0.. {
            lab.shell(&format!(
                "cd user/.hermes; cat /dev/zero >filler; truncate -s -{} filler",
                pages * 4096
            ))
            .exits(0);
            let ran = lab.run(&["install", &upgrade.wheels[1], "--no-restart"]);
            upgrade.assert_whole(lab);
            std::fs::remove_file(lab.home.join("filler")).unwrap();
            if ran.code == 0 {
                assert!(pages > 4 && texts(lab) == upgrade.new);
                break;
            }
            assert!(
                ran.code == 6 || (ran.code == 1 && texts(lab) == upgrade.old),
                "exit {}",
                ran.code
            );
            ran.says("No space left on device")
                .says("make room on that disk");
            lab.ok(&["history"]);
            assert_eq!(texts(lab), upgrade.old);
        }
        assert!(upgrade.recover(lab, "start"));
    }
);

on_newest!(
    a_file_or_a_home_that_is_mounted_read_only_is_refused_before_any_change,
    |lab| {
        let config = lab.home.join("config.yaml");
        for (path, complaint) in [
            (&config, "config.yaml is read-only"),
            (&lab.home, "Read-only file system"),
        ] {
            if mount(&["--bind", "-o", "ro"], path, path) {
                lab.refused(&["install", "openwolf"])
                    .says(complaint)
                    .says("hint: ");
            }
        }
    }
);

in_ci!(applies_at_once_take_turns_and_lose_nothing, NEWEST, |lab| {
    let (lab, wheel) = (&*lab, notes("1.0", "pass").save(lab));
    std::thread::scope(|scope| {
        for plugin in ["openwolf", &wheel, "openwolf"] {
            scope.spawn(move || lab.ok(&["install", plugin]));
        }
    });
    let status = lab.ok(&["status", "--json"]).json();
    assert_eq!(
        (
            status["plugins"].as_object().unwrap().len(),
            &status["pending"]
        ),
        (2, &json!(false))
    );
    assert_eq!((lab.launches(), lab.gateways()), (2, 1));
});

on_newest!(a_write_by_another_at_the_last_moment_survives, |lab| {
    let fail_at = format!(
        "pause 1 before rename {}",
        lab.home.join("config.yaml").display()
    );
    let mut install = lab
        .hermesctl(&["install", "openwolf", "--no-restart"])
        .env("HERMESCTL_FAIL_AT", fail_at)
        .spawn()
        .unwrap();
    let mut state = std::process::Command::new("ps");
    state.args(["-o", "stat=", "-p", &install.id().to_string()]);
    wait_until("it is about to replace the file", || {
        fixtures::run(&mut state).trim().starts_with('T')
    });
    lab.append("config.yaml", "model:\n  default: theirs  # just now\n");
    signal(install.id().into(), Signal::CONT);
    assert!(install.wait().unwrap().success());
    assert!(
        lab.read("config.yaml")
            .contains("default: theirs  # just now")
    );
    assert_eq!(lab.config()["plugins"]["enabled"], json!(["openwolf"]));
});
