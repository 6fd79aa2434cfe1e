//! Containers, as PID and mount namespaces: the recipe under s6, and two that share a home.

use std::path::Path;

use crate::support::*;

const NEW_CONTAINER: [&str; 5] = ["unshare", "--pid", "--fork", "--kill-child", "--mount-proc"];

fn in_repository(path: &str) -> String {
    format!("{}/{path}", env!("CARGO_MANIFEST_DIR"))
}

/// Boots s6 with the recipe's command, and has the lab's commands run inside, as `docker exec`
/// does. The last gateway was never stopped. Gives the supervisor's address, unless s6 is missing.
fn boot(lab: &mut Lab, boot_script: Option<&str>) -> Option<String> {
    tool("s6-svscan")?;
    let address = free_address();
    lab.env.insert("HERMESCTL_LISTEN", address.clone().into());
    lab.env.insert("HERMES_HOME", lab.home.clone().into());
    lab.put_on_path(Path::new(PROGRAM).with_file_name(""));
    lab.write("gateway_state.json", r#"{"gateway_state": "running"}"#);
    lab.declare(&format!(
        "[plugins.notes]\nwheel = {:?}\n",
        notes("1.0", "pass").save(lab)
    ));

    let mut container = lab.command(NEW_CONTAINER[0]);
    container
        .args(&NEW_CONTAINER[1..])
        .arg(in_repository("tests/standins/s6-init.sh"))
        .args(boot_script.map(in_repository))
        .args(["--", &in_repository("dist/docker/start.sh")]);
    let outer = lab.spawn(&mut container);
    let url = format!("http://{address}");
    wait_until("the supervisor is alive", || {
        http_get(&format!("{url}/livez")).is_some_and(|(status, _)| status == 200)
    });
    let first = std::fs::read_to_string(format!("/proc/{outer}/task/{outer}/children")).unwrap();
    lab.wrapper = ["nsenter", "--pid", "--mount", "--target", first.trim()]
        .map(String::from)
        .into();
    assert_eq!(lab.shell("cat /proc/1/comm").stdout, "s6-svscan\n");
    Some(url)
}

in_ci!(
    the_recipe_runs_under_s6_as_the_first_process,
    LATER,
    |lab| {
        let Some(url) = boot(lab, Some("dist/docker/keep-slot-down.sh")) else {
            return;
        };
        let status_of = |path| http_get(&format!("{url}/{path}")).unwrap().0;
        wait_until("all is healthy", || status_of("healthz") == 200);
        assert_eq!(lab.status()["gateway"]["owner"], "hermesctl");
        assert_eq!(
            (lab.read("notes.loaded").as_str(), lab.gateways()),
            ("1.0", 1)
        );

        lab.ok(&["apply"]);
        lab.ok(&["status"]).never_says("after a reboot");
        lab.run(&["uninstall"])
            .exits(1)
            .says("would stop the container");

        lab.shell(&format!("kill -KILL {}", lab.gateway())).exits(0);
        wait_until("it is not healthy", || status_of("healthz") == 503);
        assert_eq!(status_of("livez"), 200);

        // The host sees the container's processes, under other numbers.
        lab.wrapper.clear();
        lab.run(&["status"])
            .says("From the supervisor's own container");
        lab.run(&["restart"])
            .exits(1)
            .says("runs in another container");
    }
);

in_ci!(a_gateway_that_s6_starts_gets_no_rival, LATER, |lab| {
    if boot(lab, None).is_none() {
        return;
    }
    wait_until("the staged generation has had its proof", || {
        !lab.has(JOURNAL)
    });
    lab.healthy();
    assert_eq!(lab.status()["gateway"]["owner"], "service");
    assert_eq!(
        (lab.read("notes.loaded").as_str(), lab.gateways()),
        ("1.0", 1)
    );
    lab.ok(&["logs"]).never_says("started the gateway");
});

fn from_a_second_container(lab: &Lab, args: &[&str]) -> Ran {
    let mut command = lab.command(NEW_CONTAINER[0]);
    Ran::of(command.args(&NEW_CONTAINER[1..]).arg(PROGRAM).args(args))
}

fn assert_no_rival_starts(lab: &Lab) {
    let gateway = lab.serving_gateway();
    let wheel = notes("2.0", "pass").save(lab);
    let commands = [
        &["start"][..],
        &["run"],
        &["stop"],
        &["uninstall"],
        &["install", &wheel],
    ];
    for args in commands {
        from_a_second_container(lab, args)
            .exits(1)
            .says("runs in another container");
    }
    assert_eq!((lab.serving_gateway(), lab.gateways()), (gateway, 1));
}

in_ci!(
    a_second_container_sees_the_truth_and_starts_no_rival,
    NEWEST,
    |lab| {
        if !is_isolated() {
            return skip("it needs namespaces");
        }
        lab.ok(&["install", &notes("1.0", "pass").save(lab)]);
        let status = from_a_second_container(lab, &["status", "--json"])
            .exits(0)
            .json();
        assert_eq!(status["gateway"]["pid"].as_u64(), lab.serving_gateway());
        assert_no_rival_starts(lab);

        lab.kill(lab.supervisor());
        let status = from_a_second_container(lab, &["status", "--json"])
            .exits(3)
            .json();
        assert_eq!(status["state"], "unknown");
        assert_no_rival_starts(lab);
    }
);
