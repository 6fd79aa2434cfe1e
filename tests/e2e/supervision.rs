//! Starting, restarting and stopping the gateway.

use std::process::Stdio;

use rustix::process::Signal;

use crate::support::*;

on_both!(a_crashed_gateway_comes_back_and_stop_leaves_nothing, |lab| {
    lab.ok(&["install", &notes("1.0", "import subprocess; subprocess.Popen(['sleep', '3600'])").save(lab)]);
    for way in [Signal::KILL, Signal::USR1] {
        let pid = lab.gateway();
        signal(pid, way);
        wait_until("it has ended", || !is_alive(pid));
        assert_ne!(lab.healthy(), pid);
    }
    assert_eq!((lab.launches(), lab.gateways()), (3, 1));
    lab.run(&["run"]).exits(1).says("already running");

    lab.ok(&["stop"]);
    assert_eq!(lab.read_json("gateway_state.json")["gateway_state"], "stopped", "the stop was graceful");
    wait_until("nothing is left", || lab.processes().is_empty());
    let status = lab.run(&["status", "--json"]).exits(3).json();
    assert_eq!((&status["state"], &status["plugins"]["acme-notes"]["tier"]), (&json!("stopped"), &json!("enabled")));
    lab.ok(&["stop"]).says("Nothing was running");
    lab.ok(&["start"]);
    let pid = lab.gateway();
    lab.ok(&["start"]);
    assert_eq!(lab.gateway(), pid);
    lab.ok(&["restart"]);
    assert_ne!(lab.gateway(), pid);
});

on_both!(a_stale_pid_file_stops_nothing_and_harms_nobody, |lab| {
    lab.ok(&["install", "openwolf", "--no-restart"]);
    let sleeper = lab.spawn(lab.command("sleep").arg("3600"));
    let start = std::fs::read_to_string(format!("/proc/{sleeper}/stat"))
        .map(|it| it.split(' ').nth(21).unwrap().parse::<u64>().unwrap());
    let record = |pid: u64, start: Option<u64>| json!({"pid": pid, "kind": "hermes-gateway", "argv": ["hermes", "gateway", "run"], "start_time": start});
    let stale = [record(4_000_000, Some(1)), record(sleeper, None), record(sleeper, start.ok()), json!(sleeper)]
        .map(|it| it.to_string());
    for text in stale.iter().map(String::as_str).chain(["", "{\"pid\": "]) {
        lab.write("gateway.pid", text);
        lab.ok(&["start"]);
        assert_eq!((lab.launches(), lab.gateways()), (1, 1));
        lab.ok(&["stop"]);
        assert!(is_alive(sleeper));
    }
});

on_both!(a_gateway_run_by_hand_is_left_alone, |lab| {
    let pid = lab.spawn(lab.command("hermes").args(["gateway", "run"]).stdout(Stdio::null()).stderr(Stdio::null()));
    assert_eq!(lab.healthy(), pid);
    assert_eq!(lab.status()["gateway"]["owner"], "manual");
    let config = lab.read("config.yaml");
    lab.run(&["install", "openwolf"]).exits(1).says(&format!("pid {pid}")).says("hermesctl did not start it");
    assert_eq!(lab.read("config.yaml"), config);
    lab.run(&["restart"]).exits(1);
    lab.run(&["stop"]).exits(1).says("left running");
    assert!(is_alive(pid) && lab.gateways() == 1);
});

on_newest!(run_in_the_foreground_stops_its_gateway_on_sigterm, |lab| {
    lab.write("../project/readme", "");
    lab.declare("[supervisor]\nworking-dir = \"~/project\"\n");
    lab.ok(&["install", &notes("1.0", "print('in', os.getcwd())").save(lab), "--no-restart"]);
    let supervisor = lab.spawn(&mut lab.hermesctl(&["run", "-q"]));
    lab.healthy();
    assert_eq!(lab.status()["supervisor"]["pid"], supervisor);
    signal(supervisor, Signal::TERM);
    wait_until("nothing is left", || lab.processes().is_empty());
    let logs: String =
        walk(&lab.home.join("hermesctl/logs")).iter().filter(|it| it.is_file()).map(|it| lab.read(it)).collect();
    assert!(logs.contains(&format!("in {}", lab.dir.join("user/project").display())), "{logs}");
});
