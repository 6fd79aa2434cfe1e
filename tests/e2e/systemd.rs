//! Under a real systemd, booted in namespaces of its own.

use std::path::{Path, PathBuf};
use std::process::{Child, Command, Stdio};

use crate::support::*;

const SHUT_DOWN: &str = "RTMIN+4";
const POWER_CUT: &str = "KILL";

struct Machine {
    root: PathBuf,
    script: Option<Child>,
    /// Its PID 1, as this process sees it.
    init: String,
    _scratch: tempfile::TempDir,
}

impl Machine {
    fn boot(&mut self, lab: &mut Lab, uid: u32) {
        let python = fixtures::run(
            Command::new(lab.venv().join("bin/python"))
                .args(["-c", "import sys; print(sys.base_prefix)"]),
        );
        let binary = Path::new(env!("CARGO_BIN_EXE_hermesctl")).parent().unwrap();
        let mut script = Command::new(concat!(
            env!("CARGO_MANIFEST_DIR"),
            "/tests/standins/boot-systemd.sh"
        ));
        script.arg(&self.root).arg(lab.dir.join("user")).args([
            fixtures::root().as_path(),
            binary,
            Path::new("/etc/ssl"),
        ]);
        script.args(Some(python.trim()).filter(|prefix| !prefix.starts_with("/usr")));
        let _ = std::fs::remove_file(self.root.with_extension("pid"));
        self.script = Some(script.stdin(Stdio::null()).spawn().unwrap());
        self.init = eventually("systemd runs", || {
            let parent = std::fs::read_to_string(self.root.with_extension("pid")).ok()?;
            let child = Command::new("pgrep")
                .args(["-x", "systemd", "-P", parent.trim()])
                .output()
                .ok()?
                .stdout;
            Some(String::from_utf8(child).ok()?.trim().to_owned()).filter(|pid| !pid.is_empty())
        });
        wait_until("it has booted", || {
            self.as_root(&["systemctl", "is-system-running"]) == "running"
        });
        let user = [
            "/usr/bin/setpriv".into(),
            format!("--reuid={uid}"),
            format!("--regid={uid}"),
            "--clear-groups".into(),
        ];
        lab.wrapper = self.entry().into_iter().chain(user).collect();
    }

    fn entry(&self) -> Vec<String> {
        [
            "/usr/bin/nsenter",
            "--target",
            &self.init,
            "--mount",
            "--pid",
            "--net",
            "--uts",
            "--ipc",
            "--cgroup",
        ]
        .map(String::from)
        .to_vec()
    }

    fn as_root(&self, words: &[&str]) -> String {
        let entry = self.entry();
        let output = Command::new(&entry[0])
            .args(&entry[1..])
            .args(words)
            .env_clear()
            .env("PATH", "/usr/bin:/usr/sbin")
            .output();
        String::from_utf8(output.unwrap().stdout)
            .unwrap()
            .trim()
            .to_owned()
    }

    fn end(&mut self, signal: &str) {
        if let Some(mut script) = self.script.take() {
            let _ = Command::new("bash")
                .args(["-c", "kill -s \"$0\" \"$1\"", signal, &self.init])
                .status();
            script.wait().unwrap();
        }
    }

    fn unit_of(&self, pid: u64) -> String {
        self.as_root(&["cat", &format!("/proc/{pid}/cgroup")])
            .lines()
            .last()
            .unwrap()
            .rsplit('/')
            .next()
            .unwrap()
            .to_owned()
    }

    fn wait_for_another(&self, lab: &Lab, old: u64) -> u64 {
        let new = eventually("another gateway is healthy", || {
            Some(lab.healthy()).filter(|new| *new != old)
        });
        assert_eq!(
            self.as_root(&["pgrep", "--count", "--full", "python.* gateway run"]),
            "1"
        );
        new
    }
}

impl Drop for Machine {
    fn drop(&mut self) {
        self.end(POWER_CUT);
    }
}

fn under_systemd(uid: u32, prepare: fn(&mut Lab), body: fn(&mut Lab, &mut Machine)) {
    let has_cgroup2 =
        std::fs::read_to_string("/proc/mounts").is_ok_and(|mounts| mounts.contains(" cgroup2 rw"));
    let has_packages = [
        "/usr/lib/systemd/systemd",
        "/usr/lib/systemd/user/dbus.socket",
    ]
    .iter()
    .all(|it| Path::new(it).exists());
    if !(rustix::process::getuid().is_root() && has_cgroup2 && has_packages) {
        return skip(
            "booting systemd needs root, cgroup2, and systemd with dbus-user-session and libpam-systemd",
        );
    }
    fixtures::ensure();
    // Hermes writes no unit for a home in a temporary folder.
    let mut lab = Lab::inside(Path::new("/var/cache"), NEWEST);
    let scratch = tempfile::tempdir().unwrap();
    lab.env.remove("HERMESCTL_SERVICE_MANAGER");
    lab.env.extend([
        ("USER", "u".into()),
        ("XDG_RUNTIME_DIR", "/run/user/1000".into()),
    ]);
    lab.write(
        ".env",
        "TIRITH_ENABLED=false\nHERMES_DISABLE_LAZY_INSTALLS=1\nAWS_EC2_METADATA_DISABLED=true\n",
    );
    lab.declare(QUICK);
    prepare(&mut lab);
    fixtures::run(
        Command::new("chown")
            .args(["-R", &format!("{uid}:{uid}")])
            .arg(&lab.dir),
    );
    let mut machine = Machine {
        root: scratch.path().join("root"),
        script: None,
        init: String::new(),
        _scratch: scratch,
    };
    machine.boot(&mut lab, uid);
    body(&mut lab, &mut machine);
    // The lab stops its processes through the machine, so that must still be there.
    drop(lab);
}

fn linger(machine: &Machine) {
    machine.as_root(&["loginctl", "enable-linger", "u"]);
    wait_until("the user's manager runs", || {
        machine.as_root(&["systemctl", "is-active", "user@1000.service"]) == "active"
    });
}

#[test]
#[ignore = "only .ci/run runs it"]
fn an_ordinary_users_plugin_is_healthy_again_after_a_reboot_and_a_power_cut() {
    let odd_home = |lab: &mut Lab| {
        let root = lab.home.with_file_name("it's \"100%h\" $HOME \\n");
        std::fs::rename(&lab.home, &root).unwrap();
        lab.env.insert("HERMES_HOME", root.clone().into());
        lab.home = root;
    };
    under_systemd(1000, odd_home, |lab, machine| {
        lab.ok(&["install", "openwolf"])
            .says("sudo loginctl enable-linger u");
        let gateway = lab.gateway();
        linger(machine);
        lab.ok(&["autostart", "enable"]).says("systemd user unit");
        assert!(
            machine
                .unit_of(lab.supervisor())
                .starts_with("hermesctl-default-")
                && lab.gateway() == gateway
        );
        for way in [SHUT_DOWN, POWER_CUT] {
            machine.end(way);
            assert_eq!(lab.has_stopped_as_planned(), way == SHUT_DOWN);
            machine.boot(lab, 1000);
            lab.healthy();
            assert_eq!(lab.status()["plugins"]["openwolf"]["tier"], "loaded");
        }
        let gateway = lab.gateway();
        let supervisor = lab.supervisor();
        machine.as_root(&["kill", "-KILL", &supervisor.to_string()]);
        wait_until("systemd has started another", || {
            lab.status()["supervisor"]["pid"]
                .as_u64()
                .is_some_and(|pid| pid != supervisor)
        });
        assert_eq!(lab.healthy(), gateway);
        lab.ok(&["uninstall"]);
        assert!(
            walk(&lab.dir.join("user/.config"))
                .iter()
                .all(|path| !path.to_str().unwrap().ends_with(".service"))
        );
    });
}

#[test]
#[ignore = "only .ci/run runs it"]
fn hermess_own_unit_is_watched_restarted_through_taken_over_and_given_back() {
    under_systemd(
        1000,
        |_| {},
        |lab, machine| {
            const UNIT: &str = "hermes-gateway.service";
            linger(machine);
            let bad = notes("1.0", "os._exit(3)").save(lab);
            lab.ok(&["install", "openwolf"]).says("+ autostart");
            let ours = lab.gateway();
            fixtures::run(lab.command("hermes").args(["gateway", "install"]));
            let mut pid = machine.wait_for_another(lab, ours);
            lab.ok(&["status"])
                .says(&format!("run by the systemd user unit {UNIT}"));

            lab.run(&["install", &bad])
                .exits(4)
                .says("while `notes` was loading");
            pid = machine.wait_for_another(lab, pid);
            lab.ok(&["restart"]);
            pid = machine.wait_for_another(lab, pid);
            wait_until("it beats", || {
                lab.read_json("hermesctl/run/heartbeat.json")["count"].as_u64() > Some(4)
            });
            machine.as_root(&["kill", "-STOP", &pid.to_string()]);
            pid = machine.wait_for_another(lab, pid);
            assert_eq!(machine.unit_of(pid), UNIT);
            assert_eq!(
                lab.ok(&["logs", "--keyword", "started the gateway"])
                    .stdout
                    .lines()
                    .count(),
                1,
                "it was never rivalled"
            );

            lab.ok(&["apply", "--takeover"]);
            assert_eq!(
                machine.unit_of(machine.wait_for_another(lab, pid)),
                "hermesctl-default.service"
            );
            machine.end(SHUT_DOWN);
            machine.boot(lab, 1000);
            pid = lab.healthy();
            assert_eq!(machine.unit_of(pid), "hermesctl-default.service");
            lab.ok(&["uninstall"]);
            assert_eq!(machine.unit_of(machine.wait_for_another(lab, pid)), UNIT);
        },
    );
}

#[test]
#[ignore = "only .ci/run runs it"]
fn root_gets_a_system_unit() {
    under_systemd(
        0,
        |_| {},
        |lab, machine| {
            lab.ok(&["install", "openwolf"])
                .says("the systemd unit hermesctl-default.service");
            machine.end(POWER_CUT);
            machine.boot(lab, 0);
            assert_eq!(machine.unit_of(lab.healthy()), "hermesctl-default.service");
            lab.ok(&["stop"]);
            wait_until("the unit is at rest", || {
                machine.as_root(&["systemctl", "is-active", "hermesctl-default"]) == "inactive"
            });
        },
    );
}
