//! Large files: a search of the logs beside grep, and a long `config.yaml` beside PyYAML.

use std::process::{Command, Stdio};
use std::time::Duration;

use crate::figures::{compare, time};
use crate::support::*;

/// Ten days of 10 MB. Every line has the word `request`, and the first has `needle`.
fn write_logs(lab: &Lab) -> Vec<std::path::PathBuf> {
    let day = |day: u32| {
        let mut text = format!("2026-03-{day:02}T00:00:00.000+00:00 the needle of day {day}\n");
        let mut roll = dice();
        while text.len() < 10_000_000 {
            let second = text.len() / 200;
            text += &format!(
                "2026-03-{day:02}T{:02}:{:02}:{:02}.000+00:00 INFO gateway.run: request {} from user{}@example.org took {} ms\n",
                second / 3600,
                second / 60 % 60,
                second % 60,
                roll(1_000_000),
                roll(50),
                roll(900)
            );
        }
        lab.write(format!("hermesctl/logs/gateway-2026-03-{day:02}.log"), text)
    };
    (1..=10).map(day).collect()
}

pub fn logs(lab: &mut Lab) {
    let files = write_logs(lab);
    for word in ["request", "needle"] {
        println!("  --keyword {word}");
        let mut grep = lab.command("sh");
        grep.args(["-c", "grep -ih \"$@\" | tail -n 200", "sh", word])
            .args(&files);
        compare(
            11,
            &mut [
                ("hermesctl logs", &mut || {
                    time(&mut lab.hermesctl(&["logs", "--keyword", word]))
                }),
                ("grep | tail", &mut || time(&mut grep)),
            ],
        );
    }
}

/// In MiB, of that process alone. GNU time would give the largest of its children too, and Hermes's
/// Python is one.
fn own_peak(command: &mut Command) -> u64 {
    let mut child = command
        .stdout(Stdio::null())
        .stderr(Stdio::null())
        .spawn()
        .unwrap();
    let mut peak = 0;
    loop {
        let status = std::fs::read_to_string(format!("/proc/{}/status", child.id()));
        let line = status
            .unwrap_or_default()
            .lines()
            .find(|it| it.starts_with("VmHWM:"))
            .map(str::to_owned);
        peak = peak.max(
            line.and_then(|it| it.split_whitespace().nth(1)?.parse().ok())
                .unwrap_or(0),
        );
        if let Some(ended) = child.try_wait().unwrap() {
            assert!(ended.success(), "{command:?}");
            return peak / 1024;
        }
        std::thread::sleep(Duration::from_millis(1));
    }
}

pub fn config(lab: &mut Lab) {
    type Entry = fn(usize) -> String;
    let shapes: [(&str, &str, Entry); 3] = [
        ("top-level keys", "", |n| {
            format!("key_{n}: value number {n}  # note\n")
        }),
        ("small mappings", "quick_commands:\n", |n| {
            format!("  cmd{n}:\n    type: exec\n    command: echo {n}\n")
        }),
        ("one list", "command_allowlist:\n", |n| {
            format!("  - git log -{n}\n")
        }),
    ];
    let wheel = notes("1.0", "pass").save(lab);
    let settings = lab.read("config.yaml");
    for (name, head, entry) in shapes {
        let mut text = format!("{settings}{head}");
        for n in 0.. {
            if text.len() >= 2_000_000 {
                break;
            }
            text += &entry(n);
        }
        lab.write("config.yaml", text);
        // Hermes takes most of a minute to start with such a file, so only the install is proven.
        let install = own_peak(&mut lab.hermesctl(&["install", &wheel, "--timeout", "5m"]));
        let apply = own_peak(&mut lab.hermesctl(&["apply", "--timeout", "5m"]));
        time(&mut lab.hermesctl(&["stop"]));
        let remove = own_peak(&mut lab.hermesctl(&["remove", "acme-notes", "--no-restart"]));
        let peaks = [install, apply, remove];
        let mut python = lab.command(lab.venv().join("bin/python"));
        python.args([
            "-c",
            "import sys, yaml; yaml.load(open(sys.argv[1]), yaml.CSafeLoader)",
        ]);
        let peer = own_peak(python.arg(lab.home.join("config.yaml")));
        println!(
            "  {name:<28} install, apply, remove: {peaks:?} MiB; PyYAML reading it: {peer} MiB"
        );
    }
}
