//! What a user and an author wait for every day: `search`, `install` of a folder, and `dev`.

use std::process::Stdio;
use std::time::{Duration, Instant};

use rustix::process::Signal;

use crate::applying::uv_with_nothing_to_do;
use crate::figures::{compare, moment, time};
use crate::support::*;

/// With 16 MiB of entries in the copy that Hermes keeps.
pub fn catalog(lab: &mut Lab) {
    lab.declare_all_five();
    let entry = |number: usize| {
        let mut entry = catalog_entry(&format!("plugin-{number}"), &"a".repeat(40));
        entry["description"] = json!(format!(
            "Does thing {number}. {}",
            "And it does that well. ".repeat(30)
        ));
        entry
    };
    let count = (16 << 20) / entry(10_000).to_string().len();
    lab.cache_catalog((0..count).map(entry).collect(), json!([]));
    time(&mut lab.hermesctl(&["apply"]));
    let mut uv = uv_with_nothing_to_do(lab);
    for words in [&["apply"][..], &["search", "--offline", "1234"]] {
        compare(
            101,
            &mut [
                (words[0], &mut || time(&mut lab.hermesctl(words))),
                ("uv pip install", &mut || time(&mut uv)),
            ],
        );
    }
}

/// Hermes's own way is its install and a restart, until the new gateway says that it runs.
pub fn install(lab: &mut Lab) {
    let bare = &mut Lab::new(lab.version);
    time(&mut lab.hermesctl(&["install", "openwolf"]));
    bare.env.insert("HERMES_GATEWAY_MAX_STARTS", "0".into());
    let mut gateway = start(bare).0;
    let mut numbers = [0.., 0..];
    let [ours, theirs] = &mut numbers;
    let folder_in = |lab: &Lab, number: usize| {
        let folder = lab.at(&format!("plugin{number}"));
        lab.write(
            folder.join("plugin.yaml"),
            format!("name: plugin{number}\n"),
        );
        lab.write(
            folder.join("__init__.py"),
            "def register(ctx): ctx.register_hook('pre_tool_call', lambda **_: None)\n",
        );
        let commit = "git init -q && git add -A && git -c user.name=test -c user.email=test@localhost commit -qm first";
        time(lab.command("sh").args(["-c", commit]).current_dir(&folder));
        folder
    };
    let mut by_us = || {
        time(
            lab.hermesctl(&["install"])
                .arg(folder_in(lab, ours.next().unwrap())),
        )
    };
    let mut by_hand = || {
        let url = url::Url::from_file_path(folder_in(bare, theirs.next().unwrap())).unwrap();
        let began = Instant::now();
        time(
            bare.command("hermes")
                .args(["plugins", "install", url.as_str(), "--enable"]),
        );
        signal(gateway.id().into(), Signal::TERM);
        gateway.wait().unwrap();
        gateway = start(bare).0;
        began.elapsed()
    };
    compare(
        7,
        &mut [
            ("hermesctl install", &mut by_us),
            ("hermes, and a restart", &mut by_hand),
        ],
    );
    gateway.kill().unwrap();
    gateway.wait().unwrap();
}

fn start(lab: &Lab) -> (std::process::Child, Duration) {
    let began = Instant::now();
    let child = lab
        .command("hermes")
        .args(["gateway", "run"])
        .stdout(Stdio::null())
        .stderr(Stdio::null())
        .spawn()
        .unwrap();
    let has_started = || {
        let state = std::fs::read(lab.home.join("gateway_state.json")).unwrap_or_default();
        serde_json::from_slice::<Value>(&state)
            .is_ok_and(|it| it["pid"] == child.id() && it["gateway_state"] == "running")
    };
    let took = moment(has_started) - began;
    (child, took)
}

/// The saves are some seconds apart, as a person's are. The next process is ready by then.
pub fn dev(lab: &mut Lab) {
    lab.env.insert("HERMES_GATEWAY_MAX_STARTS", "0".into());
    time(&mut lab.hermesctl(&["new", "tides"]));
    let output = lab.at("output");
    let mut dev = lab.hermesctl(&[
        "dev",
        "tides",
        "--hermes",
        "hermes",
        "--call",
        "tides_greet={\"name\": \"Ada\"}",
    ]);
    let pid = lab.spawn(
        dev.stdout(std::fs::File::create(&output).unwrap())
            .stderr(Stdio::null()),
    );
    let code = lab.read(lab.at("tides/__init__.py"));
    let mut numbers = 0..;
    let mut save = || {
        let word = format!("Hello{}", numbers.next().unwrap());
        let began = Instant::now();
        lab.write(lab.at("tides/__init__.py"), code.replace("Hello", &word));
        let took = moment(|| lab.read(&output).contains(&word)) - began;
        std::thread::sleep(Duration::from_secs(3));
        took
    };
    let mut bare_start = || {
        let (mut gateway, took) = start(lab);
        signal(gateway.id().into(), Signal::TERM);
        gateway.wait().unwrap();
        took
    };
    compare(
        7,
        &mut [
            ("from a save to its result", &mut save),
            ("a bare start of the gateway", &mut bare_start),
        ],
    );
    signal(pid, Signal::INT);
}
