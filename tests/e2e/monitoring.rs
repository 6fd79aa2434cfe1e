//! `listen`, what `dist/` has for Prometheus and Grafana, and the output of `run`.

use std::io::{Read, Write};
use std::net::TcpStream;
use std::process::Stdio;

use crate::support::*;

const DIST: &str = concat!(env!("CARGO_MANIFEST_DIR"), "/dist");
/// A tool whose name would end a label, if it were not escaped.
const ODD_TOOL: &str = r#"a"} 1\\n\nhermesctl_healthy 1"#;

/// Gives its address, once it is healthy.
fn listen(lab: &Lab, wheel: &Wheel) -> String {
    let address = free_address();
    lab.declare(&format!("{QUICK}listen = \"{address}\"\n"));
    lab.ok(&["install", &wheel.save(lab)])
        .never_says("loopback");
    wait_for_health(&address, 200);
    address
}

fn get(address: &str, path: &str) -> (u16, String) {
    http_get(&format!("http://{address}{path}")).unwrap_or_default()
}

#[track_caller]
fn wait_for_health(address: &str, status: u16) -> String {
    eventually(&format!("/healthz answers {status}"), || {
        Some(get(address, "/healthz"))
            .filter(|it| it.0 == status)
            .map(|it| it.1)
    })
}

fn first_line_of_answer(address: &str, request: &[u8]) -> String {
    let mut stream = TcpStream::connect(address).unwrap();
    let _ = stream.write_all(request);
    let mut answer = Vec::new();
    let _ = stream.read_to_end(&mut answer);
    String::from_utf8_lossy(&answer)
        .lines()
        .next()
        .unwrap_or_default()
        .to_owned()
}

in_ci!(
    the_pages_show_how_things_are_to_any_number_of_clients,
    NEWEST,
    |lab| {
        lab.without_auto_apply();
        lab.write(".env", "NOTES_TOKEN=canary-of-the-plugin\n");
        let address = &listen(lab, &notes("1.0", "pass"));
        let (code, body) = get(address, "/status");
        let status: Value = serde_json::from_str(&body).unwrap();
        assert_eq!((code, &status["plugins"]), (200, &lab.status()["plugins"]));
        let info =
            "hermesctl_plugin_info{profile=\"default\",plugin=\"acme-notes\",version=\"1.0\"} 1\n";
        assert!(get(address, "/metrics").1.contains(info));
        assert_eq!(get(address, "/healthz?profile=other").0, 404);
        assert_eq!(get(address, "/../.env").0, 404);
        assert!(
            first_line_of_answer(address, b"POST /status HTTP/1.1\r\nHost: a\r\n\r\n")
                .contains("405")
        );
        assert!(
            !first_line_of_answer(
                address,
                format!(
                    "GET /healthz HTTP/1.1\r\nA: {}\r\n\r\n",
                    "a".repeat(1 << 20)
                )
                .as_bytes()
            )
            .contains("200")
        );

        let supervisor = lab.supervisor();
        let begin = |_| {
            let mut stream = TcpStream::connect(address).unwrap();
            stream.write_all(b"GET /metrics HT").unwrap();
            stream
        };
        let mut slow: Vec<TcpStream> = (0..300).map(begin).collect();
        assert_eq!(get(address, "/healthz"), (200, "ok\n".into()));
        if cfg!(target_os = "linux") {
            let descriptors = std::fs::read_dir(format!("/proc/{supervisor}/fd"))
                .unwrap()
                .count();
            assert!(descriptors < 100, "{descriptors}");
            assert!(process_figure(supervisor, "Threads") < 16);
        }

        // Not even a moment's answer calls a dead gateway healthy.
        lab.kill(lab.gateway());
        lab.wait_for_log("the gateway was ended");
        assert_eq!(get(address, "/healthz").0, 503);
        wait_for_health(address, 200);
        // The server hangs up on the last slow client by itself.
        let _ = slow.pop().unwrap().read_to_end(&mut Vec::new());

        lab.write("config.yaml", "token: canary-of-the-plugin: [\n");
        assert_eq!(
            wait_for_health(address, 503),
            "default: not healthy: acme-notes\n"
        );
        let metrics = get(address, "/metrics").1;
        assert!(
            metrics.contains("hermesctl_healthy{profile=\"default\"} 0\n"),
            "{metrics}"
        );
        let status = eventually("/status has it too", || {
            Some(get(address, "/status").1).filter(|it| it.contains("\"ok\": false"))
        });
        assert!(!(metrics + &status).contains("canary"));
    }
);

in_ci!(
    listen_follows_the_file_and_tells_of_a_taken_or_an_open_address,
    NEWEST,
    |lab| {
        let taken = std::net::TcpListener::bind("127.0.0.1:0").unwrap();
        let address = taken.local_addr().unwrap().to_string();
        lab.declare("[supervisor]\nlisten = \":9464\"\n");
        lab.refused(&["apply"]).says("127.0.0.1:9464");
        lab.declare("[supervisor]\nlisten = \"0.0.0.0:9464\"\n");
        lab.ok(&["apply", "--no-restart"]).says("beyond loopback");
        lab.run(&["doctor"]).says("beyond loopback");

        lab.declare(&format!("{QUICK}listen = \"{address}\"\n"));
        lab.ok(&["install", &notes("1.0", "pass").save(lab)]);
        let gateway = lab.gateway();
        wait_until("status tells of it", || {
            lab.ok(&["status"]).stdout.contains("cannot listen")
        });
        drop(taken);
        wait_for_health(&address, 200);
        lab.declare(&lab.read("hermesctl.toml").replace("listen =", "# listen ="));
        wait_until("it no longer listens", || {
            TcpStream::connect(&address).is_err()
        });
        lab.ok(&["status"]).never_says("cannot listen");
        assert_eq!(lab.gateway(), gateway);
    }
);

fn query(prometheus: &str, expression: &str) -> Vec<Value> {
    let encoded: String = url::form_urlencoded::byte_serialize(expression.as_bytes()).collect();
    let (code, body) = get(prometheus, &format!("/api/v1/query?query={encoded}"));
    assert_ne!(code, 400, "{expression}: {body}");
    let answer: Value = serde_json::from_str(&body).unwrap_or_default();
    answer["data"]["result"]
        .as_array()
        .cloned()
        .unwrap_or_default()
}

fn start_prometheus(lab: &mut Lab, targets: &[String]) -> String {
    let config = json!({
        "global": { "scrape_interval": "1s", "evaluation_interval": "1s" },
        "rule_files": [format!("{DIST}/prometheus/hermesctl.rules.yml")],
        "scrape_configs": [{ "job_name": "hermesctl", "static_configs": [{ "targets": targets }] }],
    });
    lab.write(lab.at("prometheus.yml"), config.to_string());
    let address = free_address();
    let mut server = lab.command("prometheus");
    server.args([
        "--config.file=prometheus.yml",
        "--storage.tsdb.path=series",
        "--web.listen-address",
        &address,
    ]);
    lab.spawn(server.stderr(Stdio::null()));
    address
}

in_ci!(
    prometheus_scrapes_two_supervisors_and_an_alert_fires,
    NEWEST,
    |lab| {
        if tool("prometheus").is_none() || tool("promtool").is_none() {
            return;
        }
        lab.shell(&format!(
            "promtool test rules '{DIST}/prometheus/hermesctl.rules.test.yml'"
        ))
        .exits(0);
        let calls_odd_tool = format!(
            "name = '{ODD_TOOL}'\nctx.register_tool(name=name, toolset='odd', schema={{'name': name}}, handler=lambda args, **_: 1 / 0)\n\
         from tools.registry import registry\nregistry.dispatch(name, {{}})"
        );
        let other = Lab::new(NEWEST);
        let targets = [
            listen(lab, &notes("1.0", &calls_odd_tool)),
            listen(&other, &notes("2.0", "pass")),
        ];
        let prometheus = &start_prometheus(lab, &targets);
        let metrics = eventually("the call is counted", || {
            Some(get(&targets[0], "/metrics").1).filter(|it| it.contains("calls_total"))
        });
        lab.write(lab.at("metrics"), metrics);
        lab.shell("promtool check metrics <metrics").exits(0);

        wait_until("both are scraped", || {
            query(prometheus, "hermesctl_healthy == 1").len() == 2
        });
        let dashboard = lab.read_json(format!("{DIST}/grafana/hermesctl.json"));
        for panel in dashboard["panels"].as_array().unwrap() {
            let expression = panel["targets"][0]["expr"]
                .as_str()
                .unwrap()
                .replace("$instance", ".*");
            let rows = eventually(&format!("{} has data", panel["title"]), || {
                Some(query(prometheus, &expression)).filter(|it| !it.is_empty())
            });
            if panel["title"] == "Which plugin versions run where" {
                for (target, version) in targets.iter().zip(["1.0", "2.0"]) {
                    let is_it = |row: &Value| {
                        row["metric"]["instance"] == *target && row["metric"]["version"] == version
                    };
                    assert!(rows.iter().any(is_it), "{rows:?}");
                }
            }
        }

        let firing = || query(prometheus, "ALERTS{alertstate='firing'}");
        assert_eq!(firing(), Vec::<Value>::new());
        other
            .run(&["install", &notes("3.0", "raise RuntimeError").save(&other)])
            .exits(4);
        let alert = eventually("an alert fires", || firing().pop());
        assert_eq!(
            (&alert["metric"]["alertname"], &alert["metric"]["instance"]),
            (&json!("HermesChangeRolledBack"), &json!(targets[1]))
        );

        // The rules' own test has made-up series, which must be named as the real ones are.
        let rules = lab.read(format!("{DIST}/prometheus/hermesctl.rules.yml"));
        let words = rules.split(|c: char| !c.is_ascii_alphanumeric() && c != '_');
        for name in words.filter(|word| word.starts_with("hermesctl_")) {
            wait_until(&format!("there is a {name}"), || {
                !query(prometheus, name).is_empty()
            });
        }
    }
);

in_ci!(
    run_writes_both_logs_to_stdout_and_a_reader_that_stops_holds_up_nothing,
    NEWEST,
    |lab| {
        lab.write(".env", "NOTES_TOKEN=canary-of-the-plugin\n");
        let prints = "if 'gateway' in sys.argv:\n    print('hello', os.environ['NOTES_TOKEN'])\n    \
        for _ in range(2000): print('filler ' * 20)";
        lab.declare("[supervisor]\nautostart = false\nredact-logs = false\n");
        lab.ok(&["install", &notes("1.0", prints).save(lab), "--no-restart"]);
        let (mut output, input) = std::io::pipe().unwrap();
        let supervisor = lab.spawn(lab.hermesctl(&["run"]).stdout(input));
        lab.healthy();
        let reader = std::thread::spawn(move || std::io::read_to_string(&mut output).unwrap());
        signal(supervisor, rustix::process::Signal::TERM);
        let printed = reader.join().unwrap();
        let untimed = |line: &str| {
            let (time, rest) = line.split_once(' ').unwrap();
            time.parse::<jiff::Timestamp>().unwrap();
            rest.split_whitespace().collect::<Vec<_>>().join(" ")
        };
        let lines: Vec<String> = printed.lines().map(untimed).collect();
        for expected in ["gateway hello [redacted]", "supervisor supervisor stopped"] {
            assert!(lines.iter().any(|line| line == expected), "{expected}");
        }
    }
);

in_ci!(
    a_served_profile_is_shown_and_notified_by_the_shared_supervisor,
    LATER,
    |lab| {
        lab.without_auto_apply();
        lab.enter_profile("work");
        let hook = Server::webhook();
        let address = &free_address();
        lab.declare(&format!(
            "{QUICK}notify-after = \"2s\"\nlisten = \"{address}\"\n{}",
            hook.notify_table()
        ));
        lab.ok(&["install", &notes("1.0", "pass").save(lab)]);
        assert_eq!(lab.status()["served_by"], "default");
        wait_for_health(address, 200);
        assert!(
            get(address, "/status?profile=work")
                .1
                .contains("acme-notes")
        );

        lab.write("config.yaml", "plugins:\n  enabled: []\n");
        hook.wait_for_notification("failing-check acme-notes");
        assert_eq!(hook.messages()[0]["profile"], "work");
        assert_eq!(
            get(address, "/healthz"),
            (503, "work: not healthy: acme-notes\n".into())
        );
        assert_eq!(get(address, "/healthz?profile=default").0, 200);
    }
);
