//! launchd and Task Scheduler, against a stand-in for their commands; and a systemd that is out of
//! reach.

use rustix::process::Signal;

use crate::support::managed_home::INSIDE;
use crate::support::*;

const ODD_ROOT: &str = "it's \"100%\" <&> $HOME";

fn use_manager(lab: &mut Lab, manager: &'static str, program: &str) {
    let script = concat!(
        env!("CARGO_MANIFEST_DIR"),
        "/tests/standins/service_manager.py"
    );
    lab.fake_program(
        program,
        &format!(
            "exec '{}/bin/python' -IS '{script}' {program} \"$@\"",
            lab.venv().display()
        ),
    );
    lab.env.extend([
        ("HERMESCTL_SERVICE_MANAGER", manager.into()),
        ("USERNAME", "ann".into()),
    ]);
}

fn move_to_odd_root(lab: &mut Lab) {
    let root = lab.home.with_file_name(ODD_ROOT);
    std::fs::rename(&lab.home, &root).unwrap();
    lab.env.insert("HERMES_HOME", root.clone().into());
    lab.home = root;
}

fn parse(lab: &Lab, expression: &str, path: &std::path::Path) -> Value {
    let script = format!(
        "import json, plistlib, sys, xml.etree.ElementTree as xml\nprint(json.dumps({expression}))"
    );
    serde_json::from_str(&fixtures::run(
        lab.command(lab.venv().join("bin/python"))
            .args(["-c", &script])
            .arg(path),
    ))
    .unwrap()
}

/// The supervisor is the manager's job, and turning autostart off and on again never restarts the
/// gateway.
fn assert_autostart_works(lab: &Lab) {
    let name = lab.ok(&["autostart", "status", "--json"]).json()["service"]["name"]
        .as_str()
        .unwrap()
        .to_owned();
    let job_pid = || lab.read_json(format!("../service-manager/{name}.json"))["pid"].clone();
    assert_eq!(
        (job_pid(), &lab.status()["autostart"]),
        (json!(lab.supervisor()), &json!(true))
    );
    let gateway = lab.gateway();
    let calls = lab.read("../service-manager/calls").matches(&name).count();
    lab.ok(&["apply"]);
    assert_eq!(
        lab.read("../service-manager/calls").matches(&name).count(),
        calls
    );

    lab.ok(&["autostart", "disable"]);
    lab.ok(&["apply"]);
    assert!(
        !lab.has("../.local/state/hermesctl/bin")
            && lab.read("hermesctl.toml").contains("autostart = false")
    );
    lab.ok(&["autostart", "enable"]).says("Autostart is on");
    assert_eq!(
        (job_pid(), lab.gateway()),
        (json!(lab.supervisor()), gateway)
    );

    lab.declare(
        &lab.read("hermesctl.toml")
            .replace("autostart = true", "autostart = false\nauto-apply = true"),
    );
    wait_until("a supervisor of its own has taken over", || {
        lab.read_json("hermesctl/run/supervisor.json")["runs_under"] == "detached"
    });
    assert_eq!(
        (lab.healthy(), &lab.status()["autostart"]),
        (gateway, &json!(false))
    );
}

/// Hermes's own job is restarted through, taken over, and given back.
fn assert_ownership_works(lab: &Lab, name: &str) {
    let job = || lab.read_json(format!("../service-manager/{name}.json"));
    let first = lab.healthy();
    lab.ok(&["install", "openwolf"]).says("Gateway restarted");
    let second = lab.replaced(first);
    assert_eq!(
        (&job()["pid"], &lab.status()["gateway"]["service"]["name"]),
        (&json!(second), &json!(name))
    );
    lab.ok(&["stop"]);
    lab.ok(&["start"]);
    let third = lab.replaced(second);
    assert_eq!(job()["pid"], third);

    lab.ok(&["apply", "--takeover"]).says("gives it back");
    let ours = lab.replaced(third);
    assert_eq!(
        (&job()["disabled"], &lab.status()["gateway"]["owner"]),
        (&json!(true), &json!("hermesctl"))
    );
    lab.ok(&["uninstall"]).says("runs the gateway again");
    assert_eq!(
        (json!(lab.replaced(ours)), &job()["disabled"]),
        (job()["pid"].clone(), &json!(false))
    );
    lab.ok(&["stop"]);
}

/// Loads the job that Hermes itself would write for this home, and returns its label.
fn load_hermess_launchd_job(lab: &Lab) -> String {
    let ask_hermes = |function: &str| {
        let script = format!("from hermes_cli import gateway; print(gateway.{function}(), end='')");
        let python = lab.venv().join("bin/python");
        fixtures::run(lab.command(python).args(["-c", &script]))
    };
    let label = ask_hermes("get_launchd_label");
    let plist = lab.write(
        format!("../Library/LaunchAgents/{label}.plist"),
        ask_hermes("generate_launchd_plist"),
    );
    fixtures::run(
        lab.command("launchctl")
            .args(["bootstrap", "gui/0"])
            .arg(plist),
    );
    label
}

in_ci!(
    a_launchd_agent_is_a_valid_plist_that_runs_the_supervisor,
    NEWEST,
    |lab| {
        use_manager(lab, "launchd", "launchctl");
        move_to_odd_root(lab);
        lab.ok(&["install", "openwolf"]).says("+ autostart");
        let plist = parse(
            lab,
            "plistlib.load(open(sys.argv[1], 'rb'))",
            &walk(&lab.home.join("../Library/LaunchAgents"))[1],
        );
        let program = std::path::Path::new(plist["ProgramArguments"][0].as_str().unwrap());
        assert!(program.starts_with(lab.at("user/.local/state/hermesctl/bin")) && program.exists());
        assert_eq!(
            (&plist["RunAtLoad"], &plist["KeepAlive"]),
            (&json!(true), &json!({"SuccessfulExit": false}))
        );
        assert_eq!(plist["ExitTimeOut"], 60);
        assert_eq!(
            plist["StandardErrorPath"],
            json!(program.with_file_name("launchd.log"))
        );
        assert_autostart_works(lab);
    }
);

in_ci!(
    autostart_stays_with_the_original_follows_a_rename_and_goes_with_a_deleted_profile,
    NEWEST,
    |lab| {
        use_manager(lab, "launchd", "launchctl");
        let agents = |lab: &Lab| {
            let paths = walk(&lab.at("user/Library/LaunchAgents"));
            paths
                .iter()
                .skip(1)
                .map(|path| path.file_stem().unwrap().to_str().unwrap().to_owned())
                .collect::<Vec<_>>()
        };
        lab.manage("alpha", INSIDE);
        lab.run_hermes(&[
            "profile",
            "create",
            "twin",
            "--clone-all",
            "--clone-from",
            "alpha",
        ])
        .exits(0);
        lab.run_in("twin", &["autostart", "status"]).exits(3);
        lab.run_in("twin", &["uninstall"]).exits(0);
        lab.run_in("alpha", &["status"]).exits(0);
        assert_eq!(agents(lab), ["hermesctl-alpha"]);

        lab.run_in("alpha", &["stop"]).exits(0);
        lab.run_hermes(&["profile", "rename", "alpha", "beta"])
            .exits(0);
        lab.run_in("beta", &["apply"]).exits(0);
        assert_eq!(agents(lab), ["hermesctl-beta"]);
        lab.run_hermes(&["profile", "delete", "beta", "--yes"])
            .exits(0);
        wait_until("nothing is left", || lab.processes().is_empty());
        assert!(
            agents(lab).is_empty()
                && !lab.has("profiles/beta")
                && !lab.has("../.local/state/hermesctl/bin")
        );

        // With no supervisor there to see it, the job finds out at the next login.
        lab.manage("gamma", INSIDE);
        lab.run_in("gamma", &["stop"]).exits(0);
        lab.run_hermes(&["profile", "delete", "gamma", "--yes"])
            .exits(0);
        let plist = lab.at("user/Library/LaunchAgents/hermesctl-gamma.plist");
        // A logout unloads the job, and a login loads it again.
        fixtures::run(
            lab.command("launchctl")
                .args(["bootout", "gui/0/hermesctl-gamma"]),
        );
        fixtures::run(
            lab.command("launchctl")
                .args(["bootstrap", "gui/0"])
                .arg(plist),
        );
        wait_until("it has taken itself away", || {
            agents(lab).is_empty() && lab.processes().is_empty()
        });
        assert!(!lab.has("profiles/gamma"));
    }
);

in_ci!(
    a_registration_cut_off_between_two_launchctl_calls_is_finished_by_the_next_run,
    NEWEST,
    |lab| {
        use_manager(lab, "launchd", "launchctl");
        lab.ok(&["install", "openwolf"]);
        let pid = lab.gateway();
        lab.write(
            "../Library/LaunchAgents/hermesctl-default.plist",
            "out of date",
        );
        let pause = lab.write("../service-manager/pause-after-bootout", "");
        let apply = lab.spawn(&mut lab.hermesctl(&["apply"]));
        wait_until("the job is unloaded", || {
            lab.has("../service-manager/paused")
        });
        signal(apply, Signal::KILL);
        std::fs::remove_file(pause).unwrap();
        lab.run(&["autostart", "status"]).exits(3);
        lab.ok(&["apply"]);
        assert_eq!(
            (
                lab.gateway(),
                &lab.read_json("../service-manager/hermesctl-default.json")["pid"]
            ),
            (pid, &json!(lab.supervisor()))
        );
    }
);

in_ci!(
    a_scheduled_task_is_valid_xml_with_no_limits_that_runs_the_supervisor,
    NEWEST,
    |lab| {
        use_manager(lab, "schtasks", "schtasks");
        move_to_odd_root(lab);
        lab.ok(&["install", "openwolf"]);
        let task = parse(
            lab,
            "{it.tag.split('}')[1]: it.text for it in xml.parse(sys.argv[1]).iter()}",
            &lab.home.join("hermesctl/task.xml"),
        );
        let expected = [
            ("ExecutionTimeLimit", "PT0S"),
            ("StopIfGoingOnBatteries", "false"),
            ("DisallowStartIfOnBatteries", "false"),
            ("Interval", "PT1M"),
            ("UserId", "ann"),
            ("RunLevel", "LeastPrivilege"),
        ];
        assert_eq!(
            expected.map(|(name, _)| (name, task[name].as_str().unwrap())),
            expected
        );
        assert_autostart_works(lab);
    }
);

in_ci!(
    hermess_own_launchd_job_is_watched_taken_over_and_given_back,
    NEWEST,
    |lab| {
        use_manager(lab, "launchd", "launchctl");
        assert_eq!(load_hermess_launchd_job(lab), "ai.hermes.gateway");
        assert_ownership_works(lab, "ai.hermes.gateway");
    }
);

in_ci!(
    with_no_desktop_hermess_job_is_started_outside_it,
    NEWEST,
    |lab| {
        use_manager(lab, "launchd", "launchctl");
        load_hermess_launchd_job(lab);
        lab.shell("launchctl bootout gui/0/ai.hermes.gateway")
            .exits(0);
        lab.write("../service-manager/no-desktop", "");
        lab.ok(&["start"]);
        assert_eq!(
            lab.status()["gateway"]["service"]["name"],
            "ai.hermes.gateway"
        );
        lab.ok(&["stop"]);
    }
);

in_ci!(doctor_names_the_folders_that_macos_guards, NEWEST, |lab| {
    use_manager(lab, "launchd", "launchctl");
    lab.write("../Documents/work/note.txt", "");
    lab.declare("[supervisor]\nworking-dir = '~/Documents/work'\n");
    lab.ok(&["apply"]);
    lab.ok(&["doctor"])
        .says("keep the agent out of ~/Documents")
        .says("hermesctl-default/hermesctl under System Settings");
});

in_ci!(hermess_startup_script_is_no_second_owner, NEWEST, |lab| {
    use_manager(lab, "schtasks", "schtasks");
    lab.env.extend([
        ("USERDOMAIN", "WORKGROUP".into()),
        ("COMPUTERNAME", "DESK".into()),
    ]);
    let folder = "../.config/Microsoft/Windows/Start Menu/Programs/Startup";
    let script = lab.write(format!("{folder}/Hermes_Gateway.vbs"), "hermes gateway run");
    lab.fake_program("wscript", "exec sh \"$1\"");
    lab.ok(&["install", "openwolf"]);
    assert_eq!(lab.status()["gateway"]["service"]["name"], "Hermes_Gateway");
    let task = std::fs::read(lab.home.join("hermesctl/task.xml")).unwrap();
    assert!(
        String::from_utf8_lossy(&task)
            .replace('\0', "")
            .contains("DESK\\ann")
    );

    lab.ok(&["apply", "--takeover"]);
    assert!(!script.exists() && lab.gateways() == 1);
    lab.ok(&["uninstall"]);
    assert_eq!(lab.read(script), "hermes gateway run");
});

in_ci!(
    a_second_roots_job_is_found_under_the_name_that_hermes_gives_it,
    LATER,
    |lab| {
        use_manager(lab, "launchd", "launchctl");
        lab.home = lab.home.with_file_name("second");
        lab.furnish("");
        lab.env.insert("HERMES_HOME", lab.home.clone().into());
        let label = load_hermess_launchd_job(lab);
        assert_ne!(label, "ai.hermes.gateway");
        let first = lab.healthy();
        lab.ok(&["install", "openwolf"]);
        lab.ok(&["restart"]);
        lab.replaced(first);
        assert_eq!(lab.status()["gateway"]["service"]["name"], label);
        lab.ok(&["stop"]);
    }
);

in_ci!(
    hermess_own_scheduled_task_is_watched_taken_over_and_given_back,
    NEWEST,
    |lab| {
        use_manager(lab, "schtasks", "schtasks");
        lab.write(
            "../service-manager/Hermes_Gateway.json",
            json!({"words": ["hermes", "gateway", "run"], "env": {}, "disabled": false})
                .to_string(),
        );
        lab.ok(&["start"]);
        let pid = lab.gateway();
        lab.wait_for_log("which belongs to the scheduled task");
        signal(pid, Signal::KILL);
        lab.replaced(pid);
        assert_ownership_works(lab, "Hermes_Gateway");
    }
);

on_newest!(
    autostart_is_never_claimed_without_a_user_bus_or_lingering,
    |lab| {
        if rustix::process::getuid().is_root()
            && std::path::Path::new("/run/systemd/system").exists()
        {
            return skip("as root under a real systemd, this would write a system unit");
        }
        lab.env.extend([
            ("HERMESCTL_SERVICE_MANAGER", "systemd".into()),
            ("USER", "ann".into()),
        ]);
        lab.fake_program("systemctl", "echo 'Failed to connect to bus' >&2; exit 1");
        lab.fake_program("loginctl", "[ \"$1\" = show-user ] && echo Linger=no");
        let remedy = "sudo loginctl enable-linger ann";
        lab.ok(&["install", "openwolf"])
            .says("will not come back after a reboot")
            .says(remedy)
            .never_says("+ autostart");
        assert!(lab.status()["autostart"] == false && !lab.has("../.config/systemd"));
        lab.run(&["autostart", "enable"]).exits(1).says(remedy);

        lab.fake_program("systemctl", "[ \"$2\" != start ] || exit 1\ncd ~/.config/systemd/user 2>/dev/null && mkdir -p default.target.wants && touch default.target.wants/hermesctl-default.service\nexit 0");
        lab.ok(&["apply"])
            .says("only while you are logged in")
            .says(remedy);
        lab.run(&["autostart", "status"]).exits(3).says(remedy);
        lab.ok(&["doctor"]).says(remedy);

        lab.fake_program("loginctl", "echo Linger=yes");
        lab.env.insert("WSL_DISTRO_NAME", "Debian".into());
        lab.run(&["autostart", "status"])
            .exits(3)
            .says("WSL does not start with Windows");
    }
);
