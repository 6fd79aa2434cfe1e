//! What our code inside Hermes adds: to a plugin's hook, to a turn, and to the discovery of plugins.

use std::path::Path;
use std::time::{Duration, Instant};

use crate::applying::locked_wheels;
use crate::figures::{compare, time};
use crate::support::*;

/// Times, in the gateway, the function that Hermes calls and the plugin's own function, taking
/// turns.
const MEASURES: &str = "import json, statistics, timeit\nfrom hermes_cli.plugins import get_plugin_manager\n\
    def hook(**_): pass\nctx.register_hook('on_session_start', hook)\n\
    counted = get_plugin_manager()._hooks['on_session_start'][-1]\nassert counted is not hook\n\
    def each(function): return timeit.timeit(lambda: function(session_id='s', model='m', platform='p'), number=10_000) * 100\n\
    samples = [(each(counted), each(hook)) for _ in range(21)]\n\
    (HOME / 'microseconds.json').write_text(json.dumps([statistics.median(it) for it in zip(*samples)]))";

pub fn hook(lab: &mut Lab) {
    time(&mut lab.hermesctl(&["install", &notes("1.0", MEASURES).save(lab)]));
    let [counted, bare]: [f64; 2] =
        serde_json::from_value(lab.read_json("microseconds.json")).unwrap();
    println!(
        "  a counted call takes {counted:.2} µs and a bare one {bare:.2} µs: {:.2} µs are added",
        counted - bare
    );
}

const TURNS: u32 = 101;

/// The model answers at once, so no real turn is shorter than these.
pub fn turn(lab: &mut Lab) {
    lab.open_chat();
    let meter = Wheel::new("meter", "1.0")
        .plugin("meter", "meter")
        .file("meter.py", include_str!("measure_turn.py"));
    time(&mut lab.hermesctl(&["install", &pager("1.0", "").save(lab), &meter.save(lab)]));
    let seconds_in = |name| Duration::from_secs_f64(lab.read_json(name).as_f64().unwrap());
    lab.try_chat("to warm up");
    lab.try_chat("to begin");
    let (start, before) = (Instant::now(), seconds_in("threads.json"));
    for _ in 0..TURNS {
        lab.try_chat("hello");
    }
    let whole = start.elapsed() / TURNS;
    let beside = (seconds_in("threads.json") - before) / TURNS;
    let counting = seconds_in("counting.json");
    let percent = (counting + beside).as_secs_f64() / whole.as_secs_f64() * 100.0;
    println!(
        "  a turn takes {whole:.1?}, its counting {counting:.1?}, and the observer's threads {beside:.1?}: {percent:.2}%"
    );
}

/// Prints the seconds that Hermes takes to find and load its plugins, once it has been imported.
const DISCOVERS: &str = "import time\nfrom hermes_cli import plugins\n\
    start = time.perf_counter()\nplugins.discover_plugins()\nelapsed = time.perf_counter() - start\n\
    loaded = [it['name'] for it in plugins.get_plugin_manager().list_plugins() if it['enabled'] and it['source'] != 'bundled']\n\
    assert len(loaded) >= 5, loaded\nprint(elapsed, flush=True)\nimport os; os._exit(0)";

pub fn discovery(lab: &mut Lab) {
    let mut peer = Lab::new(NEWEST);
    for lab in [&mut *lab, &mut peer] {
        lab.declare_all_five();
        time(&mut lab.hermesctl(&["apply", "--no-restart"]));
    }
    // The peer keeps the settings, and gets the same wheels from pip in place of ours.
    let wheels = locked_wheels(&peer);
    for folder in ["plugins", "hooks", "hermesctl"] {
        std::fs::remove_dir_all(peer.home.join(folder)).unwrap();
    }
    fixtures::install_hermes(&peer.at("peer"), NEWEST, &["--offline", "pip"]);
    let with_pip = peer.at("peer/bin/python");
    let mut pip = peer.command(&with_pip);
    time(
        pip.args(["-m", "pip", "install", "--no-deps", "--find-links"])
            .arg(fixtures::wheelhouse())
            .args(wheels),
    );

    let discover = |lab: &Lab, python: &Path| {
        let mut command = lab.command(python);
        let printed = fixtures::run(
            command
                .args(["-c", DISCOVERS])
                .env("HERMES_HOME", &lab.home),
        );
        Duration::from_secs_f64(printed.lines().last().unwrap().parse().unwrap())
    };
    compare(
        41,
        &mut [
            ("by hermesctl", &mut || {
                discover(lab, &lab.venv().join("bin/python"))
            }),
            ("by pip", &mut || discover(&peer, &with_pip)),
        ],
    );
}
